"""Storage with rules of its own. strace makes the calls fail that such storage lacks."""

import os
import re
import subprocess

import pytest

from support import files, models, reference
from support.models import KIB, MIB, Model, Tensor


def under_strace(log, *rules):
    # LeakSanitizer cannot work in a process that is being traced.
    asan = "ASAN_OPTIONS=abort_on_error=1:detect_leaks=0"
    return ["strace", "-E", asan, "-fyo", log, "-s0", *(f"-e{rule}" for rule in rules)]


def test_output_with_holes_needs_no_ftruncate(stfs, folder, tmp_path):
    layout = {"marked": ("U8", [MIB]), "hole": ("U8", [MIB])}
    source = models.write_sparse(folder / "m.safetensors", layout, [("marked", MIB // 2, b"mark")])
    (folder / "config.json").write_bytes(b"{}")
    prefix = under_strace(tmp_path / "trace", "inject=ftruncate:error=ENOSYS")
    stfs.sh('"$@" stfs convert models out; "$@" stfs unpack models unpacked', *prefix)
    assert "INJECTED" in (tmp_path / "trace").read_text()
    assert reference.load(tmp_path / "out" / source.name) == reference.load(source)
    assert (tmp_path / "out" / "config.json").read_bytes() == b"{}"
    assert (tmp_path / "unpacked" / "hole.bin").read_bytes() == bytes(MIB)


def test_edited_model_is_written_in_order(stfs, source, tmp_path):
    mnt = stfs.mount(source)
    files.write_at(mnt / "layers.0.weight.bin", 0, b"edit")
    mnt.sh("sync layers.0.weight.bin")
    mnt.kill()
    prefix = under_strace(tmp_path / "trace", "inject=copy_file_range:error=EXDEV")
    stfs.sh('"$@"', *prefix, "stfs", "commit", source)
    writes = re.findall(
        r'pwrite64\(.*-new0>, ""\.\.\., (\d+), (\d+)', (tmp_path / "trace").read_text()
    )
    end = 0
    for size, offset in writes:
        assert int(offset) == end
        end += int(size)
    assert end == source.stat().st_size


def test_file_that_cannot_be_replaced_points_to_an_output(stfs, source, model, mnt, tmp_path):
    mnt.sh("rm step.*; sync .")
    mnt.kill()
    prefix = under_strace(tmp_path / "trace", "inject=rename,renameat,renameat2:error=EBUSY")
    said = stfs.sh('"$@"', *prefix, "stfs", "commit", source, code=5).output
    assert "-o output=PATH" in said
    assert reference.load(source) == model
    stfs.run("commit", source, "-o", "output=out.safetensors")
    del model["step"]
    assert reference.load(tmp_path / "out.safetensors") == model


def used_bytes(folder):
    subprocess.run(["sync", "-f", folder], check=True)
    status = os.statvfs(folder)
    return (status.f_blocks - status.f_bfree) * status.f_frsize


@pytest.mark.root
@pytest.mark.parametrize("block", [4 * KIB, 16 * KIB, 64 * KIB])
def test_xfs_shares_blocks_of_any_size(stfs, folder, tmp_path, block):
    stfs.sh('truncate -s 512M disk; mkfs.xfs -q -b size="$1" disk', str(block))
    if subprocess.run(["mount", "-o", "loop", tmp_path / "disk", folder]).returncode:
        pytest.skip("this kernel cannot mount such an XFS")
    model = Model({"gone": Tensor.random("U8", [5000]), "kept": Tensor.random("U8", [16 * MIB])})
    source = model.write(folder / "m.safetensors")
    before = used_bytes(folder)
    mnt = stfs.mount(source, "backup")
    mnt.sh("rm gone.*")
    mnt.umount()
    del model["gone"]
    assert reference.load(source) == model
    assert used_bytes(folder) - before < 8 * MIB
