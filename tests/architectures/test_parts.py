"""`layers`, `experts`, `tokens` and `graft` on many architectures, judged by their logits."""

import json
import shutil

import pytest
import torch
from architectures import tiny
from architectures.tiny import Architecture
from diffusers import AutoencoderKL
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer
from tokenizers.models import WordLevel
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

LAYERS, EXPERTS = 8, 6
TOKENS = torch.arange(5, 19)[None]
# Windows are shorter than the text, so that a layer of the wrong kind shows.
LIVELY = {
    "sliding_window": 3,
    "attention_chunk_size": 4,
    "local_attention": 4,
    "window_size": 3,
    "initializer_range": 0.2,
}
_MLA = {"num_key_value_heads": tiny.HEADS, "first_k_dense_replace": 2}
_PER_LAYER = {"vocab_size_per_layer_input": 128, "hidden_size_per_layer_input": 4}
_SPECIAL = {
    "Qwen3ForCausalLM": {"use_sliding_window": True, "max_window_layers": 5},
    "Qwen3MoeForCausalLM": {"mlp_only_layers": [1, 6]},
    "DeepseekV2ForCausalLM": _MLA | {"num_experts_per_tok": 2},
    "DeepseekV3ForCausalLM": _MLA | {"head_dim": 4},
    "Gemma3nForCausalLM": _PER_LAYER
    | {
        "num_kv_shared_layers": 2,
        "layer_types": ["full_attention", "sliding_attention"] * 4,
        "activation_sparsity_pattern": [0.9] * 3 + [0.0] * 5,
        "intermediate_size": [80, 40] * 4,
        "laurel_rank": 4,
    },
    "Gemma4ForCausalLM": _PER_LAYER | {"global_head_dim": 16},
    "GPTNeoForCausalLM": {"attention_types": [[["global", "local"], 4]]},
    "Lfm2ForCausalLM": {"full_attn_idxs": [2, 5, 7]},
    "Lfm2MoeForCausalLM": {"layer_types": ["conv", "full_attention"] * 4},
    "Llama4ForCausalLM": {"interleave_moe_layer_step": 2},
    "Glm4MoeForCausalLM": {},
    "Ernie4_5_MoeForCausalLM": {"moe_num_experts": EXPERTS, "moe_k": 2},
    "AfmoeForCausalLM": {},
    "Olmo3ForCausalLM": {},
    "MiniMaxM2ForCausalLM": {},
}
MODELS = {each.name: each for each in tiny.TRANSFORMERS}
MODELS |= {name: Architecture(name, settings) for name, settings in _SPECIAL.items()}
LANGUAGE_MODELS = [
    name
    for name in MODELS
    if name.endswith(("CausalLM", "LMHeadModel", "MaskedLM")) and not name.startswith("Albert")
]
MIXTURES = [
    f"{name}ForCausalLM"
    for name in """Mixtral Qwen2Moe Qwen3Moe Qwen3Next Phimoe GraniteMoe GptOss Glm4Moe Llama4 Olmoe
    DeepseekV2 DeepseekV3 Jamba Lfm2Moe Ernie4_5_Moe Afmoe MiniMaxM2""".split()  # noqa: SIM905
]
ONLY_FUSED = ("GraniteMoe", "GptOss", "Llama4")
# Their layers are shared, lie in stages of several widths, or are named in a list of outputs.
WITHOUT_STACK = ("Albert", "Swin", "ConvNext", "ResNet", "UNet", "Autoencoder", "Dinov2", "Beit")
ORDERS = [[0, 1, 4, 5, 6, 7], [0, 1, 3, 4, 5, 6, 7], [2, 3, 4, 3, 5, 6, 7, 7], [0, 5, 2, 2, 7]]
# The setting that stfs names when it refuses an order.
REFUSED = {
    ("Jamba", 1): "period",
    ("Jamba", 2): "period",
    ("Jamba", 3): "period",
    ("ModernBert", 2): "attn_norm",
}


def save(name, folder, **changes):
    architecture = MODELS[name]
    defaults = architecture.kind.config_class().to_dict()
    counts = {"num_hidden_layers", "n_layer", "n_layers", "num_layers"} & set(defaults)
    lively = {key: value for key, value in LIVELY.items() if key in defaults}
    if name.startswith("Qwen") and not architecture.settings.get("use_sliding_window"):
        lively.pop("sliding_window", None)
    architecture.save(folder, dict.fromkeys(counts, LAYERS) | lively | changes)
    return load(name, folder)


def load(name, folder):
    model, report = MODELS[name].kind.from_pretrained(folder, output_loading_info=True)
    assert not any(report.values())
    return model.eval().requires_grad_(False)


def logits(model, **inputs):
    return model(TOKENS, use_cache=False, **inputs).logits


def assert_close(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4 * expected.abs().max())


def stack_of(model, prefix=""):
    lists = [each for name, each in model.named_modules() if prefix in name]
    return next(each for each in lists if type(each) is torch.nn.ModuleList and len(each) > 3)


def calls_of(model, prefix="", **inputs):
    """Each layer, with the arguments that the model gives it, such as its mask."""
    calls = []
    hooks = [
        layer.register_forward_pre_hook(lambda *call: calls.append(call), with_kwargs=True)
        for layer in stack_of(model, prefix)
    ]
    logits(model, **inputs)
    for hook in hooks:
        hook.remove()
    return calls


def logits_through(model, calls, prefix="", **inputs):
    """The logits if those layers ran in the place of the model's own. It reads no config."""
    _, arguments, named = calls_of(model, prefix, **inputs)[0]
    state = arguments[0] if arguments else named["hidden_states"]
    for layer, arguments, named in calls:
        others = {key: value for key, value in named.items() if key != "hidden_states"}
        output = layer(state, *arguments[1:], **others)
        state = output[0] if isinstance(output, tuple) else output
    with stack_of(model, prefix)[-1].register_forward_hook(lambda *_: output):
        return logits(model, **inputs)


def edit(stfs, folder, *arguments, code=0):
    output = folder.with_name("out")
    shutil.rmtree(output, ignore_errors=True)
    verb, *rest = arguments
    result = stfs.run(verb, folder, *rest, "--commit", "-o", f"output={output}", code=code)
    return result.stderr if code else output


def without(folder, *keys):
    config = json.loads((folder / "config.json").read_text())
    kept = {key: value for key, value in config.items() if key not in keys}
    (folder / "config.json").write_text(json.dumps(kept, indent=2))


@pytest.mark.parametrize("name", LANGUAGE_MODELS)
def test_layers(stfs, folder, name):
    model = save(name, folder)
    calls = calls_of(model)
    for number, order in enumerate(ORDERS):
        arguments = ("layers", "+".join(map(str, order)))
        if key := REFUSED.get((name.partition("For")[0], number)):
            assert key in edit(stfs, folder, *arguments, code=2)
            continue
        result = logits(load(name, edit(stfs, folder, *arguments)))
        assert_close(result, logits_through(model, [calls[layer] for layer in order]))
        assert not torch.allclose(result, logits(model))


@pytest.mark.parametrize(
    "name", ["Gemma2", "Gemma3", "Cohere2", "GptOss", "Qwen3Next", "SmolLM3", "Llama4", "Olmo3"]
)
def test_layers_of_a_config_that_leaves_their_kinds_to_the_loader(stfs, folder, name):
    name += "ForCausalLM"
    model = save(name, folder)
    without(folder, "layer_types", "no_rope_layers", "_sliding_window_pattern")
    calls = calls_of(model)
    result = load(name, edit(stfs, folder, "layers", "--drop", "2"))
    assert_close(logits(result), logits_through(model, calls[:2] + calls[3:]))


@pytest.mark.parametrize("name", ["Qwen3", "Gemma3", "DeepseekV3", "Qwen3Next"])
def test_layers_of_two_models(stfs, folder, tmp_path, name):
    name += "ForCausalLM"
    model, other = save(name, folder), save(name, tmp_path / "other", initializer_range=0.1)
    result = edit(stfs, folder, "layers", "0:4", f"{tmp_path}/other::3:7", "6:")
    own = calls_of(model)
    expected = logits_through(model, own[:4] + calls_of(other)[3:7] + own[6:])
    assert_close(logits(load(name, result)), expected)


@pytest.mark.parametrize("name", ["T5", "MT5", "Bart", "MBart", "Pegasus", "M2M100"])
@pytest.mark.parametrize("half", ["encoder", "decoder"])
def test_layers_of_one_half(stfs, folder, name, half):
    name += "ForConditionalGeneration"
    MODELS[name].save(folder)
    without(folder, "num_decoder_layers")
    model, inputs = load(name, folder), {"decoder_input_ids": TOKENS[:, :6]}
    assert "--stack" in edit(stfs, folder, "layers", "--drop", "0", code=2)
    result = load(name, edit(stfs, folder, "layers", "1+3+2", "--stack", half))
    calls = calls_of(model, half, **inputs)
    expected = logits_through(model, [calls[1], calls[3], calls[2]], half, **inputs)
    assert_close(logits(result, **inputs), expected)


@pytest.mark.parametrize(
    "architecture",
    [
        each
        for each in tiny.TRANSFORMERS + tiny.DIFFUSERS
        if each.name not in LANGUAGE_MODELS and not each.name.endswith("T5ForConditionalGeneration")
    ],
    ids=lambda architecture: architecture.name,
)
def test_any_stack_is_refused_or_loads_whole(stfs, folder, architecture):
    architecture.save(folder)
    saved = 0
    stacks = {
        name[: name.index(".1.")]
        for name in load_file(folder / architecture.weights)
        if ".1." in name
    }
    for stack in sorted(stacks) or ["none"]:
        output = folder.with_name(f"without-{stack}")
        options = ["--stack", stack, "--commit", "-o", f"output={output}"]
        is_saved = stfs.run("layers", folder, "--drop", "1", *options, code=(0, 2)).returncode == 0
        assert output.exists() == is_saved
        assert not is_saved or architecture.fault_of(output) is None, stack
        saved += is_saved
    assert bool(saved) != architecture.name.startswith(WITHOUT_STACK)


def mixtures_of(model):
    """`{layer: the module that has its experts and their router}`"""
    return {
        number: next(each for each in layer.modules() if hasattr(each, "experts"))
        for number, layer in enumerate(stack_of(model))
        if any(hasattr(each, "experts") for each in layer.modules())
    }


def prune(mixture, kept):
    for name, module in mixture.named_modules():
        tensors = [*module.parameters(recurse=False), *module.buffers(recurse=False)]
        for tensor in [] if "shared" in name else tensors:
            tensor.data = tensor.index_select(list(tensor.shape).index(EXPERTS), torch.tensor(kept))
        for count in ("num_experts", "n_routed_experts", "num_local_experts"):
            if hasattr(module, count):
                setattr(module, count, len(kept))


@pytest.mark.parametrize("name", MIXTURES)
@pytest.mark.parametrize("fused", [False, True])
def test_kept_experts(stfs, folder, tmp_path, name, fused):
    model = save(name, folder)
    torch.manual_seed(1)
    for mixture in mixtures_of(model).values():
        for tensor in [*mixture.parameters(), *mixture.buffers()]:
            tensor.normal_(std=0.2)
    model.save_pretrained(folder, save_original_format=not fused)
    before = logits(model)
    lists = {layer: torch.randperm(EXPERTS)[:4].tolist() for layer in mixtures_of(model)}
    (tmp_path / "kept.json").write_text(json.dumps(lists))
    result = load(name, edit(stfs, folder, "experts", "--keep", "@kept.json"))
    for layer, mixture in mixtures_of(model).items():
        prune(mixture, lists[layer])
    assert_close(logits(result), logits(model))
    assert not torch.allclose(logits(result), before)


def test_expert_groups(stfs, folder):
    """An expert whose bias is far below the others is as good as gone."""
    name, kept = "DeepseekV3ForCausalLM", [0, 3, 2, 9, 10, 11, 13, 14, 12]
    model = save(name, folder, n_routed_experts=16, n_group=4, topk_group=2)
    result = load(name, edit(stfs, folder, "experts", "--keep", "+".join(map(str, kept))))
    for mixture in mixtures_of(model).values():
        mixture.gate.e_score_correction_bias[[each not in kept for each in range(16)]] = -100
    assert_close(logits(result), logits(model))
    assert "n_group" in edit(stfs, folder, "experts", "--keep", "0:10", code=2)


def assert_same_tensors(one, other):
    one, other = (load_file(folder / "model.safetensors") for folder in (one, other))
    assert one.keys() == other.keys()
    assert all(torch.equal(one[name], other[name]) for name in one)


@pytest.mark.parametrize("name", MIXTURES)
def test_fusing_and_splitting_equal_the_loaders_own_save(stfs, folder, tmp_path, name):
    model, fused = save(name, folder), tmp_path / "fused"
    if name.startswith(ONLY_FUSED):
        assert "cannot tell how" in edit(stfs, folder, "experts", "--split", code=2)
        return
    model.save_pretrained(fused, save_original_format=False)
    for source, flag, judge in ((folder, "--fuse", fused), (fused, "--split", folder)):
        result = edit(stfs, source, "experts", flag)
        assert_close(logits(load(name, result)), logits(model))
        # transformers also gives the router's bias of Ernie another name.
        if not name.startswith("Ernie"):
            assert_same_tensors(result, judge)


@pytest.mark.parametrize("name", ["Llava", "Gemma3", "Qwen2_5_VL", "Qwen3VL", "Idefics3"])
def test_a_dropped_tower_is_restored(stfs, folder, tmp_path, name):
    name, original = f"{name}ForConditionalGeneration", tmp_path / "original"
    MODELS[name].save(original)
    shutil.copytree(original, folder, dirs_exist_ok=True)
    stfs.run("rm", folder, "*vis*", "--commit", "-o", "accept=config")
    assert MODELS[name].fault_of(folder)
    result = edit(stfs, folder, "graft", original, "--missing")
    assert MODELS[name].fault_of(result) is None
    assert_same_tensors(result, original)


@pytest.mark.parametrize("name", ["Qwen3_5", "Qwen3_5Moe", "Gemma3", "Llava"])
def test_a_tower_is_restored_to_a_language_model(stfs, folder, tmp_path, name):
    whole, original = Architecture(f"{name}ForConditionalGeneration"), tmp_path / "original"
    whole.save(original)
    tuned = AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(original).text_config)
    if name.startswith("Qwen"):
        tuned = AutoModelForCausalLM.from_pretrained(original)
    tuned.requires_grad_(False).model.norm.weight.add_(1)
    tuned.eval().save_pretrained(folder)
    if not name.startswith("Qwen"):
        assert "'^' language_model.`" in edit(stfs, folder, "graft", original, "--missing", code=2)
        stfs.run("rename", folder, "^", "language_model.", "-o", f"output={folder.parent}/out")
    result = edit(stfs, folder, "graft", original, "--missing")
    assert whole.fault_of(result) is None
    assert_close(logits(whole.kind.from_pretrained(result)), logits(tuned))


def test_a_swapped_vae_decodes_as_the_new_one(stfs, folder):
    blocks = {"down_block_types": ["DownEncoderBlock2D"], "up_block_types": ["UpDecoderBlock2D"]}
    old, new = (AutoencoderKL(block_out_channels=[32], **blocks).eval() for _ in range(2))
    old.save_pretrained(folder / "config")
    checkpoint = {"model.diffusion_model.out.0.weight": torch.ones(4)}
    checkpoint |= {f"first_stage_model.{k}": v for k, v in original_names(old).items()}
    save_file(checkpoint, source := folder / "sd.safetensors")
    save_file(original_names(new), vae := folder / "vae.safetensors")
    stfs.run("graft", source, vae, "--prefix", "=first_stage_model.", "--commit")
    result = AutoencoderKL.from_single_file(source, config=str(folder / "config"))
    image = torch.randn(1, 3, 8, 8)
    assert torch.equal(result(image).sample, new(image).sample)


def original_names(vae):
    """The weights of a VAE of one block, as a single-file checkpoint has them."""
    renames = """down_blocks.0.resnets=down.0.block up_blocks.0.resnets=up.0.block
    mid_block.resnets.0=mid.block_1 mid_block.resnets.1=mid.block_2 conv_norm_out=norm_out
    mid_block.attentions.0=mid.attn_1 group_norm=norm to_out.0=proj_out .to_=."""
    weights = {}
    for name, tensor in vae.state_dict().items():
        for rename in renames.split():
            name = name.replace(*rename.split("="))
        weights[name] = tensor[..., None, None] if tensor.ndim == 2 else tensor
    return weights


@pytest.mark.parametrize(
    "name",
    [
        *(f"{each}ForCausalLM" for each in ["Llama", "Gemma3", "Phi", "GPTNeoX", "Mamba", "Bloom"]),
        *(f"{each}ForMaskedLM" for each in ["Bert", "Roberta", "DistilBert", "ModernBert"]),
        *(f"{each}ForConditionalGeneration" for each in ["Bart", "T5", "Llava", "Qwen3VL"]),
    ],
)
@pytest.mark.parametrize("known", [120, 127])
def test_added_tokens_score_as_the_mean(stfs, folder, name, known):
    MODELS[name].save(folder)
    words = Tokenizer(WordLevel({f"w{i}": i for i in range(known)}, "w0"))
    PreTrainedTokenizerFast(tokenizer_object=words).save_pretrained(folder)
    inputs = {"decoder_input_ids": TOKENS} if name.startswith(("Bart", "T5")) else {}
    before = logits(load(name, folder), **inputs)
    result = edit(stfs, folder, "tokens", "<a>", "<b>")
    assert PreTrainedTokenizerFast.from_pretrained(result).encode("<b><a>") == [known + 1, known]
    mean = before[..., :known].mean(-1, keepdim=True)
    expected = torch.cat([before[..., :known], mean, mean, before[..., known + 2 :]], -1)
    assert_close(logits(load(name, result), **inputs), expected)
