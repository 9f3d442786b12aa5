"""Writes tests/quant/vectors, the small samples by which the ordinary suite judges each scheme."""

import hashlib
import json
from pathlib import Path

import torch

from support import quantising

from .quantisers import QUANTISERS
from .samples import MAKERS

VECTORS = Path(__file__).parents[1] / "quant" / "vectors"
DTYPES = {torch.bfloat16: "BF16", torch.float16: "F16", torch.float32: "F32"}
SHAPE = (11, 75)


def bytes_of(tensor):
    return tensor.detach().flatten().contiguous().view(torch.uint8).numpy().tobytes()


def describe(sample):
    return {
        "name": sample.name,
        "dtype": DTYPES[sample.dense.dtype],
        "shape": list(sample.dense.shape),
        "sha256": hashlib.sha256(bytes_of(sample.dense)).hexdigest(),
        "config": sample.config,
    }


def digest_of_quantised(scheme, dtype):
    (kind,) = [kind for kind, name in DTYPES.items() if name == dtype]
    weight = torch.from_numpy(quantising.sample(scheme, dtype).astype("float32")).to(kind)
    return quantising.digest({k: bytes_of(v) for k, v in QUANTISERS[scheme](weight).items()})


def record_quantised():
    lines = [
        f'"{scheme}": {json.dumps({d: digest_of_quantised(scheme, d) for d in quantising.DTYPES})}'
        for scheme in QUANTISERS
    ]
    quantising.RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def main():
    record_quantised()
    lines = []
    for name, make in MAKERS.items():
        sample = make(*SHAPE)
        sample.write(VECTORS / f"{name}.safetensors")
        lines.append(f'"{name}": {json.dumps(describe(sample))}')
    (VECTORS / "dense.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
