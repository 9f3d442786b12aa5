"""Edits of real GGUF files, judged by gguf-py and llama.cpp. STFS_CORPUS names their folder."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from support import gguf_files

from . import families, llama

gguf = pytest.importorskip("gguf")

CORPUS = Path(os.environ.get("STFS_CORPUS", "/nonexistent")) / "gguf"
TEMPLATE = "{% for m in messages %}é{{ m.content }}\n{% endfor %}"
IDS = [1, 300, 301, 40, 77]


def corpus_file(name, folder):
    if not (CORPUS / name).exists():
        pytest.skip("needs STFS_CORPUS")
    return Path(shutil.copyfile(CORPUS / name, folder / name))


def as_gguf_py_reads(path):
    reader = gguf.GGUFReader(path)
    keys = {
        name: (field.types, b"".join(part.tobytes() for part in field.parts))
        for name, field in reader.fields.items()
        if name not in ("GGUF.kv_count", gguf_files.PADDING_KEY)
    }
    tensors = [(t.name, t.tensor_type, list(t.shape), t.data.tobytes()) for t in reader.tensors]
    return keys, tensors


def set_template(stfs, source, *options):
    """All else must stay, in its order."""
    keys, tensors = as_gguf_py_reads(source)
    stfs.run("meta", source, f"tokenizer.chat_template={TEMPLATE}", "--commit", *options)
    new_keys, new_tensors = as_gguf_py_reads(source)
    assert new_keys.pop("tokenizer.chat_template")[1].endswith(TEMPLATE.encode())
    assert list(new_keys.items()) == list(keys.items())
    assert new_tensors == tensors


@pytest.mark.parametrize("name", ["bert-bge", "gpt-2", "llama-spm"])
def test_a_vocabulary_gives_the_same_tokens(stfs, folder, name):
    source = corpus_file(f"ggml-vocab-{name}.gguf", folder)
    texts = (CORPUS / f"{source.name}.inp").read_text().split("\n__ggml_vocab_test__\n")[:-1]
    lines = (CORPUS / f"{source.name}.out").read_text().splitlines()
    mnt = stfs.mount(source)
    gguf_files.edit_keys(mnt)
    assert mnt.is_unedited()
    mnt.umount()
    set_template(stfs, source)
    expected = [list(map(int, line.split())) for line in lines]
    assert llama.tokens(source, texts, parse_special=False) == expected


@pytest.fixture
def stories(folder):
    return corpus_file("stories260K.gguf", folder)


@pytest.mark.parametrize(
    ("kind", "options"), [(None, []), ("Q4_K_M", ["-oinplace"]), ("Q5_K_M", [])]
)
def test_a_model_gives_the_same_logits(stfs, folder, stories, kind, options):
    source = llama.quantize(stories, folder / "q.gguf", kind) if kind else stories
    before = llama.logits(source, IDS)
    set_template(stfs, source, *options)
    assert np.array_equal(llama.logits(source, IDS), before)
    mnt = stfs.mount(source)
    stfs.run("meta", mnt, "general.alignment=256", "llama.rope.freq_base=10000")
    assert np.array_equal(llama.logits(mnt / ".as/model" / source.name, IDS), before)


def test_split_sets_go_both_ways(stfs, folder, stories, tmp_path):
    before = llama.logits(stories, IDS)
    llama.run(
        "gguf-split", "--split-max-tensors", 47, "--no-tensor-first-split", stories, folder / "s"
    )
    first = folder / "s-00001-of-00003.gguf"
    stfs.run("convert", first, "joined.gguf")
    assert as_gguf_py_reads(tmp_path / "joined.gguf") == as_gguf_py_reads(stories)

    # The last file loses its only tensor, so every file counts anew.
    last = gguf.GGUFReader(folder / "s-00003-of-00003.gguf").tensors[0].name
    stfs.run("rm", first, last, "--commit", "-oaccept=config")
    stfs.run("set", first, last, f"{stories}::{last}", "--commit")
    assert np.array_equal(llama.logits(first, IDS), before)

    stfs.run("convert", stories, "set", "-oshard_size=500K")
    ours = tmp_path / "set/stories260K-00001-of-00003.gguf"
    assert np.array_equal(llama.logits(ours, IDS), before)
    llama.run("gguf-split", "--merge", ours, tmp_path / "merged.gguf")
    assert stfs.run("diff", stories, "merged.gguf", code=1).stdout.count("split.") == 3


def test_repeated_and_dropped_layers_run(stfs, folder, stories):
    source = llama.quantize(stories, folder / "q.gguf", "Q4_K_M")
    before = llama.logits(source, IDS)
    stfs.run("layers", source, "0:3+1:5", "--commit")
    assert not np.allclose(llama.logits(source, IDS), before, atol=0.01)
    stfs.run("layers", source, "--drop", "1:3", "--commit")
    assert np.array_equal(llama.logits(source, IDS), before)


@pytest.mark.parametrize("family", ["mixtral", "qwen3-moe", "qwen3.5-moe", "gemma4-moe", "gpt-oss"])
def test_experts_are_kept_as_they_are_before_a_conversion(stfs, folder, family):
    model = families.save(family, folder / "model")
    early, late = folder / "early.gguf", folder / "late.gguf"
    stfs.run("convert", model, late, "--dtype", "Q8_0")
    stfs.run("experts", late, "--keep", "3+0:2", "--commit")
    stfs.run("experts", model, "--keep", "3+0:2", "--commit")
    stfs.run("convert", model, early, "--dtype", "Q8_0")
    assert np.array_equal(llama.logits(late, families.IDS), llama.logits(early, families.IDS))
