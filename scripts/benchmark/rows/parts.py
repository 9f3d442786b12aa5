"""Staging edits of whole layers, experts and towers, which must copy nothing."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from ..bench import Bench
from ..cache import warm
from ..content import expect
from ..figures import Figure, duration
from ..process import Sample, run

LAYERS, EXPERTS, TOWER_LAYERS = 10, 16, 4
CONFIG = {
    "model_type": "qwen3_moe",
    "num_hidden_layers": LAYERS,
    "num_experts": EXPERTS,
    "layer_types": ["full_attention"] * LAYERS,
    "vision_config": {"depth": TOWER_LAYERS},
}


def mixture(bench: Bench, name: str, seed: int, has_tower: bool) -> Path:
    """1 GiB, with the names of Qwen3-MoE."""
    inner = max(8, round(1024 * bench.inputs.scale**0.5))
    shapes = {"model.embed_tokens.weight": (32 * inner, inner)}
    for layer in range(LAYERS):
        shapes[f"model.layers.{layer}.mlp.gate.weight"] = (EXPERTS, inner)
        for expert in range(EXPERTS):
            for part in ("gate", "up", "down"):
                prefix = f"model.layers.{layer}.mlp.experts.{expert}"
                shapes[f"{prefix}.{part}_proj.weight"] = (inner, inner)
    for layer in range(TOWER_LAYERS if has_tower else 0):
        shapes[f"visual.blocks.{layer}.mlp.weight"] = (16 * inner, inner)
    model = bench.private_copy(bench.inputs.model(name, shapes, seed), name)
    model.with_name("config.json").write_text(json.dumps(CONFIG, indent=2))
    return model


def staging(bench: Bench) -> Iterator[Figure]:
    """Stage one command on a 1 GiB mixture of experts that is not mounted, from its start to its
    end, when the edit is durable. The baseline copies the model and does not sync."""
    model, other = mixture(bench, "mixture", 0, False), mixture(bench, "with-tower", 1, True)
    kept = bench.scratch / "kept.json"
    kept.write_text(json.dumps([list(range(n % 2, EXPERTS, 2)) for n in range(LAYERS)]))
    commands = {
        "drop layers": ["layers", "--drop", "2:4"],
        "stack two models": ["layers", "0:6", f"{other}::4:"],
        "restore a tower": ["graft", str(other), "--missing"],
        "prune experts": ["experts", "--keep", f"@{kept}"],
        "fuse experts": ["experts", "--fuse"],
    }

    def stage(verb: str, arguments: list[str], _round: int) -> Sample:
        staged = run(bench.stfs, verb, model.parent, *arguments)
        status = run(bench.stfs, "status", model.parent, statuses=(5,))
        expect("warning" not in status.output, f"`stfs {verb}` leaves a model that can be saved")
        run(bench.stfs, "discard", model.parent)
        return Sample(staged.seconds, staged.peak_bytes)

    def copy(_round: int) -> Sample:
        warm(model)
        copied = run("cp", "--reflink=never", model, bench.scratch / "output")
        (bench.scratch / "output").unlink()
        return Sample(copied.seconds, copied.peak_bytes)

    contenders = {name: partial(stage, verb, rest) for name, (verb, *rest) in commands.items()}
    series = bench.race({**contenders, "`cp`": copy})
    for name in commands:
        yield duration(name, series[name], series["`cp`"], 0.1)
    model.unlink()
    other.unlink()
