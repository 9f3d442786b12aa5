"""`stfs lora`, judged by NumPy's SVD. tests/makers loads its outputs in PEFT and diffusers."""

import json
import os

import numpy as np
import pytest

from support import merging, reference
from support.merging import PEFT, factors, load, noise, pair, save, save_peft, wide


@pytest.fixture
def lora(stfs, folder):
    def run(words, code=0):
        done = stfs.run("lora", "--json", *words.split(), cwd=folder, code=code)
        return done.stderr if code else json.loads(done.stdout)

    return run


def changes(path):
    """Each layer's product. The scale of an output is always 1."""
    arrays = load(path / "adapter_model.safetensors" if path.is_dir() else path)
    found = {}
    for down, up in (
        (".lora_A.weight", ".lora_B.weight"),
        (".lora_down.weight", ".lora_up.weight"),
    ):
        for module in (key.removesuffix(down) for key in arrays if key.endswith(down)):
            a, b = wide(arrays[module + down]), wide(arrays[module + up])
            assert arrays.get(module + ".alpha", len(a)) == len(a)
            found[module.removeprefix(PEFT)] = b.reshape(len(b), -1) @ a.reshape(len(a), -1)
    return found


def least_error(change, rank):
    return np.linalg.norm(np.linalg.svd(change, compute_uv=False)[rank:])


def test_adapters_add_up_exactly_and_shrink_as_an_svd_does(lora, folder):
    q, other_q, v = factors("q", 70, 50, 8), factors("other", 70, 50, 5), factors("v", 9, 30, 8)
    save_peft(
        folder / "a", pair("q", *q) | pair("v", *v), r=8, lora_alpha=12, task_type="CAUSAL_LM"
    )
    save_peft(folder / "b", pair("q", *other_q), r=5, lora_alpha=5)
    (folder / "a/tokenizer.json").write_text("{}")
    exact = {"q": 0.45 * wide(q[1]) @ q[0] - 2 * wide(other_q[1]) @ other_q[0]}
    exact["v"] = 0.45 * wide(v[1]) @ v[0]
    lora("sum a b --weight 0.3 --weight -2")
    for module, change in changes(folder / "sum").items():
        np.testing.assert_allclose(change, exact[module], atol=1e-5)
    config = json.loads((folder / "sum/adapter_config.json").read_text())
    assert (config["r"], config["lora_alpha"], config["task_type"]) == (13, 13, "CAUSAL_LM")
    assert config["rank_pattern"] == config["alpha_pattern"] == {"^v": 8}
    assert (folder / "sum/tokenizer.json").exists()

    report = lora("small.safetensors a b a --weight 0.1 --weight -2 --weight 0.2 --rank 6")
    made = changes(folder / "small.safetensors")
    for layer in report["layers"]:
        change = exact[layer["name"]]
        error = np.linalg.norm(made[layer["name"]] - change)
        assert error == pytest.approx(least_error(change, 6), rel=1e-5)
        assert layer["kept"] == pytest.approx(1 - (error / np.linalg.norm(change)) ** 2)


SPECTRA = {
    "flat": lambda k: np.ones_like(k),
    "slow": lambda k: k**-0.5,
    "fast": lambda k: k**-2,
    "steep": lambda k: 0.6**k,
    "step": lambda k: np.where(k <= 12, 1, 0.5),
    "low": lambda k: 1.0 * (k <= 3),
}


def with_spectrum(name, rows, columns):
    left, _, right = np.linalg.svd(wide(noise(rows, columns, seed=name)), full_matrices=False)
    return (left * SPECTRA[name](np.arange(1.0, len(right) + 1))) @ right


def test_extraction_is_within_two_percent_of_an_svd(lora, folder):
    shapes = {"tall": (170, 90), "wide": (70, 130), "thin": (70, 20)}
    exact = {f"{n}.{s}": with_spectrum(n, *shapes[s]) for n in SPECTRA for s in shapes}
    base = {f"{name}.weight": 0.01 * noise(*exact[name].shape) for name in exact}
    tuned = {key: (base[key] + exact[key[:-7]]).astype(np.float32) for key in base}
    save(folder / "base/model.safetensors", base)
    save(folder / "tuned/model.safetensors", tuned)
    report = lora("out tuned --base base --rank 12")
    made = changes(folder / "out")
    assert made.keys() == exact.keys()
    for layer in report["layers"]:
        change = wide(tuned[layer["name"] + ".weight"]) - base[layer["name"] + ".weight"]
        error = np.linalg.norm(made[layer["name"]] - change)
        assert error <= 1.02 * least_error(change, 12) + 1e-6, layer
        assert layer["kept"] == pytest.approx(1 - (error / np.linalg.norm(change)) ** 2, abs=1e-5)
    lora("alone tuned --base base --rank 12 -o threads=1")
    name = "adapter_model.safetensors"
    assert (folder / "alone" / name).read_bytes() == (folder / "out" / name).read_bytes()


SHAPES = {"model.embed_tokens.weight": (20, 8), "model.norm.weight": (8,), "model.norm.bias": (8,)}
SHAPES |= {"model.q.weight": (6, 8), "model.q.bias": (6,), "model.frozen.weight": (8, 8)}
BASE = {name: noise(*shape, seed=name) for name, shape in SHAPES.items()}
TUNED = BASE | {name: BASE[name] + 0.5 for name in SHAPES if "frozen" not in name}
TUNED["model.norm.bias"] = BASE["model.norm.bias"]


@pytest.fixture
def models(folder):
    for name, arrays in {"base": BASE, "tuned": TUNED}.items():
        save(folder / name / "model.safetensors", arrays)
        merging.write_json(folder / name / "config.json", {"tie_word_embeddings": True})


@pytest.mark.usefixtures("models")
def test_what_has_no_factors_is_carried(lora, stfs, folder):
    mnt = stfs.mount(folder / "tuned")
    report = lora(f"out {os.fspath(mnt)} --base base --weight 0.5")
    assert [layer["name"] for layer in report["layers"]] == ["model.q"]
    assert len(report["carried"]) == 5
    stfs.run("merge", "base", "--lora", "out", "--commit", cwd=folder)
    halfway = {name: (wide(BASE[name]) + TUNED[name]) / 2 for name in BASE}
    merging.assert_merged(load(folder / "base/model.safetensors"), BASE, halfway)


def test_a_tied_embedding_stays_tied_when_no_module_is_copied(lora, stfs, folder):
    config = {"model_type": "bert", "architectures": ["BertForMaskedLM"]}
    names = ["bert.embeddings.word_embeddings.weight", "bert.q.weight"]
    base, tuned = ({name: noise(6, 8, seed=seed) for name in names} for seed in range(2))
    for name, arrays in {"base": base, "tuned": tuned}.items():
        save(folder / name / "model.safetensors", arrays)
        merging.write_json(folder / name / "config.json", config)
    lora("out tuned --base base")
    stfs.run("merge", "base", "--lora", "out", "--commit", cwd=folder)
    merging.assert_merged(load(folder / "base/model.safetensors"), base, tuned)


@pytest.mark.usefixtures("models")
def test_only_the_factors(lora, folder):
    report = lora("out tuned --base base --factors-only")
    assert len(load(folder / "out/adapter_model.safetensors")) == 2
    assert {"model.norm.weight", "model.q.bias"} < set(report["left_out"])


def test_layers_are_named_as_the_loader_names_them_or_refused(lora, folder):
    name = "vision_tower.vision_model.encoder.layers.0.fc1"
    for seed, model in enumerate(["base", "tuned"]):
        save(folder / model / "model.safetensors", {f"{name}.weight": noise(4, 4, seed=seed)})

    def extract(words="", code=0, **config):
        merging.write_json(folder / "tuned/config.json", {"model_type": "llava"} | config)
        report = lora(f"-n out tuned --base base {words}", code)
        return report if code else report["layers"][0]["name"]

    assert extract(text_config={"model_type": "llama"}) == "model.vision_tower.encoder.layers.0.fc1"
    assert '"novel"' in extract(code=2, model_type="novel")
    assert '"dinov2"' in extract(code=2, vision_config={"model_type": "dinov2"})
    assert '"LlavaModel"' in extract(code=2, architectures=["LlavaModel"])
    assert extract("--stored-names", model_type="novel") == extract("--stored-names") == name


def test_what_a_format_cannot_carry_is_left_out_only_on_request(stfs, folder):
    shapes = {
        "mid_block.resnets.0.conv1.weight": (6, 4, 3, 3),
        "mid_block.resnets.0.conv1.bias": (6,),
    }
    for seed, name in enumerate(["base", "tuned"]):
        save(folder / f"{name}.safetensors", {k: noise(*shapes[k], seed=seed) for k in shapes})
    words = "lora out.safetensors tuned.safetensors --base base.safetensors --rank 2 --format kohya"
    assert "conv1.bias" in stfs.run(*words.split(), cwd=folder, code=2).stderr
    done = stfs.run(*words.split(), "--factors-only", cwd=folder)
    assert "left out" in done.stdout
    assert "conv1.bias" in done.stdout
    module = "lora_unet_mid_block_resnets_0_conv1."
    assert {key: array.shape for key, array in load(folder / "out.safetensors").items()} == {
        module + "alpha": (),
        module + "lora_down.weight": (2, 4, 3, 3),
        module + "lora_up.weight": (6, 2, 1, 1),
    }


def test_a_projection_that_is_stored_the_other_way_round_has_not_changed(lora, folder):
    conv, projection = "mid_block.resnets.0.conv1.weight", noise(6, 4)
    base = {f"unet.{conv}": noise(4, 4), "text_encoder_2.text_projection.weight": projection}
    tuned = {
        f"unet.{conv}": -noise(4, 4),
        "conditioner.embedders.1.model.text_projection": projection.T,
    }
    save(folder / "base.safetensors", base)
    save(folder / "tuned.safetensors", tuned)
    assert len(lora("out tuned.safetensors --base base.safetensors")["layers"]) == 1


def test_dialects_split_and_fuse_layers(lora, folder):
    down, up = factors("linear1", 56, 8, dtype="F16")
    module = "lora_unet_single_blocks_3_linear1"
    arrays = {f"{module}.lora_down.weight": down, f"{module}.lora_up.weight": up}
    save(folder / "kohya.safetensors", arrays, {"ss_tag_frequency": "{}", "ss_network_dim": "4"})
    lora("split.safetensors kohya.safetensors --format diffusers")
    split = changes(folder / "split.safetensors")
    ends = ["attn.to_q", "attn.to_k", "attn.to_v", "proj_mlp"]
    joined = [split[f"transformer.single_transformer_blocks.3.{end}"] for end in ends]
    np.testing.assert_allclose(np.concatenate(joined), wide(up) @ down)
    assert lora("back.safetensors split.safetensors --format kohya")["dtype"] == "F16"
    np.testing.assert_allclose(changes(folder / "back.safetensors")[module], wide(up) @ down)
    assert lora("small.safetensors kohya.safetensors --rank 2")["layers"][0]["name"] == module
    metadata = reference.load(folder / "small.safetensors").metadata
    assert metadata == {"format": "pt", "ss_tag_frequency": "{}"}


def test_adapters_of_different_kinds_and_namings_add_up(lora, folder):
    sides = [factors(side, 24, 8, 2) for side in "12"]
    module = "lora_unet_double_blocks_0_img_attn_qkv"
    names = [f"{module}.hada_w{side}_{part}" for side in "12" for part in "ba"]
    save(folder / "loha.safetensors", dict(zip(names, sides[0] + sides[1], strict=True)))
    down, up = factors("k", 8, 8, 3)
    save(folder / "k.safetensors", pair("transformer.transformer_blocks.0.attn.to_k", down, up))
    exact = np.prod([wide(b) @ a for a, b in sides], axis=0)
    exact[8:16] += wide(up) @ down
    lora("both.safetensors loha.safetensors k.safetensors --rank 7")
    np.testing.assert_allclose(changes(folder / "both.safetensors")[module], exact, atol=1e-4)


def test_comfyui_s_names_of_any_model_stay(lora, folder):
    module = "diffusion_model.single_blocks.0.linear1"
    save(folder / "a.safetensors", pair(module, *factors("wider than Flux.1's", 72, 8)))
    lora("small.safetensors a.safetensors --rank 2")
    assert list(changes(folder / "small.safetensors")) == [module]
    assert "72 rows" in lora("split a.safetensors --format diffusers", code=2)


@pytest.mark.usefixtures("models")
def test_refusals_leave_nothing(lora, folder):
    q = pair("model.q", *factors("q", 6, 8))
    save_peft(folder / "a", q)
    save_peft(folder / "wider", pair("model.q", *factors("q", 6, 9)))
    save_peft(folder / "bare", pair("q", *factors("q", 6, 8)))
    save_peft(folder / "dora", q | {"model.q.lora_magnitude_vector": noise(6)}, use_dora=True)
    save_peft(folder / "saved", q | {"model.norm.weight": noise(8)})
    save_peft(folder / "nan", q | {"model.q.lora_A.weight": np.full((4, 8), np.nan, np.float32)})
    save(folder / "wan.safetensors", pair("diffusion_model.blocks.0.ffn.0", *factors("q", 6, 8)))
    save(save_peft(folder / "llava", q) / "non_lora_trainables.safetensors", {"mm": noise(2)})
    save(folder / "deeper.safetensors", TUNED | {"model.layers.7.q.weight": noise(6, 8)})
    save_peft(folder / "tokens", {"embed.trainable_tokens_delta": noise(1, 8)}, token_indices=[3])
    save_peft(
        folder / "experts", pair("experts", *factors("e", 6, 8, 8)), target_parameters=["up_proj"]
    )
    before = sorted(os.listdir(folder))
    for words, cause in {
        "out tuned": "--base",
        "out base --base base": "no chosen layer",
        "out a wider": "different models",
        "out a bare": "names agree",
        "out dora": "DoRA",
        "out saved --weight 0.5": "--base",
        "out tokens": "single tokens",
        "out experts": "changes experts",
        "out llava": "non_lora_trainables",
        "out deeper.safetensors --base base": "cannot add",
        "out a --stored-names": "is a model",
        "out nan": "NaN",
        "out a --weight 1e6 --dtype f16": "--dtype F32",
        "out a --format kohya": "image models",
        "out wan.safetensors --format diffusers": "does not know",
        "out a --rank 0": "--rank",
        "out a a --weight 1": "one for each",
        "out a --except nothing": "no tensor matches",
        "out a -o dequantize": "dequantize",
    }.items():
        assert cause in lora(words, code=2), words
    assert "exists" in lora("base a", code=5)
    assert lora("out a -n --rank 1")["saved"] is None
    assert sorted(os.listdir(folder)) == before
