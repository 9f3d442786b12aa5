"""`kill -9`: between operations, inside them, and with a file half written."""

import os
import signal
import threading
from dataclasses import replace

from stateful import table
from stateful.operations.contents import pick_writable, set_content
from stateful.plan import Plan
from stateful.session import NotNowError, Timeline
from stateful.slots import BIN, Data
from stateful.table import operation
from support import files


def crash(s):
    s.note("kill -9")
    s.mnt.crash()
    while s.descriptors:
        files.close_dead(s.descriptors.pop().number)


def take_up_written(s, writers):
    """What no close and no sync has recorded may be lost, but then its file must be flagged."""
    for writer in writers:
        if writer.is_unrecorded:
            writer.set_content(s.draft, writer.path(s).read_bytes())
    flagged = {problem["path"] for problem in s.ask("status")["problems"]}
    sound = Plan(s.draft).model.tensors
    for writer in writers:
        if writer.has_written and (writer.companion or writer.locate(s.draft) in sound):
            assert str(writer.path(s).relative_to(s.mnt)) in flagged
    s.note("touch every file that was written")
    for name in s.draft.having(Data):
        if not s.draft.bins[name].half_written:
            os.utime(s.path(name, BIN))
    for name in s.draft.companions if s.has_folder() else []:
        os.utime(s.mnt / ".as/model" / name)


@operation(3, among_writers=True)
def kill(s):
    writers = s.writers()
    crash(s)
    s.mount()
    if writers:
        take_up_written(s, writers)
    s.check_saved()


@operation(1)
def kill_and_switch_layout(s):
    s.need(not s.draft.inputs and not s.draft.has_dangling_link())
    crash(s)
    s.tree = not s.tree
    s.mount()
    # All edits become one step.
    edited = s.draft
    s.move_to(Timeline(s.timeline.drafts[:1]))
    s.draft, s.may_be_no_step = edited, True


@operation(1)
def kill_with_a_file_open(s):
    name, reached = pick_writable(s)
    patch = s.data(1)
    set_content(s, reached, patch + s.draft.bins[reached].content[1:], half_written=True)
    s.note("write a byte of", s.relative(name, BIN), "and sync it")
    descriptor = os.open(s.path(name, BIN), os.O_WRONLY)
    os.write(descriptor, patch)
    os.fsync(descriptor)
    crash(s)
    files.close_dead(descriptor)
    s.mount()


@operation(10)
def touch_half_written(s):
    name = s.pick([name for name in s.draft.having(Data) if s.draft.bins[name].half_written])
    # It is no step, and also counts for the other steps and files that have those bytes.
    for draft in [s.draft, *s.timeline.drafts]:
        for each in draft.having(Data):
            if draft.bins[each].half_written:
                draft.bins[each] = replace(draft.bins[each], half_written=None)
    s.touch(name)


def run_until_killed(s, name, seconds):
    """Returns whether the operation was reported as done."""
    s.mnt.daemon.killed_on_purpose = True
    timer = threading.Timer(seconds, s.mnt.daemon.send, [signal.SIGKILL])
    timer.start()
    try:
        table.OPERATIONS[name].run(s)
    except (OSError, AssertionError, NotNowError):
        return False
    finally:
        timer.join()
    return True


@operation(5)
def kill_inside(s):
    """Where the kill lands is up to the scheduler, so the same seed may take another course."""
    name = table.choose(s.random, sorted(n for n, op in table.OPERATIONS.items() if op.atomic))
    seconds = s.random.uniform(0, s.random.choice([0.0005, 0.004, 0.012]))
    s.note(f"# {name}, with a kill after {seconds:.4f} s")
    before = s.timeline
    finished = run_until_killed(s, name, seconds)
    crash(s)
    s.mount()
    # The log says whether it happened, and the audit then holds everything else to that.
    if not finished and s.counts() == before.counts():
        s.note("# It did not happen.")
        s.move_to(before)
    s.check_saved()
