"""Running commands and functions in processes of their own, with their time and peak memory."""

import ctypes
import os
import pickle
import resource
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Container
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO

PR_SET_CHILD_SUBREAPER = 36


class Failure(Exception):
    """A contender failed, or the results disagree."""


class Skipped(Exception):
    """This user or this kernel cannot run the measurement."""


@dataclass(frozen=True)
class Sample:
    seconds: float
    peak_bytes: int = 0
    result: object = None
    extra: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Finished:
    seconds: float
    peak_bytes: int
    output: str
    cpu_seconds: float


class Stopwatch:
    def __init__(self) -> None:
        self.start = time.perf_counter()

    def seconds(self) -> float:
        return time.perf_counter() - self.start


def capture_file() -> IO[str]:
    """Not a pipe, which a daemon could keep open."""
    return tempfile.NamedTemporaryFile("w+", errors="replace")


def run(*command: object, statuses: Container[int] = (0,)) -> Finished:
    words = [str(word) for word in command]
    with capture_file() as output, capture_file() as errors, capture_file() as peak:
        # A direct child's peak would count this process's memory, which it holds until exec.
        timed = ["time", "--quiet", "--format=%M", f"--output={peak.name}", *words]
        streams = [
            (os.POSIX_SPAWN_DUP2, output.fileno(), 1),
            (os.POSIX_SPAWN_DUP2, errors.fileno(), 2),
        ]
        watch = Stopwatch()
        child = os.posix_spawnp("time", timed, os.environ, file_actions=streams)
        _, status, usage = os.wait4(child, 0)
        seconds = watch.seconds()
        output.seek(0)
        errors.seek(0)
        if (code := os.waitstatus_to_exitcode(status)) not in statuses:
            raise Failure(f"`{' '.join(words)}` exited with {code}: {errors.read().strip()}")
        return Finished(
            seconds, int(peak.read()) * 1024, output.read(), usage.ru_utime + usage.ru_stime
        )


def in_child(work: Callable[[], Sample]) -> Sample:
    """Runs `work` in a fork: a Python that is running already, yet has a peak of its own."""
    reader, writer = os.pipe()
    child = os.fork()
    if child == 0:
        try:
            # Some packages print a banner, which must stay out of the table.
            os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
            sample = work()
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
            with open(writer, "wb") as pipe:
                pickle.dump(replace(sample, peak_bytes=peak), pipe)
        except Exception:
            traceback.print_exc()
            sys.stderr.flush()
        finally:
            os._exit(0)
    os.close(writer)
    with open(reader, "rb") as answer:
        pickled = answer.read()
    os.waitpid(child, 0)
    if not pickled:
        raise Failure("a Python baseline failed or was killed")
    received: Sample = pickle.loads(pickled)
    return received


def bytes_read(process: int) -> int:
    counts = Path(f"/proc/{process}/io").read_text().split()
    return int(counts[counts.index("rchar:") + 1])


def adopt_daemons() -> None:
    """Makes daemons our children, so that wait4 gives their peak up to the very end."""
    if ctypes.CDLL(None, use_errno=True).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) != 0:
        raise OSError(ctypes.get_errno(), "cannot become a subreaper")


def wait_for_daemons() -> int:
    """Returns the sum of their peaks, in bytes."""
    total = 0
    while True:
        try:
            total += os.wait4(-1, 0)[2].ru_maxrss * 1024
        except ChildProcessError:
            return total
