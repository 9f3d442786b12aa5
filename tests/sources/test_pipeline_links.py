"""Pipelines whose components are symlinks, to each other or into another pipeline."""

import itertools
import json
import shutil

import pytest

from support import pipelines, reference, shards
from support.kills import commit_until_killed
from support.models import Tensor
from support.pipelines import WEIGHTS

NEW = Tensor.random("F32", [2, 2], seed="new")


@pytest.fixture
def pipeline(folder):
    return pipelines.write(folder / "mine")


@pytest.fixture
def base(folder, pipeline):
    """Another pipeline, whose VAE and scheduler `pipeline` links to."""
    base = pipelines.write(folder / "base")
    for name in ("vae", "scheduler"):
        shutil.rmtree(pipeline / name)
        (pipeline / name).symlink_to(f"../base/{name}")
    return base


def set_entry(folder, name, value):
    index = folder / "model_index.json"
    index.write_text(json.dumps(json.loads(index.read_text()) | {name: value}))


def add_twin(pipeline, how):
    set_entry(pipeline, "twin", ["diffusers", "Model"])
    if how == "folder":
        (pipeline / "twin").symlink_to("vae")
    else:
        (pipeline / "twin").mkdir()
        (pipeline / "twin" / WEIGHTS).symlink_to(f"../vae/{WEIGHTS}")


def drop(mnt, name):
    mnt.sh(f"rm -r {name}")
    set_entry(mnt / ".as/model", name, [None, None])


def contents(folder):
    found = [*folder.glob("*/*.json"), *folder.glob("*/*.safetensors")]
    return {path: path.read_bytes() for path in found}


def test_dropping_a_linked_component_deletes_nothing(stfs, pipeline, base, tmp_path):
    before = contents(base)
    mnt = stfs.mount(pipeline)
    drop(mnt, "vae")
    assert "would delete the weights" in mnt.umount(code=5).output
    mnt.umount("-o", f"output={tmp_path}/out")
    assert not (tmp_path / "out/vae" / WEIGHTS).exists()
    assert contents(base) == before


@pytest.mark.parametrize("path", ["vae/config.json", "scheduler/scheduler_config.json"])
def test_no_companion_is_removed_behind_a_link(stfs, pipeline, base, path):
    mnt = stfs.mount(pipeline)
    mnt.sh(f"rm .as/model/{path}")
    assert "its folder is a symlink" in mnt.umount(code=5).output
    assert (base / path).exists()


def test_an_edit_behind_a_link_is_warned_of(stfs, pipeline, base):
    mnt = stfs.mount(pipeline)
    (mnt / "unet/mid.w.bin").write_bytes(NEW.data)
    assert "symlink" not in mnt.commit().output
    (mnt / "vae/decoder.w.bin").write_bytes(NEW.data)
    assert "to models/base/vae/" in mnt.umount(code=5).output
    mnt.umount("-oaccept=sharing")
    assert reference.load(base / "vae" / WEIGHTS)["decoder.w"] == NEW


def test_an_edit_behind_a_link_to_a_file_is_warned_of(stfs, pipeline, base):
    (pipeline / "unet" / WEIGHTS).unlink()
    (pipeline / "unet" / WEIGHTS).symlink_to(base / "unet" / WEIGHTS)
    stfs.run("cast", pipeline, "F16", "unet/*")
    assert "to models/base/unet/" in stfs.run("commit", pipeline, code=5).output


def test_twins_can_go_together(stfs, pipeline):
    add_twin(pipeline, "file")
    mnt = stfs.mount(pipeline)
    drop(mnt, "twin")
    drop(mnt, "vae")
    mnt.umount()
    assert not list(pipeline.glob("[tv][wa]*/*.safetensors"))


def test_no_new_folder_is_made_in_the_cache(stfs, pipeline, folder):
    snapshot = folder / "models--org--name/snapshots" / ("a" * 40)
    snapshot.mkdir(parents=True)
    (pipeline / "scheduler").symlink_to(shutil.move(pipeline / "scheduler", snapshot))
    mnt = stfs.mount(pipeline)
    mnt.sh("mkdir .as/model/scheduler/new; echo {} > .as/model/scheduler/new/x.json")
    assert "Hugging Face cache" in mnt.umount(code=5).output


def test_an_output_gets_copies_of_linked_components(stfs, pipeline, base, tmp_path):
    stfs.run("convert", pipeline, tmp_path / "out")
    shutil.rmtree(base)
    assert pipelines.load(tmp_path / "out") == pipelines.sample()
    assert (tmp_path / "out/scheduler/scheduler_config.json").read_text() == "{}"


@pytest.mark.parametrize(
    ("how", "name"), [("folder", "vae"), ("folder", "twin"), ("file", "vae"), ("file", "twin")]
)
def test_twins_part_only_in_an_output(stfs, pipeline, tmp_path, how, name):
    add_twin(pipeline, how)
    before = contents(pipeline)
    mnt = stfs.mount(pipeline)
    (mnt / name / "decoder.w.bin").write_bytes(NEW.data)
    assert "both would change" in "".join(mnt.problems())
    mnt.umount(code=5)
    mnt.umount("-o", f"output={tmp_path}/out")
    assert contents(pipeline) == before
    for saved in ("vae", "twin"):
        tensor = reference.load(tmp_path / "out" / saved / WEIGHTS)["decoder.w"]
        assert (tensor == NEW) == (saved == name)


@pytest.mark.parametrize(
    ("how", "name", "code"),
    [("folder", "vae", 5), ("folder", "twin", 5), ("file", "vae", 5), ("file", "twin", 0)],
)
def test_dropping_a_twin_leaves_the_other_whole(stfs, pipeline, how, name, code):
    add_twin(pipeline, how)
    mnt = stfs.mount(pipeline)
    drop(mnt, name)
    mnt.umount(code=code)
    assert pipelines.load(pipeline) == pipelines.sample()
    assert (pipeline / "twin" / WEIGHTS).exists() == (code != 0)


@pytest.mark.parametrize("name", ["vae", "twin"])
def test_a_config_that_twins_share_is_warned_of(stfs, pipeline, name):
    add_twin(pipeline, "folder")
    mnt = stfs.mount(pipeline)
    (mnt / ".as/model" / name / "config.json").write_text('{"a": 1}')
    assert "symlink" in mnt.umount(code=5).output


def test_no_shard_is_deleted_behind_a_link(stfs, pipeline, base):
    shutil.rmtree(pipeline / "text_encoder")
    (pipeline / "text_encoder").symlink_to(base / "text_encoder")
    mnt = stfs.mount(pipeline)
    for name in shards.sample()[shards.name(3)].tensors:
        mnt.sh(f"rm text_encoder/{name}.*")
    assert f"would delete models/base/text_encoder/{shards.name(3)}" in stfs.without_root(
        mnt.problems()[0]
    )
    mnt.umount(code=5)
    assert pipelines.load(base) == pipelines.sample()


def test_a_new_file_behind_a_link_is_warned_of(stfs, pipeline, base):
    mnt = stfs.mount(pipeline)
    mnt.sh("cd .as/model; mkdir scheduler/new; echo a > scheduler/new/a.txt; echo a > unet/a.txt")
    warned = [warning["path"] for warning in mnt.status()["warnings"]]
    assert warned == [".as/model/scheduler/new/a.txt"]


@pytest.mark.parametrize(("first", "second"), [(".", "unet"), ("unet", ".")])
@pytest.mark.slow
def test_no_commit_builds_on_one_that_was_cut_off(stfs, pipeline, first, second):
    (pipeline / "unet/config.json").write_text('{"dtype": "float32"}')
    stfs.run("cast", pipeline / first, "F16")
    for number in itertools.count(1):
        assert commit_until_killed(stfs, pipeline / first, "/^rename", number)
        if (pipeline / "unet" / WEIGHTS).is_symlink():
            break
        stfs.run("status", pipeline / first, code=5)
    stfs.run("cast", pipeline / second, "BF16")
    options = "-obackup,accept=sharing"
    assert "was cut off" in stfs.run("commit", pipeline / second, options, code=5).output
    stfs.run("status", pipeline / first, code=5)
    assert pipelines.load(pipeline) == pipelines.sample()


@pytest.mark.parametrize(
    ("script", "is_held"),
    [
        ("printf x 1<> vae/decoder.w.bin", True),
        ("echo '{\"a\": 1}' > .as/model/scheduler/scheduler_config.json", True),
        ("printf x 1<> unet/mid.w.bin; echo [] > .as/model/unet/config.json", False),
    ],
)
def test_a_pipeline_that_links_to_this_one_is_seen(stfs, base, script, is_held):
    mnt = stfs.mount(base)
    mnt.sh(script)
    assert ("models/mine/" in mnt.umount(code=5 * is_held).output) == is_held
