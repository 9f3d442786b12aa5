"""`.as/model`: the files that a commit would write, before it does."""

import contextlib
import errno
import mmap
import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from safetensors import safe_open

from support import files, reference, shards
from support.models import MIB, Model, Tensor

EDITS = {
    "none": "true",
    "bytes": "printf edit | dd of=layers.1.weight.bin conv=notrunc status=none",
    "remove": "rm layers.1.weight.*",
    "rename": "mv layers.1.weight.bin z.bin",
    "add": """printf abc > odd.bin; echo '{"dtype": "U8", "shape": [3]}' > odd.json""",
    "metadata": """echo '{"note": "tried"}' > __metadata__.json""",
    "tie": "ln -s embed.weight.bin head.weight.bin",
    "cast": "stfs cast . F16 'layers.*'",
}


def contents(folder):
    return {name: (folder / name).read_bytes() for name in files.names(folder) if name[0] != "."}


@pytest.fixture
def live(mnt):
    return mnt / ".as/model/model.safetensors"


@pytest.mark.parametrize("sharded", [False, True])
@pytest.mark.parametrize("edit", EDITS)
def test_its_bytes_are_what_the_commit_writes(stfs, folder, model, sharded, edit):
    if sharded:
        mnt = stfs.mount(shards.write(folder, shards.sample()))
    else:
        mnt = stfs.mount(model.write(folder / "model.safetensors"))
    original = contents(folder)
    assert contents(mnt / ".as/model") == original
    mnt.sh(EDITS[edit])
    preview = contents(mnt / ".as/model")
    assert (preview == original) == (edit == "none")
    assert contents(folder) == original
    mnt.commit("-oaccept=values")
    assert preview == contents(folder) == contents(mnt / ".as/model")


def test_a_shard_that_loses_its_tensors(stfs, folder):
    mnt = stfs.mount(shards.write(folder, shards.sample()))
    mnt.sh("rm layers.2.*")
    preview = contents(mnt / ".as/model")
    assert shards.load(mnt / ".as/model") == mnt.read()
    mnt.umount()
    assert preview == contents(folder)


@pytest.mark.parametrize("options", [[], ["shard_size=40"]])
def test_it_follows_the_output(stfs, folder, tmp_path, options):
    shards.write(folder, shards.sample())
    (folder / "config.json").write_text("{}")
    mnt = stfs.mount(folder, f"output={tmp_path}/out", *options)
    mnt.sh("rm norm.*")
    preview = contents(mnt / ".as/model")
    mnt.umount()
    assert preview == contents(tmp_path / "out")


def test_a_model_folder_brings_its_other_files(stfs, folder, source):
    (folder / "config.json").write_text('{"n_layer": 2}')
    (folder / "tokenizer.json").write_text("{}")
    mnt = stfs.mount(source)
    mnt.sh("rm step.*")
    assert files.names(mnt / ".as/model") == ["config.json", "model.safetensors", "tokenizer.json"]
    assert (mnt / ".as/model/config.json").read_text() == '{"n_layer": 2}'


def test_the_subfolders_that_loaders_read_come_along(stfs, folder, source, tmp_path):
    stfs.sh(
        "echo [] >modules.json; mkdir -p 1_Pooling 2_Dense/inner logs;"
        "echo p >1_Pooling/config.json;"
        "echo d >2_Dense/inner/model.safetensors; ln -s .. 2_Dense/up; echo l >logs/run;"
        "ln -s gone 2_Dense/dangling; mkdir 3_mnt",
        cwd=folder,
    )
    mnt = stfs.mount(folder, f"output={tmp_path / 'out'},carry=logs", at=folder / "3_mnt")

    def check(model):
        assert files.names(model) == [
            "1_Pooling",
            "2_Dense",
            "logs",
            "model.safetensors",
            "modules.json",
        ]
        assert (model / "1_Pooling/config.json").read_text() == "p\n"
        assert (model / "2_Dense/inner/model.safetensors").read_text() == "d\n"
        assert files.names(model / "2_Dense") == ["inner"]
        assert not any(path.is_symlink() for path in model.rglob("*"))

    check(mnt / ".as/model")
    mnt.umount()
    check(tmp_path / "out")


def test_any_other_folder_keeps_its_files_to_itself(stfs, folder, source):
    (folder / "letter.txt").write_text("private")
    assert files.names(stfs.mount(source) / ".as/model") == ["model.safetensors"]


def test_safe_open_loads_the_edit(mnt, model, live):
    mnt.sh("seq 4 > .as/txt/layers.0.bias.txt; rm step.*")
    with safe_open(live, framework="numpy") as file:
        assert set(file.keys()) == set(model.tensors) - {"step"}
        assert file.get_tensor("layers.0.bias").tolist() == [1, 2, 3, 4]


@pytest.mark.parallel
def test_parallel_mappings_agree_with_the_commit(stfs, folder):
    model = Model({f"w{i}": Tensor.random("F32", [MIB // 4 + i]) for i in range(6)})
    source = model.write(folder / "model.safetensors")
    mnt = stfs.mount(source)
    files.write_at(mnt / "w1.bin", 70000, b"edit")
    mnt.sh("rm w0.*; stfs cast . BF16 w2 w4")
    live = mnt / ".as/model/model.safetensors"
    piece = live.stat().st_size // 16 + 1

    def map_piece(index):
        with open(live, "rb") as file, open(folder.parent / f"piece{index}", "w+b") as copy:
            with mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as mapping:
                # A write, unlike a slice, lets other threads run during its page faults.
                copy.write(memoryview(mapping)[index * piece : (index + 1) * piece])
            copy.seek(0)
            return copy.read()

    with ThreadPoolExecutor(8) as pool:
        mapped = b"".join(pool.map(map_piece, range(16)))
    mnt.umount("-oaccept=values")
    assert mapped == source.read_bytes()


LATER = {
    "overwrite": "head -c 2097152 /dev/zero | dd of=b.bin conv=notrunc status=none",
    "remove": "rm a.*",
    "cast": "stfs cast . BF16",
    "discard": "stfs discard .",
    "commit": "rm a.*; stfs commit . 2>&1",
}


@pytest.mark.parametrize("edited_before", [False, True])
@pytest.mark.parametrize("edit", LATER)
def test_an_open_reader_gets_the_old_content_or_an_error(stfs, folder, edit, edited_before):
    model = Model({name: Tensor.random("F32", [MIB // 2], name) for name in "ab"})
    mnt = stfs.mount(model.write(folder / "model.safetensors"))
    if edited_before:
        files.write_at(mnt / "b.bin", MIB, b"first edit")
    live = mnt / ".as/model/model.safetensors"
    old = live.read_bytes()
    with open(live, "rb", buffering=0) as reader:
        mnt.sh(LATER[edit])
        os.posix_fadvise(reader.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        assert reference.load(live) == mnt.read()
        for offset in range(0, len(old), MIB // 2):
            with contextlib.suppress(OSError):
                assert os.pread(reader.fileno(), MIB // 2, offset) == old[offset:][: MIB // 2]


@pytest.mark.parametrize(
    ("damage", "named"),
    [("truncate -s 3 step.bin", "step.bin"), ("echo 1 > .as/txt/layers.0.bias.txt", "bias.txt")],
)
def test_a_problem_makes_opening_fail(stfs, mnt, model, live, damage, named):
    assert reference.load(live) == model
    mnt.sh(damage)
    with pytest.raises(OSError, match="Errno") as refusal:
        live.read_bytes()
    assert refusal.value.errno != errno.ENOTCONN
    assert named in "".join(mnt.problems())
    stfs.run("discard", mnt)
    assert reference.load(live) == model
