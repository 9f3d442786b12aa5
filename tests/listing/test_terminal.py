"""What a terminal of a known width gets, where a pipe gets something else."""

import json
import re

import pytest
from listing.reading import floats, lines, on_terminal, table, unfold

from support.models import Model

MODULES = [
    "input_layernorm",
    *unfold("mlp.experts.{0..3}.down_proj"),
    "mlp.gate",
    "post_attention_layernorm",
    *(f"self_attn.{letter}_proj" for letter in "koqv"),
]


@pytest.fixture
def model():
    names = [f"language_model.layers.{n}.{module}.weight" for n in range(12) for module in MODULES]
    return Model({name: floats([[n, 1]]) for n, name in enumerate(["lm_head.weight", *names])})


def whole_names(shown):
    """The first cell of each row, with the start that it is indented below."""
    stem, names = "", []
    for line in shown.split("(no room")[0].splitlines()[1:]:
        if line.endswith(".") and " " not in line:
            stem = line
        elif not line.startswith(" " * 10):
            names.append(stem + line.split()[0] if line[0] == " " else line.split()[0])
    return names


@pytest.mark.parametrize("columns", [60, 80, 100])
@pytest.mark.parametrize("flags", [[], ["--stats"]])
def test_a_table_fits_and_keeps_every_name(stfs, source, columns, flags):
    shown = on_terminal(stfs, "ls", source, *flags, columns=columns)
    piped = stfs.run("ls", source, *flags).stdout
    assert max(map(len, shown.splitlines())) <= columns < len(piped.splitlines()[0])
    assert whole_names(shown) == [row[0] for row in table(piped)]
    has_all = len(shown.splitlines()[0].split()) == len(piped.splitlines()[0].split())
    assert has_all != ("(no room for" in shown)
    assert on_terminal(stfs, "ls", source, *flags, columns=200) == piped


def test_a_tiny_terminal_loses_no_name(stfs, source):
    for columns in range(1, 50, 6):
        shown = on_terminal(stfs, "ls", "--stats", source, "*norm*", "lm*", columns=columns)
        assert "lm_head.weight" in re.sub(r"\s", "", shown)


def test_a_daemons_table_fits(stfs, source, mnt):
    stfs.run("calc", mnt, "x * 1.5", "--except", "lm_head.*")
    shown = on_terminal(stfs, "diff", source, mnt, columns=70)
    assert max(map(len, shown.splitlines())) <= 70
    folded = lines(stfs.run("diff", source, mnt, "--fold", code=1).stdout)
    assert whole_names(shown)[:-1] == [line.split()[1][:-1] for line in folded[:-1]]
    assert {line.split()[2] for line in shown.splitlines() if "weight  " in line} == {"0.5"}


def test_a_change_to_many_tensors_is_one_line(stfs, mnt):
    def shown(*arguments):
        return lines(on_terminal(stfs, *arguments, columns=100))

    stfs.run("cast", mnt, "f16")
    assert shown("status", mnt) == ["modified 133 tensors: dtype F32 -> F16"]
    assert shown("status", mnt, "--fold") == lines(stfs.run("status", mnt, "--fold").stdout)
    assert len(shown("status", mnt, "--fold")) == 9
    stfs.run("meta", mnt, "note=new")
    assert shown("discard", mnt) == ["restored *", "restored __metadata__"]

    among = "132 tensors among language_model.layers.{0..11}.*.weight"
    assert shown("calc", mnt, "x + 1", "lang*")[0] == f"computed {among}"
    stfs.run("cast", mnt, "f16", "lm_head.*")
    assert sorted(shown("status", mnt)) == [
        f"modified {among}: values",
        "modified lm_head.weight: dtype F32 -> F16",
    ]
    assert shown("rename", "-n", mnt, "weight", "w")[0] == (
        "renamed 133 tensors, such as language_model.layers.{0..11}.input_layernorm.weight ->"
    )
    assert shown("rm", mnt, "*.layers.11.*")[0] == "removed language_model.layers.11.*"


def test_lines_break_between_words_but_data_stays(stfs, source, mnt):
    template = "a long line " * 20
    stfs.run("meta", mnt, f"template={template}")
    assert on_terminal(stfs, "meta", mnt, "template", columns=40) == template + "\n"
    listed = on_terminal(stfs, "meta", mnt, columns=60)
    assert listed == f"template={template[:31]}... (240 bytes)\n"
    assert json.loads(on_terminal(stfs, "status", "--json", mnt, columns=40)) == mnt.status()
    mnt.sh("rm *.layers.3.*")
    shown = on_terminal(stfs, "status", mnt, columns=60)
    assert max(map(len, shown.splitlines())) <= 60
    assert shown.replace("\n" + " " * 10, " ") == stfs.run("status", mnt, "--fold").stdout


def test_a_warning_about_many_tensors_is_given_once(stfs, mnt):
    stfs.run("calc", mnt, "x / 0")
    assert on_terminal(stfs, "status", mnt, columns=200).count("Inf or NaN") == 1


def test_colour_is_for_terminals_that_want_it(stfs, mnt):
    mnt.sh("rm *.layers.3.*")
    plain = on_terminal(stfs, "status", mnt, columns=80)
    coloured = on_terminal(stfs, "status", mnt, columns=80, NO_COLOR="")
    assert "\x1b[33mwarning" in coloured
    assert re.sub(r"\x1b\[\d+m", "", coloured) == plain
    assert on_terminal(stfs, "status", mnt, columns=80, NO_COLOR="", TERM="dumb") == plain


def test_every_help_fits_and_loses_no_word(stfs):
    overview = on_terminal(stfs, "--help", columns=80)
    commands = re.findall(r"^  (\w+)  ", overview, re.M)
    offered = stfs.run("--complete", "").stdout.splitlines()[:-1]
    assert sorted(commands) == sorted(line.split()[0] for line in offered)
    assert max(map(len, overview.splitlines())) <= 80
    for command in commands:
        shown = on_terminal(stfs, command, "--help", columns=80)
        assert shown.split() == stfs.run(command, "--help").stdout.split()
        assert [line for line in shown.split("\nExample")[0].splitlines() if len(line) > 80] == []
