"""The report in headless Chromium."""

import numpy as np
import pytest

from support import gguf_files, merging, pipelines, quantised, reports
from support.models import Model, Tensor

FACTS = "return facts('#facts')"


def page_of(stfs, *sources):
    return stfs.run("report", *sources).stdout


@pytest.mark.parametrize("options", [[], ["tree"]])
def test_the_paths_lead_to_the_nan_and_the_outlier(stfs, folder, browse, options):
    mnt = stfs.mount(reports.save(folder, reports.moe()), *options)
    paths = browse((mnt / ".as/report.html").read_text(), "return texts('#findings code')")
    np.testing.assert_equal([float((mnt / path).read_text()) for path in paths], [np.nan, -40])


def test_a_moe_has_one_row_for_its_experts(stfs, folder, browse):
    reports.save(folder, reports.moe(), text_config={"num_hidden_layers": 4, "num_experts": 3})
    found = browse(
        page_of(stfs, folder),
        """
        const found = {facts: facts('#facts'), tiles: facts('#tiles'), rows: texts('.grid .name')};
        found.marks = texts('.grid .cell');
        found.first = text('#detail h2');
        all('#detail .cell')[2].click();
        found.sibling = text('#detail h2');
        found.darkest = all('.grid .s8').map((cell) => cell.title.split('\\n')[0]);
        choose('measure', 'count', 'change');
        found.count = all('.grid .cell')[0].title.split('\\n')[1];
        choose('filter', 'layers.3 EXPERTS', 'input');
        return {...found, listed: texts('#tensors .name'), plots: all('#tensors svg').length};
        """,
    )
    assert found["facts"].items() > {"Architecture": "TinyMoe", "Experts": "3"}.items()
    assert found["tiles"] == {"Parameters": "11.9K", "Size": "46.4 KiB", "Health": "NaN or Inf"}
    assert found["rows"] == ["mlp.experts.*.up_proj", "self_attn.q_proj"]
    assert found["marks"] == ["", "", "!", "", "", "", "", ""]
    assert found["first"] == "model.layers.2.mlp.experts.1.up_proj.weight"
    assert found["sibling"] == "model.layers.2.mlp.experts.2.up_proj.weight"
    assert found["darkest"] == ["model.layers.1.self_attn.q_proj.weight"]
    assert found["count"] == "1.54K, among 3 tensors"
    assert found["listed"] == [f"model.layers.3.mlp.experts.{i}.up_proj.weight" for i in range(3)]
    assert found["plots"] == 3


def test_the_grid_of_two_models_shows_the_change(stfs, tmp_path, browse):
    arrays = reports.moe(experts=2)
    old = reports.save(tmp_path / "old", arrays, num_hidden_layers=4)
    name = "model.layers.{}.self_attn.q_proj.weight".format
    arrays[name(0)] *= 1.25
    arrays[name(1)] = arrays[name(1)][:8]
    arrays[name(4)] = merging.noise(32, 32)
    del arrays[name(3)]
    new = reports.save(tmp_path / "new", arrays, num_hidden_layers=5)
    cells, facts, changes = browse(
        page_of(stfs, old, new),
        """return [all('.grid .cell').slice(-5).map((cell) => cell.title.split('\\n')[1]),
                   facts('#facts'), text('#changes')]""",
    )
    assert cells == ["25%", "reshaped", "–", "removed", "added"]  # noqa: RUF001
    assert facts["Layers"] == "4 → 5"
    assert "1 changed, 1 added, 1 removed, 1 reshaped, 11 the same" in changes
    assert "config.json: num_hidden_layers" in changes


def test_a_pipeline_is_divided_by_component(stfs, folder, browse):
    facts, shares = browse(
        page_of(stfs, pipelines.write(folder)), "return [facts('#facts'), text('#shares')]"
    )
    assert facts["Architecture"] == "Pipeline"
    assert {"unet", "vae", "text_encoder"} < set(shares.split())


def test_a_gguf_is_described_by_its_keys(stfs, folder, browse):
    facts = browse(page_of(stfs, gguf_files.language_model().write(folder / "m.gguf")), FACTS)
    assert facts.items() > {"Architecture": "llama", "Layers": "3", "Vocabulary": "4"}.items()
    assert facts["Quantisation"].startswith("Q8_0, Q4_0")


def test_a_quantised_model_names_its_scheme(stfs, folder, browse):
    scheme = next(scheme for scheme in quantised.schemes() if "awq" in scheme)
    assert (
        "awq"
        in browse(page_of(stfs, quantised.vector(scheme).write(folder)), FACTS)["Quantisation"]
    )


def test_a_lora_has_its_base_and_rank(stfs, folder, browse):
    factors = merging.pair("h.0.attn", *merging.factors("attn", 8, 6))
    merging.save_peft(folder, factors, base_model_name_or_path="org/base", lora_alpha=16)
    facts = browse(page_of(stfs, folder), FACTS)
    assert facts.items() > {"Base model": "org/base", "Rank": "4", "Alpha": "16"}.items()


def test_a_kohya_lora_has_layers_too(stfs, folder, browse):
    arrays = {
        f"lora_unet_down_blocks_{block}_attentions_1_proj_in.lora_{side}.weight": factor
        for block in range(2)
        for side, factor in zip(["down", "up"], merging.factors(str(block), 8, 6), strict=True)
    }
    source = merging.save(folder / "style.safetensors", arrays, {"ss_base_model_version": "sdxl"})
    facts, ticks = browse(page_of(stfs, source), "return [facts('#facts'), texts('.tick')]")
    assert (facts["Base model"], ticks) == ("sdxl", ["0.1", "1.1"])


def test_names_and_metadata_stay_text(stfs, folder, browse):
    names = [reports.MARKUP, f"{reports.MARKUP}.0.{reports.MARKUP}", "__proto__", "constructor", ""]
    model = Model({name: Tensor.weights([2, 2]) for name in names}, {"a": reports.MARKUP})
    strays, listed, settings = browse(
        page_of(stfs, model.write(folder / "<img>.safetensors")),
        "return [all('img').length, texts('#tensors .name'), texts('#settings td')]",
    )
    spelled = [name.replace("\u202e", "\\u202e") for name in names]
    assert (strays, sorted(listed), settings) == (0, sorted(spelled), ["a", spelled[0]])


@pytest.mark.parametrize(
    "tensors", [{}, {"none": Tensor("F32", [0, 3], b""), "odd": Tensor("F6_E2M3", [4], b"abc")}]
)
def test_a_model_without_values_has_a_page(stfs, folder, browse, tensors):
    source = Model(tensors).write(folder / "model.safetensors")
    health, text = browse(page_of(stfs, source), "return [facts('#tiles').Health, text('body')]")
    assert health == ("Partly checked" if tensors else "No faults")
    assert not {"NaN", "undefined", "null"} & set(
        text.replace("NaN or", "").replace("or undefined", "").split()
    )


@pytest.mark.parametrize(("dark", "width"), [(False, 500), (True, 1400)])
def test_it_is_readable_and_fits_the_window(stfs, folder, browse, dark, width):
    background, colours, overflow = browse(
        page_of(stfs, reports.save(folder, reports.moe())),
        """
        const rgb = (colour) => colour.match(/\\d+/g).map(Number);
        return [rgb(getComputedStyle(all('section')[0]).backgroundColor),
                all('h2, h3, dt, td, .name').map((element) => rgb(getComputedStyle(element).color)),
                document.documentElement.scrollWidth - innerWidth];
        """,
        dark=dark,
        width=width,
    )

    def luminance(rgb):
        return (np.divide(rgb, 255) ** 2.2) @ [0.2126, 0.7152, 0.0722] + 0.05

    contrasts = luminance(colours) / luminance(background)
    assert (contrasts if dark else 1 / contrasts).min() > 4.5
    assert overflow <= 0


@pytest.mark.parametrize("name", ["layers.{layer}.experts.{expert}.w", "{layer}x{expert}.0.w"])
def test_the_page_of_very_many_tensors_stays_small(stfs, folder, browse, name):
    tensor = Tensor.weights([4, 4])
    names = (name.format(layer=i // 1000, expert=i % 1000) for i in range(100_000))
    source = Model(dict.fromkeys(names, tensor)).write(folder / "model.safetensors")
    elements, matches = browse(page_of(stfs, source), "return [all('*').length, text('#matches')]")
    assert matches == "100,000 tensors"
    assert elements < 5000
