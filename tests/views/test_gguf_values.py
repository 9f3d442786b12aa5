"""What a conversion to GGUF does with values and tokens that it could not keep."""

import json

import numpy as np
import pytest

from support import gguf_files, llamas, merging


@pytest.fixture
def arrays(folder):
    return llamas.save(folder)


@pytest.mark.parametrize(
    ("dtype", "where", "value", "cause"),
    [
        ("Q4_K_M", (127, 255), np.nan, "Q4_K cannot hold NaN"),
        ("Q8_0", (0, 0), 1e8, "its scales are F16"),
        ("F16", (5, 5), 1e5, "too large for F16"),
        ("Q6_K", ..., 1e-5, "which Q6_K rounds away"),
        ("Q6_K", slice(127), 1e-20, None),
    ],
)
def test_values_that_the_type_cannot_hold(stfs, folder, arrays, dtype, where, value, cause):
    arrays[llamas.QUERY][where] = value
    merging.save(folder / "model.safetensors", arrays, {"format": "pt"})
    output = folder.parent / "out.gguf"
    result = stfs.run("convert", folder, output, "--dtype", dtype, code=(2, 5) if cause else 0)
    assert output.exists() == (not cause)
    assert not cause or (cause in result.stderr and "attn_q" in result.stderr)


def test_the_tokenizer_goes_there_and_back(stfs, folder, arrays, tmp_path):
    added = {"259": {"content": "<stop>", "special": True}}
    settings = {"added_tokens_decoder": added, "eos_token": "<stop>", "chat_template": "{{ é }}"}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    stfs.run("convert", folder, tmp_path / "a.gguf")
    keys = gguf_files.read(tmp_path / "a.gguf").keys
    assert keys["tokenizer.ggml.tokens"][1][256:] == ["ab", "</s>", "[PAD258]", "<stop>"]
    assert keys["tokenizer.ggml.token_type"][1][258:] == [5, 3]
    assert keys["tokenizer.ggml.eos_token_id"] == ("u32", 259)
    assert keys["tokenizer.ggml.pre"] == ("string", "gpt-2")

    stfs.run("convert", tmp_path / "a.gguf", tmp_path / "back", "-o", "dequantize")
    stfs.run("convert", tmp_path / "back", tmp_path / "b.gguf")
    again = gguf_files.read(tmp_path / "b.gguf").keys
    for key in keys:
        assert not key.startswith("tokenizer.") or again[key] == keys[key]


def test_a_step_that_llama_cpp_lacks_is_refused(stfs, folder, arrays, tmp_path):
    tokenizer = llamas.tokenizer() | {"normalizer": {"type": "Lowercase"}}
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    assert "Lowercase" in stfs.run("convert", folder, tmp_path / "a.gguf", code=2).stderr
