"""Files from other writers, and corner cases, from the folder that STFS_CORPUS names."""

import shutil

import pytest

from support import corpus, files, reference
from support.driver import MountRefusedError
from support.models import Tensor

# Valid spellings that stfs may refuse, with a word that the refusal must contain.
EXOTIC = {
    "dtype_object": "dtype",
    "dup_first_bad_offsets": "duplicate",
    "dup_lastwins": "duplicate",
    "entry_array": "array",
    "meta_dupkey": "duplicate",
    "meta_nul": "NUL",
    "name_nul": "NUL",
    "zero_first_huge": "dimension",
    "zero_u64max": "dimension",
}
# Valid spellings that stfs rewrites only when it is asked to.
NEED_REPAIR = {"dup_same"}


def assert_shown_and_rewritten(mnt, source):
    expected = reference.load(source)
    assert mnt.read() == expected
    expected["added"] = Tensor.of_bytes(b"odd")
    mnt.write("added", expected["added"])
    mnt.umount()
    assert reference.load(source) == expected


@pytest.mark.parametrize("original", corpus.files("real"))
def test_real_file(stfs, folder, original):
    source = shutil.copyfile(original, folder / "m.safetensors")
    assert_shown_and_rewritten(stfs.mount(source), source)


@pytest.mark.parametrize("original", corpus.files("edge"))
def test_edge_file(stfs, folder, original):
    source = shutil.copyfile(original, folder / "m.safetensors")
    valid, untouched = reference.accepts(source), files.identity(source)
    options = ["repair"] if original.stem in NEED_REPAIR else []
    try:
        mnt = stfs.mount(source, *options)
    except MountRefusedError as error:
        refusal = error
    else:
        if valid:
            assert_shown_and_rewritten(mnt, source)
        else:
            assert source.name in mnt.log, "a file that the reference rejects mounted silently"
            mnt.umount()
            assert files.identity(source) == untouched
        return

    assert refusal.code == 3
    assert source.name in refusal.message
    if valid:
        assert original.stem in EXOTIC, refusal.message
        assert EXOTIC[original.stem].lower() in refusal.message.lower()
