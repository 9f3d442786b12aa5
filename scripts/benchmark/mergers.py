"""A Llama of random weights with an adapter, and how PEFT and mergekit merge them.

Run the latter through `in_child`. Their imports are not timed.
"""

import json
from pathlib import Path

from .inputs import MODEL, write_model
from .makers import import_maker
from .process import Sample, Stopwatch, run

HIDDEN, INNER, VOCABULARY, RANK = 2048, 5632, 4096, 16
LINEAR_LAYERS = {
    **{f"self_attn.{letter}_proj": (HIDDEN, HIDDEN) for letter in "qkvo"},
    "mlp.gate_proj": (INNER, HIDDEN),
    "mlp.up_proj": (INNER, HIDDEN),
    "mlp.down_proj": (HIDDEN, INNER),
}


def modules(layers: int) -> dict[str, tuple[int, int]]:
    return {
        f"model.layers.{layer}.{name}": shape
        for layer in range(layers)
        for name, shape in LINEAR_LAYERS.items()
    }


def llama_shapes(layers: int) -> dict[str, tuple[int, ...]]:
    shapes: dict[str, tuple[int, ...]] = {"model.norm.weight": (HIDDEN,)}
    for name in ("model.embed_tokens", "lm_head"):
        shapes[f"{name}.weight"] = (VOCABULARY, HIDDEN)
    for layer in range(layers):
        for name in ("input_layernorm", "post_attention_layernorm"):
            shapes[f"model.layers.{layer}.{name}.weight"] = (HIDDEN,)
    return shapes | {f"{module}.weight": shape for module, shape in modules(layers).items()}


def write_llama(folder: Path, layers: int, seed: int) -> None:
    write_model(folder / MODEL, llama_shapes(layers), seed)
    config = {
        "architectures": ["LlamaForCausalLM"],
        "model_type": "llama",
        "dtype": "bfloat16",
        "hidden_size": HIDDEN,
        "intermediate_size": INNER,
        "num_attention_heads": 16,
        "num_hidden_layers": layers,
        "vocab_size": VOCABULARY,
        "tie_word_embeddings": False,
    }
    (folder / "config.json").write_text(json.dumps(config))


def write_adapter(folder: Path, layers: int, rank: int = RANK) -> None:
    shapes = {}
    for module, (outputs, inputs) in modules(layers).items():
        shapes[f"base_model.model.{module}.lora_A.weight"] = (rank, inputs)
        shapes[f"base_model.model.{module}.lora_B.weight"] = (outputs, rank)
    write_model(folder / "adapter_model.safetensors", shapes, seed=2)
    config = {"peft_type": "LORA", "r": rank, "lora_alpha": 32, "target_modules": [*LINEAR_LAYERS]}
    (folder / "adapter_config.json").write_text(json.dumps(config))


def with_peft(base: Path, adapter: Path, output: Path) -> Sample:
    peft, transformers, nn = map(import_maker, ("peft", "transformers", "torch.nn"))
    llama = transformers.LlamaForCausalLM
    transformers.logging.disable_progress_bar()
    # PEFT imports the quantisers that are installed only when it wraps its first layer.
    peft.get_peft_model(nn.Sequential(nn.Linear(1, 1)), peft.LoraConfig(target_modules=["0"]))
    watch = Stopwatch()
    model = peft.PeftModel.from_pretrained(llama.from_pretrained(base, dtype="auto"), adapter)
    model.merge_and_unload().save_pretrained(output)
    run("sync", *output.iterdir(), output)
    return Sample(watch.seconds())


def with_mergekit(base: Path, other: Path, output: Path) -> Sample:
    merge, config = import_maker("mergekit.merge"), import_maker("mergekit.config")
    options = import_maker("mergekit.options").MergeOptions(
        copy_tokenizer=False, write_model_card=False, quiet=True
    )
    import_maker("transformers.models.llama.modeling_llama")
    models = [{"model": str(path), "parameters": {"weight": 1}} for path in (base, other)]
    recipe = {"merge_method": "linear", "dtype": "bfloat16", "models": models}
    watch = Stopwatch()
    merge.run_merge(config.MergeConfiguration.model_validate(recipe), str(output), options)
    run("sync", *output.iterdir(), output)
    return Sample(watch.seconds())
