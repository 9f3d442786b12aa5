"""Image adapters under each naming, judged by diffusers' converters and its `fuse_lora`."""

import copy

import pytest
import torch
from safetensors.torch import load_file, save_file

from makers import images

pytestmark = pytest.mark.filterwarnings("ignore")
FAMILIES = ["sd", "sdxl", "flux"]
# diffusers 0.44 drops the alpha of these, which kohya applies.
UNSCALED = ("final_layer",)


@pytest.fixture(params=FAMILIES)
def pipeline(request, folder, monkeypatch):
    images.narrow_flux(monkeypatch)
    made = images.build(request.param)
    made.save_pretrained(folder / "pipeline")
    save_file(images.single_file(made), folder / "single.safetensors")
    return made


def factors(tensors, prefix, is_flat, seed=0, rank=2):
    """A LoRA on each linear layer and each convolution."""
    torch.manual_seed(seed)
    adapter = {}
    down, up = ("lora_down", "lora_up") if is_flat else ("lora_A", "lora_B")
    for name, weight in tensors.items():
        module = name.removesuffix(".weight")
        if weight.dim() < 2 or "embeddings." in name or "text_projection" in name:
            continue
        module = prefix + (module.replace(".", "_") if is_flat else module)
        kernel = [1] * (weight.dim() - 2)
        adapter[f"{module}.{down}.weight"] = 0.3 * torch.randn(rank, *weight.shape[1:])
        adapter[f"{module}.{up}.weight"] = 0.3 * torch.randn(len(weight), rank, *kernel)
        if is_flat and not name.startswith(UNSCALED):
            adapter[f"{module}.alpha"] = torch.tensor(1.5)
    return adapter


def adapter_for(pipeline, dialect, **options):
    parts = images.components(pipeline)
    name, denoiser = next(iter(parts.items()))
    is_sd = "XL" not in type(pipeline).__name__ and name == "unet"
    if dialect == "diffusers":
        adapter = factors(denoiser.state_dict(), f"{name}.", False, **options)
    else:
        tensors = denoiser.state_dict() if is_sd else images.original_denoiser(pipeline)
        adapter = factors(tensors, "lora_unet_", True, **options)
    for number, name in enumerate(list(parts)[1:], 1):
        tensors = images.renamed(parts[name].state_dict(), [(r"^(text_model\.)?", "text_model.")])
        prefix = (
            f"{name}." if dialect == "diffusers" else "lora_te_" if is_sd else f"lora_te{number}_"
        )
        adapter |= factors(tensors, prefix, dialect != "diffusers", **options)
    return adapter


def fused(pipeline, path, scale=1.0):
    live = copy.deepcopy(pipeline)
    # Without this, Stable Diffusion's pipeline does not renumber the original's blocks.
    more = {"unet_config": live.unet.config} if "StableDiffusionPipeline" in str(type(live)) else {}
    live.load_lora_weights(path.parent, weight_name=path.name, **more)
    live.fuse_lora(list(images.components(live)), lora_scale=scale)
    live.unload_lora_weights()
    return images.weights(live)


def assert_close(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4)


def assert_merges_to(stfs, folder, pipeline, adapter, expected, *flags):
    for target in ("pipeline", "single.safetensors"):
        output = folder / f"{adapter.stem}-{target}"
        stfs.run(
            "merge",
            folder / target,
            "--lora",
            adapter,
            *flags,
            "--commit",
            "-o",
            f"output={output}",
        )
        if output.is_dir():
            parts = images.components(pipeline)
            merged = copy.copy(pipeline)
            vars(merged).update({n: type(parts[n]).from_pretrained(output / n) for n in parts})
        else:
            merged = images.load_single_file(output, pipeline, folder / "pipeline")
        assert_close(images.weights(merged), expected)


@pytest.mark.parametrize("dialect", ["kohya", "diffusers"])
def test_merges_and_conversions_equal_fuse_lora(stfs, folder, pipeline, dialect):
    path = folder / "lora.safetensors"
    save_file(adapter_for(pipeline, dialect), path)
    before, expected = images.weights(pipeline), fused(pipeline, path, 0.7)
    changed = sum(not torch.equal(before[name], expected[name]) for name in before)
    assert changed >= len([key for key in load_file(path) if "down." in key or "_A." in key])
    assert_merges_to(stfs, folder, pipeline, path, expected, "--weight", "0.7")
    for name in ("kohya", "diffusers"):
        output = folder / f"{name}.safetensors"
        stfs.run("lora", output, path, "--weight", "0.7", "--format", name)
        assert_close(fused(pipeline, output), expected)


def test_comfyui_names(stfs, folder, pipeline):
    """ComfyUI names layers as a single file does. diffusers gets the same under kohya's names."""
    original = images.original_denoiser(pipeline)
    comfy = factors(original, "diffusion_model.", False)
    kohya = {k: v for k, v in factors(original, "lora_unet_", True).items() if "alpha" not in k}
    # diffusers takes the upsampler of a block without attention for an attention.
    for adapter in (comfy, kohya):
        for key in [key for key in adapter if "output_blocks_2_1_conv" in key.replace(".", "_")]:
            del adapter[key]
    save_file(comfy, folder / "comfy.safetensors")
    save_file(kohya, folder / "kohya.safetensors")
    expected = fused(pipeline, folder / "kohya.safetensors")
    assert_merges_to(stfs, folder, pipeline, folder / "comfy.safetensors", expected)


@pytest.mark.parametrize("name", ["kohya", "diffusers"])
def test_extraction_loads_in_diffusers(stfs, folder, pipeline, name):
    path, output = folder / "lora.safetensors", folder / "extracted.safetensors"
    save_file(adapter_for(pipeline, "diffusers"), path)
    tuned = folder / "tuned.safetensors"
    stfs.run(
        "merge", folder / "single.safetensors", "--lora", path, "--commit", "-o", f"output={tuned}"
    )
    # A fused layer of Flux joins four changes of rank 2.
    stfs.run("lora", output, tuned, "--base", folder / "pipeline", "--rank", "8", "--format", name)
    assert_close(fused(pipeline, output), fused(pipeline, path))
