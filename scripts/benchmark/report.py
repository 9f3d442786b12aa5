"""The Markdown that the benchmark prints."""

import os
import platform
import re
import subprocess
from dataclasses import astuple
from importlib.metadata import version
from pathlib import Path

from .bench import SLOW_ROUNDS, Bench
from .content import GIB
from .figures import Figure
from .process import run

COLUMNS = ("Row", "Measure", "stfs", "Baseline", "Figure", "Target", "Result")


def version_of(*command: str | Path) -> str:
    # squashfuse tells its version only in its usage message, on stderr.
    answer = subprocess.run(command, capture_output=True, text=True, check=False)
    found = re.search(r"\d+(\.\d+)+", answer.stdout + answer.stderr)
    return found[0] if found else "unknown"


def print_setting(bench: Bench) -> None:
    named = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor = named[1] if named else platform.machine()
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / GIB
    filesystem = run("findmnt", "-no", "FSTYPE", "--target", bench.scratch).output.split()[-1]
    versions = [
        *run(bench.stfs, "-V").output.splitlines(),
        f"bindfs {version_of('bindfs', '--version')}",
        f"squashfuse {version_of('squashfuse')}",
        f"coreutils {version_of('dd', '--version')}",
        f"sft-cli {version_of(bench.sft, '--version')}",
        f"Python {platform.python_version()}",
        *(f"{package} {version(package)}" for package in ("safetensors", "torch")),
    ]
    print(f"- Machine: {processor}, {len(os.sched_getaffinity(0))} cores, {memory:.0f} GiB.")
    print(f"- Linux {platform.release()}, with the work folder on {filesystem}.")
    print(f"- Versions: {', '.join(versions)}.")
    print(
        f"- Rounds: {bench.rounds}, in alternation; at most {SLOW_ROUNDS} for the slowest"
        " baselines. Every mount is fresh, with default options."
    )
    print("- Times are medians, and a ratio is the median of the rounds' ratios.")
    print(
        "- Memory is the highest peak of any round. For a mount it is the daemon's plus that of"
        " its largest command. Python baselines are timed after their imports."
    )
    print("- Sources are in the page cache unless the row says otherwise.")
    if bench.inputs.scale != 1:
        print(f"- **Sizes are scaled by {bench.inputs.scale:g}; the targets are for full size.**")
    print()
    print_line(*COLUMNS)
    print("|" + "---|" * len(COLUMNS), flush=True)


def print_line(*cells: str) -> None:
    texts = (" ".join(cell.replace("|", r"\|").split()) for cell in cells)
    print(f"| {' | '.join(texts)} |", flush=True)


def print_row(name: str, description: str, figures: list[Figure]) -> None:
    print_line(f"**{name}**", *astuple(Figure(description)))
    for figure in figures:
        print_line("", *astuple(figure))
