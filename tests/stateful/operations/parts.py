"""Parts of tensors, and the commands that set and rename many at once."""

import re
from dataclasses import replace

import numpy as np

from slices.judge import elements, places, random_selector, select, tensor_of
from stateful.operations.values import is_half_untied, pick_sound
from stateful.plan import Plan
from stateful.session import NAMES
from stateful.slots import BIN, JSON, Link, Spec
from stateful.table import operation


def pick_part(s):
    """A name to reach a tensor by, its own name, itself, and a selector of some of its elements."""
    name, reached, tensor = pick_sound(s)
    selector = random_selector(s.random, tensor.shape)
    s.need(0 < places(tensor.shape, selector).size <= 4000)
    return name, reached, tensor, selector


def part_path(s, name, selector):
    return f".as/bin/{s.relative(name, '')}@{selector}.bin"


def live_ties(s):
    """The oracle of the commands knows only ties that are sound, and that nobody has typed."""
    s.need(not s.draft.metadata_edited and s.draft.metadata is not None)
    s.need(not s.draft.has_dangling_link() and not Plan(s.draft).problems)
    return s.draft.having(Link)


@operation(2)
def read_part(s):
    name, _, tensor, selector = pick_part(s)
    s.note("read", part_path(s, name, selector))
    expected = select(elements(tensor), selector).tobytes()
    assert (s.mnt / part_path(s, name, selector)).read_bytes() == expected


@operation(4)
def write_part(s):
    name, reached, tensor, selector = pick_part(s)
    whole, chosen = elements(tensor).copy(), places(tensor.shape, selector).ravel()
    content = s.data(chosen.size * whole.itemsize)
    whole.reshape(-1)[chosen] = np.frombuffer(content, whole.dtype)
    s.draft.assign(reached, Spec(tensor.dtype, tensor.shape), whole.tobytes())
    s.note("write", part_path(s, name, selector), f"{content!r:.80}")
    (s.mnt / part_path(s, name, selector)).write_bytes(content)


@operation(6, atomic=True)
def set_from_parts(s):
    origin, reached, tensor, selector = pick_part(s)
    s.need(origin == reached or origin in live_ties(s))
    name = s.pick(NAMES)
    s.need(not is_half_untied(s.draft, name))
    values, parts = select(elements(tensor), selector), [f"{origin}@{selector}"]
    if values.ndim and s.chance(0.5):
        values = np.concatenate([values, values[..., ::-1]], -1)
        parts += [f"{parts[0]}@...,::-1", "--axis", "-1"]
    made = tensor_of(tensor.dtype, values)
    s.draft.assign(name, Spec(made.dtype, made.shape), made.data)
    assert [each["name"] for each in s.query("set", name, *parts)["set"]] == [name]


@operation(3)
def copy_by_reference(s):
    origin, _, tensor = pick_sound(s)
    name = s.pick(s.draft.bins)
    reached = s.draft.follow(name)
    s.need(reached and reached != s.draft.follow(origin) and s.draft.holds_data(reached))
    s.draft.bins[reached] = replace(
        s.draft.bins[reached], content=tensor.data, edited=True, half_written=False
    )
    s.note("cp", s.relative(origin, BIN), s.relative(name, BIN))
    s.stfs.sh('cp "$1" "$2"', s.path(origin, BIN), s.path(name, BIN))


RENAMINGS = [(r"^a\.", "n."), (r"^n\.", "a."), (r"^([be])\.", "n."), (r"^h\.w$", "t"), ("^t$", "n")]


@operation(8, atomic=True)
def rename_by_pattern(s):
    live_ties(s)
    expression, replacement = s.random.choice([*RENAMINGS, (r"^(\w)\.w$", r"\1")])
    new = {name: re.sub(expression, replacement, name) for name in s.draft.bins}
    moving = {old: name for old, name in new.items() if name != old}
    if not moving or len(set(new.values())) < len(new):
        s.command("rename", expression, replacement, code=2)
        return
    s.need(set(moving.values()) <= set(NAMES))
    for ending in (BIN, JSON):
        files = s.draft.files[ending]
        taken = {old: files.pop(old) for old in moving if old in files}
        files |= {moving[old]: file for old, file in taken.items()}
        for name in s.draft.having(Link, ending):
            target = files[name].target
            files[name] = replace(files[name], target=moving[target] if target in taken else target)
    renamed = s.query("rename", expression, replacement)["renamed"]
    assert {each["from"]: each["to"] for each in renamed} == moving
