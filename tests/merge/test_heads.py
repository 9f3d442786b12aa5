"""Merges into a model whose head is its embedding, and of models whose rows mean other things."""

import json

import numpy as np
import pytest

from support import merging
from support.merging import factors, held_by, noise, pair, save, save_peft, staged, wide, write_json

EMBED, HEAD = "model.embed_tokens.weight", "lm_head.weight"
OLD, NEW = noise(9, 6), noise(9, 6, seed=1)
DOWN, UP = factors("head", 9, 6)
CHANGE = wide(UP) @ wide(DOWN)
ON_EMBEDDING = {
    "model.embed_tokens.lora_embedding_A": UP.T,
    "model.embed_tokens.lora_embedding_B": DOWN.T,
}
ON_HEAD = pair("lm_head", DOWN, UP)
CLASS = {"architectures": ["LlamaForCausalLM"]}
TIED = CLASS | {"tie_word_embeddings": True}
# The tensors, the metadata and the config.
BASES = {
    "by its config": ({EMBED: OLD}, None, TIED),
    "by default": ({EMBED: OLD}, None, CLASS),
    "by its metadata": ({EMBED: OLD}, {HEAD: EMBED}, TIED),
    "the other way round": ({HEAD: OLD}, {EMBED: HEAD}, TIED),
    "stored twice": ({EMBED: OLD, HEAD: OLD}, None, TIED),
}
# The tensors, the config, and the embedding and the head that the adapter computes with.
ADAPTERS = {
    "saved embedding": ({EMBED: NEW}, {}, NEW, OLD),
    "saved head": ({HEAD: NEW}, {}, OLD, NEW),
    "both saved": ({EMBED: NEW, HEAD: NEW}, {}, NEW, NEW),
    "on the head": (ON_HEAD, {}, OLD, OLD + CHANGE),
    "on a new embedding": (
        ON_EMBEDDING | {"model.embed_tokens.base_layer.weight": NEW}, {}, NEW + CHANGE, NEW,
    ),
    "kept tied": (ON_EMBEDDING | ON_HEAD, {"ensure_weight_tying": True}, *[OLD + CHANGE] * 2),
}  # fmt: skip


def model(folder, tensors, metadata=None, config=TIED):
    write_json(folder / "config.json", config)
    return save(folder / "model.safetensors", tensors, metadata).parent


def as_loaded(folder):
    tensors = merging.load(folder / "model.safetensors")
    is_tied = json.loads((folder / "config.json").read_text()).get("tie_word_embeddings", True)
    if not is_tied:
        return tensors[EMBED], tensors[HEAD], False
    first, *copies = tensors.values()
    assert all(np.array_equal(first, copy) for copy in copies)
    return first, first, True


@pytest.mark.parametrize("base", BASES)
def test_an_adapter_changes_only_the_side_that_it_wraps(stfs, folder, base):
    mnt = stfs.mount(model(folder / "base", *BASES[base]))
    for name, (tensors, config, embedding, head) in ADAPTERS.items():
        stfs.run("merge", mnt, "--lora", save_peft(folder / "lora", tensors, **config))
        *sides, is_tied = as_loaded(mnt / ".as/model")
        merging.assert_rounded(np.stack(sides), wide([embedding, head]))
        assert is_tied == np.array_equal(embedding, head), name
        assert not held_by(stfs, mnt), name
        stfs.run("undo", mnt)
        assert mnt.is_unedited()


@pytest.mark.parametrize("base", BASES)
def test_an_untied_model_is_saved_after_a_resume(stfs, folder, base):
    source = model(folder / "base", *BASES[base])
    words = ["merge", source, "--lora", save_peft(folder / "lora", {HEAD: NEW})]
    assert "unties" in stfs.run(*words, "-n").stderr
    stfs.run(*words)
    stfs.run("commit", source)
    np.testing.assert_equal(as_loaded(source), (OLD, NEW, False))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ('{"x": NaN,\r\n\t"tie_word_embeddings" : true}', ("true", "false")),
        (
            '{\n  "architectures": ["GPT2LMHeadModel"]\n}',
            ("]", '],\n  "tie_word_embeddings": false'),
        ),
        (
            '{"text_config": {"tie_word_embeddings": true}}',
            ("true}", 'false},"tie_word_embeddings": false'),
        ),
    ],
)
def test_the_config_keeps_its_other_bytes(stfs, folder, before, after):
    source = model(folder / "base", {EMBED: OLD})
    (source / "config.json").write_bytes(before.encode())
    stfs.run("merge", source, "--lora", save_peft(folder / "lora", {HEAD: NEW}))
    stfs.run("commit", source)
    assert (source / "config.json").read_bytes().decode() == before.replace(*after)


def test_a_model_without_a_head_gets_none(stfs, folder):
    config = TIED | {"architectures": ["LlamaForSequenceClassification"]}
    mnt = stfs.mount(model(folder / "base", {EMBED: OLD}, config=config))
    stfs.run("merge", mnt, "--lora", save_peft(folder / "lora", {EMBED: NEW}))
    assert list(staged(mnt)) == [EMBED]
    assert not held_by(stfs, mnt)


@pytest.mark.parametrize(
    ("name", "metadata", "config"),
    [
        ("shared", None, {"architectures": ["T5ForConditionalGeneration"]}),
        ("model.decoder.embed_tokens", None, TIED | {"is_encoder_decoder": True}),
        ("bert.word_embeddings", None, {"architectures": ["BertForMaskedLM"]}),
        ("a", {"b.weight": "a.weight"}, {}),
    ],
)
def test_a_tie_that_cannot_be_ended_holds_the_commit(stfs, folder, name, metadata, config):
    source = model(folder / "base", {f"{name}.weight": OLD}, metadata, config)
    lora = save_peft(folder / "lora", {f"{name}.weight": NEW})
    assert "is tied" in stfs.run("merge", source, "--lora", lora).stderr
    assert held_by(stfs, source) == {"config"}


@pytest.mark.parametrize("base", BASES)
def test_another_model_s_own_head_unties_it(stfs, folder, base):
    mnt = stfs.mount(model(folder / "base", *BASES[base]))
    for index, head in enumerate([None, NEW, -NEW]):
        other = {EMBED: NEW} | ({} if head is None else {HEAD: head})
        stfs.run("merge", mnt, save(folder / f"other{index}.safetensors", other))
        *sides, is_tied = as_loaded(mnt / ".as/model")
        exact = (wide(OLD) + wide([NEW, other.get(HEAD, NEW)])) / 2
        merging.assert_rounded(np.stack(sides), exact)
        assert is_tied == (index < 2)
        stfs.run("undo", mnt)


def fast(*tokens, added=()):
    vocabulary = {token: index for index, token in enumerate(tokens)}
    added = [{"id": len(tokens) + index, "content": token} for index, token in enumerate(added)]
    return {"tokenizer.json": json.dumps({"added_tokens": added, "model": {"vocab": vocabulary}})}


OWN_TOKENS = fast("a", "é", "\0", added=["<s>", "<|reserved_1|>"])
UNIGRAM = {"model": {"vocab": [["é", -1.5], ["a", -2]]}}


@pytest.mark.parametrize(
    ("own", "theirs", "is_held"),
    [
        (OWN_TOKENS, fast("é", "a"), True),
        (OWN_TOKENS, fast("a", "é", "\0", added=["<turn>"]), True),
        (OWN_TOKENS, {"tokenizer.json": json.dumps(UNIGRAM)}, True),
        (OWN_TOKENS, {"vocab.txt": "é\r\na\r\n"}, True),
        ({"tokenizer.model": "one"}, {"tokenizer.model": "another"}, True),
        (OWN_TOKENS, fast("a", "é", "\0", added=["<s>", "<turn>", "<more>"]), False),
        (OWN_TOKENS, {"vocab.json": '{"é": 1, "a": 0}'}, False),
        (OWN_TOKENS, {"vocab.txt": "a\r\né\r\n"}, False),
        (OWN_TOKENS, {"tokenizer.json": '{"model": {"vocab": {"a": 99999999999}}}'}, False),
        (OWN_TOKENS, {}, False),
    ],
)
def test_rows_of_different_tokens_hold_the_commit(stfs, folder, own, theirs, is_held):
    for name, files in {"own": own, "other": theirs}.items():
        model(folder / name, {EMBED: noise(9, 6, seed=name), "q": noise(2, seed=name)})
        for file, text in files.items():
            (folder / name / file).write_text(text)
    stfs.run("merge", "own", "other", "--except", EMBED, cwd=folder)
    assert not held_by(stfs, folder / "own")
    stfs.run("merge", "own", "other", cwd=folder)
    assert held_by(stfs, folder / "own") == ({"config"} if is_held else set())


@pytest.mark.parametrize(
    ("labels", "is_held"), [("bad good", False), ("good bad", True), ("LABEL_0 LABEL_1", False)]
)
def test_so_do_those_of_different_labels(stfs, folder, labels, is_held):
    for name, words in {"own": "bad good", "other": labels}.items():
        config = {"id2label": dict(enumerate(words.split()))}
        model(folder / name, {"classifier.weight": noise(2, 6, seed=name)}, config=config)
    stfs.run("merge", "own", "other", cwd=folder)
    assert held_by(stfs, folder / "own") == ({"config"} if is_held else set())


@pytest.mark.parametrize("copy_is_of_base", [True, False])
def test_a_saved_copy_of_the_head_does_not_undo_an_earlier_merge(stfs, folder, copy_is_of_base):
    mnt = stfs.mount(model(folder / "base", *BASES["by its config"]))
    copies = [OLD, OLD if copy_is_of_base else NEW]
    for name, copy in zip("ab", copies, strict=True):
        tensors = ON_HEAD | {"lm_head.base_layer.weight": copy}
        stfs.run("merge", mnt, "--lora", save_peft(folder / name, tensors))
    assert held_by(stfs, mnt) == (set() if copy_is_of_base else {"adapter"})
    if copy_is_of_base:
        np.testing.assert_allclose(staged(mnt)[HEAD], OLD + 2 * CHANGE, atol=1e-5)
        np.testing.assert_equal(staged(mnt)[EMBED], OLD)
