"""Stages that an earlier release left behind, and what it made of them."""
