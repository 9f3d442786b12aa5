"""`stfs convert --dtype`, and the JSON of the commands that need no mount."""

import json
import os

import numpy as np
import pytest
from listing.reading import floats

from support import reference
from support.models import Model, Tensor


def halved(model, chosen):
    expected = model.copy()
    for name, tensor in model.tensors.items():
        if chosen(name):
            expected[name] = floats(np.frombuffer(tensor.data, "<f4").reshape(tensor.shape), "F16")
    return expected


@pytest.mark.parametrize(
    ("flags", "chosen"),
    [
        ([], lambda _: True),
        (["--except", "*.norm.*"], lambda name: "norm" not in name),
        (["--only", "embed.*", "--only", "*.1.*"], lambda name: "embed" in name or ".1." in name),
        (["--only", "model.*", "--except", "*.mlp.*"], lambda name: "norm" in name),
    ],
)
def test_the_chosen_tensors_are_cast(stfs, model, source, folder, flags, chosen):
    output = folder / "half.safetensors"
    result = stfs.run("convert", "--json", source, output, "--dtype", "float16", *flags)
    assert reference.load(output) == halved(model, chosen)
    assert reference.load(source) == model
    assert sorted(os.listdir(folder)) == ["half.safetensors", "model.safetensors"]
    report = json.loads(result.stdout)
    assert (report["saved"], report["dtype"]) == (str(output), "F16")
    assert sorted(report["cast"]) == sorted(filter(chosen, model.tensors))


def test_losses_are_reported_and_integers_stay(stfs, folder, tmp_path):
    step = Tensor.random("I64", [1])
    source = Model({"w": floats([1e9, 1]), "step": step}).write(folder / "m.safetensors")
    text = stfs.run("convert", source, "out", "--dtype=f16", "-oaccept=values").stdout
    assert text.startswith("cast 1 tensor to F16: 1 value overflowed")
    assert "undo" not in text
    assert reference.load(next((tmp_path / "out").glob("*.safetensors")))["step"] == step


@pytest.mark.parametrize(
    "flags",
    ["--dtype i8", "--dtype=", "--only embed.*", "--except embed.*", "--dtype f16 --only absent"],
)
def test_a_refusal_leaves_nothing(stfs, source, folder, flags):
    stfs.run("convert", source, folder / "out", *flags.split(), code=2)
    assert os.listdir(folder) == ["model.safetensors"]


def test_a_failed_conversion_leaves_no_cast_to_resume(stfs, model, source, folder):
    output = folder / "out.safetensors"
    stfs.sh('ulimit -f 1; stfs convert "$1" "$2" --dtype f64', source, output, code=5)
    assert os.listdir(folder) == ["model.safetensors"]
    stfs.run("convert", source, output)
    assert reference.load(output) == model


def test_edits_that_wait_for_the_output_are_not_saved_along(stfs, source, folder):
    output = folder / "out.safetensors"
    mnt = stfs.mount(source, f"output={output}")
    mnt.sh("rm embed.*")
    mnt.crash()
    stfs.run("convert", source, output, "--dtype", "f16", code=5)
    assert not output.exists()
    assert "embed" in stfs.run("status", source, "-o", f"output={output}", code=5).stdout


def test_json_names_what_was_saved(stfs, source, tmp_path):
    for call in (["unpack", source, "a"], ["pack", "a", "b"], ["convert", "b", "c.safetensors"]):
        assert json.loads(stfs.run(*call, "--json").stdout) == {"saved": str(tmp_path / call[2])}
