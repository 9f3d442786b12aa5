"""`layers` and `experts` on the makers' own quantised weights: dequantising commutes with them."""

import pytest

from parts import samples
from support import quantised


def module_of(vector):
    return vector.name.removesuffix(".weight")


@pytest.mark.parametrize(
    "scheme", ["awq", "bnb-nf4-nested", "gptq-v2-4", "mlx-4", "nvfp4-modelopt", "packed-4-zeros"]
)
def test_every_tensor_of_a_weight_goes_along(stfs, folder, tmp_path, scheme):
    vector = quantised.vector(scheme)
    tensors = samples.weights({f"layers.{n}.mlp.gate.weight": (3, 8) for n in range(3)})
    for layer in range(3):
        for expert in range(3):
            module = f"layers.{layer}.mlp.experts.{expert}.up_proj"
            for name, tensor in vector.model.tensors.items():
                tensors[name.replace(module_of(vector), module)] = tensor
    config = (vector.config or {}) | {"num_hidden_layers": 3, "num_experts": 3}
    samples.save(folder, tensors, config)
    stfs.run("layers", folder, "2+0+0+2")
    stfs.run("experts", folder, "--keep", "2+0", "--commit")
    stfs.run("convert", folder, tmp_path / "dense", "-o", vector.option)
    dense = samples.tensors_of(tmp_path / "dense")
    assert len(dense) == 4 * 3
    vector.check(dense["layers.3.mlp.experts.1.up_proj.weight"])


@pytest.mark.parametrize("scheme", ["int4", "nf4", "nvfp4"])
def test_a_dense_weight_takes_the_place_of_all_its_parts(stfs, folder, tmp_path, scheme):
    modules = [f"model.layers.{layer}.self_attn.q_proj" for layer in range(2)]
    dense = samples.weights({f"{module}.weight": (128, 128) for module in modules})
    for place in (folder, tmp_path / "dense"):
        samples.save(place, dense, {"model_type": "llama", "num_hidden_layers": 2})
    stfs.run("quantize", folder, scheme, "--commit")
    stfs.run("graft", folder, "dense", "*.1.*", "--commit")
    saved = {k: v for k, v in samples.tensors_of(folder).items() if k.startswith(modules[1])}
    assert saved == {k: v for k, v in dense.items() if k.startswith(modules[1])}
