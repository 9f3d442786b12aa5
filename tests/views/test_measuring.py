"""The stats and png views, `stfs diff` and `stfs check --values`."""

import json

import numpy as np
import pytest
from PIL import Image
from views import arrays
from views.arrays import diff, expected_change, tensor, view

from support import shards
from support.models import Model

NAN, INF = np.nan, np.inf
NO_DIFFERENCE = {"identical": True} | {
    key: [] for key in ["added", "removed", "retyped", "reshaped", "changed", "metadata"]
}


@pytest.fixture
def model():
    return Model(
        {
            "long": arrays.normal("BF16", [301, 1001]),
            "scalar": tensor("F64", -2.5),
            "empty": tensor("F32", np.ones([0, 3])),
            "mask": tensor("BOOL", [True, False, True]),
            "phase": tensor("C64", [3 + 4j, 0, -1j]),
            "ids": tensor("I64", [-(2**63), 0, 2**62]),
            "offset": tensor("F64", 1e6 + np.arange(5000) / 1024),
            "all_nan": tensor("F16", [NAN] * 9),
            "mixed": tensor("F32", [1, NAN, -0.0, INF, -INF, 3e38, 2]),
        },
        {"format": "pt", "note": "old"},
    )


def test_stats_match_float64_numpy(stfs, folder, model):
    model.tensors |= {dtype: arrays.patterns(dtype) for dtype in arrays.SMALL_FLOATS[2:]}
    for dtype in arrays.TYPES:
        model[f"ramp.{dtype}"] = tensor(dtype, np.arange(1000) % 7)
    mnt = stfs.mount(model.write(folder / "model.safetensors"))
    for name, stored in model.tensors.items():
        assert arrays.stats_of(mnt, name) == arrays.expected_stats(stored), name


def picture(mnt, name):
    with Image.open(view(mnt, "png", name)) as image:
        return np.asarray(image.convert("RGB"))


def test_pictures_tell_signs_and_nonfinite_values_apart(stfs, folder):
    wide = np.ones([3, 5000])
    wide[1, 2500] = NAN
    row = [[-1, 0, 1, NAN, INF, -INF]]
    model = Model({"row": tensor("F32", row), "wide": tensor("BF16", wide)})
    mnt = stfs.mount(model.write(folder / "model.safetensors"))
    pixels = picture(mnt, "row")[0]
    *finite, nan, inf, minus_inf = map(tuple, pixels[:: len(pixels) // 6])
    assert len({*finite, nan}) == 4
    assert nan == inf == minus_inf
    shrunk = picture(mnt, "wide")
    assert max(shrunk.shape) == 1024
    assert 0 < (shrunk == nan).all(axis=2).mean() < 0.01


def test_check_counts_nan_and_inf_only_when_asked(stfs, source, folder, model):
    assert "nonfinite" not in json.loads(stfs.run("check", "--json", source).stdout)
    report = json.loads(stfs.run("check", "--json", "--values", source, code=1).stdout)
    assert sorted(report["nonfinite"], key=lambda entry: entry["name"]) == [
        {"name": "all_nan", "nan": 9, "inf": 0},
        {"name": "mixed", "nan": 1, "inf": 2},
    ]
    text = stfs.run("check", "--values", source, code=1).output
    assert "all_nan" in text
    assert "mixed" in text

    del model["all_nan"], model["mixed"]
    clean = model.write(folder / "clean.safetensors")
    assert json.loads(stfs.run("check", "--json", "--values", clean).stdout)["nonfinite"] == []


def test_order_and_sharding_make_no_difference(stfs, source, model, tmp_path):
    names = sorted(model.tensors)
    parts = {
        shards.name(i + 1): Model({name: model[name] for name in names[i::3]}, model.metadata)
        for i in range(3)
    }
    (tmp_path / "sharded").mkdir()
    shards.write(tmp_path / "sharded", parts)
    assert diff(stfs, source, tmp_path / "sharded") == NO_DIFFERENCE


def test_distances_match_float64_numpy(stfs, source, model, folder):
    other = model.copy()
    other.tensors |= {
        "long": arrays.normal("BF16", [301, 1001], seed=1),
        "scalar": tensor("F64", 4),
        "mask": tensor("BOOL", [True, True, False]),
        "phase": tensor("C64", [4 + 3j, 1, -1j]),
        "ids": tensor("I64", [2**62, 5, 2**62]),
        "mixed": tensor("F32", [NAN, NAN, 0, INF, INF, -3e38, 1]),
    }
    report = diff(stfs, source, other.write(folder / "other.safetensors"))
    assert {change["name"]: change for change in report["changed"]} == {
        name: expected_change(name, model[name], other[name])
        for name in model.tensors
        if model[name] != other[name]
    }


def test_undefined_distances_are_null(stfs, folder):
    a = Model({"nan": tensor("F32", [NAN, NAN]), "zero": tensor("F32", [0, 0])})
    b = Model({"nan": tensor("F32", [NAN, 1]), "zero": tensor("F32", [0, 2])})
    report = diff(stfs, a.write(folder / "a.safetensors"), b.write(folder / "b.safetensors"))
    undefined = {"relative_l2": None, "cosine": None}
    assert sorted(report["changed"], key=lambda change: change["name"]) == [
        {"name": "nan", "max_abs": None, "nonfinite": 1, **undefined},
        {"name": "zero", "max_abs": 2, "nonfinite": 0, **undefined},
    ]


def test_check_sees_the_staged_values_of_a_mountpoint(stfs, mnt):
    mnt.sh("rm all_nan.* mixed.*")
    assert json.loads(stfs.run("check", "--json", "--values", mnt).stdout)["nonfinite"] == []
    mnt.sh("echo nan > .as/txt/scalar.txt")
    report = json.loads(stfs.run("check", "--json", "--values", mnt, code=1).stdout)
    assert report["nonfinite"] == [{"name": "scalar", "nan": 1, "inf": 0}]
    mnt.sh("truncate -s 1 ids.bin")
    assert "stfs status" in stfs.run("check", mnt, code=3).output


def test_a_mountpoint_counts_in_its_staged_state(stfs, mnt, source, model):
    assert diff(stfs, source, mnt) == NO_DIFFERENCE
    mnt.sh("rm mask.*; sed -i 's/3/3, 1/' ids.json; sed -i s/old/new/ __metadata__.json")
    mnt.write("extra", tensor("U8", [1]))
    stfs.run("cast", mnt, "F8_E4M3", "long")
    assert diff(stfs, source, mnt) == {
        "identical": False,
        "added": ["extra"],
        "removed": ["mask"],
        "retyped": [{"name": "long", "from": "BF16", "to": "F8_E4M3"}],
        "reshaped": [{"name": "ids", "from": [3], "to": [3, 1]}],
        "changed": [expected_change("long", model["long"], mnt.read()["long"])],
        "metadata": [{"key": "note", "from": "old", "to": "new"}],
    }
    assert diff(stfs, mnt, source)["added"] == ["mask"]
    text = stfs.run("diff", source, mnt, code=1).stdout
    assert [word for word in ["extra", "mask", "long", "ids", "note"] if word not in text] == []


def test_diff_refuses_what_is_no_model(stfs, source, folder):
    (folder / "junk.safetensors").write_text("<html>")
    assert "junk" in stfs.run("diff", source, folder / "junk.safetensors", code=3).output
