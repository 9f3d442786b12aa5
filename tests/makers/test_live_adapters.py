"""Adapters that PEFT writes for many architectures merge to the live adapter's logits.

merge_and_unload is no judge: it adds a LoRA on either side of a tie to both.
"""

import importlib

import peft
import pytest
import tokenizers
import torch
import transformers
from safetensors.torch import load_file

# PEFT would import it inside a test, whose frame it then keeps.
importlib.import_module("gptqmodel")
pytestmark = pytest.mark.filterwarnings("ignore")

TOKENS = torch.tensor([[5, 17, 3, 40, 9, 2]])
IDS = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
BODY = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
SMALL = BODY | IDS | {"vocab_size": 48}
NARROW = SMALL | {"intermediate_size": 40, "num_key_value_heads": 2, "head_dim": 8}
TIED = {"tie_word_embeddings": True}
LOCAL = NARROW | {"num_local_experts": 3, "num_experts_per_tok": 2}
ROUTED = NARROW | {"num_experts": 3, "num_experts_per_tok": 2, "moe_intermediate_size": 12}
SHARED = {"n_routed_experts": 4, "n_group": 1, "topk_group": 1, "first_k_dense_replace": 1}
SHARED |= {"num_experts_per_tok": 2, "moe_intermediate_size": 12}
LATENT = {"q_lora_rank": 12, "kv_lora_rank": 8, "qk_rope_head_dim": 4, "qk_nope_head_dim": 4}

DECODERS = {
    "llama": NARROW,
    "mistral": NARROW,
    "qwen2": NARROW | TIED,
    "qwen3": NARROW | TIED,
    "gemma2": NARROW,
    "gemma3_text": NARROW,
    "phi": SMALL | {"intermediate_size": 40},
    "phi3": NARROW,
    "olmo2": NARROW,
    "granite": NARROW | TIED,
    "cohere": NARROW,
    "starcoder2": NARROW,
    "gpt2": SMALL,
    "gpt_neox": SMALL | {"intermediate_size": 40},
    "gptj": SMALL | {"rotary_dim": 4},
    "opt": SMALL | {"ffn_dim": 40, "word_embed_proj_dim": 32},
    "bloom": SMALL,
    "falcon": SMALL,
}
MIXTURES = {
    "mixtral": LOCAL,
    "qwen3_moe": ROUTED,
    # In each of these two, one weight of the experts is square.
    "olmoe": NARROW | {"num_experts": 3, "num_experts_per_tok": 2, "intermediate_size": 16},
    "gpt_oss": LOCAL | {"intermediate_size": 32},
    "phimoe": LOCAL,
    "granitemoe": LOCAL,
    "llama4_text": LOCAL | {"intermediate_size_mlp": 40},
    "deepseek_v3": SMALL | SHARED | LATENT | {"intermediate_size": 40, "num_key_value_heads": 4},
}

SIGHT = BODY | {"intermediate_size": 24, "image_size": 8, "patch_size": 4}
IMAGE = 47
PIXELS = torch.linspace(-1, 1, 3 * 8 * 8).reshape(1, 3, 8, 8)
GRID = {"pixel_values": PIXELS.reshape(4, 48), "image_grid_thw": torch.tensor([[1, 2, 2]])}
QWEN_TEXT = NARROW | {"rope_parameters": {"rope_type": "default", "mrope_section": [1, 1, 2]}}
QWEN_SIGHT = {"depth": 1, "hidden_size": 16, "num_heads": 2, "intermediate_size": 24}
QWEN_SIGHT |= {"patch_size": 4, "temporal_patch_size": 1, "out_hidden_size": 32}
# The config, how many tokens stand for the image, and the image.
MULTIMODAL = {
    "llava": (
        {"text_config": NARROW | {"model_type": "llama"}, "image_token_index": IMAGE,
         "vision_config": SIGHT | {"model_type": "clip_vision_model"}},
        4, {"pixel_values": PIXELS},
    ),
    "gemma3": (
        {"text_config": NARROW, "vision_config": SIGHT, "image_token_index": IMAGE,
         "mm_tokens_per_image": 4},
        4, {"pixel_values": PIXELS},
    ),
    "paligemma": (
        {"text_config": NARROW | {"model_type": "gemma"}, "image_token_index": IMAGE,
         "vision_config": SIGHT | {"vision_use_head": False}, "projection_dim": 32,
         "hidden_size": 32, "vocab_size": 48},
        4, {"pixel_values": PIXELS},
    ),
    "qwen3_vl_moe": (
        {"text_config": QWEN_TEXT | ROUTED, "image_token_id": IMAGE,
         "vision_config": QWEN_SIGHT | {"deepstack_visual_indexes": [],
                                        "num_position_embeddings": 4}},
        1, GRID,
    ),
    "qwen2_5_vl": (
        {"text_config": QWEN_TEXT, "vision_config": QWEN_SIGHT, "image_token_id": IMAGE}, 1, GRID,
    ),
}  # fmt: skip


def shaken(model, seed, spread=0.1):
    torch.manual_seed(seed)
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.requires_grad:
                parameter.add_(spread * torch.randn_like(parameter))
    return model.eval()


def make_base(folder, auto, kind, settings, **saving):
    config = transformers.AutoConfig.for_model(kind, **settings)
    shaken(auto.from_config(config), 0).save_pretrained(folder / "base", **saving)


def load(auto, folder, added):
    model = auto.from_pretrained(folder / "base")
    if added:
        model.resize_token_embeddings(48 + added, mean_resizing=False)
    return model


def train(model, lora, **settings):
    config = settings.pop("config", None) or peft.LoraConfig(r=4, lora_alpha=6, **settings)
    live = shaken(peft.get_peft_model(model, config), 1)
    live.save_pretrained(lora)
    return live


def merged(stfs, folder, auto, lora, *words):
    out = lora.with_suffix(".out")
    stfs.run("merge", folder / "base", "--lora", lora, "--commit", "-o", f"output={out}", *words)
    model, report = auto.from_pretrained(out, output_loading_info=True)
    # A bare model's pooler stays, although some classes have no use for it.
    report["unexpected_keys"] = [key for key in report["unexpected_keys"] if "pooler" not in key]
    assert not any(report.values())
    return model


def assert_alike(model, live, case="", **inputs):
    with torch.no_grad():
        actual, expected = (one(**inputs or {"input_ids": TOKENS})[0] for one in (model, live))
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=2e-4, msg=f"{case}: {{}}".format)


def common_settings(model):
    """Each with its name, and how many tokens are added before the training."""
    names = {module: name.split(".")[-1] for name, module in model.named_modules()}
    embedding, head = names[model.get_input_embeddings()], names[model.get_output_embeddings()]
    linear = {"target_modules": "all-linear"}
    patterns = {"rank_pattern": {r".*\.1\..*": 2}, "alpha_pattern": {r".*\.0\..*": 3}}
    yield "rslora", 0, linear | patterns | {"use_rslora": True, "bias": "all"}
    yield "dora", 0, linear | {"use_dora": True}
    yield "on the tables", 0, {"target_modules": [embedding, head]}
    yield "on grown tables", 2, {"target_modules": [embedding, head]}
    yield "saved head", 0, linear | {"modules_to_save": [head]}
    yield "grown", 2, linear
    yield "grown and saved", 2, linear | {"modules_to_save": [embedding, head]}
    yield "tokens", 0, linear | {"trainable_token_indices": [17, 3, 4]}
    yield "grown tokens", 2, linear | {"trainable_token_indices": [49, 48, 5]}
    yield "tokens apart", 0, linear | {"trainable_token_indices": {embedding: [5], head: [9, 3]}}


@pytest.mark.parametrize("kind", DECODERS)
def test_a_decoder_under_each_common_setting(stfs, folder, kind):
    auto = transformers.AutoModelForCausalLM
    make_base(folder, auto, kind, DECODERS[kind])
    for case, added, settings in common_settings(auto.from_pretrained(folder / "base")):
        live = train(load(auto, folder, added), folder / case, **settings)
        tokens = torch.cat([TOKENS, torch.tensor([[47 + added]])], 1)
        assert_alike(merged(stfs, folder, auto, folder / case), live, case, input_ids=tokens)


@pytest.mark.parametrize("tied", [False, True])
def test_an_embedding_beside_other_saved_modules(stfs, folder, tied):
    """It is the model's own, so a head that is tied to it changes too, unless that is a copy."""
    auto = transformers.AutoModelForCausalLM
    make_base(folder, auto, "llama", NARROW | {"tie_word_embeddings": tied})
    for saved in (["norm"], ["lm_head"], ["embed_tokens"], ["embed_tokens", "norm"]):
        for added in (0, 2):
            lora = folder / f"{'+'.join(saved)}+{added}"
            config = peft.LoraConfig(target_modules=["q_proj"], modules_to_save=saved)
            live = peft.get_peft_model(load(auto, folder, added), config)
            if "embed_tokens" not in saved:
                live.get_input_embeddings().requires_grad_(True)
            shaken(live, 1).save_pretrained(lora, save_embedding_layers=True)
            model = merged(stfs, folder, auto, lora)
            assert_alike(model, live, lora.name)
            loaded = peft.PeftModel.from_pretrained(load(auto, folder, added), lora)
            assert_alike(model, loaded, lora.name)


@pytest.mark.parametrize("tied", [False, True])
def test_trainable_tokens_beside_other_parts(stfs, folder, tied):
    auto = transformers.AutoModelForCausalLM
    make_base(folder, auto, "llama", NARROW | {"tie_word_embeddings": tied})
    layers = {"target_modules": ["q_proj"]}
    cases = {
        "alone": {"config": peft.TrainableTokensConfig(token_indices=[3, 17])},
        "head": layers | {"trainable_token_indices": {"lm_head": [3]}},
        "both": layers | {"trainable_token_indices": {"embed_tokens": [3], "lm_head": [3]}},
        "lora on the head": {"target_modules": ["lm_head"], "trainable_token_indices": [3]},
    }
    if not tied:
        cases["saved"] = layers | {"modules_to_save": ["lm_head"], "trainable_token_indices": [3]}
    for case, settings in cases.items():
        live = train(auto.from_pretrained(folder / "base"), folder / case, **settings)
        assert_alike(merged(stfs, folder, auto, folder / case), live, case)


@pytest.mark.parametrize("as_loaded", [False, True])
@pytest.mark.parametrize("kind", MIXTURES)
def test_experts(stfs, folder, kind, as_loaded):
    auto = transformers.AutoModelForCausalLM
    make_base(folder, auto, kind, MIXTURES[kind], save_original_format=not as_loaded)
    both = {"target_parameters": ["experts.gate_up_proj", "experts.down_proj"]}
    patterns = {"rank_pattern": {"gate_up_proj": 2}, "alpha_pattern": {"1.*down_proj": 20}}
    cases = {
        "both": both | patterns | {"target_modules": ["o_proj"], "use_rslora": True},
        "gate and up": {"target_modules": [], "target_parameters": ["gate_up_proj"]},
    }
    if kind not in ("llama4_text", "phimoe"):
        cases["all linear"] = {"target_modules": "all-linear"}
    for case, settings in cases.items():
        live = train(auto.from_pretrained(folder / "base"), folder / case, **settings)
        assert_alike(merged(stfs, folder, auto, folder / case), live, case)


@pytest.mark.parametrize("as_loaded", [False, True])
@pytest.mark.parametrize("kind", MULTIMODAL)
def test_each_tower_of_a_multimodal_model(stfs, folder, kind, as_loaded):
    auto = transformers.AutoModelForImageTextToText
    config, count, image = MULTIMODAL[kind]
    make_base(folder, auto, kind, config, save_original_format=not as_loaded)
    tokens = torch.cat([TOKENS, torch.full((1, count), IMAGE), TOKENS], 1)
    projector = "merger" if "qwen" in kind else "multi_modal_projector"
    cases = {
        "all linear": (0, {"target_modules": "all-linear"}),
        "saved": (2, {"target_modules": ["q_proj"],
                      "modules_to_save": [projector, "embed_tokens", "lm_head"]}),
    }  # fmt: skip
    if "moe" in kind:
        cases["all linear"][1]["target_parameters"] = ["gate_up_proj", "down_proj"]
        image = image | {"mm_token_type_ids": (tokens == IMAGE).int()}
    for case, (added, settings) in cases.items():
        live = train(load(auto, folder, added), folder / case, **settings)
        model = merged(stfs, folder, auto, folder / case)
        assert_alike(model, live, case, input_ids=tokens, **image)


ENCODER = SMALL | {"intermediate_size": 40}
# The base's class, its config, the task, and what has to be saved besides the head.
CLASSIFIERS = {
    "llama": ("ForCausalLM", NARROW, "SEQ_CLS", []),
    "qwen3": ("ForCausalLM", NARROW | TIED, "TOKEN_CLS", []),
    "gpt2": ("", SMALL, "SEQ_CLS", []),
    "bert": ("", ENCODER, "SEQ_CLS", []),
    "roberta": ("ForMaskedLM", ENCODER, "SEQ_CLS", []),
    "xlm-roberta": ("", ENCODER, "TOKEN_CLS", []),
    "distilbert": ("ForMaskedLM", SMALL | {"hidden_dim": 40}, "SEQ_CLS", []),
    "deberta-v2": ("", ENCODER | {"pooler_hidden_size": 32}, "SEQ_CLS", ["pooler"]),
    "electra": ("ForMaskedLM", ENCODER | {"embedding_size": 16}, "QUESTION_ANS", []),
}
TASKS = {
    "SEQ_CLS": "ForSequenceClassification",
    "TOKEN_CLS": "ForTokenClassification",
    "QUESTION_ANS": "ForQuestionAnswering",
}


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_a_head_that_the_base_lacks(stfs, folder, kind):
    base_class, config, task, saved = CLASSIFIERS[kind]
    make_base(folder, getattr(transformers, f"AutoModel{base_class}"), kind, config)
    auto = getattr(transformers, f"AutoModel{TASKS[task]}")
    model = auto.from_pretrained(folder / "base", num_labels=2 if "ANS" in task else 3)
    layers = r".*\.\d+\..*(q_proj|c_attn|query|q_lin|query_proj)"
    live = train(
        model, folder / "lora", task_type=task, target_modules=layers, modules_to_save=saved
    )
    result = merged(stfs, folder, auto, folder / "lora")
    # transformers 4 needs the class's own names.
    assert load_file(folder / "lora.out/model.safetensors").keys() >= result.state_dict().keys()
    assert result.config.architectures == [type(model).__name__]
    assert_alike(result, live)


def test_a_classifier_pads_as_its_tokenizer_does(stfs, folder):
    make_base(folder, transformers.AutoModelForCausalLM, "llama", NARROW | {"pad_token_id": None})
    auto = transformers.AutoModelForSequenceClassification
    model = auto.from_pretrained(folder / "base", num_labels=1, pad_token_id=2)
    model.resize_token_embeddings(49, mean_resizing=False)
    live = train(model, folder / "lora", task_type="SEQ_CLS")
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"a": 0, "b": 1, "<pad>": 2}, "a"))
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="<pad>")
    tokenizer.save_pretrained(folder / "lora")
    result = merged(stfs, folder, auto, folder / "lora")
    assert_alike(result, live, input_ids=torch.tensor([[5, 7, 2], [9, 48, 4]]))


@pytest.mark.parametrize("kind", ["vit", "deit", "beit", "dinov2", "swin"])
def test_an_image_classifier_whose_modules_are_renamed_while_loading(stfs, folder, kind):
    stages = {"image_size": 8, "patch_size": 2, "embed_dim": 8, "depths": [1], "num_heads": [2]}
    config = stages | {"window_size": 2} if kind == "swin" else SIGHT
    auto = transformers.AutoModelForImageClassification
    make_base(folder, auto if kind == "beit" else transformers.AutoModel, kind, config)
    model = auto.from_pretrained(folder / "base", num_labels=5, ignore_mismatched_sizes=True)
    layers = r".*\.(._proj|fc.)"
    live = train(model, folder / "lora", target_modules=layers, modules_to_save=["classifier"])
    result = merged(stfs, folder, auto, folder / "lora")
    assert_alike(result, live, pixel_values=PIXELS)


MASKED = {
    "bert": (ENCODER, "word_embeddings", "predictions.decoder", "cls"),
    "roberta": (ENCODER, "word_embeddings", "lm_head.decoder", "lm_head"),
    "distilbert": (SMALL | {"hidden_dim": 40}, "word_embeddings", *["vocab_projector"] * 2),
    "modernbert": (ENCODER | {"cls_token_id": 1, "sep_token_id": 2}, "tok_embeddings",
                   *["decoder"] * 2),
}  # fmt: skip


@pytest.mark.parametrize("kind", MASKED)
def test_a_masked_language_model_is_untied(stfs, folder, kind):
    config, embedding, head, whole_head = MASKED[kind]
    auto = transformers.AutoModelForMaskedLM
    make_base(folder, auto, kind, config)
    layers = {"target_modules": ["query", "q_lin", "Wqkv"]}
    cases = {
        "on the embedding": (0, {"target_modules": [embedding], "bias": "all"}),
        "on the head": (0, {"target_modules": [head]}),
        "saved": (0, layers | {"modules_to_save": [whole_head]}),
        "grown": (2, layers),
        "grown and saved": (2, layers | {"modules_to_save": [embedding, head]}),
    }
    for case, (added, settings) in cases.items():
        live = train(load(auto, folder, added), folder / case, **settings)
        assert_alike(merged(stfs, folder, auto, folder / case), live, case)


SIDES = {"encoder_layers": 1, "decoder_layers": 1, "d_model": 32, "vocab_size": 48} | IDS
SIDES |= {"encoder_ffn_dim": 40, "decoder_ffn_dim": 40}
SIDES |= {"encoder_attention_heads": 4, "decoder_attention_heads": 4}
T5 = SMALL | {"d_ff": 40, "d_kv": 8}
ENCODER_DECODERS = {"t5": T5, "t5 unscaled": T5 | {"tie_word_embeddings": False}}
ENCODER_DECODERS |= dict.fromkeys(["bart", "mbart", "m2m_100", "pegasus"], SIDES)


@pytest.mark.parametrize("kind", ENCODER_DECODERS)
def test_an_encoder_decoder(stfs, folder, kind):
    auto = transformers.AutoModelForSeq2SeqLM
    make_base(folder, auto, kind.split()[0], ENCODER_DECODERS[kind])
    linear = {"target_modules": "all-linear"}
    cases = {
        "dora": (0, linear | {"use_dora": True}),
        "grown": (2, linear),
        "tokens": (0, linear | {"trainable_token_indices": [5, 3]}),
        "on the head": (0, {"target_modules": ["lm_head"]}),
        "saved head": (0, linear | {"modules_to_save": ["lm_head"]}),
        "grown and saved head": (2, linear | {"modules_to_save": ["lm_head"]}),
    }
    for case, (added, settings) in cases.items():
        live = train(load(auto, folder, added), folder / case, **settings)
        model = merged(stfs, folder, auto, folder / case)
        assert_alike(model, live, case, input_ids=TOKENS, decoder_input_ids=TOKENS)


def test_whisper_is_untied(stfs, folder):
    auto = transformers.AutoModelForSpeechSeq2Seq
    sound = {"num_mel_bins": 4, "max_source_positions": 3, "decoder_start_token_id": 1}
    make_base(folder, auto, "whisper", SIDES | sound | {"begin_suppress_tokens": None})
    inputs = {"input_features": PIXELS.flatten()[:24].reshape(1, 4, 6), "decoder_input_ids": TOKENS}
    for case, added, settings in [
        ("head", 0, {"target_modules": ["q_proj", "proj_out"]}),
        ("grown", 2, {"target_modules": ["q_proj"], "modules_to_save": ["embed_tokens"]}),
    ]:
        live = train(load(auto, folder, added), folder / case, **settings)
        assert_alike(merged(stfs, folder, auto, folder / case), live, case, **inputs)


def test_a_projector_that_saving_has_dropped(stfs, folder):
    auto = transformers.AutoModelForImageTextToText
    config, count, image = MULTIMODAL["llava"]
    make_base(folder, auto, "llava", config)
    stfs.run("rm", folder / "base", "*projector*", "--commit", "-o", "accept=all")
    saved = {"target_modules": ["q_proj"], "modules_to_save": ["multi_modal_projector"]}
    live = train(auto.from_pretrained(folder / "base"), folder / "lora", **saved)
    tokens = torch.cat([TOKENS, torch.full((1, count), IMAGE)], 1)
    assert_alike(merged(stfs, folder, auto, folder / "lora"), live, input_ids=tokens, **image)
