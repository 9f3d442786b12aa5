"""A staged merge outlives its inputs, or names the one that it has lost. It never harms one."""

import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest

from support import merging, pipelines, quantised
from support.merging import assert_merged, noise, save, staged, wide

OWN, OTHER, THIRD = ({"w": noise(300, 50, seed=seed), "b": noise(7, seed=seed)} for seed in "abc")
MEAN = {name: (wide(OWN[name]) + wide(OTHER[name])) / 2 for name in OWN}


@pytest.fixture
def source(folder):
    return save(folder / "own/model.safetensors", OWN)


@pytest.fixture(params=["beside", "on another disk"])
def other(request, folder):
    if request.param == "beside":
        yield save(folder / "other.safetensors", OTHER)
        return
    with tempfile.TemporaryDirectory(dir="/dev/shm") as elsewhere:
        if os.stat(elsewhere).st_dev == folder.stat().st_dev:
            pytest.skip("needs a second filesystem")
        yield save(Path(elsewhere) / "other.safetensors", OTHER)


def overwrite_keeping_times(path):
    before = path.stat()
    save(path, THIRD)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def change_one_byte(path):
    with path.open("r+b") as file:
        file.seek(-9, os.SEEK_END)
        file.write(b"\x55")


HARMS = {
    "delete": Path.unlink,
    "replace": lambda path: save(path.with_name("new"), THIRD).replace(path),
    "overwrite": lambda path: save(path, THIRD),
    "overwrite, keeping the times": overwrite_keeping_times,
    "change one byte": change_one_byte,
    "truncate": lambda path: os.truncate(path, 100),
}


@pytest.mark.parametrize("killed", [False, True])
@pytest.mark.parametrize("harm", HARMS)
def test_a_harmed_input_gives_the_right_values_or_a_problem(stfs, source, mnt, other, harm, killed):
    must_stay = "must stay" in stfs.run("merge", mnt, other).stderr
    assert must_stay == (other.stat().st_dev != source.stat().st_dev)
    if killed:
        mnt.crash()
    HARMS[harm](other)
    left = other.read_bytes() if other.exists() else None
    if killed:
        mnt = stfs.mount(source)

    if problems := mnt.problems():
        assert must_stay or harm not in ("delete", "replace")
        assert all(str(other) in problem for problem in problems)
        with pytest.raises(OSError, match="Input/output"):
            (mnt / "w.bin").read_bytes()
        mnt.commit(code=5)
        stfs.run("undo", mnt)
    mnt.umount()
    assert_merged(merging.load(source), OWN, {} if problems else MEAN)
    assert (other.read_bytes() if other.exists() else None) == left


@pytest.mark.parametrize("harm", ["delete", "change one byte", "truncate"])
@pytest.mark.parametrize("scheme", ["gptq-v1-4-act-order", "bnb-nf4-nested"])
def test_so_does_a_quantised_one_whose_config_is_gone(stfs, folder, other, scheme, harm):
    vector = quantised.vector(scheme)
    vector.model.write(other)
    vector.write_config(other.parent)
    source = folder / "dense.safetensors"
    stfs.run("convert", other, source, "-o", vector.option)
    dense = merging.load(source)
    mnt = stfs.mount(save(source, {name: np.zeros_like(dense[name]) for name in dense}))
    said = stfs.run("merge", mnt, other, "--weight=1", "-o", vector.option).stderr
    assert np.array_equal(staged(mnt, source.name)[vector.name], dense[vector.name])
    mnt.crash()
    HARMS[harm](other)
    (other.parent / "config.json").unlink(missing_ok=True)

    mnt = stfs.mount(source)
    if problems := mnt.problems():
        assert "must stay" in said or harm != "delete"
        assert all(str(other) in problem for problem in problems)
        mnt.commit(code=5)
    else:
        assert np.array_equal(staged(mnt, source.name)[vector.name], dense[vector.name])


def test_each_component_of_a_quantised_pipeline_lends_its_own_file(stfs, folder):
    theirs, own = pipelines.write(folder / "theirs"), folder / "pipeline"
    vectors = {"unet": quantised.vector("awq"), "vae": quantised.vector("fp8-block")}
    for name, vector in vectors.items():
        vector.model.write(theirs / name / pipelines.WEIGHTS)
        vector.write_config(theirs / name)
    stfs.run("convert", theirs, own, "-o", "dequantize=F32")
    dense = {name: merging.load(own / name / pipelines.WEIGHTS) for name in vectors}
    for name, arrays in dense.items():
        save(own / name / pipelines.WEIGHTS, {key: np.zeros_like(arrays[key]) for key in arrays})
    said = stfs.run("merge", own, theirs, "--weight=1", "-o", "dequantize=F32").stderr
    assert "copied" not in said
    shutil.rmtree(theirs)
    stfs.run("commit", own)
    for name, vector in vectors.items():
        merged = merging.load(own / name / pipelines.WEIGHTS)
        assert np.array_equal(merged[vector.name], dense[name][vector.name])


def test_an_input_that_is_put_back_counts_again(stfs, folder, mnt, other):
    stfs.run("merge", mnt, other)
    kept = shutil.copy2(other, folder / "kept")
    save(other, THIRD)
    shutil.copy2(kept, other)
    assert_merged(staged(mnt), OWN, MEAN)


def test_candidates_take_no_room_and_leave_no_links(stfs, folder, source, mnt):
    other = save(folder / "other.safetensors", OTHER)
    stage = source.with_name(f".{source.name}.stfs")
    for weight in ("0.1", "0.2", "0.3"):
        stfs.run("merge", mnt, other, "--weight", weight)
        stfs.run("undo", mnt)
    assert sorted(name.split("-")[0] for name in os.listdir(stage)) == ["borrowed", "journal"]
    stfs.run("discard", mnt)
    assert other.stat().st_nlink == 1


def test_the_source_itself_can_be_an_input(stfs, folder, source, mnt):
    stfs.run("merge", mnt, save(folder / "other.safetensors", OTHER), "--weight", "1")
    stfs.run("merge", mnt, source)
    stfs.run("undo", mnt)
    stfs.run("merge", mnt, source)
    mnt.umount()
    assert_merged(merging.load(source), OWN, MEAN)


def test_an_unmounted_source_does_not_wait_for_itself(stfs, source):
    stfs.run("merge", source, source)
    stfs.run("commit", source)
    assert_merged(merging.load(source), OWN, {})


def test_a_model_that_is_mounted_elsewhere_can_still_be_saved_there(stfs, folder, mnt):
    other = save(folder / "other.safetensors", OTHER)
    second = stfs.mount(other)
    stfs.run("merge", mnt, other)
    stfs.run("discard", mnt)
    (second / "b.bin").write_bytes(THIRD["b"].tobytes())
    second.umount()


def test_so_can_one_that_a_mount_has_saved_as_its_output(stfs, folder, mnt):
    other = folder / "saved.safetensors"
    second = stfs.mount(save(folder / "other.safetensors", OTHER), f"output={other}")
    second.commit()
    stfs.run("merge", mnt, other)
    stfs.run("discard", mnt)
    (second / "b.bin").write_bytes(THIRD["b"].tobytes())
    second.umount()
    assert_merged(merging.load(other), {**OTHER, "b": THIRD["b"]}, {})


def test_another_mount_is_merged_as_it_stands(stfs, folder, mnt):
    second = stfs.mount(save(folder / "other.safetensors", {**OTHER, "b": THIRD["b"]}))
    (second / "b.bin").write_bytes(OTHER["b"].tobytes())
    assert "copied" in stfs.run("merge", mnt, second).stderr
    second.umount("--discard")
    assert_merged(staged(mnt), OWN, MEAN)
