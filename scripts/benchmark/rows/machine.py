"""Using every core, and processors without AVX2."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from .. import mergers
from ..bench import Bench
from ..cache import warm
from ..content import MIB, digest, fingerprint, read_range
from ..figures import Figure, duration, speed, verdict
from ..inputs import MODEL, write_model
from ..makers import SCHEMES
from ..process import Sample, Stopwatch, bytes_read, run
from .merges import LAYERS_IN_A_GIB, llama, usual_jobs
from .quantised import quantised_model

TMPFS = "/dev/shm"
RANK, WIDE_SHAPE = 128, (1024, 28672)


def threads(bench: Bench) -> Iterator[Figure]:
    """Commit an adapter of rank 128 on every linear layer of a Llama of 1 GiB, to tmpfs, as one
    file and in shards of 64 MB. The baseline has `-o threads=1`."""
    layers, base = bench.inputs.count(LAYERS_IN_A_GIB), llama(bench, 0)
    adapter = bench.inputs.cached("lora-128", lambda to: mergers.write_adapter(to, layers, RANK))

    def commit(options: list[str], number: int) -> Sample:
        warm(base / MODEL)
        with tempfile.TemporaryDirectory(dir=TMPFS) as folder:
            options = [*options, f"-ooutput={folder}/merged", f"-ostage={bench.scratch}"]
            run(bench.stfs, "merge", base, "--lora", adapter, *options)
            done = run(bench.stfs, "commit", base, *options)
            files = sorted(Path(folder).glob("merged/*.safetensors")) if number == 0 else []
            return Sample(done.seconds, done.peak_bytes, [*map(fingerprint, files)])

    cores = len(os.sched_getaffinity(0))
    for name, options in {"one file": [], "shards": ["-oshard_size=64MB"]}.items():
        series = bench.race(
            {
                "stfs": partial(commit, options),
                "one thread": partial(commit, [*options, "-othreads=1"]),
            }
        )
        target = {2: 1.7, 16: 10 if options else None}.get(cores)
        yield speed(f"{name}, {cores} cores", series["stfs"], series["one thread"], target)


def without_avx2(bench: Bench) -> Iterator[Figure]:
    """The CPU time of jobs on 1 GiB of BF16, saved to tmpfs, when glibc hides AVX2 from stfs. The
    fused multiply-add stays, as on Arm."""
    base = llama(bench, 0)

    def measure(words: list[object], tunables: str, _number: int) -> Sample:
        with tempfile.TemporaryDirectory(dir=TMPFS) as folder:
            words = [str(word).replace("OUT", f"{folder}/out") for word in words]
            done = run("env", f"GLIBC_TUNABLES={tunables}", bench.stfs, *words)
        return Sample(done.cpu_seconds)

    saving = ["--commit", "-ooutput=OUT", f"-ostage={bench.scratch}"]
    jobs: dict[str, list[object]] = {
        "cast to F16": ["cast", base, "F16", *saving],
        "statistics": ["ls", "--stats", base],
    }
    for job in usual_jobs(bench):
        jobs[job.name] = ["merge", base, *job.flags, job.second, *saving]
    for name, scheme in SCHEMES.items():
        model = quantised_model(bench, name, scheme)
        jobs[name] = ["convert", model, "OUT.safetensors", "-odequantize"]
    for name, words in jobs.items():
        measure(words, "", 0)
        series = bench.race(
            {
                "stfs": partial(measure, words, "glibc.cpu.hwcaps=-AVX2"),
                "with AVX2": partial(measure, words, ""),
            }
        )
        yield duration(name, series["stfs"], series["with AVX2"], 2)


def write_wide(folder: Path, adapters: int) -> None:
    rows, columns = WIDE_SHAPE
    write_model(folder / MODEL, {"proj.weight": WIDE_SHAPE}, 0)
    factors = {"proj.lora_A.weight": (RANK, columns), "proj.lora_B.weight": (rows, RANK)}
    for number in range(adapters):
        (folder / str(number)).mkdir()
        write_model(folder / f"{number}/adapter_model.safetensors", factors, number)
        config = f'{{"peft_type": "LORA", "r": {RANK}, "lora_alpha": {RANK}}}'
        (folder / f"{number}/adapter_config.json").write_text(config)


def daemon_of(mount: Path) -> int:
    for process in Path("/proc/self/task").glob("*/children"):
        for child in process.read_text().split():
            if bytes(mount) in Path(f"/proc/{child}/cmdline").read_bytes():
                return int(child)
    raise OSError(f"no daemon serves {mount}")


def wide(bench: Bench) -> Iterator[Figure]:
    """Read a tensor of [1024, 28672] under adapters of rank 128, in one piece or by four threads
    that take a quarter each. The baseline has one adapter and one reader."""
    model = bench.scratch / "wide"
    model.mkdir()
    write_wide(model, 6)
    rows, columns = WIDE_SHAPE
    size = 2 * rows * columns

    def read(adapters: int, readers: int, _number: int) -> Sample:
        with bench.mount(model / MODEL, discard=True) as mount:
            for number in range(adapters):
                run(bench.stfs, "merge", mount.path, "--lora", model / str(number))
            path, part = mount.path / "proj.weight.bin", size // readers
            before, watch = bytes_read(daemon_of(mount.path)), Stopwatch()
            with ThreadPoolExecutor(readers) as pool:
                list(pool.map(lambda n: digest(read_range(path, n * part, part)), range(readers)))
            seconds, taken = watch.seconds(), bytes_read(daemon_of(mount.path)) - before
        return mount.sample(seconds, taken=taken)

    cases = {"one": (1, 1), "3 adapters": (3, 1), "6 adapters": (6, 1), "4 readers": (1, 4)}
    series = bench.race({name: partial(read, *case) for name, case in cases.items()})
    for name, (adapters, _) in list(cases.items())[1:]:
        yield duration(name, series[name], series["one"], 1.25 * adapters)
        needed = size + adapters * 2 * RANK * (rows + columns)
        taken = max(sample.extra["taken"] for sample in series[name].samples)
        figures = f"{taken / MIB:.0f} MiB", f"its inputs: {needed / MIB:.0f} MiB"
        value, is_met = f"{taken / needed:.2f}x", taken <= 1.5 * needed
        yield Figure(f"{name}, bytes read", *figures, value, "at most 1.5x", verdict(is_met))
    shutil.rmtree(model)
