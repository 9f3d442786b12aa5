"""Reading a model whose bytes are computed as they are read."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from ..bench import Bench
from ..cache import warm
from ..content import GIB, KIB, MIB, PAGE, tensor_names
from ..figures import Figure, speed
from ..inputs import MODEL, random_bytes
from ..makers import SCHEMES
from ..mounts import Mount
from ..process import Sample, run
from .commits import patch_tensor
from .quantised import quantised_model


def read_computed(bench: Bench) -> Iterator[Figure]:
    """Read 1 GiB through `.as/model` with `dd`, after a cast from BF16 to F16, or dequantised. The
    baseline is a model of that size with 4 KiB changed, which needs no computing."""
    dense = bench.inputs.layered(GIB)
    output = f"output={bench.scratch / MODEL}"

    def read(model: Path, options: str, edit: Callable[[Mount], object], block: int) -> Sample:
        warm(model)
        with bench.mount(model, "-o", options, discard=True) as mount:
            edit(mount)
            done = run("dd", f"if={mount.path}/.as/model/{MODEL}", "of=/dev/null", f"bs={block}")
        return mount.sample(done.seconds)

    def patch(mount: Mount) -> None:
        patch_tensor(mount.path, tensor_names(dense)[0], random_bytes(PAGE, 0))

    def cast(mount: Mount) -> None:
        run(bench.stfs, "cast", mount.path, "F16")

    jobs = {
        "edited": partial(read, dense, output, patch),
        "cast": partial(read, dense, output, cast),
    }
    for name, scheme in SCHEMES.items():
        model = quantised_model(bench, name, scheme)
        jobs[name] = partial(read, model, f"{output},dequantize", lambda _: None)

    def contender(name: str, block: int, _number: int) -> Sample:
        return jobs[name](block)

    for block in (128 * KIB, MIB):
        series = bench.race({name: partial(contender, name, block) for name in jobs})
        edited = series.pop("edited")
        for name, ours in series.items():
            yield speed(f"{name}, `bs={block // KIB}K`", ours, edited, 0.7)
