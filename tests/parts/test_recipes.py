"""Runs the recipes for layers, experts and grafts as printed."""

import json

import pytest
from parts.samples import MOE, QWEN3, assert_saved, save

from parts import samples
from support import reference
from support.models import Model
from support.recipes import read_recipes


@pytest.fixture
def follow(stfs, folder):
    def run(heading):
        assert "warning" not in stfs.sh(read_recipes()[heading], cwd=folder).output

    return run


def with_layers(*layers):
    types = [QWEN3["layer_types"][layer] for layer in layers]
    return QWEN3 | {"num_hidden_layers": len(layers), "layer_types": types}


def test_drop_layers(follow, folder):
    save(folder / "model", samples.dense(), QWEN3)
    follow("Drop layers")
    kept = [0, 1, 4, 5]
    assert_saved(folder / "shorter", samples.restacked(samples.dense(), kept), with_layers(*kept))


def test_stack_layers(follow, folder):
    own, tuned = samples.dense(), samples.dense(seed="tuned")
    save(folder / "model", own, QWEN3)
    save(folder / "tuned", tuned, QWEN3)
    follow("Stack layers of two models")
    expected = samples.restacked(own, [0, 1, 2, 3, *((tuned, layer) for layer in range(2, 6))])
    assert_saved(folder / "stacked", expected, with_layers(0, 1, 2, 3, 2, 3, 4, 5))


def test_restore_a_tower(follow, folder):
    config = {"model_type": "llava", "text_config": QWEN3, "vision_config": {"depth": 2}}
    whole = samples.dense(2, stack="visual.blocks.") | samples.dense()
    save(folder / "original", whole, config)
    save(folder / "tuned", samples.dense(seed="tuned"), config)
    follow("Restore a dropped tower")
    assert_saved(folder / "whole", whole | samples.dense(seed="tuned"), config)


def test_swap_a_vae(follow, folder):
    shapes = {"encoder.conv_in.weight": (4, 3), "decoder.up.0.conv.weight": (3, 4)}
    inside = {f"first_stage_model.{name}": shape for name, shape in shapes.items()}
    model = Model(samples.weights(inside | {"model.diffusion_model.out.weight": (4, 3)}))
    model.write(folder / "model.safetensors")
    Model(samples.weights(shapes)).write(folder / "vae.safetensors")
    follow("Swap a VAE")
    model.tensors |= dict(zip(inside, samples.weights(shapes).values(), strict=True))
    assert reference.load(folder / "model.safetensors") == model


def test_prune_experts(follow, folder):
    lists = {"0": [3, 1, 5], "1": [0, 2, 4]}
    save(folder / "model", samples.mixture(), MOE)
    (folder / "kept.json").write_text(json.dumps(lists))
    follow("Prune experts")
    by_prefix = {f"model.layers.{layer}.mlp.": kept for layer, kept in lists.items()}
    expected = samples.pruned(samples.mixture(), by_prefix)
    assert_saved(folder / "pruned", expected, MOE | {"num_experts": 3})


def test_fuse_and_split(follow, folder):
    save(folder / "model", samples.mixture(), MOE)
    follow("Fuse and split experts")
    assert_saved(folder / "fused", samples.fused(samples.mixture()), MOE)
    assert_saved(folder / "split", samples.mixture(), MOE)
