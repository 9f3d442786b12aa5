"""An untied tensor gets the dtype and shape of the one that it was tied to, however it was tied."""

import pytest

from support import reference
from support.models import Model, Tensor


@pytest.fixture
def model():
    """The two have one size, so only the rule tells their shapes apart."""
    tensors = {"a": Tensor.random("F32", [2, 3]), "other": Tensor.random("F16", [6, 2])}
    return Model(tensors, {"format": "pt", "tied": "other"})


@pytest.mark.parametrize(
    "untie",
    [
        "cp --remove-destination a.bin $n.bin",
        "rm $n.bin; cat a.bin > $n.bin",
        "cp a.bin t; mv t $n.bin",
        "cp --backup a.bin $n.bin; rm $n.bin~",
    ],
)
@pytest.mark.parametrize(
    ("name", "tie"),
    [
        ("new", "ln -s a.bin new.bin"),
        ("new", "echo >> a.json; ln -s a.bin new.bin"),
        ("other", "rm tied.*; ln -sf a.bin other.bin"),
        ("tied", "ln -sf a.bin tied.bin"),
    ],
)
def test_untied_tensor_is_a_copy(mnt, model, source, name, tie, untie):
    mnt.sh(f"n={name}; {tie}; {untie}")
    mnt.umount("-oaccept=all")
    saved = reference.load(source)
    assert saved[name] == model["a"]
    assert name not in saved.metadata


def test_later_file_of_that_name_is_a_new_tensor(mnt):
    mnt.sh("ln -s a.bin new.bin; rm new.bin; rm tied.*; cat a.bin > new.bin")
    assert "needs new.json" in "".join(mnt.problems())


def test_typed_tie_never_replaces_a_tensor_that_moves_to_its_name(stfs, folder):
    model = Model({name: Tensor.random("F32", [3], seed=name) for name in ("a.b", "a.w")})
    source = model.write(folder / "model.safetensors")
    mnt = stfs.mount(source, "tree")
    mnt.sh("""echo '{"h.w": "a.b"}' > __metadata__.json; mv a h""")
    mnt.umount()
    assert reference.load(source).tensors == {"h.b": model["a.b"], "h.w": model["a.w"]}
