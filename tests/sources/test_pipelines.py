"""A diffusers pipeline is one model, with a folder for each component."""

import itertools
import json

import pytest

from support import files, layout, pipelines, shards
from support.kills import commit_until_killed
from support.models import Tensor
from support.pipelines import WEIGHTS

NEW_FOLDER = "cd .as/model; mkdir new"


@pytest.fixture
def pipeline(folder):
    return pipelines.write(folder)


@pytest.fixture
def components():
    """What `pipeline` holds. Tests edit it into what they expect."""
    return pipelines.sample()


def shown(mnt):
    return {name: layout.read_model(mnt / name) for name in files.names(mnt)}


@pytest.mark.parametrize("options", [(), ("tree",)])
def test_each_component_is_laid_out_as_a_root(stfs, pipeline, components, options):
    mnt = stfs.mount(pipeline, *options)
    stem = "conv_in/weight" if options else "conv_in.weight"
    assert shown(mnt) == components
    assert files.names(mnt / ".as/npy") == list(components)
    data = components["vae"]["conv_in.weight"].data
    assert (mnt / f".as/npy/vae/{stem}.npy").read_bytes().endswith(data)
    tie = mnt / ("unet/out/w.bin" if options else "unet/out.w.bin")
    assert tie.is_symlink()
    assert tie.read_bytes() == components["unet"]["mid.w"].data
    assert mnt.log == ""


def test_commands_name_a_tensor_with_its_component(stfs, pipeline):
    assert json.loads(stfs.run("check", "--json", pipeline).stdout)["tensors"] == 11
    listed = json.loads(stfs.run("ls", "--json", pipeline, "unet/*").stdout)["tensors"]
    assert [tensor["name"] for tensor in listed] == ["unet/conv_in.weight", "unet/mid.w"]
    mnt = stfs.mount(pipeline)
    stfs.run("cast", mnt, "f16", "vae/conv_in.weight", mnt / "unet/mid.w.bin")
    assert mnt.status()["modified"] == ["unet/mid.w", "vae/conv_in.weight"]
    stfs.run("discard", mnt, mnt / "vae")
    assert mnt.status()["modified"] == ["unet/mid.w"]
    stfs.run("undo", mnt, "--to", "0")
    assert mnt.status()["modified"] == []


def test_diff_tells_the_components_apart(stfs, pipeline, components, tmp_path):
    other = pipelines.write(tmp_path / "other")
    stfs.run("diff", pipeline, other)
    components["vae"].patch("conv_in.weight", 0, b"\0\0\0\0")
    components["vae"].metadata["note"] = "soft"
    components["vae"].write(other / "vae" / WEIGHTS)
    said = stfs.run("diff", pipeline, other, code=1).stdout
    assert "vae/conv_in.weight" in said
    assert "vae/note" in said
    assert "vae/soft" not in said
    assert "unet" not in said


def test_metadata_is_discarded_by_component(stfs, pipeline, components):
    mnt = stfs.mount(pipeline)
    mnt.sh("""echo '{"a": "b"}' | tee unet/__metadata__.json > vae/__metadata__.json""")
    stfs.run("discard", mnt, "unet/out.w")
    components["unet"].metadata = {"a": "b", "out.w": "mid.w"}
    stfs.run("discard", mnt, mnt / "vae/__metadata__.json")
    assert shown(mnt) == components
    stfs.run("discard", mnt, "*/__metadata__")
    assert not mnt.status()["metadata_changed"]


@pytest.mark.parametrize(
    ("script", "problem"),
    [
        ("mv vae/decoder.w.* .", "in no component"),
        ("ln -s ../vae/decoder.w.bin unet/x.bin", "another component"),
        ("rm -r vae", "every tensor of this component"),
        ("sed -i s/vae/vea/ .as/model/model_index.json", "no longer lists"),
        ("mv vae other", "every tensor of this component"),
        ("echo { > vae/__metadata__.json", "vae/__metadata__.json: "),
        ("ln -s mid.w.bin unet/format.bin", "cannot have this name"),
        (f"{NEW_FOLDER}; head -c -1 vae/{WEIGHTS} > new/{WEIGHTS}", "but it has 31 for them"),
        (f"{NEW_FOLDER}; head -c 30 vae/{WEIGHTS} > new/{WEIGHTS}", "no whole safetensors header"),
        (f"{NEW_FOLDER}; echo junk > new/{WEIGHTS}", "too short"),
        (f"{NEW_FOLDER}; cp text_encoder/*.safetensors new", f"needs {shards.INDEX}"),
        (f"{NEW_FOLDER}; cp text_encoder/* new; rm new/*2-of*", f"needs {shards.name(2)}"),
        (f"{NEW_FOLDER}; echo {{ > new/{shards.INDEX}", "broken JSON"),
    ],
)
def test_problems(stfs, pipeline, script, problem):
    mnt = stfs.mount(pipeline)
    mnt.sh(script)
    assert problem in "\n".join(mnt.problems())
    mnt.umount(code=5)


def test_a_component_that_a_cast_spares_keeps_its_config(stfs, pipeline):
    for name in pipelines.sample():
        (pipeline / name / "config.json").write_text('{"dtype": "float32"}')
    mnt = stfs.mount(pipeline)
    stfs.run("cast", mnt, "F16", "--except", "vae/*", "--except", "unet/mid.w")
    assert mnt.status()["files"]["modified"] == ["text_encoder/config.json", "unet/config.json"]


def test_what_needs_one_model_is_refused(stfs, pipeline, tmp_path):
    assert "one component" in stfs.run("unpack", pipeline, "plain", code=2).output
    assert "one file" in stfs.run("convert", pipeline, "x.safetensors", code=2).output
    assert "checkpoints" in stfs.run("check", pipeline, "-o", "untie", code=2).output
    stfs.run("unpack", pipeline / "unet", "plain")


def test_damage_names_its_component(stfs, pipeline):
    (pipeline / "vae" / WEIGHTS).unlink()
    assert "vae has a config but no weights" in stfs.run("check", pipeline, code=1).stdout
    (pipeline / "text_encoder" / shards.name(2)).unlink()
    report = json.loads(stfs.run("check", "--json", pipeline, code=1).stdout)
    assert report["lost"] == ["text_encoder/layers.2.bias", "text_encoder/layers.2.weight"]
    assert stfs.refusal(pipeline).code == 3


@pytest.mark.parametrize("text", ['{"../x": ["a", "b"]}', '{"unet": ["a", "b"],}', ""])
def test_a_bad_model_index(stfs, pipeline, text):
    (pipeline / "model_index.json").write_text(text)
    assert "model_index.json" in stfs.run("check", pipeline, code=3).output


@pytest.mark.parametrize(("first", "second"), [(".", "unet"), ("text_encoder", ".")])
def test_a_pipeline_and_its_component_have_one_writer(stfs, pipeline, first, second):
    stfs.mount(pipeline / first)
    assert stfs.refusal(pipeline / second).code == 4


def test_a_variant_counts_where_a_component_has_it(stfs, pipeline, components):
    components["unet"]["mid.w"] = Tensor.random("F16", [2, 2])
    components["unet"].write(pipeline / "unet/diffusion_pytorch_model.fp16.safetensors")
    assert shown(stfs.mount(pipeline, "ro")) == pipelines.sample()
    assert shown(stfs.mount(pipeline, "ro,variant=fp16")) == components
    assert stfs.refusal(pipeline, "variant=bf16").code == 2


EDITS = """
    rm text_encoder/layers.2.*
    mv unet/mid.w.bin unet/middle.bin; mv unet/mid.w.json unet/middle.json
    mv vae/decoder.w.* unet
    ln -s conv_in.weight.bin vae/twin.bin
    sed -i s/sharp/soft/ vae/__metadata__.json
"""


def edit(components):
    """What EDITS does."""
    text_encoder, unet, vae = components.values()
    del text_encoder["layers.2.bias"], text_encoder["layers.2.weight"]
    unet.rename("mid.w", "middle")
    unet.metadata["out.w"] = "middle"
    unet["decoder.w"] = vae.tensors.pop("decoder.w")
    vae.metadata |= {"note": "soft", "twin": "conv_in.weight"}
    return components


def listed(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*"))


@pytest.mark.parametrize("options", ["rw", "inplace", "output={}", "output={},shard_size=16"])
def test_edits_are_tried_and_saved(stfs, pipeline, components, tmp_path, options):
    before = listed(pipeline)
    saved = tmp_path / "out" if "output" in options else pipeline
    mnt = stfs.mount(pipeline, options.format(saved))
    mnt.sh(EDITS)
    assert pipelines.load(mnt / ".as/model") == edit(components)
    tried = listed(mnt / ".as/model")
    mnt.commit()
    assert shown(mnt) == pipelines.load(saved) == components

    components["vae"].patch("conv_in.weight", 0, b"next")
    files.write_at(mnt / "vae/conv_in.weight.bin", 0, b"next")
    mnt.crash()
    stfs.mount(pipeline, options.format(saved)).umount()
    assert pipelines.load(saved) == components
    assert listed(saved) == tried
    if "shard_size" not in options:
        assert tried == [name for name in before if not name.endswith(shards.name(2))]
    if saved != pipeline:
        assert pipelines.load(pipeline) == pipelines.sample()


def test_only_changed_files_are_rewritten(stfs, pipeline):
    before = {name: shards.identities(pipeline / name) for name in pipelines.sample()}
    stfs.run("cast", pipeline, "f16", "vae/*")
    stfs.run("commit", pipeline)
    changed = {name: shards.changed_since(was, pipeline / name) for name, was in before.items()}
    assert changed == {"text_encoder": set(), "unet": set(), "vae": {WEIGHTS}}


def test_tensors_trade_components_at_the_same_offset(stfs, pipeline, components):
    mnt = stfs.mount(pipeline, "inplace")
    mnt.sh("rm unet/out.w.*; mv unet/mid.w.* vae; mv vae/decoder.w.* unet")
    mnt.umount()
    unet, vae = components["unet"], components["vae"]
    unet["decoder.w"], vae["mid.w"] = vae.tensors.pop("decoder.w"), unet.tensors.pop("mid.w")
    del unet.metadata["out.w"]
    assert pipelines.load(pipeline) == components


def test_edits_resume_in_the_other_layout(stfs, pipeline, components):
    mnt = stfs.mount(pipeline)
    mnt.sh(EDITS)
    mnt.crash()
    mnt = stfs.mount(pipeline, "tree")
    assert (mnt / "unet/decoder/w.bin").exists()
    mnt.umount()
    assert pipelines.load(pipeline) == edit(components)


def test_names_that_need_escapes_or_stand_ins(stfs, pipeline, components):
    for name in ["a/b", ".x", "vae/w", "long" * 80]:
        components["unet"][name] = Tensor.random("F32", [1], seed=name)
    components["unet"].write(pipeline / "unet" / WEIGHTS)
    mnt = stfs.mount(pipeline)
    assert (mnt / "unet/vae%2Fw.bin").exists()
    mnt.sh("rm unet/long* unet/conv_in.*")
    stfs.run("discard", mnt, "unet/long*")
    mnt.umount()
    del components["unet"]["conv_in.weight"]
    assert pipelines.load(pipeline) == components


def test_an_output_has_only_the_chosen_variant(stfs, pipeline, components, tmp_path):
    half = "diffusion_pytorch_model.fp16.safetensors"
    components["unet"]["mid.w"] = Tensor.random("F16", [2, 2])
    components["unet"].write(pipeline / "unet" / half)
    stfs.run("convert", pipeline, "out", "-o", "variant=fp16")
    assert files.names(tmp_path / "out/unet") == ["config.json", half]
    assert pipelines.load(tmp_path / "out") == components


def stage_copy(stfs, tmp_path, number):
    stfs.sh('cp -a models "$1"', str(number))
    return tmp_path / str(number)


@pytest.mark.parametrize("has_links", [True, False])
@pytest.mark.slow
def test_a_kill_at_any_rename_leaves_a_whole_pipeline(stfs, pipeline, tmp_path, has_links):
    mnt = stfs.mount(pipeline)
    mnt.sh(EDITS)
    mnt.crash()
    old, new = pipelines.sample(), edit(pipelines.sample())
    rules = [] if has_links else ["-einject=/^(sym)?link(at)?$:error=EPERM"]
    for number in itertools.count(1):
        copy = stage_copy(stfs, tmp_path, number)
        if not commit_until_killed(stfs, copy, "/^rename", number, *rules):
            break
        assert not has_links or pipelines.load(copy) in (old, new)
        stfs.run("status", copy, code=(0, 5))
        assert pipelines.load(copy) in (old, new)
        stfs.run("commit", copy)
        assert pipelines.load(copy) == new
        assert not list(copy.rglob("*stfs*"))
    assert number > 4


def test_a_commit_in_place_that_was_cut_off_is_finished(stfs, pipeline, components, tmp_path):
    mnt = stfs.mount(pipeline)
    for name in ("unet", "vae"):
        files.write_at(mnt / name / "conv_in.weight.bin", 0, b"edit")
        components[name].patch("conv_in.weight", 0, b"edit")
    mnt.crash()
    rules = ["-P", pipeline / "vae" / WEIGHTS, "-einject=/^f(data)?sync:signal=KILL"]
    stfs.sh('strace "$@" stfs commit models -o inplace || exit', *rules, code=137)
    assert "finishing" in stfs.run("check", pipeline).stderr
    assert pipelines.load(pipeline) == components


@pytest.mark.parametrize("to_output", [False, True])
@pytest.mark.parametrize("name", ["text_encoder", "vae"])
def test_a_component_is_dropped(stfs, pipeline, components, tmp_path, name, to_output):
    saved = tmp_path / "out" if to_output else pipeline
    mnt = stfs.mount(pipeline, *([f"output={saved}"] if to_output else []))
    index = {**json.loads((pipeline / "model_index.json").read_text()), name: [None, None]}
    (mnt / ".as/model/model_index.json").write_text(json.dumps(index))
    mnt.sh(f"rm -r {name}; rm .as/model/{name}/config.json")
    assert "failed" not in mnt.commit().output
    del components[name]
    assert shown(mnt) == components
    mnt.umount()
    assert files.names(saved) == sorted([*components, "model_index.json", "scheduler"])
    stfs.run("check", saved)


def test_a_component_is_added(stfs, pipeline, components):
    mnt = stfs.mount(pipeline)
    index = {**json.loads((pipeline / "model_index.json").read_text()), "vae2": ["diffusers", "M"]}
    (mnt / ".as/model/model_index.json").write_text(json.dumps(index))
    mnt.sh("cp -r .as/model/vae .as/model/vae2")
    assert "failed" not in mnt.commit().output
    assert shown(mnt) == {**components, "vae2": components["vae"]}

    mnt.sh("rm vae2/decoder.w.*")
    mnt.umount()
    assert list(pipelines.load_component(pipeline / "vae2").tensors) == ["conv_in.weight"]
    assert pipelines.load(pipeline) == components


@pytest.mark.parametrize("way_back", [["undo"], ["discard", "vae/__metadata__"]])
def test_restored_metadata_survives_a_crash(stfs, pipeline, components, way_back):
    mnt = stfs.mount(pipeline)
    mnt.sh("rm unet/conv_in.weight.*; stfs log . >/dev/null; echo {} > vae/__metadata__.json")
    stfs.run(way_back[0], mnt, *way_back[1:])
    mnt.crash()
    stfs.run("commit", pipeline)
    del components["unet"]["conv_in.weight"]
    assert pipelines.load(pipeline) == components


@pytest.mark.parametrize("options", [[], ["tree"]])
@pytest.mark.parametrize(
    "script", ["mv vae movq", "cp -a vae movq", "mkdir movq; mv vae/dec* movq"]
)
def test_a_folder_that_is_no_component_blocks_the_commit(stfs, pipeline, options, script):
    mnt = stfs.mount(pipeline, *options)
    mnt.sh(script)
    assert "is in no component" in mnt.umount(code=5).output
    assert pipelines.load(pipeline) == pipelines.sample()


def test_a_new_entry_needs_a_folder(stfs, pipeline):
    mnt = stfs.mount(pipeline)
    mnt.sh("sed -i s/scheduler/sampler/ .as/model/model_index.json")
    assert "lists sampler, which has no folder" in mnt.umount(code=5).output
    mnt.sh("cp -r .as/model/scheduler .as/model/sampler")
    mnt.umount()


@pytest.mark.parametrize("name", ["vae/", "vae/__metadata__"])
def test_no_command_makes_a_name_that_a_component_cannot_have(stfs, pipeline, name):
    mnt = stfs.mount(pipeline)
    stfs.run("rename", mnt, "^vae/decoder.w", name, code=2)
    stfs.run("set", mnt, name, "vae/decoder.w", code=2)
    assert mnt.is_unedited()


def test_the_shell_may_expand_all_of_a_component(stfs, pipeline):
    mnt = stfs.mount(pipeline)
    stfs.run("cast", mnt, "F16", mnt / "vae/__metadata__.json", code=2)
    stfs.sh('stfs cast "$1" F16 "$1"/vae/*', mnt)
    assert mnt.status()["modified"] == ["vae/conv_in.weight", "vae/decoder.w"]


@pytest.mark.parametrize(
    ("names", "options", "code"),
    [
        ("model.fp16 model.bf16", [], 5),
        ("one other", [], 5),
        ("model.fp16 model.bf16", ["variant=fp16"], 0),
        ("model.fp16 model", [], 0),
        ("model.fp16 head", [], 0),
    ],
)
@pytest.mark.parametrize("is_on_disk", [False, True])
def test_a_new_component_must_be_one_model(stfs, pipeline, model, names, options, code, is_on_disk):
    (pipeline / "vae" / WEIGHTS).rename(pipeline / "vae/diffusion_pytorch_model.fp16.safetensors")
    mnt = stfs.mount(pipeline, *options)
    new = (pipeline if is_on_disk else mnt / ".as/model") / "new"
    new.mkdir()
    for name in names.split():
        model.write(new / f"{name}.safetensors")
    mnt.sh("""sed -i 's/"flag": false/"new": ["a", "B"]/' .as/model/model_index.json""")
    said = mnt.commit(code=code).output
    assert ("several models" in said, "failed" in said) == (code != 0, False)


def test_an_index_without_components_is_named(stfs, pipeline):
    (pipeline / "model_index.json").write_text("{}")
    assert "model_index.json lists no component" in stfs.run("check", pipeline, code=3).output
