"""How a commit reads the directory: adding, removing and renaming tensors, and JSON edits."""

import json

import pytest

from support import files, reference
from support.layout import METADATA, entry_text
from support.models import Tensor, read_header, write_raw


@pytest.mark.parametrize("command", ["rm step.*", "rm step.bin"])
def test_removing_a_bin_removes_the_tensor(mnt, model, source, command):
    mnt.sh(command)
    mnt.commit()
    del model["step"]
    assert reference.load(source) == model
    assert "step.json" not in files.names(mnt)


@pytest.mark.parametrize(
    "command",
    [
        "mv step.bin epoch.bin; mv step.json epoch.json",
        "mv step.json epoch.json; mv step.bin epoch.bin",
        "mv step.bin epoch.bin",
        "mv step.bin parked; mv parked epoch.bin",
    ],
)
def test_renaming_a_bin_renames_the_tensor(mnt, model, source, command):
    mnt.sh(command)
    mnt.commit()
    model.rename("step", "epoch")
    assert reference.load(source) == mnt.read() == model
    assert "step.json" not in files.names(mnt)


def test_renaming_over_a_tensor_of_the_same_kind(mnt, model, source):
    mnt.sh("mv layers.1.weight.bin layers.0.weight.bin")
    mnt.umount()
    model.rename("layers.1.weight", "layers.0.weight")
    assert reference.load(source) == model


def test_swapping_two_tensors(mnt, model, source):
    mnt.sh(
        "for e in bin json; do mv step.$e t; mv embed.weight.$e step.$e; mv t embed.weight.$e; done"
    )
    mnt.umount()
    model["step"], model["embed.weight"] = model["embed.weight"], model["step"]
    assert reference.load(source) == model


def test_bin_without_its_json_keeps_dtype_and_shape(mnt, model, source):
    mnt.sh("rm layers.0.bias.json; head -c 16 /dev/zero >layers.0.bias.bin")
    mnt.umount()
    model.patch("layers.0.bias", 0, bytes(16))
    assert reference.load(source) == model


def test_changing_the_dtype_reinterprets_the_bytes(mnt, model, source):
    (mnt / "layers.0.bias.json").write_text(entry_text("F4", [4, 8]))
    mnt.umount()
    model["layers.0.bias"] = Tensor("F4", [4, 8], model["layers.0.bias"].data)
    assert reference.load(source) == model


def test_adding_to_a_model_with_no_tensors(stfs, folder):
    source = write_raw(folder / "m.safetensors", "{}")
    mnt = stfs.mount(source)
    mnt.write("first", Tensor.of_bytes(b"1"))
    mnt.umount()
    assert reference.load(source).tensors == {"first": Tensor.of_bytes(b"1")}


def test_extra_fields_can_be_added(mnt, source):
    mnt.sh("""echo '{"dtype": "I64", "shape": [], "unit": {"per": [1.5, "s"]}}' >step.json""")
    mnt.umount()
    assert read_header(source)[0]["step"]["unit"] == {"per": [1.5, "s"]}
    assert reference.accepts(source)


def test_entry_as_people_type_it(mnt, model, source):
    spellings = {
        "bom": '\ufeff{"dtype": "BF16", "shape": [2]}',
        "crlf": '{\r\n\t"dtype" : "BF16",\r\n\t"shape" : [\r\n\t\t2\r\n\t]\r\n}\r\n\r\n',
        "reordered": ' {"shape":[2],"dtype":"BF16"}',
        "lower": '{"dtype": "bf16", "shape": [2]}',
        "torch": '{"dtype": "bfloat16", "shape": [2]}',
    }
    for name, text in spellings.items():
        model[name] = Tensor.random("BF16", [2], seed=name)
        (mnt / f"{name}.bin").write_bytes(model[name].data)
        (mnt / f"{name}.json").write_bytes(text.encode())
    mnt.commit()
    assert reference.load(source) == model
    for name in spellings:
        assert (mnt / f"{name}.json").read_bytes().decode() == entry_text("BF16", [2])


def test_metadata_as_people_type_it(mnt, model, source):
    text = '\ufeff{\r\n    "name": "caf\\u00e9 \\ud83e\\udd17",\r\n\t"path": "C:\\\\m\\/x\\n"\r\n}'
    (mnt / METADATA).write_bytes(text.encode())
    mnt.commit()
    model.metadata = {"name": "café 🤗", "path": "C:\\m/x\n"}
    assert reference.load(source) == mnt.read() == model


def test_metadata_values_that_are_not_strings_are_saved_as_their_text(mnt, source):
    values = {"epochs": 3, "seed": 2**63 + 1, "lr": 1e-4, "ema": True, "no": None, "tags": ["a"]}
    (mnt / METADATA).write_text(json.dumps(values))
    notice = mnt.umount().output
    saved = reference.load(source).metadata
    assert {key: json.loads(text) for key, text in saved.items()} == values
    assert "epochs" in notice


def test_emptying_the_metadata(mnt, model, source):
    (mnt / METADATA).write_text("{}")
    mnt.umount()
    model.metadata = {}
    assert reference.load(source) == model
