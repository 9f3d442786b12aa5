import pytest
from listing.reading import layered


@pytest.fixture
def model():
    return layered(12)
