"""`stfs graft`."""

import json
import shutil
import struct

from parts.samples import QWEN3, assert_saved, dense, save, weights

from parts import samples
from support import reference
from support.models import Model, Tensor

QUERIES = "model.layers.1.self_attn.q_proj"


def quantised(seed):
    return samples.as_fp8(dense(seed=seed), lambda name: "q_proj" in name)


def test_it_outlives_the_other_model_and_the_mount(stfs, folder, tmp_path):
    other = dense(seed="other")
    mnt = stfs.mount(save(folder, dense(), QWEN3))
    save(tmp_path / "other", other, QWEN3)
    result = stfs.run("graft", mnt, "other", "*.1.*", "--except", "*norm*", "--json")
    assert json.loads(result.stdout)["replaced"] == [f"{QUERIES}.weight"]
    shutil.rmtree(tmp_path / "other")
    mnt.crash()
    stfs.run("commit", folder)
    assert_saved(folder, dense() | {f"{QUERIES}.weight": other[f"{QUERIES}.weight"]}, QWEN3)


def test_a_weight_comes_with_its_scales(stfs, folder, tmp_path):
    config = QWEN3 | samples.fp8_settings()
    save(folder, quantised(""), config)
    save(tmp_path / "other", quantised("other"), config)
    stfs.run("graft", folder, "other", f"{QUERIES}.weight", "--commit")
    taken = {name: each for name, each in quantised("other").items() if name.startswith(QUERIES)}
    assert len(taken) == 2
    assert_saved(folder, quantised("") | taken, config)
    save(folder, dense(), QWEN3)
    held = stfs.run("graft", folder, "other", f"{QUERIES}.*", "--commit", code=5)
    assert "accept=scales" in held.stderr


def test_a_dense_weight_is_listed_as_such(stfs, folder, tmp_path):
    save(folder, quantised(""), QWEN3 | samples.fp8_settings(modules_to_not_convert=["lm_head"]))
    save(tmp_path / "other", dense(seed="other"), QWEN3)
    assert "grafted 0" in stfs.run("graft", folder, "other", "--missing").stdout
    stfs.run("graft", folder, "other", f"{QUERIES}.*", "--commit")
    expected = quantised("") | {f"{QUERIES}.weight": dense(seed="other")[f"{QUERIES}.weight"]}
    del expected[f"{QUERIES}.weight_scale_inv"]
    settings = samples.fp8_settings(modules_to_not_convert=["lm_head", QUERIES])
    assert_saved(folder, expected, QWEN3 | settings)


def test_ties_come_along(stfs, source, model, tmp_path):
    other = Model(
        weights({"a.w": (2,), "embed.weight": (3,)}), {"b.w": "a.w", "out": "embed.weight"}
    )
    other.write(tmp_path / "other.safetensors")
    stfs.run("graft", source, "other.safetensors", "--missing", "--commit")
    assert reference.load(source) == Model(
        other.tensors | model.tensors, other.metadata | model.metadata
    )


def test_names_that_do_not_match_are_refused(stfs, folder, tmp_path):
    save(folder, dense(), QWEN3)
    save(tmp_path / "other", dense(stack="model.language_model.layers."), QWEN3)
    for call, cause in {
        "--missing": "looks like",
        "--prefix model.language_model.=model.layers.": "would stay",
        "--prefix none=x": "none=x",
        "--prefix x": "FROM=TO",
        "none": "none",
    }.items():
        assert cause in stfs.run("graft", folder, "other", *call.split(), code=2).stderr


def test_a_tower_needs_its_settings(stfs, folder, tmp_path):
    save(folder, dense(), QWEN3)
    save(tmp_path / "other", dense(2, stack="visual.blocks."), QWEN3)
    mnt = stfs.mount(folder)
    assert "tower" in stfs.run("graft", mnt, "other", "visual.*", "--commit", code=5).stderr
    (mnt / ".as/model/config.json").write_text(json.dumps(QWEN3 | {"vision_config": {"depth": 2}}))
    mnt.umount()


def test_a_layer_that_predicts_further_tokens_is_put_back(stfs, folder, tmp_path):
    config = QWEN3 | {"num_nextn_predict_layers": 1}
    whole = dense(7) | weights({"model.layers.6.eh_proj.weight": (8, 16)})
    save(folder, dense(), config)
    save(tmp_path / "other", whole, config)
    stfs.run("graft", folder, "other", "--missing", "--commit")
    assert_saved(folder, whole, config)


def test_a_nan_of_the_other_model_holds_the_commit(stfs, source, tmp_path):
    Model({"w": Tensor("F32", [1], struct.pack("<f", float("nan")))}).write(
        tmp_path / "o.safetensors"
    )
    assert "accept=values" in stfs.run("graft", source, "o.safetensors", "--commit", code=5).stderr


TOWER = dense(2, stack="visual.blocks.")
VISION = {"vision_start_token_id": 3, "vision_config": {"depth": 2}}
TUNED = QWEN3 | {"rope_theta": 5e5, "dtype": "bfloat16"}
WHOLE = {"architectures": ["VLForConditionalGeneration"], "model_type": "vl", "dtype": "float32"}


def restore(stfs, folder, config, *globs, code=0):
    save(folder, dense(seed="tuned"), config | {"architectures": ["VLForCausalLM"]})
    other = save(stfs.root / "other", TOWER | dense(), WHOLE | {"text_config": QWEN3} | VISION)
    (other / "preprocessor_config.json").write_text('{"size": 8}')
    stfs.run("graft", folder, "other", *globs, "--missing", "--commit", code=code)
    return json.loads((folder / "config.json").read_text())


def test_a_language_models_config_becomes_part_of_the_whole(stfs, folder):
    expected = WHOLE | {"dtype": "bfloat16", "text_config": TUNED} | VISION
    assert restore(stfs, folder, TUNED) == expected
    assert (folder / "preprocessor_config.json").read_text() == '{"size": 8}'


def test_a_towers_settings_come_along(stfs, folder):
    config = WHOLE | {"text_config": TUNED}
    assert restore(stfs, folder, config) == config | VISION


def test_a_part_of_a_tower_brings_no_settings(stfs, folder):
    assert "vision_config" not in restore(stfs, folder, TUNED, "visual.blocks.0.*", code=5)


def test_a_wrong_prefix_does_not_leave_two_sets_of_weights(stfs, folder, tmp_path):
    save(folder, dense(), QWEN3)
    save(tmp_path / "other", dense(seed="other"), QWEN3)
    assert "looks like" in stfs.run("graft", folder, "other", "--prefix", "=lm.", code=2).stderr


def test_rows_of_other_tokens_hold_the_commit(stfs, folder, tmp_path):
    for place, tokens in [(folder, "abc"), (tmp_path / "other", "acb")]:
        save(place, dense(seed=tokens), QWEN3)
        (place / "vocab.json").write_text(json.dumps({t: i for i, t in enumerate(tokens)}))
    stfs.run("graft", folder, "other", "*.1.*", "--commit")
    held = stfs.run("graft", folder, "other", "*embed*", "--commit", code=5)
    assert "different tokens" in held.stderr


def test_a_tower_that_was_saved_inside_the_language_model_can_be_moved_out(stfs, folder):
    config = WHOLE | {"text_config": QWEN3} | VISION
    save(folder, dense() | dense(2, stack="model.language_model.visual.blocks."), config)
    stfs.run("rename", folder, r"language_model\.visual", "visual", "--commit")
    stfs.run("rename", folder, "visual", "language_model.visual", "--commit", code=5)
