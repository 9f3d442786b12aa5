"""What `stfs calc` takes, refuses and holds."""

import json

import numpy as np
import pytest

from support import files
from support.merging import load, noise, save, staged

ARRAYS = {
    "h.0.w": noise(6, 4, dtype="F16"),
    "h.1.w": noise(6, 4, seed=1, dtype="BF16"),
    "embed": noise(5, 4),
    "mask": np.array([0, -np.inf, 1], "f4"),
    "ids": np.arange(4, dtype="i8"),
    "empty": np.zeros((0, 2), "f4"),
}


@pytest.fixture
def source(folder):
    return save(folder / "model.safetensors", ARRAYS, {"head": "embed"})


def warnings_of(mnt):
    return [f"{each['kind']}: {each['message']}" for each in mnt.status()["warnings"]]


def test_it_is_one_step_that_takes_no_space(stfs, source, mnt):
    tried = json.loads(stfs.run("calc", "-n", "--json", mnt, "-x", "--except", "h.1*").stdout)
    assert sorted(tried.pop("computed")) == ["embed", "h.0.w", "mask"]
    assert tried == {"left_alone": 2, "dry_run": True}
    assert mnt.is_unedited()
    assert "tied" in stfs.run("calc", mnt, "x * 2", "embed", "head", mnt / "mask.bin").stderr
    np.testing.assert_array_equal(staged(mnt)["embed"], ARRAYS["embed"] * 2)
    assert warnings_of(mnt) == []
    assert (
        sum(path.stat().st_size for path in files.stage_of(source).rglob("*") if path.is_file())
        < 2000
    )
    assert "calc 'x * 2'" in stfs.run("log", mnt).stdout
    stfs.run("undo", mnt)
    assert mnt.is_unedited()


def test_a_value_may_lie_in_another_model_or_mount(stfs, folder, mnt):
    theirs = {"head": noise(5, 4, seed=2), "v": noise(2, 4)}
    other = stfs.mount(save(folder / "other.safetensors", theirs))
    stfs.run("calc", other, "x * 2")
    lets = [f"--let=a={other.path}", "--let=b=other.safetensors", "--let=c=other.safetensors::v@1"]
    lets += [f"--let=d={mnt.path}/.as/npy/ids.npy", f"--let=e={mnt.path}"]
    result = stfs.run("calc", mnt, "a + b + c + d + e", "embed@1:", *lets, cwd=folder)
    assert "staged" in result.stderr
    other.umount("--discard")
    expected = ARRAYS["embed"].copy()
    expected[1:] += (theirs["head"] * 3 + theirs["v"][1] + ARRAYS["ids"].astype("f4"))[1:]
    np.testing.assert_array_equal(staged(mnt)["embed"], expected)


REFUSALS = [
    (["x + * 2"], 'column 5 ("* 2"): expected a number'),
    (["(x + 1"], "at its end: expected )"),
    (["x ^ 2"], "write a power as **"),
    (["np.abs(x)"], "without np."),
    (["tanh(x)"], "no function tanh"),
    (["x + y"], 'column 5 ("y"): y has no value'),
    (["clip(x, 1)"], "clip takes 3 arguments"),
    (["max(x, 0.5)"], "maximum compare two values"),
    (["0 < x < 1"], "do not chain"),
    (["0x10"], "decimal"),
    (["(" * 40 + "x" + ")" * 40], "nests over 32"),
    (["x" + "+x" * 500], "limit is 1000"),
    (["x", "--let", "b=embed"], "does not use it"),
    (["x", "--let", "x=embed"], "meaning of its own"),
    (["b", "--let", "b=nothing"], 'no tensor "nothing"'),
    (["b", "--let", "b=embed@9"], "--let b"),
    (["b", "--let", "b=empty"], "no values"),
    (["b", "embed", "--let", "b=other.safetensors"], "F32 [1, 4] in"),
    (["b", "mask", "--let", "b=other.safetensors"], "no such tensor"),
    (["b", "embed", "--let", "b=other.safetensors::q.weight"], "-o dequantize"),
    (["x + b", "h.*", "--let", "b=embed"], 'column 3 ("+ b"): the shapes [6, 4] and [5, 4]'),
    (["x @ x", "embed"], "do not fit for @"),
    (["outer(x, x)", "embed"], "gives [20, 20], which does not fit [5, 4]"),
    (["sum(outer(outer(outer(x, x), outer(x, x)), outer(outer(x, x), x)))", "embed"], "far larger"),
    (["sum(x, 2)", "embed"], "no axis 2"),
    (["randn(0.5)"], "whole number"),
    (["x * layer"], "no number of a layer"),
    (["x", "ids", "embed"], "only floating-point"),
    (["x", "id*"], "nothing would be computed"),
    (["x", "embed@5:"], "selects nothing"),
    (["x", "embed@0:2+1"], "twice"),
    (["x", "embed@0", "e*d@1"], "two selectors"),
]


def test_refusals_name_their_cause_and_change_nothing(stfs, folder, mnt):
    other = {
        "embed": noise(1, 4),
        "q.weight": noise(5, 4, dtype="F8_E4M3"),
        "q.weight_scale": noise(),
    }
    quantised = save(folder / "other.safetensors", other)
    for arguments, words in REFUSALS:
        assert words in stfs.run("calc", mnt, *arguments, cwd=folder, code=2).stderr
    for glob in ("*", "q.weight", "*scale"):
        assert "dequantize" in stfs.run("calc", quantised, "x * 2", glob, code=2).stderr
    assert mnt.is_unedited()


@pytest.mark.parametrize(
    ("formula", "glob", "words"),
    [
        ("x * 1e5", "h.0.w", "Inf or NaN"),
        ("sqrt(x)", "embed@1:", "Inf or NaN"),
        ("x * 1e-9", "h.0.w", "round to zero in F16"),
        ("x * 1.0001", "h.1.w", "of the formula's change"),
        ("x + 1e-12", "embed", "of the formula's change"),
    ],
)
def test_ruined_values_hold_the_commit(stfs, source, formula, glob, words):
    before = source.read_bytes()
    assert words in stfs.run("calc", source, formula, glob).stderr
    assert words in stfs.run("commit", source, code=5).stderr
    assert source.read_bytes() == before


def test_a_later_formula_mends_or_keeps_them(stfs, mnt):
    stfs.run("calc", mnt, "x * 1e5", "h.0.w")
    stfs.run("calc", mnt, "x / 2", "h.0.w")
    assert len(warnings_of(mnt)) == 1
    stfs.run("calc", mnt, "nan_to_num(x)", "h.0.w")
    assert warnings_of(mnt) == []
    assert np.abs(staged(mnt)["h.0.w"]).max() == 65504


def test_a_cast_that_rounds_the_change_away_holds_the_commit(stfs, mnt):
    stfs.run("cast", mnt, "F32", "h.1.w")
    stfs.run("calc", mnt, "x * 1.0001", "h.1.w")
    assert warnings_of(mnt) == []
    stfs.run("cast", mnt, "BF16", "h.1.w")
    assert "change away" in warnings_of(mnt)[0]


def test_one_overflow_in_a_large_tensor_is_found_as_it_is_saved(stfs, folder):
    values = np.ones(3 << 20, "f2")
    values[[5, 1234567]] = -np.inf, 60000
    source = save(folder / "model.safetensors", {"w": values})
    mnt = stfs.mount(source)
    assert stfs.run("calc", mnt, "x * 2").stderr == ""
    stfs.run("rename", mnt, "w", "v")
    assert "Inf or NaN" in warnings_of(mnt)[0]
    assert "accept=values" in stfs.run("convert", mnt, folder / "copy.safetensors", code=5).stderr
    assert "accept=values" in mnt.umount(code=5).stderr
    assert [path.name for path in folder.glob("*.safetensors")] == [source.name]
    stfs.run("calc", mnt, "1", "v@1234567")
    mnt.umount()
    assert load(source)["v"][[4, 5, 1234567]].tolist() == [2, -np.inf, 1]


def test_what_the_user_wrote_into_a_large_tensor_is_taken_as_meant(stfs, folder):
    values = np.ones(3 << 20, "f2")
    values[1234567] = 20000
    source = save(folder / "model.safetensors", {"w": values})
    mnt = stfs.mount(source)
    stfs.run("calc", mnt, "x * 2")
    with (mnt / "w.bin").open("r+b") as file:
        file.seek(2 * 1234568)
        file.write(np.array([np.inf, np.nan], "f2").tobytes())
    assert warnings_of(mnt) == []
    stfs.run("calc", mnt, "x * 2")
    (mnt / ".as/txt/w@1234560.txt").write_text("inf")
    mnt.crash()
    for way in ([], ["-oinplace"], ["-ooutput=out"]):
        assert "accept=values" in stfs.run("commit", source, *way, code=5).stderr
    stfs.run("undo", source, "2")
    stfs.run("calc", source, "x / 2", "--commit")
    np.testing.assert_array_equal(load(source)["w"][1234567:][:4], [20000, np.inf, np.nan, 1])


def test_rows_of_other_tokens_hold_the_commit(stfs, folder):
    for name, tokens in [("own", "abc"), ("other", "acb")]:
        save(folder / name / "model.safetensors", {"wte.weight": noise(3, 4), "w": noise(4, 4)})
        (folder / name / "vocab.json").write_text(json.dumps({t: i for i, t in enumerate(tokens)}))
    stfs.run("calc", "--commit", "own", "x + b", "w", "--let", "b=other", cwd=folder)
    held = stfs.run("calc", "--commit", "own", "x + b", "--let", "b=other", cwd=folder, code=5)
    assert "mixes the rows of different tokens" in held.stderr
