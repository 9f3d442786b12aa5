"""Tiny pipelines of Stable Diffusion, SDXL and Flux, and the same as single files."""

import inspect
import re

import diffusers
import torch
import transformers
from diffusers.loaders import lora_pipeline, single_file_model

WEIGHTED = ("unet", "transformer", "text_encoder", "text_encoder_2")
FLUX_WIDTH = 16


def clip(kind, width):
    config = transformers.CLIPTextConfig(
        vocab_size=50, hidden_size=width, intermediate_size=24, num_hidden_layers=2,
        num_attention_heads=2, projection_dim=width,
    )  # fmt: skip
    return kind(config)


def unet(down, **more):
    return diffusers.UNet2DConditionModel(
        block_out_channels=(8, 8, 16), norm_num_groups=4, cross_attention_dim=16, sample_size=64,
        attention_head_dim=4, down_block_types=[f"{kind}DownBlock2D" for kind in down],
        up_block_types=[f"{kind}UpBlock2D" for kind in reversed(down)], **more,
    )  # fmt: skip


def build(family):
    torch.manual_seed(0)
    parts = {
        "vae": diffusers.AutoencoderKL(block_out_channels=(4,), norm_num_groups=2),
        "text_encoder": clip(transformers.CLIPTextModel, 16),
        "tokenizer": None,
        "scheduler": diffusers.DDIMScheduler(steps_offset=1, clip_sample=False),
    }
    if family == "sd":
        return diffusers.StableDiffusionPipeline(
            unet=unet(["CrossAttn", "CrossAttn", ""]), safety_checker=None, feature_extractor=None,
            requires_safety_checker=False, **parts,
        )  # fmt: skip
    if family == "sdxl":
        denoiser = unet(
            ["", "CrossAttn", "CrossAttn"], transformer_layers_per_block=(1, 1, 2),
            use_linear_projection=True, addition_embed_type="text_time", addition_time_embed_dim=4,
            projection_class_embeddings_input_dim=36,
        )  # fmt: skip
        second = clip(transformers.CLIPTextModelWithProjection, 12)
        return diffusers.StableDiffusionXLPipeline(
            unet=denoiser, text_encoder_2=second, tokenizer_2=None, **parts
        )
    denoiser = diffusers.FluxTransformer2DModel(
        in_channels=4, num_layers=2, num_single_layers=2, attention_head_dim=FLUX_WIDTH // 2,
        num_attention_heads=2, joint_attention_dim=12, pooled_projection_dim=16,
        guidance_embeds=True, axes_dims_rope=(2, 2, 4),
    )  # fmt: skip
    return diffusers.FluxPipeline(
        transformer=denoiser, text_encoder_2=None, tokenizer_2=None, **parts
    )


def narrow_flux(monkeypatch):
    """diffusers' converters have the real model's width written into them."""

    def narrowed(function):
        source = inspect.getsource(function).replace("3072", str(FLUX_WIDTH))
        scope = dict(function.__globals__)
        exec(source.replace("12288", str(4 * FLUX_WIDTH)), scope)
        return scope[function.__name__]

    entry = single_file_model.SINGLE_FILE_LOADABLE_CLASSES["FluxTransformer2DModel"]
    monkeypatch.setitem(entry, "checkpoint_mapping_fn", narrowed(entry["checkpoint_mapping_fn"]))
    name = "_convert_kohya_flux_lora_to_diffusers"
    convert = narrowed(getattr(lora_pipeline, name))

    def with_prefixes(adapter):
        """diffusers 0.44 gives the layers outside the blocks no component, and so drops them."""
        return renamed(convert(adapter), [(r"^(?!transformer\.|text_encoder\.)", "transformer.")])

    monkeypatch.setattr(lora_pipeline, name, with_prefixes)


def components(pipeline):
    return {name: part for name in WEIGHTED if (part := getattr(pipeline, name, None)) is not None}


def weights(pipeline):
    return {
        f"{name}.{key.removeprefix('text_model.')}": value.clone()
        for name, part in components(pipeline).items()
        for key, value in part.state_dict().items()
    }


def renamed(tensors, rules):
    """Names that become the same are joined, in the order of the number behind their #."""
    joined = {}
    for name, tensor in tensors.items():
        for pattern, replacement in rules:
            name = re.sub(pattern, replacement, name)
        place = re.search(r"#\d|$", name)[0]
        joined.setdefault(name.replace(place, ""), {})[place] = tensor
    return {name: torch.cat([parts[at] for at in sorted(parts)]) for name, parts in joined.items()}


def original_unet(model):
    def block(match):
        side, level, kind, layer = match[1], int(match[2]), match[3], int(match[4])
        number = 3 * level + (2 if "samplers" in kind else layer)
        if side == "down":
            return f"input_blocks.{number + 1}.{int(kind == 'attentions')}"
        attends = hasattr(model.up_blocks[level], "attentions")
        return f"output_blocks.{number}.{ {'resnets': 0, 'attentions': 1}.get(kind, 1 + attends) }"

    inner = {"norm1": "in_layers.0", "conv1": "in_layers.2", "time_emb_proj": "emb_layers.1"}
    inner |= {"norm2": "out_layers.0", "conv2": "out_layers.3", "conv_shortcut": "skip_connection"}
    rules = [
        (r"(resnets\.\d\.)(\w+)", lambda match: match[1] + inner[match[2]]),
        (r"(downsamplers\.0)\.conv", r"\1.op"),
        (r"(down|up)_blocks\.(\d)\.(\w+)\.(\d)", block),
        (r"mid_block\.resnets\.(\d)", lambda match: f"middle_block.{2 * int(match[1])}"),
        (r"mid_block\.attentions\.0", "middle_block.1"),
        (r"_embedding\.linear_(\d)", lambda match: f"_embedding.{2 * int(match[1]) - 2}"),
        ("time_embedding", "time_embed"),
        ("add_embedding", "label_emb.0"),
        ("conv_in", "input_blocks.0.0"),
        ("conv_norm_out", "out.0"),
        ("conv_out", "out.2"),
    ]
    return renamed(model.state_dict(), rules)


def fused(template):
    return lambda match: template.format(*match.groups()) + f"#{'qkvm'.index(match.groups()[-1])}"


def original_flux(model):
    single, double = r"^single_transformer_blocks(\.\d\.)", r"^transformer_blocks(\.\d\.)"
    inner = {
        "attn.to_out.0": "img_attn.proj", "attn.to_add_out": "txt_attn.proj",
        "ff.net.0.proj": "img_mlp.0", "ff.net.2": "img_mlp.2", "norm1.linear": "img_mod.lin",
        "ff_context.net.0.proj": "txt_mlp.0", "ff_context.net.2": "txt_mlp.2",
        "norm1_context.linear": "txt_mod.lin",
    }  # fmt: skip
    rules = [
        (r"norm_(added_)?q\.weight", r"\1norm.query_norm.scale"),
        (r"norm_(added_)?k\.weight", r"\1norm.key_norm.scale"),
        (single + r"(?:attn\.to_|proj_)([qkvm])(?:lp)?", fused("single_blocks{}linear1")),
        (single + "proj_out", r"single_blocks\1linear2"),
        (single + "norm.linear", r"single_blocks\1modulation.lin"),
        (single + r"attn\.", r"single_blocks\1"),
        (double + r"attn\.to_([qkv])", fused("double_blocks{}img_attn.qkv")),
        (double + r"attn\.add_([qkv])_proj", fused("double_blocks{}txt_attn.qkv")),
        *((double + name, r"double_blocks\1" + to) for name, to in inner.items()),
        (double + r"attn\.added_", r"double_blocks\1txt_attn."),
        (double + "attn", r"double_blocks\1img_attn"),
        ("time_text_embed.timestep_embedder", "time_in"),
        ("time_text_embed.text_embedder", "vector_in"),
        ("time_text_embed.guidance_embedder", "guidance_in"),
        ("linear_1", "in_layer"),
        ("linear_2", "out_layer"),
        ("context_embedder", "txt_in"),
        ("x_embedder", "img_in"),
        ("^proj_out", "final_layer.linear"),
        ("norm_out.linear", "final_layer.adaLN_modulation.1"),
    ]
    tensors = renamed(model.state_dict(), rules)
    return {name: t.roll(FLUX_WIDTH, 0) if "adaLN" in name else t for name, t in tensors.items()}


def original_denoiser(pipeline):
    if isinstance(pipeline, diffusers.FluxPipeline):
        return original_flux(pipeline.transformer)
    return original_unet(pipeline.unet)


def open_clip(model):
    rules = [
        (r"^text_model\.", ""),
        (r"self_attn\.([qkv])_proj\.", lambda match: f"attn.in_proj_#{'qkv'.index(match[1])}"),
        ("self_attn", "attn"),
        ("encoder.layers", "transformer.resblocks"),
        (r"layer_norm(\d)", r"ln_\1"),
        ("fc1", "c_fc"),
        ("fc2", "c_proj"),
        ("final_layer_norm", "ln_final"),
        ("embeddings.position_embedding.weight", "positional_embedding"),
        ("embeddings.", ""),
    ]
    tensors = renamed(model.state_dict(), rules)
    tensors["text_projection"] = tensors.pop("text_projection.weight").T.contiguous()
    return tensors


def single_file(pipeline):
    first = renamed(pipeline.text_encoder.state_dict(), [(r"^(text_model\.)?", "text_model.")])
    parts = {"model.diffusion_model.": original_denoiser(pipeline)}
    if isinstance(pipeline, diffusers.StableDiffusionPipeline):
        parts["cond_stage_model.transformer."] = first
    elif isinstance(pipeline, diffusers.FluxPipeline):
        parts["text_encoders.clip_l.transformer."] = first
    else:
        parts["conditioner.embedders.0.transformer."] = first
        parts["conditioner.embedders.1.model."] = open_clip(pipeline.text_encoder_2)
    return {prefix + name: t for prefix, part in parts.items() for name, t in part.items()}


def load_single_file(path, like, folder):
    """`like` is the pipeline that lies in `folder`."""
    absent = {name: part for name, part in like.components.items() if name not in components(like)}
    return type(like).from_single_file(str(path), config=str(folder), **absent)
