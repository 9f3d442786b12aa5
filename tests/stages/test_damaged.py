"""A stage that has been damaged: every edit that can be is saved, and the rest is named."""

import os
import random
import re
import shlex
import shutil

import pytest

from stages import frozen
from support import files, reference, shards
from support.models import Model, Tensor

SEEDS = range(int(os.environ.get("STFS_DAMAGE_SEEDS", 3)))
DAMAGES_PER_SEED = 20
NAMES = [f"t{number}" for number in range(8)]
SIZE = 3 * 4096


@pytest.fixture
def model():
    return Model({name: Tensor.random("U8", [SIZE], seed=name) for name in NAMES})


@pytest.fixture
def stage(source):
    return files.stage_of(source)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def spoil(stage, word):
    """Changes a byte of the first line that has `word`."""
    journal = stage / "journal"
    journal.write_bytes(journal.read_bytes().replace(word, word[:-1] + b"?", 1))


def append(stage, record):
    with open(stage / "journal", "a") as journal:
        print(frozen.line_of(record), file=journal)


def follow_advice(stfs, refusal, output, code=1):
    """Runs the command that a refusal names, which must leave the model's folder as it is."""
    advice = re.search(r"`stfs (commit --force .*?)`", refusal)[1]
    before = contents(stfs.root / "models")
    result = stfs.run(*shlex.split(advice.replace("PATH", str(output))), code=code)
    assert contents(stfs.root / "models") == before
    return result


class Editor:
    """Edits one tensor at a time, and notes its versions and its ranges of the journal."""

    def __init__(self, mnt, model, journal, generator):
        self.mnt, self.journal, self.random = mnt, journal, generator
        self.names = {name: name for name in NAMES}
        self.versions = {name: [model[name].data] for name in NAMES}
        self.ranges = []

    def patch(self, name, data):
        with open(self.mnt / f"{name}.bin", "r+b", 0) as file:
            for _ in range(self.random.choice([1, 3])):
                offset, patch = self.random.randrange(SIZE - 9), self.random.randbytes(9)
                os.pwrite(file.fileno(), patch, offset)
                data = data[:offset] + patch + data[offset + 9 :]
                if self.random.random() < 0.5:
                    os.fsync(file.fileno())
        return name, data

    def rewrite(self, name, data):
        data = self.random.randbytes(SIZE)
        (self.mnt / f"{name}.bin").write_bytes(data)
        return name, data

    def reverse(self, name, data):
        self.mnt.stfs.run("set", self.mnt, name, f"{name}@::-1")
        return name, data[::-1]

    def rename(self, name, data):
        for ending in (".bin", ".json"):
            os.rename(self.mnt / f"{name}{ending}", self.mnt / f"{name}x{ending}")
        return f"{name}x", data

    def edit(self):
        key = self.random.choice(NAMES)
        start = self.journal.stat().st_size if self.journal.exists() else 0
        edit = self.random.choice([self.patch, self.patch, self.rewrite, self.reverse, self.rename])
        self.names[key], data = edit(self.names[key], self.versions[key][-1])
        self.versions[key].append(data)
        self.mnt.status()
        self.ranges.append((key, start, self.journal.stat().st_size))

    def spared_by(self, start, end):
        """A damaged newline takes the next line along."""
        return set(NAMES) - {
            key for key, first, last in self.ranges if first <= end and start < last
        }


def damage(generator, text):
    """Returns the journal with a stretch flipped, zeroed or overwritten, and where that lies."""
    head = text.index(b"\n", text.index(b" source ", text.index(b" model ") + 9)) + 1
    size = generator.choice([1, 1, 1, 30, 200, 512])
    start = generator.randrange(head, len(text) - size - 1)
    # The space after a checksum means nothing.
    start += size == 1 and text[start - 9] == ord("\n")
    filler = generator.choice([bytes(size), generator.randbytes(size), b"\n" * size])
    if filler == text[start : start + size]:
        filler = b"\xff" * size
    return text[:start] + filler + text[start + size :], start, start + size


@pytest.mark.parametrize("seed", SEEDS)
def test_random_damage(stfs, mnt, model, source, stage, seed):
    generator = random.Random(seed)
    editor = Editor(mnt, model, stage / "journal", generator)
    for _ in range(16):
        editor.edit()
    mnt.crash()
    whole = editor.journal.read_bytes()
    for number in range(DAMAGES_PER_SEED):
        text, start, end = damage(generator, whole)
        print(f"bytes {start} to {end} of", whole.decode(), sep="\n")
        editor.journal.write_bytes(text)
        output = stfs.root / f"{number}.safetensors"
        refusal = stfs.run("commit", source, code=5).stderr
        assert editor.journal.read_bytes() == text
        said = follow_advice(stfs, refusal, output).stderr
        first, last = map(int, re.search(r"lost: whatever bytes (\d+) to (\d+)", said).groups())
        assert first <= end
        assert start < last
        saved = reference.load(output).tensors
        for key in editor.spared_by(start, end):
            assert saved[editor.names[key]].data == editor.versions[key][-1], said
        # No tensor is gone or half written, and none is doubled without a word.
        assert {name[:2] for name in saved} == set(NAMES), said
        assert len(saved) == len(NAMES) + said.count("perhaps a rename"), said
        for name, tensor in saved.items():
            assert tensor.data in editor.versions[name[:2]], said


@pytest.fixture
def edited(mnt, model):
    """Three edits, each a step, and a crash."""
    result = model.copy()
    for name in ("t0", "t1", "t2"):
        files.write_at(mnt / f"{name}.bin", 5000, b"edit")
        result.patch(name, 5000, b"edit")
        mnt.status()
    mnt.crash()
    return result


def test_file_whose_record_is_lost_is_named(stfs, model, source, stage, edited):
    spoil(stage, b"tensor 0 0 t1")
    output = stfs.root / "saved.safetensors"
    result = follow_advice(stfs, stfs.refusal(source).message, output)
    assert "lost: the edits of t1.bin" in result.stderr
    edited["t1"] = model["t1"]
    assert reference.load(output) == edited
    stfs.run("commit", "--force", source, code=5)
    stfs.run("commit", source, "-o", f"output={stfs.root}/unforced.safetensors", code=5)
    assert reference.load(source) == model


def test_record_that_cannot_apply(stfs, source, stage, edited):
    append(stage, "change more move nothing.bin t3.bin")
    append(stage, "change more remove t4.bin")
    output = stfs.root / "saved.safetensors"
    assert "the edits of t3.bin" in follow_advice(stfs, stfs.refusal(source).message, output).stderr
    del edited["t4"]
    assert reference.load(output) == edited


def test_damage_that_costs_no_edit_exits_with_0(stfs, source, stage, edited):
    append(stage, "change travel redo")
    follow_advice(stfs, stfs.refusal(source).message, stfs.root / "saved.safetensors", code=0)
    assert reference.load(stfs.root / "saved.safetensors") == edited


@pytest.mark.parametrize(
    "record", ["quantise", "bytes 99 wavelet 0 0", "change more set x 1 0 420 7 colour=red"]
)
@pytest.mark.usefixtures("edited")
def test_newer_stage_is_never_taken_in_part(stfs, source, stage, record):
    append(stage, record)
    output, before = stfs.root / "saved.safetensors", contents(stage)
    assert "--force" not in stfs.refusal(source).message
    assert contents(stage) == before
    spoil(stage, b"tensor 0 0 t1")
    assert "newer" in stfs.run("commit", "--force", source, "-o", f"output={output}", code=5).stderr
    assert not output.exists()


@pytest.mark.parametrize("word", [b"stfs-stage", b"model source", b"\n"])
@pytest.mark.usefixtures("edited")
def test_stage_without_its_head_is_refused_and_kept(stfs, source, stage, word):
    append(stage, "synced")
    spoil(stage, word)
    output, before = stfs.root / "saved.safetensors", contents(stage)
    result = stfs.run("commit", "--force", source, "-o", f"output={output}", code=5)
    assert "stfs discard" in result.stderr
    assert contents(stage) == before
    assert not output.exists()


def test_edits_for_an_output_keep_their_companions_and_scratch_files(stfs, folder):
    (folder / "src").mkdir()
    source = shards.write(folder / "src", shards.sample()).parent
    (source / "vocab.txt").write_text("old")
    mnt = stfs.mount(source, f"output={folder}/first")
    mnt.sh("""
        rm norm.weight.*; rm embed.weight.*
        echo new > .as/model/README.md; echo new > .as/model/vocab.txt
        echo mine > notes; echo unfinished > new.bin
    """)
    mnt.crash()
    stage = files.stage_of(folder / "first")
    spoil(stage, b"remove norm.weight.bin")
    (stage / "data-2").unlink()
    output = stfs.root / "second"
    said = follow_advice(
        stfs, stfs.refusal(source, f"output={folder}/first").message, output
    ).stderr
    assert "norm.weight.bi?" in said
    assert "the edits of .as/model/vocab.txt" in said
    assert shards.load(output).tensors.keys() == shards.load(source).tensors.keys() - {
        "embed.weight"
    }
    assert [(output / name).read_text() for name in ("README.md", "vocab.txt")] == ["new\n", "old"]
    kept = {path.name: path.read_text() for path in files.unsaved_of(output).iterdir()}
    assert kept == {"notes": "mine\n", "new.bin~": "unfinished\n"}


@pytest.mark.parametrize("first", ["first.safetensors", "first"])
def test_edits_of_an_output_apply_to_that(stfs, folder, model, source, first):
    option = f"output={folder / first}"
    mnt = stfs.mount(source, option)
    mnt.sh("rm t0.*; stfs commit . 2>&1; rm t1.bin t2.bin")
    mnt.crash()
    spoil(files.stage_of(folder / first), b"remove t1.bin")
    output = stfs.root / "second.safetensors"
    follow_advice(stfs, stfs.refusal(source, option).message, output)
    del model["t0"], model["t2"]
    assert reference.load(output) == model


@pytest.mark.parametrize("size", [None, 100, 2 * SIZE], ids=["missing", "short", "long"])
def test_wrong_data_file_is_a_problem_until_it_is_put_back(stfs, source, stage, edited, size):
    data, aside = stage / "data-2", stfs.root / "aside"
    shutil.copy(data, aside)
    data.unlink() if size is None else os.truncate(data, size)
    before = contents(stage)
    mnt = stfs.mount(source)
    os.utime(mnt / "t1.bin")
    (problem,) = mnt.problems()
    assert re.match(r"t1.bin: .* lost.*/data-2", problem)
    with pytest.raises(OSError, match="Input/output error"):
        (mnt / "t1.bin").read_bytes()
    assert mnt.end_by("fusermount3") == 5
    assert contents(stage).get(data) == before.get(data)
    shutil.copy(aside, data)
    stfs.run("commit", source)
    assert reference.load(source) == edited


def test_other_edits_outlast_a_missing_data_file(stfs, model, source, stage, edited):
    (stage / "data-2").unlink()
    assert "t1.bin" in stfs.run("commit", source, code=5).output
    stfs.run("discard", source, "t1")
    stfs.run("commit", source)
    edited["t1"] = model["t1"]
    assert reference.load(source) == edited


@pytest.mark.parametrize("is_damaged", [False, True])
def test_other_edits_outlast_a_missing_merge_input(stfs, folder, is_damaged):
    ones = Model({name: Tensor("F32", [1], b"\0\0\x80\x3f") for name in "abc"})
    source, output = ones.write(folder / "model.safetensors"), stfs.root / "saved.safetensors"
    other = Model({"a": Tensor("F32", [1], bytes(4))}).write(stfs.root / "other.safetensors")
    stfs.run("merge", source, other, "--only", "a")
    stfs.run("rename", source, "b", "d")
    stage = files.stage_of(source)
    (borrowed,) = stage.glob("borrowed-*")
    borrowed.unlink()
    if is_damaged:
        spoil(stage, b"synced")
        said = follow_advice(stfs, stfs.refusal(source).message, output).stderr
        assert "the edits of a.bin" in said
    else:
        assert "other.safetensors" in stfs.run("commit", source, code=5).output
        stfs.run("discard", source, "a")
        stfs.run("commit", source, "-o", f"output={output}")
    ones.rename("b", "d")
    assert reference.load(output) == ones
