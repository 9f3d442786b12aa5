"""Every option, with every command, on every kind of target: honoured or refused, never ignored."""

import os
import re
import shutil
import zipfile
from dataclasses import dataclass
from pathlib import Path

import pytest

from support import files, models, reference
from support.processes import is_mounted

MODEL_OPTIONS = {
    "ro": "ro",
    "rw": "rw",
    "tree": "tree",
    "backup": "backup",
    "inplace": "inplace",
    "repair": "repair",
    "output": "output=out",
    "stage": "stage=edits",
    "shard_size": "shard_size=48",
    "accept": "accept=config+values",
    "history": "history=1G",
    "key": "key=",
    "untie": "untie",
    "threads": "threads=3",
}
MOUNTING_OPTIONS = """
    nonempty debug uid=0 gid=0 umask=002 kernel_cache direct_io max_read=65536 nosymfollow symfollow
    allow_other allow_root auto_unmount fsname=x exec noexec sync async dirsync noatime context=x
    fscontext=x defcontext=x rootcontext=x relatime x-note max_threads=4
""".split()  # noqa: SIM905

NAMES_THE_STAGE = "rw tree repair output stage shard_size history key untie threads"
SAVES = "backup inplace accept output shard_size"
# A call, and what it honours on a SOURCE and on a mount. None: it takes no such target.
CALLS = {
    "mount {} mnt": (" ".join(MODEL_OPTIONS), None),
    "umount {}": (None, SAVES),
    "umount --discard {}": (None, ""),
    "umount --keep {}": (None, ""),
    "commit {}": (f"{NAMES_THE_STAGE} backup inplace accept", SAVES),
    "status {}": (NAMES_THE_STAGE, ""),
    "discard {}": (NAMES_THE_STAGE, ""),
    "cast {} f16": (NAMES_THE_STAGE, ""),
    "set -n {} x{} {}@...": (NAMES_THE_STAGE, ""),
    "calc -n {} x": (NAMES_THE_STAGE, ""),
    "rename {} ^ x.": (NAMES_THE_STAGE, ""),
    "merge -n {} twin.safetensors": (NAMES_THE_STAGE, ""),
    "graft -n {} twin.safetensors": (NAMES_THE_STAGE, ""),
    "layers -n {} :": (NAMES_THE_STAGE, ""),
    "experts -n {} --fuse": (NAMES_THE_STAGE, ""),
    "quantize -n {} fp8": (NAMES_THE_STAGE, ""),
    "dequantize -n {}": (NAMES_THE_STAGE, ""),
    "tokens -n {} new": (NAMES_THE_STAGE, ""),
    "rm -n {} *": (NAMES_THE_STAGE, ""),
    "meta {} k=v": (NAMES_THE_STAGE, ""),
    "log {}": (NAMES_THE_STAGE, ""),
    "undo {}": (NAMES_THE_STAGE, ""),
    "redo {}": (NAMES_THE_STAGE, ""),
    "ls {}": ("ro key untie threads", "ro"),
    "check {}": ("ro key untie threads", "ro"),
    "diff {0} {0}": ("ro key untie threads", "ro"),
    "report {}": ("ro key untie threads", "ro"),
    "convert {} out": ("accept repair shard_size key untie threads", None),
    "lora -n out {0} --base {0}": ("key untie threads", None),
    "unpack {} out": ("ro tree repair key untie threads", None),
    "pack {} out": ("accept tree shard_size threads", None),
}
ON_SOURCE = [call for call, (honoured, _) in CALLS.items() if honoured is not None]
ON_MOUNT = [call for call, (_, honoured) in CALLS.items() if honoured is not None]


def words(call, target):
    return [target if re.fullmatch(r"\{0?\}", word) else word for word in call.split()]


def accepts(stfs, arguments, options):
    """A command may still find nothing to save, to undo or to redo, and no layers."""
    codes = (
        (0, 2, 5)
        if arguments[0]
        in {"layers", "experts", "tokens", "quantize", "dequantize", "lora", "log", "undo", "redo"}
        else (0, 5)
    )
    result = stfs.run(*arguments, "-o", options, code=codes)
    assert result.returncode != 2 or "-o " not in result.stderr


@dataclass
class Scene:
    """A folder in which a refusal must change nothing."""

    root: Path

    def state(self):
        found = {}
        for folder, names, leaves in os.walk(self.root):
            names[:] = [name for name in names if not name.startswith(("mnt", "logs"))]
            found[folder] = {leaf: Path(folder, leaf).read_bytes() for leaf in leaves}
        return found

    def refuses(self, stfs, arguments, option):
        before = self.state()
        assert option.partition("=")[0] in stfs.run(*arguments, "-o", option, code=2).output
        assert self.state() == before


@pytest.fixture
def scene(tmp_path):
    (tmp_path / "mnt").mkdir()
    twin = models.sample()
    twin["w"] = models.Tensor.random("F32", [1])
    twin.write(tmp_path / "twin.safetensors")
    return Scene(tmp_path)


@pytest.fixture
def checkpoint(folder):
    """One tensor, `w`, as torch.save() writes it."""

    def text(word):
        return b"X" + len(word).to_bytes(4, "little") + word

    storage = b"(%bctorch\nFloatStorage\n%b%bK\x01tQ" % tuple(map(text, [b"storage", b"0", b"cpu"]))
    tensor = b"ctorch._utils\n_rebuild_tensor_v2\n(" + storage + b"K\x00K\x01\x85K\x01\x85\x89NtR"
    with zipfile.ZipFile(folder / "model.pt", "w") as archive:
        archive.writestr("archive/data.pkl", b"\x80\x02}" + text(b"w") + tensor + b"s.")
        archive.writestr("archive/data/0", bytes(4))
    return folder / "model.pt"


def test_every_command_is_in_the_table(stfs):
    commands = re.findall(r"^  stfs \[?(\w+)\]? .*\n      \w", stfs.run("-h").stdout, re.M)
    assert set(commands) == {call.split()[0] for call in CALLS}


@pytest.mark.parametrize("call", ON_SOURCE)
def test_a_source_refuses_what_it_would_ignore(stfs, scene, source, call):
    honoured = set(CALLS[call][0].split()) - {"key", "untie"}
    refused = [option for name, option in MODEL_OPTIONS.items() if name not in honoured]
    for option in refused + ([] if call.startswith("mount") else MOUNTING_OPTIONS):
        scene.refuses(stfs, words(call, source), option)


@pytest.mark.parametrize("call", ON_SOURCE)
def test_a_source_takes_the_rest(stfs, scene, source, checkpoint, call):
    if call.startswith("pack"):
        stfs.run("unpack", source, "plain")
    for name in CALLS[call][0].split():
        target = checkpoint if name in {"key", "untie"} else source
        option = MODEL_OPTIONS[name]
        if name == "shard_size" and not call.endswith(" out"):
            option += ",output=out"
        arguments = words(call, "plain" if call.startswith("pack") else target)
        accepts(stfs, arguments, option)
        if is_mounted(scene.root / "mnt"):
            stfs.run("umount", "mnt")
        for left in [scene.root / "out", *scene.root.rglob(".*.stfs")]:
            shutil.rmtree(left, ignore_errors=True)


@pytest.mark.parametrize("call", ON_MOUNT)
def test_a_mount_refuses_what_it_does_not_have(stfs, scene, mnt, call):
    mnt.sh("rm step.*")
    honoured = {"rw", *CALLS[call][1].split()} - {"shard_size"}
    refused = [option for name, option in MODEL_OPTIONS.items() if name not in honoured]
    for option in refused + MOUNTING_OPTIONS:
        scene.refuses(stfs, words(call, mnt), option)
    assert mnt.status()["removed"] == ["step"]


@pytest.mark.parametrize("call", ON_MOUNT)
def test_a_mount_takes_what_it_has_already(stfs, scene, checkpoint, call):
    repeated = "tree,backup,repair,key=,untie,rw,noexec,umask=2,history=0,threads=2"
    mnt = stfs.mount(
        checkpoint, repeated, f"output={scene.root}/out,stage={scene.root}/edits,shard_size=1000"
    )
    for other in ("key=w", "stage=other", "umask=022", "shard_size=2k"):
        scene.refuses(stfs, words(call, mnt), other)
    accepts(stfs, words(call, mnt), f"{repeated},output=./out/,stage=edits/.,shard_size=1k")


@pytest.mark.parametrize("call", ON_MOUNT)
def test_ro_repeats_a_mount_that_fell_back_to_reading(stfs, scene, checkpoint, call):
    mnt = stfs.mount(checkpoint)
    scene.refuses(stfs, words(call, mnt), "rw")
    accepts(stfs, words(call, mnt), "ro")


@pytest.mark.parametrize("command", ["commit", "umount"])
def test_backup_for_one_commit(stfs, mnt, source, model, command):
    mnt.sh("rm step.*")
    stfs.run(command, mnt, "-o", "backup")
    assert reference.load(source.with_name("model.safetensors.bak")) == model
    assert "step" not in reference.load(source).tensors


@pytest.mark.parametrize("command", ["commit", "umount"])
@pytest.mark.parametrize("own", [False, True], ids=["elsewhere", "own-output"])
def test_output_and_shard_size_for_one_commit(stfs, source, model, tmp_path, command, own):
    mnt = stfs.mount(source, *[f"output={tmp_path}/out"] * own)
    mnt.sh("rm step.*")
    stfs.run(command, mnt, "-o", "output=out,shard_size=48")
    assert len(list((tmp_path / "out").glob("*.safetensors"))) > 1
    assert reference.load(source) == model


def test_a_written_output_is_not_resharded_in_silence(stfs, scene, mnt):
    mnt.commit("-o", "output=out")
    scene.refuses(stfs, ["commit", mnt, "-o", "output=out"], "shard_size=48")


def test_carry_needs_a_new_folder_and_a_match(stfs, scene, source, folder):
    (folder / "notes").write_text("mine")
    for call in ("mount {} mnt", "commit {}", "convert {} out.safetensors", "status {}"):
        scene.refuses(stfs, words(call, folder), "carry=notes")
    for call in ("mount {} mnt -o output=out", "convert {} out"):
        scene.refuses(stfs, words(call, folder), "carry=absent")
    mnt = stfs.mount(folder)
    mnt.sh("rm step.*")
    for command in ("commit", "umount"):
        scene.refuses(stfs, [command, mnt], "carry=notes")
        scene.refuses(stfs, [command, mnt, "-o", "output=out.safetensors"], "carry=notes")
        scene.refuses(stfs, [command, mnt, "-o", "output=out"], "carry=absent")
    mnt.commit("-o", "output=out")
    scene.refuses(stfs, ["commit", mnt, "-o", "output=out"], "carry=*")


def test_a_stale_mount_does_not_pretend_to_save(stfs, scene, mnt):
    mnt.sh("rm step.*")
    mnt.kill()
    for option in ("output=out", "backup"):
        scene.refuses(stfs, ["umount", mnt], option)
    stfs.run("umount", mnt)


def test_two_outputs_are_refused(stfs, scene, mnt):
    scene.refuses(stfs, ["umount", mnt, "-o", "output=a"], "output=b")


@pytest.mark.parametrize(
    "name", ["x.ggml", "x.pt", "x.safetensor", "x.SAFETENSORS", "x.bin", "x.safetensors/"]
)
def test_an_output_named_like_another_format_is_refused(stfs, scene, source, mnt, name):
    before = scene.state()
    for call in (["convert", source, name], ["pack", mnt, name]):
        assert name in stfs.run(*call, code=2).stderr
    for call in ([source, "mnt"], ["commit", mnt], ["umount", mnt]):
        assert name in stfs.run(*call, "-o", f"output={name}", code=2).stderr
    assert scene.state() == before


def test_unpack_makes_no_folder_that_is_named_like_a_file(stfs, source):
    assert "x.npz/" in stfs.run("unpack", source, "x.npz", code=2).stderr


@pytest.mark.parametrize("name", ["x.gguf/", "Llama-3.1", "v1.5-merged"])
def test_folder_names_that_are_fine(stfs, source, model, tmp_path, name):
    stfs.run("convert", source, name)
    assert reference.load(tmp_path / name / "model.safetensors") == model


@pytest.mark.parametrize(
    "script",
    [
        'stfs convert "$1" out',
        'ln -s out link; stfs convert "$1" link',
        'stfs unpack "$1" plain; stfs pack plain out',
        'stfs "$1" mnt -o output=out; stfs umount mnt',
        'stfs "$1" mnt; stfs umount mnt -o output=out',
    ],
)
def test_an_empty_folder_is_an_output(stfs, scene, source, model, script):
    (scene.root / "out").mkdir(0o700)
    stfs.sh(script, source)
    assert reference.load(scene.root / "out/model.safetensors").tensors == model.tensors
    assert (scene.root / "out").stat().st_mode & 0o777 == 0o700


def test_an_output_folder_that_fills_meanwhile_stays(stfs, source, tmp_path):
    (tmp_path / "out").mkdir()
    mnt = stfs.mount(source, f"output={tmp_path}/out")
    (tmp_path / "out/notes").write_text("precious")
    mnt.umount(code=5)
    assert files.names(tmp_path / "out") == ["notes"]


def test_the_current_folder_is_not_replaced(stfs, scene, source):
    assert "current" in stfs.run("convert", source, ".", cwd=scene.root / "mnt", code=2).stderr


@pytest.mark.parametrize("word", ["revert", "uncommit", "remount", "count", "omit", "models"])
def test_a_mistyped_command_gets_no_advice_that_saves_or_mounts(stfs, source, mnt, word):
    rests = [[mnt], [mnt, "step"], ["--json", mnt], [source], ["absent"], [source.parent], []]
    if word == "models":
        source.parent.rename(source.parent.with_name("moved"))
        source.parent.mkdir()
        rests = rests[:2]
    for rest in rests:
        message = stfs.run(word, *rest, code=2).output.replace(f'"{word}"', "")
        assert not re.search("mount|commit|mkdir|nonempty", message), message
    mnt.umount("--discard")


def test_a_slip_of_one_letter_is_named(stfs, mnt):
    assert "stfs umount" in stfs.run("unmount", mnt, code=2).stderr
    assert "stfs status" in stfs.run("stauts", mnt, code=2).stderr


@pytest.mark.parametrize(
    ("umask", "file", "root"), [("002", 0o664, 0o775), ("0", 0o666, 0o777), ("077", 0o600, 0o700)]
)
def test_umask(stfs, source, umask, file, root):
    mnt = stfs.mount(source, f"umask={umask}")
    assert (mnt / "step.bin").stat().st_mode & 0o777 == file
    assert mnt.path.stat().st_mode & 0o777 == root
    (mnt / "step.bin").chmod(0o444)
    assert (mnt / "step.bin").stat().st_mode & 0o777 == file & 0o444


@pytest.mark.parametrize("call", ["discard {}", "cast {} f16"])
def test_a_folder_of_tensors_is_not_taken_for_the_whole_mount(stfs, source, call):
    mnt = stfs.mount(source, "tree")
    mnt.sh("rm step.*")
    before = mnt.status()
    for part in ("layers", "embed/weight.bin"):
        assert "GLOB" in stfs.run(*words(call, mnt / part), code=2).stderr
    assert mnt.status() == before
