"""Shards that are opened, sampled and written side by side."""

import os

import pytest

from support import files, shards
from support.models import KIB, MIB, Model, Tensor


def write_shards(folder, count, size):
    """Each has a few tensors that a cast changes, and one between them that it does not."""
    parts = {}
    for number in range(count):
        tensors = {
            f"{number}.{name}": Tensor("BF16", [size // 4], bytes([number + 1]) * (size // 2))
            for name in "ac"
        }
        tensors[f"{number}.b"] = Tensor.random("U8", [1001], seed=number)
        parts[shards.name(number + 1, count)] = Model(dict(sorted(tensors.items())))
    shards.write(folder, parts)
    return parts


@pytest.mark.parallel
@pytest.mark.parametrize("has_output", [False, True])
def test_any_number_of_threads_writes_the_same_files(stfs, folder, has_output):
    def saved(threads):
        model = folder / f"model-{threads}"
        model.mkdir()
        write_shards(model, 4, 3 * MIB)
        output = folder / f"output-{threads}" if has_output else model
        options = [f"-othreads={threads}", *[f"-ooutput={output}"] * has_output]
        stfs.run("cast", model, "F32", *options)
        stfs.run("commit", model, *options)
        assert shards.load(output)["2.c"].data == b"\0\0\3\3" * (3 * MIB // 4)
        return {path.name: path.read_bytes() for path in output.iterdir()}

    assert saved(1) == saved(5)


@pytest.mark.parallel
def test_one_shard_that_fails_stops_them_all(stfs, folder):
    parts = write_shards(folder, 4, 3 * MIB)
    stfs.run("cast", folder, "F32")
    stfs.run("set", folder, "more", "2.a", "2.c")
    before = files.names(folder)
    script = 'trap "" XFSZ; ulimit -f 8192; stfs commit "$1" -o threads=4'
    assert "File too large" in stfs.sh(script, folder, code=5).stderr
    assert files.names(folder) == before
    assert shards.load_parts(folder) == parts
    stfs.run("commit", folder)
    assert shards.load(folder)["0.a"].dtype == "F32"


@pytest.mark.parallel
@pytest.mark.parametrize("count", [9, 40, 70])
def test_edits_are_refused_once_a_shard_has_other_values(stfs, folder, count):
    write_shards(folder, count, 64 * KIB)
    stfs.run("rename", folder, "^0.a$", "renamed")
    assert "renamed" in stfs.run("status", folder, code=5).stdout
    path = folder / shards.name(count - 1, count)
    times = path.stat()
    files.write_at(path, 4 * KIB, bytes(times.st_size - 4 * KIB))
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert "has changed since" in stfs.run("commit", folder, code=5).stderr


def test_a_missing_shard_among_many_is_named(stfs, folder):
    write_shards(folder, 20, KIB)
    (folder / shards.name(13, 20)).unlink()
    assert f"{shards.name(13, 20)} is missing" in stfs.run("ls", folder, code=1).stderr
