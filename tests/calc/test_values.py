"""Formulas, judged by NumPy."""

import random

import numpy as np
import pytest

from support.merging import DTYPES, load, noise, save, staged, wide

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

EXACT = ["abs", "sign", "sqrt", "round", "minimum", "maximum", "clip", "where", "nan_to_num"]
NUMPY = {name: getattr(np, name) for name in [*EXACT, "exp", "log", "outer", "isnan"]}
NUMPY |= {name: getattr(np, name) for name in ["sum", "mean", "std", "min", "max"]}
NUMPY["norm"] = lambda v, axis=None, keepdims=False: np.sqrt(np.sum(v * v, axis, keepdims=keepdims))
NUMPY["inf"] = np.inf


def judge(formula, **names):
    return eval(formula, {"__builtins__": {}, **NUMPY}, names)


def random_formula(dice, depth):
    """Each has an array among its leaves, and uses only what IEEE 754 rounds exactly."""
    if not depth:
        return dice.choice("xxabcd")

    def part():
        return random_formula(dice, dice.randrange(depth))

    def maybe_number():
        return dice.choice(["2", "0.3", "-1.5", "1e-2", ".5", part(), part(), part()])

    def compared():
        return f"({part()}) {dice.choice(['<', '<=', '>', '>=', '==', '!='])} ({maybe_number()})"

    return dice.choice(
        [
            lambda: f"{part()} {dice.choice('+-*/')} {maybe_number()}",
            lambda: f"{maybe_number()}{dice.choice('+-*/')}({part()})",
            lambda: f"- {part()}",
            lambda: f"-({part()}) ** 2",
            lambda: f"{dice.choice(EXACT[:4])}({part()})",
            lambda: f"{dice.choice(EXACT[4:6])}({part()}, {maybe_number()})",
            lambda: f"clip({part()}, {part()}, {part()})",
            lambda: f"where({compared()}, {part()}, {maybe_number()})",
            lambda: f"where(isnan({part()}), {maybe_number()}, {part()})",
            lambda: f"(({compared()}) * abs({part()}))",
            lambda: (
                f"{dice.choice(['min', 'max'])}(x + {part()}, {dice.randint(-3, 2)}, keepdims=True)"
            ),
        ]
    )()


@pytest.mark.parametrize("dtype", ["BF16", "F16", "F32", "F64"])
def test_random_formulas_give_the_bits_that_numpy_does(stfs, folder, dtype):
    dice, work = random.Random(dtype), np.float64 if dtype == "F64" else np.float32
    shape = (3, 5, 77)
    arrays = {f"t{i}": noise(*shape, seed=i, dtype=dtype) for i in range(20)}
    given = {"a": noise(*shape, dtype="F16"), "b": noise(77), "c": noise(3, 1, 77, dtype="BF16")}
    given["d"] = np.arange(-2, 3, dtype="i4").reshape(5, 1)
    source = save(folder / "model.safetensors", arrays | given)
    mnt, formulas = stfs.mount(source), {}
    for name in arrays:
        formula = formulas[name] = random_formula(dice, 4)
        used = set(compile(formula, "", "eval").co_names) & given.keys()
        stfs.run("calc", mnt, formula, name, *(f"--let={each}={each}" for each in used))
    mnt.crash()
    stfs.run("commit", source, "-o", "accept=values")
    saved = load(source)
    for name, formula in formulas.items():
        names = {key: value.astype(work) for key, value in (given | {"x": arrays[name]}).items()}
        expected = np.broadcast_to(judge(formula, **names), shape).astype(DTYPES[dtype])
        np.testing.assert_array_equal(wide(saved[name]), wide(expected), formula)


@pytest.mark.parametrize(
    ("shape", "formula", "given"),
    [
        ((40, 30), "-x ** 2 + 2 ** -x ** 2 * 3 ** 2 ** 0.5 - exp(log(abs(x)) / 3)", {}),
        (
            (40, 30),
            "(x - mean(x)) / std(x) + sum(x, 0) / norm(x) * std(x, axis=-1, keepdims=True)",
            {},
        ),
        ((1100, 600), "x / norm(x, 1, keepdims=True) + mean(x - mean(x, 0) * x, 0) + sum(x)", {}),
        ((66, 1, 8200), "x + mean(x, 0) + max(x, 2, keepdims=True)", {}),
        ((40, 30), "x - outer(d, d @ x) - outer(x @ e + 1, e) + d @ d", {"d": (40,), "e": (30,)}),
        ((90, 80), "x + 0.5 * u @ v + (x @ w) @ v", {"u": (90, 4), "v": (4, 80), "w": (80, 4)}),
        (
            (3, 40, 30),
            "x - u @ (v @ x) + w @ (z @ x)",
            {"u": (40, 1), "v": (1, 40), "w": (40, 2), "z": (3, 2, 40)},
        ),
        ((3, 9, 7), "x - outer(d, 1) * (outer(1, d) @ x) / (d @ d)", {"d": (9,)}),
        ((), "x * 2 + sum(x) + v", {"v": (1, 1)}),
    ],
)
def test_reductions_and_products(stfs, folder, shape, formula, given):
    arrays = {"wide": noise(*shape, dtype="F64"), "single": noise(*shape)}
    names = {name: noise(*size, seed=name) for name, size in given.items()}
    for name, values in names.items():
        np.save(folder / name, np.asfortranarray(values).astype(">f4"))
    results = []
    for threads in (1, 3):
        source = save(folder / "model.safetensors", arrays)
        lets = [f"--let={name}={name}.npy" for name in names]
        stfs.run("calc", "--commit", source, formula, *lets, "-o", f"threads={threads}", cwd=folder)
        results.append(source.read_bytes())
    assert results[0] == results[1]
    for name, values in load(source).items():
        expected = judge(formula, x=wide(arrays[name]), **{k: wide(v) for k, v in names.items()})
        tolerance = np.abs(expected).max() * (1e-13 if name == "wide" else 1e-6)
        np.testing.assert_allclose(values, np.reshape(expected, shape), rtol=0, atol=tolerance)


def test_parts_get_the_value_and_the_rest_stays(stfs, folder):
    cases = {
        "2:": np.s_[2:],
        "-1,::2": np.s_[-1, ::2],
        "...,1::2": np.s_[..., 1::2],
        "::-1,1:4,::3": np.s_[::-1, 1:4, ::3],
        ":,4+0:2": np.s_[:, [4, 0, 1]],
        "1,2,3": np.s_[1, 2, 3],
    }
    arrays = {f"t@{i}x": noise(4, 5, 8, seed=i) for i in range(len(cases) + 1)}
    mnt = stfs.mount(save(folder / "model.safetensors", arrays))
    *names, turned = arrays
    parts = [f"{name}@{selector}" for name, selector in zip(names, cases, strict=True)]
    stfs.run("calc", mnt, "x * 3 + max(x)", *parts)
    for name, index in zip(names, cases.values(), strict=True):
        arrays[name][index] = arrays[name][index] * 3 + arrays[name][index].max()
    stfs.run("calc", mnt, "x + v", "*6x@1:3,:4@T", "--let", f"v={turned}@0,0,:4")
    arrays[turned][1:3, :4] += arrays[turned][0, 0, :4, None]
    np.testing.assert_equal(staged(mnt), arrays)


def test_noise_is_normal_and_follows_the_seed_and_the_name(stfs, folder):
    source = save(folder / "model.safetensors", dict.fromkeys("ab", np.zeros((300, 400), "f4")))
    mnt, draws = stfs.mount(source), []
    for seed in (7, 7, 8):
        stfs.run("calc", mnt, f"randn({seed})")
        draws += [wide(values).ravel() for _, values in sorted(staged(mnt).items())]
    np.testing.assert_equal(draws[:2], draws[2:4])
    distinct = np.array([draws[0], np.roll(draws[0], 1), draws[1], draws[4]])
    np.testing.assert_allclose(np.cov(distinct), np.eye(4), atol=0.015)
    np.testing.assert_allclose(
        [distinct.mean(), (distinct**4).mean()], [0, 3], rtol=0.02, atol=0.01
    )


def test_layers_count_by_their_own_stack(stfs, folder):
    names = [f"text.{i}.mlp.0.w" for i in range(11)] + ["vision.0.w", "vision.1.w"]
    source = save(folder / "model.safetensors", dict.fromkeys(names, np.zeros(1, "f4")))
    stfs.run("calc", "--commit", source, "layer + k * layers", "--let", "k=100")
    assert [load(source)[name].item() for name in names] == [*range(1100, 1111), 200, 201]


def test_formulas_that_read_a_tensor_twice_stay_quick_when_stacked(stfs, folder):
    values = noise(64, 64)
    mnt = stfs.mount(save(folder / "model.safetensors", {"w": values}))
    for _ in range(30):
        stfs.run("calc", mnt, "x * 0.75 - t * 0.5", "--let", "t=w@::-1")
        values = values * 0.75 - values[::-1] * 0.5
    np.testing.assert_array_equal(staged(mnt)["w"], values)
