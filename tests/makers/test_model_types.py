"""Each type of model that `stfs quantize` takes without --untried loads rightly."""

import re
from pathlib import Path

import pytest

from makers.model_types import faults_of

TABLE = (Path(__file__).parents[2] / "src/quant/loaders.c").read_text()
LISTED = {
    model_type: kinds.split(" | ")
    for kinds, types in re.findall(r'\{([A-Z0-9 |]+),((?:\s*"[^"]*")+)\}', TABLE)
    for model_type in types.replace('"', "").split()
}
assert "llama" in LISTED


@pytest.mark.parametrize("model_type", LISTED)
def test_its_loaders_read_it(folder, model_type):
    kinds = LISTED[model_type]
    assert faults_of(model_type, folder, kinds) == dict.fromkeys(kinds)
