"""Models on another FUSE filesystem, which stands in for NFS, Lustre and object stores."""

import os
import subprocess

import pytest

from support import files, reference, shards
from support.models import MIB, Tensor
from support.processes import is_mounted, wait_until
from support.shards import INDEX

pytestmark = pytest.mark.slow

BINDFS = ["bindfs", "-f", "--no-allow-other"]
FILESYSTEMS = {
    "bindfs": BINDFS,
    "bindfs without attributes": [*BINDFS, "--xattr-none", "--chmod-deny", "--chown-deny"],
    # No hard links, symlinks, xattrs or modes, and no stable inode numbers.
    "rclone": ["rclone", "mount", "--config=", "--vfs-cache-mode=writes", "--cache-dir=cache"],
}
EXTRA = {"rclone, uploading soon": [*FILESYSTEMS["rclone"], "--vfs-write-back=1s"]}
UNSTABLE_TIMES = pytest.mark.xfail(
    reason="rclone moves the mtime of a file that is read before its upload"
)


@pytest.fixture(params=FILESYSTEMS)
def shared(request, folder, tmp_path):
    """`folder`, seen through the filesystem."""
    path = tmp_path / "shared"
    path.mkdir()
    server = subprocess.Popen([*(FILESYSTEMS | EXTRA)[request.param], folder, path], cwd=tmp_path)
    try:
        assert wait_until(lambda: is_mounted(path), 20), f"{request.param} did not mount"
        yield path
    finally:
        if is_mounted(path):
            subprocess.run(["fusermount3", "-uz", path], check=False)
        server.kill()
        server.wait()


@pytest.fixture
def model(model):
    model["large"] = Tensor.random("U8", [2 * MIB])
    model.metadata["tied"] = "large"
    return model


def visible_names(folder):
    """libfuse hides a replaced file that is still open, and drops it a moment after its close."""
    return [name for name in files.names(folder) if not name.startswith(".fuse_hidden")]


def test_one_file_is_edited_resumed_and_backed_up(stfs, source, model, shared):
    source, old = shared / source.name, model.copy()
    mnt = stfs.mount(source)
    assert stfs.refusal(source).code == 4
    files.write_at(mnt / "large.bin", MIB, b"edit")
    model.patch("large", MIB, b"edit")
    assert mnt.problems() == []  # A file's release reaches the daemon after `close` returns.
    mnt.crash()

    mnt = stfs.mount(source, "backup")
    mnt.sh("rm step.*")
    del model["step"]
    mnt.umount()
    assert reference.load(source) == model
    assert reference.load(shared / f"{source.name}.bak") == old
    assert visible_names(shared) == [source.name, f"{source.name}.bak"]


def test_several_shards_are_committed(stfs, sharded, parts, shared):
    mnt = stfs.mount(shared)
    mnt.sh("rm embed.* layers.2.* norm.*")
    mnt.umount()
    del parts[shards.name(1)]["embed.weight"], parts[shards.name(3)]["norm.weight"]
    del parts[shards.name(2)]
    assert shards.load_parts(shared) == parts
    assert visible_names(shared) == [*parts, INDEX]


@pytest.mark.parametrize(
    "shared", ["bindfs", pytest.param("rclone", marks=UNSTABLE_TIMES)], indirect=True
)
def test_the_mount_goes_on_after_a_commit(stfs, sharded, parts, shared):
    mnt = stfs.mount(shared)
    for shard, name in ((1, "embed.weight"), (3, "norm.weight")):
        mnt.sh(f"rm {name}.*")
        mnt.commit()
        del parts[shards.name(shard)][name]
        assert mnt.read() == shards.load(shared) == shards.merged(parts)


@pytest.mark.parametrize("shared", ["bindfs without attributes", *EXTRA], indirect=True)
def test_folder_output_reaches_the_storage(stfs, folder, source, model, shared):
    stfs.mount(shared / source.name, f"output={shared / 'out'}", "shard_size=1K").umount()

    def sizes():
        return sorted(path.stat().st_size for path in (folder / "out").glob("*"))

    assert wait_until(lambda: len(sizes()) == 4 and sizes()[0] and sizes()[-1] > 2 * MIB, 20)
    assert shards.load(folder / "out") == model


def test_unpack_and_pack(stfs, source, model, shared):
    stfs.run("unpack", shared / source.name, shared / "work")
    stfs.run("pack", shared / "work", shared / "packed.safetensors")
    assert reference.load(shared / "packed.safetensors") == model


@pytest.mark.parametrize("shared", ["rclone"], indirect=True)
def test_rclone_really_lacks_hard_links(source, shared):
    with pytest.raises(OSError, match=r"not (implemented|supported|permitted)|Input/output"):
        os.link(shared / source.name, shared / "link")
