"""Tiny random models of many architectures, as transformers and diffusers write and load them."""

import copy
import json
from dataclasses import dataclass, field

import diffusers
import torch
import transformers

LAYERS, HIDDEN, HEADS = 4, 32, 4
# Each setting that a config has is made this small. Some agree by chance, as in real models.
_SMALL = {
    LAYERS: "num_hidden_layers n_layer n_layers num_layers encoder_layers decoder_layers depth "
    "num_decoder_layers",
    HIDDEN: "hidden_size n_embd d_model dim embed_dim word_embed_proj_dim out_hidden_size "
    "pooler_hidden_size",
    8: "head_dim d_kv qk_nope_head_dim v_head_dim linear_key_head_dim linear_value_head_dim "
    "state_size mamba_d_state",
    80: "intermediate_size d_ff ffn_dim encoder_ffn_dim decoder_ffn_dim hidden_dim "
    "ffn_hidden_size intermediate_size_mlp",
    24: "moe_intermediate_size projection_dim embedding_size",
    40: "shared_expert_intermediate_size shared_intermediate_size",
    6: "num_experts num_local_experts n_routed_experts",
    12: "kv_lora_rank",
    20: "q_lora_rank",
    128: "vocab_size decoder_vocab_size",
    64: "max_position_embeddings n_positions max_source_positions max_target_positions "
    "num_position_embeddings",
    28: "image_size",
    14: "patch_size",
    2: "num_key_value_heads num_experts_per_tok linear_num_key_heads",
    1: "n_group topk_group first_k_dense_replace",
}
SMALL = {key: value for value, keys in _SMALL.items() for key in keys.split()} | dict.fromkeys(
    [
        *("num_attention_heads", "n_head", "n_heads", "num_heads", "linear_num_value_heads"),
        *("encoder_attention_heads", "decoder_attention_heads", "qk_rope_head_dim", "rotary_dim"),
    ],
    HEADS,
)


def small(config):
    settings = {}
    for key, value in config.to_dict().items():
        nested = getattr(config, key, None) if key in config.sub_configs else None
        if isinstance(nested, transformers.PretrainedConfig):
            settings[key] = {"model_type": nested.model_type, **small(nested)}
        elif type(value) is int and key in SMALL:
            settings[key] = SMALL[key]
        elif type(value) is int and key.endswith(("token_id", "token_index")):
            settings[key] = min(value, 3)
    return settings


def merged(settings, changes):
    result = copy.deepcopy(settings)
    for key, value in changes.items():
        is_nested = isinstance(value, dict) and isinstance(result.get(key), dict)
        result[key] = merged(result[key], value) if is_nested else value
    return result


@dataclass
class Architecture:
    """A class of either package, and what it needs to be built small."""

    name: str
    settings: dict = field(default_factory=dict)

    @property
    def is_of_diffusers(self):
        return not hasattr(transformers, self.name)

    @property
    def kind(self):
        return getattr(diffusers if self.is_of_diffusers else transformers, self.name)

    @property
    def weights(self):
        return ("diffusion_pytorch_model" if self.is_of_diffusers else "model") + ".safetensors"

    def save(self, folder, changes=None):
        """Writes a model with the package's defaults, and returns its config."""
        torch.manual_seed(0)
        if self.is_of_diffusers:
            model = self.kind(**merged(self.settings, changes or {}))
        else:
            config = self.kind.config_class
            settings = merged(merged(small(config()), self.settings), changes or {})
            with torch.device("meta"):
                size = self.kind(config(**copy.deepcopy(settings))).num_parameters()
            assert size < 5_000_000, f"{self.name} is not tiny"
            model = self.kind(config(**settings))
        model.save_pretrained(folder)
        return json.loads((folder / "config.json").read_text())

    def fault_of(self, folder):
        """Why the real loader does not load the folder whole, or None if it does."""
        try:
            _, found = self.kind.from_pretrained(folder, output_loading_info=True)
        except Exception as error:  # Loaders refuse a model in many ways.
            return f"{type(error).__name__}: {error}"[:200]
        faults = {kind: sorted(map(str, keys))[:2] for kind, keys in found.items() if keys}
        return str(faults) if faults else None


def _all(pattern, names):
    return [Architecture(pattern.format(name)) for name in names.split()]


_MULTI_HEAD = {"num_key_value_heads": HEADS}
_ATTENTION = {"num_attention_heads": 2, "attention_head_dim": 8}
TRANSFORMERS = [
    *_all(
        "{}ForCausalLM",
        """Llama Mistral Mixtral Qwen2 Qwen3 Qwen2Moe Qwen3Moe Qwen3Next Gemma Gemma2 Gemma3 Phi
        Phi3 Phimoe GPTNeoX GPTJ GPTBigCode Bloom OPT Falcon Mpt Starcoder2 StableLm Olmo Olmo2
        Cohere Cohere2 Granite GraniteMoe GptOss Glm4 Glm4Moe SmolLM3 Exaone4 Llama4 Mamba Lfm2
        Persimmon BioGpt XGLM CodeGen Ernie4_5 Helium Arcee Qwen3_5 Olmoe""",
    ),
    Architecture("DeepseekV2ForCausalLM", _MULTI_HEAD | {"num_experts_per_tok": 2}),
    Architecture("DeepseekV3ForCausalLM", _MULTI_HEAD),
    Architecture("JambaForCausalLM", {"attn_layer_period": 2, "attn_layer_offset": 1}),
    Architecture("GPT2LMHeadModel"),
    *_all("{}ForMaskedLM", "Bert Roberta DistilBert Electra Albert ModernBert DebertaV2 MPNet"),
    *_all("{}ForSequenceClassification", "XLMRoberta"),
    *_all(
        "{}ForConditionalGeneration",
        "T5 MT5 Bart MBart Pegasus M2M100 Whisper Llava Gemma3 Qwen2VL Qwen2_5_VL Qwen3VL Idefics3",
    ),
    *_all("{}Model", "MarianMT CLIP Siglip Dinov2 CLIPText"),
    *_all("{}ForImageClassification", "ViT DeiT Beit"),
    Architecture("SwinForImageClassification", {"depths": [2, 3], "num_heads": [2, 4]}),
    Architecture(
        "ConvNextForImageClassification",
        {"num_stages": 2, "depths": [2, 3], "hidden_sizes": [16, 24]},
    ),
    Architecture("ResNetForImageClassification", {"depths": [2, 3], "hidden_sizes": [16, 32]}),
    Architecture("Wav2Vec2ForCTC", {"conv_dim": [12] * 7, "num_conv_pos_embedding_groups": 4}),
]
DIFFUSERS = [
    Architecture(
        "UNet2DConditionModel",
        {
            "block_out_channels": [16, 32],
            "down_block_types": ["CrossAttnDownBlock2D", "DownBlock2D"],
            "up_block_types": ["UpBlock2D", "CrossAttnUpBlock2D"],
            "cross_attention_dim": 24,
            "attention_head_dim": 4,
            "norm_num_groups": 4,
            "transformer_layers_per_block": 2,
        },
    ),
    Architecture(
        "AutoencoderKL",
        {
            "block_out_channels": [16, 32],
            "down_block_types": ["DownEncoderBlock2D"] * 2,
            "up_block_types": ["UpDecoderBlock2D"] * 2,
            "layers_per_block": 2,
            "norm_num_groups": 4,
        },
    ),
    Architecture(
        "FluxTransformer2DModel",
        _ATTENTION
        | {"num_layers": 3, "num_single_layers": 4, "axes_dims_rope": [2, 2, 4]}
        | {"joint_attention_dim": 24, "pooled_projection_dim": 20},
    ),
    Architecture(
        "SD3Transformer2DModel",
        _ATTENTION
        | {"num_layers": 4, "joint_attention_dim": 24, "caption_projection_dim": 16}
        | {"pooled_projection_dim": 20, "pos_embed_max_size": 8, "sample_size": 8},
    ),
    Architecture("DiTTransformer2DModel", _ATTENTION | {"num_layers": 4}),
    Architecture(
        "PixArtTransformer2DModel",
        _ATTENTION | {"num_layers": 4, "cross_attention_dim": 16, "caption_channels": 24},
    ),
    Architecture(
        "WanTransformer3DModel", _ATTENTION | {"num_layers": 4, "ffn_dim": 80, "text_dim": 24}
    ),
]
