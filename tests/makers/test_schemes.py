"""Each scheme against its maker's package, bit for bit."""

import json

import pytest
import torch
from safetensors.torch import load_file

from makers import record
from makers.samples import MAKERS


@pytest.mark.parametrize("shape", [(1, 33), record.SHAPE, (200, 300), (531, 1203)], ids=str)
@pytest.mark.parametrize("scheme", MAKERS)
def test_the_bits_are_the_makers(stfs, folder, tmp_path, scheme, shape):
    sample = MAKERS[scheme](*shape)
    sample.write(folder / "model.safetensors")
    if sample.config:
        (folder / "config.json").write_text(json.dumps(sample.config))
    option = f"dequantize={record.DTYPES[sample.dense.dtype]}"
    stfs.run("convert", folder, "dense.safetensors", "-o", option)
    found = load_file(tmp_path / "dense.safetensors")
    assert list(found) == [sample.name]
    torch.testing.assert_close(found[sample.name], sample.dense, rtol=0, atol=0)
    assert record.bytes_of(found[sample.name]) == record.bytes_of(sample.dense)
