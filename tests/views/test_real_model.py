"""Stats, cast and diff on a real model from the Hugging Face Hub."""

from pathlib import Path

import pytest
from views import arrays

from support import reference

pytestmark = [pytest.mark.download, pytest.mark.timeout(300)]


@pytest.fixture(scope="module")
def source():
    # Imported here because it is slow, and most runs skip these tests.
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download("sentence-transformers/all-MiniLM-L6-v2", "model.safetensors"))


def test_stats_match_float64_numpy(stfs, source):
    mnt = stfs.mount(source, "ro")
    for name, tensor in reference.load(source).tensors.items():
        assert arrays.stats_of(mnt, name) == arrays.expected_stats(tensor), name


def test_the_cost_of_a_cast_matches_float64_numpy(stfs, source, folder):
    mnt = stfs.mount(source, f"output={folder}/half.safetensors")
    stfs.run("cast", mnt, "BF16", "encoder.*")
    report = arrays.diff(stfs, source, mnt)
    assert {change["name"]: change for change in report["changed"]} == {
        name: arrays.expected_change(name, tensor, arrays.tensor("BF16", arrays.array(tensor)))
        for name, tensor in reference.load(source).tensors.items()
        if name.startswith("encoder.")
    }
    mnt.umount()
    assert arrays.diff(stfs, source, folder / "half.safetensors") == report
