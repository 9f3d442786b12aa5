"""The data in `stfs report` and .as/report.html. tests/browser judges the page itself."""

import json
import os

import numpy as np
import pytest

from support import gguf_files, merging, pipelines, quantised, reports
from support.models import GIB, Model, Tensor, write_sparse
from support.processes import bytes_read_by

NAN_AT = "model.layers.2.mlp.experts.1.up_proj.weight"
OUTLIER_AT = "model.layers.1.self_attn.q_proj.weight"


def report(stfs, *arguments):
    return reports.read(stfs.run("report", *arguments).stdout)


def shown_by(mnt):
    return reports.read((mnt / ".as/report.html").read_text())[0]


def assert_measures_of(mnt, name, shown):
    stats = json.loads((mnt / f".as/stats/{name}.json").read_text())
    stats |= stats["percentiles"]
    keys = [key for key in reports.FIELDS if key in stats]
    assert [shown[key] for key in keys] == pytest.approx([stats[key] for key in keys], rel=1e-6)


def test_it_measures_every_tensor_and_finds_the_worst_values(stfs, folder):
    arrays = reports.moe()
    mnt = stfs.mount(reports.save(folder, arrays))
    page = stfs.run("report", folder).stdout
    shown, _ = reports.read(page)
    assert shown.tensors.keys() == arrays.keys()
    for name, tensor in shown.tensors.items():
        assert_measures_of(mnt, name, tensor)
    assert (shown.nonfinite, shown.outliers) == ({NAN_AT: 3 * 32 + 7}, {OUTLIER_AT: 5 * 32 + 6})
    assert shown.name == folder.name
    assert str(folder) not in page
    assert (mnt / ".as/report.html").read_text().rstrip(" ") == page


def test_the_view_follows_edits_and_tells_of_problems(stfs, folder):
    mnt = stfs.mount(reports.save(folder, reports.moe(), layers=4))
    with (mnt / ".as/report.html").open() as earlier:
        mnt.sh(f"sed -i 's/nan/1/' .as/txt/{NAN_AT}.txt")
        assert reports.read(earlier.read())[0].nonfinite
    assert not shown_by(mnt).nonfinite
    mnt.sh("sed -i s/TinyMoe/Other/ .as/model/config.json")
    assert ["architectures", '["Other"]', 1] in shown_by(mnt).configs[0]["entries"]
    assert report(stfs, mnt)[0].tensors == shown_by(mnt).tensors
    mnt.sh("truncate -s 1 model.norm.weight.bin; echo '{' > .as/model/config.json")
    shown = shown_by(mnt)
    assert "model.norm.weight" not in shown.tensors
    assert "model.norm.weight" in shown.problems[0]
    assert shown.configs[0]["error"]


def test_listing_it_reads_no_tensor(stfs, folder):
    mnt = stfs.mount(write_sparse(folder / "huge.safetensors", {"w": ("F32", [256, GIB])}))
    before = bytes_read_by(mnt.daemon)
    assert "report.html" in mnt.sh("ls -l .as")
    assert bytes_read_by(mnt.daemon) < before + 100_000


def test_the_longest_numbers_fit_the_announced_size(stfs, folder):
    values = -np.geomspace(1.2345678e-300, 1.2345678e-290, 5000)
    values[1] = np.nan
    arrays = {f"w{i}": values for i in range(40)}
    mnt = stfs.mount(merging.save(folder / "model.safetensors", arrays))
    assert len(shown_by(mnt).tensors) == 40


def test_names_and_metadata_cannot_end_the_data(stfs, folder):
    model = Model({reports.MARKUP: Tensor.weights([2])}, {reports.MARKUP: reports.MARKUP})
    page = stfs.run("report", model.write(folder / "model.safetensors")).stdout
    shown, _ = reports.read(page)
    assert (list(shown.tensors), shown.metadata) == ([reports.MARKUP], [[reports.MARKUP] * 2])
    assert "<img" not in page


@pytest.mark.parametrize("scheme", quantised.schemes()[::3])
def test_a_quantised_weight_counts_as_the_dense_one(stfs, folder, scheme):
    vector = quantised.vector(scheme)
    shown, _ = report(stfs, vector.write(folder))
    listed = json.loads(stfs.run("ls", "--json", folder).stdout)
    weight = shown.tensors[vector.name]
    assert (weight["shape"], weight["dtype"]) == (vector.shape, listed["quantization"]["scheme"])
    stored = sum(tensor["bytes"] for tensor in shown.tensors.values())
    markers = [tensor for tensor in listed["tensors"] if tensor["name"].endswith("scaled_fp8")]
    assert stored + sum(marker["bytes"] for marker in markers) == listed["total"]["bytes"]
    assert_measures_of(stfs.mount(folder, "ro", "dequantize"), vector.name, weight)
    assert shown_by(stfs.mount(folder)).tensors == shown.tensors


def test_a_staged_quantisation_counts_with_its_staged_config(stfs, folder):
    name = "model.layers.0.mlp.up_proj.weight"
    arrays = {name: merging.noise(128, 128, dtype="BF16")}
    mnt = stfs.mount(reports.save(folder, arrays, model_type="llama"))
    stfs.run("quantize", mnt, "int4")
    shown = shown_by(mnt)
    assert (shown.refusal, list(shown.tensors)) == ("", [name])
    assert shown.tensors[name]["std"] == pytest.approx(1, abs=0.05)
    assert shown.tensors == report(stfs, mnt)[0].tensors


def test_an_unknown_scheme_is_shown_as_stored(stfs, folder):
    vector = next(v for v in map(quantised.vector, quantised.schemes()) if "gptq" in v.scheme)
    vector.settings["quant_method"] = "novel"
    shown, _ = report(stfs, vector.write(folder))
    assert "novel" in shown.refusal
    assert shown.tensors.keys() == vector.model.tensors.keys()


def test_pipelines_adapters_and_gguf(stfs, tmp_path):
    shown, _ = report(stfs, pipelines.write(tmp_path / "pipeline"))
    assert shown.components == ["text_encoder/", "unet/", "vae/"]
    assert ["vae/note", "sharp"] in shown.metadata

    factors = merging.pair("a", *merging.factors("a", 8, 6, rank=2))
    factors |= merging.pair("b", *merging.factors("b", 8, 6, rank=4))
    shown, _ = report(stfs, merging.save_peft(tmp_path / "lora", factors))
    assert (shown.adapter, shown.ranks) == ("LoRA", [2, 4])
    assert shown.configs[0]["file"] == "adapter_config.json"

    gguf = gguf_files.language_model().write(tmp_path / "model.gguf")
    shown, _ = report(stfs, gguf)
    assert ["tokenizer.ggml.tokens", 4] in [entry[::2] for entry in shown.metadata]
    assert_measures_of(stfs.mount(gguf), "output.weight", shown.tensors["output.weight"])


def test_two_models_give_the_changes_of_diff(stfs, tmp_path):
    arrays = reports.moe()
    old = reports.save(tmp_path / "old", arrays)
    arrays[OUTLIER_AT] *= 1.25
    arrays["renamed"] = arrays.pop("model.norm.weight")
    arrays["new"] = arrays.pop(NAN_AT)[:2]
    *_, changes = report(stfs, old, reports.save(tmp_path / "new", arrays))
    assert (changes["added"], changes["removed"]) == (["new"], [NAN_AT])
    assert changes["moved"] == [["model.norm.weight", "renamed"]]
    assert changes["differing"] == [pytest.approx([OUTLIER_AT, "changed", 0.25, 10, 1])]


def test_a_damaged_model_gets_a_report_that_says_so(stfs, folder):
    source = reports.save(folder, reports.moe()) / "model.safetensors"
    os.truncate(source, source.stat().st_size - 10)
    shown, _ = report(stfs, source)
    assert shown.problems
    assert len(shown.lost) == 1
    assert not stfs.run("report", folder / "missing", code=3).stdout


def test_the_report_of_a_mount_has_the_paths_of_its_tree(stfs, folder):
    mnt = stfs.mount(reports.save(folder, reports.moe()), "tree")
    page = stfs.run("report", mnt).stdout
    assert json.dumps(NAN_AT.replace(".", "/")) in page
    assert (mnt / ".as/report.html").read_text().rstrip(" ") == page
