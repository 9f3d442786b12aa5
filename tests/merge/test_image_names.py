"""Image adapters across namings, and LoHa and LoKr. tests/makers has diffusers judge every name."""

import numpy as np
import pytest

from support.merging import assert_merged, factors, load, noise, pair, save, staged, wide

QKV = "model.diffusion_model.double_blocks.0.img_attn.qkv.weight"
SHIFT = "model.diffusion_model.final_layer.adaLN_modulation.1.weight"
CLIP = "conditioner.embedders.1.model."
SINGLE = {
    QKV: noise(24, 8),
    SHIFT: noise(16, 8),
    "model.diffusion_model.output_blocks.4.0.in_layers.2.weight": noise(4, 6, 3, 3),
    CLIP + "transformer.resblocks.1.attn.in_proj_weight": noise(18, 6),
    CLIP + "text_projection": noise(6, 6),
}
SPLIT = {f"transformer_blocks.0.attn.to_{x}.weight": noise(8, 8, seed=x) for x in "qkv"}


@pytest.fixture
def merged(stfs, folder):
    def run(model, adapter, *flags, code=0):
        target = save(folder / "model.safetensors", model)
        adapter = save(folder / "adapter.safetensors", adapter)
        done = stfs.run("merge", target, "--lora", adapter, "--commit", *flags, code=code)
        return done.stderr if code else load(target)

    return run


def test_diffusers_names_go_into_a_single_file(merged):
    conv, fused, projection = list(SINGLE)[2:]
    shapes = {
        "transformer.transformer_blocks.0.attn.to_q": (8, 8, QKV, np.s_[:8]),
        "transformer.transformer_blocks.0.attn.to_v": (8, 8, QKV, np.s_[16:]),
        "transformer.norm_out.linear": (16, 8, SHIFT, np.roll(np.arange(16), 8)),
        "lora_unet_up_blocks_1_resnets_1_conv1": (4, 54, conv, np.s_[:]),
        "lora_te2_text_model_encoder_layers_1_self_attn_k_proj": (6, 6, fused, np.s_[6:12]),
        "text_encoder_2.text_projection": (6, 6, projection, np.s_[:]),
    }
    adapter, expected = {}, {name: wide(array) for name, array in SINGLE.items()}
    for module, (outputs, inputs, name, rows) in shapes.items():
        down, up = factors(module, outputs, inputs)
        adapter |= pair(module, down, up)
        change = (wide(up) @ down).reshape(outputs, *SINGLE[name].shape[1:])
        expected[name][rows] += change.T if name == projection else change
    assert_merged(merged(SINGLE, adapter), SINGLE, expected)


A, B, C, D = noise(24, 2), noise(2, 8), noise(24, 2, seed=1), noise(2, 8, seed=1)
SMALL, ALPHA = noise(4, 2), np.array(3, np.float32)
KINDS = {
    "lora": ({"lora_up.weight": A, "lora_down.weight": B}, 1.5 * wide(A) @ B),
    "loha": (
        {"hada_w1_a": A, "hada_w1_b": B, "hada_w2_a": C, "hada_w2_b": D},
        1.5 * (wide(A) @ B) * (wide(C) @ D),
    ),
    "lokr": (
        {"lokr_w1": SMALL, "lokr_w2_a": A[:6], "lokr_w2_b": B[:, :4]},
        1.5 * np.kron(SMALL, wide(A[:6]) @ B[:, :4]),
    ),
    "full lokr": ({"lokr_w1": SMALL, "lokr_w2": noise(6, 4)}, np.kron(wide(SMALL), noise(6, 4))),
}


def fused_adapter(parts):
    return {f"lora_unet_double_blocks_0_img_attn_qkv.{part}": parts[part] for part in parts}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("magnitudes", [{}, {"dora_scale": noise(24, 1)}], ids=["plain", "dora"])
def test_a_fused_layer_is_split_for_diffusers(merged, kind, magnitudes):
    parts, change = KINDS[kind]
    before = np.concatenate(list(SPLIT.values()))
    after = before + change
    if magnitudes:
        after *= magnitudes["dora_scale"] / np.linalg.norm(after, axis=1, keepdims=True)
    actual = merged(SPLIT, fused_adapter(parts | magnitudes | {"alpha": ALPHA}), "--weight", "0.5")
    assert_merged(actual, SPLIT, dict(zip(SPLIT, np.split((before + after) / 2, 3), strict=True)))


def test_a_staged_loha_takes_only_its_factors_and_resumes(stfs, folder):
    target = save(folder / "model.safetensors", {"q.weight": noise(600, 500, dtype="BF16")})
    sides = [factors(side, 600, 500) for side in "12"]
    names = [f"q.hada_w{side}_{part}" for side in "12" for part in "ba"]
    adapter = save(folder / "a.safetensors", dict(zip(names, sides[0] + sides[1], strict=True)))
    stfs.run("merge", target, "--lora", adapter)
    adapter.unlink()
    assert sum(path.stat().st_size for path in folder.rglob("*") if path != target) < 200_000
    change = np.prod([wide(up) @ down for down, up in sides], axis=0)
    before = load(target)
    assert_merged(
        staged(stfs.mount(target)), before, {"q.weight": wide(before["q.weight"]) + change}
    )


@pytest.mark.parametrize(
    ("parts", "cause", "code"),
    [
        (KINDS["lora"][0] | {"dora_scale": noise(1, 8)}, "cannot be split", 2),
        ({"lora_up.weight": A[:22], "lora_down.weight": B}, "22 rows", 2),
        ({"lokr_w1": SMALL, "lokr_w2": noise(6, 5)}, "do not fit", 2),
        ({"hada_w1_a": A, "hada_w1_b": B}, "lacks a factor", 3),
        (KINDS["lora"][0] | {"lokr_w1": SMALL}, "two kinds", 3),
    ],
)
def test_refusals(merged, parts, cause, code):
    assert cause in merged(SPLIT, fused_adapter(parts), code=code)


def test_an_encoder_that_the_file_lacks_can_be_left_out(merged):
    parts, change = KINDS["lora"]
    encoder = pair("lora_te1_text_model_encoder_layers_1_mlp_fc1", *factors("fc1", 4, 6))
    adapter = fused_adapter(parts | {"alpha": ALPHA}) | encoder
    assert "--except" in merged(SINGLE, adapter, code=2)
    assert_merged(
        merged(SINGLE, adapter, "--except", "lora_te*"), SINGLE, {QKV: SINGLE[QKV] + change}
    )
