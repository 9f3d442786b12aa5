"""An adapter's patterns are read as Python reads them, and no number of them holds a merge up."""

import re

import numpy as np
import pytest

from support.merging import load, pair, save, save_peft

ONES = np.ones((1, 1), np.float32)


def save_both(folder, modules, patterns):
    base = save(folder / "base/model.safetensors", {f"{m}.weight": 0 * ONES for m in modules})
    tensors = {key: value for m in modules for key, value in pair(m, ONES, ONES).items()}
    return base, save_peft(folder / "lora", tensors, r=1, lora_alpha=1, alpha_pattern=patterns)


def merged_alphas(stfs, base, lora):
    stfs.run("merge", base, "--lora", lora)
    stfs.run("commit", base)
    return {name.removesuffix(".weight"): value.item() for name, value in load(base).items()}


@pytest.mark.filterwarnings("ignore:Possible nested set")
def test_each_module_gets_the_alpha_that_python_finds(stfs, folder):
    modules = ["l.0.q", "l.1.q", "l.1.k", "l.12.v", "l.é.v", "m.l.0.q", "d]", "7", "o", "oo", "l_1"]
    keys = [r"^l\.0\.q$", r"(?<!m\.)l\.\d\.(?!k)\w", r"\w\.v", "[[:digit:]]", r"o{,1}\Z", r"l.1$"]
    keys.append("z)|(k")  # It breaks out of PEFT's group, but still matches only from the start.
    patterns = {key: i + 2 for i, key in enumerate(keys)}
    expected = {
        module: next((patterns[key] for key in keys if re.match(rf"(.*\.)?({key})$", module)), 1)
        for module in modules
    }
    assert merged_alphas(stfs, *save_both(folder, modules, patterns)) == expected


MANY = [f"model.layers.{i // 100}.experts.{i % 100}.proj" for i in range(4000)]


def test_escaped_names_are_looked_up(stfs, folder):
    alphas = {module: i % 7 + 2 for i, module in enumerate(MANY)}
    patterns = {f"^{re.escape(module)}$": alpha for module, alpha in alphas.items()}
    assert merged_alphas(stfs, *save_both(folder, MANY, patterns)) == alphas


@pytest.mark.parametrize(
    ("modules", "keys", "cause"),
    [
        (["q" * 60], [r"(\w+)+\d"], "too many ways"),
        (MANY, [f"({module})" for module in MANY], "so many names"),
        (["q"], [f"(q{i}){{999}}" for i in range(4000)], "so many names"),
    ],
    ids=["one pattern", "many searches", "much code"],
)
def test_a_limit_refuses_the_merge(stfs, folder, modules, keys, cause):
    base, lora = save_both(folder, modules, dict.fromkeys(keys, 2))
    assert cause in stfs.run("merge", base, "--lora", lora, code=2).stderr


def test_a_limit_holds_an_edit_of_the_adapter(stfs, folder):
    _, lora = save_both(folder, ["q"], {r"(\w+)+\d": 2})
    stfs.run("rename", lora, "q", "q" * 60)
    assert "too many ways" in stfs.run("commit", lora, code=5).output
