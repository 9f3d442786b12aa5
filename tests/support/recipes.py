"""The recipes of the manual."""

import re
from pathlib import Path

MANUAL = Path(__file__).parents[2] / "docs" / "recipes.md"


def read_recipes():
    """`{heading: its shell blocks, joined}`"""
    sections = re.findall(r"^### (.+?)\n(.*?)(?=^##+ |\Z)", MANUAL.read_text(), re.M | re.S)
    blocks = re.compile(r"^```sh\n(.*?)^```", re.M | re.S)
    return {heading: "".join(blocks.findall(body)) for heading, body in sections}
