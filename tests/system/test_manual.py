"""The installed man pages and completions keep up with `--help`, and the systemd unit works."""

import re
import shutil

import pytest
from system.machine import CHECKOUT

from support import reference

pytestmark = [pytest.mark.root, pytest.mark.slow]

# Each prints what the shell offers at the end of the command line in $1.
COMPLETERS = {
    "bash": r"""
        source /usr/local/share/bash-completion/completions/stfs
        compopt() { :; }
        read -ra COMP_WORDS <<<"$1"
        [[ $1 != *' ' ]] || COMP_WORDS+=('')
        COMP_LINE=$1 COMP_POINT=${#1} COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
        _stfs
        printf '%s\n' "${COMPREPLY[@]}"
    """,
    "fish": """
        fish -c 'source /usr/local/share/fish/vendor_completions.d/stfs.fish
                 complete -C $argv[1]' "$1"
    """,
    "zsh": r"""
        zsh -fs "$1" <<'END'
            zmodload zsh/zpty
            zpty shell zsh -fi
            zpty -w shell 'LISTMAX=999; unsetopt listambiguous; autoload compinit; compinit -uD'
            zpty -w shell 'zle-line-init() { print -n ready$? }; zle -N zle-line-init'
            zpty -r shell seen '*ready[0-9]*'
            zpty -w shell "$1"$'\t\C-uexit'
            zpty -r shell || true
END
    """,
}


def words(text):
    return set(re.findall(r"[-\w]+", re.sub(r"\x1b\[[\d;?]*\w", " ", text)))


@pytest.fixture
def helps(stfs):
    """`{command: its help}`."""
    synopses = re.findall(r"^  stfs \[?(\w+)\]? .*\n      \w", stfs.run("-h").stdout, re.M)
    assert {"mount", "pack"} <= set(synopses)
    return {command: stfs.run(command, "--help").stdout for command in synopses}


def options_in(text):
    return set(re.findall(r"-o (\w+)", text)) - {"OPTIONS"}


def flags_in(text):
    return set(re.findall(r"--\w[-\w]*", text))


def test_the_man_page_has_every_command_and_option(machine, helps):
    page = machine.sh("LC_ALL=C MANWIDTH=200 man --warnings stfs")
    assert page.stderr == ""
    everything = "".join(helps.values())
    assert {*helps, *options_in(everything), *flags_in(everything)} <= words(page.stdout)
    assert "fstab" in machine.sh("man umount.fuse.stfs").stdout


@pytest.mark.parametrize("shell", COMPLETERS)
def test_completions(machine, helps, shell):
    def offers(line):
        return words(machine.sh(COMPLETERS[shell], line).stdout)

    assert {"commit", "cast", "check", "convert"} <= offers("stfs c")
    assert options_in(helps["mount"]) <= offers("stfs model mnt -o ")
    assert {"BF16", "F8_E4M3"} <= offers("stfs cast mnt ")
    assert {"slerp", "ties"} <= offers("stfs merge mnt other --method ")
    assert set(helps) <= offers("stfs ")
    for command in ("umount", "check", "cast", "undo", "set", "merge", "ls", "diff", "convert"):
        assert flags_in(helps[command]) <= offers(f"stfs {command} --")
    assert "--discard" not in offers("stfs commit --")


@pytest.fixture
def unit():
    return re.search(r"```ini\n(.*?)```", (CHECKOUT / "docs/install.md").read_text(), re.S)[1]


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd-analyze")
def test_systemd_accepts_the_unit(machine, unit):
    script = """ln -s /usr/local/bin/stfs /usr/bin/stfs
                printf %s "$1" >model.service
                systemd-analyze verify /srv/model.service"""
    assert machine.sh(script, unit).output == ""


def test_the_commands_of_the_unit_mount_and_save(machine, unit, source, without_step):
    settings = dict(re.findall(r"^(\w+)=(.*)", unit.replace("/usr/bin/", ""), re.M))
    machine.give_to("owner")
    script = f"{settings['ExecStart']}; rm /srv/mnt/step.*; {settings['ExecStop']}"
    machine.sh(script, user="owner")
    assert reference.load(source) == without_step
