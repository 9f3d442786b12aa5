"""A diffusers pipeline is one model, with a folder for each component."""

import json

import pytest

from support import files, layout, pipelines, shards
from support.models import Tensor
from support.pipelines import WEIGHTS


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
        ("mv vae other", "every tensor of this component"),
        ("echo { > vae/__metadata__.json", "vae/__metadata__.json: "),
        ("ln -s mid.w.bin unet/format.bin", "cannot have this name"),
    ],
)
def test_problems(stfs, pipeline, script, problem):
    mnt = stfs.mount(pipeline)
    mnt.sh(script)
    assert problem in "\n".join(mnt.problems())
    mnt.umount(code=5)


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
