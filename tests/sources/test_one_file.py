"""A model that is saved as one file, away from its folder."""

import json

import pytest

from support import files, merging, reference

WEIGHTS = "diffusion_pytorch_model.safetensors"
ONE_FILE, FOLDER = "-ooutput=one.safetensors", "-ooutput=out"


@pytest.fixture
def home(folder, model):
    (folder / "config.json").write_text('{"dtype": "float32", "rope": 1}')
    return model.write(folder / WEIGHTS).parent


@pytest.fixture
def adapter(folder):
    return merging.save_peft(folder, merging.pair("q", *merging.factors("q", 4, 4)), lora_alpha=16)


def embedded_alpha(path):
    return json.loads(reference.load(path).metadata["lora_adapter_metadata"])["lora_alpha"]


def test_a_folder_that_follows_gets_the_config_and_the_name(stfs, home, model, tmp_path):
    mnt = stfs.mount(home)
    for text in ("edit", "more"):
        mnt.sh(f"printf {text} 1<>step.bin")
        mnt.commit(ONE_FILE)
    mnt.umount(FOLDER)
    model.patch("step", 0, b"more")
    assert files.names(tmp_path / "out") == ["config.json", WEIGHTS]
    assert reference.load(tmp_path / "out" / WEIGHTS) == model


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("sed -i s/1/2/ .as/model/config.json", ":"),
        ("rm step.*", ":"),
        (":", "echo {} > $1/config.json"),
        ("sed -i s/1/2/ .as/model/config.json; stfs commit . -o output=$1.new", ":"),
    ],
)
def test_a_folder_is_held_if_the_old_config_may_not_fit(stfs, home, before, after):
    mnt = stfs.mount(home)
    stfs.sh(before, home, cwd=mnt.path)
    mnt.commit(ONE_FILE, "-oaccept=config")
    stfs.sh(after, home)
    mnt.commit("-ooutput=two.safetensors")
    assert "accept=config" in stfs.run("convert", mnt, "out", code=5).stderr
    assert "saved as one file" in mnt.umount(FOLDER, code=5).stderr
    mnt.umount(FOLDER, "-oaccept=config")


def test_that_hold_lasts_through_a_resume(stfs, adapter, tmp_path):
    own = f"output={tmp_path}/one.safetensors"
    mnt = stfs.mount(adapter, own)
    mnt.sh("sed -i s/16/32/ .as/model/adapter_config.json")
    mnt.commit()
    assert embedded_alpha(tmp_path / "one.safetensors") == 32
    stfs.run("cast", mnt, "F64")
    mnt.umount("--keep")
    assert "accept=config" in stfs.mount(adapter, own).umount(FOLDER, code=5).stderr


def test_the_view_of_the_file_follows_the_settings(stfs, adapter, tmp_path):
    mnt = stfs.mount(adapter, f"output={tmp_path}/one.safetensors")
    for alpha, edit in [
        (16, ":"),
        (32, "sed -i s/16/32/ adapter_config.json"),
        (64, "sed s/32/64/ adapter_config.json > new; cat new > adapter_config.json"),
        (16, "stfs discard ../.. adapter_config.json"),
    ]:
        stfs.sh(edit, cwd=mnt / ".as/model")
        assert embedded_alpha(mnt / ".as/model/one.safetensors") == alpha, edit


def test_settings_that_the_file_would_not_get_hold_its_commit(stfs, adapter, tmp_path):
    mnt = stfs.mount(adapter)
    mnt.commit(ONE_FILE)
    mnt.sh("sed -i s/16/32/ .as/model/adapter_config.json")
    for options in ([], ["-ooutput=two.safetensors"]):
        assert "__metadata__.json" in mnt.commit(*options, code=5).stderr
    mnt.sh("stfs discard . .as/model/adapter_config.json; sed -i s/16/32/g __metadata__.json")
    mnt.umount()
    assert embedded_alpha(tmp_path / "one.safetensors") == 32


def test_the_config_of_a_cast_is_not_missed(stfs, home, tmp_path):
    assert "now says" in stfs.run("cast", home, "F64").stderr
    assert "warning" not in stfs.run("commit", home, ONE_FILE).stderr
    assert reference.load(tmp_path / "one.safetensors")["embed.weight"].dtype == "F64"
    assert not files.unsaved_of(tmp_path / "one.safetensors").exists()
