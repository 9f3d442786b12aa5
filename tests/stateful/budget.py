"""How many operations the testers of this folder run, and from which seeds."""

import os

PER_SEED = 100
_FIRST_SEED = int(os.environ.get("STFS_STATEFUL_SEED", 0))
_COUNT = max(1, int(os.environ.get("STFS_STATEFUL_OPERATIONS", 800)) // PER_SEED)
SEEDS = range(_FIRST_SEED, _FIRST_SEED + _COUNT)
