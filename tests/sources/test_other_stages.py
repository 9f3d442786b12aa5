"""A command and the edits that were staged for the same files with other options."""

import json
import os
import re
import shlex
import shutil
import signal

import pytest

from support import files, pipelines, reference, shards
from support.models import Model, Tensor

SINGLE = "model.safetensors"
SECOND = shards.name(2)


@pytest.fixture
def home(folder, model):
    (folder / "home").mkdir()
    (folder / "home/config.json").write_text("{}")
    return model.write(folder / "home" / SINGLE).parent


@pytest.fixture
def far(tmp_path):
    """A folder that no search from the model comes across."""
    (tmp_path / "far/away").mkdir(parents=True)
    return tmp_path / "far/away"


def advised(result):
    """The arguments with which a message says that the other edits are found."""
    return shlex.split(re.search(r"warning: .*?`stfs status ([^`]+)`", result.stderr)[1])


def renamed(model, old, new):
    model[new] = model.tensors.pop(old)
    return model


PLACES = {
    "beside": [],
    "stage": ["-ostage={}/stages"],
    "output": ["-ooutput={}/out"],
    "both": ["-ooutput={0}/out,stage={0}/stages"],
}


@pytest.mark.parametrize("place", PLACES)
def test_a_commit_is_held_by_other_edits_until_they_are_saved(stfs, home, far, model, place):
    theirs = [option.format(far) for option in PLACES[place]]
    ours = f"-ostage={far}/ours"
    stfs.run("rename", home, "^step", "theirs", *theirs)
    stfs.run("rename", home, "^step", "ours", ours)
    before = files.identity(home / SINGLE)
    held = stfs.run("commit", home, ours, code=5)
    assert "accept=sharing" in held.stderr
    assert files.identity(home / SINGLE) == before

    stfs.run("commit", *advised(held), "-oaccept=sharing")
    saved = far / "out" if "output" in "".join(theirs) else home
    assert reference.load(saved / SINGLE) == renamed(model, "step", "theirs")
    if saved != home:
        stfs.run("commit", home, ours)
        assert "ours" in reference.load(home / SINGLE).tensors


def test_the_warning_ends_with_its_cause_and_leaves_no_trace(stfs, home, far):
    stfs.run("cast", home, "F16", f"-ooutput={far}/out")
    mnt = stfs.mount(home)
    assert mnt.is_unedited()
    mnt.sh("rm step.*")
    assert [warning["kind"] for warning in mnt.status()["warnings"]] == ["sharing"]
    stfs.run("discard", *advised(mnt.umount(code=5)))
    mnt.umount()
    assert not os.listdir(f"{stfs.environment['XDG_STATE_HOME']}/stfs/stages")
    assert files.names(far) == []


def test_edits_that_are_stale_already_hold_nothing(stfs, home, far):
    stfs.run("cast", home, "F16", f"-ooutput={far}/out")
    for options in (["-oaccept=sharing"], []):
        stfs.run("rename", home, "^", "x")
        stfs.run("commit", home, *options)


@pytest.mark.parametrize("copy", ["cp -a", "cp -al"])
def test_the_edits_of_a_copy_hold_nothing(stfs, folder, home, copy):
    stfs.sh(f"{copy} home copy", cwd=folder)
    stfs.run("rename", home, "^", "x", f"-ooutput={folder}/out")
    stfs.run("rename", home, "^", "y", f"-ostage={folder}")
    assert stfs.run("ls", folder / "copy").stderr == ""
    stfs.run("rename", folder / "copy", "^", "z")
    stfs.run("commit", folder / "copy")


@pytest.mark.parametrize(("first", "second"), [(".", SECOND), (SECOND, ".")])
def test_a_shard_and_its_set_hold_each_other(stfs, sharded, first, second):
    stfs.run("set", sharded / first, "layers.2.bias", "layers.2.weight")
    assert "not included" in stfs.run("check", sharded / second).stderr
    stfs.run("set", sharded / second, "layers.2.weight", "layers.2.bias")
    stfs.run("discard", *advised(stfs.run("commit", sharded / second, code=5)))
    stfs.run("commit", sharded / second)


def test_the_edits_of_a_shard_that_stays_hold_nothing(stfs, sharded, parts):
    stfs.run("set", sharded / SECOND, "layers.2.bias", "layers.2.weight")
    stfs.run("set", sharded, "norm.weight", "embed.weight")
    stfs.run("commit", sharded)
    stfs.run("commit", sharded / SECOND)
    saved, was = shards.load(sharded), shards.merged(parts)
    assert saved["layers.2.bias"] == was["layers.2.weight"]
    assert saved["norm.weight"] == was["embed.weight"]


@pytest.mark.parametrize(("first", "second"), [(".", "unet"), ("unet", ".")])
def test_a_component_and_its_pipeline_hold_each_other(stfs, folder, first, second):
    pipelines.write(folder)
    stfs.run("rename", folder / first, "mid", "first")
    assert "not included" in stfs.run("ls", folder / second).stderr
    stfs.run("rename", folder / second, "mid", "second")
    stfs.run("discard", *advised(stfs.run("commit", folder / second, code=5)))
    stfs.run("commit", folder / second)


def test_a_component_is_not_dropped_under_its_own_edits(stfs, folder):
    pipelines.write(folder)
    stfs.run("rename", folder / "vae", "decoder", "x")
    mnt = stfs.mount(folder)
    index = {**json.loads((folder / "model_index.json").read_text()), "vae": [None, None]}
    (mnt / ".as/model/model_index.json").write_text(json.dumps(index))
    mnt.sh("rm -r vae; rm .as/model/vae/config.json")
    held = mnt.commit(code=5)
    mnt.end_by("fusermount3")
    stfs.run("discard", *advised(held))
    stfs.run("commit", folder)


def test_the_advice_does_not_lead_to_the_edits_of_the_mount(stfs, home, far):
    stfs.run("rename", home, "^step", "x")
    mnt = stfs.mount(home, f"stage={far}")
    stfs.run("rename", mnt, "^step", "y")
    stfs.run("discard", *advised(mnt.umount(code=5)), code=5)
    assert mnt.status()["renamed"] == [{"from": "step", "to": "y"}]


def test_an_index_that_links_to_the_shards_holds_their_commit(stfs, sharded, far):
    shutil.copy(sharded / shards.INDEX, far)
    for number in (1, 2, 3):
        (far / shards.name(number)).symlink_to(sharded / shards.name(number))
    stfs.run("set", far, "norm.weight", "embed.weight")
    stfs.run("set", sharded, "layers.2.bias", "layers.2.weight")
    assert advised(stfs.run("commit", sharded, code=5)) == [str(far)]


def test_a_merge_that_reads_the_files_holds_their_commit(stfs, folder, far, model):
    model.tensors = {"w": Tensor.random("F32", [4])}
    target, other = model.write(far / SINGLE), model.write(folder / SINGLE)
    mnt = stfs.mount(other)
    if "must stay" not in stfs.run("merge", target, other).stderr:
        pytest.skip("this filesystem clones the file")
    stfs.run("rename", mnt, "w", "v")
    stfs.run("commit", *advised(mnt.umount(code=5)))
    mnt.umount()


def test_a_new_config_is_held_only_by_edits_that_would_carry_it(stfs, home, far):
    stfs.run("rename", home, "^", "x", f"-ooutput={far}/out")
    mnt = stfs.mount(home)
    (mnt / ".as/model/README.md").write_text("A model.")
    mnt.commit()
    (mnt / ".as/model/config.json").write_text('{"rope": 8}')
    stfs.run("commit", *advised(mnt.commit(code=5)))
    mnt.commit()
    assert (far / "out/config.json").read_text() == "{}"


@pytest.mark.parametrize("lost", ["list", "note"])
def test_a_stage_nearby_is_found_without_the_list(stfs, folder, home, lost):
    stfs.run("cast", home, "F64", f"-ooutput={folder}/out")
    shutil.rmtree(f"{stfs.environment['XDG_STATE_HOME']}/stfs")
    if lost == "note":
        (folder / ".out.stfs/model").unlink()
    stfs.run("rename", home, "^", "x")
    stfs.run("commit", *advised(stfs.run("commit", home, code=5)), "-oaccept=sharing")
    assert reference.load(folder / "out" / SINGLE)["embed.weight"].dtype == "F64"


def test_a_list_that_cannot_be_written_is_told_of_and_costs_no_edit(stfs, home, far, model):
    stfs.environment["XDG_STATE_HOME"] = "/dev/null"
    assert "overlook" in stfs.run("rename", home, "^step", "x", f"-ooutput={far}/out").stderr
    stfs.run("commit", home, f"-ooutput={far}/out")
    assert reference.load(far / "out" / SINGLE) == renamed(model, "step", "x")


def test_an_output_is_held_by_edits_that_it_would_omit(stfs, home, far, model):
    output = f"-ooutput={far}/out"
    stfs.run("rename", home, "^embed", "first")
    stfs.run("rename", home, "^step", "second", output)
    assert advised(stfs.run("commit", home, output, code=5)) == [f"{home}/{SINGLE}"]
    stfs.run("commit", home, output, "-oaccept=sharing")
    assert reference.load(far / "out" / SINGLE) == renamed(model, "step", "second")
    stfs.run("commit", home)
    assert "first.weight" in reference.load(home / SINGLE).tensors


def test_outputs_do_not_hold_each_other(stfs, home, far):
    for name in ("one", "two"):
        stfs.run("rename", home, "^step", name, f"-ooutput={far}/{name}")
    for name in ("one", "two"):
        assert "not included" not in stfs.run("commit", home, f"-ooutput={far}/{name}").stderr
        assert name in reference.load(far / name / SINGLE).tensors


def test_a_commit_that_misses_all_the_edits_fails(stfs, home, far):
    stfs.run("cast", home, "F16", f"-ostage={far}")
    assert f"-o stage={far}`" in stfs.run("commit", home, code=5).stderr


@pytest.mark.parametrize("place", PLACES)
def test_readers_tell_of_staged_edits(stfs, folder, home, far, model, place):
    twin = model.write(folder / "twin.safetensors")
    stfs.run("rename", home, "^step", "x", *[option.format(far) for option in PLACES[place]])
    for call in (
        ["ls", home],
        ["check", home],
        ["diff", twin, home],
        ["convert", home, "converted"],
        ["unpack", home, "unpacked"],
        ["merge", "-n", twin, home],
    ):
        assert stfs.run(*call).stderr.count("staged edits that are not included") == 1, call
    assert reference.load(stfs.root / "converted" / SINGLE) == model


def test_readers_do_not_tell_of_undone_edits(stfs, home):
    mnt = stfs.mount(home)
    stfs.run("cast", mnt, "F16")
    # Only the journal's own words count, and not this file's name.
    (mnt / "redo").write_text("notes")
    stfs.run("rename", mnt, "^step", "x")
    for call, is_told in [("undo", True), ("undo", False), ("redo 2", True), ("undo 2", False)]:
        verb, *count = call.split()
        stfs.run(verb, mnt, *count)
        assert ("staged edits" in stfs.run("ls", home).stderr) == is_told, call
    stfs.run("cast", mnt, "BF16")
    assert "staged edits" in stfs.run("ls", home).stderr


@pytest.mark.parametrize("other", ["copy", "unlike", "moved away"])
@pytest.mark.parametrize("call", ["status", "discard", "commit", "cast F16"])
def test_edits_of_one_model_are_not_taken_for_anothers(stfs, folder, home, model, call, other):
    output = f"-ooutput={folder}/out"
    stfs.run("rename", home, "^step", "x", output)
    stfs.sh("cp -a home other", cwd=folder)
    if other != "copy":
        shards.sample()[SECOND].write(folder / "other" / SINGLE)
    if other == "moved away":
        home = home.rename(folder / "moved")
    verb, *rest = call.split()
    assert "are for models/home/" in stfs.run(verb, folder / "other", *rest, output, code=5).output
    stfs.run("commit", home, output)
    assert reference.load(folder / "out" / SINGLE) == renamed(model, "step", "x")


def test_edits_to_a_written_output_are_not_taken_for_another_models(stfs, folder, home, model):
    output = f"-ooutput={folder}/out"
    mnt = stfs.mount(home, output[2:])
    mnt.commit()
    stfs.run("rename", mnt, "^step", "x")
    mnt.crash()
    stfs.run("discard", model.write(folder / "other.safetensors"), output, code=5)
    stfs.run("commit", home, output)
    assert reference.load(folder / "out" / SINGLE) == renamed(model, "step", "x")


def test_the_edits_of_a_removed_model_can_be_dropped(stfs, folder, home):
    output = f"-ooutput={folder}/out"
    stfs.run("cast", home, "F16", output)
    shutil.rmtree(home)
    other = shards.sample()[SECOND].write(folder / "other.safetensors")
    said = stfs.run("cast", other, "F16", output, code=5).stderr
    stfs.run(*re.search(r"`stfs (discard [^`]+)`", said)[1].split())
    stfs.run("cast", other, "F16", output)


@pytest.mark.parametrize("option", ["-ooutput=out", "-ostage=stages"])
def test_a_copy_of_the_whole_tree_has_its_own_edits(stfs, folder, home, model, tmp_path, option):
    stfs.run("rename", "home", "^step", "x", option, cwd=folder)
    stfs.sh("cp -a models copy")
    renamed(model, "step", "x")
    for tree in (tmp_path / "copy", folder):
        stfs.run("commit", "home", option, cwd=tree)
        assert reference.load(tree / ("out" if "output" in option else "home") / SINGLE) == model


def test_edits_follow_a_renamed_folder_and_hold_its_commit(stfs, folder, home, far, model):
    stfs.run("rename", home, "^step", "x", f"-ostage={far}")
    moved = home.rename(folder / "moved")
    stfs.run("rename", moved, "^step", "y")
    stfs.run("commit", moved, code=5)
    stfs.run("discard", moved)
    stfs.run("commit", moved, f"-ostage={far}")
    assert reference.load(moved / SINGLE) == renamed(model, "step", "x")


def test_edits_follow_a_folder_that_was_renamed_under_its_mount(stfs, folder, home, far, model):
    mnt = stfs.mount(home, f"stage={far}")
    stfs.run("rename", mnt, "^step", "x")
    moved = home.rename(folder / "moved")
    stfs.run("rename", mnt, "^x", "y")
    assert "new path" in mnt.umount(code=5).stderr
    mnt.end_by("fusermount3")
    stfs.run("commit", moved, f"-ostage={far}")
    assert reference.load(moved / SINGLE) == renamed(model, "step", "y")


def test_edits_that_were_abandoned_with_a_copy_do_not_come_back(stfs, folder, home, far, model):
    stfs.sh("cp -a home trial", cwd=folder)
    stfs.run("rename", folder / "trial", "^step", "x", f"-ostage={far}")
    stfs.sh("rm -r trial; cp -a home next", cwd=folder)
    for each in (home, folder / "next"):
        assert "to take them up" in stfs.run("commit", each, f"-ostage={far}", code=5).stderr
        assert reference.load(each / SINGLE) == model


def test_a_copy_that_took_the_name_gets_the_edits(stfs, folder, home, far, model):
    stfs.run("rename", home, "^step", "x", f"-ostage={far}")
    stfs.sh("mv home moved; cp -a moved home", cwd=folder)
    stfs.run("commit", folder / "moved", f"-ostage={far}")
    assert reference.load(folder / "moved" / SINGLE) == model
    stfs.run("commit", home, f"-ostage={far}")
    assert reference.load(home / SINGLE) == renamed(model, "step", "x")


@pytest.mark.parametrize(
    ("call", "code"),
    [
        ("cast home F16 nothing", 2),
        ("cast -n home F16", 0),
        ("status home", 0),
        ("set home x nothing", 2),
        ("merge home nowhere", 3),
        ("mount nowhere mnt", 3),
        ("mount home mnt -ooutput=home", 4),
        ("mount home mnt -ocontext=nonsense", 4),
    ],
)
def test_a_command_that_stages_nothing_leaves_nothing(stfs, folder, home, call, code):
    (folder / "mnt").mkdir()
    before = sorted(folder.rglob("*"))
    stfs.run(*call.split(), "-ostage=new", code=code, cwd=folder)
    assert sorted(folder.rglob("*")) == before
    assert not os.path.exists(f"{stfs.environment['XDG_STATE_HOME']}/stfs")


def commands_in(text, verb):
    return [shlex.split(found) for found in re.findall(f"`stfs ({verb} [^`]+)`", text)]


@pytest.mark.parametrize("held_first", ["model", "output"])
def test_edits_that_hold_each_other_name_one_order(stfs, home, far, model, held_first):
    arguments = {"model": [home], "output": [home, f"-ooutput={far}/out"]}
    for name, target in arguments.items():
        stfs.run("rename", target[0], "^step", name, *target[1:])
    held = stfs.run("commit", *arguments[held_first], code=5)
    is_other_first = "give that one -o accept=sharing" in held.stderr
    assert is_other_first != ("do that before you commit them" in held.stderr)
    first, second = [arguments[held_first], advised(held)][:: -1 if is_other_first else 1]
    stfs.run("commit", *first, "-oaccept=sharing")
    stfs.run("commit", *second)
    assert "model" in reference.load(home / SINGLE).tensors
    assert "output" in reference.load(far / "out" / SINGLE).tensors


@pytest.mark.parametrize("name", ["vocab.txt", "tokenizer.model", "chat_template.jinja"])
def test_a_new_tokenizer_is_held_by_edits_that_would_carry_it(stfs, home, far, name):
    stfs.run("rename", home, "^", "x", f"-ooutput={far}/out")
    mnt = stfs.mount(home)
    (mnt / ".as/model" / name).write_text("new")
    assert "accept=sharing" in mnt.umount(code=5).stderr


@pytest.mark.parametrize("is_written", [False, True])
def test_a_commit_that_misses_the_edits_of_an_output_fails(stfs, sharded, far, is_written):
    output = far / "it's, out"
    mnt = stfs.mount(sharded, f"output={output}".replace(",", "\\,"))
    if is_written:
        mnt.commit()
    stfs.run("rename", mnt, "^norm", "x")
    (kept,) = commands_in(mnt.umount("--keep").stderr, "commit")
    assert commands_in(stfs.run("commit", sharded, code=5).stderr, "commit") == [kept]
    stfs.run(*kept)
    assert "x.weight" in shards.load(output).tensors
    stfs.run("commit", sharded)


def test_the_command_for_kept_edits_saves_as_the_mount_would(stfs, home, far):
    (home / "notes").write_text("mine")
    mnt = stfs.mount(home, f"output={far}/out,stage={far},carry=notes,shard_size=64")
    mnt.sh("rm step.*")
    mnt.daemon.send(signal.SIGHUP)
    mnt.daemon.wait()
    stfs.run(*commands_in(mnt.log, "commit")[0])
    assert {"notes", shards.INDEX} < set(files.names(far / "out"))

    mnt = stfs.mount(home, "backup")
    mnt.sh("rm step.*")
    stfs.run(*commands_in(mnt.umount("--keep").stderr, "commit")[0])
    assert "step" in reference.load(home / f"{SINGLE}.bak").tensors


def test_the_advice_says_how_the_source_was_opened(stfs, folder, far):
    scaled = {"a.weight": Tensor("F8_E4M3", [1, 1], b"8"), "a.weight_scale": Tensor.weights([1])}
    source, output = Model(scaled).write(folder / SINGLE), f"-ooutput={far}/out"
    stfs.run("rename", source, "^a", "b", output, "-odequantize=F32")
    refused = stfs.run("commit", source, output, code=5).stderr
    assert "discard" not in refused
    (advice,) = commands_in(refused, "status")
    assert commands_in(stfs.run("ls", source).stderr, "status") == [advice]
    stfs.run("commit", *advice[1:])
    assert reference.load(far / "out" / SINGLE)["b.weight"].dtype == "F32"
