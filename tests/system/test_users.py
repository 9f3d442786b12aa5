"""An ordinary user mounts through fusermount3, and a second one is kept out."""

import pytest
from system.machine import MODEL, USERS

from support import files, reference

pytestmark = [pytest.mark.root, pytest.mark.slow]

STAGE = "models/.model.safetensors.stfs"


@pytest.fixture
def edited(machine, model):
    """The owner's mount, with an edit that was staged under the most generous umask."""
    machine.give_to("owner")
    machine.sh(f"umask 0; stfs {MODEL} mnt; printf 'private!' >mnt/step.bin", user="owner")
    model.patch("step", 0, b"private!")
    return model


@pytest.mark.parametrize("unmount", ["stfs umount mnt", f"fusermount3 -u mnt; stfs status {MODEL}"])
def test_an_ordinary_user_edits_and_saves(machine, edited, source, unmount):
    assert f"user_id={USERS['owner']}" in machine.sh("findmnt -no OPTIONS /srv/mnt").stdout
    machine.sh(unmount, user="owner")
    machine.await_daemons()
    assert reference.load(source) == edited
    assert source.stat().st_uid == USERS["owner"]
    assert not files.stage_of(source).exists()


def test_a_second_user_reads_neither_the_mount_nor_the_stage(machine, edited, source):
    staged = files.names(files.stage_of(source))
    assert machine.sh(f"cat {STAGE}/data-*", user="owner").stdout.startswith("private!")
    machine.sh(f"stfs check {MODEL}", user="stranger")
    reads = ["ls mnt", "cat mnt/step.bin", "cat mnt/.as/txt/step.txt", f"ls {STAGE}"]
    for command in reads + [f"cat {STAGE}/{name}" for name in staged]:
        assert "Permission denied" in machine.sh(command, user="stranger", code=(1, 2)).stderr


def test_a_second_user_cannot_manage_the_mount(machine, edited, source):
    for command in ("status mnt", f"status {MODEL}", "discard mnt", "umount --discard mnt"):
        result = machine.sh(f"stfs {command}", user="stranger", code=(4, 5))
        assert "step" not in result.output
    machine.sh("umount /srv/mnt", user="stranger", code=(1, 32))
    machine.sh("stfs umount mnt", user="owner")
    assert reference.load(source) == edited


def test_root_waits_for_the_commit_of_a_user(machine, edited, source):
    machine.sh("touch mnt/orphan.bin", user="owner")
    assert "orphan.bin" in machine.sh("umount /srv/mnt", code=32).stderr
    machine.sh("rm mnt/orphan.bin", user="owner")
    machine.sh("umount /srv/mnt")
    assert reference.load(source) == edited
