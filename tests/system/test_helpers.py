"""mount(8), fstab and plain umount(8), for root and for an ordinary user."""

import pytest
from system.machine import MODEL

from support import files, reference

pytestmark = [pytest.mark.root, pytest.mark.slow]

FSTAB = "echo '{} /srv/mnt fuse.stfs {} 0 0' >/etc/fstab"
WAYS_IN = {
    "root-stfs": ("root", f"stfs {MODEL} mnt"),
    "root-mount": ("root", f"mount -t fuse.stfs {MODEL} mnt"),
    "root-fstab": ("root", "mount /srv/mnt"),
    "user-stfs": ("owner", f"stfs {MODEL} mnt"),
    "user-fstab": ("owner", "mount /srv/mnt"),
}
HELPER_FAILED = 32


@pytest.fixture(params=WAYS_IN)
def user(request, machine):
    """Who has mounted the model on /srv/mnt, in each of the ways."""
    user, command = WAYS_IN[request.param]
    machine.sh(FSTAB.format("/srv/models", "noauto,user,nofail,x-systemd.mount-timeout=0"))
    machine.give_to(user)
    machine.sh(command, user=user)
    return user


def test_umount_reports_a_refusal_and_then_saves(machine, user, source, model, without_step):
    machine.sh("truncate -s 3 mnt/step.bin", user=user)
    refusal = machine.sh("umount /srv/mnt", user=user, code=HELPER_FAILED)
    assert "step.bin" in refusal.stderr
    assert machine.is_mounted()
    assert reference.load(source) == model

    # Scratch files leave in the daemon's very last step, so its notice shows that umount waited.
    saving = machine.sh("rm mnt/step.*; echo idea >mnt/notes.txt; umount /srv/mnt", user=user)
    assert ".unsaved" in saving.stderr
    assert reference.load(source) == without_step
    assert not machine.is_mounted()
    assert machine.utab() == ""


def test_stfs_umount_leaves_nothing_in_utab(machine, user, source, without_step):
    machine.sh("rm mnt/step.*; stfs umount mnt", user=user)
    assert reference.load(source) == without_step
    assert machine.utab() == ""


def test_lazy_umount_commits_when_the_last_user_leaves(machine, user, source, without_step):
    machine.sh("cd mnt; umount -l /srv/mnt; rm step.*", user=user)
    assert not machine.is_mounted()
    machine.await_daemons()
    assert reference.load(source) == without_step
    assert machine.utab() == ""


def test_umount_does_not_save_edits_that_were_only_resumed(machine, source, model):
    machine.sh(f"stfs {MODEL} mnt; rm mnt/step.*")
    machine.kill_daemon()
    machine.sh(f"umount /srv/mnt; stfs {MODEL} mnt")
    assert "only browsed" in machine.sh("umount /srv/mnt", code=HELPER_FAILED).stderr
    assert not machine.is_mounted()
    assert machine.utab() == ""
    assert reference.load(source) == model


def test_forced_umount_does_not_ask_the_daemon(machine, source, model):
    machine.sh(f"stfs {MODEL} mnt; truncate -s 3 mnt/step.bin; umount -f /srv/mnt")
    assert not machine.is_mounted()
    machine.await_daemons()
    assert reference.load(source) == model
    assert "step" in machine.sh(f"stfs status {MODEL}", code=5).stdout


def test_a_daemon_clears_its_own_line_and_no_other(machine):
    machine.sh("mkdir 'a b'; mount -t tmpfs -o x-note tmpfs 'a b'")
    before = machine.utab()
    machine.sh(f"stfs {MODEL} 'a b'")
    assert machine.utab().count(r"TARGET=/srv/a\040b ") == 2
    machine.sh("fusermount3 -u 'a b'")
    machine.await_daemons()
    assert machine.utab() == before
    machine.sh(f"stfs {MODEL} 'a b'; stfs umount 'a b'")
    assert machine.utab() == before


def test_umount_clears_a_stale_mount(machine, source, model):
    machine.sh(f"mount -t fuse.stfs {MODEL} mnt; rm mnt/step.*")
    machine.kill_daemon()
    assert "still staged" in machine.sh("umount /srv/mnt").stderr
    assert not machine.is_mounted()
    assert machine.utab() == ""
    assert reference.load(source) == model


@pytest.mark.parametrize(
    "copy_and_unmount",
    [
        "mkdir bound; mount --bind mnt bound; umount bound",
        "unshare --mount umount /srv/mnt",
    ],
    ids=["bind", "namespace"],
)
def test_unmounting_a_copy_leaves_the_mount_alone(machine, source, model, copy_and_unmount):
    machine.sh(f"stfs {MODEL} mnt; rm mnt/step.*; {copy_and_unmount}")
    assert "step" in machine.sh("stfs status mnt").stdout
    assert machine.is_mounted()
    assert reference.load(source) == model


def test_fstab_passes_options_on(machine, folder, source, model, without_step):
    machine.sh(FSTAB.format(MODEL, "defaults,tree,output=/srv/models/new.safetensors"))
    machine.sh("mount -a; mount -a; test -f mnt/embed/weight.bin; rm mnt/step.*; umount mnt")
    assert reference.load(folder / "new.safetensors") == without_step
    assert reference.load(source) == model


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (f"--fake {MODEL}", 0, ""),
        (f"-o tre {MODEL}", 1, "did you mean tree"),
        (f"-o remount {MODEL}", 1, "mount it again"),
        ("/etc/passwd", HELPER_FAILED, "/etc/passwd"),
    ],
)
def test_mount_that_mounts_nothing(machine, folder, arguments, code, words):
    assert words in machine.sh(f"mount -t fuse.stfs {arguments} mnt", code=code).stderr
    assert not machine.is_mounted()
    assert machine.utab() == ""
    assert files.names(folder) == ["model.safetensors"]


def test_flags_that_mount_passes(machine):
    machine.sh(f"mount -t fuse.stfs -o nosymfollow,noiversion,nomand,silent,nodiratime {MODEL} mnt")
    assert "nosymfollow" in machine.sh("findmnt -no OPTIONS /srv/mnt").stdout


def test_a_quoted_value_keeps_its_commas(machine, folder, model):
    context = 'context="system_u:object_r:tmp_t:s0:c127,c456"'
    machine.sh(f'mount.fuse.stfs {MODEL} mnt -f -o "$1" -o noexec', context)
    machine.sh(f'mount -t fuse.stfs -o "$1" {MODEL} mnt', 'output="models/a,b.safetensors",tree')
    machine.sh("test -d mnt/embed; umount /srv/mnt")
    assert reference.load(folder / "a,b.safetensors") == model


def test_sloppy_mount_leaves_out_unknown_options_but_no_output(machine):
    machine.sh(f"mount -s -t fuse.stfs -o ouptut=x {MODEL} mnt", code=1)
    assert "bogus" in machine.sh(f"mount -s -t fuse.stfs -o bogus,tree {MODEL} mnt").stderr
    machine.sh("test -d mnt/embed")


def test_roots_mount_can_be_a_lower_layer(machine):
    machine.sh(f"stfs {MODEL} mnt -o ro; mkdir upper work merged")
    machine.sh("mount -t overlay -o lowerdir=mnt,upperdir=upper,workdir=work overlay merged")
    machine.sh("cmp merged/step.bin mnt/step.bin; umount merged")
