"""For each type of model that stfs extracts adapters from, PEFT makes the fine-tune of one."""

import copy
import re
import sys
from pathlib import Path

import peft
import pytest
import torch
import transformers
from architectures import tiny
from safetensors.torch import load_file, save_file
from transformers.conversion_mapping import get_checkpoint_conversion_mapping
from transformers.models.auto import modeling_auto

from makers.test_made_adapters import load_in_peft
from makers.test_merges import shaken

pytestmark = pytest.mark.filterwarnings("ignore")
TABLE = (Path(__file__).parents[2] / "src/arch/loaded_names.c").read_text()
TASKS = """IMAGE_TEXT_TO_TEXT SPEECH_SEQ_2_SEQ SEQ_TO_SEQ_CAUSAL_LM MASKED_LM CAUSAL_LM CTC
ZERO_SHOT_IMAGE_CLASSIFICATION IMAGE_CLASSIFICATION"""
CLASSES = {
    kind: name if isinstance(name, str) else name[0]
    for task in reversed(TASKS.split())
    for kind, name in getattr(modeling_auto, f"MODEL_FOR_{task}_MAPPING_NAMES").items()
}
SETTINGS = {architecture.name: architecture.settings for architecture in tiny.TRANSFORMERS}
SECTIONS = {
    "text_config": {"rope_parameters": {"rope_type": "default", "mrope_section": [1, 1, 2]}}
}
PER_LAYER = {"vocab_size_per_layer_input": 128, "hidden_size_per_layer_input": 8}
# What the types need, beyond those, to be small and to run.
OWN_SETTINGS = {
    "deepseek_v3": {"head_dim": tiny.HEADS},
    "gemma4": {"text_config": PER_LAYER},
    "gemma4_text": PER_LAYER,
    "gpt_neo": {"attention_types": [[["global", "local"], 2]]},
    "hubert": SETTINGS["Wav2Vec2ForCTC"],
    "hunyuan_v1_dense": {"head_dim": 8},
    "llama4": {
        "vision_config": {
            "projector_input_dim": 8,
            "projector_output_dim": 8,
            "vision_output_dim": 8,
        }
    },
    "ministral": {"head_dim": 8},
    "nemotron": {"num_key_value_heads": 2},
    "qwen2_5_vl": SECTIONS,
    "qwen2_vl": SECTIONS,
    "swin": {"patch_size": 2},
}


TOWERS = ("clip_vision_model", "siglip_vision_model", "pixtral")


def types_in(start, end):
    text = TABLE[TABLE.index(start) : TABLE.index(end)]
    words = " ".join(re.findall('"(.*?)"', text)).split()
    return sorted(word for word in words if word.islower() and word not in TOWERS)


PLAIN = types_in("plain_types[]", "#define")
TYPES = types_in("plain_types[]", "struct move")


def build(kind):
    model_class = getattr(transformers, CLASSES[kind])
    config_class = transformers.CONFIG_MAPPING[kind]
    settings = tiny.merged(tiny.small(config_class()), SETTINGS.get(CLASSES[kind], {}))
    settings = tiny.merged(settings, OWN_SETTINGS.get(kind, {}))
    if "kv_lora_rank" in settings:
        settings |= {"num_key_value_heads": tiny.HEADS, "num_experts_per_tok": 2}
    with torch.device("meta"):
        assert model_class(config_class(**copy.deepcopy(settings))).num_parameters() < 3_000_000
    return shaken(model_class(config_class(**settings)), 0).eval()


def output(model):
    config, tokens = model.config, torch.arange(4, 16)[None]
    inputs = {"input_ids": tokens}
    if config.model_type in ("clip", "siglip"):
        inputs["pixel_values"] = torch.linspace(-1, 1, 3 * 28 * 28).reshape(1, 3, 28, 28)
    elif model.main_input_name != "input_ids":
        side, bins = getattr(config, "image_size", 32), getattr(config, "num_mel_bins", 80)
        shapes = {"pixel_values": (3, side, side), "input_features": (bins, 128)}
        shape = shapes.get(model.main_input_name, (2000,))
        seeded = torch.Generator().manual_seed(0)
        inputs = {model.main_input_name: torch.randn(1, *shape, generator=seeded)}
    if config.is_encoder_decoder:
        inputs["decoder_input_ids"] = tokens
    return model.eval()(**inputs)[0]


def save_pair(folder, base, **saving):
    tuned = shaken(copy.deepcopy(base), 1, 0.02)
    for name, model in {"base": base, "tuned": tuned}.items():
        model.save_pretrained(folder / name, **saving)
    return tuned


def assert_extracted(stfs, folder, base, tuned):
    stfs.run("lora", "out", "tuned", "--base", "base", cwd=folder)
    live = load_in_peft(base, folder / "out").requires_grad_(True)
    actual = output(live)
    torch.testing.assert_close(actual, output(tuned), rtol=1e-3, atol=1e-4)
    # Some models read a layer's weight without calling it, which passes over its factors.
    actual.sum().backward()
    for name, layer in live.named_modules():
        if isinstance(layer, peft.tuners.lora.Linear) and layer.weight.grad is not None:
            assert layer.lora_A.default.weight.grad is not None, name
    # The input does not reach every tower.
    merged = live.merge_and_unload().state_dict()
    torch.testing.assert_close(merged, tuned.state_dict(), rtol=1e-4, atol=1e-5)
    stfs.run("merge", "base", "--lora", "out", "--commit", "-o", "output=again", cwd=folder)
    again = type(base).from_pretrained(folder / "again")
    torch.testing.assert_close(again.state_dict(), tuned.state_dict(), rtol=1e-4, atol=1e-5)


def is_ever_renamed(model):
    module = sys.modules[type(model).__module__]
    parts = [part for part in model.modules() if isinstance(part, transformers.PreTrainedModel)]
    names = {type(part).__name__ for part in parts} | {part.config.model_type for part in parts}
    return any(map(get_checkpoint_conversion_mapping, names | set(module.__all__)))


@pytest.mark.parametrize("kind", TYPES)
def test_a_whole_fine_tune(stfs, folder, kind):
    base = build(kind)
    assert kind not in PLAIN or not is_ever_renamed(base)
    assert_extracted(stfs, folder, base, save_pair(folder, base))


@pytest.mark.parametrize("kind", ["mixtral", "qwen3_moe", "llava", "qwen2_vl", "vit"])
def test_files_that_have_the_loaded_names(stfs, folder, kind):
    base = build(kind)
    assert_extracted(stfs, folder, base, save_pair(folder, base, save_original_format=False))


@pytest.mark.parametrize(
    ("kind", "pattern", "stored"),
    [
        ("bert", r"LayerNorm\.weight", "LayerNorm.gamma"),
        ("gemma3", r"vision_tower\.(?!vision_model)", "vision_tower.vision_model."),
        ("gpt2", r"^transformer\.", ""),
        ("wav2vec2", r"parametrizations\.weight\.original0", "weight_g"),
    ],
)
def test_files_that_have_older_names(stfs, folder, kind, pattern, stored):
    base = build(kind)
    tuned = save_pair(folder, base)
    for path in folder.glob("*/model.safetensors"):
        tensors = {re.sub(pattern, stored, key): value for key, value in load_file(path).items()}
        save_file(tensors, path, {"format": "pt"})
    assert_extracted(stfs, folder, base, tuned)


@pytest.mark.parametrize("is_copy", [False, True])
@pytest.mark.parametrize("kind", ["t5", "bart", "qwen3"])
def test_a_head_that_is_stored(stfs, folder, kind, is_copy):
    base = build(kind)
    if not is_copy:
        base.lm_head.weight = torch.nn.Parameter(base.lm_head.weight.flip(0))
    tuned = save_pair(folder, base)
    for name, model in {"base": base, "tuned": tuned}.items():
        path = folder / name / "model.safetensors"
        save_file(
            load_file(path) | {"lm_head.weight": model.lm_head.weight}, path, {"format": "pt"}
        )
    assert_extracted(stfs, folder, base, tuned)


@pytest.mark.parametrize("kind", ["jamba", "phimoe", "granitemoe", "mamba"])
def test_another_type_is_refused_but_can_be_merged_by_its_stored_names(stfs, folder, kind):
    base = build(kind)
    tuned = save_pair(folder, base)
    words = ["lora", "out", "tuned", "--base", "base"]
    assert kind in stfs.run(*words, cwd=folder, code=2).stderr
    stfs.run(*words, "--stored-names", cwd=folder)
    stfs.run("merge", "base", "--lora", "out", "--commit", cwd=folder)
    again = type(base).from_pretrained(folder / "base")
    torch.testing.assert_close(again.state_dict(), tuned.state_dict(), rtol=1e-4, atol=1e-5)
