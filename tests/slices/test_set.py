"""`stfs set`, and `cp` within a mount: both stage references."""

import json
import os
import random
import resource

import numpy as np
import pytest

from slices.judge import elements, random_selector, select, tensor_of
from support import files, history, reference
from support.models import DTYPE_BITS, KIB, MIB, Model, Tensor


@pytest.fixture
def model():
    layout = {f"h.{i}.{part}": ("BF16", [4, 6]) for i in range(3) for part in "qk"}
    layout |= {"wide": ("F32", [4, 6]), "step": ("I64", []), "odd": ("F4", [2, 3])}
    layout |= {"six": ("F6_E2M3", [4, 8]), "big": ("U8", [1024, 1024])}
    tensors = {name: Tensor.random(*entry, seed=name) for name, entry in layout.items()}
    return Model(tensors, {"h.9.q": "h.0.q"})


def joined(model, *parts, axis=0):
    named = [part.partition("@") for part in parts]
    values = [select(elements(model[name]), selector or "...") for name, _, selector in named]
    whole = np.concatenate(values, axis) if len(values) > 1 else values[0]
    return tensor_of(model[named[0][0]].dtype, whole)


def staged_bytes(source):
    return sum(file.stat().st_blocks * 512 for file in files.stage_of(source).iterdir())


@pytest.mark.parametrize("dtype", ["U8", "BF16", "F32", "C64", "F4"])
def test_random_joins_of_earlier_results_agree_with_numpy(stfs, folder, dtype):
    generator = random.Random(dtype)
    model = Model({name: Tensor.random(dtype, [4, 5, 6], seed=name) for name in "ab"})
    source = model.write(folder / "model.safetensors")
    mnt = stfs.mount(source)
    for _ in range(25):
        name, first = generator.choice("cdef"), generator.choice(sorted(model.tensors))
        part = f"{first}@{random_selector(generator, model[first].shape)}"
        shape = joined(model, part).shape
        if not shape or 0 in shape or np.prod(shape) > 5000:
            continue
        axis = generator.randrange(len(shape))
        others = [f"{part}@{':,' * axis}{term}" for term in ("::-1", "1:", "0:0", ":1")]
        parts = [part, *generator.sample(others, generator.randint(0, 3))]
        expected = joined(model, *parts, axis=axis)
        fits = np.prod(expected.shape) * DTYPE_BITS[dtype] % 8 == 0
        stfs.run("set", mnt, name, *parts, "--axis", str(axis), code=0 if fits else 2)
        if fits:
            model[name] = expected
            assert (mnt / f"{name}.bin").read_bytes() == expected.data, parts
    mnt.crash()
    stfs.run("commit", source)
    assert reference.load(source) == model


def test_a_template_sets_many_tensors_in_one_step_from_the_old_ones(stfs, mnt, source, model):
    arguments = ["{}.q", "{}.k@T", "{}.q@T", "--axis", "-1", "--except", "h.1.*"]
    assert "would set 2 tensors" in stfs.run("set", "-n", mnt, *arguments).stdout
    assert not mnt.status()["modified"]
    printed = stfs.run("set", "--fold", mnt, *arguments).stdout
    assert printed == "replaced  h.{0,2}.q: BF16 [6, 8]\nset 2 tensors\n"
    stfs.run("undo", mnt)
    assert not mnt.status()["modified"]
    stfs.run("redo", mnt)
    mnt.umount()
    for i in (0, 2):
        model[f"h.{i}.q"] = joined(model, f"h.{i}.k@T", f"h.{i}.q@T", axis=1)
    assert reference.load(source) == model


def test_a_tie_follows_its_tensor_until_it_is_set_itself(stfs, mnt, source, model):
    stfs.run("set", mnt, "{}.q", "{}.q@:2")
    assert (mnt / "h.9.q.bin").is_symlink()
    result = json.loads(stfs.run("set", "--json", mnt, "h.9.q", "h.9.q@0").stdout)
    assert result["set"] == [{"name": "h.9.q", "dtype": "BF16", "shape": [6], "outcome": "untied"}]
    mnt.umount()
    saved = reference.load(source)
    assert (saved["h.9.q"], saved.metadata) == (joined(model, "h.0.q@0"), {})


@pytest.mark.parametrize("options", [(), ("tree",)])
def test_operands_can_be_paths(stfs, source, model, options):
    mnt = stfs.mount(source, *options)
    stem = mnt.path / ("h/0/k" if options else "h.0.k")
    view = mnt.path / ".as/npy" / stem.relative_to(mnt.path)
    parts = [f"{stem}.json", f"{stem}.bin@:1", f"{view}@2:.npy", f"{stem}@:1,..."]
    stfs.run("set", mnt, f"{stem}2.bin", *parts)
    mnt.umount()
    expected = joined(model, "h.0.k", "h.0.k@:1", "h.0.k@2:", "h.0.k@:1")
    assert reference.load(source)["h.0.k2"] == expected


def test_on_a_source_it_says_how_to_save(stfs, source, model):
    result = stfs.run("set", source, "six", "six@1:,4:", "six@:1,:4")
    assert "stfs commit" in result.stderr
    stfs.run("set", source, "odd", "odd@0,:1", "odd@1")
    stfs.run("commit", source)
    model["six"] = joined(model, "six@1:,4:", "six@:1,:4")
    model["odd"] = joined(model, "odd@0,:1", "odd@1")
    assert reference.load(source) == model


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("new nothing@0", 'no tensor "nothing"'),
        ("{}.v {}.v@0", 'no tensor matches "{}.v"'),
        ("{}.v {}.q {}.v", 'no tensor "h.0.v"'),
        ("{}.v wide", "first PART needs it too"),
        ("new {}.q", "into NAME too"),
        ("new wide h.0.q", "dtypes must agree"),
        ("new wide wide@T", "differ only along axis 0"),
        ("new wide wide@0", "@5:6 keeps it"),
        ("new wide wide --axis 2", "no axis 2"),
        ("new wide --axis x", "not the number of an axis"),
        ("new step step", "no axis 0"),
        ("new odd@0", "do not fill whole bytes"),
        ("new six@T", "groups of four"),
        ("wide@0 wide@1", "must be a whole tensor"),
        ("__metadata__ wide", "cannot be named"),
        ("{}.q {}.q@0 --except nothing", "no tensor matches --except"),
    ],
)
def test_a_refusal_changes_nothing(stfs, source, arguments, cause):
    assert cause in stfs.run("set", source, *arguments.split(), code=2).stderr
    assert not files.stage_of(source).exists()


def test_splitting_and_fusing_again_is_no_change(stfs, mnt):
    stfs.run("set", mnt, "left", "big@:,:100@T")
    stfs.run("set", mnt, "big", "left@T", "big@:,100:", "--axis", "1")
    assert mnt.status()["modified"] == []


def test_cutting_one_tensor_again_and_again_stays_readable(stfs, mnt, model):
    """Nested, each cut would double the reads, and the 257th would be refused."""
    stfs.sh("for _ in {1..260}; do stfs set $1 big big@:,:5 big@:,6: --axis 1; done", mnt)
    assert (mnt / "big.bin").read_bytes() == joined(model, "big@:,:5+265:").data


def test_cp_and_cat_stage_references_that_stay_as_they_were(stfs, mnt, source, model):
    big = model["big"].data
    mnt.sh("printf abc | dd of=big.bin conv=notrunc status=none")
    mnt.sh("cp big.bin copy.bin; cp big.json copy.json; cat big.bin .as/bin/big@T.bin > two.bin")
    mnt.sh("""echo '{"dtype": "U8", "shape": [2048, 1024]}' > two.json""")
    assert staged_bytes(source) < 256 * KIB
    model.patch("big", 0, b"abc")
    model["copy"], model["two"] = model["big"].patched(5, b"x"), joined(model, "big", "big@T")
    mnt.sh("printf x | dd of=copy.bin bs=1 seek=5 conv=notrunc status=none")
    stfs.run("discard", mnt, "big")
    model["big"] = Tensor("U8", [1024, 1024], big)
    mnt.crash()
    stfs.run("commit", source)
    assert reference.load(source) == model


def test_random_range_copies_agree_with_a_real_file(stfs, mnt, model):
    generator, expected = random.Random(0), bytearray()
    with (mnt / "big.bin").open("rb") as big, (mnt / "mix").open("w+b", buffering=0) as mix:
        for number in range(150):
            at, to = generator.randrange(MIB), generator.randint(0, len(expected) + 100)
            size = os.copy_file_range(big.fileno(), mix.fileno(), 9 * KIB, at, to)
            assert size == min(9 * KIB, MIB - at)
            expected.extend(bytes(max(0, to - len(expected))))
            expected[to : to + size] = model["big"].data[at : at + size]
            if number % 2:
                os.pwrite(mix.fileno(), b"written", to)
                expected[to : to + 7] = b"written"
    assert (mnt / "mix").read_bytes() == expected
    assert not history.log(stfs, mnt)["steps"]


def test_a_copy_outlives_a_commit_and_the_file_that_it_came_from(mnt, model):
    mnt.sh("cp big.bin backup")
    with (mnt / "big.bin").open("rb") as old:
        mnt.sh("rm big.*")
        mnt.commit()
        with (mnt / "later").open("wb") as again:
            assert os.copy_file_range(old.fileno(), again.fileno(), MIB) == MIB
    assert (mnt / "backup").read_bytes() == (mnt / "later").read_bytes() == model["big"].data


def test_a_commit_in_place_reads_every_part_before_it_writes(stfs, source, model):
    mnt = stfs.mount(source, "inplace")
    stfs.run("set", mnt, "big", "big@512:+:512@T")
    mnt.sh("cp h.1.q.bin t; cp h.1.k.bin h.1.q.bin; mv t h.1.k.bin")
    stfs.run("set", mnt, "h.2.q", "h.2.k")
    stfs.run("set", mnt, "h.2.k", "h.2.k@::-1")
    mnt.umount()
    model["big"] = joined(model, "big@512:+:512@T")
    model["h.1.q"], model["h.1.k"] = model["h.1.k"], model["h.1.q"]
    model["h.2.q"], model["h.2.k"] = model["h.2.k"], joined(model, "h.2.k@::-1")
    assert reference.load(source) == model


def test_long_computed_tensors_are_written_whole_or_not_at_all(stfs, folder):
    """The second has columns that are too long to be read side by side."""
    model = Model(
        {"a": Tensor.random("U16", [2501, 2203]), "b": Tensor.random("F64", [1100001, 2])}
    )
    source = model.write(folder / "model.safetensors")
    mnt = stfs.mount(source)
    stfs.run("set", mnt, "{}", "{}@::-1@T")
    limits = resource.prlimit(mnt.daemon.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(mnt.daemon.pid, resource.RLIMIT_FSIZE, (3 * MIB, limits[1]))
    assert "too large" in mnt.commit(code=5).stderr
    assert reference.load(source) == model
    resource.prlimit(mnt.daemon.pid, resource.RLIMIT_FSIZE, limits)
    mnt.umount()
    assert reference.load(source) == Model({name: joined(model, f"{name}@::-1@T") for name in "ab"})


@pytest.mark.parametrize("options", [(), ("inplace",)])
def test_copies_beside_the_model_keep_the_old_values(stfs, folder, source, model, options):
    (folder / "config.json").write_text("{}" + " " * MIB)
    mnt = stfs.mount(folder, *options)
    mnt.sh("cp big.bin .as/model/big.old; cp big.bin backup; cp .as/model/config.json config")
    mnt.sh("printf abc | dd of=big.bin conv=notrunc status=none")
    mnt.commit()
    assert (folder / "big.old").read_bytes() == (mnt / "backup").read_bytes() == model["big"].data
    assert (mnt / "config").read_bytes() == (folder / "config.json").read_bytes()
    assert reference.load(source)["big"] == model["big"].patched(0, b"abc")


@pytest.mark.parametrize(
    ("name", "parts", "warns"),
    [
        ("wide", ["wide@:5"], True),
        ("wide", ["wide@:,:6@T@T"], True),
        ("wide", ["wide@:,:5"], False),
        ("wide", ["wide@::-1"], False),
        ("wide", ["wide@None"], False),
        ("wide", ["wide", "wide"], False),
        ("big", ["big@T"], False),
        ("h.0.q", ["h.0.k"], False),
        ("new", ["wide"], False),
    ],
)
def test_a_part_that_changes_nothing_is_warned_of(stfs, mnt, name, parts, warns):
    assert ("did not change" in stfs.run("set", mnt, name, *parts).stderr) == warns
