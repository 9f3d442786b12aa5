"""llama.cpp as a judge: its programs, and tokens and logits from its library."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

PREFIX = Path(__file__).parents[2] / "build/llama"


def _run(command, text=b""):
    done = subprocess.run(
        list(map(str, command)),
        input=text,
        capture_output=True,
        env={**os.environ, "OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"},
    )
    assert done.returncode == 0, done.stderr.decode(errors="replace")[-1500:]
    return done.stdout


def run(program, *arguments):
    """Runs `llama-PROGRAM`, which must succeed, and returns its standard output."""
    return _run([PREFIX / f"bin/llama-{program}", *arguments]).decode(errors="replace")


def quantize(source, output, kind, *options):
    run("quantize", *options, source, output, kind, 1)
    return output


def _ask(model, **question):
    question.update(library=str(PREFIX / "lib/libllama.so"), model=str(model))
    program = [sys.executable, "-IS", Path(__file__).with_name("libllama.py")]
    return _run(program, json.dumps(question).encode())


def tokens(model, texts, add_special=False, parse_special=True):
    """The ids of each text. The file needs no tensors."""
    return json.loads(
        _ask(model, texts=list(texts), add_special=add_special, parse_special=parse_special)
    )


def stop_tokens(model):
    """The ids that end a generation."""
    return set(json.loads(_ask(model)))


def logits(model, ids, lora=None, context=0):
    """A row for each position. `context` is the length that llama.cpp is told to expect."""
    ids = [int(i) for i in ids]
    answer = _ask(model, tokens=ids, lora=lora and str(lora), context=context, embeddings=False)
    return np.frombuffer(answer, np.float32).reshape(len(ids), -1)


def embeddings(model, ids):
    """The pooled embedding, or those of all positions if the model does not pool, flat."""
    answer = _ask(model, tokens=[int(i) for i in ids], lora=None, context=0, embeddings=True)
    return np.frombuffer(answer, np.float32)
