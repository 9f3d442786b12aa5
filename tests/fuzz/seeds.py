"""Writes the first inputs of a harness, which the function of its name yields.

usage: python3 tests/fuzz/seeds.py HARNESS FOLDER
"""

import ctypes
import io
import itertools
import json
import struct
import sys
import zipfile
from pathlib import Path


def family():
    sizes = {"vocab_size": 8, "hidden_size": 8, "intermediate_size": 4, "num_hidden_layers": 4}
    sizes |= {"num_attention_heads": 2, "max_position_embeddings": 64}
    heads = {"num_key_value_heads": 1, "head_dim": 4}
    scaled = {"factor": 4.0, "original_max_position_embeddings": 16}
    llama3 = {"rope_type": "llama3", "low_freq_factor": 1, "high_freq_factor": 4, **scaled}
    long = {"type": "su", "long_factor": [1, 2], "short_factor": [1, 1.5]}
    experts = {"num_local_experts": 2, "num_experts_per_tok": 1}
    linear = {"linear_key_head_dim": 2, "linear_num_key_heads": 2, "linear_num_value_heads": 4}
    linear |= {
        "linear_conv_kernel_dim": 2,
        "moe_intermediate_size": 2,
        "partial_rotary_factor": 0.5,
    }
    gemma4 = {"layer_types": ["sliding_attention", "full_attention"] * 2, "num_kv_shared_layers": 2}
    gemma4 |= {"per_layer_config": {"1": {"head_dim": 8}, "3": {"head_dim": 8}}}
    for kind, own in {
        "llama": heads | {"rope_scaling": llama3, "attention_bias": True},
        "mixtral": heads | experts,
        "phi3": heads | {"rope_scaling": long},
        "gemma3_text": heads | {"query_pre_attn_scalar": 4, "sliding_window_pattern": 2},
        "gemma4_text": heads | gemma4 | {"hidden_size_per_layer_input": 2},
        "gpt_oss": heads | experts | {"rope_parameters": {"rope_type": "yarn", **scaled}},
        "qwen3_5_moe": heads | experts | linear | {"shared_expert_intermediate_size": 2},
        "bert": {},
    }.items():
        config = json.dumps({"model_type": kind} | sizes | own).encode()
        yield config
        yield config + b'\0{"llama.rope.freq_base": 5, "llama.block_count": 4}'


def gguf():
    def string(text):
        return struct.pack("<Q", len(text)) + text

    values = [(kind, bytes(range(size))) for kind, size in enumerate([1, 1, 2, 2, 4, 4, 4, 1])]
    values += [(8, string(b"a\0\xc3\xa9\n")), (8, string(b"\xff")), (11, b"\xff" * 8)]
    values += [(12, struct.pack("<d", 0.1)), (6, b"\0\0\xc0\x7f")]
    values += [(9, struct.pack("<IQ", kind, 2) + value * 2) for kind, value in values]
    values += [(9, struct.pack("<IQIQB", 9, 1, 0, 1, 7))]
    records = string(b"q") + struct.pack("<I2QIQ", 2, 32, 1, 8, 0)
    records += string(b"odd") + struct.pack("<IQIQ", 1, 3, 99, 64)
    for number, (kind, value) in enumerate(values):
        key = string(b"general.alignment" if kind == 4 else b"k") + struct.pack("<I", kind)
        start = b"GGUF" + struct.pack("<IQQ", 2 + number % 2, 2, 1)
        head = start + key + (b" \0\0\0" if kind == 4 else value) + records
        yield head + bytes(-len(head) % 32 + 96)
    keys = {"a": [1, -2.5e3], "b": {"type": "i8", "value": [-128]}, "c": {"hex": "ff"}, "d": True}
    yield json.dumps(keys | {"x.rope.freq_base": "NaN", "e": ["\0\U0001f600"], "f": 2**40}).encode()


def header():
    first = {"dtype": "F32", "shape": [2, 2], "data_offsets": [0, 16]}
    second = {"dtype": "F4", "shape": [32], "data_offsets": [16, 32]}
    documents = [
        {"__metadata__": {"format": "pt", "tie": "a"}, "a": first, "b": second},
        {"é\n\U0001f600": first | {"extra": [1.5e10, {"x": None}, True]}, "__metadata__": None},
        {"a": [{"BF16": None}, [8], [0, 16]], "b": second | {"dtype": "NEW"}},
        {"__metadata__": {"epoch": -3, "list": []}, "a": first, "same": first},
    ]
    for document in documents:
        text = json.dumps(document, ensure_ascii=len(document) == 2).encode()
        yield text
        yield b"\xef\xbb\xbf" + text + b"\0 "
        yield struct.pack("<Q", len(text)) + text + bytes(32)


def index():
    listed = {"b.weight": "1.safetensors", "a.é": "2.safetensors", "c": "sub/1.safetensors"}
    for totals in ({"total_size": 64, "total_parameters": 16.0}, {"total_size": "64"}, None):
        document = {"metadata": totals, "weight_map": listed, "other": [1e3, False]}
        yield json.dumps(document, indent=2, sort_keys=True).encode()
        yield b"\xef\xbb\xbf" + json.dumps(document, ensure_ascii=False).encode()
    yield b'{"weight_map": {\n<<<<<<< HEAD\n}}'


def _call(name, arguments):
    return b"ctorch._utils\n_rebuild_%b\n(%btR" % (name, arguments)


def _arrays():
    dtype = b"cnumpy\ndtype\nU\2%b\x89\x88\x87R(K\3U\1%bNNNtb"
    shape = b"K\2K\3\x86"
    start = b"cnumpy.core.multiarray\n_reconstruct\nNR(K\1" + shape
    text = bytes(range(122, 134)).decode("latin1").encode()
    encoded = b"c_codecs\nencode\n\x8c%c%bU\6latin1\x86R" % (len(text), text)
    yield start + dtype % (b"f2", b">") + b"\x88" + encoded + b"tb"
    yield start + dtype % (b"u1", b"|") + b"\x89U\6abcdeftb"
    buffer = b"cnumpy._core.numeric\n_frombuffer\n(C\6abcdef" + dtype % (b"i1", b"|") + shape
    yield buffer + b"U\1KK\1K\0\x86tR"
    yield _call(b"xla_tensor", buffer + b"U\1FtRctorch\nint8\n")


def _objects(tensor):
    one = b"}U\1w" + tensor + b"s"
    unsaved = b"U\x1b_non_persistent_buffers_setc__builtin__\nset\n]U\1wa\x85R"
    module = b"cm\nNet\n)\x81}(U\x0b_parameters%bU\x08_buffers%bU\x08_modules%b%bub"
    child = module % (one, one, b"}", unsaved)
    yield module % (b"}", one, b"}U\1c" + child + b"s", b"U\1x" + tensor)
    yield b"cm\nBag\n)\x81U\1k" + tensor + b"s" + one + b"b"
    yield b"cm\nRow\n)\x81" + tensor + b"a"
    yield b"ccopy_reg\n_reconstructor\ncm\nBag\nN" + one + b"\x87R"


def _checkpoint_pickles():
    storage = b"(U\7storagectorch\n%bStorage\nU\0010U\3cpuK\x40%btQ"
    view = b"K\1K\2K\3\x86K\1K\4\x86\x89N"
    flags = b"}(U\3neg\x88U\4conj\x88u"
    plain = _call(b"tensor_v2", storage % (b"Float", b"N") + view)
    tensors = [
        plain,
        _call(b"tensor_v2", storage % (b"ComplexFloat", b"U\0011K\2K\x20\x87") + view + flags),
        _call(b"tensor_v3", storage % (b"Byte", b"") + view + b"ctorch\nfloat4_e2m1fn_x2\n"),
        _call(b"parameter", plain),
        _call(b"device_tensor_from_cpu_tensor", plain + b"ctorch\nfloat32\n"),
        _call(b"sparse_tensor", plain),
        b"ctorch._tensor\n_rebuild_from_type_v2\n(ctorch._utils\n_rebuild_parameter\nN"
        + plain
        + b"\x85NtR",
        *_arrays(),
        *_objects(plain),
    ]
    for tensor in tensors:
        yield b"\x80\2}q\0(U\1a" + tensor + b"q\1U\1b](h\1h\0I7\n\x8a\1\xffeu."
        yield (
            b"\x80\4}(\x8c\x0astate_dictccollections\nOrderedDict\n)R\x94K\5" + tensor + b"s}b"
            b"U\1o\x8c\1m\x8c\1C\x93)\x81" + plain + b"bU\1p" + plain + b"2\x86u."
        )


def pickle():
    return _checkpoint_pickles()


def zip():
    for number, seed in enumerate(_checkpoint_pickles()):
        # A low limit makes zipfile write the zip64 records.
        zipfile.ZIP64_LIMIT = 8 if number % 3 else 1 << 30
        records = {"data.pkl": seed, "byteorder": b"big", "data/0": bytes(range(256))}
        file = io.BytesIO()
        with zipfile.ZipFile(file, "w") as archive:
            for name, data in records.items():
                archive.writestr(f"a/{name}", data)
        yield file.getvalue()


def quant():
    """A config, a NUL and a model, from the samples of the makers' packages."""
    vectors = Path(__file__).parents[1] / "quant" / "vectors"
    for scheme, dense in json.loads((vectors / "dense.json").read_text()).items():
        config = json.dumps({"model_type": "gpt2", **(dense["config"] or {})}).encode()
        model = (vectors / f"{scheme}.safetensors").read_bytes()
        yield config + b"\0" + model
        if scheme.startswith(("bnb", "awq")):
            yield config + b"\0" + model.replace(b'"layer.', b' "c_fc.')


def formula():
    yield b"clip(nan_to_num(x), -8, 8.5e-1) + randn(3) * (x >= .5) - layer / (layers - 1)"
    yield b"x - outer(d, d @ x) / norm(d) ** 2 + m @ x - (x @ t) @ x"
    yield b"where(isnan(x), mean(x, 0), std(x, axis=-1, keepdims=True)) + sum(max(x, None) != inf)"
    yield b"-sqrt(abs(x)) ** -exp(log(2)) * sign(round(minimum(x, maximum(1, min(x, 1)))))"


def selector():
    for text in ["-1", "::2", ":,0:64+128:", "...,0", ":,0:7@T", "None,::-3,1+5@T@..., 2:-2,"]:
        for shape in [(9, 100), (3, 0, 7), (2, 160, 4, 6)]:
            yield bytes([len(shape), *shape]) + text.encode()


# More than there are, since the harnesses take a dtype's number modulo their count.
_DTYPE_NUMBERS = range(48)


def npy():
    kinds = ["<f2", ">f4", "<f8", "|b1", "|i1", ">u2", "<i4", "<u8", ">i8", "<c8", ">c16", "|O"]
    shapes = itertools.cycle([(), (4,), (2, 3), (0, 5), (2, 1, 3, 2), (130, 70)])
    for number, dtype in enumerate([*_DTYPE_NUMBERS, *range(128, 140)]):
        for kind in (kinds[number % len(kinds)], "<f4", "<i2"):
            fields = {"descr": kind, "fortran_order": number % 5 < 2, "shape": next(shapes)}
            yield bytes([dtype]) + f"{fields}\n".encode() + b"\1\0\0\0\0\0\0\0"
        next(shapes)
    for version, length in [(1, "<H"), (2, "<I"), (3, "<I")]:
        fields = b'{"shape": (2L, ), "fortran_order": False, "descr": "=f4", }  \n'
        start = b"\x80\x93NUMPY%c\0" % version + struct.pack(length, len(fields))
        yield start + fields + struct.pack("<2f", 1.5, -3e38)
    yield b"\x80{'descr': [('a', '<f4')], 'fortran_order': False, 'shape': (1,)}\n"
    yield b"\x80PK\3\4" + bytes(20)


def text():
    texts = [
        "1 0 1\n0 1 1\n",
        "\ufeff1.5, -2e-3, +.5\r\nnan, -inf, 1e400\r\n",
        "255\t-128\n18446744073709551615\t1.0e1\n0x1p-3\t1e-400",
        "# rows\n[[True, False, true],\n [0., 1., 0.]]\n",
        "(1+2j) -1.5e3-nanj 3j\n1 0 (0-0j)\n",
        "1,5 2,5 3,5\n",
    ]
    for dtype in _DTYPE_NUMBERS:
        for values in texts:
            yield bytes([dtype, 2, 2, 3]) + values.encode()
        yield bytes([dtype, 0]) + b"0.50000000000000000001\n"
    yield b"\4\1\2" + "1 2\n".encode("utf-16")


def _recorded_journals():
    for path in sorted((Path(__file__).parents[1] / "stages").glob("*/*.json")):
        for name, entry in json.loads(path.read_text()).get("files", {}).items():
            if name.endswith("/journal"):
                records = [line.partition(" ")[2] for line in entry["lines"]]
                known = {"source": "source", "boot": "boot now"}
                lines = [known.get(record.partition(" ")[0], record) for record in records]
                yield "\n".join(lines)


def _samples(content):
    """What a `borrowed` record says of a file of at most 1 KiB."""
    xxh3 = ctypes.CDLL("libxxhash.so.0").XXH3_64bits
    xxh3.restype = ctypes.c_uint64
    return xxh3(content, ctypes.c_size_t(len(content)))


def _spec(dtype, *shape):
    return json.dumps({"dtype": dtype, "shape": shape}, separators=(",", ":"))


def _edits_of_format_1():
    yield "edit a.w.bin 1\nstate 1 12 24 24 5 0 1\nrename a.w.bin z.bin\nrename a.w.json z.json"
    yield f"cast a.b.bin 1 {_spec('F32', 3)} BF16\nstate 1 4 6 6 5\nrestore a.b\nswitch-layout"
    yield f"create in 420 1\nstate 1 28 8 0 5 0 1\nassign in c.bin {_spec('F16', 4)}\nremove in"
    yield f"create s 420 1\nstate 1 9 8 0 5 0 1\nspec s {_spec('U8', 8)}\nmkdir d 493\nrename s d/s"
    yield "symlink n.bin c.bin\nsymlink n.json c.json\nrename c.bin m.bin\nrestore __metadata__"
    yield "remove h.w.bin\nremove e.w.bin\nremove e.w.json\nrestore h.w\nrestore e.w"


def _edits_of_format_2():
    # Each list defines the expression 9, of 24 bytes.
    inputs = "bytes 1 tensor 0 0 a.w\nbytes 2 tensor 0 0 e.w\nbytes 3 tensor 0 0 a.b\n"
    for expressions in [
        ["9 text 0 0 " + "x" * 24],
        ["4 cast 0 1 3 F32 F16", "9 cast 0 1 4 F16 F64"],
        ["9 weave 0 2 1 2 2 0 8 4 2 18446744073709551612 1 0 4 1 0"],
        ["4 transposed 0 1 1 2 3 4", "9 transposed 0 1 4 3 4 2"],
        ["4 tensor 0 0 big", "5 transposed 0 1 4 60 50 4", "9 excerpt 0 1 5 400 24"],
        ["4 spread 0 1 1", "9 packed 0 1 4"],
        [f"4 borrowed 2 0 other {_samples(b'2' * 64)}", "9 excerpt 0 1 4 8 24"],
        ["9 blend 0 2 1 2 sum F32 0.5 F32 0.5"],
        ["9 blend 0 3 1 2 1 deltas F32 1 F32 0 F32 -2"],
        ["9 blend 0 3 1 2 1 ties F32 1 0 0 F32 0 0 0 F32 1 5 3"],
        ["4 excerpt 0 1 3 0 8", "9 low-rank 0 3 1 4 3 F32 F32 F32 3 1 2 0 none"],
        ["4 excerpt 0 1 3 0 8", "9 low-rank 0 4 1 4 3 4 F32 F32 F32 3 1 2 0.5 rows"],
        ["9 overlay 1 1 1"],
    ]:
        states = "state 1 12 24 24 5 0 1\nstate 2 76 64 0 5\n"
        defined = "".join(f"bytes {words}\n" for words in expressions)
        change = f"set a.w.bin 1 1 420 5 origin=a.w bytes=9 spec={_spec('F32', 2, 3)} size=24"
        yield f"{states}{inputs}{defined}change step stfs edit {change} note=values%09odd"
    steps = (
        "change step mv % move c.bin d/c.bin\nchange more remove c.json\n"
        "change step ln % set n.bin 3 0 511 5 target=a.w.bin key=n entry=a.w\n"
    )
    yield steps + "change travel undo remove n.bin\nforget\nchange travel redo set n 2 0 493 5"
    yield steps + "!damage\nsynced\nchange quiet set x 1 0 420 5 bytes=7 move y z\nsynced"
    yield (
        'bytes 1 text 0 0 {"k":"v"}\nchange aside set notes 1 0 420 5 bytes=1\n'
        "change unkept set __metadata__.json 1 3 420 5 bytes=1 set .as/model/config.json 1 0 420 5"
        " bytes=1 set .as/txt/c.txt 1 4 420 5 bytes=1 basis=1 set u.json 1 2 420 5 origin=c name=u"
    )


def journal():
    for recorded in _recorded_journals():
        yield recorded.encode()
    for number, edits in [(1, _edits_of_format_1()), (2, _edits_of_format_2())]:
        for lines in edits:
            yield f"stfs-stage {number}\nboot now\nmodel source flat\nsource\n{lines}\n".encode()


def _sketch(tensors, metadata):
    lines = [("=", key, value) for key, value in metadata.items()]
    lines += [(name, "F32", "<", *shape) for name, shape in tensors.items()]
    return "\n".join("\t".join(map(str, line)) for line in lines)


def _adapters():
    def pair(module, down=(2, 4), up=(4, 2), endings=(".lora_A.weight", ".lora_B.weight")):
        return {module + endings[0]: down, module + endings[1]: up}

    peft, query = "base_model.model.", "model.layers.0.attn.q_proj"
    config = {"peft_type": "LORA", "r": 2, "lora_alpha": 4, "target_modules": ["q_proj", "c_fc"]}
    plain = pair(peft + query)
    patterns = {"rank_pattern": {r"^model\.layers\.\d+\..*": 2}, "alpha_pattern": {"(q|k)_proj": 8}}
    yield config | patterns | {"use_rslora": True, "init_lora_weights": "gaussian"}, plain, {}
    yield config | {"target_modules": r".*\.[a-z]_(?:proj){1,2}$", "bias": "none"}, plain, {}
    yield config | {"use_dora": True}, plain | {f"{peft}{query}.lora_magnitude_vector": [4]}, {}
    yield config | {"lora_bias": True}, plain | {f"{peft}{query}.lora_B.bias": [4]}, {}
    yield config | {"fan_in_fan_out": True}, pair(peft + "layers.0.mlp.c_fc", up=(8, 2)), {}
    yield config | {"modules_to_save": ["score"]}, plain | {peft + "score.weight": [3, 4]}, {}
    yield config, pair(peft + "model.conv", (2, 2, 3, 3), (4, 2, 1, 1)), {}
    yield config, pair(peft + "lm_head", up=(6, 2)), {}
    embedding = peft + "model.embed_tokens"
    factors = pair(embedding, (2, 6), endings=(".lora_embedding_A", ".lora_embedding_B"))
    yield config | {"ensure_weight_tying": True}, factors, {}
    grown = {f"{embedding}.base_layer.weight": [7, 4], peft + "lm_head.weight": [7, 4]}
    yield config, plain | grown, {}
    tokens = {f"{embedding}.token_adapter.trainable_tokens_delta": [2, 4]}
    yield config | {"trainable_token_indices": {"embed_tokens": [6, 1]}}, plain | tokens, {}
    task = {"task_type": "SEQ_CLS", "modules_to_save": ["classifier"]}
    yield config | task, plain | {peft + "classifier.weight": [3, 4]}, {}
    experts = {"target_parameters": ["gate_up_proj", "experts.down_proj"], "peft_version": "0.20"}
    inner = pair(peft + "model.mlp.experts.base_layer", (4, 4), (4, 4))
    yield config | experts, inner | pair(peft + "model.mlp.experts", (4, 2), (4, 4)), {}
    yield config | experts, pair(peft + "moe.experts", (4, 2), (4, 4)), {}
    yield config, pair(peft + "model.mlp.experts.1.up_proj", up=(2, 2)), {}

    mlx = {"fine_tune_type": "dora", "lora_parameters": {"rank": 2, "scale": 20.0, "keys": ["a"]}}
    yield mlx, pair(query, (4, 2), (2, 4), (".lora_a", ".lora_b")) | {query + ".m": [4]}, {}
    kohya = "lora_unet_" + query.replace(".", "_")
    factors = pair(kohya, endings=(".lora_down.weight", ".lora_up.weight"))
    yield None, factors | {kohya + ".alpha": [], kohya + ".dora_scale": [1, 4]}, {}
    yield None, factors | {kohya + ".diff_b": [4]}, {"ss_network_alpha": "1", "ss_dim": "2"}
    yield None, {"diffusion_model.score.diff": [2, 4], "x.oft_blocks": [2]}, {}
    loha = {f"{query}.hada_w{side}_{part}": [4, 4] for side in "12" for part in "ab"}
    yield None, loha | {f"{query}.dora_scale": [4, 1]}, {}
    lokr = {"w1": [2, 1], "w2_a": [2, 2], "w2_b": [2, 2], "t2": [2, 2, 3, 3]}
    lokr = {f"{peft}model.conv.lokr_{part}": shape for part, shape in lokr.items()}
    yield {"peft_type": "LOKR", "r": 2, "alpha": 4}, lokr, {}
    settings = json.dumps({f"transformer.{key}": value for key, value in config.items()})
    yield None, pair("transformer." + query), {"lora_adapter_metadata": settings}
    old = "unet.model.layers.1.attn.processor.to_out"
    yield None, pair(old, endings=("_lora.down.weight", "_lora.up.weight")), {"alpha": "2"}

    flat = (".lora_down.weight", ".lora_up.weight")
    fused, block = "lora_unet_single_blocks_0_linear1", "transformer.transformer_blocks.0.attn"
    yield None, pair(fused, up=(14, 2), endings=flat) | {fused + ".dora_scale": [14, 1]}, {}
    yield None, {fused + ".lokr_w1": [7, 2], fused + ".lokr_w2": [2, 2]}, {}
    factors = pair(block + ".to_k") | pair("transformer.norm_out.linear")
    yield None, factors | {block + ".to_v.diff_b": [4]}, {}
    factors = pair("lora_unet_down_blocks_0_resnets_0_conv1", (2, 2, 3, 3), (4, 2, 1, 1), flat)
    factors |= pair("lora_te2_text_model_encoder_layers_0_self_attn_v_proj", endings=flat)
    yield None, factors | pair("lora_te2_text_projection", up=(2, 2), endings=flat), {}


def adapter():
    for config, tensors, metadata in _adapters():
        yield f"{json.dumps(config) if config else ''}\0{_sketch(tensors, metadata)}".encode()
    for vocabulary in [{"a": 0, "b": 1, "d": 2, "c": 3}, [["a", 0.0], ["b", -1.5], ["c", -2]]]:
        added = [{"id": 4, "content": "<s>"}, {"id": 6, "content": "<unused0>"}]
        tokenizer = json.dumps({"model": {"vocab": vocabulary}, "added_tokens": added})
        config, tensors, _ = next(_adapters())
        tensors["base_model.model.model.embed_tokens.weight"] = [7, 4]
        yield f"{json.dumps(config)}\0{_sketch(tensors, {})}\0{tokenizer}".encode()


def vocab():
    def files(**texts):
        names = "tokenizer settings pieces ids merges lines added special generation template keys"
        texts = [texts.get(name, "") for name in names.split()]
        texts = [json.dumps(text) if isinstance(text, dict) else text for text in texts]
        return b"\xff".join(text if isinstance(text, bytes) else text.encode() for text in texts)

    def fast(tokens, model, **steps):
        added = [{"id": len(tokens), "content": "</s>", "special": True, "rstrip": False}]
        ids = {token: i for i, token in enumerate(tokens)}
        return {"added_tokens": added, "model": {"vocab": ids, **model}, **steps}

    merged, merges = ["a", "b", "ab", "abb"], {"type": "BPE", "merges": ["a b", ["ab", "b"]]}
    split = {"type": "Split", "pattern": {"Regex": "\\p{N}"}, "behavior": "Isolated"}
    steps = {"type": "Sequence", "pretokenizers": [split, {"type": "ByteLevel"}]}
    named = [{"name": "default", "template": "a"}, {"name": "rag", "template": "b"}]
    yield files(
        tokenizer=fast(merged, merges, pre_tokenizer=steps, normalizer={"type": "NFC"}),
        settings={"eos_token": {"content": "</s>"}, "chat_template": named},
        generation={"eos_token_id": [1, 2]},
        keys={
            "tokenizer.ggml.model": "gpt2",
            "tokenizer.ggml.tokens": merged,
            "tokenizer.ggml.token_type": [1, 1, 4, 3],
            "tokenizer.ggml.scores": [0, -1.5, "NaN", 2],
            "tokenizer.ggml.merges": ["a b"],
            "tokenizer.ggml.eos_token_id": 3,
        },
    )
    every_byte = [f"<0x{byte:02X}>" for byte in range(256)]
    frame = {
        "type": "TemplateProcessing",
        "single": [{"SpecialToken": {"id": "x"}}, {"Sequence": {"id": "A"}}],
        "special_tokens": {"x": {"ids": [0]}},
    }
    marks = {"type": "Metaspace", "replacement": "\u2581", "prepend_scheme": "first"}
    model = merges | {"byte_fallback": True}
    yield files(
        tokenizer=fast(merged + every_byte, model, pre_tokenizer=marks, post_processor=frame),
        settings={"added_tokens_decoder": {"270": {"content": "\u2581x", "normalized": True}}},
        template="{{ x }}\r\n",
    )
    words = ["[UNK]", "[CLS]", "[SEP]", "a", "##b"]
    yield files(
        tokenizer=fast(
            words,
            {"type": "WordPiece", "continuing_subword_prefix": "##", "unk_token": "[UNK]"},
            normalizer={"type": "BertNormalizer"},
            pre_tokenizer={"type": "BertPreTokenizer"},
            post_processor={"type": "BertProcessing", "cls": ["[CLS]", 1], "sep": ["[SEP]", 2]},
        )
    )
    yield files(lines="\n".join(words), settings={"tokenizer_class": "BertTokenizer"})
    yield files(
        ids={token: i for i, token in enumerate(merged)},
        merges="#version\na b\n",
        added={"<e>": 4},
        special={"eos_token": "<e>", "additional_special_tokens": ["ab"]},
        settings={"tokenizer_class": "GPT2Tokenizer"},
    )

    def field(tag, data):
        return bytes([tag, len(data)]) + data

    pieces = [field(10, text.encode()) + b"\x15\0\0\x80\xbf" for text in ["<s>", "</s>", *merged]]
    pieces += [field(10, text.encode()) + b"\x18\x06" for text in every_byte]
    settings = field(18, b"\x18\x02\x98\x02\x01") + field(26, b"\x20\0")
    yield files(pieces=settings + b"".join(field(10, piece) for piece in pieces))


def parts():
    config = {
        "model_type": "qwen3_moe",
        "num_hidden_layers": 3,
        "num_experts": 2,
        "n_group": 1,
        "layer_types": ["a", "b", "a"],
        "mlp_only_layers": [0],
        "per_layer_config": {"1": {"head_dim": 2}},
        "sliding_window_pattern": 2,
        "quantization_config": {"ignore": ["layers.2.mlp.experts.1.up_proj", "re:layers\\.1\\."]},
    }
    nested = {"model_type": "gemma3", "text_config": {"num_hidden_layers": 3, "num_experts": 2}}
    for text, layers, experts in [
        (json.dumps(config, indent=2), "0+2+2", '@{"1": [1], "2": [0]}'),
        (json.dumps(nested), "::-1", "1+0"),
        (json.dumps(config), "1:", "@[[1, 0], [0, 1]]"),
    ]:
        yield "\0".join([text, layers, experts]).encode()


if __name__ == "__main__":
    harness, folder = sys.argv[1:]
    for number, seed in enumerate(globals()[harness]()):
        Path(folder, f"seed-{number}").write_bytes(seed)
