"""A real model from the Hugging Face Hub."""

import shutil
from pathlib import Path

import pytest

from support import files, reference
from support.models import read_header

pytestmark = [pytest.mark.download, pytest.mark.timeout(300)]

NAME = "encoder.layer.3.output.dense.weight"


@pytest.fixture(scope="module")
def downloaded():
    # Imported here because it is slow, and most runs skip these tests.
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download("sentence-transformers/all-MiniLM-L6-v2", "model.safetensors"))


def test_browse_in_the_cache_then_edit_a_copy(stfs, folder, downloaded):
    cached = stfs.mount(downloaded, "ro")
    assert cached.read() == reference.load(downloaded)

    source = shutil.copyfile(downloaded, folder / "model.safetensors")
    mnt = stfs.mount(source)
    mnt.sh(f"dd if=/dev/zero of={NAME}.bin bs=4096 seek=3 count=1 conv=notrunc status=none")
    mnt.umount()

    header, start = read_header(downloaded)
    offset = start + header[NAME]["data_offsets"][0] + 3 * 4096
    expected = bytearray(downloaded.read_bytes())
    assert any(expected[offset : offset + 4096])
    expected[offset : offset + 4096] = bytes(4096)
    assert source.read_bytes() == expected
    assert reference.load(source)[NAME].data[3 * 4096 : 4 * 4096] == bytes(4096)
    assert files.names(folder) == [source.name]
