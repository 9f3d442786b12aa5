"""Asks libllama one question, from JSON on standard input. `llama.py` runs this as a program,
because ggml aborts on bad input, and brings a BLAS of its own."""

import ctypes as c
import json
import sys

POINTER, INT, FLOAT, BOOL = c.c_void_p, c.c_int32, c.c_float, c.c_bool


def structure(*groups):
    fields = [(name, kind) for kind, names in groups for name in names.split()]
    return type("Structure", (c.Structure,), {"_fields_": fields})


# As llama.h of the build that scripts/lib/setup.sh installs has them.
ModelParams = structure(
    (POINTER, "devices overrides"),
    (INT, "n_gpu_layers split_mode main_gpu"),
    (POINTER, "tensor_split progress progress_data kv_overrides"),
    (BOOL, "vocab_only mmap direct_io mlock check_tensors extra_bufts no_host no_alloc"),
)
ContextParams = structure(
    (INT, "n_ctx n_batch n_ubatch n_seq_max n_rs_seq n_threads n_threads_batch"),
    (INT, "ctx_type rope_scaling_type pooling_type attention_type flash_attn_type"),
    (FLOAT, "freq_base freq_scale ext_factor attn_factor beta_fast beta_slow"),
    (INT, "yarn_orig_ctx"),
    (FLOAT, "defrag"),
    (POINTER, "eval eval_data"),
    (INT, "type_k type_v"),
    (POINTER, "abort abort_data"),
    (BOOL, "embeddings offload_kqv no_perf op_offload swa_full kv_unified"),
    (POINTER, "samplers n_samplers"),
)
Batch = structure(
    (INT, "n_tokens"),
    (POINTER, "token embd pos n_seq_id seq_id logits"),
)

question = json.load(sys.stdin)
library = c.CDLL(question["library"])


def call(name, result, *arguments):
    function = getattr(library, f"llama_{name}")
    function.restype = result
    answer = function(*arguments)
    if result is not POINTER:
        return answer
    if not answer:
        sys.exit(f"llama_{name} failed")
    return POINTER(answer)


def tokens_of(vocabulary, text):
    data = text.encode()
    room = (INT * (3 * len(data) + 16))()
    flags = BOOL(question["add_special"]), BOOL(question["parse_special"])
    return room[: call("tokenize", INT, vocabulary, data, len(data), room, len(room), *flags)]


def run(model, vocabulary, tokens):
    """The logits of each position, or the pooled embedding, as F32."""
    params = call("context_default_params", ContextParams)
    params.n_ctx = question["context"] or len(tokens)
    params.n_batch = params.n_ubatch = max(len(tokens), 32)
    params.n_threads = params.n_threads_batch = 1
    params.flash_attn_type = params.type_k = params.type_v = 0  # Off, and a cache of F32.
    params.embeddings = question["embeddings"]
    context = call("init_from_model", POINTER, model, params)
    if question["lora"]:
        adapter = call("adapter_lora_init", POINTER, model, question["lora"].encode())
        scale = c.byref(FLOAT(1))
        call("set_adapters_lora", INT, context, c.byref(adapter), c.c_size_t(1), scale)
    ids, wanted = (INT * len(tokens))(*tokens), (c.c_int8 * len(tokens))(*[1] * len(tokens))
    batch = Batch(n_tokens=len(tokens), token=c.addressof(ids), logits=c.addressof(wanted))
    if call("decode", INT, context, batch) != 0:
        sys.exit("llama_decode failed")
    if not question["embeddings"]:
        count = len(tokens) * call("vocab_n_tokens", INT, vocabulary)
        return c.string_at(call("get_logits", POINTER, context), 4 * count)
    width = call("model_n_embd", INT, model)
    if call("pooling_type", INT, context) == 0:
        return c.string_at(call("get_embeddings", POINTER, context), 4 * width * len(tokens))
    return c.string_at(call("get_embeddings_seq", POINTER, context, 0), 4 * width)


def main():
    call("backend_init", None)
    params = call("model_default_params", ModelParams)
    params.vocab_only = "tokens" not in question
    params.n_gpu_layers = 0
    model = call("model_load_from_file", POINTER, question["model"].encode(), params)
    vocabulary = call("model_get_vocab", POINTER, model)
    if "tokens" in question:
        sys.stdout.buffer.write(run(model, vocabulary, question["tokens"]))
    elif "texts" in question:
        json.dump([tokens_of(vocabulary, text) for text in question["texts"]], sys.stdout)
    else:
        every = range(call("vocab_n_tokens", INT, vocabulary))
        json.dump([i for i in every if call("vocab_is_eog", BOOL, vocabulary, i)], sys.stdout)


main()
