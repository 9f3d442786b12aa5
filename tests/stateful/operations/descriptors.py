"""Writes, copies and commits on descriptors that stay open across operations."""

import contextlib
import mmap
import os
import subprocess
import time

from stateful.descriptor import Descriptor
from stateful.operations.companions import PATHS, path_of
from stateful.operations.contents import pick_writable
from stateful.operations.values import pick_sound
from stateful.plan import Plan
from stateful.session import NotNowError
from stateful.slots import BIN, Data
from stateful.table import operation
from support.models import byte_size

OPEN_MAX = 5
SIZE_MAX = 60_000
BLOCK = 4096  # A shorter range is copied, and a longer one referred to.


def add(s, path, flags, **fields):
    descriptor = Descriptor(os.open(path, flags), **fields)
    s.note("open", path.relative_to(s.mnt), f"with flags {flags:#o} as", descriptor.number)
    s.descriptors.append(descriptor)
    return descriptor


def pick_writer(s):
    writers = [each for each in s.descriptors if each.is_writing]
    s.need(writers and (s.writers() or s.chance(0.15)))
    return s.random.choice(writers)


def sharing(s, writer):
    return [each for each in s.descriptors if each.file == writer.file]


def change(s, writer, content):
    writer.set_content(s.draft, content)
    for each in sharing(s, writer):
        each.content = content
    writer.has_written = writer.is_unrecorded = True


def pick_offset(s, size):
    return s.random.choice([0, size, size, s.random.randint(0, size), size + s.random.randrange(9)])


def put_at(s, writer, offset, data):
    old = writer.expected(s.draft)
    s.need(data and offset + len(data) <= SIZE_MAX)
    change(s, writer, old[:offset].ljust(offset, b"\0") + data + old[offset + len(data) :])


def note_close(s, writer):
    """Any close records the file, and one by its only writer may count as the last."""
    for each in sharing(s, writer):
        each.has_written = each.is_unrecorded = False


@operation(8, among_writers=True)
def open_to_write(s):
    s.need(len(s.descriptors) < OPEN_MAX and (not s.writers() or s.chance(0.4)))
    flags = os.O_RDWR | os.O_TRUNC * s.chance(0.3)
    if s.has_folder() and s.chance(0.5):
        name = s.pick(PATHS)
        flags |= os.O_CREAT
        fields = {"companion": name, "content": s.draft.companions.setdefault(name, b"")}
        fields["file"] = next((e.file for e in s.descriptors if e.companion == name), object())
        path = path_of(s, name)
    else:
        name, reached = max(
            (pick_writable(s) for _ in range(2)), key=lambda n: len(s.draft.bins[n[1]].content)
        )
        data = s.draft.bins[reached]
        fields, path = {"inode": data.inode, "content": data.content}, s.path(name, BIN)
        fields["file"] = path.stat().st_ino
    writer = add(s, path, flags, is_writing=True, **fields)
    if flags & os.O_TRUNC and writer.content:
        change(s, writer, b"")


def open_something(s):
    """A `.bin`, whose writes show, or a view, which never changes."""
    flags = os.O_RDONLY
    if s.chance(0.15):
        name, _, tensor = pick_sound(s)
        return add(s, s.mnt / ".as/bin" / s.relative(name, BIN), flags, content=tensor.data)
    whole = [name for name in s.draft.having(Data) if not s.draft.bins[name].half_written]
    large = [name for name in whole if len(s.draft.bins[name].content) >= BLOCK]
    name = s.pick(large if large and s.chance(0.9) else whole)
    reader = add(s, s.path(name, BIN), flags, content=s.draft.bins[name].content)
    reader.file = os.fstat(reader.number).st_ino
    return reader


@operation(2, among_writers=True)
def open_to_read(s):
    s.need(len(s.descriptors) < OPEN_MAX - 2)
    open_something(s)


def write(s, writer):
    data = s.data(s.random.choice([1, 16, 100, BLOCK, 5000]))
    offset = pick_offset(s, len(writer.expected(s.draft)))
    put_at(s, writer, offset, data)
    s.note("write", len(data), "bytes at", offset, "of", writer.number)
    assert os.pwrite(writer.number, data, offset) == len(data)


@operation(16, among_writers=True)
def write_to_descriptor(s):
    write(s, pick_writer(s))


def copy_range(s, source, writer):
    content = source.expected(s.draft)
    start = s.random.choice([0, 0, 0, 3, s.random.randint(0, len(content))])
    data = content[start : start + s.random.choice([100, BLOCK, BLOCK, 5000, SIZE_MAX, SIZE_MAX])]
    offset = pick_offset(s, len(writer.expected(s.draft)))
    is_same = os.path.sameopenfile(source.number, writer.number)
    s.need(not is_same or offset >= start + len(data))
    put_at(s, writer, offset, data)
    s.note(
        "copy", len(data), "bytes at", start, "of", source.number, "to", offset, "of", writer.number
    )
    done = 0
    while done < len(data):
        left = len(data) - done
        copied = os.copy_file_range(source.number, writer.number, left, start + done, offset + done)
        assert copied
        done += copied


@operation(10, among_writers=True)
def copy_between_descriptors(s):
    writer = pick_writer(s)
    copy_range(s, s.random.choice(s.descriptors), writer)


def copy_file(s, writer):
    if s.has_folder() and s.chance(0.2):
        name = s.pick(s.draft.companions)
        source = add(s, path_of(s, name), os.O_RDONLY, content=s.draft.companions[name])
    else:
        source = open_something(s)
    try:
        copy_range(s, source, writer)
    finally:
        s.close(source)


@operation(16, among_writers=True)
def copy_from_a_file(s):
    copy_file(s, pick_writer(s))


@operation(22, among_writers=True)
def write_and_copy_by_turns(s):
    """As `cat` does, with no audit in between."""
    writer = pick_writer(s)
    write(s, writer)
    with contextlib.suppress(NotNowError):
        for act in [copy_file, *s.random.choices([write, copy_file], k=s.random.randrange(3))]:
            act(s, writer)


def resize(s, writer, size):
    old = writer.expected(s.draft)
    if size != len(old):
        change(s, writer, old[:size].ljust(size, b"\0"))
    s.note("truncate", writer.number, "to", size)
    os.ftruncate(writer.number, size)


@operation(5, among_writers=True)
def resize_descriptor(s):
    writer = pick_writer(s)
    old = writer.expected(s.draft)
    size = s.random.choice([0, s.random.randint(0, len(old) + 5000)])
    if size <= len(old) or s.chance(0.5):
        resize(s, writer, size)
        return
    change(s, writer, old.ljust(size, b"\0"))
    s.note("fallocate", writer.number, "to", size)
    os.posix_fallocate(writer.number, 0, size)


@operation(4, among_writers=True)
def write_through_a_mapping(s):
    writer = pick_writer(s)
    size = len(writer.expected(s.draft))
    offset = s.random.randint(0, size)
    data = s.data(min(size - offset, s.random.choice([1, 5000])))
    put_at(s, writer, offset, data)
    s.note("map", writer.number, "and set", len(data), "bytes at", offset)
    with mmap.mmap(writer.number, size) as mapping:
        mapping[offset : offset + len(data)] = data
        mapping.flush()
    note_close(s, writer)


@operation(5, among_writers=True)
def sync_descriptor(s):
    writer = pick_writer(s)
    if s.chance(0.5):
        s.note("close a duplicate of", writer.number)
        os.close(os.dup(writer.number))
        note_close(s, writer)
    else:
        s.note("fsync", writer.number)
        os.fsync(writer.number)
        writer.is_unrecorded = False


def finish(s, descriptor):
    """A tensor mostly gets the size that it needs, or hardly a commit would go through."""
    name = descriptor.inode and descriptor.locate(s.draft)
    sidecar = s.draft.sidecars.get(name)
    if getattr(sidecar, "spec", None) and s.chance(0.9):
        resize(s, descriptor, byte_size(*sidecar.spec))
    s.close(descriptor)


@operation(22, among_writers=True)
def close_descriptor(s):
    s.need(s.descriptors and (s.writers() or s.chance(0.1)))
    finish(s, s.random.choice(s.writers() or s.descriptors))


def start_commit(s):
    s.note("stfs commit mnt -oaccept=all &")
    command = [s.stfs.executable, "commit", s.mnt, "-oaccept=all"]
    return subprocess.Popen(
        command, env=s.stfs.environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )


@operation(4, among_writers=True)
def commit_while_writing(s):
    """A commit waits a second for the writers, and must not save any of their files half done."""
    writers = s.writers()
    s.need(writers)
    with start_commit(s) as commit:
        gives_up = s.chance(0.01)
        if gives_up:
            s.note("wait")
            commit.wait()
            s.end_step()
        for writer in writers:
            finish(s, writer)
        output, _ = commit.communicate()
    plan = Plan(s.draft)
    if commit.returncode == 0:
        assert not plan.problems
        assert not gives_up
        s.start_from(plan.model)
    else:
        assert commit.returncode == 5, output
        assert plan.problems or "still open" in output, output
    s.check_saved()


@operation(4)
def rewrite_companion_while_committing(s):
    """Either can come first, but the commit must never see the file between its two versions."""
    plan = Plan(s.draft)
    s.need(s.has_folder() and not plan.problems)
    name = s.pick(s.draft.companions)
    path, data = path_of(s, name), s.data(s.random.choice([50, 5000]))
    before = dict(s.draft.companions)
    with start_commit(s) as commit:
        time.sleep(s.random.uniform(0, 0.006))
        s.note(f"write {len(data)} bytes to .as/model/{name}")
        path.write_bytes(data)
        output, _ = commit.communicate()
    assert commit.returncode == 0, output
    after = before | {name: data}
    s.start_from(plan.model, before if s.counts()[0] else after)
    s.draft.companions = after
    s.check_saved()
