"""Merges, with weights that are powers of two, so that NumPy's F32 gives the very same bits."""

import fnmatch

import numpy as np

from stateful.operations.values import FLOATS, array_of, is_half_untied
from stateful.plan import Plan
from stateful.slots import Data, Spec
from stateful.table import operation
from support import merging, reference
from support.models import Model


def pick_floats(s):
    """A glob, and the floating-point tensors that it chooses, in F32."""
    sound = Plan(s.draft).model.tensors
    glob = s.random.choice(["*.w", "a.*", s.pick(s.draft.having(Data))])
    chosen = fnmatch.filter(s.draft.having(Data), glob)
    s.need(all(name in sound and not is_half_untied(s.draft, name) for name in chosen))
    floats = [name for name in chosen if sound[name].dtype in FLOATS]
    arrays = {name: array_of(sound[name]).astype(np.float32) for name in floats}
    s.need(arrays and all((np.abs(array) < 1e30).all() for array in arrays.values()))
    return glob, arrays


def small_numbers(s, shape):
    return np.resize([s.random.randint(1, 9) for _ in range(7)], shape).astype(np.float32)


def merge(s, results, path, *arguments):
    sound = Plan(s.draft).model.tensors
    for name, values in results.items():
        dtype = sound[name].dtype
        with np.errstate(over="ignore"):
            content = np.asarray(values).astype(FLOATS[dtype]).tobytes()
        s.draft.assign(name, Spec(dtype, sound[name].shape), content)
    try:
        assert sorted(s.query("merge", *arguments)["merged"]) == sorted(results)
    finally:
        path.unlink()


@operation(4, atomic=True)
def merge_a_model(s):
    glob, arrays = pick_floats(s)
    others = {name: small_numbers(s, array.shape) for name, array in arrays.items()}
    if s.chance(0.5):
        method, results = ["mean"], {name: arrays[name] / 2 + others[name] / 2 for name in arrays}
    else:
        method = ["task_arithmetic"]
        results = {name: own + (others[name] - own) / 2 for name, own in arrays.items()}
    if s.chance(0.3):
        method.append("--overlap")
        for name, own in arrays.items():
            if own.ndim and own.size:
                shared = tuple(slice(s.random.randint(1, size)) for size in own.shape[:2])
                others[name], merged, results[name] = (
                    others[name][shared],
                    results[name],
                    own.copy(),
                )
                results[name][shared] = merged[shared]
    path = merging.save(s.folder.parent / "other.safetensors", others)
    merge(s, results, path, path, "--method", *method, "--weight", "0.5", "--only", glob)


@operation(2, atomic=True)
def merge_with_dare(s):
    """What is dropped goes by a hash, so the same merge into a plain file is the oracle."""
    glob, arrays = pick_floats(s)
    sound = Plan(s.draft).model.tensors
    plain = Model({name: sound[name] for name in arrays}).write(
        s.folder.parent / "plain.safetensors"
    )
    others = {name: small_numbers(s, array.shape) for name, array in arrays.items()}
    path = merging.save(s.folder.parent / "other.safetensors", others)
    words = [path, "--method", s.random.choice(["dare_linear", "dare_ties"]), "--weight", "0.5"]
    words += ["--density", s.random.choice(["0.3", "0.8"]), "--seed", str(s.random.randrange(9))]
    s.stfs.run("merge", plain, *words, "--commit", "-o", "accept=all")
    results = {name: array_of(tensor) for name, tensor in reference.load(plain).tensors.items()}
    plain.unlink()
    merge(s, results, path, *words, "--only", glob)


@operation(4, atomic=True)
def merge_an_adapter(s):
    name = "q.weight"
    tensor = Plan(s.draft).model.tensors.get(name)
    s.need(tensor and tensor.dtype in FLOATS and len(tensor.shape) == 2 and tensor.data)
    s.need(name in s.draft.having(Data) and not is_half_untied(s.draft, name))
    own = array_of(tensor).astype(np.float32)
    s.need((np.abs(own) < 1e30).all())
    down, up = small_numbers(s, (2, own.shape[1])), small_numbers(s, (own.shape[0], 2))
    path = merging.save(s.folder.parent / "lora.safetensors", merging.pair("q", down, up))
    merge(s, {name: own + up @ down / 4}, path, "--lora", path, "--weight", "0.25", "--only", name)
