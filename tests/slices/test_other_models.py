"""SOURCE::PART."""

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

OWN = {"a.w": np.arange(12, dtype="f4").reshape(3, 4), "b.w": np.ones((3, 4), "f4")}
THEIRS = {name: values * -2 for name, values in OWN.items()}


@pytest.fixture
def source(folder):
    save_file(OWN, folder / "own.safetensors")
    save_file(THEIRS, folder / "other.safetensors")
    return folder / "own.safetensors"


def test_parts_are_joined_and_outlast_their_model(stfs, folder, source):
    stfs.run("set", source, "{}.w", "other.safetensors::{}.w@::2", "{}.w@::-1", cwd=folder)
    (folder / "other.safetensors").unlink()
    stfs.run("commit", source)
    for name, values in load_file(source).items():
        assert np.array_equal(values, np.vstack([THEIRS[name][::2], OWN[name][::-1]]))


def test_a_mountpoint_counts_with_its_edits(stfs, folder, source, mnt):
    other = stfs.mount(folder / "other.safetensors")
    stfs.run("set", other, "a.w", "a.w@T")
    stfs.run("set", mnt, "new", f"{other.path}::a.w")
    stfs.run("set", mnt, "again", f"{mnt.path}::new")
    assert "staged" in stfs.run("set", mnt, "old", f"{folder}/other.safetensors::a.w").stderr
    other.umount("--discard")
    mnt.umount()
    saved = load_file(source)
    assert np.array_equal(saved["again"], THEIRS["a.w"].T)
    assert np.array_equal(saved["old"], THEIRS["a.w"])


def test_a_real_name_wins(stfs, folder, source):
    stfs.run("set", source, "other.safetensors::a.w", "b.w", cwd=folder)
    stfs.run("set", "--commit", source, "c", "other.safetensors::a.w", cwd=folder)
    assert np.array_equal(load_file(source)["c"], OWN["b.w"])


def test_refusals(stfs, folder, source):
    codes = {"q.weight": np.ones((2, 4), "i1"), "q.weight_scale": np.ones((2, 1), "f4")}
    save_file(codes, folder / "q.safetensors")
    for part, code, words in [
        ("missing::a.w", 3, "missing"),
        ("other.safetensors::c", 2, 'other.safetensors has no tensor "c"'),
        ("c@::2", 2, 'no tensor "c"'),
        ("q.safetensors::q.weight", 2, "-o dequantize"),
    ]:
        assert words in stfs.run("set", source, "c", part, cwd=folder, code=code).stderr
    stfs.run("status", source)


@pytest.mark.parametrize("option", ["backup", "inplace", "output=new.safetensors"])
def test_nan_from_another_model_holds_the_commit(stfs, folder, source, option):
    save_file({"w": np.full((3, 4), np.nan, "f4")}, folder / "nan.safetensors")
    before = source.read_bytes()
    stfs.run("set", source, "a.w", "nan.safetensors::w", cwd=folder)
    assert "Inf or NaN" in stfs.run("status", source, code=5).stdout
    names = sorted(folder.iterdir())
    assert "accept=values" in stfs.run("commit", source, "-o", option, cwd=folder, code=5).stderr
    assert source.read_bytes() == before
    assert sorted(folder.iterdir()) == names
    stfs.run("commit", source, "-o", f"{option},accept=values", cwd=folder)
