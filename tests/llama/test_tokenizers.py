"""Tokenizers on their way to a GGUF and back: llama.cpp's tokens against the makers' own."""

import json
import random
import shutil
from pathlib import Path

import gguf
import numpy as np
import pytest
import sentencepiece
import transformers
from huggingface_hub import hf_hub_download
from safetensors.numpy import save_file
from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, processors, trainers
from tokenizers import pre_tokenizers as pre

from . import llama

PROSE = (Path(__file__).parents[2] / "docs/dev/architecture.md").read_text().split("\n\n")
BITS = [
    "I'LL",
    "don't",
    "Ab",
    "aB",
    "x",
    "12345",
    "7",
    "!?",
    "//",
    "(",
    "é",
    "ß",
    "日本語",
    "한",
    "🙂",
]
BITS += [" ", " ", "  ", "\n", "\n\n", "\r\n", "\t", "the", " the", "tensor"]
_dice = random.Random(0)
TEXTS = PROSE[:20] + ["".join(["a", *_dice.choices(BITS, k=12)]) for _ in range(100)]
CORPUS = PROSE + TEXTS[20:] * 5

CLITIC, LEAD = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)", r"[^\r\n\p{L}\p{N}]?"
MARKS, SPACES = r"| ?[^\s\p{L}\p{N}]+", r"|\s*[\r\n]+|\s+(?!\S)|\s+"
UPPER, LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
LLAMA_3 = CLITIC + "|" + LEAD + r"\p{L}+|\p{N}{1,3}" + MARKS + r"[\r\n]*" + SPACES


def cased(end, numbers):
    words = f"{LEAD}{UPPER}*{LOWER}+{end}|{LEAD}{UPPER}+{LOWER}*{end}|"
    return words + numbers + MARKS + r"[\r\n/]*" + SPACES


SPLITS = {
    "llama-bpe": [LLAMA_3],
    "dbrx": [LLAMA_3],
    "qwen2": [transformers.models.qwen2.tokenization_qwen2.PRETOKENIZE_REGEX],
    "qwen35": [transformers.models.qwen3_5.tokenization_qwen3_5.PRETOKENIZE_REGEX],
    "seed-coder": [CLITIC + "|" + LEAD + "\\p{L}+|\\p{N}{1}| ?[^\\s\\p{L}\\p{N}\r\n]+" + SPACES],
    "tekken": [cased("", r"\p{N}")],
    "gpt-4o": [cased(CLITIC + "?", r"\p{N}{1,3}")],
    "deepseek-v3": [
        r"\p{N}{1,3}",
        "[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+",
        r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+"""
        r"| ?[\p{P}\p{S}]+[\r\n]*" + SPACES,
    ],
    "deepseek-coder": [
        "[\r\n]",
        r"\s?\p{L}+",
        r"\s?\p{P}+",
        "[\u4e00-\u9fa5\u0800-\u4e00\uac00-\ud7ff]+",
        r"\p{N}",
    ],
}


class Model:
    """A folder for a tokenizer, which gets the smallest Llama that has a row for each token."""

    def __init__(self, stfs, folder):
        self.stfs, self.folder, self.gguf = stfs, folder, folder.parent / "model.gguf"

    def __truediv__(self, name):
        return self.folder / name

    def write(self, name, **settings):
        path = self / name
        before = json.loads(path.read_text()) if path.exists() else {}
        path.write_text(json.dumps(before | settings))

    def download(self, repository, *names):
        for name in names:
            shutil.copyfile(hf_hub_download(repository, name), self / name)

    def convert(self, rows, code=0):
        shapes = {"embed_tokens": (rows, 2), "norm": 2}
        shapes |= {f"layers.0.{at}_layernorm": 2 for at in ["input", "post_attention"]}
        shapes |= {f"layers.0.self_attn.{part}_proj": (2, 2) for part in "qkvo"}
        shapes |= {f"layers.0.mlp.{part}_proj": (2, 2) for part in ["gate", "up", "down"]}
        tensors = {f"model.{name}.weight": np.ones(shape, "f4") for name, shape in shapes.items()}
        save_file(tensors, self / "model.safetensors")
        sizes = {"hidden_size": 2, "intermediate_size": 2, "vocab_size": rows}
        transformers.LlamaConfig(
            **sizes,
            num_hidden_layers=1,
            num_attention_heads=1,
            tie_word_embeddings=True,
            bos_token_id=None,
            eos_token_id=None,
            architectures=["LlamaForCausalLM"],
        ).save_pretrained(self.folder)
        self.gguf.unlink(missing_ok=True)
        return self.stfs.run("convert", self.folder, self.gguf, "--dtype", "F32", code=code).stderr

    def refusal(self, rows=2000):
        return self.convert(rows, code=2)

    def key(self, name):
        return gguf.GGUFReader(self.gguf).fields[name].contents()

    def way_back(self):
        back = self.folder.parent / "back"
        self.stfs.run("convert", self.gguf, back, "-o", "dequantize")
        return transformers.AutoTokenizer.from_pretrained(back)

    def check(self, encode, rows, texts=TEXTS):
        """Converts it. llama.cpp, and transformers after the way back, must give those tokens."""
        self.notices = self.convert(rows)
        expected = [encode(text) for text in texts]
        assert llama.tokens(self.gguf, texts, add_special=True) == expected
        back = self.way_back()
        assert back(texts)["input_ids"] == expected
        return back

    def check_fast(self, texts=TEXTS):
        tokenizer = Tokenizer.from_file(str(self / "tokenizer.json"))
        tokenizer.no_padding()
        tokenizer.no_truncation()
        return self.check(lambda t: tokenizer.encode(t).ids, tokenizer.get_vocab_size() + 3, texts)


@pytest.fixture
def model(stfs, folder):
    return Model(stfs, folder)


def byte_level(patterns=(LLAMA_3,), ignore_merges=False):
    """Trained on whole lines, so that tokens span any border that llama.cpp might fail to see."""
    tokenizer = Tokenizer(models.BPE(ignore_merges=ignore_merges))
    tokenizer.pre_tokenizer = as_bytes = pre.ByteLevel(add_prefix_space=False, use_regex=False)
    trainer = trainers.BpeTrainer(
        vocab_size=900, initial_alphabet=as_bytes.alphabet(), show_progress=False
    )
    tokenizer.train_from_iterator(CORPUS, trainer)
    splits = [pre.Split(Regex(pattern), "isolated") for pattern in patterns]
    tokenizer.pre_tokenizer = pre.Sequence([*splits, as_bytes])
    tokenizer.add_special_tokens(["<|endoftext|>"])
    return tokenizer


def train_pieces(model, **changes):
    settings = {"model_type": "bpe", "byte_fallback": True, "remove_extra_whitespaces": False}
    settings |= {"normalization_rule_name": "identity", "allow_whitespace_only_pieces": True}
    with (model / "tokenizer.model").open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(CORPUS),
            model_writer=file,
            vocab_size=800,
            minloglevel=2,
            num_threads=1,
            **settings | changes,
        )
    return sentencepiece.SentencePieceProcessor(str(model / "tokenizer.model"))


def fast_pieces(model, kind, **settings):
    """As transformers saves it, which is without tokenizer.model."""
    pieces = train_pieces(model)
    (model / "tokenizer.model").unlink()
    vocab = {pieces.id_to_piece(i): i for i in range(len(pieces))}
    scores = {piece: pieces.get_score(i) for piece, i in vocab.items()}
    merges = transformers.tokenization_utils_base.generate_merges(vocab, scores)
    return kind(vocab=vocab, merges=merges, **settings)


@pytest.mark.parametrize("name", SPLITS)
def test_the_pre_tokenizer_follows_from_the_structure(model, name):
    byte_level(SPLITS[name], name in ("llama-bpe", "tekken", "gpt-4o")).save(
        str(model / "tokenizer.json")
    )
    # For these two, llama.cpp knows the case of ASCII letters only.
    model.check_fast([text for text in TEXTS if text.isascii() or name not in ("tekken", "gpt-4o")])
    assert model.key("tokenizer.ggml.pre") == name
    assert ("ASCII" in model.notices) == (name in ("tekken", "gpt-4o"))


@pytest.mark.parametrize(
    ("repository", "names"),
    [
        ("openai-community/gpt2", []),
        ("HuggingFaceTB/SmolLM2-135M-Instruct", ["tokenizer_config.json"]),
        ("sentence-transformers/all-MiniLM-L6-v2", ["tokenizer_config.json"]),
    ],
)
def test_published_tokenizers(model, repository, names):
    model.download(repository, "tokenizer.json", *names)
    # llama.cpp keeps only the first letter of a Korean syllable in WordPiece.
    texts = [text for text in TEXTS if "MiniLM" not in repository or "한" not in text]
    model.check_fast([*texts, "<|im_start|>user\n1 [SEP] 2<|im_end|>\n<|endoftext|>"])


@pytest.mark.parametrize(
    ("repository", "kind", "names"),
    [
        ("openai-community/gpt2", "GPT2Tokenizer", ["vocab.json", "merges.txt"]),
        ("sentence-transformers/all-MiniLM-L6-v2", "BertTokenizer", ["vocab.txt"]),
    ],
)
def test_plain_files_with_windows_line_ends(model, repository, kind, names):
    model.download(repository, *names)
    model.write("tokenizer_config.json", tokenizer_class=kind)
    tokenizer = getattr(transformers, kind).from_pretrained(model.folder)
    lines = model / names[-1]
    lines.write_bytes(b"\xef\xbb\xbf" + lines.read_bytes().replace(b"\n", b"\r\n"))
    model.check(tokenizer.encode, len(tokenizer), PROSE[:20])


@pytest.mark.parametrize("adds_space", [True, False])
def test_sentencepiece(model, adds_space):
    pieces = train_pieces(model, add_dummy_prefix=adds_space)
    model.write("added_tokens.json", **{"<tool>": 800})
    back = model.check(lambda text: pieces.encode(text, add_bos=True), 801)
    assert ("puts a space" in model.notices) == adds_space
    assert back.decode(pieces.encode(TEXTS[-1])) == TEXTS[-1]
    assert llama.tokens(model.gguf, ["<tool></s>"]) == [[800, 2]]


@pytest.mark.parametrize("kind", ["LlamaTokenizer", "GemmaTokenizer"])
def test_scores_come_from_the_merges(model, kind):
    tokenizer = fast_pieces(model, getattr(transformers, kind), add_bos_token=True)
    tokenizer.add_tokens([AddedToken("▁▁", normalized=False)])
    tokenizer.save_pretrained(model.folder)
    back = model.check_fast()
    assert (back.bos_token, back.eos_token) == (tokenizer.bos_token, tokenizer.eos_token)


def test_phi_3_strips_the_spaces_behind_its_tokens(model):
    tokenizer = fast_pieces(model, transformers.LlamaTokenizer, legacy=True)
    stripping = [AddedToken(text, rstrip=True, special=True) for text in ["</s>", "<|user|>"]]
    tokenizer.add_tokens([AddedToken("<|endoftext|>", special=True), *stripping])
    tokenizer.save_pretrained(model.folder)
    model.check_fast(["<|user|>\n  the</s> x<|endoftext|>\nthe"])


def test_added_tokens_and_those_around_a_text(model):
    tokenizer = byte_level()
    tokenizer.add_special_tokens(["<go>", "<stop>"])
    tokenizer.add_tokens(["<think>", "Section 5A", "   ", "é!"])
    ids = [(text, tokenizer.token_to_id(text)) for text in ["<go>", "<stop>"]]
    tokenizer.post_processor = processors.Sequence(
        [processors.ByteLevel(), processors.TemplateProcessing("<go> $A <stop>", None, ids)]
    )
    tokenizer.save(str(model / "tokenizer.json"))
    model.check_fast(["", "<think>see Section 5A.    é!<go>", *TEXTS])
    assert "add_eos_token" in model.notices


def test_tokenizer_json_decides_on_the_first_token(model):
    byte_level().save(str(model / "tokenizer.json"))
    named = {"bos_token": "<|endoftext|>", "tokenizer_class": "PreTrainedTokenizerFast"}
    model.write("tokenizer_config.json", add_bos_token=True, **named)
    model.check(transformers.AutoTokenizer.from_pretrained(model.folder).encode, 1000, ["a"])
    assert "add_bos_token" in model.notices


def test_nfc_is_asked_of_the_builds_that_have_it(model):
    tokenizer = byte_level()
    tokenizer.normalizer = normalizers.NFC()
    tokenizer.save(str(model / "tokenizer.json"))
    back = model.check_fast(["é"])
    assert back.encode("e\u0301") == back.encode("é")
    assert model.key("tokenizer.ggml.normalizer.nfc")
    assert "NFC" in model.notices


def test_every_token_that_ends_a_generation_does_so(model):
    tokenizer = byte_level()
    texts = ["<a>", "<b>", "<c>", "<|im_end|>", "<turn|>", "<|tool_response>", "<eos>", "<d>"]
    tokenizer.add_special_tokens(texts)
    tokenizer.save(str(model / "tokenizer.json"))
    ids = [tokenizer.token_to_id(text) for text in texts]
    model.write("tokenizer_config.json", eos_token={"content": "<a>"})
    model.write("generation_config.json", eos_token_id=ids[1:-1])
    model.convert(1000)
    assert llama.stop_tokens(model.gguf) == {*ids[:-1], tokenizer.token_to_id("<|endoftext|>")}
    model.write("generation_config.json", eos_token_id=ids)
    assert 'would not stop at "<d>"' in model.refusal()


@pytest.mark.parametrize(
    "texts", [["<end_of_turn>", "<|end|>"], ["<|end|>", "<|return|>", "<|call|>"]]
)
def test_the_way_back_stops_where_llama_cpp_does(model, tmp_path, texts):
    tokenizer = byte_level()
    tokenizer.add_special_tokens(texts)
    tokenizer.save(str(model / "tokenizer.json"))
    model.check_fast(["a"])
    stops = transformers.AutoConfig.from_pretrained(tmp_path / "back").eos_token_id
    assert set(stops) == llama.stop_tokens(model.gguf)


def test_chat_templates(model):
    byte_level().save(str(model / "tokenizer.json"))
    named = {"default": 'a "é"\n', "tool_use": "b"}
    listed = [{"name": name, "template": text} for name, text in named.items()]
    model.write("tokenizer_config.json", chat_template=listed)
    assert model.check_fast(["a"]).chat_template == named
    (model / "chat_template.jinja").write_bytes(b"\xef\xbb\xbfc\r\nd")
    model.convert(1000)
    assert model.key("tokenizer.chat_template") == "c\nd"


def _set(part, value):
    return lambda tokenizer: setattr(tokenizer, part, value)


REFUSED = {
    "Lowercase": _set("normalizer", normalizers.Lowercase()),
    "NFKC": _set("normalizer", normalizers.Sequence([normalizers.NFKC()])),
    "add_prefix_space": _set("pre_tokenizer", pre.ByteLevel(add_prefix_space=True)),
    "Whitespace": _set("pre_tokenizer", pre.Whitespace()),
    "ByteLevel": _set("pre_tokenizer", pre.Digits()),
    r"\p{N}+": _set("pre_tokenizer", pre.Sequence([pre.Digits(), pre.ByteLevel(False)])),
    "byte_fallback": _set("pre_tokenizer", pre.Metaspace()),
    "Unigram": _set("model", models.Unigram()),
    "at most one token": _set(
        "post_processor", processors.TemplateProcessing("a a $A", None, [("a", 1)])
    ),
    "dropout": lambda tokenizer: setattr(tokenizer.model, "dropout", 0.1),
    "lstrip": lambda tokenizer: tokenizer.add_tokens([AddedToken("<x>", lstrip=True)]),
    "rstrip": lambda tokenizer: tokenizer.add_tokens([AddedToken("<x>", rstrip=True)]),
    "single_word": lambda tokenizer: tokenizer.add_tokens([AddedToken("zz", single_word=True)]),
    "[PAD1999]": lambda tokenizer: tokenizer.add_tokens(["[PAD1999]"]),
}


@pytest.mark.parametrize("words", REFUSED)
def test_what_llama_cpp_would_tokenise_otherwise_is_refused(model, words):
    tokenizer = byte_level()
    REFUSED[words](tokenizer)
    tokenizer.save(str(model / "tokenizer.json"))
    assert words in model.refusal()


@pytest.mark.parametrize(
    "change",
    [
        {"model_type": "unigram"},
        {"byte_fallback": False},
        {"normalization_rule_name": "nfkc"},
        {"remove_extra_whitespaces": True},
    ],
)
def test_other_sentencepiece_models_are_refused(model, change):
    train_pieces(model, hard_vocab_limit=False, **change)
    assert next(iter(change)) in model.refusal()


def test_a_cased_bert_is_refused(model):
    vocab = {text: i for i, text in enumerate(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "A"])}
    transformers.BertTokenizer(vocab, do_lower_case=False).save_pretrained(model.folder)
    assert "lowercase" in model.refusal()


def test_tokens_without_a_row(model):
    tokenizer = byte_level()
    tokenizer.add_special_tokens(["<turn>"])
    tokenizer.save(str(model / "tokenizer.json"))
    rows = tokenizer.token_to_id("<turn>")
    assert "only 500 rows" in model.refusal(500)
    model.convert(rows)
    (model / "chat_template.jinja").write_text("<turn>")
    assert '"<turn>", which has no row' in model.refusal(rows)
