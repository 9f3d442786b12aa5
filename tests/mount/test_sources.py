"""Sources that are shared, linked, cached, protected, or changed by someone else."""

import contextlib
import os

import pytest

from support import files, reference
from support.models import MIB, Model, Tensor


def assert_read_only(mnt):
    with pytest.raises(OSError, match="Read-only"):
        (mnt / "step.bin").unlink()


def test_second_writer_is_refused_under_any_name(stfs, mnt, model, source):
    alias = source.with_name("alias.safetensors")
    alias.symlink_to(source.name)
    for path in (source, alias):
        refusal = stfs.refusal(path)
        assert refusal.code == 4
        assert ".safetensors" in refusal.message
    assert stfs.refusal(source, f"stage={source.parent / 'other'}").code == 4
    assert stfs.mount(source, "ro").read() == model


def test_the_lock_follows_a_commit_and_ends_with_the_mount(stfs, mnt, source):
    mnt.sh("rm step.*")
    mnt.commit()
    assert stfs.refusal(source).code == 4
    mnt.umount()
    assert "step" not in stfs.mount(source).read().tensors


def test_commands_on_a_mounted_source_do_not_go_behind_the_daemon(stfs, mnt, model, source):
    files.write_at(mnt / "step.bin", 0, b"edit")
    stfs.run("commit", source, code=(0, 4, 5))
    mnt.umount()
    model.patch("step", 0, b"edit")
    assert reference.load(source) == model


def test_reader_neither_blocks_a_writer_nor_sees_its_commit(stfs, model, source):
    reader = stfs.mount(source, "ro")
    writer = stfs.mount(source)
    writer.sh("rm step.*")
    writer.umount()
    assert reader.read() == model


def test_symlinked_source_stays_a_symlink(stfs, model, source, tmp_path):
    link = tmp_path / "link.safetensors"
    link.symlink_to("models/model.safetensors")
    mnt = stfs.mount(link)
    mnt.sh("rm step.*")
    mnt.umount()
    del model["step"]
    assert os.readlink(link) == "models/model.safetensors"
    assert reference.load(source) == model


@pytest.fixture
def cached(folder, model):
    """A snapshot's link to a blob, as in the Hugging Face cache."""
    repository = folder / "hub" / "models--someone--tiny"
    snapshot = repository / "snapshots" / ("c" * 40)
    snapshot.mkdir(parents=True)
    (repository / "blobs").mkdir()
    blob = model.write(repository / "blobs" / ("b" * 64))
    (snapshot / "model.safetensors").symlink_to(f"../../blobs/{blob.name}")
    return snapshot / "model.safetensors"


def test_cache_blob_mounts_read_only(stfs, cached, model):
    for path in (cached, cached.resolve()):
        mnt = stfs.mount(path)
        assert "output=" in mnt.log
        assert mnt.read() == model
        assert_read_only(mnt)


def test_cache_blob_is_editable_with_output(stfs, cached, model, tmp_path):
    blob, output = cached.resolve(), tmp_path / "mine.safetensors"
    untouched = files.identity(blob)
    mnt = stfs.mount(cached, f"output={output}")
    mnt.sh("rm step.*")
    mnt.umount()
    del model["step"]
    assert reference.load(output) == model
    assert files.identity(blob) == untouched
    assert files.names(blob.parent) == [blob.name]


def test_source_that_the_user_may_not_write_mounts_read_only(stfs, source):
    source.chmod(0o444)
    obeying_modes = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"]
    mnt = stfs.mount(source, through=obeying_modes if os.geteuid() == 0 else ())
    assert "read-only" in mnt.log
    assert_read_only(mnt)


def replace_by_rename(source):
    theirs = Model({"theirs": Tensor.of_bytes(b"theirs")})
    theirs.write(source.with_name("incoming")).rename(source)


def overwrite_in_place(source):
    files.write_at(source, source.stat().st_size - 6, b"theirs")


def overwrite_keeping_the_mtime(source):
    before = source.stat()
    overwrite_in_place(source)
    os.utime(source, ns=(before.st_atime_ns, before.st_mtime_ns))


def truncate(source):
    os.truncate(source, source.stat().st_size // 2)


@pytest.mark.parametrize(
    "change", [replace_by_rename, overwrite_in_place, overwrite_keeping_the_mtime, truncate]
)
def test_changed_source_is_never_overwritten(mnt, source, change):
    files.write_at(mnt / "step.bin", 0, b"edit")
    change(source)
    theirs = source.read_bytes()
    assert source.name in mnt.umount("--force", code=5).output
    assert mnt.end_by("fusermount3") == 5
    assert source.read_bytes() == theirs
    assert files.names(files.stage_of(source))


@pytest.mark.parametrize("change", [replace_by_rename, os.unlink])
def test_output_is_the_way_out_of_a_replaced_source(mnt, model, source, change):
    files.write_at(mnt / "step.bin", 0, b"edit")
    model.patch("step", 0, b"edit")
    change(source)
    assert "output=" in mnt.commit(code=5).output
    assert mnt.read() == model

    output = source.with_name("rescued.safetensors")
    mnt.commit("-o", f"output={output}")
    mnt.umount()
    assert reference.load(output) == model


@pytest.mark.parametrize("change", [truncate, overwrite_in_place])
@pytest.mark.parametrize("size", [20_000, 20 * MIB], ids=["small", "large"])
def test_damaged_source_gives_errors_and_never_wrong_bytes(stfs, folder, size, change):
    model = Model({"kept": Tensor.random("U8", [64]), "hit": Tensor.random("U8", [size])})
    source = model.write(folder / "m.safetensors")
    os.utime(source, (1000, 1000))  # File times are too coarse to tell two quick writes apart.
    mnt = stfs.mount(source)
    change(source)

    with pytest.raises(OSError, match=r"Input/output|Stale"):
        (mnt / "hit.bin").read_bytes()
    with contextlib.suppress(OSError):
        assert (mnt / "kept.bin").read_bytes() == model["kept"].data
    output = folder / "out.safetensors"
    mnt.commit("-o", f"output={output}", code=5)
    assert not output.exists()
    mnt.umount("--discard")
