"""The GLOBs and `--depth` of `stfs diff`, and its notices of configs and tokenizers."""

import json

import pytest
from listing.reading import floats, layered, lines, table

from support import pipelines

CONFIG = {"eps": 1e-5, "rope": {"theta": 10000, "kinds": ["a", "b"]}, "transformers_version": "4"}
TOKENIZER = {"added_tokens": [], "model": {"vocab": {"a": 0, "é": 1, "aé": 2}, "merges": ["a é"]}}


def write(folder, model, **files):
    folder.mkdir()
    model.write(folder / "model.safetensors")
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return folder


@pytest.fixture
def old(folder):
    return write(folder / "old", layered(12), config=CONFIG, tokenizer=TOKENIZER)


@pytest.fixture(params=["source", "mount"])
def new(request, stfs, folder):
    model = layered(12)
    model.tensors["model.layers.2.norm.weight"] = floats([0, 0, 0, 0])
    model.tensors["model.layers.10.norm.weight"] = floats([9, 9, 9, 9])
    model.tensors["model.layers.10.extra"] = floats([1])
    model.metadata = {"note": "new"}
    path = write(folder / "new", model, config=CONFIG, tokenizer=TOKENIZER)
    return stfs.mount(path).path if request.param == "mount" else path


def test_globs_choose_what_is_compared(stfs, old, new):
    def labels(*arguments, code=1):
        shown = stfs.run("diff", old, new, *arguments, code=code).stdout
        return [" ".join(line.split()[:2]) for line in lines(shown)[:-1]]

    assert labels("*.2.*") == ["changed model.layers.2.norm.weight:"]
    assert labels("*extra", "note") == ["added model.layers.10.extra", "metadata note:"]
    assert labels("--except", "*.layers.*") == ["metadata note:"]
    assert labels("*.mlp.*", code=0) == []
    assert '"absent"' in stfs.run("diff", old, new, "absent", code=2).stderr
    if new.name != "new":
        assert labels(new / "model.layers.2.norm.weight.bin") == labels("*.2.*")


def test_depth_sums_by_the_start_of_the_name(stfs, old, new):
    def run(*flags):
        return stfs.run("diff", old, new, "model.*", "--depth", "3", *flags, code=1).stdout

    assert [row[:3] for row in table(run())[:-1]] == [
        ["model.layers.2", "1", "0"],
        ["model.layers.10", "1", "1"],
    ]
    assert table(run())[0][4] == "1"
    report = json.loads(run("--json", "--sort"))
    assert [group["name"] for group in report["groups"]] == ["model.layers.10", "model.layers.2"]
    assert report["groups"][0]["relative_l2"] == report["changed"][0]["relative_l2"]
    stfs.run("diff", old, new, "--depth", "0", code=2)


def notices(stfs, *arguments):
    done = stfs.run("diff", *arguments)
    assert done.stdout == ""
    return [line.removeprefix("stfs: ") for line in done.stderr.splitlines()]


def test_spelling_is_no_difference(stfs, old, folder):
    tokenizer = {**TOKENIZER, "model": {**TOKENIZER["model"], "merges": [["a", "é"]]}}
    new = write(folder / "new", layered(12))
    (new / "tokenizer.json").write_text(json.dumps(tokenizer, ensure_ascii=False, indent=1))
    (new / "config.json").write_bytes(
        b'\xef\xbb\xbf{"rope": {"kinds": ["a","b"], "theta": 1e4},\r\n"eps": 0.00001, "pad": null}'
    )
    assert notices(stfs, old, new) == []
    assert notices(stfs, old, layered(12).write(folder / "bare.safetensors")) == []


def test_the_staged_settings_and_tokens_of_a_mount(stfs, old):
    mnt = stfs.mount(old)
    assert notices(stfs, old, mnt) == []
    files = mnt / ".as/model"
    config = {"pad": 0, "eps": 1e-6, "rope": {"theta": 10000, "kinds": ["a", "\x1b"]}}
    model = {"vocab": {"é": 0, "a": 1, "aé": 2}, "merges": ["a é"]}
    (files / "config.json").write_text(json.dumps(config))
    (files / "tokenizer.json").write_text(
        json.dumps({"added_tokens": [{"id": 3, "content": "<s>"}], "model": model})
    )
    (files / "chat_template.jinja").write_text("{{ text }}")
    assert notices(stfs, old, mnt) == [
        "config.json: eps: 1e-05 -> 1e-06",
        'config.json: rope.kinds[1]: "b" -> "\\u001b"',
        "config.json: pad: (none) -> 0",
        "tokenizer.json: 3 tokens -> 4",
        'tokenizer.json: 2 ids stand for another token, such as 0: "a" -> "é"',
        f"only {mnt.path} has chat_template.jinja",
    ]
    assert notices(stfs, mnt, old)[0] == "config.json: eps: 1e-06 -> 1e-05"
    assert notices(stfs, old, mnt, "embed.*") == []
    mnt.umount("--discard")


def test_a_broken_file_is_named(stfs, old, folder):
    new = write(folder / "new", layered(12), config=CONFIG)
    (new / "tokenizer.json").write_text("{")
    (notice,) = notices(stfs, old, new)
    assert notice.startswith("tokenizer.json was not compared")


def test_the_configs_of_a_pipelines_components(stfs, folder):
    old, new = (pipelines.write(folder / name) for name in "ab")
    config = new / "vae/config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"scaling_factor": 2}))
    assert notices(stfs, old, new) == ["vae/config.json: scaling_factor: (none) -> 2"]
