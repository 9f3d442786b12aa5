"""An edit that parts a quantised weight from its scales holds the commit, and no other does."""

import json
import random

import ml_dtypes
import numpy as np
import pytest

from support import quantised, reference
from support.models import Model, Tensor
from support.quantised import array, tensor

SHAPES = {
    "tensor": {"weight": ("F8_E4M3", [64, 128]), "weight_scale": ("F32", [])},
    "rows": {"weight": ("F8_E4M3", [64, 128]), "weight_scale": ("F32", [64, 1])},
    "blocks": {"weight": ("F8_E4M3", [56, 128]), "weight_scale_inv": ("F32", [4, 8])},
    "experts": {"weight": ("F8_E4M3", [4, 64, 32]), "weight_scale_inv": ("F32", [4, 4, 2])},
    "gptq": {
        "qweight": ("I32", [16, 64]),
        "scales": ("F16", [4, 64]),
        "qzeros": ("I32", [4, 8]),
        "g_idx": ("I32", [128]),
    },
}
SWAP = "swap() { mv a.$1.bin t; mv b.$1.bin a.$1.bin; mv t b.$1.bin; }; swap"


def write(folder, layout, settings=None, metadata=None, modules="ab"):
    tensors = {
        f"{module}.{name}": Tensor.random(*entry, seed=module)
        for module in modules
        for name, entry in SHAPES[layout].items()
    }
    tensors["head.weight"] = tensor(np.ones((64, 128), np.float32))
    if settings:
        (folder / "config.json").write_text(json.dumps(settings))
    Model(tensors, metadata).write(folder / "model.safetensors")
    return folder


def held(mnt):
    status = mnt.status()
    assert status["problems"] == []
    return [warning["message"] for warning in status["warnings"] if warning["kind"] == "scales"]


def edit(mnt, script):
    mnt.stfs.sh(script, cwd=mnt.path)


EDITS = {
    "tensor": {
        "stfs cast . bf16 a.weight": "was cast without applying",
        "stfs cast . f16 a.weight_scale": "its cast can change",
        "stfs cast . bf16 head.weight": None,
        "rm a.weight.*": "parted from its quantised weight",
        "rm a.weight_scale.*": "has been parted",
        "rm a.*": None,
        "stfs rename . a.weight$ c.weight": "has been parted",
        "stfs rename . '^a' c": None,
        "stfs rename . weight_scale scale_weight": None,
        "stfs set . c.weight a.weight": "has been parted",
        "stfs set . 'c.{}' 'a.{}'": None,
        "stfs set . a.weight b.weight": "no longer goes with",
        "stfs set . a.weight_scale b.weight_scale": "no longer goes with",
        "stfs set . a.weight head.weight": "beside the dense values",
        "cp b.weight.bin a.weight.bin": "no longer goes with",
        "cp b.weight.bin a.weight.bin; cp b.weight_scale.bin a.weight_scale.bin": None,
        f"{SWAP} weight": "no longer goes with",
        f"{SWAP} weight; swap weight_scale": None,
        "rm a.weight.*; ln -s b.weight.bin a.weight.bin": "no longer goes with",
        "head -c 8192 /dev/zero > a.weight.bin": None,
        "printf abcd > a.weight_scale.bin": None,
        "printf x | dd of=a.weight.bin conv=notrunc": None,
        "head -c 8192 /dev/zero > a.weight.bin; rm a.weight_scale.*": "has been parted",
        "cat .as/npy/head.weight.npy > ../w; rm a.weight*; cp ../w .as/npy/a.weight.npy": None,
        "stfs set . a.weight a.weight@:32": None,
        "stfs set . a.weight a.weight@T": None,
        "stfs set . a.weight a.weight b.weight": "no longer goes with",
    },
    "rows": {
        "stfs set . a.weight a.weight@:32": "no longer goes with",
        "stfs set . a.weight_scale a.weight_scale@:32": "no longer goes with",
        "stfs set . 'a.{}' 'a.{}@:32'": None,
        "stfs set . a.weight a.weight@:,:32": None,
        "stfs set . a.weight a.weight@::-1": "no longer goes with",
        "stfs set . 'a.{}' 'a.{}@::-1'": None,
        "stfs set . a.weight a.weight@:32;"
        " stfs set . a.weight_scale a.weight_scale@32:": "no longer goes with",
        "stfs set . 'a.{}' 'a.{}' 'b.{}'": None,
        "stfs set . a.weight a.weight b.weight;"
        " stfs set . a.weight_scale b.weight_scale a.weight_scale": "no longer goes with",
        "stfs set . a.weight a.weight@:,:64; stfs set . a.weight a.weight@T": "no longer goes with",
        "stfs set . 'a.{}' 'a.{}@T'": None,
        "stfs set . 'c.{}' 'a.{}@None' 'b.{}@None'": None,
    },
    "blocks": {
        "stfs set . a.weight a.weight@16:;"
        " stfs set . a.weight_scale_inv a.weight_scale_inv@1:": None,
        "stfs set . a.weight a.weight@8:;"
        " stfs set . a.weight_scale_inv a.weight_scale_inv@1:": "no longer goes with",
        "stfs set . a.weight a.weight@:50": None,
        "stfs set . 'a.{}' 'a.{}@T'": None,
        "stfs set . 'a.{}' 'a.{}' 'b.{}'": "no longer goes with",
    },
    "experts": {
        "stfs set . 'a.{}' 'a.{}@3+0'": None,
        "stfs set . a.weight a.weight@3+2+1+0": "no longer goes with",
        "stfs set . 'c.{}' 'a.{}@2'": None,
    },
    "gptq": {
        "rm a.g_idx.*": 'parted from "a.g_idx"',
        "rm a.qzeros.*": 'parted from "a.qzeros"',
        f"{SWAP} qweight; swap scales; swap qzeros": '"a.g_idx"',
        "stfs cast . bf16": "its cast can change",
        "stfs set . a.qweight a.qweight@:,:32; stfs set . a.scales a.scales@:,:32": '"a.qzeros"',
        "stfs set . a.qweight a.qweight@:,:32; stfs set . a.scales a.scales@:,:32;"
        " stfs set . a.qzeros a.qzeros@:,:4": None,
    },
}


@pytest.mark.parametrize("layout", EDITS)
def test_which_edits_are_held(stfs, folder, layout):
    mnt = stfs.mount(write(folder, layout))
    wrong = {}
    for script, words in EDITS[layout].items():
        edit(mnt, script)
        said = held(mnt)
        if not (any(words in message for message in said) if words else said == []):
            wrong[script] = said
        stfs.run("discard", mnt)
    assert wrong == {}


@pytest.mark.parametrize(
    "scheme", ["mxfp4-gpt-oss", "nvfp4-comfy", "awq", "packed-4-zeros", "bnb-nf4-nested", "mlx-4"]
)
def test_every_tensor_of_a_group_counts(stfs, folder, scheme):
    vector = quantised.vector(scheme)
    mnt = stfs.mount(vector.write(folder))
    for name in vector.model.tensors:
        edit(mnt, f"rm {name}.bin {name}.json")
        assert held(mnt), name
        stfs.run("discard", mnt)
    stfs.run("rename", mnt, "layer", "other")
    assert held(mnt) == []


def test_a_dense_weight_that_is_written_needs_its_scales_removed(stfs, folder):
    mnt = stfs.mount(write(folder, "rows"))
    mnt.write("a.weight", Tensor.random("BF16", [64, 128]))
    assert held(mnt)
    edit(mnt, "rm a.weight_scale.*")
    assert held(mnt) == []


def test_it_lasts_until_it_is_mended_or_accepted(stfs, folder, tmp_path):
    before = reference.load(write(folder, "tensor") / "model.safetensors")
    assert (
        "accept=scales" in stfs.run("convert", folder, "out", "--dtype", "f8_e4m3", code=5).output
    )
    assert not (tmp_path / "out").exists()
    stfs.run("rename", folder, "a.weight$", "c.weight")
    stfs.run("commit", folder, code=5)
    assert reference.load(folder / "model.safetensors") == before
    stfs.run("rename", folder, "a.weight_scale", "c.weight_scale")
    stfs.run("commit", folder)
    stfs.run("cast", folder, "bf16", "c.weight")
    stfs.run("commit", folder, "-o", "accept=scales")
    assert reference.load(folder / "model.safetensors")["c.weight"].dtype == "BF16"


def test_random_rows_are_held_just_if_their_values_change(stfs, folder):
    generator = random.Random(0)
    scales = np.arange(1, 9, dtype=np.float32)[:, None]
    codes = np.ones((32, 4), ml_dtypes.float8_e4m3fn)
    Model({"weight": tensor(codes), "weight_scale": tensor(scales)}).write(folder / "m.safetensors")
    mnt = stfs.mount(folder / "m.safetensors")
    verdicts = set()
    for _ in range(25):
        blocks = generator.choices(range(8), k=3)
        rows = [
            row for block in blocks for row in generator.sample(range(4 * block, 4 * block + 4), 4)
        ]
        if generator.random() < 0.5:
            rows[generator.randrange(12)] = generator.randrange(32)
        for name, indices in (("weight", rows), ("weight_scale", blocks)):
            stfs.run("set", mnt, name, f"{name}@{'+'.join(map(str, indices))}")
        now = array(mnt.read()["weight_scale"]).repeat(4)
        is_changed = not np.array_equal(now, scales.repeat(4)[rows])
        assert bool(held(mnt)) == is_changed
        verdicts.add(is_changed)
        stfs.run("discard", mnt)
    assert verdicts == {False, True}


@pytest.mark.parametrize(
    ("settings", "old", "new", "is_held"),
    [
        ({"ignore": ["head"]}, "head", "lm.head", True),
        ({"ignore": ["re:.*head$"]}, "head", "lm.head", False),
        ({"ignore": ["re:.*head$"]}, "head", "output", True),
        ({"ignore": ["re:(?!a|b).*"]}, "head", "output", False),
        ({"ignore": ["re:(?!a|b).*"]}, "head", "base", True),
        ({"ignore": ["re:(?i:HEAD)"]}, "head", "output", True),
        ({"ignore": [r"re:(\w+)+\d"]}, "^a", "c" * 60, True),
        ({"exclude_modules": ["[!ab]?a*"]}, "head", "meal", False),
        ({"exclude_modules": ["[!ab]?a*"]}, "head", "bead", True),
        ({"modules_to_not_convert": ["head"]}, "head", "lm.head", False),
        ({"modules_to_not_convert": ["head"]}, "head", "output", True),
        ({"modules_to_not_convert": ["lm.*.gate"]}, "^a", "lm.3.gate", True),
        ({"exclude_modules": ["he*"]}, "head", "hem", False),
        ({"ignore": ["head"]}, "^a", "c", False),
        ({"config_groups": {"g": {"targets": ["a", "b"]}}}, "^a", "c", True),
        ({"dynamic": {"+:a": {"bits": 8}}}, "^a", "c", True),
        ({"dynamic": {"-:.*head": {}}}, "head", "output", True),
    ],
)
def test_a_new_name_must_be_listed_as_the_old_was(stfs, folder, settings, old, new, is_held):
    write(folder, "rows", {"quantization_config": {"quant_method": "any", **settings}})
    stfs.run("rename", folder, old, new)
    assert (
        "accept=scales" in stfs.run("commit", folder, code=5 if is_held else 0).output
    ) == is_held


@pytest.mark.parametrize("file", [".as/model/config.json", "__metadata__.json"])
def test_renaming_it_in_the_settings_too_mends_it(stfs, folder, file):
    if file == "__metadata__.json":
        layers = {"layers": {"first": {"format": "float8_e4m3fn"}}}
        write(folder, "tensor", None, {"_quantization_metadata": json.dumps(layers)}, ["first"])
    else:
        write(
            folder, "tensor", {"quantization": {"bits": 4, "first": {"bits": 8}}}, None, ["first"]
        )
    mnt = stfs.mount(folder)
    stfs.run("rename", mnt, "first", "second")
    assert "no longer give it its own format" in held(mnt)[0]
    edit(mnt, f"sed -i s/first/second/ {file}")
    assert held(mnt) == []


@pytest.mark.parametrize(("scheme", "is_held"), [("fp8-comfy-e5m2", True), ("nvfp4-comfy", False)])
def test_stripping_the_metadata_of_comfy(stfs, folder, scheme, is_held):
    vector = quantised.vector(scheme)
    vector.model.metadata.setdefault("_quantization_metadata", "{}")
    mnt = stfs.mount(vector.write(folder))
    edit(mnt, "echo {} > __metadata__.json")
    assert bool(held(mnt)) == is_held
