"""Types the transcripts of the manual at a terminal, and compares the answers."""

import os
import pty
import re
import subprocess
import sys
from pathlib import Path

TOP = Path(__file__).parents[2]
PRINTED_FOLDER = "/tmp/demo"


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.M | re.S)


def exchanges(text):
    """Each command, with what it is shown to print."""
    for block in blocks(text, "console"):
        yield from re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block, re.M)


def type_at_terminal(command, folder, environment):
    ours, theirs = pty.openpty()
    with subprocess.Popen(
        ["bash", "-c", command],
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=theirs,
        stderr=theirs,
    ):
        os.close(theirs)
        shown = b""
        try:
            while piece := os.read(ours, 65536):
                shown += piece
        except OSError:
            pass  # A terminal reports its end as an error.
    os.close(ours)
    # A progress bar erases itself, and the manual has no colours.
    return re.sub(r".*\x1b\[K|\x1b\[[\d;]*m", "", shown.decode().replace("\r\n", "\n"))


def matches(printed, shown):
    pieces = re.split(r"^\.\.\.\n", printed, flags=re.M)
    return re.fullmatch(r"(?:.*\n)*".join(map(re.escape, pieces)), shown)


def assert_runs_as_printed(stfs, folder, page):
    text = (TOP / page).read_text()
    for script in blocks(text, "python"):
        (folder / "score.py").write_text(script)
    environment = stfs.environment | {
        "PATH": f"{Path(sys.executable).parent}:{stfs.environment['PATH']}",
        "HF_HUB_DISABLE_PROGRESS_BARS": "1",
        "HF_HUB_VERBOSITY": "error",
        "TRANSFORMERS_VERBOSITY": "error",
    }
    differences = []
    for command, printed in exchanges(text):
        shown = type_at_terminal(command, folder, environment).replace(str(folder), PRINTED_FOLDER)
        # What `hf` has to say varies with its version.
        if not command.startswith("hf ") and not matches(printed, shown):
            differences.append(f"$ {command}\n{shown}")
    assert not differences, "\n" + "".join(differences)
