"""Undo and redo, and the commits that end the history."""

from stateful import audit
from stateful.plan import Plan
from stateful.session import Timeline
from stateful.table import operation


def move_by(s, count):
    """Returns the exit status of the undo or redo that goes so far."""
    position = s.timeline.position + count
    if not 0 <= position < len(s.timeline.drafts):
        return 2
    s.move_to(Timeline(s.timeline.drafts, position))
    return 0


@operation(8, atomic=True)
def undo(s):
    count = s.random.choice([1, 1, 1, 2, 3, 8])
    step = s.timeline.position - count
    arguments = ["--to", str(step)] if step >= 0 and s.chance(0.3) else [str(count)]
    s.command("undo", *arguments, code=move_by(s, -count))


@operation(12, atomic=True)
def redo(s):
    s.need(s.timeline.counts()[1] or s.chance(0.05))
    count = s.random.choice([1, 1, 2, 3])
    s.command("redo", str(count), code=move_by(s, count))


@operation(2)
def count_steps(s):
    assert s.counts() == s.timeline.counts()


@operation(4, atomic=True)
def commit(s):
    options = ["-o", "inplace"] * s.chance(0.5)
    # A commit in place waits a while for open files, before it writes new ones instead.
    if options and s.chance(0.97):
        s.close_all()
    plan = Plan(s.draft)
    if plan.problems:
        s.command("commit", "-oaccept=all", *options, code=5)
    else:
        if s.has_warnings:
            s.command("commit", *options, code=5)
        s.start_from(plan.model)
        s.command("commit", *["-oaccept=all"] * s.has_warnings, *options)
    s.check_saved()


@operation(1)
def commit_elsewhere(s):
    plan = Plan(s.draft)
    s.need(not plan.problems)
    before = audit.load(s.source)
    s.output = s.new_output()
    s.start_from(plan.model)
    s.command("commit", "-oaccept=all", "-o", f"output={s.output}")
    s.check_saved()
    audit.check_model(s.source, before)


@operation(1)
def unmount(s):
    plan = Plan(s.draft)
    s.need(not plan.problems)
    s.close_all()
    s.start_from(plan.model)
    s.note("stfs umount mnt")
    s.mnt.umount("-oaccept=all")
    s.check_saved()
    s.mount()
