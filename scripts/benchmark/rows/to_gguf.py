"""A transformers model as a quantised GGUF."""

import json
import os
import runpy
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from ..bench import Bench, Contender
from ..cache import warm
from ..content import digest
from ..figures import Figure, memory, speed
from ..inputs import MODEL, write_model
from ..process import Sample, Stopwatch, in_child, run

WIDTH, FFN, KEYS, VOCABULARY = 2048, 5632, 512, 8192
LAYERS = 11


def write_llama(folder: Path, layers: int) -> None:
    shapes: dict[str, tuple[int, ...]] = {
        "model.embed_tokens.weight": (VOCABULARY, WIDTH),
        "model.norm.weight": (WIDTH,),
        "lm_head.weight": (VOCABULARY, WIDTH),
    }
    parts = {
        "input_layernorm": (WIDTH,),
        "post_attention_layernorm": (WIDTH,),
        "self_attn.q_proj": (WIDTH, WIDTH),
        "self_attn.k_proj": (KEYS, WIDTH),
        "self_attn.v_proj": (KEYS, WIDTH),
        "self_attn.o_proj": (WIDTH, WIDTH),
        "mlp.gate_proj": (FFN, WIDTH),
        "mlp.up_proj": (FFN, WIDTH),
        "mlp.down_proj": (WIDTH, FFN),
    }
    for layer in range(layers):
        shapes |= {f"model.layers.{layer}.{part}.weight": shape for part, shape in parts.items()}
    write_model(folder / MODEL, shapes, 0)
    config = {
        "architectures": ["LlamaForCausalLM"],
        "model_type": "llama",
        "vocab_size": VOCABULARY,
        "hidden_size": WIDTH,
        "intermediate_size": FFN,
        "num_hidden_layers": layers,
        "num_attention_heads": 16,
        "num_key_value_heads": 4,
        "max_position_embeddings": 2048,
        "rms_norm_eps": 1e-5,
    }
    (folder / "config.json").write_text(json.dumps(config))
    import sentencepiece  # type: ignore[import-not-found, unused-ignore]

    sentencepiece.SentencePieceTrainer.train(
        input=Path(__file__).parents[3] / "docs/dev/architecture.md",
        model_prefix=folder / "tokenizer",
        model_type="bpe",
        vocab_size=1000,
        byte_fallback=True,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        minloglevel=2,
    )


def tensor_digests(path: Path) -> dict[str, int]:
    import gguf  # type: ignore[import-not-found, unused-ignore]

    return {
        tensor.name: digest([tensor.data.tobytes()]) for tensor in gguf.GGUFReader(path).tensors
    }


def run_converter(llama: Path, folder: Path, output: Path) -> Sample:
    """Its own imports are timed, but not PyTorch's."""
    script = llama / "converter/convert_hf_to_gguf.py"
    sys.path.insert(0, str(script.parent))
    sys.argv = [str(script), str(folder), "--outtype", "bf16", "--outfile", str(output)]
    watch = Stopwatch()
    runpy.run_path(str(script), run_name="__main__")
    return Sample(watch.seconds())


def convert_to_gguf(bench: Bench) -> Iterator[Figure]:
    """Write 1 GiB of BF16 as Q4_K_M with `stfs convert`. `llama-quantize` starts from a GGUF of
    BF16, which the converter has to write first. All have the same cores, and only stfs syncs."""
    llama = Path(os.environ["LLAMA"])
    sys.path.append(str(llama / "python"))
    layers = bench.inputs.count(LAYERS)
    folder = bench.inputs.cached("llama", lambda folder: write_llama(folder, layers))
    dense, output = bench.scratch / "dense.gguf", bench.scratch / "Q4_K_M.gguf"
    threads = len(os.sched_getaffinity(0))

    def finish(sample: Sample, number: int) -> Sample:
        checked = (
            in_child(lambda: Sample(0, result=tensor_digests(output))) if number == 0 else None
        )
        output.unlink()
        return replace(sample, result=checked and checked.result)

    def stfs(number: int) -> Sample:
        warm(folder / MODEL)
        finished = run(bench.stfs, "convert", folder, output, "--dtype", "Q4_K_M")
        return finish(Sample(finished.seconds, finished.peak_bytes), number)

    def upstream(number: int) -> Sample:
        warm(folder / MODEL)
        first = in_child(lambda: run_converter(llama, folder, dense))
        bench.settle()
        second = run(llama / "bin/llama-quantize", dense, output, "Q4_K_M", threads)
        dense.unlink()
        peak = max(first.peak_bytes, second.peak_bytes)
        both = Sample(first.seconds + second.seconds, peak, extra={"alone": second.seconds})
        return finish(both, number)

    theirs = "the converter + `llama-quantize`"
    contenders: dict[str, Contender] = {"stfs": stfs, theirs: upstream}
    series = bench.race(contenders, slow={theirs})
    alone = replace(series[theirs].phase("alone"), name="`llama-quantize`")
    yield speed("Q4_K_M, against quantising alone", series["stfs"], alone, 6)
    yield speed("Q4_K_M, against both steps", series["stfs"], series[theirs], 10)
    yield memory(series["stfs"], 128)
