"""What lies around a model or in its place: its own mount, a cache, and what is no model."""

import json
import pickle
import zipfile

import pytest

from support import files, reference, shards
from support.models import Model, Tensor


@pytest.mark.parametrize("flags", [["-s"], []])
@pytest.mark.parametrize(
    "target", ["mnt", "mnt/.as/model/model.safetensors", "hop/.as/model/live", "$PWD/./mnt/../x"]
)
def test_daemon_does_not_follow_paths_into_its_own_mount(stfs, source, folder, flags, target):
    stfs.sh("mkdir mnt; echo {} | tee x > config.json; ln -s mnt hop; ln -s loop loop", cwd=folder)
    mnt = stfs.mount(source, flags=flags, at=folder / "mnt")
    stfs.sh(f'ln -s "{target}" live; ln -s x fine; ls mnt', cwd=folder)
    assert files.names(mnt / ".as/model") == ["config.json", "fine", "model.safetensors", "x"]
    assert not (mnt / ".as/model/live").exists()
    said = stfs.run("commit", mnt, "-o", "output=out,carry=fine,carry=x").output
    assert "live leads into an stfs mount" in said
    assert files.names(stfs.root / "out") == ["config.json", "fine", "model.safetensors", "x"]


def test_model_inside_a_mount_keeps_its_companions(stfs, source, folder):
    (folder / "config.json").write_text("{}")
    stfs.run("convert", stfs.mount(folder) / ".as/model", "out")
    assert files.names(stfs.root / "out") == ["config.json", "model.safetensors"]


@pytest.mark.parametrize("inside", ["", "unet"])
@pytest.mark.parametrize("linked", [False, True])
def test_cache_without_symlinks_is_never_rewritten(stfs, folder, model, inside, linked):
    snapshot = folder / "models--someone--tiny" / "snapshots" / ("c" * 40) / inside
    snapshot.mkdir(parents=True)
    source = model.write(snapshot / "model.safetensors")
    if linked:
        (folder / "mine.safetensors").symlink_to(source)
    before = shards.identities(snapshot)
    mnt = stfs.mount(folder / "mine.safetensors" if linked else snapshot, "repair")
    assert "Hugging Face cache" in mnt.log
    with pytest.raises(OSError, match="Read-only"):
        (mnt / "step.bin").unlink()
    mnt.umount()
    assert not shards.changed_since(before, snapshot)


def test_edits_that_wait_in_a_cache_are_saved_only_elsewhere(stfs, folder, model, source, mnt):
    mnt.sh("rm step.*; sync .")
    mnt.kill()
    repository = stfs.root / "models--someone--tiny" / "snapshots"
    repository.mkdir(parents=True)
    cached = folder.rename(repository / "main") / source.name
    assert "step" in stfs.run("status", cached, code=5).stdout
    assert "Hugging Face cache" in stfs.run("commit", cached, code=5).output
    assert reference.load(cached) == model
    stfs.run("commit", cached, "-o", "output=mine.safetensors")
    del model["step"]
    assert reference.load(stfs.root / "mine.safetensors") == model


def test_own_folder_of_snapshots_is_no_cache(stfs, folder, model):
    (folder / "snapshots" / "step-100").mkdir(parents=True)
    source = model.write(folder / "snapshots" / "step-100" / "model.safetensors")
    assert "read-only" not in stfs.mount(source).log


@pytest.mark.parametrize(
    ("name", "step"),
    [
        ("data.pkl", "zip -0 -r"),
        ("__0_0.distcp", "dcp_to_torch"),
        ("model.safetensors.incomplete", "unfinished download"),
        ("model.onnx", "as safetensors instead"),
        ("__metadata__.json", "stfs pack"),
        ("weights", "name their file"),
    ],
)
def test_folder_without_a_model_gets_a_next_step(stfs, folder, name, step):
    (folder / name).write_text("something")
    assert step in stfs.run("check", folder, code=3).output


def test_archive_and_pickle_get_a_next_step(stfs, folder):
    with zipfile.ZipFile(folder / "download.zip", "w") as archive:
        archive.writestr("README", "short")
        archive.writestr("net.pth", "the longer entry")
    assert "may be net.pth" in stfs.run("check", folder / "download.zip", code=3).output
    (folder / "plain.pkl").write_bytes(pickle.dumps({"w": [1.0]}))
    assert "save its arrays again" in stfs.run("check", folder / "plain.pkl", code=3).output


@pytest.mark.parametrize("control", "\x7f\x85\x9b\u061c\u200f\u2028\u202e\u2066\u2069")
def test_controls_are_escaped_in_output_and_stored_as_they_are(stfs, folder, control):
    name = f"é{control}x"
    model = Model({name: Tensor.of_bytes(b"1"), "gone": Tensor.of_bytes(b"2")}, {"note": name})
    source = model.write(folder / "m.safetensors")
    other = Model({}).write(folder / "other.safetensors")
    assert control not in stfs.run("diff", source, other, code=1).stdout
    printed = stfs.run("diff", "--json", source, other, code=1).stdout
    assert control not in printed
    assert "é" in printed
    assert name in json.loads(printed)["removed"]

    mnt = stfs.mount(source)
    assert control not in (mnt / ".as/tensors.jsonl").read_text()
    assert name in (mnt / "__metadata__.json").read_text()
    mnt.sh("rm gone.*")
    mnt.umount()
    assert source.read_bytes().count(name.encode()) == 2
