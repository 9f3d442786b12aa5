"""Random operations on a mount, which must agree with the oracle after each of them."""

import os

import pytest

import stateful.operations  # noqa: F401
from stateful import audit, table
from stateful.budget import PER_SEED, SEEDS
from stateful.session import NotNowError, Session
from support import files

SKIPPED = os.environ.get("STFS_STATEFUL_SKIP", "").split(",")


def run(session):
    names = sorted(table.OPERATIONS.keys() - SKIPPED)
    among_writers = [name for name in names if table.OPERATIONS[name].among_writers]
    done = 0
    while done < PER_SEED:
        name = table.choose(session.random, among_writers if session.writers() else names)
        noted = len(session.transcript)
        session.note(f"# {name}")
        try:
            table.OPERATIONS[name].run(session)
        except NotNowError:
            del session.transcript[noted:]
            continue
        if not session.writers():
            session.end_step()
        audit.check(session)
        done += 1


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.slow
def test_mount_agrees_with_the_oracle(stfs, folder, seed):
    session = Session(stfs, folder, seed)
    try:
        run(session)
    except BaseException:
        print(f"STFS_STATEFUL_SEED={seed} did this:", *session.transcript, sep="\n")
        raise
    finally:
        for descriptor in session.descriptors:
            files.close_dead(descriptor.number)
