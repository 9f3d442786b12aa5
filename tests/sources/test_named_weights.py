"""A config that says which file of its folder a loader takes."""

import json

import pytest

from support import files, reference
from support.models import Model, Tensor

KEY = "transformers_weights"


def weights(seed):
    return Model({name: Tensor.random("F32", [64], seed=(seed, name)) for name in "ab"})


@pytest.fixture
def source(folder):
    weights("base").write(folder / "model.safetensors")
    weights("tuned").write(folder / "tuned.safetensors")
    name_in_config(folder, "tuned.safetensors")
    return folder


def name_in_config(folder, name):
    (folder / "config.json").write_text(json.dumps({"a": 1, KEY: name, "b": 2}))


def load_as_transformers(folder):
    config = json.loads((folder / "config.json").read_text())
    assert (config["a"], config["b"]) == (1, 2)
    is_index = config[KEY].endswith(".json")
    index = json.loads((folder / config[KEY]).read_text()) if is_index else None
    names = set(index["weight_map"].values()) if is_index else [config[KEY]]
    return {k: v for name in names for k, v in reference.load(folder / name).tensors.items()}


@pytest.mark.parametrize(
    ("given", "options", "seed"),
    [
        ("", [], "tuned"),
        ("", ["-o", "shard_size=256"], "tuned"),
        ("tuned.safetensors", [], "tuned"),
        ("model.safetensors", [], "base"),
    ],
)
def test_an_output_names_its_own_weights(stfs, source, tmp_path, given, options, seed):
    stfs.run("convert", source / given, "out", *options)
    assert load_as_transformers(tmp_path / "out") == weights(seed).tensors
    stfs.run("diff", "out", source / ("model.safetensors" if seed == "base" else ""))


@pytest.mark.parametrize("output", ["out,shard_size=256", "out.safetensors"])
def test_the_view_names_the_weights_that_it_shows(stfs, source, tmp_path, output):
    mnt = stfs.mount(source, f"output={tmp_path}/{output}")
    view = mnt / ".as/model"
    for edit in (":", "touch config.json", f"cp {source}/config.json .", "echo >> config.json"):
        stfs.sh(edit, cwd=view)
        assert load_as_transformers(view) == weights("tuned").tensors
    shown = (view / "config.json").read_text()
    assert shown.endswith("}\n")
    stfs.run("convert", mnt, "copy")
    assert load_as_transformers(tmp_path / "copy") == weights("tuned").tensors
    stfs.sh("truncate -s -1 config.json", cwd=view)
    mnt.commit()
    assert (view / "config.json").read_text() == shown[:-1]


def test_a_commit_goes_to_the_named_file(stfs, source):
    stfs.run("rename", source, "a", "c")
    stfs.run("commit", source)
    assert load_as_transformers(source).keys() == {"b", "c"}
    assert reference.load(source / "model.safetensors") == weights("base")


def test_beside_other_weights_the_name_stays(stfs, source, tmp_path):
    (source / "model.safetensors").unlink()
    Model({"head": Tensor.random("F32", [2])}).write(source / "projector.safetensors")
    stfs.run("convert", source / "projector.safetensors", "out")
    assert load_as_transformers(tmp_path / "out") == weights("tuned").tensors


@pytest.mark.parametrize("name", ["gone.safetensors", "../model.safetensors", "model.bin"])
def test_a_name_that_no_loader_could_follow(stfs, source, name):
    name_in_config(source, name)
    assert f'names "{name}"' in stfs.run("ls", source, code=3).stderr
    stfs.run("ls", source / "model.safetensors")


@pytest.mark.parametrize("script", ["s/tuned/model/", f"s/{KEY}/other/"])
def test_an_edit_of_the_name_holds_the_commit(stfs, source, script):
    mnt = stfs.mount(source)
    mnt.sh(f"sed -i {script} .as/model/config.json")
    assert f'set "{KEY}" to "tuned.safetensors"' in mnt.commit(code=5).output
    mnt.umount("--discard")


def test_edits_of_the_usual_file_are_still_found(stfs, source):
    stfs.run("rename", source / "model.safetensors", "a", "c")
    assert json.loads(stfs.run("status", "--json", source, code=5).stdout)["renamed"]
    stfs.run("discard", source)
    assert files.names(source) == ["config.json", "model.safetensors", "tuned.safetensors"]


def test_diffusers_takes_only_its_own_name(stfs, source):
    own = (source / "tuned.safetensors").rename(source / "diffusion_pytorch_model.safetensors")
    (source / "config.json").write_text('{"_class_name": "AutoencoderKL"}')
    stfs.run("diff", source, own)
