"""`stfs layers`."""

import json
import random

import pytest
from parts.samples import LAYERS, QWEN3, assert_saved, dense, restacked, save

from parts import samples
from support import pipelines, reference
from support.models import Model

FULL, SLIDING = "full_attention", "sliding_attention"
PLAIN = {"model_type": "llama", "num_hidden_layers": LAYERS}
# Settings, and what they are without layer 1 and with layer 4 twice.
ORDER = [0, 2, 3, 4, 4, 5, 5]
FOLLOWED = [
    ({"mlp_only_layers": [1, 4]}, {"mlp_only_layers": [3, 4]}),
    ({"first_k_dense_replace": 3}, {"first_k_dense_replace": 2}),
    ({"hybrid_override_pattern": "M-M*E-"}, {"hybrid_override_pattern": "MM*EE--"}),
    ({"no_rope_layers": [1, 1, 0, 1, 1, 0]}, {"no_rope_layers": [1, 0, 1, 1, 1, 0, 0]}),
    ({"my_layer_gains": [2.5, 1, 2, 3, 4, 5]}, {"my_layer_gains": [2.5, 2, 3, 4, 4, 5, 5]}),
    ({"per_layer_config": {"1": {"a": 1}, "03": {"a": 2}}}, {"per_layer_config": {"2": {"a": 2}}}),
    (
        {"linear_attn_config": {"kda_layers": [1, 3]}},
        {"linear_attn_config": {"kda_layers": [1, 2]}},
    ),
    ({"intermediate_layers_indices": [2, 4]}, {"intermediate_layers_indices": [1, 4]}),
    ({"use_sliding_window": True, "max_window_layers": 3}, {"max_window_layers": 2}),
    ({"use_sliding_window": False, "max_window_layers": 3, "eos_token_id": [1, 2, 3, 4, 5, 0]}, {}),
    (
        {"model_type": "gemma2"},
        {"layer_types": [SLIDING, SLIDING, FULL] + [SLIDING] * 2 + [FULL] * 2},
    ),
]
REFUSED = [
    {"layer_types": [FULL] * 2},
    {"my_special_layers": [1, 3]},
    {"kv_source_layers": [0, 0, 2, 2, 4, 4]},
    {"attn_every": 2},
    {"gains": [1.5, 2, 3, 4, 5, 6]},
    {"decoder_sparse_step": 2},
    {"intermediate_layers_indices": [1]},
    {"scale_attn_by_inverse_layer_idx": True},
    {"model_type": "diffllama"},
    {"num_hidden_layers": 7},
]


def restack(stfs, folder, order, *more, code=0):
    return stfs.run("layers", folder, "+".join(map(str, order)), *more, "--commit", code=code)


@pytest.mark.parametrize(("before", "after"), FOLLOWED, ids=lambda each: "+".join(each))
def test_settings_follow(stfs, folder, before, after):
    save(folder, dense(), PLAIN | before)
    restack(stfs, folder, ORDER)
    config = PLAIN | before | after | {"num_hidden_layers": len(ORDER)}
    assert_saved(folder, restacked(dense(), ORDER), config)


@pytest.mark.parametrize("setting", REFUSED, ids="".join)
def test_a_setting_that_cannot_follow_is_named(stfs, folder, setting):
    save(folder, dense(), PLAIN | setting)
    assert "".join(setting) in restack(stfs, folder, ORDER, code=2).stderr
    assert sorted(path.name for path in folder.iterdir()) == ["config.json", "model.safetensors"]


@pytest.mark.parametrize("options", [[], ["tree"]])
def test_any_orders_are_one_step_each(stfs, folder, options):
    tensors, types, generator = dense(), QWEN3["layer_types"], random.Random(len(options))
    mnt = stfs.mount(save(folder, tensors, QWEN3), *options)
    for _ in range(6):
        order = generator.choices(range(len(types)), k=generator.randint(3, 9))
        stfs.run("layers", mnt, "--drop", "0")
        stfs.run("undo", mnt)
        stfs.run("layers", mnt, *map(str, order))
        tensors, types = restacked(tensors, order), [types[layer] for layer in order]
    mnt.umount()
    assert_saved(folder, tensors, QWEN3 | {"num_hidden_layers": len(types), "layer_types": types})


def test_no_other_byte_of_the_config_changes(stfs, folder):
    text = (
        '{ "model_type" : "qwen3",\r\n\t"num_hidden_layers" :%s ,"x": 1.0e1,\r\n\t"moe_layers": %s}'
    )
    save(folder, dense(), {})
    (folder / "config.json").write_bytes((text % (6, "[1, 3, 5]")).encode())
    result = json.loads(stfs.run("layers", folder, "0::2", "5", "--commit", "--json").stdout)
    assert (folder / "config.json").read_bytes() == (text % (4, "[3]")).encode()
    assert result["settings"] == ["moe_layers", "num_hidden_layers"]
    assert result["layers"] == [{"model": None, "layer": layer} for layer in (0, 2, 4, 5)]


def test_a_layer_whose_keys_are_shared_must_stay(stfs, folder):
    save(folder, dense(), QWEN3 | {"num_kv_shared_layers": 2})
    assert "num_kv_shared_layers" in stfs.run("layers", folder, "--drop", "3", code=2).stderr
    stfs.run("layers", folder, "--drop", "0+4", "--commit")
    assert json.loads((folder / "config.json").read_text())["num_kv_shared_layers"] == 1


def test_several_stacks_of_one_length(stfs, folder):
    tensors = dense(stack="visual.blocks.") | dense()
    vision = {"depth": LAYERS, "fullatt_block_indexes": [2, 5]}
    config = {"model_type": "vl", "text_config": QWEN3, "vision_config": vision}
    save(folder, tensors, config)
    assert "visual.blocks (6)" in restack(stfs, folder, [0], code=2).stderr
    restack(stfs, folder, [1, 2], "--stack", "visual")
    config["vision_config"] = {"depth": 2, "fullatt_block_indexes": [1]}
    assert_saved(folder, restacked(tensors, [1, 2], "visual.blocks."), config)


def test_a_tower_gets_the_count_that_it_left_to_the_loader(stfs, folder):
    save(folder, dense(), {"model_type": "llava", "text_config": {"model_type": "llama"}})
    restack(stfs, folder, [0, 5])
    config = {"model_type": "llava", "text_config": PLAIN | {"num_hidden_layers": 2}}
    assert_saved(folder, restacked(dense(), [0, 5]), config)


def test_layers_that_predict_further_tokens_stay_last(stfs, folder):
    tensors = dense(LAYERS + 1) | samples.weights({"model.layers.6.eh_proj.weight": (8, 16)})
    config = PLAIN | {"num_nextn_predict_layers": 1}
    save(folder, tensors, config)
    stfs.run("layers", folder, "--drop", "-2:", "--commit")
    assert_saved(folder, restacked(tensors, [0, 1, 2, 3, 6]), config | {"num_hidden_layers": 4})


def test_scales_and_lists_of_modules_go_along(stfs, folder):
    def settings(*layers):
        names = [f"model.layers.{layer}.self_attn.q_proj" for layer in layers]
        others = ["lm_head", "model.layers.*.mlp.gate", "visual.layers.1.fc", "mtp.layers.4.fc"]
        return samples.fp8_settings(modules_to_not_convert=names + others)

    tensors = samples.as_fp8(dense(), lambda name: "q_proj" in name and name[13] not in "14")
    save(folder, tensors, PLAIN | settings(1, 4))
    restack(stfs, folder, ORDER)
    assert_saved(
        folder, restacked(tensors, ORDER), PLAIN | {"num_hidden_layers": 7} | settings(3, 4)
    )


def test_a_pattern_that_chooses_layers_is_refused(stfs, folder):
    save(folder, dense(), PLAIN | samples.fp8_settings(ignore=[r"re:model\.layers\.[0-2]\..*"]))
    assert "ignore has" in restack(stfs, folder, ORDER, code=2).stderr


def test_ties_follow_their_layers(stfs, folder):
    tensors, norm = dense(), "model.layers.{}.input_layernorm.weight".format
    del tensors[norm(3)], tensors[norm(5)]
    save(folder, tensors, PLAIN, {norm(3): norm(1), norm(5): norm(1)})
    (folder / "config.json").unlink()
    restack(stfs, folder, [0, 2, 3, 4, 5])
    saved = reference.load(folder / "model.safetensors")
    assert saved.metadata == {"format": "pt", norm(4): norm(2)}
    assert saved.tensors == restacked(tensors, [0, 2, 3, 4, 5]) | {norm(2): tensors[norm(1)]}


def test_another_models_layers_must_fit(stfs, folder, tmp_path):
    save(folder, dense(), QWEN3)
    wider = dense() | samples.weights({"model.layers.2.input_layernorm.weight": (9,)})
    save(tmp_path / "other", wider, QWEN3 | {"rope_theta": 10000})
    assert "[9]" in stfs.run("layers", folder, "0", "other::2", code=2).stderr
    stfs.run("layers", folder, "0", "none::2", code=3)
    held = stfs.run("layers", folder, "0", "other::5", "--commit", code=5)
    assert "rope_theta" in held.stderr
    stfs.run("commit", folder, "-o", "accept=config")
    assert samples.tensors_of(folder) == restacked(dense(), [0, (wider, 5)])


def test_slips_are_refused(stfs, folder):
    mnt = stfs.mount(save(folder, dense(), QWEN3))
    for call in ("", "6", "2,3", "4:2", "x", "--drop :", "0 --drop 1", "0 --stack none"):
        stfs.run("layers", mnt, *call.split(), code=2)
    stfs.run("layers", mnt, "-n", "0")
    stfs.run("layers", mnt, ":")
    assert mnt.is_unedited()


def test_a_component_of_a_pipeline(stfs, folder):
    pipelines.write(folder)
    tensors, config = dense(stack="transformer_blocks."), {"_class_name": "X", "num_layers": LAYERS}
    (weights,) = (folder / "unet").glob("*.safetensors")
    Model(tensors, {"format": "pt"}).write(weights)
    (folder / "unet/config.json").write_text(json.dumps(config))
    restack(stfs, folder, [4, 1], "--stack", "unet")
    stfs.run("meta", folder, "unet/author=me", "--commit")
    expected = restacked(tensors, [4, 1], "transformer_blocks.")
    assert reference.load(weights) == Model(expected, {"format": "pt", "author": "me"})
    assert json.loads((folder / "unet/config.json").read_text()) == config | {"num_layers": 2}
    assert stfs.run("meta", folder, "unet/author").stdout == "me\n"


@pytest.mark.parametrize("factors", [(None, 8), (8, None)])
def test_a_rotation_that_only_one_model_scales_holds_the_commit(stfs, folder, tmp_path, factors):
    for place, factor in zip([folder, tmp_path / "other"], factors, strict=True):
        save(place, dense(), QWEN3 | {"rope_scaling": factor and {"factor": factor}})
    held = stfs.run("layers", folder, ":3", "other::3:", "--commit", code=5)
    assert "rope_scaling" in held.stderr
