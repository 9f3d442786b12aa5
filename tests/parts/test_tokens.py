"""`stfs tokens`."""

import json

import numpy as np
import pytest

from support.merging import load, noise, save, wide

EMBEDDING = "model.embed_tokens.weight"
FLAGS = dict.fromkeys(["single_word", "lstrip", "rstrip", "special"], False) | {"normalized": True}
END = {"content": "<end>"} | FLAGS


def files_of(rows, tokens=()):
    added = {3: END} | {4 + i: END | {"content": token} for i, token in enumerate(tokens)}
    return {
        "config.json": {"model_type": "llava", "text_config": {"vocab_size": rows}},
        "tokenizer.json": {
            "added_tokens": [{"id": i} | token for i, token in added.items()],
            "model": {"vocab": {"a": 0, "b": 1, "c": 2}},
        },
        "tokenizer_config.json": {"added_tokens_decoder": {str(i): t for i, t in added.items()}},
        "added_tokens.json": {token["content"]: i for i, token in added.items()},
    }


def write(folder, rows, **changed):
    arrays = {
        EMBEDDING: noise(rows, 8, dtype="BF16"),
        "lm_head.weight": noise(rows, 8, seed=1),
        "decoder.bias": noise(rows),
        "final_logits_bias": noise(1, rows, seed=2),
        "lm_head.dense.weight": noise(8, 8),
    }
    save(folder / "model.safetensors", arrays)
    for name, content in (files_of(rows) | changed).items():
        (folder / name).write_text(json.dumps(content, indent=2))
    return arrays


@pytest.mark.parametrize(("rows", "after"), [(4, 6), (5, 6), (7, 7)])
def test_new_rows_are_the_mean_and_spare_ones_are_used_first(stfs, folder, rows, after):
    arrays, tokens = write(folder, rows), ['<"é">', "a b"]
    mnt = stfs.mount(folder)
    assert json.loads(stfs.run("tokens", "-n", "--json", mnt, *tokens).stdout)["first_id"] == 4
    assert mnt.is_unedited()
    stfs.run("tokens", mnt, *tokens)
    mnt.crash()
    stfs.run("commit", folder)
    for name, content in files_of(after, tokens).items():
        assert json.loads((folder / name).read_text()) == content
    for name, values in load(folder / "model.safetensors").items():
        old, new = (
            wide(each).T if "logits" in name else wide(each) for each in (arrays[name], values)
        )
        if "dense" not in name:
            old = np.concatenate([old[:4], [old[:4].mean(0)] * 2, old[6:]])
        np.testing.assert_allclose(new, old, 2**-8 if name == EMBEDDING else 1e-6)


REFUSALS = [
    (["b"], {}, "token 1 already"),
    (["x", "x"], {}, "twice"),
    ([""], {}, "not empty"),
    (["x"], {"config.json": {}}, "vocab_size"),
    (["x"], {"config.json": {"vocab_size": 5}}, "no row for each"),
    (["x"], {"tokenizer.json": {"model": {"vocab": {"a": 0, "b": 2}}}}, "no token 1"),
    (["x"], {"added_tokens.json": {"y": 4}}, "lacks"),
    (["x"], {"tokenizer_config.json": {"added_tokens_decoder": {"4": END}}}, "lacks"),
    (["x"], {"tokenizer.json": files_of(4, ["y"])["tokenizer.json"]}, "rows for only 4"),
]


def test_what_could_give_a_token_another_row_is_refused(stfs, folder):
    for tokens, files, cause in REFUSALS:
        write(folder, 4, **files)
        assert cause in stfs.run("tokens", folder, *tokens, code=2).stderr
    (folder / "tokenizer.json").unlink()
    assert "no tokenizer.json" in stfs.run("tokens", folder, "x", code=2).stderr
