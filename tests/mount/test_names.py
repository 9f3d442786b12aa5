"""Tensor names as file names: escapes and stand-ins."""

import json
import os

import pytest

from support import files, reference
from support.models import Model, Tensor

STEMS = {
    "a/b": "a%2Fb",
    "/": "%2F",
    "100%": "100%25",
    "a%2Fb": "a%252Fb",
    "%~0": "%25~0",
    ".hidden": "%2Ehidden",
    ".": "%2E",
    "..": "%2E.",
    "../up": "%2E.%2Fup",
    "line\nbreak\t": "line%0Abreak%09",
    "rub\x7fout": "rub%7Fout",
    'sp ace "quote" back\\slash *': 'sp ace "quote" back\\slash *',
    "重み.é.🤗": "重み.é.🤗",
    "w.bin": "w.bin",
    "w.json": "w.json",
    "trailing.": "trailing.",
    "Case": "Case",
    "case": "case",
    "x" * 250: "x" * 250,
}
NEED_STAND_INS = ["", "y" * 251, "z" * 5000 + "1", "z" * 5000 + "2", "é" * 200, "/" * 100]


def model_of(names):
    return Model({name: Tensor.random("U8", [8], seed=name) for name in names})


def stand_ins(mnt):
    """`{true name: file stem}`"""
    entries = [path for path in mnt.path.glob("*.json") if "%~" in path.name]
    return {json.loads(path.read_bytes())["name"]: path.stem for path in entries}


def test_names_are_escaped(stfs, folder):
    model = model_of(STEMS)
    mnt = stfs.mount(model.write(folder / "m.safetensors"))
    assert {path.stem for path in mnt.path.glob("*.bin")} == set(STEMS.values())
    assert mnt.read() == model


def test_escaped_file_names_are_saved_as_true_names(mnt, model, source):
    for name, tensor in model_of(STEMS).tensors.items():
        model[name] = tensor
        mnt.write(STEMS[name], tensor)
    assert sorted(mnt.status()["added"]) == sorted(STEMS)
    mnt.umount()
    assert reference.load(source) == model


def test_stand_ins_fit_and_carry_the_true_name(stfs, folder):
    model = model_of(NEED_STAND_INS)
    mnt = stfs.mount(model.write(folder / "m.safetensors"))
    assert sorted(stand_ins(mnt)) == sorted(NEED_STAND_INS)
    # Strict encoding fails if a character was cut in two.
    assert max(len(name.encode()) for name in files.names(mnt)) <= 255
    assert mnt.read() == model


def test_stand_in_does_not_depend_on_the_other_tensors(stfs, folder):
    every = stfs.mount(model_of(NEED_STAND_INS).write(folder / "every.safetensors"))
    some = stfs.mount(model_of(NEED_STAND_INS[:2:-1]).write(folder / "some.safetensors"))
    assert len(stand_ins(some)) == 3
    assert stand_ins(some).items() <= stand_ins(every).items()


@pytest.mark.parametrize("options", [(), ("tree",)], ids=["flat", "tree"])
def test_any_name_survives_an_edit(stfs, folder, options):
    model = model_of([*STEMS, *NEED_STAND_INS, "a..b", "q." * 200 + "q", "__metadata__.x"])
    source = model.write(folder / "m.safetensors")
    mnt = stfs.mount(source, *options)
    assert mnt.read() == model

    for path in filter(os.path.isfile, list(mnt.path.rglob("*.bin"))):
        files.write_at(path, 0, b"edit")
    for name in model.tensors:
        model.patch(name, 0, b"edit")
    mnt.umount()
    assert reference.load(source) == model


def test_copying_a_stand_in_to_another_model_keeps_the_true_name(stfs, folder, mnt, model, source):
    donated = model_of(NEED_STAND_INS)
    donor = stfs.mount(donated.write(folder / "donor.safetensors"), "ro")
    stfs.sh('cp "$1"/*%~* "$2"', donor, mnt)
    mnt.umount()
    assert reference.load(source).tensors == model.tensors | donated.tensors


def test_renaming_a_stand_in_gives_an_ordinary_name(stfs, folder):
    model = model_of([""])
    source = model.write(folder / "m.safetensors")
    mnt = stfs.mount(source)
    mnt.sh("mv -- *%~*.bin named.bin; mv -- *%~*.json named.json")
    mnt.umount()
    model.rename("", "named")
    assert reference.load(source) == model


def test_file_name_over_255_bytes_is_refused(mnt):
    with pytest.raises(OSError, match="too long"):
        (mnt / ("n" * 252 + ".bin")).touch()
