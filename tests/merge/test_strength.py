"""Edits of an adapter keep its strength, or hold the commit."""

import json

import numpy as np
import pytest

from support import merging, reference
from support.merging import PEFT, factors, held_by, pair, save, save_peft, wide, write_json

Q, V = factors("q", 5, 7), factors("v", 5, 7)
CONFIG = {"r": 4, "lora_alpha": 8, "alpha_pattern": {"v": 16}, "target_modules": ["q", "v", "w"]}
BOTH = pair("l.q", *Q) | pair("l.v", *V)
KOHYA = {
    "lora_unet_q.lora_down.weight": Q[0],
    "lora_unet_q.lora_up.weight": Q[1],
    "lora_unet_q.alpha": np.array(2.1, np.float32),
    "lora_unet_q.dora_scale": np.ones(5, np.float32),
}
MAKERS = {
    "peft": lambda folder: save_peft(folder / "lora", BOTH, **CONFIG),
    "kohya": lambda folder: save(folder / "a.safetensors", KOHYA, {"ss_network_alpha": "2"}),
    "diffusers": lambda folder: save(
        folder / "a.safetensors",
        {f"unet.{key}": BOTH[key] for key in BOTH},
        {
            "lora_adapter_metadata": json.dumps({f"unet.{key}": CONFIG[key] for key in CONFIG}),
            "x": "y",
        },
    ),
    "stated": lambda folder: save(folder / "a.safetensors", BOTH, {"alpha": "8"}),
    "plain": lambda folder: save(folder / "a.safetensors", BOTH, {"x": "y"}),
    "loha": lambda folder: save(
        folder / "a.safetensors", {"q.hada_w1_a": Q[0], "q.alpha": np.array(2, np.float32)}
    ),
}
FILE = ".as/model/adapter_config.json"
CUT_DOWN = 'for f in *lora_[Ad]*t.bin; do stfs set . "${f%.bin}" "${f%.bin}@:2"; done'
CUT = CUT_DOWN + '; for f in *lora_[Bu]*t.bin; do stfs set . "${f%.bin}" "${f%.bin}@:,:2"; done'
STRIP = "echo {} > __metadata__.json"


def rename(old, new):
    return f'for f in *{old}*; do mv "$f" "${{f/{old}/{new}}}"; done'


# Each edit, and a part of the warning that it earns.
EDITS = {
    "peft": {
        f"rm {FILE}": "without its adapter_config.json",
        f'sed -i /lora_alpha/d {FILE}; sed -i \'s/"r": 4/"r": 2/\' {FILE}': "expects 2",
        CUT: "expects 4",
        CUT_DOWN: "ranks 2 and 4",
        rename(".v.", ".w."): "was 4, and would be 2",
        rename(".q.", ".k."): "would skip",
        rename("base_model.model.", ""): "would skip",
        "rm *q.lora_B*": "up factor",
        f"{CUT}; sed -i 's/: 4/: 2/; s/: 8/: 4/; s/: 16/: 8/' {FILE}": None,
        f"sed -i 's/: 8/: 3/' {FILE}": None,
        rename(".v.", ".w.") + f'; sed -i \'s/"v":/"w":/\' {FILE}': None,
        rename(".l.", ".m."): None,
        "rm *.q.*": None,
        f"stfs cast . bf16; {STRIP}": None,
    },
    "kohya": {
        "rm *.alpha.*": "keep its alpha",
        rename("q.lora", "k.lora") + "; " + rename("q.dora", "k.dora"): "keep its alpha",
        "rm *.dora_scale.*": "magnitudes",
        CUT: "alpha with its rank",
        "stfs cast . f8_e4m3 '*.alpha'": "keep its alpha",
        f"{CUT}; echo 1.05 > .as/txt/lora_unet_q.alpha.txt": None,
        "rm *.alpha.*; head -c 80 /dev/zero > lora_unet_q.lora_up.weight.bin": None,
        rename("_q.", "_k."): None,
        f"stfs cast . bf16; {STRIP}": None,
    },
    "diffusers": {
        STRIP: "lora_adapter_metadata",
        "sed -i 's/unet.r.\": 4/oops/' __metadata__.json": "cannot be saved",
        rename("unet.", "transformer."): "would be 1",
        'sed -i \'s/"y"/"z"/\' __metadata__.json': None,
    },
    "stated": {STRIP: "was 2, and would be 1"},
    "plain": {STRIP: None, CUT: None},
    "loha": {"rm *.alpha.*": "lost its alpha"},
}


@pytest.mark.parametrize("maker", MAKERS)
def test_an_edit_holds_the_commit_if_it_parts_factors_from_settings(stfs, folder, maker):
    mnt = stfs.mount(MAKERS[maker](folder))
    for script, cause in EDITS[maker].items():
        mnt.sh(script)
        status = mnt.status()
        assert not status["problems"], script
        warnings = [
            (each["kind"], cause in each["message"]) for each in status["warnings"] if cause
        ]
        assert warnings[:1] == [("adapter", True)] if cause else not status["warnings"], script
        stfs.run("discard", mnt)


def assert_strength(stfs, folder, adapter, q, v):
    zeros = {f"l.{name}.weight": np.zeros((5, 7), np.float32) for name in "qv"}
    base = save(folder / "base/model.safetensors", zeros)
    stfs.run("merge", base, "--lora", adapter)
    stfs.run("commit", base)
    exact = {"l.q.weight": q * wide(Q[1]) @ wide(Q[0]), "l.v.weight": v * wide(V[1]) @ wide(V[0])}
    merging.assert_merged(merging.load(base), zeros, exact)


@pytest.mark.parametrize("way", ["convert", "output", "commit", "view"])
def test_an_adapter_that_becomes_one_file_takes_its_settings_along(stfs, folder, way):
    lora = save_peft(folder / "lora", BOTH, **CONFIG, base_model_name_or_path="/home/me/base")
    one = folder / "one.safetensors"
    if way == "convert":
        stfs.run("convert", lora, one)
    elif way == "commit":
        stfs.mount(lora).commit("-o", f"output={one}")
    else:
        mnt = stfs.mount(lora, f"output={one}")
        if way == "view":
            (one := folder / "seen.safetensors").write_bytes(
                (mnt / ".as/model/one.safetensors").read_bytes()
            )
        mnt.umount()
    settings = json.loads(reference.load(one).metadata["lora_adapter_metadata"])
    expected = {"peft_type": "LORA", **CONFIG}
    assert settings == expected | {PEFT + key: expected[key] for key in expected}
    assert_strength(stfs, folder, one, 2, 4)


def test_with_its_staged_config_and_under_new_names(stfs, folder):
    one = folder / "one.safetensors"
    mnt = stfs.mount(save_peft(folder / "lora", BOTH, **CONFIG), f"output={one}")
    write_json(mnt / FILE, {"peft_type": "LORA", **CONFIG, "use_rslora": True})
    mnt.sh(rename("base_model.model.", "unet."))
    mnt.commit()
    assert "unet.lora_alpha" in (mnt / "__metadata__.json").read_text()
    mnt.sh("stfs cast . f64")
    mnt.umount()
    assert_strength(stfs, folder, one, 4, 8)


def test_settings_that_cannot_go_along_hold_it(stfs, folder):
    lora, one = save_peft(folder / "lora", BOTH, **CONFIG), folder / "one.safetensors"
    mnt = stfs.mount(lora, f"output={one}")
    mnt.sh(rename("lora_A", "lora_down") + "; " + rename("lora_B", "lora_up"))
    assert held_by(stfs, mnt) == {"adapter"}
    mnt.umount("--discard")
    (lora / "adapter_config.json").write_text("{")
    assert "accept=adapter" in stfs.run("convert", lora, one, code=5).stderr
    assert not one.exists()


def test_what_kept_it_from_being_merged_goes_along_too(stfs, folder):
    one = folder / "one.safetensors"
    stfs.run("convert", save_peft(folder / "lora", BOTH, use_mora=True), one)
    base = save(folder / "base.safetensors", {"l.q.weight": Q[0]})
    assert "use_mora" in stfs.run("merge", base, "--lora", one, code=2).stderr
