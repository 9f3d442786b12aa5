"""Random selectors, and what NumPy says that they select."""

import math

import numpy as np

from support.models import DTYPE_BITS, Tensor


def elements(tensor):
    """Each element as an unsigned number. The first of a byte has its low bits."""
    bits = DTYPE_BITS[tensor.dtype]
    if bits >= 8:
        return np.frombuffer(tensor.data, f"u{bits // 8}").reshape(tensor.shape)
    single = np.unpackbits(np.frombuffer(tensor.data, np.uint8), bitorder="little")
    return np.packbits(single.reshape(-1, bits), axis=1, bitorder="little").reshape(tensor.shape)


def tensor_of(dtype, values):
    bits = DTYPE_BITS[dtype]
    if bits >= 8:
        return Tensor(dtype, list(values.shape), values.tobytes())
    single = np.unpackbits(values.reshape(-1, 1), axis=1, bitorder="little")[:, :bits]
    return Tensor(dtype, list(values.shape), np.packbits(single, bitorder="little").tobytes())


def select(values, selector):
    """Python reads the indices, so that stfs's parser has a judge too."""
    for stage in selector.split("@"):
        if stage == "T":
            values = values.swapaxes(-1, -2)
            continue
        terms = stage.split(",")
        for position, term in enumerate(terms):
            if "+" not in term:
                continue
            later = [other for other in terms[position:] if other not in ("None", "...")]
            earlier = [other for other in terms[:position] if other != "None"]
            axis = values.ndim - len(later) if "..." in earlier else len(earlier)
            indices = np.arange(values.shape[axis])
            pieces = [np.atleast_1d(indices[eval(f"np.s_[{piece}]")]) for piece in term.split("+")]
            values = values.take(np.concatenate(pieces), axis)
            terms[position] = ":"
        values = np.asarray(values[eval(f"np.s_[{','.join(terms)}]")])
    return values


def places(shape, selector):
    """The flat index of each selected element."""
    return select(np.arange(math.prod(shape)).reshape(shape), selector)


def random_range(generator, length):
    def bound():
        return generator.choice(["", "", generator.randint(-length - 2, length + 2)])

    step = generator.choice(["", "", "", ":", ":1", ":2", ":3", ":-1", ":-2", f":{length + 1}"])
    return f"{bound()}:{bound()}{step}"


def random_term(generator, length, may_repeat):
    def piece(chance_of_index):
        if length and generator.random() < chance_of_index:
            return str(generator.randrange(-length, length))
        return random_range(generator, length)

    if may_repeat and generator.random() < 0.25:
        return "+".join(piece(0.3) for _ in range(generator.randint(2, 4)))
    return generator.choice([":", piece(0.25), piece(0.25)])


def random_stage(generator, shape, has_new_axis):
    if len(shape) > 1 and generator.random() < 0.3:
        return "T"
    terms = [random_term(generator, length, length > 1 or not has_new_axis) for length in shape]
    first = generator.randint(0, len(terms))
    if generator.random() < 0.3:
        terms[first : generator.randint(first, len(terms))] = ["..."]
    elif generator.random() < 0.3:
        del terms[first:]
    if generator.random() < 0.1:
        terms.insert(generator.randint(0, len(terms)), "None")
    return ",".join(terms) or "..."


def random_selector(generator, shape):
    stages = []
    for _ in range(generator.choice([1, 1, 2, 3])):
        stages.append(random_stage(generator, shape, "None" in "".join(stages)))
        shape = select(np.zeros(shape, bool), stages[-1]).shape
    return "@".join(stages)
