"""PyTorch checkpoints that are built opcode by opcode, so these tests need no torch."""

import json
import pickle
import random
import struct
import zipfile

import ml_dtypes
import numpy as np
import pytest

from support import corpus, files, pipelines, reference

FLOATS = struct.pack("<6f", 0, 1, 2, 3, 4, 5)
TRANSPOSED = struct.pack("<6f", 0, 3, 1, 4, 2, 5)


def plain(value):
    """The opcodes of a number, a string, or a tuple of them."""
    if isinstance(value, tuple):
        return b"(" + b"".join(map(plain, value)) + b"t"
    if isinstance(value, str):
        data = value.encode(errors="surrogatepass")
        return b"X" + struct.pack("<I", len(data)) + data
    return pickle.dumps(value, protocol=2)[2:-1]


def call(name, *arguments):
    return "c{}\n{}\n(".format(*name.rsplit(".", 1)).encode() + b"".join(arguments) + b"tR"


def mapping(members):
    return b"}(" + b"".join(plain(key) + value for key, value in members.items()) + b"u"


def tensor(shape=(6,), strides=(1,), offset=0, key="0", kind="torch\nFloatStorage", part=b""):
    storage = b"(" + plain("storage") + f"c{kind}\n".encode() + plain(key) + plain("cuda:3")
    storage += plain(6) + part + b"tQ"
    view = map(plain, (offset, shape, strides, False, None))
    return call("torch._utils._rebuild_tensor_v2", storage, *view)


def module(parameters=(), children=(), **attributes):
    parts = {"_parameters": dict(parameters), "_buffers": {}, "_modules": dict(children)}
    state = {name: mapping(part) for name, part in parts.items()} | attributes
    return call("my.Net") + mapping(state) + b"b"


def array(values, protocol=2):
    return pickle.dumps(values, protocol)[2:-1]


def write(path, opcodes, records=(), compression=zipfile.ZIP_STORED):
    records = {"data.pkl": b"\x80\x02" + opcodes + b".", "data/0": FLOATS, **dict(records)}
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, data in records.items():
            archive.writestr(f"archive/{name}", data)
    return path


def write_legacy(path, opcodes):
    head = b"".join(pickle.dumps(part, 2) for part in (0x1950A86A20F9469CFC6C, 1001, {}))
    path.write_bytes(head + opcodes + b"." + pickle.dumps(["0"], 2) + struct.pack("<Q", 6) + FLOATS)
    return path


def contents(path):
    return {name: found.data for name, found in reference.load(path).tensors.items()}


@pytest.fixture
def path(folder):
    return folder / "model.pt"


@pytest.fixture
def output(tmp_path):
    return tmp_path / "out.safetensors"


@pytest.fixture
def checkpoint(path):
    state = {"w": tensor(), "t": tensor((3, 2), (1, 3)), "tied": tensor()}
    ema = {"w": tensor(), "t": tensor((3, 2), (2, 1)), "tied": tensor()}
    return write(path, mapping({"state_dict": mapping(state), "ema": mapping(ema)}))


@pytest.mark.parametrize("public", corpus.files("torch", "*.pt"))
def test_public_checkpoint_converts(stfs, public, output):
    stfs.run("convert", public, output)
    assert contents(output)
    stfs.run("diff", public, output)


@pytest.mark.parametrize("options", [(), ("repair",), ("rw", "backup")])
def test_without_an_output_nothing_is_written(stfs, checkpoint, folder, options):
    before = checkpoint.read_bytes()
    mnt = stfs.mount(checkpoint, *options)
    assert "PyTorch checkpoint" in mnt.log
    assert "read-only" in mnt.log
    with pytest.raises(OSError, match="Read-only"):
        (mnt / "w.bin").unlink()
    mnt.umount()
    assert checkpoint.read_bytes() == before
    assert files.names(folder) == [checkpoint.name]


def test_views(stfs, checkpoint):
    mnt = stfs.mount(checkpoint)
    assert (mnt / "tied.bin").readlink().name == "w.bin"
    assert files.read_at(mnt / "t.bin", 3, 14) == TRANSPOSED[3:17]
    assert list(map(float, (mnt / ".as/txt/t.txt").read_text().split())) == [0, 3, 1, 4, 2, 5]
    assert (mnt / ".as/npy/t.npy").read_bytes().endswith(TRANSPOSED)
    assert json.loads((mnt / ".as/stats/t.json").read_text())["max"] == 5
    assert files.names(mnt / ".as/model") == ["model.safetensors"]
    assert contents(mnt / ".as/model/model.safetensors") == {"w": FLOATS, "t": TRANSPOSED}
    whole, view = map(json.loads, (mnt / ".as/tensors.jsonl").read_text().splitlines())
    assert files.read_at(checkpoint, whole["offset"], whole["bytes"]) == FLOATS
    assert view["offset"] is None


def test_check_diff_and_unpack(stfs, checkpoint, tmp_path, output):
    report = json.loads(stfs.run("check", "--json", "--values", checkpoint).stdout)
    assert (report["tensors"], report["problems"]) == (2, [])
    assert "ema.w, ema.t, ema.tied" in report["notices"][0]
    assert "6 tensors" in stfs.run("check", checkpoint, "-o", "key=,untie").stdout
    stfs.run("check", checkpoint, "-o", f"output={output}", code=2)
    stfs.run("unpack", checkpoint, tmp_path / "plain")
    stfs.run("pack", tmp_path / "plain", output)
    assert reference.load(output).metadata == {"format": "pt", "tied": "w"}
    stfs.run("diff", checkpoint, output)
    assert "changed" in stfs.run("diff", checkpoint, output, "-o", "key=ema", code=1).stdout


def test_staged_edits_resume_under_the_same_key_only(stfs, checkpoint, output):
    mnt = stfs.mount(checkpoint, f"output={output}")
    files.write_at(mnt / "t.bin", 0, b"edit")
    assert mnt.problems() == []
    mnt.crash()
    for option in ("key=ema", "untie"):
        assert "another -o key=" in stfs.refusal(checkpoint, f"output={output}", option).message
    mnt = stfs.mount(checkpoint, f"output={output}")
    mnt.commit()
    assert contents(output) == {"w": FLOATS, "t": b"edit" + TRANSPOSED[4:]}
    mnt.sh("rm t.*")
    mnt.umount()
    assert contents(output) == {"w": FLOATS}


def test_missing_key_lists_the_keys(stfs, checkpoint):
    assert "state_dict, ema" in stfs.run("check", checkpoint, "-o", "key=net", code=3).output


def test_nothing_is_run(stfs, path, output, tmp_path):
    command = call("os.system", plain(f"touch {tmp_path}/ran"))
    write(path, mapping({"before": tensor(), "hook": command, "after": tensor((2,))}))
    assert 'skipped os.system at "hook"' in stfs.run("convert", path, output).output
    assert contents(output) == {"before": FLOATS, "after": FLOATS[:8]}
    assert not (tmp_path / "ran").exists()


def test_modules_and_dict_subclasses_are_read(stfs, path, output):
    net = module({"w": tensor()}, {"head": module({"b": tensor((2,))})})
    bag = call("my.Bag") + plain("k") + tensor((3,)) + b"s"
    stfs.run("convert", write(path, mapping({"net": net, "bag": bag})), output)
    assert contents(output) == {"net.w": FLOATS, "net.head.b": FLOATS[:8], "bag.k": FLOATS[:12]}


@pytest.mark.parametrize("protocol", [2, 3, 5])
@pytest.mark.parametrize("order", ["C", "F"])
def test_any_range_of_a_numpy_array(stfs, path, protocol, order):
    chance = random.Random(0)
    data = chance.randbytes(120_000)
    values = np.frombuffer(data, ml_dtypes.bfloat16).reshape(200, 300).copy(order)
    mnt = stfs.mount(write(path, mapping({"w": array(values, protocol)})), "direct_io")
    assert (mnt / "w.bin").read_bytes() == data
    for _ in range(20):
        start, size = chance.randrange(len(data)), chance.randrange(1, 40_000)
        assert files.read_at(mnt / "w.bin", start, size) == data[start:][:size]


def test_tensors_in_an_unknown_object_are_lost(stfs, path, output):
    write(path, mapping({"ema": call("my.Average", tensor()), "step": tensor((1,))}))
    assert json.loads(stfs.run("check", "--json", path, code=1).stdout)["lost"] == ["ema"]
    assert "-o repair" in stfs.run("convert", path, output, code=3).output
    report = json.loads(stfs.run("diff", "--json", path, path, code=1).stdout)
    assert (report["identical"], report["unknown"]) == (False, ["ema"])
    assert "my.Average" in stfs.run("check", path, "-o", "key=step").stdout
    assert "lost: ema" in stfs.run("convert", path, output, "-o", "repair").output
    assert contents(output) == {"step": FLOATS[:4]}


def test_a_limit_inside_an_object_spares_the_plain_tensors(stfs, path):
    bag = call("my.Bag") + plain("k") + tensor() + b"2\x86" * 100 + b"s"
    write(path, mapping({"bag": bag, "w": tensor()}))
    assert "over the limit" in stfs.run("check", path, code=1).stdout


def test_objects_leave_the_fingerprint_and_the_names_of_the_first_release(stfs, path, output):
    objects = {"a": module({"b": tensor((2,)), "c": tensor()})}
    objects["n"] = b"cnumpy.core.numeric\n_frombuffer\n(C\2xy"
    objects["n"] += call("numpy.dtype", plain("u1")) + plain((3, "|")) + b"b"
    objects["n"] += plain((2,)) + plain("C") + b"tR"
    write_legacy(path, mapping(objects | {"a.b": tensor(), "tied": tensor()}))
    mnt = stfs.mount(path, f"output={output}")
    files.write_at(mnt / "a.b.bin", 0, b"edit")
    mnt.crash()
    (journal,) = stfs.root.rglob("journal")
    # This is the fingerprint without times that stfs 0.1.0 writes for the file.
    assert b" 8850476961952907040\n" in journal.read_bytes()
    stfs.mount(path, f"output={output}").umount()
    late = {"a.b~1": FLOATS[:8], "a.c": FLOATS, "n": b"xy"}
    assert contents(output) == {"a.b": b"edit" + FLOATS[4:], **late}
    assert reference.load(output).metadata == {"format": "pt", "tied": "a.b"}


@pytest.mark.parametrize("save", [write, write_legacy])
@pytest.mark.parametrize("tail", ["junk", "itself"])
def test_bytes_behind_the_checkpoint_are_lost(stfs, path, output, save, tail):
    whole = save(path, tensor()).read_bytes()
    path.write_bytes(whole + (whole if tail == "itself" else b"junk"))
    assert "at offset" in stfs.run("check", path, code=1).stdout
    assert "-o repair" in stfs.run("convert", path, output, code=3).output
    stfs.run("convert", path, output, "-o", "repair")
    assert contents(output) == {"tensor": FLOATS}


def test_joined_archives_of_two_sizes_are_named(stfs, path):
    first = write(path, tensor()).read_bytes()
    path.write_bytes(first + write(path, mapping({"w": tensor()})).read_bytes())
    assert "joined end to end" in stfs.run("check", path, code=3).output


@pytest.mark.parametrize(
    ("records", "code"),
    [
        ({"data/1": FLOATS}, 1),
        ({"weights.npy": FLOATS}, 1),
        ({"data.pkl": tensor() + b"." + tensor() + b"."}, 1),
        ({"version": b"3", ".format_version": b"1", "data/": b"", "data/.DS_Store": b"x"}, 0),
    ],
)
def test_every_entry_is_accounted_for(stfs, path, records, code):
    stfs.run("check", write(path, tensor(), records), code=code)


@pytest.mark.parametrize(
    ("keys", "options", "advice"),
    [
        (["params", "params_ema", "optimizer"], "", "; -o key=params or -o key=params_ema takes"),
        (["anything"], "", "; -o key=anything takes"),
        (["encoder", "decoder"], "", None),
        (["model"], "key=", None),
        (["model"], "key=model", None),
    ],
)
def test_wrapper_key_is_suggested(stfs, path, output, keys, options, advice):
    write(path, mapping({key: mapping({"w": tensor()}) for key in keys}))
    said = stfs.run("convert", path, output, "-o", options).output
    assert advice in said if advice else "key=" not in said


@pytest.mark.parametrize("options", ["", "untie"])
def test_ties_are_told_of(stfs, checkpoint, output, options):
    said = stfs.run("convert", checkpoint, output, "-o", options).output
    assert ('("tied" is "w"); -o untie' in said) == (not options)


def test_wrong_checksum(stfs, path):
    write(path, mapping({"w": tensor()}))
    stfs.run("check", "--values", path)
    path.write_bytes(path.read_bytes().replace(FLOATS, TRANSPOSED))
    (problem,) = json.loads(stfs.run("check", "--json", "--values", path, code=1).stdout)[
        "problems"
    ]
    assert "checksum" in problem
    assert 'tensor "w"' in problem


@pytest.fixture
def corrupt(path):
    """Its tensor "w" has other bytes than were saved, and "v" is intact."""
    write(path, mapping({"w": tensor(), "v": tensor(key="1")}), {"data/1": bytes(24)})
    path.write_bytes(path.read_bytes().replace(FLOATS, TRANSPOSED))
    return path


@pytest.mark.parametrize("command", ["convert", "unpack"])
def test_a_wrong_checksum_is_not_copied(stfs, corrupt, tmp_path, command):
    assert 'holds tensor "w"' in stfs.run(command, corrupt, "out", code=3).stderr
    assert not (tmp_path / "out").exists()


def test_a_repair_leaves_out_what_has_a_wrong_checksum(stfs, corrupt, output):
    assert "lost: w" in stfs.run("convert", corrupt, output, "-o", "repair").stderr
    assert contents(output) == {"v": bytes(24)}


@pytest.mark.parametrize("writer", [write, write_legacy])
def test_a_merge_keeps_a_view_without_a_copy(stfs, path, output, writer):
    stfs.run("convert", write(path, mapping({"w": tensor((3, 2), (2, 1))})), output)
    writer(path, mapping({"w": tensor((3, 2), (1, 3))}))
    assert "copied" not in stfs.run("merge", output, path, "--weight=1").stderr
    path.unlink()
    stfs.run("commit", output)
    assert contents(output) == {"w": TRANSPOSED}


def test_a_wrong_checksum_is_not_merged(stfs, corrupt, output, tmp_path):
    intact = write(tmp_path / "intact.pt", mapping({"w": tensor()}))
    stfs.run("convert", intact, output)
    refusal = stfs.run("merge", output, corrupt, code=3).stderr
    assert "checksum" in refusal
    assert "`stfs check --values`" in refusal


def test_a_wrong_checksum_holds_an_output_while_its_bytes_are_used(stfs, corrupt, output):
    mnt = stfs.mount(corrupt, f"output={output}")
    stfs.run("set", mnt, "part", "w@:2")
    mnt.sh("rm w.*")
    assert 'holds tensor "w"' in mnt.commit(code=5).output
    mnt.sh("rm part.*")
    mnt.umount()
    assert contents(output) == {"v": bytes(24)}


def test_a_wrong_checksum_is_not_read_out_of_a_mount(stfs, corrupt, output, tmp_path):
    mnt = stfs.mount(corrupt, f"output={output}")
    target = write(tmp_path / "intact.pt", mapping({"v": tensor()}))
    merge = ["merge", "-n", target, mnt, "-ooutput=merged"]
    for command in (["convert", mnt, "a"], ["convert", mnt, "b", "-orepair"], ["unpack", mnt, "c"]):
        assert 'holds tensor "w"' in stfs.run(*command, code=5).stderr
    assert 'holds tensor "w"' in stfs.run(*merge, code=3).stderr
    mnt.sh("rm w.*")
    stfs.run(*merge)
    stfs.run("convert", mnt, "a")


def test_only_the_checksums_of_the_model_count(stfs, path, output):
    parts = {"state_dict": mapping({"v": tensor(key="1")}), "optimizer": tensor()}
    write(path, mapping(parts), {"data/1": bytes(24)})
    path.write_bytes(path.read_bytes().replace(FLOATS, TRANSPOSED))
    stfs.run("convert", path, output)
    path.write_bytes(path.read_bytes().replace(b"cuda:3", b"cuda:2"))
    assert "data.pkl" in stfs.run("convert", path, "other", code=3).stderr


@pytest.mark.parametrize("options", [[], ["-ooutput=out"]])
def test_a_pipeline_gains_a_checkpoint_as_a_component(stfs, folder, tmp_path, options):
    mnt = stfs.mount(pipelines.write(folder))
    mnt.sh(
        """cd .as/model; mkdir new; sed -i 's/"flag": false/"new": ["a", "B"]/' model_index.json"""
    )
    added = write(tmp_path / "pytorch_model.bin", mapping({"w": tensor()}))
    (mnt / ".as/model/new" / added.name).write_bytes(added.read_bytes())
    assert "failed" not in mnt.commit(*options).output
    assert (mnt / "new/w.bin").read_bytes() == FLOATS
    stfs.run("cast", mnt, "F16", code=5)
    mnt.umount()
    saved = tmp_path / "out" if options else folder
    assert (saved / "new" / added.name).read_bytes() == added.read_bytes()
    assert not list(tmp_path.rglob("*.stfs"))


def test_cycle(stfs, path, output):
    write(path, b"}q\0(" + plain("self") + b"h\0" + plain("w") + tensor() + b"u")
    assert '"self" refers back' in stfs.run("convert", path, output).output
    assert contents(output) == {"w": FLOATS}


@pytest.mark.parametrize(
    "junk",
    [b"N" + b"2\x86" * 100, b"N" + b"\x85" * 200_000, call("a.B", b"N" + b"2\x86" * 1000)],
    ids=["doubling", "deep", "doubling in an object"],
)
def test_junk_does_not_stop_the_tensors(stfs, path, output, junk):
    stfs.run("convert", write(path, mapping({"junk": junk, "w": tensor()})), output)
    assert contents(output) == {"w": FLOATS}


@pytest.mark.parametrize(
    ("opcodes", "words"),
    [
        pytest.param(tensor() + b"2\x86" * 100, "limit of 100000 tensors", id="doubling"),
        pytest.param(
            b"(" + b"N" * 100_000 + tensor() + b"t" + b"2\x86" * 20, "multiply", id="padded"
        ),
        pytest.param(tensor() + b"\x85" * 200_000, "128 levels", id="deep"),
        pytest.param(b"Nr\xff\xff\xff\xff", "far beyond", id="memo"),
        pytest.param(b"]" * 3_000_000, "64 MiB", id="memory"),
        pytest.param(b"\x8d" + b"\xff" * 8, "truncated", id="long string"),
        pytest.param(b"R", "lacks its operands", id="empty stack"),
        pytest.param(b"h\x07", "never stored", id="unknown reference"),
        pytest.param(b"\xff", "0xff", id="unknown opcode"),
        pytest.param(call("my.Net", tensor()), "state_dict()", id="only an object"),
    ],
)
def test_hostile_pickle_is_refused_by_name(stfs, path, opcodes, words):
    assert words in stfs.run("check", write(path, opcodes), code=3).output


@pytest.mark.parametrize(
    "bad",
    [
        tensor((7,)),
        tensor(offset=1),
        tensor((2, 2), (5, 1)),
        tensor((3,), (2**62,)),
        tensor(offset=2**62),
        tensor(key="absent"),
    ],
    ids=["long", "offset", "stride", "stride overflows", "offset overflows", "no storage"],
)
def test_bounds_are_checked(stfs, path, output, bad):
    write(path, mapping({"bad": bad, "w": tensor()}))
    assert '"bad" reaches past' in stfs.refusal(path).message
    assert "lost: bad" in stfs.run("convert", path, output, "-o", "repair").output
    assert contents(output) == {"w": FLOATS}


@pytest.mark.parametrize(
    ("name", "bad"),
    [
        ("__metadata__", tensor()),
        ("nul\0", tensor()),
        ("\ud800", tensor()),
        ("backwards", tensor((2,), (-1,), 1)),
        ("huge", tensor((2**40, 2**40), (0, 0))),
    ],
    ids=["reserved", "nul", "surrogate", "negative stride", "size overflows"],
)
def test_unrepresentable_tensor_needs_repair(stfs, path, output, tmp_path, name, bad):
    write(path, mapping({name: bad, "w": tensor()}))
    assert "cannot be represented" in stfs.run("check", path, code=1).stdout
    assert "-o repair" in stfs.run("convert", path, output, code=3).output
    assert "-o repair" in stfs.run("unpack", path, tmp_path / "plain", code=3).output
    stfs.run("convert", path, output, "-o", "repair")
    assert contents(output) == {"w": FLOATS}


def test_names_that_collide_are_both_kept(stfs, path, output):
    write(path, mapping({"a.b": tensor(), "a": mapping({"b": tensor((2,))})}))
    assert '"a.b~1"' in stfs.run("convert", path, output).output
    assert contents(output) == {"a.b": FLOATS, "a.b~1": FLOATS[:8]}


def test_a_tie_does_not_take_the_format_key(stfs, path, output):
    stfs.run("convert", write(path, mapping({"w": tensor(), "format": tensor()})), output)
    assert contents(output) == {"w": FLOATS, "format": FLOATS}
    assert reference.load(output).metadata == {"format": "pt"}


def test_python_2_dict_of_a_storage_view(stfs, path, output):
    view = tensor((2,), offset=1, kind="torch.cuda\nFloatStorage", part=plain(("1", 2, 3)))
    write_legacy(path, call("collections.OrderedDict", b"]](U\1w" + view + b"ea"))
    stfs.run("convert", path, output)
    assert contents(output) == {"w": FLOATS[12:20]}


def test_truncated_downloads(stfs, path, output):
    opcodes = mapping({"head": tensor((2,)), "w": tensor()})
    path.write_bytes(write(path, opcodes).read_bytes()[:-30])
    assert "truncated" in stfs.refusal(path).message
    path.write_bytes(write_legacy(path, opcodes).read_bytes()[:-5])
    assert "5 bytes are missing" in stfs.refusal(path).message
    stfs.run("convert", path, output, "-o", "repair")
    assert contents(output) == {"head": FLOATS[:8]}


@pytest.mark.parametrize(
    ("how", "words"),
    [
        ({"compression": zipfile.ZIP_DEFLATED}, "compressed"),
        ({"records": {"constants.pkl": b""}}, "TorchScript"),
        ({"records": {"byteorder": b"middle"}}, "byteorder"),
    ],
)
def test_other_archives_are_named(stfs, path, how, words):
    assert words in stfs.refusal(write(path, tensor(), **how)).message


def test_wrong_ending_is_named_and_never_written(stfs, folder):
    path = write(folder / "model.safetensors", tensor())
    before = path.read_bytes()
    assert "is a PyTorch checkpoint" in stfs.run("check", folder, code=1).stdout
    mnt = stfs.mount(path, "repair")
    assert contents(mnt / ".as/model/model.safetensors") == {"tensor": FLOATS}
    mnt.umount()
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("name", "beside", "written"),
    [
        ("epoch=3.ckpt", [], "model.safetensors"),
        ("pytorch_model.bin", ["optimizer.pt", "training_args.bin"], "model.safetensors"),
        ("adapter_model.bin", [], "adapter_model.safetensors"),
        ("diffusion_pytorch_model.bin", [], "diffusion_pytorch_model.safetensors"),
    ],
)
def test_folder_with_a_checkpoint(stfs, folder, tmp_path, name, beside, written):
    write(folder / name, mapping({"w": tensor()}))
    for other in beside:
        write(folder / other, tensor())
    (folder / "config.json").write_text("{}")
    stfs.run("convert", folder, tmp_path / "out")
    assert set(files.names(tmp_path / "out")) == {"config.json", written}
    assert contents(tmp_path / "out" / written) == {"w": FLOATS}


def test_safetensors_in_a_folder_come_first(stfs, source, folder):
    write(folder / "pytorch_model.bin", tensor())
    assert json.loads(stfs.run("check", "--json", folder).stdout)["path"] == str(source)


def test_shards_get_new_names_and_a_fresh_index(stfs, folder, tmp_path):
    first, second = (f"pytorch_model-0000{n}-of-00002.bin" for n in (1, 2))
    write(folder / first, mapping({"a": tensor()}))
    write(folder / second, mapping({"b": tensor(), "tied": tensor()}))
    assert "index is missing" in stfs.refusal(folder).message
    index = {"metadata": {"old": 1}, "weight_map": {"a": first, "b": second, "tied": second}}
    (folder / "pytorch_model.bin.index.json").write_text(json.dumps(index))

    out = tmp_path / "out"
    stfs.run("convert", folder, out)
    names = [f"model-0000{n}-of-00002.safetensors" for n in (1, 2)]
    assert json.loads((out / "model.safetensors.index.json").read_text()) == {
        "metadata": {"total_parameters": 12, "total_size": 48},
        "weight_map": dict(zip("ab", names, strict=True)),
    }
    assert [contents(out / name) for name in names] == [{"a": FLOATS}, {"b": FLOATS}]
    stfs.run("diff", folder, out)
    mnt = stfs.mount(folder, "repair")
    assert "read-only" in mnt.log
    assert (mnt / "tied.bin").is_symlink()
    stfs.sh('diff -r "$1" "$2"', mnt / ".as/model", out)
    mnt.umount()
    (folder / first).unlink()
    assert f"{first} is missing" in stfs.refusal(folder).message
