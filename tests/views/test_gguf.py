""".as/gguf and `convert`, without llama.cpp. tests/llama judges what the files compute."""

import errno
import json
import os

import numpy as np
import pytest

from support import files, gguf_files, llamas, merging
from support.llamas import QUERY

TYPES = ["BF16", "F16", "F32", "Q4_0", "Q4_K_M", "Q5_K_M", "Q6_K", "Q8_0"]


@pytest.fixture
def arrays(folder):
    return llamas.save(folder)


@pytest.fixture
def mnt(stfs, folder, arrays):
    return stfs.mount(folder)


def assert_holds(path, arrays):
    found, expected = gguf_files.read_file(path).tensors, llamas.in_gguf(arrays)
    assert set(found) == set(expected)
    for name in expected:
        assert np.array_equal(llamas.values(found[name]), expected[name])


def test_the_view_follows_the_edits_and_convert_writes_it(stfs, mnt, arrays, tmp_path):
    view = mnt / ".as/gguf/F32.gguf"
    assert files.names(view.parent) == [f"{kind}.gguf" for kind in TYPES]
    assert_holds(view, arrays)
    with view.open("rb") as earlier:
        before = view.read_bytes()
        arrays[QUERY] = arrays[QUERY][::-1]
        (mnt / f"{QUERY}.bin").write_bytes(arrays[QUERY].tobytes())
        mnt.sh("sed -i s/500.0/700.0/ .as/model/config.json")
        os.posix_fadvise(earlier.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        assert earlier.read() == before
    assert_holds(view, arrays)
    assert gguf_files.read_file(view).keys["llama.rope.freq_base"] == ("f32", 700)
    for kind in ("F32", "Q4_K_M"):
        told = json.loads(
            stfs.run("convert", "-n", "--json", mnt, "a.gguf", "--dtype", kind).stdout
        )
        stfs.run("convert", mnt, f"{kind}.gguf", "--dtype", kind.lower())
        written = (tmp_path / f"{kind}.gguf").read_bytes()
        assert written == view.with_stem(kind).read_bytes()
        assert told["bytes"] == len(written)
    assert told["dtypes"] == {"F32": 3, "Q5_0": 1, "Q8_0": 1, "Q4_K": 5, "Q6_K": 2}
    assert not (tmp_path / "a.gguf").exists()


def test_an_open_view_outlasts_a_discard(stfs, mnt, arrays, tmp_path):
    arrays[QUERY] = -arrays[QUERY]
    (mnt / f"{QUERY}.bin").write_bytes(arrays[QUERY].tobytes())
    with (mnt / ".as/gguf/F32.gguf").open("rb") as view:
        stfs.run("discard", mnt)
        mnt.commit()
        (tmp_path / "read.gguf").write_bytes(view.read())
    assert_holds(tmp_path / "read.gguf", arrays)


def test_a_second_reader_gets_the_page_cache(mnt):
    def bytes_read():
        with open(f"/proc/{mnt.daemon.pid}/io") as counts:
            return int(counts.readline().split()[1])

    view = mnt / ".as/gguf/Q8_0.gguf"
    first = view.read_bytes()
    mnt.sh("echo notes > .as/model/README.md")
    before = bytes_read()
    assert view.read_bytes() == first
    assert bytes_read() - before < len(first) / 4


def test_the_way_back_and_diff(stfs, folder, arrays, tmp_path):
    stfs.run("convert", folder, "model.gguf")
    stfs.run("diff", folder, "model.gguf")
    stfs.run("convert", stfs.mount(tmp_path / "model.gguf"), "back", "-o", "dequantize")
    stfs.run("diff", folder, "back")
    config = json.loads((tmp_path / "back/config.json").read_text())
    assert config.items() >= llamas.CONFIG.items()

    mnt = stfs.mount(folder)
    (mnt / f"{QUERY}.bin").write_bytes((-arrays[QUERY]).tobytes())
    mnt.sh("sed -i s/500.0/700.0/ .as/model/config.json")
    shown = stfs.run("diff", "model.gguf", mnt, code=1).stdout
    assert QUERY in shown
    assert "rope.freq_base" in shown
    assert "k_proj" not in shown


def test_an_adapter_keeps_its_scale(stfs, folder, tmp_path):
    module = QUERY.removesuffix(".weight")
    down, up = merging.factors(module, 128, 256)
    # QLoRA names a quantised base, whose sizes are the same.
    llamas.save(folder, quantization_config={"quant_method": "bitsandbytes"})
    settings = {"lora_alpha": 6, "use_rslora": True, "base_model_name_or_path": str(folder)}
    merging.save_peft(tmp_path / "adapter", merging.pair(module, down, up), **settings)
    found = gguf_files.read_file(stfs.mount(tmp_path / "adapter") / ".as/gguf/F32.gguf")
    a, b = (llamas.values(found.tensors[f"blk.0.attn_q.weight.lora_{x}"]) for x in "ab")
    assert np.array_equal(a, down)
    assert np.array_equal(b * found.keys["adapter.lora.alpha"][1] / 4, llamas.paired(up) * 3)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        ("sed -i s/llama/falcon/ config.json", "falcon"),
        ("sed -i s/rope_theta/logit_scale/ config.json", "logit_scale"),
        ("sed -i s/rope_theta/output_multiplier/ config.json", "output_multiplier"),
        ("sed -i 's/: 32/: 48/' config.json", "mlp.gate_proj.weight"),
        ("stfs rm . lm_head.weight --commit -o accept=all", "lm_head.weight"),
        ("stfs set . extra model.norm.weight --commit", "extra"),
        ("echo {} > adapter_config.json", "adapter_config.json"),
        ("rm tokenizer.json", "tokenizer"),
    ],
)
def test_what_is_not_understood_is_refused(stfs, folder, arrays, tmp_path, edit, cause):
    stfs.sh(edit, cwd=folder)
    assert cause in stfs.run("convert", folder, "model.gguf", code=2).output
    assert not (tmp_path / "model.gguf").exists()
    mnt = stfs.mount(folder)
    assert files.names(mnt / ".as/gguf") == []
    with pytest.raises(OSError, match=os.strerror(errno.EINVAL)):
        (mnt / ".as/gguf/F16.gguf").read_bytes()


LINEAR = {"rope_type": "linear", "factor": 2.0}


def test_what_trainers_add_to_a_config_changes_nothing(stfs, folder):
    llamas.save(folder, rope_scaling=LINEAR)
    stfs.run("convert", folder, "plain.gguf")
    added = {"model_name": "me/it", "is_decoder": True, "rope_scaling": LINEAR}
    llamas.save(folder, rope_parameters=LINEAR | {"rope_theta": 500}, **added)
    stfs.sh("stfs convert models added.gguf; cmp plain.gguf added.gguf")
    llamas.save(folder, rope_parameters=LINEAR | {"rope_theta": 600}, **added)
    assert "differ" in stfs.run("convert", folder, "other.gguf", code=2).stderr


def test_a_wrapper_does_not_vouch_for_its_text_model(stfs, folder):
    text = llamas.CONFIG | {"max_position_embeddings": 512}

    def convert(inner, code):
        config = {"model_type": "mistral3", "text_config": text | {"model_type": inner}}
        (folder / "config.json").write_text(json.dumps(config))
        return stfs.run("convert", "-n", folder, "model.gguf", code=code).stderr

    llamas.save(folder)
    assert "granite" in convert("granite", 2)
    convert("mistral", 0)


def test_a_dry_run_says_that_the_context_ends_at_the_window(stfs, folder):
    llamas.save(folder, model_type="mistral", sliding_window=64, max_position_embeddings=512)
    mnt = stfs.mount(folder)
    assert "ends at 64" in stfs.run("convert", "-n", mnt, "model.gguf").output
    assert gguf_files.read_file(mnt / ".as/gguf/F32.gguf").keys["llama.context_length"][1] == 64


def test_warnings_hold_convert_but_not_the_view(stfs, mnt):
    stfs.run("cast", mnt, "F8_E8M0", QUERY)
    assert (mnt / ".as/gguf/F32.gguf").stat().st_size
    assert "accept=values" in stfs.run("convert", mnt, "model.gguf", code=5).stderr


def test_the_file_is_no_more_public_than_the_model(stfs, folder, arrays, tmp_path):
    (folder / "model.safetensors").chmod(0o600)
    stfs.run("convert", folder, "model.gguf")
    assert (tmp_path / "model.gguf").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    "script",
    [
        "models a.gguf --dtype Q2_K",
        "models a.gguf --dtype F16 --only '*'",
        "model.gguf a.gguf -o dequantize",
        "model.gguf a --dtype F16",
        "model.gguf a -o dequantize,carry='*'",
    ],
)
def test_an_option_that_does_not_fit_is_refused(stfs, folder, arrays, script):
    stfs.run("convert", folder, "model.gguf")
    stfs.sh(f"stfs convert {script}", code=2)
