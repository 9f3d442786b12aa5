"""What need not wait for what. strace holds one system call up for as long as a test lasts."""

import os
import subprocess
import threading

import pytest

from support import files, reference
from support.models import MIB, Model, Tensor
from support.processes import wait_until

pytestmark = pytest.mark.slow
SECOND = 1_000_000


@pytest.fixture
def model():
    return Model({name: Tensor("F32", [MIB], bytes(4 * MIB)) for name in "ab"})


def mount_slowed(stfs, source, call, rule):
    """Returns the mount, and a function that says whether the daemon has begun such calls."""
    trace = source.parent.parent / "trace"
    # LeakSanitizer cannot work in a process that is being traced.
    command = ["strace", "-E", "ASAN_OPTIONS=abort_on_error=1:detect_leaks=0", "-D", "-f", "-qq"]
    command += ["-o", trace, f"-etrace={call}", f"-einject={call}:{rule}"]
    return stfs.mount(source, through=command), lambda text: text in trace.read_text()


def test_a_write_does_not_wait_for_another_files_sync(stfs, source, model):
    mnt, has_begun = mount_slowed(stfs, source, "sync_file_range", f"delay_enter={2 * SECOND}")
    with open(mnt / "a.bin", "r+b", 0) as a, open(mnt / "b.bin", "r+b", 0) as b:
        a.write(b"first")
        syncing = threading.Thread(target=os.fsync, args=[a.fileno()])
        syncing.start()
        assert wait_until(lambda: has_begun("sync_file_range("), 10)
        b.write(b"second")
        assert syncing.is_alive()
        syncing.join()
    mnt.umount("--discard")


def test_writes_to_two_files_are_under_way_at_once(stfs, source, model):
    mnt, has_begun = mount_slowed(stfs, source, "pwrite64", f"delay_enter={SECOND // 4}")
    with open(mnt / "a.bin", "r+b", 0) as a, open(mnt / "b.bin", "r+b", 0) as b:
        for file in (a, b):
            file.write(bytes(4096))
        writers = [threading.Thread(target=file.write, args=[b"w" * 4096]) for file in (a, b)]
        for writer in writers:
            writer.start()
        for writer in writers:
            writer.join()
    # strace breaks a call's line only if another thread's call comes in between.
    assert has_begun("4096, 4096 <unfinished")
    assert [files.read_at(mnt / name, 4096, 1) for name in ("a.bin", "b.bin")] == [b"w", b"w"]
    mnt.umount("--discard")


def test_status_does_not_wait_for_a_scan(stfs, source):
    mnt, has_begun = mount_slowed(stfs, source, "pread64", f"delay_enter={SECOND // 20}")
    with subprocess.Popen([stfs.executable, "cast", mnt, "F16"], stdout=subprocess.DEVNULL) as cast:
        assert wait_until(lambda: has_begun(", 131072, "), 10)
        assert mnt.is_unedited()
    assert cast.returncode == 0
    assert not mnt.is_unedited()
    mnt.umount()
    assert reference.load(source)["a"].dtype == "F16"
