"""Random edits of every kind, made blindly: whatever the mount makes of them is recorded."""

import contextlib
import io
import json
import os
import resource

import numpy as np

from support.layout import METADATA, entry_text
from support.models import MIB

NEW_NAMES = ["n", "n.w", "z.y.w", "t", "h.w", "a.w", "b.w"]
SCRATCH = ["notes.txt", ".hidden", "my notes 100%", ".keep/x.bin", ".x.swp", "old/c.bin~"]
BOTH = (".bin", ".json")
EDITS = []


def edit(weight):
    def add(function):
        EDITS.extend([function] * weight)
        return function

    return add


class Editor:
    """A live mount, a generator, and the files that stay open until the kill."""

    def __init__(self, mnt, generator, tree):
        self.mnt = mnt
        self.random = generator
        self.tree = tree
        self.held = []

    def stem(self, *, link=None):
        """The path, without its ending, of a `.bin` that is there."""
        paths = sorted(self.mnt.path.rglob("*.bin"))
        fitting = [path for path in paths if link in (None, path.is_symlink())]
        if not fitting:
            raise FileNotFoundError
        return str(self.random.choice(fitting).relative_to(self.mnt.path)).removesuffix(".bin")

    def new_stem(self):
        """A stem that may be taken. Its folder exists."""
        name = self.random.choice(NEW_NAMES)
        stem = name.replace(".", "/") if self.tree else name
        (self.mnt / stem).parent.mkdir(parents=True, exist_ok=True)
        return stem

    def name(self):
        return self.stem().replace("/", ".")

    def view(self, kind, stem=None):
        return self.mnt / f".as/{kind}/{stem or self.stem()}.{kind}"

    def data(self, size):
        """Bytes that compress well, and that are finite in every dtype."""
        return (bytes(self.random.choices(range(0x30, 0x48), k=7)) * (size // 7 + 1))[:size]

    def endings(self):
        return self.random.choice([BOTH, BOTH, BOTH, BOTH[::-1], BOTH[:1], BOTH[1:]])

    def hold(self, path, flags):
        self.held.append(os.open(path, flags, 0o644))
        return self.held[-1]

    def stfs(self, command, *arguments):
        self.mnt.stfs.run(command, self.mnt, *arguments, code=(0, 2, 5))

    def make(self, function):
        with contextlib.suppress(OSError):
            function(self)


def npy(values):
    out = io.BytesIO()
    np.save(out, values)
    return out.getvalue()


@edit(6)
def overwrite(e):
    with open(e.mnt / f"{e.stem()}.bin", "r+b", buffering=0) as file:
        size = os.fstat(file.fileno()).st_size
        offset = file.seek(e.random.randint(0, size))
        file.write(e.data(min(size - offset, e.random.choice([2, 100, 5000]))))
        if e.random.random() < 0.5:
            os.fsync(file.fileno())


@edit(2)
def truncate(e):
    path = e.mnt / f"{e.stem()}.bin"
    size = path.stat().st_size
    os.truncate(path, e.random.randint(0, size + 8))
    if e.random.random() < 0.7:
        os.truncate(path, size)


@edit(2)
def replace_like_sed(e):
    path = e.mnt / f"{e.stem()}{e.random.choice(BOTH)}"
    old = path.read_bytes()
    (e.mnt / "sedXYZ").write_bytes(e.data(len(old)) if path.suffix == ".bin" else old + b"\n")
    (e.mnt / "sedXYZ").rename(path)


@edit(2)
def add(e):
    stem, count = e.new_stem(), e.random.choice([0, 6, 1500])
    for ending in e.endings():
        text = entry_text("F32", [count]).encode()
        (e.mnt / f"{stem}{ending}").write_bytes(e.data(4 * count) if ending == ".bin" else text)


@edit(2)
def edit_spec(e):
    stem = e.stem()
    size = (e.mnt / f"{stem}.bin").stat().st_size
    texts = [entry_text("U8", [size]), entry_text("F16", [1, size // 2]), '{"dtype": ']
    (e.mnt / f"{stem}.json").write_text(e.random.choice(texts))


@edit(7)
def rename(e):
    old, new = e.stem(), e.random.choice([e.stem, e.new_stem, e.new_stem])()
    for ending in e.endings():
        os.rename(e.mnt / f"{old}{ending}", e.mnt / f"{new}{ending}")


@edit(3)
def remove(e):
    stem = e.stem()
    for ending in e.endings():
        os.unlink(e.mnt / f"{stem}{ending}")


@edit(2)
def change_folders(e):
    folders = sorted(path for path in e.mnt.path.rglob("*") if path.is_dir())
    new = e.mnt / e.random.choice(["m", "n", "a/m", ".away"])
    if folders and e.random.random() < 0.7:
        e.random.choice(folders).rename(new)
    elif new.exists():
        new.rmdir()
    else:
        new.mkdir(0o750)


@edit(2)
def write_scratch(e):
    path = e.mnt / e.random.choice(SCRATCH)
    path.parent.mkdir(exist_ok=True)
    if e.random.random() < 0.2:
        path.symlink_to("some where")
    else:
        path.write_bytes(e.data(e.random.choice([0, 20, 5000])))


@edit(2)
def park(e):
    """A tensor under a scratch name outlasts a commit, and remembers its dtype and shape."""
    stem = e.stem(link=False)
    os.rename(e.mnt / f"{stem}.bin", e.mnt / "parked~")
    if e.random.random() < 0.6:
        e.stfs("commit")
    if e.random.random() < 0.6:
        os.rename(e.mnt / "parked~", e.mnt / f"{e.random.choice([stem, e.new_stem()])}.bin")


@edit(3)
def tie(e):
    kept, dropped = e.stem(), e.new_stem()
    for ending in e.random.choice([BOTH, BOTH[:1]]):
        link = e.mnt / f"{dropped}{ending}"
        link.unlink(missing_ok=True)
        link.symlink_to(os.path.relpath(e.mnt / f"{kept}{ending}", link.parent))


@edit(2)
def untie(e):
    stem = e.stem(link=True)
    for ending in e.random.choice([BOTH, BOTH[:1]]):
        path = e.mnt / f"{stem}{ending}"
        data = path.read_bytes()
        path.unlink()
        path.write_bytes(data)


@edit(4)
def edit_metadata(e):
    path = e.mnt / METADATA
    choices = [
        {"format": "pt", "t": "a.b", "h.w": "e.w", "note": "new \u00e9"},
        {"format": "pt", "t": "a.b", "h.w": "e.w", "u": e.name()},
        {"h.w": "e.w", "t": e.name(), "number": 1},
        {},
    ]
    text = e.random.choice([*map(json.dumps, choices), "{", None])
    if text is None:
        path.unlink()
    elif e.random.random() < 0.5:
        path.write_text(text)
    else:
        (e.mnt / "tmp").write_text(text)
        (e.mnt / "tmp").rename(path)


@edit(4)
def cast(e):
    globs = e.random.choice([[], [e.name()], [e.name()], ["*.w"]])
    e.stfs("cast", e.random.choice(["F64", "F32", "F16", "BF16", "F8_E4M3"]), *globs)


@edit(4)
def discard_some(e):
    names = [e.name(), e.name(), "a.w", "a.b", "e.w", "t", "h.w", "a.*", "__metadata__"]
    e.stfs("discard", *e.random.sample(names, e.random.choice([1, 1, 2])))


@edit(3)
def write_npy(e):
    path = e.view("npy", e.random.choice([e.stem, e.new_stem])())
    data = npy(np.full(e.random.choice([(2, 3), (1100,)]), e.random.randrange(99), np.float32))
    path.write_bytes(e.random.choice([data, data, data, data[:-5], b"no array"]))


@edit(3)
def write_text(e):
    path = e.view("txt")
    good = f"{e.random.randrange(99)}\n" * len(path.read_bytes().split())
    text = e.random.choice([good, good, good, good[: len(good) // 2], "a heading\n"])
    written = e.random.choice([path, path.with_name("tmp")])
    written.write_text(text)
    if e.random.random() < 0.9:
        written.rename(path)


@edit(1)
def commit(e):
    e.stfs("commit")


@edit(1)
def fail_a_write(e):
    resource.prlimit(e.mnt.daemon.pid, resource.RLIMIT_FSIZE, (MIB, MIB))
    with open(e.mnt / f"{e.stem()}.bin", "r+b", buffering=0) as file:
        file.write(e.data(2))
        os.pwrite(file.fileno(), b"too far", 2 * MIB)


def leave_open(e):
    path = e.random.choice([f"{e.stem()}.bin", f"{e.stem()}.json", METADATA, "open.tmp"])
    descriptor = e.hold(e.mnt / path, os.O_RDWR | os.O_CREAT)
    os.write(descriptor, e.data(2) if path.endswith(".bin") else b"{")
    if e.random.random() < 0.6:
        os.fsync(descriptor)


def leave_view_open(e):
    """The view is only opened, or changed in place, or written in full and taken."""
    path = e.view("npy")
    whole = path.read_bytes()
    way = e.random.choice(["untouched", "patched", "taken", "half"])
    descriptor = e.hold(path, os.O_RDWR | (os.O_TRUNC if way in ("taken", "half") else 0))
    if way == "patched":
        os.pwrite(descriptor, bytes(2), len(whole) - 2)
    elif way != "untouched":
        os.write(descriptor, whole[:-2] + (bytes(2) if way == "taken" else b""))
    if e.random.random() < 0.7:
        os.fsync(descriptor)


def spoil_view_in_place(e):
    with open(e.view("txt"), "r+b") as file:
        file.write(b"?")


# An open file makes the commands refuse, so these come just before a kill.
LAST_EDITS = [leave_open, leave_open, leave_view_open, leave_view_open, spoil_view_in_place]
