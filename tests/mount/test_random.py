"""Random operations on a mount and on a plain directory, which must stay alike.

STFS_RANDOM_OPERATIONS sets the operations per seed, and STFS_RANDOM_SEED the first seed.
"""

import mmap
import os
import random
import shutil

import pytest

from support import files, reference
from support.layout import entry_text
from support.models import KIB, MIB, Model, Tensor

OPERATIONS = int(os.environ.get("STFS_RANDOM_OPERATIONS", "4000"))
FIRST_SEED = int(os.environ.get("STFS_RANDOM_SEED", "0"))
NAMES = [f"t{i}.bin" for i in range(6)] + ["scratch.tmp", "t0.bin~"]
INITIAL_SIZES = {"t0": 0, "t1": 5, "t2": 9 * KIB, "t3": 300 * KIB + 1, "t4": 5 * MIB}
MAX_HANDLES = 4


class Twins:
    """Each operation is a method that does the same to both sides."""

    def __init__(self, stfs, folder, seed):
        self.stfs = stfs
        self.random = random.Random(seed)
        self.plain = stfs.root / "plain"
        self.plain.mkdir()
        model = Model({n: Tensor.random("U8", [size], seed) for n, size in INITIAL_SIZES.items()})
        for name, tensor in model.tensors.items():
            (self.plain / f"{name}.bin").write_bytes(tensor.data)
        self.source = model.write(folder / "m.safetensors")
        self.mnt = stfs.mount(self.source)
        self.handles = []  # Pairs of open files, which outlive renames and unlinks.
        self.renamed = set()

    def step(self):
        weights = {
            self.read: 25,
            self.write: 25,
            self.write_mapped: 8,
            self.truncate: 8,
            self.open: 16,
            self.rename: 6,
            self.unlink: 2,
            self.drop_cache: 5,
            self.commit: 0.6,
            self.remount: 0.3,
            self.crash: 0.3,
        }
        self.random.choices(list(weights), list(weights.values()))[0]()

    def open(self, mode=None):
        name = self.random.choice(NAMES)
        mode = mode or self.random.choices(["rb", "r+b", "w+b"], [8, 8, 1])[0]
        if not (self.plain / name).exists():
            assert not (self.mnt / name).exists()
            mode = "x+b"
        if len(self.handles) == MAX_HANDLES:
            self._close(self.handles[self.random.randrange(MAX_HANDLES)])
        self.handles.append([(side / name).open(mode, 0) for side in (self.mnt, self.plain)])
        return self.handles[-1]

    def read(self):
        pair = self.random.choice(self.handles) if self.handles else self.open()
        offset, length = self._offset(pair), self._length()
        mounted, plain = (os.pread(file.fileno(), length, offset) for file in pair)
        assert mounted == plain

    def write(self):
        pair = self._writable()
        offset, data = self._offset(pair), self.random.randbytes(self._length())
        for file in pair:
            assert os.pwrite(file.fileno(), data, offset) == len(data)

    def write_mapped(self):
        pair = self._writable()
        if size := self._size(pair):
            offset = self.random.randrange(size)
            data = self.random.randbytes(min(self._length(), size - offset))
            for file in pair:
                with mmap.mmap(file.fileno(), 0) as mapping:
                    mapping[offset : offset + len(data)] = data

    def truncate(self):
        pair = self._writable()
        size = self._offset(pair) + self.random.choice([0, self._length()])
        for file in pair:
            file.truncate(size)

    def drop_cache(self):
        """Makes later reads come from the daemon, not from the kernel's memory."""
        for mounted, _ in self.handles:
            os.posix_fadvise(mounted.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    def rename(self):
        old, new = self.random.sample(NAMES, 2)
        if (self.plain / old).exists():
            for side in (self.mnt, self.plain):
                (side / old).rename(side / new)
            self.renamed.add(new)

    def unlink(self):
        name = self.random.choice(NAMES)
        if (self.plain / name).exists():
            for side in (self.mnt, self.plain):
                (side / name).unlink()

    def commit(self):
        self.close_files(keep_readers=True)
        expected = self._describe_tensors()
        self.mnt.commit("--force")
        assert reference.load(self.source) == expected
        self._compare()

    def remount(self):
        self.close_files()
        expected = self._describe_tensors()
        self.mnt.umount("--force")
        assert reference.load(self.source) == expected

        scratch = [path for path in self.plain.iterdir() if path.suffix != ".bin"]
        unsaved = files.unsaved_of(self.source)
        rescued = {path.name: path.read_bytes() for path in unsaved.glob("*")}
        assert rescued == {p.name: p.read_bytes() for p in scratch if p.stat().st_size}
        shutil.rmtree(unsaved, ignore_errors=True)
        for path in scratch:
            path.unlink()
        self.mnt = self.stfs.mount(self.source, at=self.mnt.path)
        self._compare()

    def crash(self):
        self.close_files()
        self.mnt.status()  # Waits until the daemon has seen the files closed.
        self.mnt.crash()
        self.mnt = self.stfs.mount(self.source, at=self.mnt.path)
        self._compare()

    def close_files(self, keep_readers=False):
        for pair in [pair for pair in self.handles if pair[0].writable() or not keep_readers]:
            self._close(pair)

    def _writable(self):
        pairs = [pair for pair in self.handles if pair[0].writable()]
        return self.random.choice(pairs) if pairs else self.open("r+b")

    def _close(self, pair):
        self.handles.remove(pair)
        for file in pair:
            file.close()

    def _size(self, pair):
        mounted, plain = (os.fstat(file.fileno()).st_size for file in pair)
        assert mounted == plain
        return plain

    def _length(self):
        return self.random.randint(1, 1 << self.random.choice([3, 8, 12, 13, 15, 18]))

    def _offset(self, pair):
        """Anywhere up to a little past the end, and often on a page boundary."""
        offset = self.random.randrange(self._size(pair) + 5000)
        return self.random.choice([offset, offset, offset // 4096 * 4096])

    def _describe_tensors(self):
        """Makes each NAME.json match its bytes, and returns what a commit must write."""
        model = Model({p.stem: Tensor.of_bytes(p.read_bytes()) for p in self.plain.glob("*.bin")})
        for name, tensor in model.tensors.items():
            path, text = self.mnt / f"{name}.json", entry_text(tensor.dtype, tensor.shape)
            if f"{name}.bin" in self.renamed or not path.exists() or path.read_text() != text:
                path.write_text(text)
        self.renamed.clear()
        return model

    def _compare(self):
        listed = [name for name in files.names(self.mnt) if not name.endswith(".json")]
        assert listed == files.names(self.plain)
        for name in listed:
            assert (self.mnt / name).read_bytes() == (self.plain / name).read_bytes(), name


@pytest.mark.timeout(60 + OPERATIONS // 50)
@pytest.mark.parametrize("seed", range(FIRST_SEED, FIRST_SEED + 2))
@pytest.mark.slow
def test_mount_behaves_as_a_plain_directory(stfs, folder, seed):
    twins = Twins(stfs, folder, seed)
    try:
        for _ in range(OPERATIONS):
            twins.step()
        twins.remount()
    finally:
        twins.close_files()
