"""A random tester whose oracle is its own small model of slots.

slots.py and plan.py are the oracle, session.py keeps it beside a mount, and audit.py compares the
two after every operation. An operation is one function in a module of operations/. Descriptors
stay open across operations, and while one is writing a file, the step goes on and no command runs.

STFS_STATEFUL_OPERATIONS is how many to run, a hundred for each seed from STFS_STATEFUL_SEED on.
STFS_STATEFUL_SKIP names operations to leave out, with commas between them.
"""
