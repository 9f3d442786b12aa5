"""Adapters of every dialect, judged by their formulas in NumPy."""

import json
import os
import random
import shutil

import numpy as np
import pytest

from support import merging
from support.merging import assert_merged, factors, noise, pair, save, save_peft, staged, wide


@pytest.fixture
def check(stfs, folder):
    """Merges an adapter into a new model, which must then have just the `changed` values."""

    def run(base, adapter, changed, *arguments):
        mnt = stfs.mount(save(folder / "base/model.safetensors", base))
        result = stfs.run("merge", mnt, "--lora", adapter, "--json", *arguments)
        assert sorted(json.loads(result.stdout)["merged"]) == sorted(changed)
        assert_merged(staged(mnt), base, changed)
        mnt.umount("--discard")

    return run


def product(down, up):
    return wide(up).reshape(len(up), -1) @ wide(down).reshape(len(down), -1)


def normed(values, magnitudes, axis):
    flat = values.reshape(len(values), -1)
    norms = np.linalg.norm(flat, axis=axis, keepdims=True)
    return (flat / norms * wide(magnitudes).reshape(norms.shape)).reshape(values.shape)


@pytest.mark.parametrize("seed", range(4))
def test_any_shape_gives_the_same_bytes_at_any_offset_and_after_a_kill(stfs, folder, seed):
    generator = random.Random(seed)
    base, adapter, exact = {"steps": np.array([1])}, {}, {}
    for module, dtype in enumerate(["BF16", "F16", "F32", "F64", "F8_E4M3"]):
        shape = generator.choice([1, 3, 37, 301]), generator.choice([1, 15, 48, 513, 1100])
        rank, factor_dtype = generator.choice([1, 3, 16]), generator.choice(["F32", "BF16", "F16"])
        down, up = factors(module, *shape, rank, factor_dtype)
        weight = base[f"m{module}.weight"] = noise(*shape, dtype=dtype)
        adapter |= pair(f"m{module}", down, up)
        exact[f"m{module}.weight"] = wide(weight) - 0.7 * 4 / rank * product(down, up)
    source = save(folder / "base/model.safetensors", base)
    mnt = stfs.mount(source)
    stfs.run("merge", mnt, "--lora", save_peft(folder / "lora", adapter), "--weight", "-0.7")
    shown = staged(mnt)
    assert_merged(shown, base, exact)

    mnt.crash()
    shutil.rmtree(folder / "lora")
    mnt = stfs.mount(source, "direct_io")
    for name in exact:
        whole = shown[name].tobytes()
        with (mnt / f"{name}.bin").open("rb") as file:
            for _ in range(20):
                at, size = generator.randrange(len(whole)), 3 ** generator.randrange(11)
                assert os.pread(file.fileno(), size, at) == whole[at : at + size]
    mnt.umount()
    assert_merged(merging.load(source), shown, {})


@pytest.mark.parametrize("rslora", [False, True])
def test_peft_s_patterns_and_scales(folder, check, rslora):
    layers = {"l.0.q": (2, 6), "l.1.q": (4, 5), "l.12.v": (8, 3), "l.1.kv": (4, 8), "v": (4, 2)}
    patterns = {"l.1.q": 5, r"(?:l)\.\d+?\.v": 3, "q": 6, "^v": 2}
    base, adapter, exact = {}, {}, {}
    for module, (rank, alpha) in layers.items():
        down, up = factors(module, 5, 7, rank)
        weight = base[f"{module}.weight"] = noise(5, 7)
        adapter |= pair(module, down, up)
        scale = alpha / (rank**0.5 if rslora else rank)
        exact[f"{module}.weight"] = weight + scale * product(down, up)
    config = {"lora_alpha": 8, "alpha_pattern": patterns, "use_rslora": rslora}
    check(base, save_peft(folder / "lora", adapter, **config), exact)


@pytest.mark.parametrize("dora", [False, True])
def test_embeddings_convolutions_and_transposed_layers(folder, check, dora):
    shapes = {"linear": (900, 400), "embed": (6, 6), "conv": (5, 3, 2, 2), "c_fc": (6, 24)}
    base = {f"{module}.weight": noise(*shape) for module, shape in shapes.items()}
    linear, embed = factors("linear", 900, 400), factors("embed", 6, 6)
    conv, c_fc = (noise(4, 3, 2, 2), noise(5, 4, 1, 1)), factors("c_fc", 24, 6)
    adapter = pair("linear", *linear) | pair("conv", *conv) | pair("c_fc", *c_fc)
    adapter |= {"embed.lora_embedding_A": embed[0], "embed.lora_embedding_B": embed[1]}
    changes = {
        "linear": (product(*linear), 1, noise(900)),
        "embed": (product(*embed).T, 0, noise(6)),
        "conv": (product(*conv).reshape(5, 3, 2, 2), 1, noise(1, 5, 1, 1)),
        "c_fc": (product(*c_fc).T, 0, noise(24)),
    }
    exact = {}
    for module, (change, axis, magnitudes) in changes.items():
        weight = base[f"{module}.weight"]
        merged = normed(weight + change, magnitudes, axis) if dora else weight + change
        exact[f"{module}.weight"] = weight + 0.75 * (merged - weight)
        adapter |= {f"{module}.lora_magnitude_vector": magnitudes} if dora else {}
    check(base, save_peft(folder / "lora", adapter, use_dora=dora), exact, "--weight", "0.75")


@pytest.mark.parametrize("flag", [False, True])
@pytest.mark.parametrize("conv1d", [False, True])
def test_a_square_goes_by_its_neighbours_and_not_by_the_flag(folder, check, conv1d, flag):
    base = {
        "h.0.attn.c_attn.weight": noise(6, 18) if conv1d else noise(18, 6),
        "h.0.attn.c_attn.bias": noise(18),
        "h.0.attn.c_proj.weight": noise(6, 6),
        "pooler.weight": noise(6, 6, seed=1),
    }
    square, pooler = factors("c_proj", 6, 6), factors("pooler", 6, 6)
    adapter = pair("transformer.h.0.attn.c_proj", *square) | pair("pooler", *pooler)
    change = product(*square).T if conv1d else product(*square)
    exact = {
        "h.0.attn.c_proj.weight": base["h.0.attn.c_proj.weight"] + change,
        "pooler.weight": base["pooler.weight"] + product(*pooler),
    }
    check(base, save_peft(folder / "lora", adapter, fan_in_fan_out=flag), exact)


@pytest.mark.parametrize("weight", [1, 0.25])
def test_saved_modules_and_biases(folder, check, weight):
    shapes = {"q.weight": (5, 7), "q.bias": (5,), "head.weight": (2, 7), "wte.weight": (9, 7)}
    base = {name: noise(*shape, dtype="BF16") for name, shape in shapes.items()}
    q, bias, head, wte = factors("q", 5, 7), noise(5), noise(2, 7, seed=1), noise(9, 7, seed=1)
    adapter = pair("q", *q) | {"q.lora_B.bias": bias, "head.weight": head}
    adapter |= {"wte.base_layer.weight": wte, "lm_head.weight": wte}
    changes = {
        "q.weight": 2 * product(*q),
        "q.bias": 2 * wide(bias),
        "head.weight": head - wide(base["head.weight"]),
        "wte.weight": wte - wide(base["wte.weight"]),
    }
    exact = {name: wide(base[name]) + weight * changes[name] for name in base}
    check(base, save_peft(folder / "lora", adapter, lora_alpha=8), exact, f"--weight={weight}")


def test_a_saved_embedding_may_have_more_tokens(stfs, folder):
    mnt = stfs.mount(save(folder / "base/model.safetensors", {"wte.weight": noise(9, 7)}))
    lora = save_peft(folder / "lora", {"wte.weight": noise(11, 7)})
    assert "--weight 1" in stfs.run("merge", mnt, "--lora", lora, "--weight=0.5", code=2).stderr
    assert "11 rows" in stfs.run("merge", mnt, "--lora", lora).stderr
    assert staged(mnt)["wte.weight"].tolist() == noise(11, 7).tolist()


DOWN, UP = factors("q", 5, 7)
MODULE = "mid_block.attn1.to_out.0"
DIFFUSERS_CONFIG = {"unet.r": 4, "unet.lora_alpha": 1, "unet.alpha_pattern": {f"^{MODULE}": 12}}
# The keys of the down and the up factor, any further tensors, the metadata, and the scale.
DIALECTS = {
    "kohya": ("lora_unet_mid_block_attn1_to_out_0.lora_{}.weight", "down up", 2, None, 0.5),
    "kohya without alpha": ("lora_unet_attn1_to_out_0.lora_{}.weight", "down up", None, None, 1),
    "diffusers": (f"unet.{MODULE}.lora_{{}}.weight", "A B", None, None, 1),
    "with metadata": (f"unet.{MODULE}.lora_{{}}.weight", "A B", None, DIFFUSERS_CONFIG, 3),
    "older": (f"unet.{MODULE}.lora.{{}}.weight", "down up", None, None, 1),
    "oldest": ("mid_block.attn1.processor.to_out_lora.{}.weight", "down up", None, None, 1),
    "ComfyUI": (f"diffusion_model.{MODULE}.lora_{{}}.weight", "down up", 8, None, 2),
}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_single_file_of_each_dialect(folder, check, dialect):
    key, letters, alpha, config, scale = DIALECTS[dialect]
    adapter = dict(zip(map(key.format, letters.split()), (DOWN, UP), strict=True))
    if alpha:
        adapter[key.split(".lora_{")[0] + ".alpha"] = np.array(alpha, np.float16)
    metadata = config and {"lora_adapter_metadata": json.dumps(config)}
    base = {f"{MODULE}.weight": noise(5, 7), "mid_block.attn2.to_out.0.weight": noise(5, 7)}
    exact = {f"{MODULE}.weight": noise(5, 7) + scale * product(DOWN, UP)}
    check(base, save(folder / "style.safetensors", adapter, metadata), exact)


def test_a_convolution_s_dora_may_go_by_input(folder, check):
    weight, magnitudes = noise(6, 4, 3, 3), noise(1, 4, 1, 1)
    down, up = noise(2, 4, 3, 3), noise(6, 2, 1, 1)
    total = weight + (wide(up).reshape(6, 2) @ wide(down).reshape(2, -1)).reshape(weight.shape)
    exact = total * magnitudes / np.sqrt(np.square(total).sum((0, 2, 3), keepdims=True))
    parts = {"lora_down.weight": down, "lora_up.weight": up, "dora_scale": magnitudes}
    adapter = {f"lora_unet_mid_conv.{part}": parts[part] for part in parts}
    lora = save(folder / "dora.safetensors", adapter)
    check({"mid.conv.weight": weight}, lora, {"mid.conv.weight": exact})


def test_mlx_stores_its_factors_the_other_way_round(folder, check):
    base = {"q.weight": noise(6, 6), "embed.weight": noise(9, 6)}
    q, embed, magnitudes = factors("q", 6, 6), factors("embed", 6, 9), noise(6)
    adapter = {"q.lora_a": q[0].T, "q.lora_b": q[1].T, "q.m": magnitudes}
    adapter |= {"embed.lora_a": embed[0].T, "embed.lora_b": embed[1].T}
    save(folder / "mlx/adapters.safetensors", adapter)
    config = {"lora_parameters": {"rank": 4, "alpha": 16, "scale": 10.0}}
    (folder / "mlx/adapter_config.json").write_text(json.dumps(config))
    exact = {
        "q.weight": normed(base["q.weight"] + 10 * product(*q), magnitudes, 1),
        "embed.weight": base["embed.weight"] + 10 * product(*embed).T,
    }
    check(base, folder / "mlx", exact)


@pytest.mark.parametrize("kohya", [False, True])
def test_each_component_of_a_pipeline_gets_its_own_layers(stfs, folder, kohya):
    prefixes = {"unet": "lora_unet", "text_encoder": "lora_te1", "text_encoder_2": "lora_te2"}
    adapter, index = {}, {"_class_name": "Pipeline"}
    for component, prefix in prefixes.items():
        save(folder / "pipe" / component / "model.safetensors", {"l.0.q.weight": noise(5, 7)})
        index[component] = ["diffusers", "Model"]
        wrapper = "text_model." if component == "text_encoder" else ""
        module = f"{prefix}.{wrapper}l.0.q".replace(".", "_")
        module = module if kohya else f"{component}.{wrapper}l.0.q"
        adapter |= pair(module, *factors(component, 5, 7))
    (folder / "pipe/model_index.json").write_text(json.dumps(index))
    mnt = stfs.mount(folder / "pipe")
    stranger = pair("lora_te3_l_0_q" if kohya else "text_encoder_3.l.0.q", DOWN, UP)
    stfs.run("merge", mnt, "--lora", save(folder / "third.safetensors", stranger), code=2)
    stfs.run("merge", mnt, "--lora", save(folder / "style.safetensors", adapter))
    for component in prefixes:
        merged = staged(mnt, f"{component}/model.safetensors")["l.0.q.weight"]
        merging.assert_rounded(merged, noise(5, 7) + product(*factors(component, 5, 7)))


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [("", "model."), ("model.", "model.language_model."), ("lm.model.", "model.lm.")],
)
def test_wrappers_may_differ(folder, check, theirs, ours):
    base = {f"{ours}l.{layer}.q.weight": noise(5, 7) for layer in range(2)}
    exact = {f"{ours}l.1.q.weight": noise(5, 7) + product(DOWN, UP)}
    check(base, save_peft(folder / "lora", pair(f"{theirs}l.1.q", DOWN, UP)), exact)


def test_except_leaves_a_layer_out(folder, check):
    base = {"q.weight": noise(5, 7), "v.weight": noise(5, 7)}
    lora = save_peft(folder / "lora", pair("q", DOWN, UP) | pair("v", DOWN, UP))
    check(base, lora, {"v.weight": noise(5, 7) + product(DOWN, UP)}, "--except", "q.*")


def test_a_config_as_windows_saves_it(folder, check):
    config = save_peft(folder / "lora", pair("q", DOWN, UP)) / "adapter_config.json"
    config.write_text(config.read_text(), encoding="utf-8-sig", newline="\r\n")
    check({"q.weight": noise(5, 7)}, config.parent, {"q.weight": noise(5, 7) + product(DOWN, UP)})


GOOD = pair("enc.0.q", DOWN, UP)
# The tensors, the config, what the message names, and the exit status.
REFUSALS = [
    (GOOD | pair("enc.9.q", DOWN, UP), {}, "enc.9.q.lora_A.weight", 2),
    (GOOD | {"score.weight": noise(2, 7)}, {}, "score.weight", 2),
    (pair("0.q", DOWN, UP), {}, "could mean", 2),
    (pair("other.1.k", DOWN, UP), {}, "no place", 2),
    (GOOD | pair("dec.0.q", DOWN[:, :6], UP), {}, "dec.0.q.weight", 2),
    (GOOD | pair("dec.0.q", DOWN, UP[:, :2]), {}, "grouped", 2),
    (GOOD | pair("dec.0.q", DOWN, UP * np.inf), {}, "NaN or Inf", 2),
    (GOOD | pair("ids", DOWN, UP), {}, "I32", 2),
    (GOOD | {"dec.0.q.lora_A.weight": DOWN}, {}, "lacks the up", 3),
    (GOOD | {"dec.0.q.oft_blocks": DOWN}, {}, "OFT", 2),
    (GOOD, {"use_dora": True}, "no magnitudes", 3),
    (GOOD, {"lora_alpha": "8"}, "lora_alpha should be a number", 3),
    (GOOD, {"peft_type": "IA3"}, "IA3", 2),
    (GOOD, {"init_lora_weights": "pissa_niter_4"}, "pissa", 2),
    (GOOD, {"use_qalora": True}, "QALoRA", 2),
    (GOOD, {"alora_invocation_tokens": [1]}, "aLoRA", 2),
    (GOOD, {"layer_replication": [[0, 1]]}, "layer_replication", 2),
    (GOOD, {"alpha_pattern": {r"\Qq\E": 1}}, r"\Qq\E", 2),
    (GOOD, {"alpha_pattern": {"((q{999}){999}){999}": 1}}, "alpha_pattern", 2),
]


def test_a_refusal_names_its_cause_and_applies_nothing(stfs, folder):
    base = {f"{module}.weight": noise(5, 7) for module in ("enc.0.q", "dec.0.q", "enc.1.k")}
    base["ids.weight"] = np.zeros((5, 7), np.int32)
    source = save(folder / "base/model.safetensors", base)
    mnt = stfs.mount(source)
    for tensors, config, cause, code in REFUSALS:
        lora = save_peft(folder / "lora", tensors, **config)
        assert cause in stfs.run("merge", mnt, "--lora", lora, code=code).stderr
    (lora / "adapter_config.json").unlink()
    assert "adapter_config.json" in stfs.run("merge", mnt, "--lora", lora, code=2).stderr
    assert "nothing is staged" in stfs.run("status", mnt).stdout
    mnt.umount()
    assert os.listdir(source.parent) == [source.name]


def test_a_quantised_target_points_to_the_option(stfs, folder):
    lora = save_peft(folder / "lora", pair("q", DOWN, UP))
    fp8 = {"q.weight": noise(5, 7, dtype="F8_E4M3"), "q.weight_scale": noise(1)}
    gptq = {"q.qweight": np.zeros((1, 5), np.int32), "q.scales": noise(1, 5)}
    for base in (fp8, gptq):
        source = save(folder / "base/model.safetensors", base)
        assert "-o dequantize" in stfs.run("merge", source, "--lora", lora, code=2).stderr
