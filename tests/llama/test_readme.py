"""The README's transcript runs as printed."""

import json

from llama import llama
from support import hub, transcripts


def test_readme(stfs, folder):
    hub.own_snapshot(stfs, "HuggingFaceTB/SmolLM2-135M-Instruct", "model.safetensors")
    stfs.environment["PATH"] += f":{llama.PREFIX / 'bin'}"
    stfs.environment["LLAMA_ARG_THREADS"] = "1"
    transcripts.assert_runs_as_printed(stfs, folder, "README.md")
    assert json.loads((folder / "pruned/config.json").read_text())["num_hidden_layers"] == 28
