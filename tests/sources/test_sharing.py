"""A commit that would change or break another model is held, and no other is."""

import json
import shutil

import pytest

from support import files, reference, shards
from support.shards import INDEX

PATCH = "printf x 1<> norm.weight.bin"
RENAME = "stfs rename . ^norm scale >/dev/null"
CAST = "stfs cast . F16 norm.weight >/dev/null"
REMOVE = "rm norm.weight.*"
EMPTY = "rm norm.weight.* layers.10.*"
ELSEWHERE = "printf x 1<> embed.weight.bin"
SHARED = shards.name(3)


@pytest.fixture
def home(folder, parts):
    (folder / "home").mkdir()
    return shards.write(folder / "home", parts).parent


def sharing(mnt):
    found = mnt.status()["warnings"]
    return " ".join(warning["message"] for warning in found if warning["kind"] == "sharing")


def commit(stfs, source, script, harmed=None):
    """With `harmed`, which the warning names, it is saved only once that is accepted."""
    mnt = stfs.mount(source)
    mnt.sh(script)
    if harmed:
        assert harmed in sharing(mnt)
        assert "accept=sharing" in mnt.commit("-oaccept=config", code=5).output
    return mnt.umount("-oaccept=config" + "+sharing" * bool(harmed)).output


def other_parts(parts):
    """Another model, which has just the last shard in common with `parts`."""
    return {"own.safetensors": parts[shards.name(1)], SHARED: parts[SHARED]}


@pytest.mark.parametrize("script", [PATCH, RENAME, EMPTY, ELSEWHERE])
@pytest.mark.parametrize("place", ["same folder", "link in it", "beside", "below"])
def test_a_shard_that_another_model_uses(stfs, home, parts, place, script):
    other = {"beside": home.parent / "other", "below": home / "other"}.get(place, home)
    other.mkdir(exist_ok=True)
    theirs = other_parts(parts)
    name = "link.safetensors" if place == "link in it" else SHARED
    theirs[name] = theirs.pop(SHARED)
    index = "other.safetensors.index.json" if other == home else INDEX
    shards.write(other, theirs, index)
    if other / name != home / SHARED:
        (other / name).unlink()
        (other / name).symlink_to(home / SHARED)
    commit(stfs, home, script, None if script == ELSEWHERE else str(other / index))


def test_the_model_behind_a_link_is_named_and_an_output_spares_it(stfs, home, parts, tmp_path):
    mine = shutil.copytree(home, tmp_path / "mine")
    (mine / SHARED).unlink()
    (mine / SHARED).symlink_to(home / SHARED)
    mnt = stfs.mount(mine)
    mnt.sh(RENAME)
    assert f"{home / INDEX} uses this file too" in sharing(mnt)
    mnt.umount(code=5)
    mnt.umount("-ooutput=out")
    assert shards.load_parts(home) == parts
    assert "scale.weight" in shards.load(tmp_path / "out").tensors


@pytest.mark.parametrize(
    ("own", "script", "is_held"),
    [
        (None, REMOVE, False),
        (INDEX, PATCH, False),
        (INDEX, RENAME, True),
        ("config.json", RENAME, False),
        ("config.json", REMOVE, True),
    ],
)
def test_a_folder_of_links_follows_while_its_own_files_fit(stfs, home, own, script, is_held):
    (home / "config.json").write_text("{}")
    links = home.with_name("links")
    links.mkdir()
    for name in files.names(home):
        if name == own:
            shutil.copy(home / name, links)
        else:
            (links / name).symlink_to(home / name)
    said = commit(stfs, home, script, f"links/{INDEX}" if is_held else None)
    assert f"links/{INDEX}" in said
    assert is_held or shards.load(links) == shards.load(home)


@pytest.mark.parametrize(("name", "is_held"), [("tokenizer.json", True), ("README.md", False)])
@pytest.mark.parametrize("edit", ["echo [] >", "rm"])
def test_a_companion_that_another_model_links_to(stfs, home, edit, name, is_held):
    other = shutil.copytree(home, home.with_name("other"))
    (home / name).write_text("{}")
    (other / name).symlink_to(home / name)
    commit(stfs, home, f"{edit} .as/model/{name}", f"other/{name}" if is_held else None)


def test_a_link_among_one_models_companions_is_no_sharing(stfs, home):
    (home / "vocab.txt").write_text("a")
    (home / "dict.txt").symlink_to("vocab.txt")
    assert "changes too" in commit(stfs, home, "echo b > .as/model/vocab.txt")


@pytest.mark.parametrize("script", [PATCH, RENAME, CAST, REMOVE])
def test_one_shard_of_a_set(stfs, home, script):
    said = commit(stfs, home / SHARED, script, None if script == PATCH else "one shard of")
    assert "copies" not in said
    assert script != PATCH or shards.load(home)["norm.weight"].data.startswith(b"x")


def test_the_other_shards_are_no_copies(stfs, home):
    assert "copies" not in stfs.run("convert", home / SHARED, "out").output
    assert files.names(stfs.root / "out") == ["model.safetensors"]


@pytest.mark.parametrize(
    ("edited", "copy", "loader"),
    [
        (INDEX, "consolidated.safetensors", "vLLM"),
        (INDEX, "model.safetensors", "transformers"),
        ("consolidated.safetensors", "model.safetensors", "transformers"),
        (INDEX, "pytorch_model.bin", None),
        (INDEX, "model.onnx", None),
        (INDEX, "model.fp16.safetensors", None),
        (INDEX, "original/consolidated.00.pth", None),
        ("model.fp16.safetensors", "model.safetensors", None),
        ("epoch-3.safetensors", "model.safetensors", None),
    ],
)
def test_a_copy_holds_only_if_a_loader_prefers_it(stfs, home, parts, edited, copy, loader):
    (home / "original").mkdir()
    for name in {edited, copy} - {INDEX}:
        shards.merged(parts).write(home / name)
    said = commit(stfs, home / edited, PATCH, loader)
    assert copy.split("/")[0] in said
    assert ("warning" in said) == bool(loader)


def test_the_copy_that_a_config_names(stfs, home, parts):
    shards.merged(parts).write(home / "best.safetensors")
    (home / "config.json").write_text(json.dumps({"transformers_weights": "best.safetensors"}))
    assert f"follows the weights to {INDEX}" in stfs.run("convert", home / INDEX, "out").output
    commit(stfs, home / INDEX, PATCH, "transformers_weights")
    commit(stfs, home / "best.safetensors", PATCH)


def test_the_warning_goes_with_the_copy(stfs, source, model):
    (source.parent / "config.json").write_text("{}")
    copy = model.write(source.with_name("consolidated.safetensors"))
    stfs.run("rename", source.parent, "^step", "count")
    stfs.run("commit", source.parent, code=5)
    copy.rename(stfs.root / copy.name)
    stfs.run("commit", source.parent)
    assert "count" in reference.load(source).tensors


def test_a_link_into_the_mount_is_not_followed(stfs, home):
    point = home.with_name("mnt")
    point.mkdir()
    other = shutil.copytree(home, home.with_name("other"))
    (other / "live").symlink_to(point / ".as/model")
    (other / "live.safetensors").symlink_to(point / ".as/model" / SHARED)
    shards.write_index(other / INDEX, {"weight_map": {"a": f"live/{SHARED}"}})
    mnt = stfs.mount(home, flags=["-s"], at=point)
    mnt.sh(PATCH)
    assert not sharing(mnt)


@pytest.mark.parametrize(
    ("name", "code"), [("merges.txt", 5), ("chat_template.jinja", 5), ("README.md", 0)]
)
def test_one_file_has_no_place_for_what_loaders_read(stfs, home, name, code):
    mnt = stfs.mount(home)
    mnt.sh(f"echo new > .as/model/{name}")
    mnt.umount("-ooutput=out.safetensors", code=code)


@pytest.mark.parametrize(("name", "code"), [("chat_template.json", 5), ("results.json", 0)])
def test_bad_json_holds_only_where_loaders_read_it(stfs, home, name, code):
    mnt = stfs.mount(home)
    mnt.sh(f"echo '{{}} {{}}' > .as/model/{name}")
    assert name in mnt.umount(code=code).output
