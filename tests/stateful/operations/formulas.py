"""Formulas that IEEE 754 rounds exactly, so that NumPy's F32 gives the very same bits."""

import numpy as np

from stateful.operations.merges import pick_floats, small_numbers
from stateful.operations.values import FLOATS
from stateful.plan import Plan
from stateful.slots import Spec
from stateful.table import operation
from support import merging


def assign(s, results):
    sound = Plan(s.draft).model.tensors
    for name, values in results.items():
        dtype = sound[name].dtype
        with np.errstate(over="ignore"):
            s.draft.assign(
                name, Spec(dtype, sound[name].shape), values.astype(FLOATS[dtype]).tobytes()
            )


@operation(5, atomic=True)
def calc(s):
    glob, arrays = pick_floats(s)
    s.need(all(array.ndim and array.size for array in arrays.values()))
    selector, index = s.random.choice(
        [("", ...), ("@-1:", np.s_[-1:]), ("@...,::2", np.s_[..., ::2])]
    )
    others = {name: small_numbers(s, array.shape) for name, array in arrays.items()}
    path = merging.save(s.folder.parent / "other.safetensors", others)
    formula, compute = s.random.choice(
        [
            ("x / 2 + b", lambda x, b: x / 2 + b),
            ("b - max(abs(x), 0)", lambda x, b: b - np.abs(x).max(0)),
        ]
    )
    for name, array in arrays.items():
        array[index] = compute(array[index], others[name][index])
    assign(s, arrays)
    try:
        answer = s.query("calc", formula, glob + selector, "--let", f"b={path}")
        assert sorted(answer["computed"]) == sorted(arrays)
    finally:
        path.unlink()


@operation(2, atomic=True)
def set_from_another_model(s):
    name = s.pick(pick_floats(s)[1])
    values = small_numbers(s, (3, 2))
    path = merging.save(s.folder.parent / "other.safetensors", {"v": values})
    s.draft.assign(name, Spec("F32", [2, 3]), values.T.tobytes())
    try:
        s.query("set", name, f"{path}::v@T")
    finally:
        path.unlink()
