"""The limits that keep a small header from becoming a huge directory."""

from support import files
from support.models import Model, Tensor

EMPTY = Tensor.of_bytes(b"")


def test_ties_among_very_many_keys_show_no_links_and_are_kept(stfs, folder):
    model = Model({"w": EMPTY, "gone": EMPTY}, {f"t{number}": "w" for number in range(100_001)})
    source = model.write(folder / "m.safetensors")
    mnt = stfs.mount(source)
    mnt.sh("rm gone.*")
    assert files.names(mnt) == ["__metadata__.json", "w.bin", "w.json"]
    mnt.umount()
    assert stfs.mount(source, "ro").read().metadata == model.metadata


def test_tree_of_too_many_folders_is_refused(stfs, folder):
    model = Model({f"{number}{'.a' * 100}": EMPTY for number in range(5001)})
    refusal = stfs.refusal(model.write(folder / "m.safetensors"), "tree")
    assert "leave out -o tree" in refusal.message
