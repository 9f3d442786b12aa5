"""Where a mount differs from a POSIX directory, as docs/dev/rules/mount.md lists it."""

import errno
import os
import stat

import pytest

from support import reference

REFUSALS = {
    "fifo": (errno.EPERM, lambda mnt: os.mkfifo(mnt / "new")),
    "socket": (errno.EPERM, lambda mnt: os.mknod(mnt / "new", stat.S_IFSOCK)),
    "hard link": (errno.EPERM, lambda mnt: os.link(mnt / "step.bin", mnt / "new")),
    "attribute": (errno.EOPNOTSUPP, lambda mnt: os.setxattr(mnt / "step.bin", "user.a", b"b")),
    "unnamed file": (errno.EOPNOTSUPP, lambda mnt: os.open(mnt, os.O_TMPFILE | os.O_RDWR)),
}


def test_what_is_refused(mnt):
    for what, (code, attempt) in REFUSALS.items():
        with pytest.raises(OSError, match=os.strerror(code)):
            attempt(mnt)
        assert not (mnt / "new").exists(), what


def test_attributes_are_shown_but_not_saved(stfs, mnt, source, model):
    path = mnt / "step.bin"
    before = path.stat()
    path.chmod(0o700)
    os.utime(path, (1000, 2000))
    (mnt / "a/b").mkdir(parents=True)
    after = path.stat()
    assert stat.S_IMODE(after.st_mode) == 0o700
    assert (after.st_atime, after.st_mtime, after.st_ctime) == (2000, 2000, 2000)
    assert (mnt / "a").stat().st_nlink == 1
    mnt.umount()

    again = (stfs.mount(source) / "step.bin").stat()
    assert (again.st_mode, again.st_mtime) == (before.st_mode, before.st_mtime)
    assert reference.load(source) == model
