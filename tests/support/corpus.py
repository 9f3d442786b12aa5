"""Files from other writers, in the folder that STFS_CORPUS names."""

import os
from pathlib import Path

import pytest


def files(subfolder, pattern="*.safetensors"):
    """Parameters for a test: one per file, or one skip when there is no corpus."""
    corpus = os.environ.get("STFS_CORPUS")
    if not corpus:
        return [pytest.param(None, marks=pytest.mark.skip(reason="STFS_CORPUS is not set"))]
    paths = sorted(Path(corpus, subfolder).resolve().glob(pattern))
    assert paths, f"STFS_CORPUS={corpus} has no {subfolder}/{pattern}"
    return [pytest.param(path, id=path.stem) for path in paths]
