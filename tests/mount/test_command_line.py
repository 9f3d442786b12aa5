"""Mount options, exit statuses and access."""

import os
import re
import subprocess

import pytest

from support import files, reference
from support.layout import read_model
from support.models import MIB, Model, Tensor
from support.processes import is_mounted, mount_table

NOBODY = 65534


def test_help_and_version(stfs):
    usage = stfs.run("-h").stdout
    for word in ("SOURCE", "MOUNTPOINT", "umount", "status", "commit", "discard"):
        assert word in usage
    assert re.search(r"stfs.* \d+\.\d+", stfs.run("-V").stdout)


@pytest.mark.parametrize(
    "arguments",
    [[], ["mount", "one"], ["a", "b", "c"], ["--bogus"], ["umount"], ["status", "--bogus", "x"]],
    ids=lambda arguments: " ".join(arguments) or "nothing",
)
def test_usage_errors_exit_2(stfs, arguments):
    assert stfs.run(*arguments, code=2).stderr


def test_unknown_mount_option_exits_2(stfs, source):
    refusal = stfs.refusal(source, "tre")
    assert refusal.code == 2
    assert re.search(r"\btre\b", refusal.message)


@pytest.mark.parametrize("content", [None, b"", b"not a model at all"], ids=str)
def test_unreadable_source_exits_3(stfs, folder, content):
    source = folder / "m.safetensors"
    if content is not None:
        source.write_bytes(content)
    assert source.name in stfs.run(source, stfs.mountpoint(), code=3).stderr


def test_bad_mountpoints_exit_4(stfs, source):
    assert "absent" in stfs.run(source, "absent", code=4).stderr
    plain = stfs.mountpoint()
    assert plain.name in stfs.run("umount", plain, code=4).stderr


@pytest.mark.parametrize("command", [[], ["mount"]], ids=["implied", "named"])
def test_background_mount_answers_as_soon_as_the_command_returns(stfs, model, source, command):
    path = stfs.mountpoint()
    assert stfs.run(*command, source, path).output == ""
    assert read_model(path) == model
    assert mount_table()[str(path)][0] == "fuse.stfs"
    (daemon,) = stfs.detached_daemons()
    stfs.run("umount", path)
    assert daemon.wait() == 0


def test_paths_with_spaces_and_commas(stfs, folder, model):
    source, path = model.write(folder / "my model, v2.safetensors"), stfs.root / "my mount, here"
    path.mkdir()
    stfs.run(source, path)
    (path / "step.bin").unlink()
    stfs.run("umount", f"{path}/")
    del model["step"]
    assert reference.load(source) == model
    assert not is_mounted(path)


@pytest.mark.parametrize("flag", ["-s", "-d"])
def test_single_threaded_and_debug_mounts_work(stfs, model, source, flag):
    mnt = stfs.mount(source, flags=[flag])
    assert mnt.read() == model
    mnt.sh("rm step.*")
    mnt.umount()
    assert "step" not in reference.load(source).tensors
    assert ("UNLINK" in mnt.log) == (flag == "-d")


def test_options_that_mount_and_fstab_pass(stfs, model, source):
    mnt = stfs.mount(source, "rw,nodev,nosuid,noexec,relatime", "default_permissions")
    assert "noexec" in mount_table()[str(mnt.path)][1]
    assert mnt.read() == model


def test_read_only_mount_refuses_every_change(stfs, model, source):
    os.utime(source.parent, (1000, 1000))
    before = files.identity(source), files.identity(source.parent)
    mnt = stfs.mount(source, "ro")
    for command in ("echo >step.bin", "touch new", "rm step.bin", "mv step.bin x", "mkdir d"):
        assert "Read-only" in stfs.sh(command, cwd=mnt, code=1).stderr
    assert mnt.read() == model
    mnt.umount()
    assert (files.identity(source), files.identity(source.parent)) == before


def test_statfs_counts_the_model(stfs, folder):
    source = Model({"w": Tensor.of_bytes(bytes(8 * MIB))}).write(folder / "m.safetensors")
    status = os.statvfs(stfs.mount(source))
    assert (status.f_blocks - status.f_bfree) * status.f_frsize == pytest.approx(8 * MIB, abs=MIB)
    assert status.f_bavail > 0
    assert status.f_files - status.f_ffree in (3, 4)
    assert status.f_namemax == 255


def nobody_can(command, path):
    # Starting in the parent steps past pytest's private folders.
    path.parent.chmod(0o755)
    result = subprocess.run(
        ["sh", "-c", command, "sh", path.name],
        cwd=path.parent,
        user=NOBODY,
        group=NOBODY,
        extra_groups=[],
        capture_output=True,
    )
    return result.returncode == 0


@pytest.mark.root
def test_other_users_see_neither_the_mount_nor_the_stage(mnt, source):
    files.write_at(mnt / "step.bin", 0, b"edit")
    assert nobody_can('cat "$1"', source)
    assert not nobody_can('cat "$1"/step.bin', mnt.path)
    assert files.stage_of(source).is_dir()
    assert not nobody_can('cd "$1"', files.stage_of(source))


@pytest.mark.root
def test_allow_other_lets_others_read_but_not_edit(stfs, source):
    source.chmod(0o644)
    mnt = stfs.mount(source, "allow_other")
    assert nobody_can('cat "$1"/step.bin', mnt.path)
    assert not nobody_can('echo >"$1"/step.bin', mnt.path)
    assert not nobody_can('rm -f "$1"/step.bin', mnt.path)


def test_umount_with_an_output_leaves_the_source_alone(mnt, folder, model, source):
    mnt.sh("rm step.*")
    mnt.umount("-o", f"output={folder}/out.safetensors")
    assert reference.load(source) == model
    del model["step"]
    assert reference.load(folder / "out.safetensors") == model
