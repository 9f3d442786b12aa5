"""Stats, cast and diff on a real model from the Hugging Face Hub."""

import pytest
from views import arrays

from support import hub, reference

pytestmark = [pytest.mark.download, pytest.mark.timeout(300)]


@pytest.fixture
def source(stfs):
    name = "model.safetensors"
    return hub.own_snapshot(stfs, "sentence-transformers/all-MiniLM-L6-v2", name) / name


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
