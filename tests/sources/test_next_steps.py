"""A place that is missing or taken is refused with a next step."""

import pytest


@pytest.mark.parametrize("command", ["convert", "unpack"])
def test_output_in_a_missing_folder(stfs, source, command):
    assert "; create" in stfs.run(command, source, "absent/out", code=5).output


@pytest.mark.parametrize("option", ["output", "stage"])
def test_mount_option_in_a_missing_folder(stfs, source, option):
    assert "create that folder first" in stfs.refusal(source, f"{option}=absent/a/b").message


def test_output_of_an_unmount_that_cannot_be_made(stfs, mnt, source):
    mnt.sh("rm step.*")
    for output, step in {"absent/out": "create that folder", source.parent: "another"}.items():
        assert step in stfs.run("umount", mnt, "-o", f"output={output}", code=5).output
    assert mnt.status()["removed"] == ["step"]


def test_second_writer(stfs, mnt, source):
    assert "use that mount" in stfs.refusal(source).message


def test_status_says_where_edits_for_an_output_are(stfs, source, tmp_path):
    option = f"output={tmp_path}/out.safetensors"
    mnt = stfs.mount(source, option)
    mnt.sh("rm step.*")
    mnt.crash()
    assert "-o output=" in stfs.run("status", source).stderr
    assert "removed" in stfs.run("status", source, "-o", option, code=5).stdout
