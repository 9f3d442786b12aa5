"""`kill -9` at random points of editing and of committing."""

import random
import signal
import threading
import time

import pytest

from support import files, reference
from support.models import KIB, MIB, Model, Tensor

ROUNDS = 6


def kill_after(mnt, seconds):
    mnt.daemon.killed_on_purpose = True
    timer = threading.Timer(seconds, mnt.daemon.send, [signal.SIGKILL])
    timer.start()
    return timer


def edit_until_killed(mnt, state, generator):
    """Returns the two states that may have survived: without the last edit, and with it."""
    while True:
        (name, data), *_ = state.items()
        try:
            if generator.random() < 0.3:
                new_name = f"w{generator.getrandbits(48)}"
                attempt = {new_name: data}
                (mnt / f"{name}.bin").rename(mnt / f"{new_name}.bin")
            else:
                # Within one page, since a longer write need not be atomic.
                offset = generator.randrange(0, len(data), 4096) + generator.randrange(3000)
                patch = generator.randbytes(1000)
                attempt = {name: data[:offset] + patch + data[offset + len(patch) :]}
                files.write_at(mnt / f"{name}.bin", offset, patch)
        except OSError:
            return state, attempt
        state = attempt


@pytest.mark.parametrize("seed", range(2))
def test_kill_while_editing_loses_no_finished_edit(stfs, folder, seed):
    generator = random.Random(seed)
    state = {"w": generator.randbytes(256 * KIB)}
    source = Model({"w": Tensor.of_bytes(state["w"])}).write(folder / "m.safetensors")
    untouched = files.identity(source)

    mnt = stfs.mount(source)
    for _ in range(ROUNDS):
        timer = kill_after(mnt, generator.uniform(0.001, 0.06))
        possible = edit_until_killed(mnt, state, generator)
        timer.join()
        mnt.crash()
        assert files.identity(source) == untouched

        mnt = stfs.mount(source)
        state = {path.stem: path.read_bytes() for path in mnt.path.glob("*.bin")}
        assert state in possible

    mnt.sh("touch -- *.bin")
    mnt.umount()
    assert {name: t.data for name, t in reference.load(source).tensors.items()} == state


def stage_a_swap(mnt, model, generator):
    """Returns the new model. Replaying these edits on top of it would swap the tensors back."""
    mnt.sh("mv a.bin t; mv b.bin a.bin; mv t b.bin")
    new = Model({"a": model["b"], "b": model["a"]})
    patch = generator.randbytes(16)
    files.write_at(mnt / "a.bin", 5000, patch)
    new.patch("a", 5000, patch)
    assert mnt.problems() == []
    return new


@pytest.mark.parametrize("seed", range(2))
def test_kill_while_committing_leaves_old_or_new_and_loses_nothing(stfs, folder, seed):
    generator = random.Random(seed)
    old = Model({name: Tensor.random("U8", [2 * MIB], seed=name) for name in "ab"})
    source = old.write(folder / "m.safetensors")

    # A first, whole commit shows over what span to spread the kills.
    mnt = stfs.mount(source)
    old = stage_a_swap(mnt, old, generator)
    started = time.monotonic()
    mnt.commit()
    span = time.monotonic() - started

    for _ in range(ROUNDS):
        new = stage_a_swap(mnt, old, generator)
        timer = kill_after(mnt, generator.uniform(0, span * 1.2))
        succeeded = mnt.commit(code=(0, 4, 5)).returncode == 0
        timer.join()
        mnt.crash()
        assert reference.load(source) in ([new] if succeeded else [old, new])

        mnt = stfs.mount(source)
        assert mnt.read() == new
        mnt.commit()
        assert reference.load(source) == new
        old = new

    mnt.umount()
    assert files.names(folder) == [source.name]
