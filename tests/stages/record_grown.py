"""Records stages of format 2 that the stfs in $STFS wrote, and then refused to resume.

    cd tests && STFS=/path/to/old/stfs python -m stages.record_grown FOLDER FIRST_SEED COUNT

That release defined a copy into an open file before it had recorded how far the file had grown.
A recording has what the mount showed before it was killed, and test_grown.py expects that back.
"""

import contextlib
import os
import random
import tempfile
from pathlib import Path

from stages import frozen, record, resume
from support import files
from support.driver import MountRefusedError, Stfs

TARGETS = ["new.bin", "big.bin", "a.w.bin", "notes.txt", ".as/model/vocab.txt"]


def write_and_copy(mnt, generator, descriptor):
    for _ in range(generator.choice([1, 1, 3])):
        os.write(descriptor, bytes([generator.randrange(48, 58)]) * generator.choice([16, 5000]))
        with open(mnt / "copied.bin", "rb") as source:
            os.copy_file_range(source.fileno(), descriptor, generator.choice([4096, 12000]))


def edit_and_kill(mnt, generator):
    """Returns what the mount showed, and the file that was still open, if any."""
    mnt.stfs.run("set", mnt, "copied", "big@::-1")
    mnt.stfs.run("cast", mnt, "F32", "b.w")
    held = None
    for name in generator.choices(TARGETS, k=generator.choice([1, 2, 4])):
        if held:
            os.close(held[1])
        flags = os.O_WRONLY | os.O_CREAT | generator.choice([0, os.O_TRUNC])
        held = name, os.open(mnt / name, flags)
        os.lseek(held[1], 0, os.SEEK_END)
        write_and_copy(mnt, generator, held[1])
    stays_open = generator.random() < 0.4
    (os.fsync if stays_open else os.close)(held[1])
    shown = {"directory": directory(mnt), "open": held[0] if stays_open else None}
    mnt.crash()
    if stays_open:
        files.close_dead(held[1])
    return shown


def directory(mnt):
    paths = [*mnt.path.iterdir(), *mnt.path.glob(TARGETS[-1])]
    return {str(path.relative_to(mnt)): resume.brief(path.read_bytes()) for path in sorted(paths)}


def record_refused(executable: Path, seed):
    generator = random.Random(seed)
    while True:
        with tempfile.TemporaryDirectory() as root, Stfs(executable, Path(root), 60) as stfs:
            folder = Path(root, "first")
            folder.mkdir()
            options = generator.choice([[], ["history=0"]])
            how = {"source": record.write_source(folder, sharded=True), "options": options}
            shown = edit_and_kill(resume.mount(stfs, how, folder), generator)
            recording = {"mount": how, "restarted": False, "files": frozen.freeze(folder), **shown}
            with contextlib.suppress(MountRefusedError):
                resume.mount(stfs, how, folder)
                continue
            return recording


if __name__ == "__main__":
    record.main(record_refused, __doc__)
