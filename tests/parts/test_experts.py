"""`stfs experts`."""

import json

import pytest
from parts.samples import MOE, assert_saved, fused, mixture, pruned, save

from parts import samples

PREFIXES = ["model.layers.0.mlp.", "model.layers.1.mlp."]
FP8 = MOE | samples.fp8_settings()


def quantised():
    return samples.as_fp8(mixture(), lambda name: ".experts." in name)


@pytest.mark.parametrize("store", [dict, fused])
def test_kept_experts_take_their_scales_along(stfs, folder, store):
    save(folder, store(quantised()), FP8)
    stfs.run("experts", folder, "--keep", "4:+1", "--commit")
    expected = pruned(store(quantised()), dict.fromkeys(PREFIXES, (4, 5, 1)))
    assert_saved(folder, expected, FP8 | {"num_experts": 3})


def test_block_scales_are_fused_and_split(stfs, folder):
    save(folder, quantised(), FP8)
    stfs.run("experts", folder, "--fuse", "--commit")
    assert_saved(folder, fused(quantised()), FP8)
    assert "already" in stfs.run("experts", folder, "--fuse").stdout
    stfs.run("experts", folder, "--split", "--commit")
    assert_saved(folder, quantised(), FP8)
    save(folder, quantised(), MOE | samples.fp8_settings(weight_block_size=[8, 8]))
    assert "weight_block_size" in stfs.run("experts", folder, "--fuse", code=2).stderr


def test_a_layer_that_predicts_further_tokens_needs_its_list(stfs, folder, tmp_path):
    tensors = mixture() | mixture(1, "mtp.layers.")
    save(folder, tensors, MOE)
    (tmp_path / "kept").write_text('{"0": [0, 1], "1": [5, 2]}')
    assert '"mtp.layers.0"' in stfs.run("experts", folder, "--keep", "@kept", code=2).stderr
    (tmp_path / "kept").write_text("\ufeff[[0, 1],\r\n[5, 2], [3, 4]]")
    stfs.run("experts", folder, "--keep", "@kept", "--commit")
    lists = dict(zip([*PREFIXES, "mtp.layers.0.mlp."], [[0, 1], [5, 2], [3, 4]], strict=True))
    assert_saved(folder, pruned(tensors, lists), MOE | {"num_experts": 2})


def test_groups_and_lists_of_modules_follow(stfs, folder):
    def config(count, groups, *ignored):
        names = [f"model.layers.1.mlp.experts.{expert}.up_proj" for expert in ignored]
        grouped = {"num_experts": count, "n_group": groups, "topk_group": 1}
        return MOE | grouped | samples.fp8_settings(ignore=names)

    save(folder, mixture(), config(6, 3, 2, 5))
    for uneven in ("0:3", "0+2+4", "0+2+1+3"):
        assert "n_group" in stfs.run("experts", folder, "--keep", uneven, code=2).stderr
    stfs.run("experts", folder, "--keep", "0:2+4:", "--commit")
    assert_saved(folder, pruned(mixture(), dict.fromkeys(PREFIXES, (0, 1, 4, 5))), config(4, 2, 3))


@pytest.mark.parametrize(
    ("lists", "cause"),
    [
        ([[0], [1]], "num_experts_per_tok"),
        ([[0, 1], [0, 1, 2]], "num_experts"),
        ([[0, 1], [1, 1]], "twice"),
        ([[0, 1], [1, 6]], "no expert 6"),
        ([[0, 1], [1, -1]], "whole numbers"),
        ([[0, 1]] * 3, "3 lists"),
        ({"0": [0, 1], "1": [0, 1], "2": [0, 1]}, '"2"'),
    ],
)
def test_a_list_that_does_not_fit_is_refused(stfs, folder, tmp_path, lists, cause):
    save(folder, mixture(), MOE)
    (tmp_path / "kept").write_text(json.dumps(lists))
    assert cause in stfs.run("experts", folder, "--keep", "@kept", code=2).stderr


def test_what_is_not_understood_is_refused(stfs, folder):
    save(folder, mixture(), MOE | {"expert_priors": [1, 2, 3, 4, 5, 6]})
    assert "expert_priors" in stfs.run("experts", folder, "--keep", ":3", code=2).stderr
    save(folder, mixture() | samples.weights({"model.layers.1.mlp.gains": (6,)}), MOE)
    assert "mlp.gains" in stfs.run("experts", folder, "--keep", ":3", code=2).stderr
    save(folder, fused(mixture()), MOE | {"model_type": "gemma4_text"})
    assert "accept=config" in stfs.run("experts", folder, "--split", "--commit", code=5).stderr
