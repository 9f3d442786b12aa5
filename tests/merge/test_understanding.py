"""What an adapter's config, metadata and folder say is taken into account, or it is refused."""

import json

import numpy as np
import pytest

from support import merging
from support.merging import (
    PEFT,
    factors,
    held_by,
    noise,
    pair,
    save,
    save_peft,
    staged,
    wide,
    write_json,
)

DOWN, UP = factors("q", 5, 7)
FACTORS, CHANGE = pair("q", DOWN, UP), wide(UP) @ wide(DOWN)


@pytest.fixture
def source(folder):
    write_json(folder / "base/config.json", {})
    return save(folder / "base/model.safetensors", {"q.weight": np.zeros((5, 7), np.float32)})


@pytest.fixture
def scale_of(stfs, mnt):
    def run(adapter, *words):
        stfs.run("merge", mnt, "--lora", adapter, *words)
        merged = staged(mnt)["q.weight"]
        stfs.run("undo", mnt)
        return pytest.approx(np.vdot(merged, CHANGE) / np.vdot(CHANGE, CHANGE))

    return run


def test_a_key_of_the_config_is_harmless_off_or_refused(stfs, folder, mnt, scale_of):
    harmless = {"lora_dropout": 0.1, "peft_version": "9", "merge_weights": True, "bias": "all"}
    harmless |= {"init_lora_weights": "nora", "lorap_lr_ratio": 16, "loftq_config": {"bits": 4}}
    off = {"a": None, "b": False, "c": [], "d": {}, "e": "", "enable_lora": None}
    assert scale_of(save_peft(folder / "lora", FACTORS, lora_alpha=8, **harmless, **off)) == 2
    refused = {"use_mora": True, "lora_nums": 4, "enable_lora": [True], "new_config": {"x": 1}}
    refused |= {"fine_tune_type": "full", "lora_parameters": {"scale": 1, "gate": 2}}
    for key, value in refused.items():
        lora = save_peft(folder / "lora", FACTORS, **{key: value})
        said = stfs.run("merge", mnt, "--lora", lora, code=2).stderr
        assert key.replace("lora_parameters", "gate") in said


def test_an_alpha_in_the_metadata(stfs, folder, mnt, scale_of):
    path = folder / "style.safetensors"
    for key in ("alpha", "lora_alpha", "network_alpha"):
        assert scale_of(save(path, FACTORS, {key: "1.0", "rank": "4", "step": "900"})) == 0.25
    assert scale_of(save(path, pair("unet.q", DOWN, UP), {"unet.lora_alpha": "8"})) == 2
    assert scale_of(save(path, FACTORS | {"q.alpha": np.float32(12)}, {"alpha": "1"})) == 3
    save(path, FACTORS, {"alpha": "high"})
    assert "a number" in stfs.run("merge", mnt, "--lora", path, code=3).stderr
    save(path, FACTORS, {"alpha": "1", "lora_adapter_metadata": '{"lora_alpha": 2}'})
    assert "wrong one" in stfs.run("merge", mnt, "--lora", path, code=2).stderr


@pytest.mark.parametrize(
    ("prefix", "metadata", "cause"),
    [
        (PEFT, None, "adapter_config.json"),
        ("", {"lora_scale": "0.5"}, "lora_scale"),
        ("", {"use_rslora": "True"}, "use_rslora"),
        ("", {"peft": '{"lora_alpha": 16}'}, "peft"),
        ("", {"ss_network_alpha": "1"}, "alpha of 1"),
        ("", {"lora_adapter_metadata": '{"unet.lora_alpha": 2}'}, "other layers"),
    ],
)
def test_a_scale_in_doubt_needs_a_weight(stfs, folder, mnt, scale_of, prefix, metadata, cause):
    path = save(folder / "style.safetensors", pair(f"{prefix}q", DOWN, UP), metadata)
    assert cause in stfs.run("merge", mnt, "--lora", path, code=2).stderr
    assert scale_of(path, "--weight", "3") == 3


def test_records_of_the_training_raise_no_doubt(folder, scale_of):
    metadata = {"ss_network_alpha": "4.0", "ss_scale_weight_norms": "2", "guidance_scale": "3.5"}
    metadata |= {"use_rslora": "False", "upscaler": "x", "software": '{"name": "toolkit"}'}
    assert scale_of(save(folder / "style.safetensors", FACTORS, metadata)) == 1


def test_a_config_belongs_to_the_only_adapter_beside_it(folder, scale_of):
    write_json(folder / "lora/adapter_config.json", {"lora_alpha": 8})
    path = save(folder / "lora/style.safetensors", FACTORS)
    assert scale_of(path) == 2
    save_peft(folder / "lora", FACTORS, lora_alpha=8)
    assert scale_of(path) == 1


@pytest.mark.parametrize("tensors", [pair("q", noise(0), noise(0)), {"q.weight": noise(0, 7)}])
def test_tensors_that_were_never_gathered(stfs, folder, source, tensors):
    lora = save_peft(folder / "lora", tensors)
    assert "is empty" in stfs.run("merge", source, "--lora", lora, code=2).stderr


CLIP = "text_model.layers.0.fc1"


@pytest.mark.parametrize(
    ("file", "prefix", "modules", "code"),
    [
        ("xl", "conditioner.embedders.0.transformer.", ["lora_te2_text_model_layers_0_fc1"], 2),
        ("xl", "conditioner.embedders.0.transformer.", ["lora_te1_text_model_layers_0_fc1"], 0),
        ("sd3", "text_encoders.clip_g.transformer.", ["lora_te_text_model_layers_0_fc1"], 2),
        ("text_encoder/model", "", [f"text_encoder_2.{CLIP}"], 2),
        ("text_encoder_2/model", "", [f"text_encoder_2.{CLIP}"], 0),
        ("clip", "", ["lora_te2_text_model_layers_0_fc1"], 0),
        ("clip", "", ["lora_te1_text_model_layers_1_fc1", "lora_te2_text_model_layers_0_fc1"], 2),
    ],
)
def test_a_layer_goes_to_its_own_text_encoder(stfs, folder, file, prefix, modules, code):
    base = {f"{prefix}{CLIP.replace('0', layer)}.weight": noise(5, 7) for layer in "01"}
    adapter = {key: value for name in modules for key, value in pair(name, DOWN, UP).items()}
    words = [save(folder / f"{file}.safetensors", base), "--lora"]
    said = stfs.run("merge", *words, save(folder / "style.safetensors", adapter), code=code).stderr
    assert ("is for text encoder" in said) == (code == 2)


def test_a_trained_file_beside_the_adapter_holds_the_commit(stfs, folder, mnt):
    lora = save_peft(folder / "lora", FACTORS)
    for name in ("README.md", "optimizer.pt", "training_args.bin", "train.log", "model.gguf"):
        (lora / name).write_text("harmless")
    save(lora / "0000100_adapters.safetensors", FACTORS)
    stfs.run("merge", mnt, "--lora", lora)
    assert not held_by(stfs, mnt)
    for name in ("value_head.safetensors", "embeddings.npz"):
        save(lora / name, {"projector.weight": noise(2)})
        stfs.run("merge", mnt, "--lora", lora)
        assert name in mnt.commit(code=5).stderr
        assert held_by(stfs, mnt) == {"adapter"}
        stfs.run("undo", mnt)
    assert not held_by(stfs, mnt)


def test_an_adapter_beside_the_model_holds_until_its_config_is_gone(stfs, source):
    lora = save_peft(source.parent, FACTORS)
    mnt = stfs.mount(source)
    stfs.run("merge", mnt, "--lora", lora)
    assert "a second time" in mnt.commit(code=5).stderr
    (mnt / ".as/model/adapter_config.json").unlink()
    mnt.umount()
    merging.assert_rounded(merging.load(source)["q.weight"], CHANGE)


SETTINGS, TEMPLATE, MAP = "tokenizer_config.json", "chat_template.jinja", "special_tokens_map.json"
TOKENS = {"model": {"vocab": {"a": 0}}}
PLAIN = {SETTINGS: {"eos_token": "<end>"}, "tokenizer.json": TOKENS, MAP: {"eos_token": "<end>"}}
CHAT = {SETTINGS: {"eos_token": "<turn>", "chat_template": "new"}, "tokenizer.json": TOKENS}
MORE = {"tokenizer.json": TOKENS | {"added_tokens": [{"id": 1, "content": "<tool>"}]}}
RESAVED = {SETTINGS: {"eos_token": {"content": "<end>"}, "padding_side": "left"}}
TEKKEN = {SETTINGS: CHAT[SETTINGS], "tekken.json": {"vocab": ["a"]}}
MORE_TEKKEN = TEKKEN | {"tekken.json": {"vocab": ["a", "<tool>"]}}


def files_in(folder):
    names = (SETTINGS, TEMPLATE, MAP, "tokenizer.json", "tekken.json")
    return {
        name: json.loads((folder / name).read_text()) for name in names if (folder / name).exists()
    }


@pytest.mark.parametrize(
    ("own", "theirs", "result"),
    [
        (PLAIN, CHAT, CHAT),
        (PLAIN | {TEMPLATE: "old"}, CHAT, CHAT),
        ({}, CHAT, CHAT),
        (PLAIN, MORE, PLAIN | MORE),
        (TEKKEN, MORE_TEKKEN, MORE_TEKKEN),
        ({"tekken.json": [1]}, {"tekken.json": [1, 2]}, {"tekken.json": [1, 2]}),
        (PLAIN, RESAVED, PLAIN),
        (CHAT, PLAIN, CHAT),
        (CHAT, PLAIN | MORE, None),
    ],
)
def test_the_adapter_s_tokenizer_comes_along_if_it_differs(
    stfs, folder, source, own, theirs, result
):
    lora = save_peft(folder / "lora", FACTORS)
    for home, files in [(source.parent, own), (lora, theirs)]:
        for name, content in files.items():
            write_json(home / name, content)
    stfs.run("merge", source, "--lora", lora)
    stfs.run("undo", source)
    assert "nothing is staged" in stfs.run("status", source).stdout
    stfs.run("merge", source, "--lora", lora)
    lora.rename(folder / "gone")
    stfs.run("commit", source, code=0 if result else 5)
    assert files_in(source.parent) == (result or own)


def test_but_not_over_a_staged_one(stfs, folder, mnt):
    write_json(mnt / ".as/model" / SETTINGS, {"chat_template": "mine"})
    lora = save_peft(folder / "lora", FACTORS)
    write_json(lora / SETTINGS, CHAT[SETTINGS])
    stfs.run("merge", mnt, "--lora", lora)
    assert held_by(stfs, mnt) == {"adapter"}
    assert files_in(mnt / ".as/model") == {SETTINGS: {"chat_template": "mine"}}


def test_settings_may_have_nan_infinity_and_crlf(stfs, folder, source):
    lora = save_peft(folder / "lora", FACTORS, learning_rate=float("nan"))
    settings = CHAT[SETTINGS] | {"model_max_length": float("inf")}
    (lora / SETTINGS).write_text(json.dumps(settings, indent=1), newline="\r\n")
    stfs.run("merge", source, "--lora", lora)
    stfs.run("commit", source)
    assert (source.parent / SETTINGS).read_bytes() == (lora / SETTINGS).read_bytes()
