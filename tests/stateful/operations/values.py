"""Views and casts, which set a tensor's bytes and its `.json` together."""

import fnmatch
import io
import math

import ml_dtypes
import numpy as np

from stateful.plan import Plan
from stateful.session import NAMES
from stateful.slots import BIN, JSON, Data, Link, Spec
from stateful.table import operation

FLOATS = {"F32": np.float32, "F16": np.float16, "BF16": ml_dtypes.bfloat16}
DTYPES = {**FLOATS, "I32": np.int32}


def array_of(tensor):
    return np.frombuffer(tensor.data, DTYPES[tensor.dtype]).reshape(tensor.shape)


def is_half_untied(draft, name):
    """Another tensor still uses this one's `.json`, so stfs refuses to replace it."""
    sharing = [other for other in draft.having(Link, JSON) if draft.holds_data(other)]
    return any(draft.follow(other, JSON) == name for other in sharing)


def pick_sound(s):
    """A tensor without a problem, by its own name or a tie's: that name, its own, and itself."""
    sound = Plan(s.draft).model.tensors
    name = s.pick([name for name in s.draft.bins if s.draft.follow(name) in sound])
    reached = s.draft.follow(name)
    s.need(not is_half_untied(s.draft, reached) and sound[reached].data)
    s.need(name == reached or not {name, reached} & s.draft.inputs)
    return name, reached, sound[reached]


def set_values(s, name, dtype, shape):
    values = np.resize([s.random.randint(-99, 99) for _ in range(7)], shape)
    s.draft.assign(name, Spec(dtype, shape), values.astype(DTYPES[dtype]).tobytes())
    return values


def npy(values):
    out = io.BytesIO()
    np.save(out, values.astype(np.float32))
    return out.getvalue()


@operation(4)
def write_npy(s):
    name, reached, tensor = pick_sound(s)
    # Replacing a tie's view unties it, and writing through it sets the shared tensor.
    by_rename = s.chance(0.4) and not is_half_untied(s.draft, name)
    shape = s.random.choice([tensor.shape, [2, 2]])
    values = set_values(s, name if by_rename else reached, tensor.dtype, shape)
    s.write(name, ".npy", npy(values), by_rename)


@operation(2)
def add_by_npy(s):
    name = s.pick(set(NAMES) - s.draft.bins.keys())
    s.need(not is_half_untied(s.draft, name))
    s.write(name, ".npy", npy(set_values(s, name, "F32", [3])))


@operation(3)
def write_text(s):
    name, reached, tensor = pick_sound(s)
    values = set_values(s, reached, tensor.dtype, tensor.shape)
    s.draft.inputs.discard(reached)
    s.write(name, ".txt", "".join(f"{value}\n" for value in values.flat).encode())


@operation(2)
def write_too_little_text(s):
    name, reached, tensor = pick_sound(s)
    s.need(math.prod(tensor.shape) > 1)
    s.draft.inputs.add(reached)
    s.write(name, ".txt", b"1\n")


@operation(8)
def remove_refused_text(s):
    name = s.pick(s.draft.inputs)
    s.draft.inputs.remove(name)
    s.note("rm", s.relative(name, ".txt"))
    # The process that removes a view finds its name free for a while, so another one does it.
    s.stfs.sh('rm "$1"', s.path(name, ".txt"))


@operation(3, among_writers=True)
def read_npy(s):
    name, _, tensor = pick_sound(s)
    s.note("read", s.relative(name, ".npy"))
    shown = np.load(s.path(name, ".npy"))
    np.testing.assert_array_equal(shown, array_of(tensor).astype(shown.dtype), strict=True)


@operation(6, atomic=True)
def cast(s):
    sound = Plan(s.draft).model.tensors
    dtype = s.pick(FLOATS)
    glob = s.random.choice(["*", "*.w", "a.*", s.pick(s.draft.bins), s.pick(s.draft.bins)])
    chosen = fnmatch.filter(s.draft.having(Data), glob)
    if not chosen:
        ties = fnmatch.filter(s.draft.having(Link), glob)
        s.need(ties and not any(map(s.draft.link_is_overruled, ties)))
        s.need(not {(name, BIN) for name in ties} & Plan(s.draft).problems)
        chosen = sorted({s.draft.follow(name) or "" for name in ties})
        s.need(all(chosen))
    if not all(name in sound for name in chosen):
        s.command("cast", dtype, glob, code=5)
        return
    chosen = [name for name in chosen if sound[name].dtype in FLOATS.keys() - {dtype}]
    s.need(not any(is_half_untied(s.draft, name) for name in chosen))
    arrays = {name: array_of(sound[name]).astype(np.float32) for name in chosen}
    # NumPy and stfs need not agree on the payload of a NaN.
    s.need(not any(np.isnan(array).any() for array in arrays.values()))
    for name, array in arrays.items():
        with np.errstate(over="ignore"):
            content = array.astype(FLOATS[dtype]).tobytes()
        s.draft.assign(name, Spec(dtype, sound[name].shape), content)
    assert sorted(s.query("cast", dtype, glob)["cast"]) == chosen
