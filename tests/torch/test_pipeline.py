"""A small Stable Diffusion pipeline, edited with stfs and judged by diffusers."""

import json

import numpy as np
import pytest
import torch
from diffusers import AutoencoderKL, DDIMScheduler, StableDiffusionPipeline, UNet2DConditionModel
from transformers import CLIPTextConfig, CLIPTextModel, CLIPTokenizer

CLASSES = {"unet": UNet2DConditionModel, "vae": AutoencoderKL, "text_encoder": CLIPTextModel}
BIAS = np.array([2, -2, 1, -1], np.float16)


@pytest.fixture
def original(tmp_path):
    torch.manual_seed(0)
    words = tmp_path / "words"
    words.mkdir()
    vocabulary = {"<|startoftext|>": 0, "<|endoftext|>": 1, "a</w>": 2}
    (words / "vocab.json").write_text(json.dumps(vocabulary))
    (words / "merges.txt").write_text("#version: 0.2\n")
    small = {"block_out_channels": (8, 16), "norm_num_groups": 4, "layers_per_block": 1}
    text = CLIPTextConfig(
        vocab_size=3,
        hidden_size=16,
        intermediate_size=16,
        num_attention_heads=2,
        num_hidden_layers=2,
        bos_token_id=0,
        eos_token_id=1,
        pad_token_id=1,
    )
    return StableDiffusionPipeline(
        unet=UNet2DConditionModel(
            sample_size=8,
            cross_attention_dim=16,
            down_block_types=("DownBlock2D", "CrossAttnDownBlock2D"),
            up_block_types=("CrossAttnUpBlock2D", "UpBlock2D"),
            **small,
        ),
        vae=AutoencoderKL(
            down_block_types=("DownEncoderBlock2D",) * 2,
            up_block_types=("UpDecoderBlock2D",) * 2,
            **small,
        ),
        text_encoder=CLIPTextModel(text),
        tokenizer=CLIPTokenizer.from_pretrained(words, model_max_length=8),
        scheduler=DDIMScheduler(steps_offset=1, clip_sample=False),
        safety_checker=None,
        feature_extractor=None,
        requires_safety_checker=False,
    )


def draw(pipeline):
    generator = torch.Generator().manual_seed(1)
    return pipeline("a", num_inference_steps=2, generator=generator, output_type="np").images[0]


def draw_from(folder, **options):
    for name, kind in CLASSES.items():
        _, report = kind.from_pretrained(folder / name, output_loading_info=True, **options)
        assert not any(report.values()), report
    return draw(StableDiffusionPipeline.from_pretrained(folder, **options).to(torch.float32))


def round_to_f16(pipeline):
    for name in CLASSES:
        for parameter in getattr(pipeline, name).parameters():
            parameter.data = parameter.data.half().float()


@pytest.mark.parametrize(
    ("saving", "to_output"), [({"max_shard_size": "40KB"}, False), ({"variant": "ema"}, True)]
)
def test_cast_and_edited_pipeline_makes_an_image(stfs, original, folder, saving, to_output):
    original.save_pretrained(folder, **saving)
    loading = {"variant": saving.get("variant")}
    round_to_f16(original)
    unedited = draw(original)
    original.unet.conv_out.bias.data = torch.from_numpy(BIAS).float()
    expected = draw(original)
    assert np.abs(expected - unedited).max() > 0.05

    saved = folder.parent / "mine" if to_output else folder
    mnt = stfs.mount(folder, *([f"output={saved},shard_size=30k"] if to_output else []))
    stfs.run("cast", mnt, "F16")
    np.save(mnt / ".as/npy/unet/conv_out.bias.npy", BIAS)
    np.testing.assert_allclose(draw_from(mnt / ".as/model", **loading), expected, atol=1e-4)
    mnt.umount()

    np.testing.assert_allclose(draw_from(saved, **loading), expected, atol=1e-4)
    assert list(json.loads(stfs.run("check", "--json", saved).stdout)["dtypes"]) == ["F16"]
    assert json.loads((saved / "text_encoder/config.json").read_text())["dtype"] == "float16"


def test_checkpoint_components_are_converted(stfs, original, folder):
    original.save_pretrained(folder, safe_serialization=False)
    assert (folder / "unet/diffusion_pytorch_model.bin").exists()
    saved = folder.parent / "mine"
    stfs.run("check", "--values", folder)
    stfs.run("convert", folder, saved)
    assert not list(saved.rglob("*.bin"))
    np.testing.assert_allclose(draw_from(saved), draw(original), atol=1e-4)
