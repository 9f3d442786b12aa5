"""Setting tensors with text, and what becomes of text that is wrong or unfinished."""

import errno
import os

import numpy as np
import pytest
from views import arrays
from views.arrays import tensor, view

from support import files, reference
from support.models import Model

GRID = [[1, 2, 3], [4, 5, 6]]


@pytest.fixture
def model():
    return Model(
        {"a.w": tensor("F32", GRID), "ids": tensor("I32", GRID)}
        | {dtype: tensor(dtype, [1, 1]) for dtype in arrays.TYPES}
    )


def refusal(mnt, name, text):
    """The one problem that writing `text` leaves."""
    with pytest.raises(OSError, match="Invalid argument"):
        view(mnt, "txt", name).write_bytes(text if isinstance(text, bytes) else text.encode())
    (problem,) = mnt.problems()
    assert f"{name}.txt" in problem
    return problem


DOUBLE = "awk '{ for (i = 1; i <= NF; i++) $i *= 2 } 1'"
VIM = "vim -N -u NONE -i NONE -es -c 'set swapfile updatecount=1 writebackup backupskip='"
SCRIPTS = {
    "sed": ("sed -i '1s/2.00000000e+00/-7/' $w", [[1, -7, 3], [4, 5, 6]]),
    "sed with a backup": ("sed -i.bak '2s/.*/0 0 0/' $w; rm $w.bak", [[1, 2, 3], [0, 0, 0]]),
    "awk beside it": (f"{DOUBLE} $w > $w.new && mv $w.new $w", np.multiply(GRID, 2)),
    "awk in the root": (f"{DOUBLE} $w > t && mv t $w", np.multiply(GRID, 2)),
    "awk outside": (f"{DOUBLE} $w > ../t && mv ../t $w", np.multiply(GRID, 2)),
    "cp": ("seq 6 -1 1 > ../t; cp ../t $w", [[6, 5, 4], [3, 2, 1]]),
    "appending": ("echo 9 8 7 > $w; echo 6 5 4 >> $w", [[9, 8, 7], [6, 5, 4]]),
    "dd": ("printf %s -9 | dd of=$w conv=notrunc status=none", [[-9, 2, 3], [4, 5, 6]]),
    "vim by renaming": (f"{VIM} -c 'set backupcopy=no | 1m2 | wq' $w", GRID[::-1]),
    "vim in place": (f"{VIM} -c 'set backupcopy=yes | 1m2 | wq' $w", GRID[::-1]),
}


@pytest.mark.parametrize("tree", [False, True])
@pytest.mark.parametrize("tool", SCRIPTS)
def test_everyday_tools_edit_values(stfs, source, model, tool, tree):
    mnt = stfs.mount(source, *["tree"] * tree)
    stem = "a/w" if tree else "a.w"
    script, values = SCRIPTS[tool]
    mnt.sh(f"w=.as/txt/{stem}.txt; {script}")
    model["a.w"] = tensor("F32", values)
    assert mnt.read() == model
    assert view(mnt, "txt", stem).read_text().split() == [f"{x:.8e}" for x in np.ravel(values)]
    assert mnt.status()["modified"] == ["a.w"]
    mnt.umount()
    assert reference.load(source) == model
    assert files.names(source.parent) == [source.name]


@pytest.mark.parametrize("name", ["a.w", "ids"])
def test_spellings_of_the_same_table(mnt, model, name):
    for text in [
        "10 20 30\n40 50 60",
        "10\t20\t30\r\n40\t50\t60\r\n",
        "10 20 30\r40 50 60\r",
        "\ufeff10,20,30\n40,50,60\n",
        "10, 20, 30\n 40 ,50 , 60 \n",
        "\n\n10 20 30  \n \t\n40 50 60\n\n",
        "10\n20\n30\n40\n50\n60\n",
        "1e+01 20.0 +30 4E1 .5e2 600e-1\n",
        f"010 20. 30.{'0' * 400} 40 50 60\n",
    ]:
        mnt.sh("stfs discard .")
        view(mnt, "txt", name).write_bytes(text.encode())
        assert mnt.read()[name] == tensor(model[name].dtype, np.multiply(GRID, 10)), text


@pytest.mark.parametrize("delimiter", [" ", ","])
def test_what_savetxt_writes(mnt, delimiter):
    for dtype, values in {
        "F64": [0.1, -5e-324],
        "F32": [np.nan, -np.inf],
        "BF16": [-0.0, 0.1],
        "I64": [-1000, 2**53],
        "BOOL": [False, True],
        "C64": [1 - 2j, complex(np.inf, 0.1)],
    }.items():
        np.savetxt(view(mnt, "txt", dtype), [values], delimiter=delimiter)
        assert mnt.read()[dtype] == tensor(dtype, values)


def test_values_are_read_exactly_and_rounded_once(mnt):
    for dtype, text, values in [
        ("BF16", "1.00390625 1.01171875", [1, 1 + 2**-6]),
        ("BF16", f"1.00390625{'0' * 30}1 -1.01171874{'9' * 30}", [1 + 2**-7, -1 - 2**-7]),
        ("F32", f"16777217 16777217.{'0' * 20}1", [2**24, 2**24 + 2]),
        ("F16", "65519.99999999999999999 65520", [65504, np.inf]),
        ("F32", "1e999999999999 -1e-999", [np.inf, -0.0]),
        ("F64", "9007199254740993 Infinity", [2.0**53, np.inf]),
        ("F16", "NaN -INF", [np.nan, -np.inf]),
        ("I64", "-9223372036854775808 9.223372036854775807e18", [-(2**63), 2**63 - 1]),
        ("U64", "18446744073709551615 -0", np.array([2**64 - 1, 0], np.uint64)),
        ("BOOL", "False true", [False, True]),
        ("C64", "2j 3", [2j, 3]),
    ]:
        view(mnt, "txt", dtype).write_text(f"{text}\n")
        assert mnt.read()[dtype] == tensor(dtype, values), text


def test_malformed_text_is_refused_by_its_line(mnt, model):
    for name, text, cause in [
        ("a.w", "1 2 3\r\n\r\n4 five 6\r\n", 'line 3: "five" is not a number'),
        ("a.w", "# x y z\n1 2 3\n4 5 6\n", "line 1"),
        ("a.w", "1;2;3\n4;5;6\n", "spaces, tabs or commas"),
        ("a.w", "1 2 3\n4 5 1.2.3\n", "line 2"),
        ("a.w", "1 2 3\n4 5 0x10\n", "line 2"),
        ("a.w", "1 2 3\n4 5 \N{MINUS SIGN}6\n", "ASCII"),
        ("a.w", "1,5 2,5 3,5\n", "ambiguous"),
        ("a.w", "1,000.5\t2\n3 4 5\n", "ambiguous"),
        ("a.w", "1,5\n" * 6, "1,5 as 1.5"),
        ("a.w", "1,2,3\n4,,5,6\n", "line 2: a field is empty"),
        ("a.w", ",1,2,3\n4,5,6\n", "line 1: a field is empty"),
        ("a.w", "1,2,3,\n4,5,6\n", "line 1: a field is empty"),
        ("a.w", "1 2 3\n4 5 6\n7", "line 3: more than the 6 values"),
        ("a.w", "1 2 3\n4 5 6\n".encode("utf-16"), "UTF-16"),
        ("a.w", "1 2 3\n4 5 6\0\n", "line 2: a NUL"),
        ("a.w", "1" * 5000, "too long"),
        ("ids", "1 2 3\n4 5 6.5\n", 'line 2: "6.5" does not fit'),
        ("I8", "1 128\n", "does not fit"),
        ("U8", "1 -1\n", "does not fit"),
        ("U64", "1 18446744073709551616\n", "does not fit"),
        ("I64", "1 1.0000000000000000000001\n", "does not fit"),
        ("I32", "1 nan\n", "does not fit"),
        ("BOOL", "1 2\n", "does not fit"),
        ("F4", "1 nan\n", "does not fit"),
        ("C64", "1 1+2\n", "not a number"),
        ("new", "1 2\n", ".npy"),
    ]:
        assert cause in refusal(mnt, name, text), text
        assert mnt.read() == model
        mnt.sh("stfs discard .")


@pytest.mark.parametrize("name", ["a.w", "ids", "C64", "F4"])
def test_no_beginning_of_a_view_passes_for_the_whole(mnt, model, name):
    path = view(mnt, "txt", name)
    text = path.read_text()
    for length in [1, *range(len(text) - 18, len(text) - 1)]:
        path.write_text(text[:length])
        assert len(mnt.problems()) == 1, text[:length]
    assert mnt.read() == model


def test_a_missing_value_is_traced_to_its_line(mnt):
    view(mnt, "txt", "ids").write_text("1\t2\t3\n\n4\t\t6\n")
    assert "holds 5 values, but I32 [2, 3] has 6; line 3 has 2" in "".join(mnt.problems())


def test_closing_a_duplicate_halfway_does_no_harm(mnt):
    with open(view(mnt, "txt", "ids"), "wb", buffering=0) as file:
        for piece in [b"1", b"0 2e", b"1 -", b"30\n40 50 6", b"0\n"]:
            file.write(piece)
            os.close(os.dup(file.fileno()))
    assert mnt.problems() == []
    assert mnt.read()["ids"] == tensor("I32", [[10, 20, -30], [40, 50, 60]])


def test_renaming_malformed_text_into_place_fails(mnt, model):
    (mnt / ".as/txt/draft").write_text("1 2 x\n")
    assert mnt.problems() == []
    with pytest.raises(OSError, match="Bad message"):
        (mnt / ".as/txt/draft").rename(view(mnt, "txt", "ids"))
    assert "line 1" in "".join(mnt.problems())
    assert mnt.read() == model


UNFINISHED = {"empty": ": >", "short": "echo 1 2 >", "malformed": "/bin/echo 1 x 2>&- >"}


@pytest.mark.parametrize("way_out", ["mend", "discard"])
@pytest.mark.parametrize("end", ["crash", "fusermount3"])
@pytest.mark.parametrize("fault", UNFINISHED)
def test_bad_input_is_a_problem_that_survives_a_remount(stfs, source, model, fault, end, way_out):
    mnt = stfs.mount(source)
    mnt.sh(f"echo 0 0 > .as/txt/I8.txt; {UNFINISHED[fault]} .as/txt/ids.txt || true")
    written = view(mnt, "txt", "ids").read_text()
    assert written == {"empty": "", "short": "1 2\n", "malformed": "1 x\n"}[fault]
    assert "ids.txt" in mnt.commit(code=5).output
    mnt.crash() if end == "crash" else mnt.end_by(end)
    assert reference.load(source) == model

    mnt = stfs.mount(source)
    (problem,) = mnt.problems()
    assert "ids.txt" in problem
    assert view(mnt, "txt", "ids").read_text() == written
    if way_out == "mend":
        mnt.sh("seq 0 5 > .as/txt/ids.txt")
        model["ids"] = tensor("I32", np.subtract(GRID, 1))
    else:
        stfs.run("discard", mnt, "ids")
    mnt.umount()
    model["I8"] = tensor("I8", [0, 0])
    assert reference.load(source) == model


@pytest.mark.parametrize(
    "script", ["rm .as/txt/ids.txt", "rm .as/npy/*", "mv .as/txt/ids.txt ..", "rm -r .as/txt/*"]
)
def test_removing_a_view_never_removes_the_tensor(mnt, model, source, script):
    before = files.identity(source)
    mnt.sh(script)
    assert mnt.read() == model
    mnt.umount()
    assert files.identity(source) == before


def test_renaming_out_of_a_view_folder_is_left_to_a_copy(mnt):
    with pytest.raises(OSError, match=rf"Errno {errno.EXDEV}\b"):
        view(mnt, "txt", "ids").rename(mnt / "ids.txt")
