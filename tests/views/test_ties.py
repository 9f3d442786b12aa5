"""Ties under .as/, and casts of tensors that were untied."""

import numpy as np
import pytest
from views import arrays

from support import reference
from support.models import Model


@pytest.fixture
def model():
    return Model({"embed": arrays.tensor("F32", [1, 2, 3])}, {"head": "embed"})


def test_writing_through_a_tie_changes_the_shared_tensor(mnt, source, model):
    np.save(mnt / ".as/npy/head.npy", np.zeros(3))
    mnt.umount()
    model["embed"] = arrays.tensor("F32", [0, 0, 0])
    assert reference.load(source) == model


@pytest.mark.parametrize(
    "command",
    [
        "echo 7 2 3 >t; cp --remove-destination t head.txt; rm t",
        "echo 7 2 3 >t; mv t head.txt",
        "sed -i s/1.0/7.0/ head.txt",
    ],
)
def test_replacing_the_view_of_a_tie_unties_it(stfs, mnt, source, model, command):
    mnt.sh(f"cd .as/txt; {command}")
    mnt.crash()
    stfs.run("commit", source)
    assert reference.load(source).tensors == model.tensors | {
        "head": arrays.tensor("F32", [7, 2, 3])
    }
    assert not reference.load(source).metadata


@pytest.mark.parametrize(
    "copy_back", ['cp -a "$1"/. .as/npy', 'tar -C "$1" -c . | tar -C .as/npy -x']
)
def test_a_saved_view_folder_can_be_copied_back(stfs, mnt, source, model, tmp_path, copy_back):
    script = f'cp -r .as/npy "$1"; echo 0 0 0 >.as/txt/embed.txt; {copy_back}'
    assert stfs.sh(script, tmp_path / "saved", cwd=mnt.path).stderr == ""
    mnt.umount()
    assert reference.load(source) == model


def test_no_new_tie_is_made_among_the_views(mnt):
    with pytest.raises(PermissionError):
        (mnt / ".as/npy/other.npy").symlink_to("embed.npy")


@pytest.mark.parametrize("untie", ["cp --remove-destination embed.bin", "cp embed.bin t; mv t"])
def test_an_untied_tensor_has_a_dtype_of_its_own(stfs, mnt, source, model, untie):
    mnt.sh(f"{untie} head.bin")
    stfs.run("cast", mnt, "bf16", "embed")
    mnt.crash()
    stfs.run("commit", source)
    assert reference.load(source).tensors == {
        "embed": arrays.tensor("BF16", [1, 2, 3]),
        "head": model["embed"],
    }


def test_untying_a_second_time_takes_the_dtype_of_that_time(stfs, mnt, source):
    untie = "cp --remove-destination embed.bin head.bin"
    mnt.sh(f"{untie}; cat head.json; ln -sf embed.bin head.bin; test -L head.json")
    stfs.run("cast", mnt, "bf16")
    mnt.sh(untie)
    mnt.crash()
    stfs.run("commit", source)
    assert reference.load(source)["head"] == arrays.tensor("BF16", [1, 2, 3])


def test_discard_does_not_reinterpret_a_tensor_that_shares_its_json(stfs, mnt):
    mnt.sh("sed -i s/F32/I32/ embed.json; cp --remove-destination embed.bin head.bin")
    assert "head.json" in stfs.run("discard", mnt, "embed", code=5).output
    assert mnt.read()["head"].dtype == "I32"


def test_cast_does_not_reinterpret_a_tensor_that_shares_its_json(stfs, mnt, source, model):
    mnt.sh("cp embed.bin x.bin; ln -s embed.json x.json")
    assert "x.json" in stfs.run("cast", mnt, "bf16", "embed", code=5).output
    mnt.umount()
    assert reference.load(source)["x"] == model["embed"]
