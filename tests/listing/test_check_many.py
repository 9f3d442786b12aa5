"""`stfs check` of several models, and its notes."""

import json

import numpy as np
from listing.reading import floats, lines

from support.models import Model, Tensor


def test_a_line_each_and_the_gravest_status(stfs, model, tmp_path):
    model.write(tmp_path / "step-1")
    for layer in (3, 4):
        model[f"model.layers.{layer}.norm.weight"] = floats([1, np.nan, np.inf, np.nan])
    model.write(tmp_path / "step-2")
    assert lines(stfs.run("check", "--values", "step-2", "step-1", code=1).stdout) == [
        'problem step-2: tensor "model.layers.3.norm.weight" has 2 NaN and 1 Inf among 4 values;'
        " and 1 more",
        "valid step-1: 25 tensors, 472 parameters",
    ]
    stfs.run("check", "step-1", "step-2")
    folded = lines(stfs.run("check", "--values", "--fold", "step-2", code=1).stdout)
    assert folded[-2] == "problem model.layers.{3..4}.norm.weight: 4 NaN and 2 Inf"

    given = ["absent", "step-1", "step-2"]
    text = stfs.run("check", "--values", *given, code=3).stdout
    assert [line.split()[0] for line in lines(text)] == ["error", "valid", "problem"]
    assert text.count("absent") == 1
    reports = stfs.run("check", "--json", "--values", *given, code=3).stdout.splitlines()
    assert [json.loads(report)["ok"] for report in reports] == [False, True, False]
    assert reports[1] + "\n" == stfs.run("check", "--json", "--values", "step-1").stdout


def test_a_matrix_of_zeros_is_a_note(stfs, folder):
    usual = {"norm": [0, 0], "token": [[[0, 0]]], "bias": [[0, 0]] * 2, "eye": np.eye(2)}
    tensors = {name: floats(values) for name, values in usual.items()}
    tensors |= {f"h.{n}.weight": floats([[0, -0.0]] * 2) for n in range(2)}
    source = Model(tensors | {"empty": floats(np.zeros((2, 2, 0)))}).write(folder / "m")
    report = json.loads(stfs.run("check", "--values", "--json", source).stdout)
    assert (report["ok"], report["all_zeros"]) == (True, ["h.0.weight", "h.1.weight"])
    assert "note h.1.weight is all zeros" in lines(stfs.run("check", "--values", source).stdout)
    assert "h.{0..1}.weight is all zeros" in stfs.run("check", "--values", "--fold", source).stdout
    assert "all zeros: h.0.weight and 1" in stfs.run("check", "--values", source, source).stdout


def test_one_line_says_whether_misalignment_matters(stfs, folder):
    tensors = {"odd": Tensor.of_bytes(b"x")} | {f"w.{n}": floats([1]) for n in range(30)}
    source = Model(tensors).write(folder / "m.safetensors")
    (note,) = (line for line in lines(stfs.run("check", "--fold", source).stdout) if "note" in line)
    assert "30 tensors is harmless" in note
    piped = lines(stfs.run("check", source).stdout)
    assert piped[-3:-1] == ["note and 10 more, which --json lists", note]
