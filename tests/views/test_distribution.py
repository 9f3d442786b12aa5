"""Percentiles, kurtosis and histograms, in the stats view and as pictures."""

import json

import numpy as np
import pytest
from PIL import Image
from views import arrays
from views.arrays import tensor, view

from support.models import Model

NAN, INF = np.nan, np.inf
PLACES = ["0.1", "1", "5", "25", "50", "75", "95", "99", "99.9"]


def samples():
    generator = np.random.default_rng(0)
    heavy = generator.standard_t(5, 20_000)
    found = {f"heavy.{dtype}": tensor(dtype, heavy) for dtype in ["F64", "F32", "BF16", "F16"]}
    found |= {f"all.{dtype}": arrays.patterns(dtype) for dtype in [*arrays.SMALL_FLOATS, "F32"]}
    found |= {dtype: arrays.patterns(dtype) for dtype in ["I8", "U8", "I16", "U16", "BOOL"]}
    return found | {
        "small": tensor("F32", heavy[:777]),
        "one": tensor("F32", 2.5),
        "positions": tensor("I64", np.arange(20_000)),
        "near_one": tensor("F32", 1 + heavy / 1e5),
        "negative": tensor("F64", -1e6 + heavy),
        "masked": tensor("F32", [*heavy, -3e38, NAN, INF]),
        "constant": tensor("F32", np.full(20_000, 0.1)),
        "phase": tensor("C64", heavy + 1j * heavy[::-1]),
    }


def test_distributions_match_numpy(stfs, folder):
    model = Model(samples())
    mnt = stfs.mount(model.write(folder / "model.safetensors"))
    for name, stored in model.tensors.items():
        found = json.loads(view(mnt, "stats", name).read_text())
        values = arrays.precise(stored).ravel()
        values = np.abs(values) if stored.dtype == "C64" else values[np.isfinite(values)]
        mean = pytest.approx(values.mean(), rel=1e-10, abs=1e-14 * values.std())
        assert arrays.stats_of(mnt, name) == arrays.expected_stats(stored) | {"mean": mean}, name
        assert found["histogram"] == np.histogram(values, 64)[0].tolist(), name
        deviations = values - values.mean()
        if np.ptp(values):
            kurtosis = np.mean((deviations / deviations.std()) ** 4) - 3
            assert found["kurtosis"] == pytest.approx(kurtosis, rel=1e-8), name
        else:
            assert found["kurtosis"] is None
        expected = np.percentile(values, [float(place) for place in PLACES])
        is_exact = values.size <= 16384 or arrays.array(stored).itemsize <= 2
        centre = np.clip(0, values.min(), values.max())
        allowed = 1e-9 * np.abs(expected) + (0 if is_exact else 0.004 * np.abs(expected - centre))
        assert list(found["percentiles"]) == PLACES
        errors = np.abs(list(found["percentiles"].values()) - expected)
        assert (errors <= allowed + 1e-37).all(), name


def test_values_at_the_ends_of_float64_have_a_distribution(stfs, folder):
    largest = np.finfo(np.float64).max
    model = Model({"noise": arrays.patterns("F64"), "nothing": tensor("F32", [NAN] * 20_000)})
    for name, end in {"huge": largest, "tiny": 5e-324}.items():
        for count in [2, 10_000]:
            model[f"{name}{count}"] = tensor("F64", [-end, end] * count)
    mnt = stfs.mount(model.write(folder / "model.safetensors"))
    for name in model.tensors:
        found = json.loads(view(mnt, "stats", name).read_text())
        assert sum(found["histogram"]) == found["count"] - found["nan"] - found["inf"], name
        if name.startswith(("huge", "tiny")):
            assert found["kurtosis"] == (pytest.approx(-2) if "huge" in name else None), name
            assert found["percentiles"]["99"] == pytest.approx(found["max"], rel=0.004, abs=0)
        for kind in ["png", "hist"]:
            Image.open(view(mnt, kind, name)).verify()


def test_the_number_of_threads_changes_nothing(stfs, folder):
    values = np.tile(np.random.default_rng(0).standard_normal(100_003), 42)
    model = Model({dtype: tensor(dtype, values) for dtype in ["F32", "BF16"]})
    source = model.write(folder / "model.safetensors")
    mounts = [stfs.mount(source, "ro", f"threads={count}") for count in [1, 5]]
    for path in ["stats/F32.json", "stats/BF16.json", "report.html"]:
        assert len({(mnt / ".as" / path).read_bytes() for mnt in mounts}) == 1, path


def test_pictures_state_their_scale_and_keep_one_outlier(stfs, folder):
    values = np.tile([1.0, -1.0, -1.0, 1.0], (40, 1024))
    values[20, 2000], values[3, 7] = 30, NAN
    mnt = stfs.mount(Model({"w": tensor("BF16", values)}).write(folder / "model.safetensors"))
    with Image.open(view(mnt, "png", "w")) as image:
        labels = image.text["Description"].splitlines()
        pixels = np.asarray(image.convert("RGB"))[:40]
    assert {"means of up to 4 values", "min -1, max 30", "1 NaN, 0 Inf"} < set(labels)
    assert np.argwhere((pixels == 0).all(axis=2)).mean(axis=0).tolist() == [20, 500]
    assert (pixels == (0, 255, 0)).all(axis=2).sum() == 49
    with Image.open(view(mnt, "hist", "w")) as image:
        labels = image.text["Description"].splitlines()
    assert {"-1", "30", f"tallest {values.size // 2}", "1 NaN or Inf"} < set(labels)
