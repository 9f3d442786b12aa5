"""`stfs unpack` and `stfs pack`, for machines without FUSE."""

import os

import pytest

from support import files, layout, reference, shards
from support.models import MIB, Model, Tensor, read_header, write_raw

ODD_NAMES = ["", ".hidden", "a/b", "100%", "line\nbreak", "x" * 300, "w", "w.bin", "a..b", "ü"]


@pytest.fixture
def work(tmp_path):
    return tmp_path / "work"


@pytest.fixture
def output(tmp_path):
    return tmp_path / "packed.safetensors"


@pytest.mark.root
def test_without_the_device_a_mount_points_to_unpack_and_pack(stfs, source, model, work, output):
    script = """
        mount -t tmpfs none /dev
        stfs "$1" "$2" -f || echo "exit $?"
        stfs unpack "$1" "$3"
        stfs pack "$3" "$4"
    """
    hidden = 'unshare --mount --propagation private bash -ec "$1" bash "${@:2}"'
    result = stfs.sh(hidden, script, source, stfs.mountpoint(), work, output)
    assert result.stdout == "exit 4\n"
    assert "no /dev/fuse" in result.stderr
    assert "`stfs unpack` and `stfs pack`" in result.stderr
    assert reference.load(output) == model


@pytest.mark.parametrize("options", [[], ["tree"]], ids=["flat", "tree"])
def test_unpack_equals_the_mount_and_pack_restores_it(stfs, folder, model, work, output, options):
    for name in ODD_NAMES:
        model[name] = Tensor.random("F16", [3], seed=name)
    model["empty"] = Tensor("F32", [0, 3], b"")
    model.metadata |= {"lm_head.weight": "embed.weight", "config": '{"a": 1}\n', "": ""}
    source = model.write(folder / "m.safetensors")
    flags = [f"-o{option}" for option in options]

    stfs.run("unpack", source, work, *flags)
    stfs.sh('diff -r --no-dereference "$1" "$2"', stfs.mount(source, *options), work)
    stfs.run("pack", work, output, *flags)
    assert reference.load(output) == model
    assert list(read_header(output)[0]["__metadata__"]) == list(model.metadata)


def test_extra_fields_and_unknown_dtypes_survive(stfs, folder, work, output):
    header = {"w": {"dtype": "F3_NEW", "shape": [8], "data_offsets": [0, 3], "note": [1]}}
    stfs.run("unpack", write_raw(folder / "m.safetensors", header, b"abc"), work)
    stfs.run("pack", work, output)
    assert read_header(output)[0] == header
    assert output.read_bytes().endswith(b"abc")


def test_a_mistyped_dtype_is_not_packed(stfs, source, work, output):
    stfs.run("unpack", source, work)
    (work / "step.json").write_text(layout.entry_text("I46", []))
    assert '"I46" is not a dtype' in stfs.run("pack", work, output, code=5).output


def test_sharded_model_is_unpacked_edited_and_resharded(stfs, sharded, parts, work, tmp_path):
    stfs.run("unpack", sharded, work)
    stfs.sh("rm norm.*", cwd=work)
    stfs.run("pack", work, tmp_path / "out", "-o", "shard_size=48")
    model = shards.merged(parts)
    del model["norm.weight"]
    assert shards.load(tmp_path / "out") == model
    assert len(shards.load_parts(tmp_path / "out")) == 2


def test_keys_of_single_shards_survive(stfs, folder, parts, work, output):
    parts[shards.name(2)].metadata["own"] = "x"
    stfs.run("unpack", shards.write(folder, parts), work)
    stfs.run("pack", work, output)
    assert reference.load(output).metadata == {"format": "pt", "own": "x"}


def test_pack_builds_a_model_from_typed_files(stfs, work, output, tmp_path):
    work.mkdir()
    (tmp_path / "elsewhere").write_bytes(b"1234")
    (work / "w.bin").symlink_to(tmp_path / "elsewhere")
    (work / "w.json").write_bytes(b'\xef\xbb\xbf{\r\n "shape": [2], "dtype": "bfloat16"\r\n}')
    (work / "tied.bin").symlink_to("w.bin")
    (work / "notes.txt").write_text("mine")
    names = files.names(work)
    assert "notes.txt is no part of the model" in stfs.run("pack", work, output).output
    assert reference.load(output) == Model({"w": Tensor("BF16", [2], b"1234")}, {"tied": "w"})
    assert files.names(work) == names


def test_pack_tells_of_a_tie_that_has_lost_its_symlink(stfs, folder, model, work, tmp_path):
    model.metadata["head"] = "embed.weight"
    stfs.run("unpack", model.write(folder / "m.safetensors"), work)
    assert "tie" not in stfs.run("pack", work, tmp_path / "a.safetensors").output
    stfs.sh("rm head.*", cwd=work)
    assert "remove that entry" in stfs.run("pack", work, tmp_path / "b.safetensors").output
    assert reference.load(tmp_path / "b.safetensors") == model


def test_pack_needs_less_memory_than_a_tensor(stfs, work, output):
    work.mkdir()
    (work / "w.json").write_text(layout.entry_text("U8", [256 * MIB]))
    (work / "w.bin").touch()
    files.write_at(work / "w.bin", 256 * MIB - 4, b"last")
    peak = stfs.sh('command time -f %M stfs pack "$1" "$2"', work, output).stderr.split()[-1]
    assert int(peak) * 1024 < 64 * MIB
    assert reference.read_range(output, "w", 256 * MIB - 5, 256 * MIB) == b"\0last"


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("truncate -s 7 step.bin", "step.bin"),
        ("rm step.json", "step.json"),
        ("rm step.bin", "step.bin"),
        ("echo { > step.json", "step.json"),
        ("echo [] > __metadata__.json", "__metadata__.json"),
        ("ln -s gone.bin tie.bin", "tie.bin"),
        ("mkdir sub; mv step.* sub", "-o tree"),
        ("mkfifo pipe.bin", "not a regular file"),
        ("touch .stfs-unpacking", "unpack it again"),
        ("rm ./*", "holds no"),
    ],
)
def test_pack_refuses_problems_and_writes_nothing(stfs, source, work, tmp_path, script, words):
    stfs.run("unpack", source, work)
    stfs.sh(script, cwd=work)
    before = files.names(tmp_path)
    assert words in stfs.run("pack", work, tmp_path / "out.safetensors", code=(3, 5)).output
    assert files.names(tmp_path) == before


def test_neither_command_overwrites(stfs, source, work):
    stfs.run("unpack", source, work)
    before, untouched = shards.identities(work), files.identity(source)
    assert "not empty" in stfs.run("unpack", source, work, code=5).output
    assert "exists" in stfs.run("pack", work, source, code=5).output
    assert shards.changed_since(before, work) == set()
    assert files.identity(source) == untouched


def test_incomplete_model_is_unpacked_only_with_repair(stfs, source, model, work):
    os.truncate(source, source.stat().st_size - 1)
    assert "truncated" in stfs.run("unpack", source, work, code=3).output
    assert not work.exists()
    assert "lost: embed.weight" in stfs.run("unpack", source, work, "-o", "repair").output
    del model["embed.weight"]
    assert layout.read_model(work) == model
