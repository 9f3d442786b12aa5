"""`-o tree`: dots in names become directories."""

import pytest

from support import files, reference
from support.layout import METADATA
from support.models import Model, Tensor


def model_of(*names):
    return Model({name: Tensor.random("F16", [4], seed=name) for name in names})


@pytest.fixture
def mnt(stfs, source):
    return stfs.mount(source, "tree")


def test_layout(mnt, model):
    assert files.names(mnt) == [METADATA, "embed", "layers", "step.bin", "step.json"]
    assert files.names(mnt / "layers/0") == ["bias.bin", "bias.json", "weight.bin", "weight.json"]
    assert mnt.read() == model


def test_name_that_is_the_prefix_of_another(stfs, folder):
    model = model_of("x.weight", "x.weight.absmax", "x.weight.bin")
    mnt = stfs.mount(model.write(folder / "m.safetensors"), "tree")
    assert files.names(mnt / "x") == ["weight", "weight.bin", "weight.json"]
    assert (mnt / "x/weight/absmax.bin").read_bytes() == model["x.weight.absmax"].data
    assert mnt.read() == model


def test_rm_r_strips_a_prefix(mnt, model, source):
    mnt.sh("rm -r layers")
    mnt.umount()
    assert reference.load(source).tensors == {k: model[k] for k in ("step", "embed.weight")}


def test_mv_drops_a_prefix(stfs, folder, model):
    compiled = Model({f"_orig_mod.{name}": tensor for name, tensor in model.tensors.items()})
    source = compiled.write(folder / "m.safetensors")
    mnt = stfs.mount(source, "tree")
    mnt.sh("mv _orig_mod/* .")
    assert len(mnt.status()["renamed"]) == len(model.tensors)
    mnt.commit()
    assert reference.load(source).tensors == model.tensors
    assert "_orig_mod" not in files.names(mnt)


def test_cp_r_from_a_donor(stfs, folder, mnt, model, source):
    donated = model_of("mtp.fc.weight", "mtp.layers.0.norm")
    donor = stfs.mount(donated.write(folder / "donor.safetensors"), "tree,ro")
    stfs.sh('cp -r "$1"/mtp "$2"', donor, mnt)
    mnt.umount()
    assert reference.load(source).tensors == model.tensors | donated.tensors


def test_directories_keep_the_usual_rules(mnt, model):
    with pytest.raises(OSError, match="not empty"):
        (mnt / "layers").rmdir()
    with pytest.raises(OSError, match="not empty"):
        (mnt / "embed").rename(mnt / "layers")
    with pytest.raises(FileExistsError):
        (mnt / "layers").mkdir()
    assert mnt.read() == model


def test_dotted_file_and_nested_file_are_one_name(mnt):
    mnt.sh("cp embed/weight.bin embed.weight.bin; cp embed/weight.json embed.weight.json")
    assert any("embed" in problem for problem in mnt.problems())
    mnt.commit(code=5)


@pytest.mark.parametrize(("first", "second"), [(["tree"], []), ([], ["tree"])])
def test_edits_are_not_misread_under_the_other_layout(stfs, model, source, first, second):
    mnt = stfs.mount(source, *first)
    files.write_at(mnt / ("embed/weight.bin" if first else "embed.weight.bin"), 0, b"edit")
    assert mnt.status()["modified"] == ["embed.weight"]
    mnt.crash()

    # Either the mount resumes them, or it names the option that would.
    path = stfs.mountpoint()
    result = stfs.run(source, path, *(f"-o{option}" for option in second), code=(0, 2, 4))
    if result.returncode == 0:
        stfs.run("umount", path)
    else:
        assert "tree" in result.stderr
        stfs.mount(source, *first).umount()
    model.patch("embed.weight", 0, b"edit")
    assert reference.load(source) == model


@pytest.mark.large
@pytest.mark.slow
def test_hundred_thousand_tensors(stfs, folder):
    names = [f"layers.{i}.experts.{j}.w" for i in range(400) for j in range(250)]
    model = Model(dict.fromkeys(names, Tensor.of_bytes(b"w")))
    source = model.write(folder / "m.safetensors")
    mnt = stfs.mount(source, "tree")
    assert len(files.names(mnt / "layers")) == 400
    mnt.sh("rm -r layers/7; mv layers blocks")
    mnt.umount("-oaccept=config")
    kept = {name.replace("layers", "blocks") for name in names if not name.startswith("layers.7.")}
    assert reference.load(source).tensors.keys() == kept
