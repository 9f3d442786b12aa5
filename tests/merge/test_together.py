"""Merges with the other features: slices, quantised models, commits in place and Ctrl-C."""

import json
import signal
import subprocess

import numpy as np
import pytest

from support import history, merging, models
from support.merging import assert_merged, factors, noise, pair, save, save_peft, staged, wide
from support.processes import wait_until

DENSE = {"q.weight": noise(8, 16, dtype="BF16")}
CODES = noise(8, 16, seed=1, dtype="F8_E4M3")
MEAN = {"q.weight": (wide(DENSE["q.weight"]) + 4 * wide(CODES)) / 2}


@pytest.fixture
def dense(folder):
    return save(folder / "dense/model.safetensors", DENSE)


@pytest.fixture
def quantised(folder):
    scales = np.full((1, 1), 4, np.float32)
    save(folder / "fp8/model.safetensors", {"q.weight": CODES, "q.weight_scale_inv": scales})
    config = {"quantization_config": {"quant_method": "fp8", "weight_block_size": [128, 128]}}
    (folder / "fp8/config.json").write_text(json.dumps(config))
    return folder / "fp8"


@pytest.mark.parametrize("mounted", [False, True])
def test_a_quantised_other(stfs, dense, quantised, mounted):
    target = stfs.mount(dense) if mounted else dense
    assert "-o dequantize" in stfs.run("merge", target, quantised, code=2).stderr
    stfs.run("merge", target, dense, "-o", "dequantize", code=2)
    stfs.run("merge", target, quantised, "-o", "dequantize")
    stfs.run("commit", target)
    assert_merged(merging.load(dense), DENSE, MEAN)


def test_a_quantised_target(stfs, folder, dense, quantised):
    mnt = stfs.mount(quantised, f"dequantize,output={folder}/out")
    stfs.run("merge", mnt, quantised)
    stfs.run("merge", mnt, dense)
    mnt.crash()
    stfs.mount(quantised, f"dequantize,output={folder}/out").umount()
    assert_merged(merging.load(folder / "out/model.safetensors"), DENSE, MEAN)


def test_an_adapter_in_the_models_own_folder_is_named(stfs, folder, dense):
    adapter = pair("q", *factors("q", 8, 16))
    for home, warns in [(folder / "lora", False), (dense.parent, True)]:
        said = stfs.run("merge", dense, "--lora", save_peft(home, adapter)).stderr
        assert ("a second time" in said) == warns


def test_merges_and_slices_stack(stfs, folder, dense):
    mnt, (down, up) = stfs.mount(dense), factors("q", 6, 8)
    stfs.run("set", mnt, "q.weight", "q.weight@:,2:8@T")
    stfs.run("merge", mnt, "--lora", save_peft(folder / "lora", pair("q", down, up)))
    stfs.run("set", mnt, "q.weight", "q.weight@::2")
    exact = wide(DENSE["q.weight"])[:, 2:8].T + wide(up) @ wide(down)
    merging.assert_rounded(staged(mnt)["q.weight"], exact[::2])


@pytest.mark.parametrize("options", ["rw", "inplace"])
@pytest.mark.parallel
def test_a_large_tensor_is_committed_as_it_was_shown(stfs, folder, options):
    source = save(folder / "model.safetensors", {"q.weight": noise(1500, 1111)})
    mnt = stfs.mount(source, options)
    adapter = pair("q", *factors("q", 1500, 1111)) | {"q.lora_magnitude_vector": noise(1500)}
    stfs.run("merge", mnt, "--lora", save_peft(folder / "lora", adapter))
    shown = staged(mnt)
    mnt.umount()
    assert_merged(merging.load(source), shown, {})


@pytest.mark.parametrize("method", ["slerp", "ties --density 0.5"])
def test_ctrl_c_during_a_pass_leaves_nothing(stfs, folder, method):
    layout = {"w": ("BF16", [1 << 37])}
    other = models.write_sparse(folder / "other.safetensors", layout, [("w", 0, b"\x80\x3f")])
    mnt = stfs.mount(models.write_sparse(folder / "model.safetensors", layout))
    words = [stfs.executable, "merge", mnt, other, "--method", *method.split()]
    with subprocess.Popen(
        words, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as command:
        has_begun = wait_until(lambda: any(folder.glob(".*.stfs/borrowed-*")), 10)
        command.send_signal(signal.SIGINT)
    assert has_begun
    assert command.returncode != 0
    assert history.log(stfs, mnt)["steps"] == []
    assert other.stat().st_nlink == 1
    mnt.umount("--discard")


def test_a_mount_of_a_quantised_other(stfs, dense, quantised):
    mnt = stfs.mount(dense)
    stfs.run("merge", mnt, stfs.mount(quantised), "-o", "dequantize")
    mnt.umount()
    assert_merged(merging.load(dense), DENSE, MEAN)


def test_a_mounted_adapter_counts_with_its_edits(stfs, folder, dense):
    adapter = folder / "adapter"
    save_peft(adapter, pair("q", *factors("q", 8, 16)))
    edited = stfs.mount(adapter)
    (up,) = edited.path.glob("*lora_B*.bin")
    up.write_bytes(bytes(up.stat().st_size))
    assert "not included" in stfs.run("merge", "-n", dense, "--lora", adapter).stderr
    stfs.run("merge", dense, "--lora", edited)
    stfs.run("commit", dense)
    assert merging.load(dense)["q.weight"].tobytes() == DENSE["q.weight"].tobytes()


def test_the_staged_edits_of_an_other_are_told_of(stfs, folder, dense):
    other = save(folder / "other/model.safetensors", DENSE)
    stfs.run("cast", other, "F32")
    assert "staged edits that are not included" in stfs.run("merge", dense, other).stderr


def test_the_variant_that_an_other_is_taken_as_is_told_of(stfs, folder, dense):
    for name in ("model.safetensors", "model.fp16.safetensors"):
        save(folder / "other" / name, DENSE)
    assert "model.fp16.safetensors instead" in stfs.run("merge", dense, folder / "other").stderr
