"""What the makers do to a model besides packing its weights, judged by their own code."""

import json

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from makers import samples

TOKENS = torch.tensor([[5, 17, 42, 9]])


def dequantise(stfs, folder):
    stfs.run("convert", folder, "dense", "-o", "dequantize=F32")
    return stfs.root / "dense"


def load_whole(kind, folder):
    model, report = kind.from_pretrained(folder, output_loading_info=True)
    assert not any(report.values()), report
    return model


def test_llama_4_computes_as_with_its_split_experts(stfs, folder):
    from transformers.quantizers.base import SequentialLlama4TextExperts

    sizes = {"hidden_size": 32, "intermediate_size": 48, "intermediate_size_mlp": 16, "head_dim": 8}
    sizes |= {"num_attention_heads": 4, "num_key_value_heads": 2, "num_hidden_layers": 2}
    config = transformers.Llama4TextConfig(**sizes, vocab_size=64, num_local_experts=3)
    model = transformers.Llama4ForCausalLM(config).eval()
    for layer in model.model.layers:
        layer.feed_forward.experts = SequentialLlama4TextExperts(config)
    stored = {name: value.clone() for name, value in model.state_dict().items()}
    # The experts of one layer stay dense, as in the published model.
    for number, (name, weight) in enumerate(model.named_parameters()):
        if name.startswith("model.layers.1.feed_forward.experts."):
            sample = samples.MAKERS["fp8-channel"](len(weight) + number, weight.shape[1])
            stored[name] = sample.stored["weight"][number:].clone()
            stored[name + "_scale"] = sample.stored["weight_scale"][number:].clone()
            weight.data = stored[name].float() * stored[name + "_scale"].float()
    save_file(stored, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config.to_dict() | sample.config))
    dense = load_whole(transformers.Llama4ForCausalLM, dequantise(stfs, folder))
    torch.testing.assert_close(dense(TOKENS).logits, model(TOKENS).logits)


def test_a_gpt2_inside_a_captioner(stfs, folder, tmp_path):
    kind = transformers.VisionEncoderDecoderModel
    encoder = {"hidden_size": 64, "intermediate_size": 64, "num_attention_heads": 2}
    config = transformers.VisionEncoderDecoderConfig.from_encoder_decoder_configs(
        transformers.ViTConfig(**encoder, num_hidden_layers=1, image_size=16),
        transformers.GPT2Config(n_embd=64, n_layer=1, n_head=2, vocab_size=64),
    )
    original = kind(config)
    original.save_pretrained(tmp_path / "original")
    settings = transformers.BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4")
    kind.from_pretrained(tmp_path / "original", quantization_config=settings).save_pretrained(
        folder
    )
    dense = load_whole(kind, dequantise(stfs, folder)).state_dict()
    for name, weight in original.state_dict().items():
        assert (dense[name] - weight).norm() <= 0.15 * weight.norm(), name


def test_awq_computes_as_with_its_scaled_activation(stfs, folder):
    sample = samples.awq(32, 64)
    factors = torch.linspace(0.5, 4, 64).half()
    activation = samples.import_awq("awq.modules.act").ScaledActivation(torch.nn.GELU(), factors)
    stored = {
        f"mlp.dense_4h_to_h.{key}": value.contiguous() for key, value in sample.stored.items()
    }
    save_file(stored | {"mlp.act.scales": factors}, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(sample.config))
    (weight,) = load_file(dequantise(stfs, folder) / "model.safetensors").values()
    x = samples.weights(1, 5, 64)
    theirs = activation(x) @ sample.dense.float().T
    torch.testing.assert_close(torch.nn.GELU()(x) @ weight.T, theirs, atol=0.01, rtol=0)


@pytest.mark.parametrize(("rows", "columns", "code"), [(32, 64, 0), (24, 64, 0), (32, 56, 3)])
def test_what_comfy_pads(stfs, folder, rows, columns, code):
    from comfy_kitchen.tensor.nvfp4 import TensorCoreNVFP4Layout as Layout

    codes, params = Layout.quantize(samples.weights(rows, columns))
    stored = {
        f"weight{key}": part for key, part in Layout.state_dict_tensors(codes, params).items()
    }
    stored |= {"bias": torch.zeros(rows), "comfy_quant": samples.comfy_marker("nvfp4")}
    samples.Sample(stored, None).write(folder / "model.safetensors")
    stfs.run("convert", folder, "dense.safetensors", "-o", "dequantize=F32", code=code)
    if not code:
        found = load_file(stfs.root / "dense.safetensors")["layer.weight"]
        assert torch.equal(found, Layout.dequantize(codes, params)[:rows, :columns])


@pytest.mark.parametrize("option", ["enable_layerwise_quant_metadata", "enable_swizzle_layout"])
def test_what_modelopt_post_processes(stfs, folder, option):
    from modelopt.torch.export.unified_export_hf import _postprocess_safetensors

    sample = samples.modelopt_nvfp4(128, 64)
    sample.write(folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(sample.config))
    _postprocess_safetensors(folder, None, sample.config["quantization_config"], **{option: True})
    assert "post-processed" in stfs.run("ls", folder, "-o", "dequantize", code=3).stderr


def makers_settings():
    from compressed_tensors.quantization import QuantizationConfig
    from gptqmodel.quantization import config
    from modelopt.torch.export.convert_hf_config import convert_hf_quant_config_format

    modelopt = {"quant_algo": "FP8", "kv_cache_quant_algo": "FP8", "exclude_modules": ["head"]}
    groups = {"W4A16": ["Linear"], "FP8": ["b"]}
    calibrated = {"dataset": "c4", "tokenizer": "gpt2", "block_name_to_quantize": "layers"}
    return [
        transformers.BitsAndBytesConfig(load_in_8bit=True, llm_int8_skip_modules=["a"]).to_dict(),
        transformers.GPTQConfig(4, **calibrated).to_dict(),
        transformers.AwqConfig(modules_to_not_convert=["a"]).to_dict(),
        transformers.FineGrainedFP8Config().to_dict(),
        transformers.FbgemmFp8Config().to_dict(),
        transformers.Mxfp4Config().to_dict(),
        config.GPTQConfig(offload_to_disk=False, dynamic={"+:a": {"bits": 8}}).to_dict(),
        config.AWQConfig(offload_to_disk=False).to_dict(),
        config.FP8Config(offload_to_disk=False, dynamic={"-:a": {}}).to_dict(),
        QuantizationConfig(config_groups=groups, format="mixed-precision").model_dump(mode="json"),
        convert_hf_quant_config_format(
            {"quantization": modelopt, "producer": {"name": "modelopt"}}
        ),
    ]


def test_every_key_that_a_maker_writes_is_known(stfs, folder):
    save_file({"step": torch.zeros(1, dtype=torch.int32)}, folder / "model.safetensors")
    for settings in makers_settings():
        (folder / "config.json").write_text(json.dumps({"quantization_config": settings}))
        assert "quantization" not in json.loads(stfs.run("check", "--json", folder).stdout)


@pytest.mark.parametrize("options", [[], ["-o", "shard_size=20K"]])
def test_transformers_loads_the_named_weights_from_an_output(stfs, folder, options):
    config = transformers.GPT2Config(n_embd=32, n_layer=1, n_head=2, vocab_size=64)
    transformers.GPT2LMHeadModel(config).save_pretrained(folder)
    (folder / "model.safetensors").rename(folder / "tuned.safetensors")
    transformers.GPT2LMHeadModel(config).save_pretrained(folder)
    named = json.loads((folder / "config.json").read_text())
    named["transformers_weights"] = "tuned.safetensors"
    (folder / "config.json").write_text(json.dumps(named))
    stfs.run("convert", folder, "out", *options)
    theirs, ours = (
        load_whole(transformers.GPT2LMHeadModel, at) for at in (folder, stfs.root / "out")
    )
    assert torch.equal(ours(TOKENS).logits, theirs(TOKENS).logits)
