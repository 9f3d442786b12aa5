"""What an output takes from the source's folder, and what it says of the rest."""

import pytest

from support import shards
from support.models import Model, Tensor

HEAD = Model({"head.weight": Tensor.of_bytes(b"head")})
SIDECARS = [
    "projector.safetensors",
    "model-mtp-of-00002.safetensors",
    "mtp/model.safetensors",
    "2_Dense/model.safetensors",
    "adapter_model.safetensors",
]
OTHERS = ["config.json", "sparse_linear.pt", "mtp/config.json", "assets/a/logo.png"]
COPIES = ["epoch-3.safetensors", "earlier/model.safetensors"]
LEFT_OUT = [
    "consolidated.safetensors",
    "params.json",
    "pytorch_model-00001-of-00002.bin",
    "pytorch_model.bin.index.json",
    "tf_model.h5",
    "model.onnx",
    "model.onnx_data",
    "model-Q4_K_M.gguf",
    "onnx/config.json",
    "original/consolidated.00.pth",
    "original/tokenizer.model",
    "earlier/config.json",
    "optimizer.pt",
    "trainer_state.json",
    "checkpoint-500/config.json",
    "config.json.bak",
    ".git/config",
]


def below(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def index(folder):
    parts = shards.sample()
    for name in SIDECARS + OTHERS + COPIES + LEFT_OUT:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("{}")
    for name in SIDECARS:
        HEAD.write(folder / name)
    for name in COPIES:
        shards.merged(parts).write(folder / name)
    (folder / "circle").symlink_to(".")
    return shards.write(folder, parts)


def test_an_output_carries_all_but_what_it_names(stfs, index, folder, tmp_path):
    said = stfs.run("convert", index, tmp_path / "out").output

    carried = {*SIDECARS, *OTHERS, *shards.sample(), shards.INDEX}
    assert below(tmp_path / "out") == carried
    for name in SIDECARS + OTHERS:
        assert (tmp_path / "out" / name).read_bytes() == (folder / name).read_bytes()
    named = {word.strip(",;") for word in said.split()}
    assert {name.split("/")[0] for name in [*COPIES, *LEFT_OUT, "circle"]} <= named
    assert below(stfs.mount(index) / ".as/model") == carried


def test_an_output_of_one_file_names_the_other_weights(stfs, index, tmp_path):
    said = stfs.run("convert", index, tmp_path / "out.safetensors").stderr
    named = {word.strip(",;") for word in said.split()}
    assert named & {*SIDECARS, *OTHERS, *COPIES, *LEFT_OUT} == {*SIDECARS, "sparse_linear.pt"}


def test_a_commit_names_the_copies_that_it_leaves_stale(stfs, index):
    mnt = stfs.mount(index)
    mnt.sh("echo text > .as/model/README.md")
    assert "copies" not in mnt.commit().output
    mnt.write("new", Tensor.of_bytes(b"new"))
    said = mnt.commit().output
    assert "consolidated.safetensors" in said
    assert "epoch-3.safetensors" in said
    assert "projector" not in said
