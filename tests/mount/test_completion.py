"""What `stfs --complete` offers, and what the shells make of it."""

import os
import pty
import re
import select
import shutil
import subprocess
from pathlib import Path

import pytest
from listing.reading import floats, layered

SCRIPTS = Path(__file__).parents[2] / "scripts/packaging"
ODD_NAME = "odd $(touch ran) 'name'"


@pytest.fixture
def model():
    model = layered(12)
    model.tensors[ODD_NAME] = model.tensors["odious\x1b[2J\nname"] = floats([1])
    model.metadata = {"head.weight": "embed.weight", "general.name": "x"}
    return model


@pytest.fixture
def offers(stfs):
    def run(*words):
        *offered, last = stfs.run("--complete", *words).stdout.splitlines()
        return [line.split("\t")[0] for line in offered] + ([last] if last != "words" else [])

    return run


def test_names_complete_part_by_part(offers, source, mnt):
    for target in (source, mnt):
        assert offers("rm", target, "") == ["embed.weight", "head.weight", "model.", ODD_NAME]
        assert offers("ls", "--json", target, "model.layers.1") == [
            f"model.layers.{n}." for n in (1, 10, 11)
        ]
    assert offers("cast", source, "f16", "--except", "*.ml") == ["*.mlp.up.weight"]
    assert offers("diff", source, mnt, "--except=e") == ["--except=embed.weight"]
    assert offers("set", "absent", "x", f"{source}::e") == [f"{source}::embed.weight"]
    assert offers("calc", source, "x", "--let", "b=e") == ["b=embed.weight"]
    assert offers("graft", "absent", source, "e") == ["embed.weight"]
    assert offers("meta", source, "") == ["general.name"]
    mnt.sh("mv model.layers.0.norm.weight.bin staged.bin")
    assert offers("rm", mnt, "s") == ["staged"]


def test_paths_are_left_to_the_shell(offers, source):
    assert offers("rm", "absent", "x") == offers("rm", source, "mnt/") == ["files\t"]
    assert offers("merge", source, "--lora", "") == offers("convert", source, "") == ["files\t"]
    assert offers(source, "mnt", "-o", "tree,output=x") == ["files\ttree,output="]
    assert offers("meta", source, "key=@x") == ["files\tkey=@"]
    assert offers("status", source, "") == offers("undo", source, "--to", "") == []


def test_options_go_by_the_command(offers):
    assert offers("cast", "m", "-o", "tree,ba") == []
    assert offers("cast", "m", "--commit", "-o", "tree,ba") == ["tree,backup"]
    assert offers("umount", "m", "-o", "accept=config+v") == ["accept=config+values"]
    assert offers("cast", "m", "bf") == ["bf16"]


def test_every_flag_of_a_help_is_offered(stfs, offers):
    for command in offers("")[:-1]:
        usage = stfs.run(command, "--help").stdout.split("\nExample")[0]
        assert set(re.findall(r"--\w[-\w]*", usage)) <= set(offers(command, "--")), command


@pytest.mark.parametrize(
    "call",
    [
        "cast MODEL",
        "convert MODEL out.gguf --dtype",
        "convert MODEL out --dtype",
        "lora out MODEL --dtype",
        "lora out MODEL --format",
        "merge MODEL MODEL --method",
    ],
)
def test_every_value_that_a_refusal_names_is_offered(stfs, offers, source, call):
    words = [source if word == "MODEL" else word for word in call.split()]
    choices = stfs.run(*words, "wrong", code=2).stderr.split("choose")[1].splitlines()[0]
    named = set(re.findall(r"[-\w]+", choices)) - {"or", "in", "a", "GGUF", "file", "also"}
    assert len(named) > 2
    assert named <= set(offers(*words, ""))


SHELLS = {
    "bash": (["--norc", "-i"], "source {}/stfs.bash"),
    "zsh": (["-fi"], "autoload compinit; compinit -uD; compdef _s stfs; _s() . {}/stfs.zsh"),
    "fish": (["--no-config", "-i"], "source {}/stfs.fish"),
}
TYPED = {
    "stfs ls MODEL e\t": "<embed.weight>",
    "stfs ls MODEL model.l\t3.n\t": "<model.layers.3.norm.weight>",
    "stfs ls MODEL 'em\t": "<embed.weight>",
    "stfs ls MODEL od\t": f"<{ODD_NAME}>",
    "stfs set m x MODEL::e\t": "<MODEL::embed.weight>",
    "stfs convert a b --dtype=Q5\t": "<--dtype=Q5_K_M>",
    "stfs a b -o tree,outp\tmodel.s\t": "<tree,output=MODEL>",
    "stfs ls MODEL e -n\x02\x02\x02\t": "<embed.weight><-n>",
    "stfs ls ~/mod\tmodel.s\te\t": "/MODEL><embed.weight>",
    "stfs ls a\te\t": "<a link><embed.weight>",
    "stfs disc\tmodel.s\t": "<discard><MODEL>",
}


def read_until(terminal, pattern):
    seen = ""
    while not re.search(pattern, seen):
        assert select.select([terminal], [], [], 20)[0], seen
        piece = os.read(terminal, 65536)
        seen += piece.decode(errors="replace")
        # fish waits for an answer to its question about the terminal.
        if re.search(rb"\x1b\[0?c", piece):
            os.write(terminal, b"\x1b[?1;2c")


@pytest.mark.slow
@pytest.mark.parametrize("shell", SHELLS)
def test_what_tab_inserts(stfs, source, shell):
    if not shutil.which(shell):
        pytest.skip(f"needs {shell}")
    flags, setup = SHELLS[shell]
    (source.parent / "a link").symlink_to(source)
    ours, theirs = pty.openpty()
    with subprocess.Popen(
        ["setsid", "--ctty", shell, *flags],
        cwd=source.parent,
        env=stfs.environment | {"TERM": "xterm", "HOME": str(source.parent.parent)},
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
    ) as process:
        try:
            os.write(ours, f"{setup.format(SCRIPTS)}; printf 'set%s' up\n".encode())
            read_until(ours, "setup")
            for typed, inserted in TYPED.items():
                # Ctrl-A goes to the start of the line, which becomes the arguments of printf.
                line = f"{typed}\x01printf '<%s>' \n".replace("MODEL", source.name)
                os.write(ours, line.encode())
                read_until(ours, re.escape(inserted.replace("MODEL", source.name)))
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)
    assert not (source.parent / "ran").exists()
