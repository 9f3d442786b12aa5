"""Generated patterns for `stfs rename`, with Python's `re` as the judge, and ones that explode."""

import json
import random
import re

import numpy as np
import pytest

from support.merging import save

ATOMS = ["a", "b", "ab", r"\.", ".", r"\d", r"\w", r"\W", r"\s", "[ab]", "[^.]", r"[\d.]", "[.a.]"]
COUNTS = ["", "", "", "*", "+", "?", "{2}", "{1,2}", "{,2}"]


def write(path, names):
    return save(path, {name: np.zeros(1, np.float32) for name in names})


def generate(generator, is_python, depth=0):
    """No group is repeated, since engines differ on what one holds after an empty round."""

    def piece():
        if generator.random() < 0.1:
            return generator.choice(["^", "$", r"\b", r"\Z"])
        lazy = generator.choice(["", "?"]) if is_python else ""
        if depth == 2 or generator.random() < 0.7:
            count = generator.choice(COUNTS)
            return generator.choice(ATOMS + ["é"] * is_python) + (count and count + lazy)
        opening = generator.choice(["(", "(?:", "(?!", "(?="] if is_python else ["("])
        return f"{opening}{generate(generator, is_python, depth + 1)})"

    branches = range(generator.randint(1, 3))
    return "|".join("".join(piece() for _ in range(generator.randint(1, 3))) for _ in branches)


def as_sed(pattern, name):
    """Of the matches that start first, the longest. The end is only the very end."""
    plain = re.sub(r"\$", r"\\Z", pattern)
    for start in range(len(name) + 1):
        for rest in range(len(name) - start + 1):
            ending = re.compile(rf"(?:{plain})(?=.{{{rest}}}\Z)", re.DOTALL | re.ASCII)
            if match := ending.match(name, start):
                return match
    return None


def new_names(stfs, source, pattern, replacement):
    result = stfs.run("rename", "-n", "--json", source, pattern, replacement)
    return {entry["from"]: entry["to"] for entry in json.loads(result.stdout)["renamed"]}


@pytest.mark.parametrize("is_python", [False, True])
def test_generated_patterns_match_as_their_dialect_says(stfs, folder, is_python):
    generator = random.Random(is_python)
    letters = "aab.1 \n" + "é٣" * is_python
    names = {"".join(generator.choices(letters, k=generator.randint(1, 7))) for _ in range(30)}
    source = write(folder / "model.safetensors", sorted(names | {"ab.1"}))
    for _ in range(100):
        pattern = f"({generate(generator, is_python)})()" + ("(?:)" if is_python else "")
        search = re.search if is_python else as_sed
        expected = {
            name: f"{name[: match.start()]}<{match[0]}|{match[2] or ''}>{name[match.end() :]}"
            for name in names | {"ab.1"}
            if (match := search(pattern, name))
        }
        if expected:
            assert new_names(stfs, source, pattern, r"<\0|\2>") == expected, pattern


@pytest.mark.parametrize(
    ("pattern", "name", "new"),
    [
        ("w|weight", "weight", "<weight>"),
        ("(?:w|weight)", "weight", "<w>eight"),
        ("[[:digit:][.-.]]+", "h-12.w", "h<-12>.w"),
        ("[]a]+)", "b]a)", "b<]a)>"),
        ("^..", "éa", "<é>a"),
        ("^.{2}?", "éab", "<éa>b"),
        ("a{x}", "a{x}", "<a{x}>"),
        (r"^([a-z]+\.?)+", "layer." * 30 + "0", "<" + "layer." * 30 + ">0"),
        (r"(^|$|\b|\B)*" * 12, "a", "<>a"),
        ("(" * 16 + "a" + ")+" * 16, "ba", "b<a>"),
    ],
    ids=range(10),
)
def test_spellings(stfs, folder, pattern, name, new):
    source = write(folder / "model.safetensors", [name])
    assert new_names(stfs, source, pattern, r"<\0>") == {name: new}


def test_a_loop_ends_with_its_last_round_that_is_not_empty(stfs, folder):
    source = write(folder / "model.safetensors", ["12.34x"])
    assert new_names(stfs, source, r"(\.?|\d*)+", r"<\1>") == {"12.34x": "<34>x"}


def test_all_names_share_one_budget(stfs, folder):
    names = [f"{'a' * 16}.{i}" for i in range(4000)]
    pattern = r"^(?:a+)+\d|\.0"
    few, many = write(folder / "few.safetensors", names[:9]), write(folder / "m.safetensors", names)
    assert list(new_names(stfs, few, pattern, "x")) == names[:1]
    assert "so many names" in stfs.run("rename", many, pattern, "x", code=2).stderr
