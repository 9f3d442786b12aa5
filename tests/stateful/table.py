"""The table of operations. Each module of operations/ adds its own."""

from collections.abc import Callable
from typing import NamedTuple


class Operation(NamedTuple):
    run: Callable
    weight: int
    atomic: bool
    among_writers: bool


OPERATIONS: dict[str, Operation] = {}


def operation(weight, *, atomic=False, among_writers=False):
    """Adds a function of a Session.

    A kill must leave all of an atomic one, or nothing. One that may run while files are open for
    writing starts no command and no other process, since either would end their step.
    """

    def add(function):
        OPERATIONS[function.__name__] = Operation(function, weight, atomic, among_writers)
        return function

    return add


def choose(generator, names):
    (name,) = generator.choices(names, [OPERATIONS[name].weight for name in names])
    return name
