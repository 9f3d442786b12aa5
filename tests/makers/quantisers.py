"""The makers' quantisers, which the benchmark races and these tests judge by."""

import runpy
from pathlib import Path

_SOURCE = Path(__file__).parents[2] / "scripts" / "benchmark" / "quantisers.py"
QUANTISERS = {name: row[1] for name, row in runpy.run_path(_SOURCE)["QUANTISERS"].items()}
