"""The table of operations. Each module of operations/ adds its own."""

from collections.abc import Callable
from typing import NamedTuple


class Operation(NamedTuple):
    run: Callable
    weight: int
    atomic: bool


OPERATIONS: dict[str, Operation] = {}


def operation(weight, *, atomic=False):
    """Adds a function of a Session. A kill must leave all of an atomic one, or nothing."""

    def add(function):
        OPERATIONS[function.__name__] = Operation(function, weight, atomic)
        return function

    return add


def choose(generator, names):
    (name,) = generator.choices(names, [OPERATIONS[name].weight for name in names])
    return name
