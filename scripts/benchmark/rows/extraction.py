"""An adapter from the difference of two models."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from safetensors import safe_open

from ..bench import Bench
from ..cache import warm
from ..figures import Figure, memory, speed
from ..inputs import MODEL
from ..makers import import_maker
from ..process import Sample, Stopwatch, in_child, run
from .merges import PROBED, llama

RANK = 32


@dataclass(frozen=True, eq=False)
class Error:
    """Of one layer. mergekit's is that of an exact SVD."""

    norm: float

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Error) and abs(self.norm / other.norm - 1) <= 0.02

    __hash__ = None  # type: ignore[assignment]


def read(path: Path, name: str) -> np.typing.NDArray[np.float32]:
    with safe_open(path, "np") as file:
        values: np.typing.NDArray[np.float32] = file.get_tensor(name).astype(np.float32)
    return values


def with_mergekit(base: Path, tuned: Path, output: Path) -> Sample:
    command = import_maker("mergekit.scripts.extract_lora").main
    import_maker("transformers.models.llama.modeling_llama")
    words = [f"--model={tuned}", f"--base-model={base}", f"--out-path={output}", "--quiet"]
    watch = Stopwatch()
    command([*words, f"--max-rank={RANK}"], standalone_mode=False)
    run("sync", *output.iterdir(), output)
    return Sample(watch.seconds())


def extract(bench: Bench) -> Iterator[Figure]:
    """Extract an adapter of rank 32 from two Llamas of 1 GiB in BF16. mergekit runs in a Python
    that has imported it already. The errors of the two must agree to within 2%."""
    base, tuned, output = llama(bench, 0), llama(bench, 1), bench.scratch / "extracted"

    def finish(sample: Sample) -> Sample:
        module = f"base_model.model.{PROBED.removesuffix('.weight')}"
        (adapter,) = output.glob("*.safetensors")
        made = read(adapter, f"{module}.lora_B.weight") @ read(adapter, f"{module}.lora_A.weight")
        error = read(tuned / MODEL, PROBED) - read(base / MODEL, PROBED) - made
        shutil.rmtree(output)
        return replace(sample, result=Error(float(np.linalg.norm(error))))

    def stfs(_number: int) -> Sample:
        warm(base / MODEL, tuned / MODEL)
        done = run(bench.stfs, "lora", output, tuned, "--base", base, "--rank", RANK)
        return finish(Sample(done.seconds, done.peak_bytes))

    def peer(_number: int) -> Sample:
        warm(base / MODEL, tuned / MODEL)
        return finish(in_child(lambda: with_mergekit(base, tuned, output)))

    series = bench.race({"stfs": stfs, "mergekit": peer}, slow={"mergekit"})
    yield speed(f"rank {RANK}", series["stfs"], series["mergekit"], 5)
    yield memory(series["stfs"], 256)
