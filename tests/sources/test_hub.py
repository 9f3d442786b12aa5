"""Models named by hf:ORG/NAME, or by their folder in the Hugging Face cache."""

import json

import pytest

from support import files, reference
from support.models import Model, Tensor

MAIN, OLDER = "a1" * 20, "b2" * 20
VARIABLES = ["HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_HOME", "XDG_CACHE_HOME"]


def cache_model(cache, revision, ref, model):
    repository = cache / "models--someone--tiny"
    snapshot = repository / "snapshots" / revision
    for folder in (snapshot, repository / "blobs", (repository / "refs" / ref).parent):
        folder.mkdir(parents=True, exist_ok=True)
    model.write(repository / "blobs" / revision)
    (snapshot / "model.safetensors").symlink_to(f"../../blobs/{revision}")
    (snapshot / "config.json").write_text("{}")
    (repository / "refs" / ref).write_text(revision)
    return repository


@pytest.fixture(autouse=True)
def home(stfs, tmp_path):
    for name in VARIABLES:
        stfs.environment.pop(name, None)
    stfs.environment["HOME"] = str(tmp_path)
    return tmp_path


@pytest.fixture
def repository(home, model):
    cache = home / ".cache/huggingface/hub"
    cache_model(cache, OLDER, "refs/pr/1", Model({"old": Tensor.random("F32", [1])}))
    return cache_model(cache, MAIN, "main", model)


def opened(stfs, name):
    return json.loads(stfs.run("check", "--json", name).stdout)["path"]


@pytest.mark.parametrize(
    ("name", "revision"),
    [
        ("hf:someone/tiny", MAIN),
        ("hf://someone/tiny/", MAIN),
        ("hf:someone/tiny@main", MAIN),
        ("hf:someone/tiny@refs/pr/1", OLDER),
        (f"hf:someone/tiny@{OLDER}", OLDER),
        (f"hf:someone/tiny@{OLDER[:7]}", OLDER),
        (".cache/huggingface/hub/models--someone--tiny/", MAIN),
    ],
)
def test_a_name_leads_to_its_snapshot(stfs, repository, name, revision):
    assert opened(stfs, name) == str(repository / "snapshots" / revision / "model.safetensors")


def test_each_variable_overrules_the_later_ones(stfs, repository, home, model):
    values = ["$HOME/a", "${HOME}/b", "~/c", str(home / "d")]
    caches = ["a", "b", "c/hub", "d/huggingface/hub"]
    for name, value, cache in reversed(list(zip(VARIABLES, values, caches, strict=True))):
        stfs.environment[name] = value
        expected = cache_model(home / cache, MAIN, "main", model)
        assert opened(stfs, "hf:someone/tiny").startswith(str(expected))


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("hf:someone/else", "`hf download someone/else`"),
        ("hf:someone/tiny@v2", "`hf download someone/tiny --revision v2`"),
        ("hf:", "hf:ORG/NAME"),
        ("hf:someone/tiny@", "hf:ORG/NAME"),
        ("hf:someone/tiny@../../x", "hf:ORG/NAME"),
        ("hf:a/b/c", "hf:ORG/NAME"),
    ],
)
def test_what_is_not_there_names_the_next_step(stfs, repository, name, advice):
    assert advice in stfs.run("check", name, code=3).output


def test_a_snapshot_with_only_its_config(stfs, repository):
    (repository / "snapshots" / MAIN / "model.safetensors").unlink()
    assert "`hf download someone/tiny`" in stfs.refusal("hf:someone/tiny").message


def test_a_file_of_that_name_wins(stfs, home, model):
    assert opened(stfs, model.write(home / "hf:x").name) == str(home / "hf:x")


def test_every_command_takes_the_name(stfs, repository, home, model):
    name = "hf:someone/tiny"
    assert "read-only" in stfs.mount(name).log
    mnt = stfs.mount(name, f"output={home}/mine")
    mnt.sh("rm step.*")
    mnt.crash()
    assert "step" in stfs.run("status", name, "-o", "output=mine", code=5).stdout
    stfs.run("commit", name, "-o", "output=mine")
    stfs.run("convert", name, "copy")
    stfs.run("diff", name, "copy")
    stfs.run("unpack", name, "plain")
    del model["step"]
    assert reference.load(home / "mine/model.safetensors") == model
    assert files.names(home / "mine") == ["config.json", "model.safetensors"]


@pytest.mark.parametrize(
    "output",
    [
        f"models--someone--tiny/snapshots/{MAIN}/model.fp16.safetensors",
        f"models--someone--tiny/snapshots/{MAIN}/mine",
        "models--someone--tiny/snapshots/new",
        "models--someone--tiny/snapshots/empty",
        "models--someone--tiny/blobs/mine.safetensors",
        "models--someone--tiny/mine",
        "models--someone--new",
        "mine",
    ],
)
def test_no_output_goes_into_the_cache(stfs, repository, home, source, mnt, output):
    (repository / "snapshots/empty").mkdir()
    (home / "link").symlink_to(repository.parent)
    before = sorted(repository.parent.rglob("*"))
    path = f"link/{output}"
    for call in (
        ["convert", source, path],
        ["pack", mnt, path],
        ["unpack", source, path],
        ["commit", mnt, f"-ooutput={path}"],
        ["umount", mnt, f"-ooutput={path}"],
        ["hf:someone/tiny", stfs.mountpoint(), f"-ooutput={path}"],
    ):
        assert "Hugging Face cache" in stfs.run(*call, code=2).output
    assert sorted(repository.parent.rglob("*")) == before


def test_any_cache_counts_but_a_folder_with_other_work_is_none(stfs, home, source, model):
    repository = cache_model(home, MAIN, "main", model)
    stfs.run("convert", source, repository / "snapshots/new", code=2)
    stfs.environment["HF_HUB_CACHE"] = str(home)
    stfs.run("convert", source, "models--someone--new", code=2)
    stfs.run("convert", source, "mine")
