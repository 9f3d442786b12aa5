"""The config, the tokenizer and the rest of a model's folder, edited in .as/model."""

import json
import os
import shutil
import stat

import pytest

from support import files, history, reference, shards
from support.models import Model, Tensor

CONFIG = '{\n  "num_hidden_layers": 3,\n  "vocab_size": 4,\n  "dtype": "float32"\n}\n'
ORIGINAL = {"config.json": CONFIG, "README.md": "hello\n", "extra/notes.txt": "deep\n"}
NO_FILES = {"added": [], "removed": [], "modified": []}


def zeros(*shape):
    return Tensor("F32", list(shape), bytes(4 * shape[0] * shape[1]))


@pytest.fixture
def model():
    layers = {f"model.layers.{number}.weight": zeros(2, 2) for number in range(3)}
    return Model({"model.embed_tokens.weight": zeros(4, 2), **layers}, {"format": "pt"})


@pytest.fixture
def home(source):
    for name, text in ORIGINAL.items():
        (source.parent / name).parent.mkdir(exist_ok=True)
        (source.parent / name).write_text(text)
    return source.parent


@pytest.fixture
def mnt(stfs, home):
    return stfs.mount(home)


def companions(folder):
    found = (path for path in folder.rglob("*") if path.is_file())
    texts = {str(path.relative_to(folder)): path for path in found}
    return {name: path.read_text() for name, path in texts.items() if ".safetensors" not in name}


def warnings(mnt):
    return [f"{warning['path']}: {warning['message']}" for warning in mnt.status()["warnings"]]


VIM = "vim -es -u NONE -i NONE --cmd 'set {}' -c 's/hello/bye/' -c wq README.md"
SCRIPTS = [
    "echo new > new.txt",
    "echo more >> README.md",
    "echo other > README.md",
    "truncate -s 2 README.md",
    "printf J | dd of=README.md conv=notrunc status=none",
    "sed -i s/3/2/ config.json",
    "rm README.md",
    "rm README.md; echo again > README.md",
    "mv README.md NOTES.md",
    "mv README.md extra/notes.txt",
    "mv README.md t; mv extra/notes.txt README.md; mv t extra/notes.txt",
    "mkdir -p a/b; echo x > a/b/tokenizer.model",
    "rm -r extra",
    "rm -r extra; mkdir extra; echo x > extra/other.txt",
    "echo x > extra/new.txt; mv extra moved",
    "cp -r extra copy; mv copy extra/inner",
    "echo x > 'sp ace%é'",
    pytest.param(VIM.format("nocp backupcopy=no"), id="vim by rename"),
    pytest.param(VIM.format("nocp backupcopy=yes"), id="vim in place"),
]


@pytest.mark.parametrize("script", SCRIPTS)
def test_edits_act_as_in_an_ordinary_folder(stfs, home, model, tmp_path, script):
    if script.startswith("vim") and not shutil.which("vim"):
        pytest.skip("needs vim")
    plain = shutil.copytree(home, tmp_path / "plain")
    stfs.sh(script, cwd=plain)
    expected = companions(plain)
    weights = files.identity(home / "model.safetensors")

    mnt = stfs.mount(home)
    mnt.sh(f"cd .as/model; {script}")
    assert companions(mnt / ".as/model") == expected
    assert mnt.status()["files"] == {
        "added": sorted(expected.keys() - ORIGINAL.keys()),
        "removed": sorted(ORIGINAL.keys() - expected.keys()),
        "modified": sorted(n for n in ORIGINAL if expected.get(n, ORIGINAL[n]) != ORIGINAL[n]),
    }
    count = len(history.steps(mnt))
    stfs.run("undo", mnt, "--to", "0")
    assert companions(mnt / ".as/model") == ORIGINAL
    stfs.run("redo", mnt, str(count))

    mnt.crash()
    assert companions(home) == ORIGINAL
    mnt = stfs.mount(home)
    mnt.commit(*["-oaccept=config"] * ("config.json" in script))
    assert mnt.status()["files"] == NO_FILES
    assert companions(mnt / ".as/model") == expected
    mnt.umount()
    assert companions(home) == expected
    assert files.names(home) == files.names(plain)
    assert files.identity(home / "model.safetensors") == weights


def test_an_output_gets_the_edits_and_the_source_does_not(stfs, home, model, tmp_path):
    mnt = stfs.mount(home, f"output={tmp_path}/out")
    mnt.sh("cd .as/model; rm -r extra; mkdir new; mv README.md new")
    mnt.commit()
    mnt.sh("echo more >> .as/model/new/README.md")
    mnt.umount()

    assert companions(home) == ORIGINAL
    assert companions(tmp_path / "out") == {"config.json": CONFIG, "new/README.md": "hello\nmore\n"}
    assert reference.load(tmp_path / "out/model.safetensors") == model


def test_an_output_of_one_file_keeps_the_edits_beside_it(stfs, home, tmp_path):
    output = tmp_path / "out.safetensors"
    mnt = stfs.mount(home, f"output={output}")
    for text in ("first", "second"):
        mnt.sh(f"echo {text} > .as/model/README.md")
        assert "one file" in stfs.run("status", mnt).stdout
        assert ".unsaved" in mnt.commit().output

    assert companions(home) == ORIGINAL
    kept = (files.unsaved_of(output) / ".as/model").iterdir()
    assert sorted(path.read_text() for path in kept) == ["first\n", "second\n"]


def test_the_same_bytes_are_no_edit(mnt, home):
    before = files.identity(home / "config.json")
    mnt.sh("cd .as/model; sed -i s/absent/x/ config.json; touch README.md")
    assert mnt.status()["files"] == NO_FILES
    mnt.umount()
    assert files.identity(home / "config.json") == before


def test_a_step_names_its_file(mnt):
    mnt.sh("sed -i s/3/2/ .as/model/config.json; rm .as/model/README.md")
    assert [step["summary"] for step in history.log(mnt.stfs, mnt)["steps"]] == [
        "wrote .as/model/config.json",
        "removed .as/model/README.md",
    ]


def test_discard_takes_their_paths(stfs, mnt):
    mnt.sh("rm model.layers.2.*; cd .as/model; rm -r extra README.md; echo x > new")
    stfs.run("discard", mnt, "*")
    stfs.run("discard", mnt, mnt / ".as/model/extra", ".as/model/n*")
    assert mnt.status()["files"] == {**NO_FILES, "removed": ["README.md"]}
    assert "no edited file" in stfs.run("discard", mnt, ".as/model/absent", code=2).output
    assert "README.md" in stfs.run("discard", mnt).stdout
    assert companions(mnt / ".as/model") == ORIGINAL


@pytest.mark.parametrize("name", ["model.safetensors", "pytorch_model.bin", shards.INDEX])
def test_weights_are_not_written_there(mnt, name):
    view = mnt / ".as/model"
    for attempt in (
        lambda: (view / name).write_bytes(b""),
        lambda: (view / "README.md").rename(view / name),
    ):
        with pytest.raises(OSError, match="Read-only"):
            attempt()
    assert history.steps(mnt) == []


def test_a_config_in_the_root_is_pointed_to_its_place(mnt, home):
    mnt.sh("echo {} > config.json")
    (problem,) = mnt.problems()
    assert ".as/model/" in problem
    mnt.sh("mv config.json .as/model/")
    mnt.umount()
    assert (home / "config.json").read_text() == "{}\n"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b'{"a": 1,\n}', "trailing comma before '}' at line 2"),
        (b"", "the text ends"),
        (b"\xef\xbb\xbf{}", "byte order mark"),
        ("{}".encode("utf-16"), "UTF-16"),
        (b'{"a": 1 // one\n}', "comment"),
        (b'{"a": True}', "expected a value"),
    ],
)
def test_bad_json_blocks_the_commit(mnt, home, text, cause):
    (mnt / ".as/model/config.json").write_bytes(text)
    (problem,) = mnt.problems()
    assert problem.startswith(".as/model/config.json")
    assert cause in problem
    mnt.commit(code=5)
    assert companions(home) == ORIGINAL


def test_pythons_json_is_good_json(mnt):
    text = json.dumps({"limit": [float("-inf"), float("nan")], "NaN\\": 'Infinity"'}, indent=1)
    (mnt / ".as/model/config.json").write_bytes(text.replace("\n", "\r\n").encode())
    assert mnt.problems() == []


def test_attributes_symlinks_and_backups_are_kept(stfs, home, tmp_path):
    (home / "config.json").chmod(0o640)
    (home / "README.md").rename(tmp_path / "real.md")
    (home / "README.md").symlink_to(tmp_path / "real.md")
    mnt = stfs.mount(home, "backup", "accept=config+sharing")
    mnt.sh("cd .as/model; sed -i s/3/2/ config.json; sed -i s/h/j/ README.md; rm extra/*")
    mnt.umount()

    assert stat.S_IMODE((home / "config.json").stat().st_mode) == 0o640
    assert (home / "README.md").is_symlink()
    assert (tmp_path / "real.md").read_text() == "jello\n"
    assert (home / "config.json.bak").read_text() == CONFIG
    assert (home / "extra/notes.txt.bak").read_text() == "deep\n"


@pytest.mark.parametrize("real", ["blob", "v2.safetensors", "best/v2.safetensors", "extra/blob"])
def test_the_file_behind_linked_weights_is_no_companion(stfs, home, source, model, real):
    (home / real).parent.mkdir(exist_ok=True)
    source.rename(home / real)
    source.symlink_to(real)
    (home / "latest").symlink_to(source.name)
    mnt = stfs.mount(home)
    assert not (mnt / ".as/model" / real).exists()
    assert not (mnt / ".as/model/latest").exists()
    mnt.sh("rm -rf .as/model/{blob,best,extra} model.layers.2.*")

    assert "other copies" not in mnt.umount("-oaccept=config").output
    assert set(reference.load(source).tensors) == set(model.tensors) - {"model.layers.2.weight"}


def test_a_file_that_another_links_to_is_not_removed_alone(stfs, home):
    (home / "link.md").symlink_to("README.md")
    mnt = stfs.mount(home)
    mnt.sh("cd .as/model; mv README.md link.md")
    assert "link.md is a symlink to it" in mnt.commit(code=5).output
    assert (home / "link.md").read_text() == "hello\n"

    mnt.sh("cd .as/model; mv link.md NOTES.md")
    mnt.umount()
    assert (home / "NOTES.md").read_text() == "hello\n"
    assert not (home / "link.md").is_symlink()


def test_a_config_whose_dtype_no_tensor_has_is_named(stfs, mnt):
    stfs.run("cast", mnt, "F16", "model.layers.*")
    assert not warnings(mnt)
    stfs.run("cast", mnt, "F16", "model.embed*")
    assert "says float32, which no tensor is" in stfs.run("status", mnt).stdout
    assert not warnings(mnt)
    stfs.run("cast", mnt, "BF16")
    assert not warnings(mnt)
    stfs.run("discard", mnt, "model.*")
    assert "says bfloat16, which no tensor is" in mnt.umount(code=5).output


def test_an_output_says_when_the_folder_has_gone(stfs, model, tmp_path):
    (tmp_path / "first").mkdir()
    model.write(tmp_path / "first/model.safetensors")
    (tmp_path / "first/config.json").write_text(CONFIG)
    mnt = stfs.mount(tmp_path / "first", f"output={tmp_path}/out")
    assert not warnings(mnt)
    (tmp_path / "first").rename(tmp_path / "second")
    assert "check that it has the right ones" in mnt.umount(code=5).output
    mnt.umount("-oaccept=config")
    assert reference.load(tmp_path / "out/model.safetensors").tensors == model.tensors


def test_an_edit_that_leaves_the_folder_by_a_symlink_is_named(stfs, home, tmp_path_factory):
    shared = tmp_path_factory.mktemp("base") / "config.json"
    (home / "config.json").rename(shared)
    (home / "config.json").symlink_to(shared)
    mnt = stfs.mount(home)
    stfs.run("cast", mnt, "F16")
    assert f"the edit is saved in {shared}" in mnt.umount(code=5).output


@pytest.mark.parametrize("name", ["README.md", "new.txt"])
def test_an_outside_change_is_never_overwritten(stfs, mnt, home, name):
    (mnt / ".as/model" / name).write_text("mine\n")
    times = os.stat(home / "README.md")
    (home / name).write_text("HELLO\n")
    os.utime(home / name, ns=(times.st_atime_ns, times.st_mtime_ns))

    assert "will not overwrite" in mnt.commit(code=5).output
    stfs.run("discard", mnt, f".as/model/{name}")
    assert (mnt / ".as/model" / name).read_text() == "HELLO\n"


def test_a_file_of_the_cache_is_never_rewritten(stfs, home, tmp_path):
    blob = tmp_path / "models--a--b/blobs" / ("0" * 40)
    blob.parent.mkdir(parents=True)
    (home / "config.json").rename(blob)
    (home / "config.json").symlink_to(blob)
    mnt = stfs.mount(home)
    assert "stays as it is" in stfs.run("cast", mnt, "F16").output
    mnt.sh("sed -i s/3/2/ .as/model/config.json")
    assert "Hugging Face cache" in mnt.commit(code=5).output
    assert blob.read_text() == CONFIG


def test_inplace_gives_way_to_the_switch(stfs, home):
    mnt = stfs.mount(home, "inplace")
    mnt.sh("echo x > .as/model/README.md; printf a 1<> model.layers.0.weight.bin")
    assert "README.md changes too" in mnt.umount().output
    assert (home / "README.md").read_text() == "x\n"


def test_the_config_follows_a_cast(stfs, home):
    text = (
        '{"torch_dtype" :"%s", "limit": Infinity, "note": "float32",\r\n'
        '"text_config": {"dtype": "torch.%s"}, "vision_config": {"dtype": null},'
        '"quantization_config": {"dtype": "float32"}}'
    )
    (home / "config.json").write_bytes((text % ("float32", "float32")).encode())
    mnt = stfs.mount(home)
    for arguments in (["F16", "*.0.*"], ["F16", "-n"], ["F8_E4M3"]):
        stfs.run("cast", mnt, *arguments)
        assert mnt.status()["files"] == NO_FILES
    stfs.run("discard", mnt)

    stfs.run("cast", mnt, "F16")
    stfs.run("cast", mnt, "BF16")
    stfs.run("undo", mnt)
    mnt.crash()
    stfs.run("commit", home)
    assert (home / "config.json").read_bytes().decode() == text % ("float16", "float16")


def test_convert_writes_the_new_dtype(stfs, home, tmp_path):
    stfs.run("convert", home, tmp_path / "out", "--dtype", "BF16")
    assert (tmp_path / "out/config.json").read_text() == CONFIG.replace("float32", "bfloat16")


def test_the_config_beside_an_adapter_stays(stfs, home, model):
    mnt = stfs.mount(model.write(home / "adapter_model.safetensors"))
    stfs.run("cast", mnt, "F16")
    assert mnt.status()["files"] == NO_FILES


def test_layers_that_no_longer_fit_are_warned_of(mnt):
    mnt.sh("rm model.layers.1.*")
    gap, count = warnings(mnt)
    assert gap.startswith("model.layers.1: this layer is missing")
    assert "num_hidden_layers is 3, but model.layers.* has 2 layers" in count
    mnt.sh("for e in bin json; do mv model.layers.{2,1}.weight.$e; done")
    assert warnings(mnt) == [count]
    mnt.sh("sed -i s/3,/2,/ .as/model/config.json")
    assert warnings(mnt) == []


def test_a_vocabulary_that_no_longer_fits_is_warned_of(mnt):
    mnt.sh("sed -i s/4,/5,/ .as/model/config.json")
    assert "vocab_size is 5, but model.embed_tokens.weight has 4 rows" in warnings(mnt)[0]
    mnt.write("model.embed_tokens.weight", zeros(5, 2))
    assert warnings(mnt) == []
    mnt.write("model.embed_tokens.weight", zeros(6, 2))
    assert "has 6 rows" in mnt.umount(code=5).output


def test_what_never_fitted_is_not_warned_of(stfs, home):
    (home / "config.json").write_text('{"num_hidden_layers": 7, "vocab_size": 9}')
    mnt = stfs.mount(home)
    mnt.sh("rm model.layers.2.*")
    mnt.write("model.embed_tokens.weight", zeros(5, 2))
    assert warnings(mnt) == []


@pytest.mark.parametrize("way_back", ["stfs undo .", "mkdir $F; echo deep > $F/notes.txt"])
def test_a_removed_folder_comes_back_although_it_is_in_use(mnt, way_back):
    with (mnt / ".as/model/extra/notes.txt").open():
        mnt.sh(f"F=.as/model/extra; rm -r $F; {way_back}")
        assert companions(mnt / ".as/model") == ORIGINAL


def planned_at(mnt):
    """The list of tensors has the time at which the weights were last planned."""
    return (mnt / ".as/tensors.jsonl").stat().st_mtime_ns


@pytest.mark.parametrize("options", [[], ["tree"], ["output={}/out,shard_size=32"]])
def test_edits_of_companions_do_not_plan_the_weights_again(stfs, home, tmp_path, options):
    mnt = stfs.mount(home, *(option.format(tmp_path) for option in options))
    before = planned_at(mnt)
    for edit in (
        "echo new > notes.txt; echo more >> notes.txt; mv notes.txt NOTES; ls -l",
        "mkdir code; echo pass > code/a.py; mv code tools; rm -r tools",
        "echo >> config.json; sed -i s/float32/bfloat16/ config.json; grep bfloat16 config.json",
        "rm README.md; mv extra more",
    ):
        stfs.sh(edit, cwd=mnt / ".as/model")
        assert planned_at(mnt) == before, edit
    stfs.run("cast", mnt, "f16")
    assert planned_at(mnt) != before


def test_the_weights_follow_a_companion_that_describes_a_tensor(stfs, mnt):
    spec = mnt / ".as/model/spec.txt"
    spec.write_text('{"dtype": "F32", "shape": [2, 2]}')
    stfs.sh("ln -sf .as/model/spec.txt model.layers.0.weight.json", cwd=mnt)
    assert "[1, 4]" not in (mnt / ".as/tensors.jsonl").read_text()
    spec.write_text('{"dtype": "F32", "shape": [1, 4]}')
    assert "[1, 4]" in (mnt / ".as/tensors.jsonl").read_text()
