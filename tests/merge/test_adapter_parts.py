"""What adapters hold besides plain layers, and layers that TARGET names otherwise or lacks."""

import json

import numpy as np
import pytest

from support import merging
from support.merging import (
    assert_merged,
    factors,
    held_by,
    noise,
    pair,
    save,
    save_peft,
    staged,
    wide,
    write_json,
)  # fmt: skip

EMBED, HEAD = "model.embed_tokens.weight", "lm_head.weight"
Q = "layers.0.self_attn.q_proj"
DOWN, UP = factors("q", 5, 7)
CHANGE = wide(UP) @ wide(DOWN)


def model(folder, tensors, **config):
    write_json(folder / "config.json", config)
    return save(folder / "model.safetensors", tensors).parent


def config_of(mnt):
    return json.loads((mnt / ".as/model/config.json").read_text())


LAYER = "model.layers.0.mlp.experts"
EXPERTS, RANK = 3, 2
NEW = {"r": RANK, "peft_version": "0.22.0"}


def stacked(name, outputs, inputs, order="rank_major", transposed=False):
    """One pair of factors for all experts, and each expert's change."""
    a, b = (outputs, inputs) if transposed else (inputs, outputs)
    downs, ups = noise(EXPERTS, RANK, a, seed=name), noise(EXPERTS, b, RANK, seed=name)
    up = ups.transpose((1, 2, 0) if order == "rank_major" else (1, 0, 2)).reshape(b, -1)
    changes = 2 * wide(ups) @ wide(downs)
    return pair(name, downs.reshape(-1, a), up), changes.swapaxes(1, 2) if transposed else changes


def stored(gate_up, down, how):
    if how == "fused":
        return {f"{LAYER}.gate_up_proj": gate_up, f"{LAYER}.down_proj": down}
    pieces = zip(("w1", "w3", "w2"), (*np.split(gate_up, 2, 1), down), strict=True)
    layer = LAYER.replace("mlp", "block_sparse_moe")
    return {
        f"{layer}.{e}.{name}.weight": stack[e] for name, stack in pieces for e in range(EXPERTS)
    }


@pytest.mark.parametrize("how", ["fused", "apart"])
def test_experts_in_each_writer_s_layout(stfs, folder, how):
    gate_up, down = noise(EXPERTS, 8, 8), noise(EXPERTS, 8, 4)
    base = stored(gate_up, down, how)
    mnt = stfs.mount(model(folder / "base", base))
    unsloth = {"auto_mapping": {"unsloth_fixed": True}}
    for order, transposed, config, words in [
        ("rank_major", False, {}, []),
        ("rank_major", True, {"peft_version": "0.18.0"}, []),
        ("grouped_by_expert", False, unsloth | {"lora_B_layout": "grouped_by_expert"}, []),
        ("grouped_by_expert", True, unsloth, ["--experts", "grouped_by_expert"]),
    ]:
        inner, first = stacked(f"{LAYER}.base_layer", 8, 8, order, transposed)
        outer, second = stacked(LAYER, 8, 4, order, transposed)
        config |= {"target_parameters": ["down_proj", "experts.gate_up_proj"]}
        lora = save_peft(folder / "lora", inner | outer, **NEW | config)
        if words:
            assert "--experts rank_major" in stfs.run("merge", mnt, "--lora", lora, code=2).stderr
        stfs.run("merge", mnt, "--lora", lora, *words)
        assert_merged(staged(mnt), base, stored(gate_up + first, down + second, how))
        stfs.run("undo", mnt)


def test_one_file_still_tells_who_wrote_the_experts(stfs, folder):
    source = model(folder / "base", {f"{LAYER}.down_proj": noise(EXPERTS, 8, 4)})
    config = NEW | {"target_parameters": ["down_proj"], "auto_mapping": {"unsloth_fixed": True}}
    lora = save_peft(folder / "lora", stacked(LAYER, 8, 4)[0], **config)
    stfs.run("convert", lora, folder / "one.safetensors")
    refusal = stfs.run("merge", source, "--lora", folder / "one.safetensors", code=2)
    assert "--experts rank_major" in refusal.stderr


def test_an_untied_t5_keeps_the_scale_of_its_logits(stfs, folder):
    base = {"shared.weight": noise(5, 7)}
    config = {"model_type": "t5", "architectures": ["T5ForConditionalGeneration"]}
    mnt = stfs.mount(model(folder / "base", base, **config))
    stfs.run("merge", mnt, "--lora", save_peft(folder / "lora", pair("lm_head", DOWN, UP)))
    head = (noise(5, 7) + CHANGE) / 7**0.5
    assert_merged(staged(mnt), base | {HEAD: noise(5, 7)}, {HEAD: head})
    assert config_of(mnt) == config | {"tie_word_embeddings": False, "head_includes_scale": True}
    assert not held_by(stfs, mnt)
    stfs.run("merge", mnt, "--lora", folder / "lora")
    assert held_by(stfs, mnt) == {"adapter"}
    stfs.run("undo", mnt)
    stfs.run("undo", mnt)
    stfs.run("merge", mnt, "--lora", save_peft(folder / "lora", pair("shared", DOWN, UP)))
    assert held_by(stfs, mnt) == {"config"}


def test_square_experts_go_by_the_version_or_the_flag(stfs, folder):
    gate_up, down = noise(EXPERTS, 8, 8), noise(EXPERTS, 8, 4)
    base = stored(gate_up, down, "fused")
    source = model(folder / "base", base)
    mnt = stfs.mount(source)
    for version, transposed, words in [
        ("0.19.1", False, []), ("0.18.1", True, []), ("0.19.0", True, ["--experts=transposed"]),
    ]:  # fmt: skip
        tensors, change = stacked(LAYER, 8, 8, transposed=transposed)
        config = {"r": RANK, "peft_version": version, "target_parameters": ["gate_up_proj"]}
        lora = save_peft(folder / "lora", tensors, **config)
        if words:
            assert "--experts plain" in stfs.run("merge", mnt, "--lora", lora, code=2).stderr
        stfs.run("merge", mnt, "--lora", lora, *words)
        assert_merged(staged(mnt), base, {f"{LAYER}.gate_up_proj": gate_up + change})
        stfs.run("undo", mnt)


def test_a_layer_for_each_expert_goes_into_their_stack_and_resumes(stfs, folder):
    gate_up, down = noise(EXPERTS, 10, 7), noise(EXPERTS, 7, 5)
    base = stored(gate_up, down, "fused")
    source = model(folder / "base", base)
    tensors = pair(f"{LAYER}.1.up_proj", DOWN, UP) | pair(f"{LAYER}.2.gate_proj", DOWN, UP)
    lora = save_peft(folder / "lora", tensors)
    refusal = stfs.run("merge", source, "--lora", lora, "--experts=plain", code=2)
    assert "has none" in refusal.stderr
    stfs.run("merge", source, "--lora", lora, "--weight=0.25")
    stfs.run("merge", source, "--lora", lora, "--weight=0.75", "--commit")
    exact = wide(gate_up)
    exact[1, 5:] += CHANGE
    exact[2, :5] += CHANGE
    actual = merging.load(source / "model.safetensors")
    assert_merged(actual, base, {f"{LAYER}.gate_up_proj": exact})


def test_rounding_away_the_experts_change_holds_the_commit(stfs, folder):
    base = {f"{LAYER}.down_proj": noise(EXPERTS, 64, 32, dtype="BF16")}
    mnt = stfs.mount(model(folder / "base", base))
    tensors, _ = stacked(LAYER, 64, 32)
    lora = save_peft(folder / "lora", tensors, **NEW, target_parameters=["down_proj"])
    stfs.run("merge", mnt, "--lora", lora, "--weight=1e-6")
    assert held_by(stfs, mnt) == {"values"}
    stfs.run("undo", mnt)
    stfs.run("cast", mnt, "F32")
    stfs.run("merge", mnt, "--lora", lora, "--weight=1e-6")
    assert not held_by(stfs, mnt)
    stfs.run("cast", mnt, "BF16")
    assert held_by(stfs, mnt) == {"values"}


def test_trainable_tokens_replace_rows_and_may_add_some(stfs, folder):
    old, rows = noise(6, 4), noise(3, 4)
    config = {"architectures": ["LlamaForCausalLM"], "vocab_size": 6}
    mnt = stfs.mount(model(folder / "base", {EMBED: old}, **config))

    def merge(ids, *words, code=0):
        tensors = {"model.embed_tokens.token_adapter.trainable_tokens_delta": rows}
        lora = save_peft(folder / "lora", tensors, trainable_token_indices=ids)
        return stfs.run("merge", mnt, "--lora", lora, *words, code=code).stderr

    assert "token 6" in merge([7, 8, 1], code=2)
    assert "twice" in merge([1, 2, 1], code=3)
    assert "lists 2" in merge([1, 2], code=3)
    merge([5, 0, 2], "--weight=0.25")
    exact = wide(old)
    exact[[5, 0, 2]] += 0.25 * (rows - exact[[5, 0, 2]])
    assert_merged(staged(mnt), {EMBED: old}, {EMBED: exact})
    stfs.run("undo", mnt)
    merge([7, 1, 6])
    np.testing.assert_equal(
        staged(mnt), {EMBED: np.stack([old[0], rows[1], *old[2:], rows[2], rows[0]])}
    )
    assert config_of(mnt) == config | {"vocab_size": 8}
    assert not held_by(stfs, mnt)


def test_the_trained_copy_of_a_grown_table_counts(stfs, folder):
    base = {EMBED: noise(6, 4), HEAD: noise(6, 4, seed=1)}
    mnt = stfs.mount(model(folder / "base", base, text_config={"model_type": "llama"}))
    tensors = {
        "model.embed_tokens.modules_to_save.default.weight": noise(8, 4),
        "lm_head.modules_to_save.weight": noise(8, 4, seed=1),
        "lm_head.weight": noise(8, 4, seed=1),
        "lm_head.original_module.weight": noise(8, 4, seed=2),
    }
    stfs.run("merge", mnt, "--lora", save_peft(folder / "lora", tensors))
    np.testing.assert_equal(staged(mnt), {EMBED: noise(8, 4), HEAD: noise(8, 4, seed=1)})
    assert config_of(mnt)["text_config"]["vocab_size"] == 8


def test_a_head_that_target_lacks_comes_with_its_config(stfs, folder):
    base = {name: noise(5, 7, dtype="BF16") for name in (f"{Q}.weight", "norm.weight", "cls.bias")}
    mnt = stfs.mount(model(folder / "base", base, architectures=["RoFormerForMaskedLM"]))
    tensors = pair(f"model.{Q}", DOWN, UP) | {"score.weight": noise(3, 7)}
    lora = save_peft(folder / "lora", tensors, task_type="SEQ_CLS", modules_to_save=["score"])
    said = stfs.run("merge", mnt, "--lora", lora, "--weight=0.5").stderr
    assert "does not name its 3 labels" in said
    assert "pad_token_id" in said
    assert staged(mnt).keys() == {f"model.{Q}.weight", "model.norm.weight", "score.weight"}
    np.testing.assert_equal(staged(mnt)["score.weight"], noise(3, 7, dtype="BF16"))
    assert config_of(mnt)["architectures"] == ["RoFormerForSequenceClassification"]
    assert config_of(mnt)["id2label"] == {str(i): f"LABEL_{i}" for i in range(3)}
    assert not held_by(stfs, mnt)
    stfs.run("undo", mnt)
    assert mnt.is_unedited()

    labels = {"0": "no", "1": "maybe", "2": "yes"}
    write_json(lora / "config.json", {"id2label": labels, "quantization_config": {"bits": 4}})
    stfs.run("merge", mnt, "--lora", lora)
    assert config_of(mnt).keys() == {"architectures", "id2label"}
    assert config_of(mnt)["id2label"] == labels
    stfs.run("undo", mnt)
    stfs.run("merge", mnt, "--lora", lora, "--except", "score.*")
    assert staged(mnt).keys() == base.keys()
    assert config_of(mnt) == {"architectures": ["RoFormerForMaskedLM"]}


def test_a_module_that_no_loader_would_use_holds_the_commit(stfs, folder):
    base = {f"model.{Q}.weight": noise(5, 7)}
    mnt = stfs.mount(model(folder / "base", base, architectures=["LlamaForCausalLM"]))
    tensors = pair(f"model.{Q}", DOWN, UP) | {"model.mm_projector.0.weight": noise(7, 3)}
    lora = save_peft(folder / "lora", tensors, modules_to_save=["mm_projector"])
    stfs.run("merge", mnt, "--lora", lora)
    assert held_by(stfs, mnt) == {"adapter"}
    stfs.run("undo", mnt)
    trained = {"architectures": ["LlavaLlamaForCausalLM"], "mm_hidden_size": 3}
    write_json(lora / "config.json", trained)
    stfs.run("merge", mnt, "--lora", lora)
    assert config_of(mnt) == trained
    assert not held_by(stfs, mnt)


# The language model and the tower as each version names them, loaded or stored.
TOWERS = [
    ("language_model.model.", "vision_tower.vision_model.encoder."),
    ("model.language_model.", "model.vision_tower.vision_model.encoder."),
    ("model.language_model.", "model.vision_tower.encoder."),
    ("model.", "vision_tower.encoder."),
]


@pytest.mark.parametrize("ours", TOWERS[::2])
def test_each_tower_has_its_own_prefix(stfs, folder, ours):
    base = {f"{prefix}{Q}.weight": noise(5, 7) for prefix in ours}
    mnt = stfs.mount(model(folder / "base", base))
    for language, sight in TOWERS:
        lora = save_peft(folder / "lora", pair(language + Q, DOWN, UP) | pair(sight + Q, DOWN, -UP))
        stfs.run("merge", mnt, "--lora", lora)
        exact = dict(zip(base, [noise(5, 7) + CHANGE, noise(5, 7) - CHANGE], strict=True))
        assert_merged(staged(mnt), base, exact)
        stfs.run("undo", mnt)


def test_layers_without_a_place_can_be_left_out(stfs, folder):
    base = {f"model.layers.{layer}.self_attn.q_proj.weight": noise(5, 7) for layer in range(2)}
    mnt = stfs.mount(model(folder / "base", base))
    tensors = pair(f"model.language_model.{Q}", DOWN, UP)
    for layer in range(2):
        tensors |= pair(f"model.vision_tower.encoder.layers.{layer}.self_attn.q_proj", DOWN, -UP)
    lora = save_peft(folder / "lora", tensors)
    for words in [], ["--only", "*q_proj*"], ["--except", "*vision*.0.*"]:
        refusal = stfs.run("merge", mnt, "--lora", lora, *words, code=2).stderr
        assert 'looked for "model.vision_tower.' in refusal
        assert "another model" not in refusal
    for words in ["--except", "*vision_tower*"], ["--only", "model.layers.*"]:
        result = json.loads(stfs.run("merge", mnt, "--lora", lora, "--json", *words).stdout)
        assert result["left_out"] == 2
        assert_merged(staged(mnt), base, {f"model.{Q}.weight": noise(5, 7) + CHANGE})
        stfs.run("undo", mnt)

    deeper = tensors | pair("model.language_model.layers.2.self_attn.q_proj", DOWN, UP)
    lora = save_peft(folder / "lora", deeper, base_model_name_or_path="org/larger")
    refusal = stfs.run("merge", mnt, "--lora", lora, "--only", "model.layers.*", code=2).stderr
    assert 'looked for "model.layers.2.' in refusal
    assert "trained on org/larger" in refusal


def test_another_model_is_blamed_only_if_names_or_shapes_show_it(stfs, folder):
    base = {f"model.{Q}.weight": noise(5, 7), HEAD: noise(4, 7)}
    mnt = stfs.mount(model(folder / "base", base))
    for tensors, cause, is_blamed in [
        (pair("model.layers.9.self_attn.q_proj", DOWN, UP), f'as in "model.{Q}.weight"', True),
        (pair(f"model.{Q}", DOWN[:, :6], UP), "[5, 7]", True),
        (pair("model.layers.0.attn.q_proj", DOWN, UP), f'nearest name there is "model.{Q}', False),
        (pair("lm_head", DOWN, UP), "another number of tokens", False),
    ]:
        lora = save_peft(folder / "lora", tensors)
        refusal = stfs.run("merge", mnt, "--lora", lora, code=2).stderr
        assert cause in refusal
        assert ("another model" in refusal) == is_blamed


def test_a_model_that_ties_its_head_merges_into_one_that_does_not(stfs, folder):
    base, theirs = {EMBED: noise(6, 4), HEAD: noise(6, 4, seed=1)}, noise(6, 4, seed=2)
    mnt = stfs.mount(model(folder / "base", base, tie_word_embeddings=False))
    headless = model(folder / "headless", {EMBED: theirs}, tie_word_embeddings=False)
    assert "no config that ties it" in stfs.run("merge", mnt, headless, code=2).stderr
    stfs.run("merge", mnt, model(folder / "tied", {EMBED: theirs}, tie_word_embeddings=True))
    assert_merged(staged(mnt), base, {name: (wide(base[name]) + theirs) / 2 for name in base})
