"""What an output takes from the source's folder, and what it says of the rest."""

import json

import pytest

from support import pipelines, shards
from support.models import Model, Tensor

HEAD = Model({"head.weight": Tensor.of_bytes(b"head")})
SIDECARS = [
    "projector.safetensors",
    "model-mtp-of-00002.safetensors",
    "mtp/model.safetensors",
    "2_Dense/model.safetensors",
    "adapter_model.safetensors",
]
OTHERS = ["config.json", "sparse_linear.pt", "mtp/config.json"]
UNUSED = ["assets/a/logo.png"]
COPIES = ["epoch-3.safetensors", "earlier/model.safetensors"]
LEFT_OUT = [
    "consolidated.safetensors",
    "params.json",
    "pytorch_model-00001-of-00002.bin",
    "pytorch_model.bin.index.json",
    "tf_model.h5",
    "model.onnx",
    "model.onnx_data",
    "model-Q4_K_M.gguf",
    "onnx/config.json",
    "original/consolidated.00.pth",
    "original/tokenizer.model",
    "earlier/config.json",
    "optimizer.pt",
    "trainer_state.json",
    "checkpoint-500/config.json",
    "config.json.bak",
    ".git/config",
]


def below(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def index(folder):
    parts = shards.sample()
    for name in SIDECARS + OTHERS + UNUSED + COPIES + LEFT_OUT:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("{}")
    for name in SIDECARS:
        HEAD.write(folder / name)
    for name in COPIES:
        shards.merged(parts).write(folder / name)
    (folder / "circle").symlink_to(".")
    return shards.write(folder, parts)


def test_an_output_carries_all_but_what_it_names(stfs, index, folder, tmp_path):
    said = stfs.run("convert", index, tmp_path / "out").output

    carried = {*SIDECARS, *OTHERS, *shards.sample(), shards.INDEX}
    assert below(tmp_path / "out") == carried
    for name in SIDECARS + OTHERS:
        assert (tmp_path / "out" / name).read_bytes() == (folder / name).read_bytes()
    named = {word.strip(",;") for word in said.split()}
    assert {name.split("/")[0] for name in [*UNUSED, *COPIES, *LEFT_OUT, "circle"]} <= named
    assert below(stfs.mount(index) / ".as/model") == {*carried, *UNUSED}


def test_an_output_of_one_file_names_the_other_weights(stfs, index, tmp_path):
    said = stfs.run("convert", index, tmp_path / "out.safetensors").stderr
    named = {word.strip(",;") for word in said.split()}
    assert named & {*SIDECARS, *OTHERS, *COPIES, *LEFT_OUT} == {*SIDECARS, "sparse_linear.pt"}


def test_a_commit_names_the_copies_that_it_leaves_stale(stfs, index):
    mnt = stfs.mount(index)
    mnt.sh("echo text > .as/model/README.md")
    assert "copies" not in mnt.commit().output
    mnt.write("new", Tensor.of_bytes(b"new"))
    said = mnt.commit("-oaccept=sharing").output
    assert "consolidated.safetensors" in said
    assert "epoch-3.safetensors" in said
    assert "projector" not in said


def put(folder, texts):
    for name, text in texts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text if isinstance(text, str) else json.dumps(text))


def blank(names):
    return dict.fromkeys(names.split(), "{}")


PRIVATE = blank("""
    dataset/person.jpg dataset/person.txt dataset/config.json dataset/_latent_cache/a.safetensors
    10_person/a.png 10_person/a.txt 10_person/a.npz samples/step-100.png logs/config.yaml
    train.toml train.jsonl train.bin train.log training_config.json ds_config.json args.json
    all_results.json credentials.json hf_token.txt notes.md token photo.jpg __pycache__/a.pyc
    venv/lib/a.py
""")
CARD = """---
license_link: terms.html
widget:
- output:
    url: images/a cat.png
- output:
    url: >-
      images/folded.png
---
Trained on dataset/person.jpg with `train.toml`. [Site](https://example.org/photo.jpg)
![](./assets/plot.png "A plot") ![](assets/my%20logo(1).svg?raw=true) ![](<assets/b c.gif>)
<IMG SRC='/banner.jpg'> <video src=demo.mp4></video> [More](docs/more.md#top) [Code](train.py)

[paper]: paper.pdf
"""
LAYOUTS = {
    "tokenizers": blank("""
        tokenizer.json tokenizer_config.json tokenizer.model.v3 spiece.model source.spm vocab.txt
        sentencepiece.bpe.model target_vocab.json merges.txt bpe.codes dict.txt qwen.tiktoken
        tekken.json added_tokens.json special_tokens_map.json normalizer.json byte_maps.json
        prophetnet.tokenizer chat_template.jinja chat_template.json SYSTEM_PROMPT.txt
        additional_chat_templates/tools.jinja generation_config.json
    """),
    "processors": blank("""
        preprocessor_config.json processor_config.json alphabet.json language_model/attrs.json
        language_model/unigrams.txt language_model/5gram.klm dataset_statistics.json am.mvn
        speech_tokenizer/codebook.npy voices/af.pt model_head.pkl config_setfit.json config.yaml
        selected_tags.csv hf_quant_config.json quantization_map.json
    """),
    "sentence-transformers": {
        "modules.json": [{"path": ""}, {"path": "1_Pooling"}, {"path": "2_Mine"}],
        **blank("sentence_bert_config.json 1_Pooling/config.json 2_Mine/table.dat"),
    },
    "what a config names": {
        "tokenizer_config.json": {"vocab_file": "/home/a/pieces.dat", "other": "d\xe9j\xe0 vu.dat"},
        "speaker_embeddings_path.json": {"a": {"prompt": "v2/a_prompt.npy"}},
        "hyperparams.yaml": "encoder: !new:Model\n  path: campplus.onnx\n",
        **blank("pieces.dat v2/a_prompt.npy campplus.onnx"),
        "d\xe9j\xe0 vu.dat": "",
    },
    "custom code": {
        "config.json": {"auto_map": {"AutoModel": "net.Net"}, "token": "token"},
        "net.py": "from .visual import Tower\n",
        "visual.py": "open(os.path.join(here, 'fonts', 'SimSun.ttf'))\n",
        "train.py": "load('train.jsonl', 'dataset/person.jpg')\n",
        **blank("fonts/SimSun.ttf requirements.txt kernels/scan.cu"),
    },
    "the card": {
        "README.md": CARD,
        "docs/more.md": "![](../assets/deep.png) ![](near.png) [Back](../README.md)",
        "train.py": "load('train.jsonl')\n",
        **dict.fromkeys(["images/a cat.png", "assets/my logo(1).svg", "assets/b c.gif"], ""),
        **blank("""
            terms.html images/folded.png assets/plot.png banner.jpg demo.mp4 paper.pdf
            assets/deep.png docs/near.png LICENSE Notice.txt USE_POLICY.md README_zh.md
        """),
    },
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_output_gets_what_is_used_and_nothing_private(stfs, source, folder, tmp_path, layout):
    put(folder, PRIVATE | LAYOUTS[layout])
    said = stfs.run("convert", folder, "out").stderr
    assert below(tmp_path / "out") == {source.name, *LAYOUTS[layout]}
    assert {name.split("/")[0] for name in PRIVATE} <= {word.strip(",;") for word in said.split()}


def test_a_pipeline_keeps_all_of_its_components(stfs, folder, tmp_path):
    pipelines.write(folder)
    put(folder, blank("scheduler/sigmas.dat scheduler/table.onnx unet/notes.dat"))
    expected = below(folder)
    put(folder, PRIVATE)
    stfs.run("convert", folder, "out")
    assert below(tmp_path / "out") == expected


def test_modules_that_are_linked_or_empty_are_carried(stfs, source, folder, tmp_path):
    put(folder, {"modules.json": [{"path": "1_Pooling"}, {"path": "2_Normalize"}]})
    put(tmp_path, blank("base/1_Pooling/config.json"))
    (folder / "1_Pooling").symlink_to(tmp_path / "base/1_Pooling")
    (folder / "2_Normalize").mkdir()
    stfs.run("convert", folder, "out")
    assert below(tmp_path / "out") == {source.name, "modules.json", "1_Pooling/config.json"}
    assert (tmp_path / "out/2_Normalize").is_dir()


def test_what_the_user_wrote_is_meant(stfs, source, folder, tmp_path):
    put(folder, PRIVATE | {"README.md": "![](photo.jpg)"})
    mnt = stfs.mount(folder, f"output={tmp_path}/out")
    mnt.sh("""cd .as/model; echo more >> notes.md; echo new > dataset/new.dat
        echo '![](samples/step-100.png)' > README.md""")
    assert "photo.jpg" in stfs.run("status", mnt).stdout
    mnt.umount()
    written = {"README.md", "notes.md", "dataset/new.dat"}
    assert below(tmp_path / "out") == {source.name, *written, "samples/step-100.png"}


def test_the_cache_gives_all_but_copies(stfs, model, tmp_path):
    snapshot = tmp_path / "models--a--b/snapshots/main"
    put(snapshot, PRIVATE | blank("tf_model.h5 .gitattributes"))
    model.write(snapshot / "model.safetensors")
    stfs.run("convert", snapshot, "out")
    assert below(tmp_path / "out") == {"model.safetensors", *PRIVATE}


@pytest.mark.parametrize(
    ("globs", "brought"),
    [
        (["assets"], ["assets/a/logo.png"]),
        (["./assets/a/"], ["assets/a/logo.png"]),
        (["*.png", "optimizer.pt"], ["assets/a/logo.png", "optimizer.pt"]),
        (["checkpoint-*/*.json"], ["checkpoint-500/config.json"]),
        (["*/config"], None),
        ([".git"], [".git/config"]),
        (["assets", "absent"], None),
        (["circle"], None),
        (["../models/assets"], None),
    ],
)
def test_carry_brings_what_it_matches(stfs, index, tmp_path, globs, brought):
    options = [f"-ocarry={glob}" for glob in globs]
    stfs.run("convert", index, "out", *options, code=0 if brought else 2)
    usual = {*SIDECARS, *OTHERS, *shards.sample(), shards.INDEX}
    assert below(tmp_path / "out") == ({*usual, *brought} if brought else set())


@pytest.mark.parametrize(
    "script",
    [
        'stfs "$1" mnt -o output=out,carry=a,carry=b; stfs umount mnt',
        'stfs "$1" mnt -o output=out,carry=a; stfs umount mnt -o carry=b',
        'stfs "$1" mnt; stfs commit mnt -o output=out,carry=[ab]; stfs umount mnt',
        'stfs "$1" mnt -o output=out,carry=?; stfs commit mnt; stfs umount mnt -o carry=?',
        'stfs cast "$1" F64; stfs commit "$1" -o output=out,carry=?',
    ],
)
def test_every_way_to_save_takes_carry(stfs, source, folder, tmp_path, script):
    put(folder, blank("a b rest"))
    stfs.sh(f"mkdir mnt; {script}", folder)
    assert below(tmp_path / "out") == {source.name, "a", "b"}


def test_a_carried_copy_must_not_hide_the_edits(stfs, index):
    option = "-ocarry=consolidated*"
    stfs.run("convert", index, "same", option)
    assert "vLLM" in stfs.run("convert", index, "cast", "--dtype=F16", option, code=5).output
