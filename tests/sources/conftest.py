"""A sharded model for the tests of this folder."""

import pytest

from support import shards


@pytest.fixture
def parts():
    """What the shards of `sharded` hold. Tests edit it into what they expect."""
    return shards.sample()


@pytest.fixture
def sharded(folder, parts):
    """`folder`, holding `parts` and their index."""
    shards.write(folder, parts)
    return folder
