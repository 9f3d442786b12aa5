"""Tensors against a config that names an architecture. tests/architectures has the real loaders."""

import json
import random

import pytest

from support.models import Model, Tensor

CONFIG = {
    "model_type": "qwen3_moe",
    "architectures": ["Qwen3MoeForCausalLM"],
    "num_hidden_layers": 3,
    "layer_types": ["sliding", "full", "sliding"],
    "hidden_size": 8,
    "num_attention_heads": 4,
    "head_dim": 2,
    "moe_intermediate_size": 6,
    "num_experts": 5,
    "num_experts_per_tok": 2,
    "vocab_size": 10,
    "pad_token_id": 9,
    "max_position_embeddings": 8,
    "attention_bias": False,
    "tie_word_embeddings": True,
}
GONE = object()
EMBEDDING = "model.embed_tokens.weight"
LAYER = {
    "self_attn.q_proj.weight": [8, 8],
    "self_attn.o_proj.weight": [8, 8],
    "self_attn.rotary_emb.inv_freq": [1],
    "mlp.gate.weight": [5, 8],
    **{f"mlp.experts.{number}.up_proj.weight": [6, 8] for number in range(5)},
    **{f"mlp.experts.{number}.down_proj.weight": [8, 6] for number in range(5)},
}
TOKENIZER = {"added_tokens": [], "model": {"vocab": {str(number): number for number in range(9)}}}


@pytest.fixture
def model():
    shapes = {EMBEDDING: [10, 8], "model.norm.weight": [8]}
    shapes |= {f"model.layers.{i}.{name}": shape for i in range(3) for name, shape in LAYER.items()}
    return Model({name: Tensor.random("F32", shape) for name, shape in shapes.items()})


@pytest.fixture
def mnt(stfs, source):
    (source.parent / "config.json").write_text(json.dumps(CONFIG))
    (source.parent / "tokenizer.json").write_text(json.dumps(TOKENIZER))
    return stfs.mount(source.parent)


def said(mnt):
    warnings = mnt.status()["warnings"]
    assert {warning["kind"] for warning in warnings} <= {"config"}
    return "\n".join(f"{warning['path']}: {warning['message']}" for warning in warnings)


def configure(mnt, changes):
    settings = {key: value for key, value in (CONFIG | changes).items() if value is not GONE}
    (mnt / ".as/model/config.json").write_text(json.dumps(settings, indent=1))


def cut(name, selector):
    return f"stfs set . '{name}' '{name}@{selector}';"


DROP_LAST = "rm model.layers.2.*"
DROP_MIDDLE = r"rm model.layers.1.*; stfs rename . 'layers\.2' layers.1"
TWO = {"num_hidden_layers": 2}
DROP_EXPERT = "rm *.experts.4.*;"
NARROW_UP = cut("{}.up_proj.weight", ":4")
NARROW_QUERIES = cut("{}.q_proj.weight", ":4")
ADD_HEAD = f"stfs set . lm_head.weight {EMBEDDING}@::-1"
ADD_BIASES = "stfs set . {}.q_proj.bias {}.q_proj.weight@0;"
# A script, the changes of the config, and a part of the warning if there must be one.
EDITS = [
    (DROP_LAST, TWO, "layer_types has 3 entries, but model.layers.* has 2 layers"),
    (DROP_LAST, TWO | {"layer_types": ["sliding", "full"]}, None),
    (
        DROP_MIDDLE,
        TWO | {"layer_types": ["sliding", "full"]},
        'which was layer 2 and had "sliding"',
    ),
    (DROP_MIDDLE, TWO | {"layer_types": ["sliding", "sliding"]}, None),
    ("true", {"layer_types": ["full"] * 3}, None),
    (DROP_EXPERT, {}, "num_experts is 5, but model.layers.0.mlp.experts.* has 4 experts"),
    (DROP_EXPERT, {"num_experts": 4}, "mlp.gate.weight has 5 rows"),
    (DROP_EXPERT + cut("{}.gate.weight", ":4"), {"num_experts": 4}, None),
    ("rm model.layers.0.mlp.experts.1.*", {}, "experts.1: this expert is missing"),
    ("true", {"num_experts_per_tok": 1, "max_position_embeddings": 16}, None),
    (NARROW_UP, {}, "moe_intermediate_size is 6"),
    (NARROW_UP, {"moe_intermediate_size": 4}, "down_proj.weight has 6 columns"),
    (NARROW_UP + cut("{}.down_proj.weight", ":,:4"), {"moe_intermediate_size": 4}, None),
    (NARROW_QUERIES, {"num_attention_heads": 2}, "it gives both one size"),
    (NARROW_QUERIES + cut("{}.o_proj.weight", ":,:4"), {"num_attention_heads": 2}, None),
    ("true", {"num_attention_heads": 2}, "num_attention_heads went from 4 to 2"),
    ("stfs set . model.norm.weight model.layers.0.mlp.gate.weight@:1", {}, "expects F32 [8]"),
    ("rm model.layers.1.self_attn.o_proj.*", {}, "the other layers still have this tensor"),
    ("rm *.o_proj.*", {}, "the config still asks for it in each layer"),
    ("rm model.norm.*", {}, "model.norm.weight: the config still asks for it"),
    ("rm model.layers.1.*inv_freq.*", {}, None),
    ("stfs rename . o_proj out_proj", {}, "put it back under this name"),
    (r"stfs rename . '^model\.' ''", {}, None),
    ("stfs rename . '^' _orig_mod.", {}, "put it back under this name"),
    ("stfs rename . o_proj out_proj", {"model_type": "other"}, None),
    ("stfs set . score.weight model.norm.weight", {}, None),
    (ADD_BIASES, {}, "a loader would ignore"),
    (ADD_BIASES, {"attention_bias": True}, None),
    (ADD_BIASES + "rm *.1.*.bias.*", {"attention_bias": True}, "only some layers have this"),
    ("true", {"attention_bias": True}, "no such tensor was added"),
    ("true", {"tie_word_embeddings": False}, "no head of its own"),
    (ADD_HEAD, {}, "some loaders would ignore it"),
    (ADD_HEAD, {"tie_word_embeddings": False}, None),
    (f"stfs set . lm_head.weight {EMBEDDING}", {}, None),
    ("rm model.norm.*", {"rms_norm_eps": 0.1}, "the config still asks for it"),
    ("true", {"num_experts_per_tok": 6}, "which is more than num_experts"),
    ("true", {"num_key_value_heads": 3}, "no multiple of num_key_value_heads"),
    ("true", {"num_hidden_layers": 3.0}, "no longer a whole number"),
    ("true", {"num_hidden_layers": float("nan")}, "no longer a whole number"),
    ("true", {"time_step_limit": [float("-inf"), float("inf")]}, None),
    ("true", {"num_hidden_layers": GONE}, "num_hidden_layers is gone"),
    ("true", {"tie_word_embeddings": GONE}, "tie_word_embeddings is gone"),
    (r"stfs rename . '^model\.' transformer.", {}, 'looks for it under "model."'),
    (cut(EMBEDDING, ":9"), {"vocab_size": 9}, "pad_token_id is 9"),
    (cut(EMBEDDING, ":9"), {"vocab_size": 9, "pad_token_id": 0}, None),
    (cut(EMBEDDING, ":8"), {"vocab_size": 8, "pad_token_id": 0}, "a token with the id 8"),
]


@pytest.mark.parametrize(("script", "changes", "warning"), EDITS)
def test_an_edit_is_held_unless_both_sides_agree(mnt, script, changes, warning):
    mnt.sh(script)
    configure(mnt, changes)
    if warning:
        assert warning in said(mnt)
    else:
        assert said(mnt) == ""
    mnt.commit(code=5 if warning else 0)


def stack(prefix, count, **shapes):
    return {
        f"{prefix}.{number}.{name.replace('__', '.')}": shape
        for number in range(count)
        for name, shape in shapes.items()
    }


GPT2 = (
    {"model_type": "gpt2", "n_layer": 2, "n_embd": 4},
    stack("h", 2, mlp__c_fc__weight=[4, 16], mlp__c_proj__weight=[16, 4]),
)
LLAMA = (
    {"model_type": "llama", "hidden_size": 8, "num_attention_heads": 4, "intermediate_size": 6},
    stack("layers", 2, attn__q_proj__weight=[8, 8], attn__o_proj__weight=[8, 8])
    | stack("layers", 2, mlp__gate_up_proj__weight=[12, 8], mlp__down_proj__weight=[8, 6]),
)
GEMMA = (
    {"model_type": "gemma3_text", "num_hidden_layers": 3, "sliding_window_pattern": 3},
    stack("model.layers", 3, weight=[1]),
)
FP8 = {"quant_method": "fp8", "weight_block_size": [2, 2], "modules_to_not_convert": ["layers.2"]}
QUANTISED = (
    {"model_type": "llama", "num_hidden_layers": 3, "quantization_config": FP8},
    stack("model.layers", 3, weight=[2, 2]) | stack("model.layers", 2, weight_scale_inv=[1, 1]),
)
MIXED = (
    {"model_type": "deepseek_v3", "num_hidden_layers": 3, "first_k_dense_replace": 2},
    stack("model.layers", 2, mlp__weight=[1]) | {"model.layers.2.mlp.experts.weight": [1]},
)
WHISPER = ({"model_type": "whisper", "decoder_layers": 3}, stack("model.decoder", 3, weight=[1]))
NARROW_FC, NARROW_PROJ = cut("{}.c_fc.weight", ":,:8"), cut("{}.c_proj.weight", ":8")
HALF_THE_HEADS = NARROW_QUERIES + cut("{}.o_proj.weight", ":,:4")
NARROW_DOWN = cut("{}.down_proj.weight", ":,:4")


@pytest.mark.parametrize(
    ("base", "script", "changes", "warning"),
    [
        (GPT2, NARROW_FC + NARROW_PROJ, {"n_inner": 8}, None),
        (GPT2, NARROW_FC, {"n_inner": 8}, "it gives both one size"),
        (GPT2, NARROW_FC + NARROW_PROJ, {"n_inner": 2}, "n_inner is 2, which no tensor has"),
        (LLAMA, HALF_THE_HEADS, {"num_attention_heads": 2}, "add head_dim"),
        (LLAMA, HALF_THE_HEADS, {"num_attention_heads": 2, "head_dim": 2}, None),
        (LLAMA, "true", {"head_dim": 2}, None),
        (LLAMA, "true", {"head_dim": 4}, "which no tensor of the attention has"),
        (LLAMA, NARROW_DOWN, {"intermediate_size": 4}, "gate_up_proj.weight has 12 rows"),
        (LLAMA, NARROW_DOWN + cut("{}.gate_up_proj.weight", ":8"), {"intermediate_size": 4}, None),
        (GEMMA, DROP_LAST, TWO, None),
        (GEMMA, DROP_MIDDLE, TWO, "add layer_types"),
        (GEMMA, DROP_MIDDLE, TWO | {"layer_types": ["sliding", "full"]}, None),
        (GEMMA, "true", {"layer_types": ["full"]}, "layer_types has 1 entry"),
        (QUANTISED, "true", {"quantization_config": None}, "would misread or ignore scales"),
        (QUANTISED, "true", {"quantization_config": FP8 | {"weight_block_size": [1, 1]}}, "scales"),
        (
            QUANTISED,
            DROP_MIDDLE,
            TWO | {"quantization_config": FP8 | {"modules_to_not_convert": ["layers.1"]}},
            None,
        ),
        (MIXED, "true", {"first_k_dense_replace": 1}, "puts the experts into other layers"),
        (MIXED, DROP_MIDDLE, TWO, "model.layers.1.mlp.weight"),
        (MIXED, DROP_MIDDLE, TWO | {"first_k_dense_replace": 1}, None),
        (WHISPER, "rm model.decoder.2.*", {"decoder_layers": 2}, "alignment_heads names layer 2"),
    ],
)
def test_what_a_config_leaves_to_the_loader(stfs, folder, base, script, changes, warning):
    config, shapes = base
    tensors = {name: Tensor.weights(shape) for name, shape in shapes.items()}
    Model(tensors).write(folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "generation_config.json").write_text('{"alignment_heads": [[0, 1], [2, 0]]}')
    mnt = stfs.mount(folder)
    mnt.sh(script)
    (mnt / ".as/model/config.json").write_text(json.dumps(config | changes))
    assert (warning or "saved") in mnt.commit(code=5 if warning else 0).output


def pieces(count):
    return (b"\x0a\x82\x01" + bytes(130)) * count + b"\x12\x00"


TOKENIZERS = {
    "tokenizer.json": lambda count: {"added_tokens": [{"content": "x", "id": count - 1}]},
    "tokenizer_config.json": lambda count: {"added_tokens_decoder": {str(count - 1): {}}},
    "added_tokens.json": lambda count: {"<x>": count - 1},
    "vocab.json": lambda count: {"a": 0, "b": count - 1},
    "vocab.txt": lambda count: b"\r\n".join([b"x"] * count),
    "tokenizer.model": pieces,
}


@pytest.mark.parametrize("name", TOKENIZERS)
def test_every_token_needs_a_row(mnt, name):
    for count in (10, 11):
        content = TOKENIZERS[name](count)
        text = content if isinstance(content, bytes) else json.dumps(content).encode()
        (mnt / ".as/model" / name).write_bytes(text)
        assert (f"{name}: it has a token with the id 10" in said(mnt)) == (count == 11)
    mnt.sh(f"stfs set . {EMBEDDING} {EMBEDDING} {EMBEDDING}@:1")
    configure(mnt, {"vocab_size": 11})
    assert said(mnt) == ""


def test_the_config_is_needed(mnt):
    mnt.sh("rm .as/model/config.json")
    assert "put it back" in said(mnt)


def test_a_trainers_prefix_can_be_taken_off(stfs, folder, model):
    wrapped = {f"_orig_mod.{name}": tensor for name, tensor in model.tensors.items()}
    Model(wrapped).write(folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(CONFIG))
    stfs.run("rename", folder, r"^_orig_mod\.", "")
    stfs.run("commit", folder)


def test_a_source_at_odds_with_its_config_can_be_mended_on_either_side(stfs, source):
    (source.parent / "config.json").write_text(json.dumps(CONFIG | {"vocab_size": 7}))
    mnt = stfs.mount(source.parent)
    configure(mnt, {})
    assert said(mnt) == ""
    mnt.sh("stfs discard .;" + cut(EMBEDDING, ":7"))
    assert "vocab_size" not in said(mnt)


def test_some_tensors_can_be_saved_as_one_file(mnt):
    mnt.sh("rm model.layers.* model.norm.*")
    mnt.commit("-o", "output=embedding.safetensors")


@pytest.mark.parametrize("seed", range(3))
def test_any_config_gets_a_verdict_that_an_undo_takes_back(stfs, mnt, seed):
    dice = random.Random(seed)
    values = [
        0,
        1,
        3,
        8,
        2**64,
        -1,
        0.5,
        None,
        True,
        False,
        "x",
        [],
        [0, 1, 2],
        [[1]],
        {},
        {"a": 8},
    ]
    keys = [*CONFIG, "id2label", "depths", "out_indices", "text_config", "num_nextn_predict_layers"]
    for _ in range(15):
        mnt.sh(dice.choice(EDITS)[0])
        configure(mnt, {key: dice.choice(values) for key in dice.sample(keys, 6)})
        assert mnt.problems() == []
        stfs.run("undo", mnt, "--to", "0")
        assert said(mnt) == ""
