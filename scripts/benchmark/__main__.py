"""Measures stfs beside its peers, and prints a Markdown table. Progress goes to stderr.

Exits with 1 if a contender fails or results disagree. A missed target is only reported.
"""

import argparse
import os
import shutil
import signal
import sys
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from safetensors import SafetensorError

from .bench import Bench
from .figures import Figure
from .inputs import Inputs
from .process import Failure, Stopwatch, adopt_daemons, run
from .report import print_row, print_setting
from .rows import ROWS


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of: {', '.join(ROWS)}")
    parser.add_argument("--rounds", type=int, default=5, help="default: 5")
    parser.add_argument("--scale", type=float, default=1, help="a fraction of the full sizes")
    parser.add_argument(
        "--work",
        type=Path,
        default=Path(__file__).parents[2] / "build" / "bench",
        help="the folder for inputs and outputs, about 70 GB (default: build/bench)",
    )
    parser.add_argument("--clean", action="store_true", help="remove the cached inputs and exit")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.rows if name not in ROWS]:
        parser.error(f"there is no row {unknown[0]}; the rows are {', '.join(ROWS)}")
    if arguments.rounds < 1 or not arguments.scale > 0:
        parser.error("--rounds and --scale must be above 0")
    return arguments


def remove(folder: Path) -> None:
    # A run that was killed may have left something mounted inside.
    run("rm", "-rf", "--one-file-system", folder)


def clean(work: Path) -> None:
    """Removes only what the benchmark made, since --work may name any folder."""
    for folder in [*work.glob("scale-*"), *work.glob("scratch-*")]:
        remove(folder)
    with suppress(OSError):
        work.rmdir()


def run_row(name: str, bench: Bench) -> bool:
    print(f"{name}:", file=sys.stderr)
    watch = Stopwatch()
    figures: list[Figure] = []
    succeeded = True
    bench.scratch.mkdir()
    try:
        figures.extend(ROWS[name](bench))
    except (Failure, OSError, SafetensorError) as failure:
        figures.append(Figure(str(failure), verdict="**failed**"))
        succeeded = False
    finally:
        remove(bench.scratch)
    print(f"  {name} took {watch.seconds():.0f} s", file=sys.stderr)
    print_row(name, ROWS[name].__doc__ or "", figures)
    return succeeded


def main() -> int:
    arguments = parse_arguments()
    work = arguments.work.resolve()
    if arguments.clean:
        clean(work)
        return 0
    stfs = shutil.which(os.environ["STFS"])
    if not stfs:
        sys.exit(f"bench: STFS={os.environ['STFS']} is not a program")

    # A locale would add the same sorting time to both sides of `ls -l`, and hide the difference.
    os.environ["LC_ALL"] = "C"
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    adopt_daemons()
    work.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix="scratch-", dir=work))
    inputs = Inputs(work, arguments.scale)
    bench = Bench(Path(stfs), Path(os.environ["SFT"]), inputs, scratch, arguments.rounds)
    try:
        print_setting(bench)
        outcomes = [
            run_row(name, replace(bench, scratch=scratch / name)) for name in arguments.rows or ROWS
        ]
    except KeyboardInterrupt:
        return 130
    finally:
        remove(scratch)
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
