"""-o inplace: what it writes, when it declines, and what a kill inside it leaves."""

import contextlib
import ctypes
import errno
import itertools
import json
import mmap
import os
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from support import models, pipelines, reference, shards
from support.models import Model, Tensor
from support.processes import bytes_read_by, wait_until

DECLINED = "not committing in place"


def patch(mnt, model, name="embed.weight", data=b"edited"):
    with (mnt / f"{name}.bin").open("r+b") as file:
        file.write(data)
    model.patch(name, 0, data)


def set_metadata(mnt, model, **pairs):
    model.metadata |= pairs
    (mnt / "__metadata__.json").write_text(json.dumps(model.metadata))


def traced(injection, *paths):
    """A command prefix that tampers with system calls, or just with those on `paths`."""
    strace = ["strace", "-f", "-o", os.devnull, *(f"-P{path}" for path in paths)]
    # LeakSanitizer does not work under a tracer.
    return ["env", "ASAN_OPTIONS=detect_leaks=0", *strace, "-e", f"inject={injection}"]


def commit_in_place(mnt, *paths):
    inodes = [path.stat().st_ino for path in paths]
    assert DECLINED not in mnt.commit().stderr
    assert [path.stat().st_ino for path in paths] == inodes


def test_values_names_and_metadata_again_and_again(stfs, source, model, folder):
    mnt = stfs.mount(source, "inplace")
    (mnt / "notes.txt").write_text("mine")
    for turn in range(3):
        patch(mnt, model, data=bytes([turn]) * 5000)
        set_metadata(mnt, model, author=str(turn))
        if turn == 1:
            mnt.sh("mv step.bin pets.bin; mv step.json pets.json")
            model.rename("step", "pets")
        before = source.stat().st_mtime_ns
        assert reference.load(mnt / ".as/model/model.safetensors") == model
        commit_in_place(mnt, source)
        assert source.stat().st_mtime_ns != before
        assert reference.load(source) == model
        assert reference.load(mnt / ".as/model/model.safetensors") == model
    assert (mnt / "notes.txt").read_text() == "mine"
    (mnt / "notes.txt").unlink()
    assert mnt.read() == model
    mnt.umount()
    assert os.listdir(folder) == [source.name]


@pytest.mark.parametrize("way", ["umount", "commit", "fusermount3"])
def test_every_way_to_commit(stfs, source, model, way):
    inode = source.stat().st_ino
    mnt = stfs.mount(source, *["inplace"] * (way == "fusermount3"))
    patch(mnt, model)
    if way == "umount":
        mnt.umount("-o", "inplace")
    elif way == "commit":
        mnt.crash()
        stfs.run("commit", source, "-o", "inplace")
    else:
        assert mnt.end_by(way) == 0
    assert (reference.load(source), source.stat().st_ino) == (model, inode)


def test_shards_in_turn(stfs, folder):
    parts = shards.sample()
    model = shards.merged(parts)
    shards.write(folder, parts)
    mnt = stfs.mount(folder, "inplace")
    for shard, part in parts.items():
        times = {name: (folder / name).stat().st_mtime_ns for name in parts if name != shard}
        patch(mnt, model, next(iter(part.tensors)))
        assert shards.load(mnt / ".as/model") == model
        commit_in_place(mnt, *(folder / name for name in parts))
        assert shards.load(folder) == model
        assert times == {name: (folder / name).stat().st_mtime_ns for name in times}

    mnt.sh("mv norm.weight.bin n.bin; mv norm.weight.json n.json")
    model.rename("norm.weight", "n")
    assert "the index changes" in mnt.commit().stderr
    assert shards.load(folder) == model


def test_a_pipeline(stfs, folder):
    components = pipelines.sample()
    mnt = stfs.mount(pipelines.write(folder), "inplace")
    for name in ("unet", "vae"):
        patch(mnt / name, components[name], "conv_in.weight")
    mnt.crash()

    unet, vae = (folder / name / pipelines.WEIGHTS for name in ("unet", "vae"))
    killer = traced("pwrite64:signal=KILL:when=4", unet, vae)
    subprocess.run([*killer, stfs.executable, "commit", folder, "-o", "inplace"], check=False)
    assert not reference.accepts(vae)
    stfs.run("status", folder)
    assert pipelines.load(folder) == components


def test_the_index_of_a_component_counts_too(stfs, folder):
    mnt = stfs.mount(pipelines.write(folder), "inplace")
    mnt.sh("cd text_encoder; mv norm.weight.bin n.bin; mv norm.weight.json n.json")
    assert "the index changes" in mnt.commit().stderr


@pytest.mark.parametrize("write", [3, 4])
def test_two_tensors_that_took_each_others_bytes(stfs, source, model, write):
    """By then one of them is overwritten, so the log alone has the bytes for the other."""
    first, second = "layers.0.weight", "layers.1.weight"
    mnt = stfs.mount(source)
    for to, origin in (("spare", first), (first, second), (second, "spare")):
        stfs.run("set", mnt, to, origin)
    mnt.sh("rm spare.bin spare.json")
    model[first], model[second] = model[second], model[first]
    mnt.crash()
    killer = traced(f"pwrite64:signal=KILL:when={write}", source)
    subprocess.run([*killer, stfs.executable, "commit", source, "-o", "inplace"], check=False)
    assert not reference.accepts(source)
    stfs.run("status", source)
    assert reference.load(source) == model


def test_a_changed_companion_is_never_left_behind(stfs, folder):
    parts = shards.sample()
    model = shards.merged(parts)
    shards.write(folder, parts)
    (folder / "config.json").write_text("{}")
    mnt = stfs.mount(folder, "inplace")
    patch(mnt, model)
    (mnt / ".as/model/config.json").write_text('{"edited": true}')
    assert DECLINED in mnt.commit().stderr
    assert (folder / "config.json").read_text() == '{"edited": true}'
    assert shards.load(folder) == model


def test_the_same_bytes_write_nothing(stfs, source, model):
    before = source.stat().st_mtime_ns
    mnt = stfs.mount(source, "inplace")
    patch(mnt, model, data=model["embed.weight"].data)
    commit_in_place(mnt, source)
    assert source.stat().st_mtime_ns == before
    assert mnt.read() == model


@contextlib.contextmanager
def mapped(path):
    with path.open("rb") as file:
        mapping = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
    with mapping:
        yield mapping


@pytest.mark.parametrize("inside", [None, "layers.0.weight.bin", ".as/model/model.safetensors"])
@pytest.mark.parametrize("opening", [lambda path: path.open("rb"), mapped], ids=["open", "mapped"])
def test_a_reader_keeps_its_bytes(stfs, source, model, inside, opening):
    mnt = stfs.mount(source, "inplace")
    path = mnt / inside if inside else source
    expected = model["layers.0.weight"].data if path.suffix == ".bin" else source.read_bytes()
    with opening(path) as reader:
        patch(mnt, model)
        assert "open or mapped" in mnt.commit().stderr
        assert reader.read() == expected
    assert reference.load(source) == model


@pytest.mark.parametrize("reason", ["hard links", "backup", "no room", "change in size"])
def test_an_ordinary_commit_says_why_and_leaves_room(stfs, source, model, folder, reason):
    original = source.read_bytes()
    if reason == "hard links":
        os.link(source, folder / "model.safetensors.bak")
    mnt = stfs.mount(source, "inplace")
    patch(mnt, model)
    if reason == "no room":
        set_metadata(mnt, model, card="long " * 20)
    elif reason == "change in size":
        mnt.sh("rm step.bin step.json")
        del model["step"]
    said = mnt.commit(*["-o", "backup"] * (reason == "backup")).stderr
    assert DECLINED in said
    assert reason in said
    assert reference.load(source) == model
    if reason in ("hard links", "backup"):
        assert (folder / "model.safetensors.bak").read_bytes() == original

    set_metadata(mnt, model, more="longer " * 1000)
    commit_in_place(mnt, source)
    assert reference.load(source) == model


def test_readers_during_commits_see_one_version(stfs, folder):
    size = 1 << 20
    source = Model({"w": Tensor.of_bytes(bytes(size))}).write(folder / "model.safetensors")
    mnt = stfs.mount(source, "inplace")
    versions, done = [], threading.Event()

    def read_on():
        while not done.wait(0.003):
            with source.open("rb") as file:
                length = int.from_bytes(file.read(8), "little")
                versions.append((length < size, len(set(file.read()[length::512]))))

    reader = threading.Thread(target=read_on)
    reader.start()
    try:
        for value in range(1, 16):
            (mnt / "w.bin").write_bytes(bytes([value]) * size)
            mnt.commit()
    finally:
        done.set()
        reader.join()
    assert set(versions) == {(True, 1)}


def halves(dtype, shift):
    """Small whole numbers, which both dtypes of 16 bits hold exactly."""
    values = ((np.arange(6000) + shift) % 200).astype("<f4")
    bits = values.astype("<f2") if dtype == "F16" else (values.view("<u4") >> 16).astype("<u2")
    return Tensor(dtype, [6000], bits.tobytes())


class Cast:
    """Two shards with a staged cast, which reads the very bytes that its commit overwrites."""

    def __init__(self, stfs, folder):
        self.stfs, self.folder = stfs, folder
        self.stage = folder / f".{shards.INDEX}.stfs"
        self.files = [folder / shards.name(number, 2) for number in (1, 2)]
        self.old, self.new = (shards.merged(self.parts(dtype)) for dtype in ("BF16", "F16"))

    def parts(self, dtype):
        return {
            path.name: Model({f"w{shift}": halves(dtype, shift)}, {"format": "pt"})
            for shift, path in enumerate(self.files)
        }

    def cut_off(self, write, *options):
        """Kills the commit before that write to a shard. False if it has fewer."""
        shutil.rmtree(self.folder)
        self.folder.mkdir()
        shards.write(self.folder, self.parts("BF16"))
        self.stfs.run("cast", self.folder, "f16", *options)
        killer = traced(f"pwrite64:signal=KILL:when={write}", *self.files)
        command = [*killer, self.stfs.executable, "commit", self.folder, "-o", "inplace", *options]
        code = subprocess.run(command, capture_output=True, check=False).returncode
        assert code in (0, -9)
        return code != 0

    def loads(self):
        return all(reference.accepts(path) for path in self.files)


@pytest.fixture
def cast(stfs, folder):
    return Cast(stfs, folder)


MIDWAY = 4


@pytest.mark.slow
def test_a_kill_at_any_write_is_finished_by_the_next_command(stfs, cast, folder):
    refused = 0
    for write in itertools.count(1):
        if not cast.cut_off(write):
            break
        if cast.loads():
            assert shards.load(folder) == cast.old
            stfs.run("commit", folder)
        else:
            refused += 1
            said = stfs.run(["status", "check"][write % 2], folder).stderr
            assert f"{cast.files[0].name} that was cut off" in said
        assert shards.load(folder) == cast.new
        assert not cast.stage.exists()
    assert refused >= 6
    assert shards.load(folder) == cast.new


@pytest.mark.parametrize("option", ["ro", "repair", "output=OUT", "stage=OUT"])
def test_any_mount_finishes_it(stfs, cast, folder, tmp_path, option):
    assert cast.cut_off(MIDWAY)
    mnt = stfs.mount(folder, option.replace("OUT", str(tmp_path / "out")))
    assert mnt.read() == cast.new
    assert shards.load(folder) == cast.new


def test_a_stage_elsewhere_must_be_named(stfs, cast, folder, tmp_path):
    (tmp_path / "edits").mkdir()
    stage = ("-o", f"stage={tmp_path / 'edits'}")
    assert cast.cut_off(MIDWAY, *stage)
    assert "stage=" in stfs.run("status", folder, code=3).stderr
    stfs.run("status", folder, *stage)
    assert shards.load(folder) == cast.new


def test_a_moved_folder_is_finished(stfs, cast, folder, tmp_path):
    assert cast.cut_off(MIDWAY)
    stfs.run("status", folder.rename(tmp_path / "moved"))
    assert shards.load(tmp_path / "moved") == cast.new


@pytest.mark.parametrize("damaged", ["log", "shard"])
def test_nothing_is_written_unless_all_is_as_it_was_left(stfs, cast, folder, damaged):
    assert cast.cut_off(MIDWAY)
    path = cast.stage / "redo" if damaged == "log" else cast.files[1]
    intact = path.read_bytes()
    if damaged == "log":
        path.write_bytes(intact[:-1] + b"x")
    else:
        Model({"w1": halves("BF16", 7)}, {"format": "pt"}).write(path)
    before = [file.read_bytes() for file in cast.files]
    for command in ("status", "discard"):
        stfs.run(command, folder, code=5)
    assert path.name in stfs.run("check", folder, code=3).stderr
    assert [file.read_bytes() for file in cast.files] == before

    path.write_bytes(intact)
    stfs.run("status", folder)
    assert shards.load(folder) == cast.new


def test_without_its_stage_only_repair_opens_it(stfs, cast, folder, tmp_path):
    assert cast.cut_off(MIDWAY)
    shutil.rmtree(cast.stage)
    marked = cast.files[0].read_bytes()
    for command in (["check", folder], ["commit", folder], ["convert", folder, tmp_path / "out"]):
        said = stfs.run(*command, code=3).stderr
        assert f"{cast.files[0].name} was cut off" in said
        assert "-o repair" in said

    assert "a mix of old and new" in stfs.run("commit", folder, "-o", "repair").stderr
    assert shards.load(folder)["w1"] == cast.old["w1"]
    assert (folder / f"{cast.files[0].name}.damaged").read_bytes() == marked
    stfs.run("check", folder)


def test_an_output_gets_room_and_is_then_written_in_place(stfs, source, model, tmp_path):
    output = tmp_path / "out.safetensors"
    mnt = stfs.mount(source, "inplace", f"output={output}")
    patch(mnt, model)
    mnt.commit()
    set_metadata(mnt, model, card="long " * 100)
    commit_in_place(mnt, output)
    assert reference.load(output) == model
    assert reference.load(source) == models.sample()


def test_an_output_gets_room_without_an_edit(stfs, source, model, tmp_path):
    output = tmp_path / "out.safetensors"
    mnt = stfs.mount(source, "inplace", f"output={output}")
    mnt.commit()
    set_metadata(mnt, model, card="long " * 100)
    commit_in_place(mnt, output)
    assert reference.load(output) == model


def test_after_a_write_error_the_mount_shows_no_mix_and_keeps_the_log(stfs, source, model):
    mnt = stfs.mount(source, "inplace", through=traced("pwrite64:error=EIO:when=3", source))
    patch(mnt, model)
    patch(mnt, model, "layers.0.bias")
    assert "cut off" in mnt.commit(code=5).stderr
    assert not reference.accepts(source)
    with pytest.raises(OSError, match=os.strerror(errno.EIO)):
        (mnt / "layers.0.weight.bin").read_bytes()
    stfs.run("discard", mnt, code=5)
    stfs.run("umount", "--discard", mnt, code=5)
    mnt.daemon.wait()
    stfs.run("status", source)
    assert reference.load(source) == model


def test_whoever_comes_during_the_commit_waits_for_the_new_model(stfs, source, model):
    slowly = traced("fsync:delay_exit=200000", source)
    mnt = stfs.mount(source, "inplace", through=slowly)
    patch(mnt, model)
    before = source.stat().st_mtime_ns
    with ThreadPoolExecutor(4) as pool:
        committing = pool.submit(commit_in_place, mnt, source)
        assert wait_until(lambda: source.stat().st_mtime_ns != before, 30)
        inside = pool.submit((mnt / "embed.weight.bin").read_bytes)
        view = pool.submit(reference.load, mnt / ".as/model/model.safetensors")
        assert reference.load(source) == model
        assert inside.result() == model["embed.weight"].data
        assert view.result() == model
        committing.result()


def test_a_long_ordinary_commit_mentions_the_option(stfs, folder):
    model = Model({"w": Tensor.random("U8", [1 << 16])})
    source = model.write(folder / "model.safetensors")
    mnt = stfs.mount(source, through=traced("fchmod:delay_exit=1100000"))
    patch(mnt, model, "w")
    assert "-o inplace" in mnt.commit().stderr


@pytest.mark.root
def test_it_needs_no_room_for_a_copy(stfs, folder):
    stfs.sh('mount -t tmpfs -o size=5m tmpfs "$1"', folder)
    model = Model({"w": Tensor.random("U8", [3 << 20])})
    source = model.write(folder / "model.safetensors")
    mnt = stfs.mount(source)
    patch(mnt, model, "w", b"x" * (3 << 19))
    mnt.commit(code=5)
    mnt.umount("-o", "inplace")
    assert reference.load(source) == model


@pytest.mark.root
def test_a_stage_in_memory_cannot_be_the_log(stfs, source, model, tmp_path):
    if stfs.sh('stat -f -c %T "$1"', source).stdout.strip() == "tmpfs":
        pytest.skip("the model is in memory too")
    stfs.sh('mkdir "$1"; mount -t tmpfs tmpfs "$1"', tmp_path / "memory")
    mnt = stfs.mount(source, "inplace", f"stage={tmp_path / 'memory'}")
    patch(mnt, model)
    assert "the stage is in memory" in mnt.commit().stderr
    assert reference.load(source) == model


@contextlib.contextmanager
def mapped_and_closed(path):
    """As a loader holds its weights. Python's own mmap would keep a descriptor."""
    libc, size = ctypes.CDLL(None), path.stat().st_size
    libc.mmap.restype = ctypes.c_void_p
    with path.open("rb") as file:
        length, offset = ctypes.c_size_t(size), ctypes.c_long(0)
        address = libc.mmap(None, length, mmap.PROT_READ, mmap.MAP_PRIVATE, file.fileno(), offset)
    yield lambda: ctypes.string_at(address, size)
    libc.munmap(ctypes.c_void_p(address), length)


@pytest.fixture
def overlay(stfs, folder, source):
    """An overlayfs with `source` in its lower layer, as a container has its image."""
    layers = f"lowerdir={folder},upperdir=upper,workdir=work"
    (folder / "sharded").mkdir()
    shards.write(folder / "sharded", shards.sample())
    stfs.sh('mkdir upper work root; mount -t overlay -o "$1" overlay root', layers)
    return stfs.root / "root"


@pytest.mark.root
@pytest.mark.parametrize("layer", ["lower", "upper"])
def test_a_mapping_through_overlayfs_keeps_its_bytes(stfs, overlay, source, model, layer):
    path = overlay / source.name
    if layer == "upper":
        model.write(path)
    before = path.read_bytes()
    with mapped_and_closed(path) as read:
        mnt = stfs.mount(path, "inplace")
        patch(mnt, model)
        assert DECLINED in mnt.umount().stderr
        assert read() == before
    assert reference.load(path) == model


@pytest.mark.root
def test_a_mapping_through_overlayfs_is_seen_from_the_layer_below(stfs, overlay, source, model):
    before = source.read_bytes()
    with mapped_and_closed(overlay / source.name) as read:
        mnt = stfs.mount(source, "inplace")
        patch(mnt, model)
        assert "open or mapped" in mnt.umount().stderr
        assert read() == before


@pytest.mark.root
@pytest.mark.parametrize("option", ["inplace", "backup"])
def test_shards_in_the_lower_layer_are_saved(stfs, overlay, option):
    stfs.run("cast", overlay / "sharded", "F16")
    stfs.run("commit", overlay / "sharded", "-o", option)
    assert {tensor.dtype for tensor in shards.load(overlay / "sharded").tensors.values()} == {"F16"}


def test_a_comparison_in_the_daemon_counts_as_a_reader(stfs, folder):
    source, other = folder / "a.safetensors", folder / "b.safetensors"
    for path in source, other:
        models.write_sparse(path, {"small": ("U8", [8]), "vast": ("U8", [1 << 39])})
    mnt = stfs.mount(source, "inplace")
    (mnt / "small.bin").write_bytes(b"12345678")
    with subprocess.Popen([stfs.executable, "diff", mnt, other]) as comparison:
        try:
            assert wait_until(lambda: bytes_read_by(mnt.daemon) > 1 << 26, 30)
            assert DECLINED in mnt.commit().stderr
            assert comparison.poll() is None
        finally:
            comparison.terminate()
