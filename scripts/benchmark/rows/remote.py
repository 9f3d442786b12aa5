"""A model on object storage."""

import json
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from ..bench import Bench, Series
from ..bucket import mounted_bucket
from ..content import read_header
from ..figures import MB, Figure, duration, summary, verdict
from ..inputs import layer_name
from ..process import Sample, Stopwatch, in_child, run

SHARDS = 60


def read_headers(folder: Path) -> Sample:
    watch = Stopwatch()
    with ThreadPoolExecutor(16) as pool:
        headers = list(pool.map(read_header, folder.glob("*.safetensors")))
    names = {name for header in headers for name in header} - {"__metadata__"}
    return Sample(watch.seconds(), result=sorted(names))


def traffic(name: str, series: Series) -> Figure:
    requests, fetched = (
        max(sample.extra[key] for sample in series.samples) for key in ("requests", "fetched")
    )
    figures = (
        f"{requests:.0f} requests, {fetched / MB:.0f} MB",
        "",
        f"{requests / SHARDS:.2f} a shard",
    )
    return Figure(f"{name}, traffic", *figures, "at most 3", verdict(requests <= 3 * SHARDS))


def bucket(bench: Bench) -> Iterator[Figure]:
    """A model of 60 shards and 4 GB behind a fresh `rclone mount` of an S3 server that takes 50 ms
    for each request. The edit is: mount with `output=`, read 8 MiB, and remove a tensor."""
    model, path = bench.inputs.sharded(SHARDS, 4), bench.scratch / "bucket"

    def ls(folder: Path) -> Sample:
        done = run(bench.stfs, "ls", "--json", folder)
        names = sorted(tensor["name"] for tensor in json.loads(done.output)["tensors"])
        return Sample(done.seconds, done.peak_bytes, names)

    def edit(folder: Path) -> Sample:
        # Not bench.mount(), which would wait for rclone as for a daemon.
        mount, watch = bench.scratch / "mnt", Stopwatch()
        mount.mkdir(exist_ok=True)
        run(bench.stfs, folder, mount, "-o", f"output={bench.scratch}/output")
        try:
            run("dd", f"if={mount}/{layer_name(100)}.bin", "of=/dev/null", "bs=1M", "count=8")
            run("rm", *mount.glob(f"{layer_name(7)}.*"))
            return Sample(watch.seconds())
        finally:
            run(bench.stfs, "umount", "--discard", mount)

    def afresh(work: Callable[[Path], Sample], _number: int) -> Sample:
        with mounted_bucket(model, path) as relay:
            done = work(path)
        counts = {"requests": float(relay.requests), "fetched": float(relay.fetched)}
        return Sample(done.seconds, done.peak_bytes, done.result, counts)

    baseline = "16 threads that read the headers"
    jobs: dict[str, Callable[[Path], Sample]] = {
        "ls": ls,
        baseline: lambda folder: in_child(partial(read_headers, folder)),
        "edit": edit,
    }
    series = bench.race({name: partial(afresh, work) for name, work in jobs.items()})
    yield duration("`stfs ls`", series["ls"], series[baseline], 1.3)
    yield traffic("`stfs ls`", series["ls"])
    slowest = max(sample.seconds for sample in series["edit"].samples)
    yield Figure("an edit", summary(series["edit"]), "", "", "at most 4 s", verdict(slowest <= 4))
    yield traffic("an edit", series["edit"])
