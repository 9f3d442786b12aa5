"""A commit changes as little as it can."""

import json
import os
import stat

import pytest

from support import files, reference
from support.models import DTYPE_BITS, Model, Tensor, read_header, write_raw


def data_section(path):
    return path.read_bytes()[read_header(path)[1] :]


@pytest.fixture
def odd_source(folder):
    """Valid, but unpadded, misaligned, indented, and with the header in an order of its own."""
    model = Model({"b": Tensor.random("U8", [3]), "c": Tensor.random("F64", [2])})
    model["a"] = Tensor.random("F16", [3])
    entries = model.header()
    entries["c"]["vendor"] = {"big": 2**63 + 1, "ratio": 0.1, "text": "é"}
    header = {"c": entries["c"], "a": entries["a"], "__metadata__": {"z": "1", "k": "2"}}
    text = json.dumps(header | entries, indent=1)
    text += "\n" * (len(text) % 2 == 0)
    return write_raw(folder / "odd.safetensors", text, model.data(), pad=False)


@pytest.mark.parametrize(
    "command",
    ["printf ABCDEF 1<>a.bin", "printf ABCDEF >t; mv t a.bin"],
    ids=["in-place", "replaced"],
)
def test_same_size_edit_changes_no_other_byte(stfs, odd_source, command):
    expected = odd_source.read_bytes()[:-6] + b"ABCDEF"
    mnt = stfs.mount(odd_source)
    mnt.sh(command)
    mnt.umount()
    assert odd_source.read_bytes() == expected


def test_metadata_edit_keeps_the_data_section_and_all_order(stfs, odd_source):
    data, (header, _) = data_section(odd_source), read_header(odd_source)
    mnt = stfs.mount(odd_source)
    mnt.sh("""jq '.added = ("long " * 99)' __metadata__.json >t; mv t __metadata__.json""")
    mnt.umount()

    saved, _ = read_header(odd_source)
    assert data_section(odd_source) == data
    assert reference.load(odd_source).metadata["added"] == "long " * 99
    assert list(saved.pop("__metadata__")) == ["z", "k", "added"]
    del header["__metadata__"]
    assert list(saved.items()) == list(header.items())


def test_new_layout_is_aligned_and_keeps_order_and_unknown_fields(stfs, odd_source):
    model, (header, _) = reference.load(odd_source), read_header(odd_source)
    mnt = stfs.mount(odd_source)
    for name, dtype in {"d": "BOOL", "e": "C64", "f": "I16", "g": "F32"}.items():
        model[name] = Tensor.random(dtype, [1])
        mnt.write(name, model[name])
    mnt.umount()

    assert reference.load(odd_source) == model
    saved, start = read_header(odd_source)
    assert list(saved.pop("__metadata__")) == ["z", "k"]
    assert [name for name in saved if name in header] == ["c", "a", "b"]
    assert saved["c"]["vendor"] == header["c"]["vendor"]
    for name, entry in saved.items():
        assert (start + entry["data_offsets"][0]) % (DTYPE_BITS[entry["dtype"]] // 8) == 0, name


def test_reinterpreting_as_a_wider_dtype_aligns_the_tensor(stfs, folder):
    model = Model({"a": Tensor.random("U8", [3]), "b": Tensor.random("U8", [8])})
    source = model.write(folder / "m.safetensors")
    mnt = stfs.mount(source)
    (mnt / "b.json").write_text('{"dtype": "F64", "shape": []}')
    mnt.umount()
    header, start = read_header(source)
    assert (start + header["b"]["data_offsets"][0]) % 8 == 0
    assert reference.load(source)["b"] == Tensor("F64", [], model["b"].data)


def test_unknown_fields_follow_a_rename(stfs, odd_source):
    vendor = read_header(odd_source)[0]["c"]["vendor"]
    mnt = stfs.mount(odd_source)
    mnt.sh("mv c.bin renamed.bin")
    mnt.umount()
    assert read_header(odd_source)[0]["renamed"]["vendor"] == vendor


def commit_an_edit(stfs, source):
    inode = source.stat().st_ino
    mnt = stfs.mount(source)
    files.write_at(mnt / "step.bin", 0, b"edit")
    report = mnt.umount().output
    assert source.stat().st_ino != inode
    return report


def test_mode_acl_and_xattrs_stay(stfs, source):
    source.chmod(0o640)
    stfs.sh('setfacl -m u:4321:rw "$1"; setfattr -n user.origin -v hub "$1"', source)
    describe = 'stat -c %a "$1"; getfacl -pn "$1"; getfattr -d --absolute-names "$1"'
    before = stfs.sh(describe, source).stdout
    commit_an_edit(stfs, source)
    assert stfs.sh(describe, source).stdout == before


def test_folders_default_acl_is_not_picked_up(stfs, source):
    source.chmod(0o640)
    stfs.sh('setfacl -d -m u:4321:rw "$1"', source.parent)
    commit_an_edit(stfs, source)
    assert "4321" not in stfs.sh('getfacl -cpn "$1"', source).stdout
    assert stat.S_IMODE(source.stat().st_mode) == 0o640


@pytest.mark.root
def test_owner_stays(stfs, source):
    os.chown(source, 4321, 8765)
    commit_an_edit(stfs, source)
    assert (source.stat().st_uid, source.stat().st_gid) == (4321, 8765)


def test_other_hard_links_keep_the_old_bytes_with_a_notice(stfs, model, source):
    twin = source.with_name("twin.safetensors")
    os.link(source, twin)
    assert "link" in commit_an_edit(stfs, source)
    assert reference.load(twin) == model
