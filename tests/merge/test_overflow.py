"""Merges whose results do not fit TARGET's dtype."""

import json

import numpy as np
import pytest

from support.merging import DTYPES, pair, save, save_peft, staged

# Large enough to be read by two threads.
SHAPE = (1100, 1000)


def with_peaks(peak, dtype="F16"):
    array = np.ones(SHAPE)
    array[[0, 500, -1], [0, 7, -1]] = peak
    return array.astype(DTYPES[dtype])


@pytest.fixture
def overflowed(stfs, folder):
    """Merges into a tensor. The count must be that of the Inf and NaN which the model gained."""

    def run(own, *arguments):
        mnt = stfs.mount(save(folder / "own/model.safetensors", {"layer.weight": own}))
        result = stfs.run("merge", mnt, "--json", *arguments)
        count = json.loads(result.stdout)["overflowed"]
        merged = staged(mnt)["layer.weight"]
        gained = ~np.isfinite(merged) & (merged != own)
        assert count == gained.sum()
        warning = f'{count} values of 1 tensor ("layer.weight") became Inf or NaN'
        assert (warning in result.stderr) == (count > 0)
        return count

    return run


@pytest.mark.parametrize(
    ("own", "other", "words", "count"),
    [
        ((65504,), (65504,), "", 0),
        ((1,), (1e6, "BF16"), "", 3),
        ((1, "F32"), (1e6, "BF16"), "", 0),
        ((1,), (60000,), "--weight 2", 3),
        ((1,), (60000,), "--method task_arithmetic", 0),
        ((1,), (60000,), "--method task_arithmetic --weight 1.5", 3),
        ((1,), (1e6, "F32"), "--method ties --density 1", 3),
        ((1,), (1e6, "F32"), "--method slerp", 3),
        ((1, "F8_E4M3"), (2000,), "", 3),
        ((-np.inf,), (-np.inf,), "--method task_arithmetic", 0),
        ((-np.inf,), (-np.inf,), "--weight=-0.5", 3),
    ],
)
def test_models(overflowed, folder, own, other, words, count):
    path = save(folder / "other.safetensors", {"layer.weight": with_peaks(*other)})
    assert overflowed(with_peaks(*own), path, *words.split()) == count


@pytest.mark.parametrize(
    ("own", "weight", "count"),
    [
        ((65504,), "3.7", 0),
        ((65504,), "3.99", 0),
        ((65504,), "4", 3),
        ((-65504,), "-4", 3),
        ((448, "F8_E4M3"), "10", 3),
    ],
)
def test_factors(overflowed, folder, own, weight, count):
    down, up = np.ones((4, SHAPE[1]), np.float32), np.ones((SHAPE[0], 4), np.float32)
    adapter = save_peft(folder / "adapter", pair("layer", down, up))
    assert overflowed(with_peaks(*own), "--lora", adapter, f"--weight={weight}") == count


def test_a_saved_module_of_a_wider_dtype(overflowed, folder):
    arrays = {"layer.weight": with_peaks(1e6, "F32")}
    adapter = save_peft(folder / "adapter", arrays, modules_to_save=["layer"])
    assert overflowed(with_peaks(1), "--lora", adapter) == 3
