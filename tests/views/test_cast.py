"""`stfs cast`."""

import re

import numpy as np
import pytest
from views import arrays
from views.arrays import assert_same_bits, tensor

from support import files, reference
from support.models import GIB, MIB, Model, write_sparse

TARGETS = ["F16", "BF16", "F8_E4M3", "F8_E5M2", "F8_E4M3FNUZ", "F8_E5M2FNUZ"]


@pytest.fixture
def model():
    return Model(
        {
            "a.weight": arrays.normal("F32", [50, 41]),
            "a.bias": arrays.normal("F64", [3]),
            "b.weight": arrays.normal("BF16", [7]),
            "empty": arrays.normal("F32", [0]),
            "ids": tensor("I64", [1, 2]),
            "mask": tensor("BOOL", [True]),
            "phase": tensor("C64", [1j]),
        }
    )


def converted(stored, dtype):
    return tensor(dtype, arrays.shown(stored))


def hard_cases(dtype):
    """Every value of `dtype`, every tie, the neighbours of both, and what is out of range."""
    values = arrays.precise(arrays.patterns(dtype))
    values = np.unique(np.abs(values[np.isfinite(values)]))
    values = np.append(values, 2 * values[-1] - values[-2])
    points = arrays.cast([*values, *(values[1:] + values[:-1]) / 2, 3e38, np.inf, np.nan], "F32")
    with np.errstate(all="ignore"):
        near = [np.nextafter(points, np.float32(toward)) for toward in [0, np.inf]]
    return np.concatenate([points, *near, -points, -near[0], -near[1]])


@pytest.mark.parametrize("wide", ["F32", "F64"])
@pytest.mark.parametrize("dtype", TARGETS)
def test_rounding_matches_ml_dtypes_and_overflow_is_counted(stfs, folder, dtype, wide):
    values = hard_cases(dtype)
    expected = arrays.cast(values, dtype)
    source = Model({"w": tensor(wide, values)}).write(folder / "model.safetensors")
    mnt = stfs.mount(source)
    report = stfs.run("cast", mnt, dtype).stdout
    assert_same_bits(arrays.array(mnt.read()["w"]), expected)

    overflowed = (np.isfinite(values) & ~np.isfinite(arrays.cast(expected, "F32"))).sum()
    (line,) = [line for line in report.splitlines() if "overflow" in line][:1]
    assert str(overflowed) in re.findall(r"\d+", line)
    mnt.umount("-oaccept=values")
    assert_same_bits(arrays.array(reference.load(source)["w"]), expected)


@pytest.mark.parametrize("dtype", ["F64", "F32", "F16", "BF16", "F8_E4M3"])
def test_every_bit_pattern_of_the_small_floats(stfs, folder, dtype):
    model = Model({name: arrays.patterns(name) for name in [*TARGETS, "F8_E8M0"]})
    mnt = stfs.mount(model.write(folder / "model.safetensors"))
    stfs.run("cast", mnt, dtype)
    for name, result in mnt.read().tensors.items():
        assert_same_bits(arrays.array(result), arrays.array(converted(model[name], dtype)))


def test_f64_is_rounded_once(stfs, folder):
    model = Model({"w": tensor("F64", [1 + 2**-8 + 2**-40])})
    mnt = stfs.mount(model.write(folder / "model.safetensors"))
    stfs.run("cast", mnt, "BF16")
    assert mnt.read()["w"] == tensor("BF16", [1 + 2**-7])


@pytest.mark.parametrize(
    ("globs", "names"),
    [
        ([], ["a.weight", "a.bias", "b.weight", "empty"]),
        (["*.weight"], ["a.weight", "b.weight"]),
        (["a.bias", "ids"], ["a.bias"]),
    ],
)
def test_only_matching_floats_change(stfs, mnt, model, source, globs, names):
    assert mnt.read() == model
    stfs.run("cast", mnt, "float16", *globs)
    assert reference.load(source) == model
    for name in names:
        model[name] = converted(model[name], "F16")
    assert mnt.read() == model
    assert sorted(mnt.status()["modified"]) == sorted(names)
    mnt.umount()
    assert reference.load(source) == model


def test_casts_and_edits_apply_in_their_order(stfs, mnt, model, source):
    files.write_at(mnt / "a.weight.bin", 4, tensor("F32", [0.1]).data)
    model.patch("a.weight", 4, tensor("F32", [0.1]).data)
    stfs.run("cast", mnt, "BF16", "a.weight")
    files.write_at(mnt / "a.weight.bin", 4001, b"\x40")
    model["a.weight"] = converted(model["a.weight"], "BF16").patched(4001, b"\x40")
    stfs.run("cast", mnt, "F32", "a.weight")
    model["a.weight"] = converted(model["a.weight"], "F32")
    mnt.sh("mv a.weight.bin moved.bin; mv a.weight.json moved.json")
    model.rename("a.weight", "moved")
    assert mnt.read() == model
    mnt.crash()
    stfs.mount(source).umount()
    assert reference.load(source) == model


def test_a_cast_survives_kill(stfs, mnt, model, source):
    stfs.run("cast", mnt, "F8_E4M3", "*.weight")
    mnt.crash()
    for name in ["a.weight", "b.weight"]:
        model[name] = converted(model[name], "F8_E4M3")
    resumed = stfs.mount(source)
    assert resumed.read() == model
    resumed.umount()
    assert reference.load(source) == model


def test_a_cast_can_be_discarded(stfs, mnt, model, source):
    before = files.identity(source)
    stfs.run("cast", mnt, "F16")
    assert mnt.read() != model
    stfs.run("discard", mnt)
    assert mnt.read() == model
    mnt.umount()
    assert files.identity(source) == before


def test_no_data_is_written_before_the_commit(stfs, folder):
    marks = [("w", GIB // 4 - 2, tensor("BF16", [1.5]).data)]
    source = write_sparse(folder / "large.safetensors", {"w": ("BF16", [GIB // 8])}, marks)
    mnt = stfs.mount(source)
    stfs.run("cast", mnt, "F64")
    assert files.read_at(mnt / "w.bin", GIB - 8, 9) == tensor("F64", [1.5]).data
    assert files.disk_usage(files.stage_of(source)) < MIB
    mnt.umount("--discard")


@pytest.mark.parametrize("dtype", ["I8", "F4", "C64", "F17"])
def test_other_dtypes_are_refused(stfs, mnt, model, dtype):
    assert dtype in stfs.run("cast", mnt, dtype, code=2).output
    assert mnt.read() == model


def test_a_read_only_mount_says_how_to_cast(stfs, source, model):
    mnt = stfs.mount(source, "ro")
    assert "output=" in stfs.run("cast", mnt, "F16", code=5).output
    assert mnt.read() == model
