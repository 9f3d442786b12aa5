"""The manual's links lead somewhere, and it names every command and flag."""

import os
import re
from pathlib import Path

import pytest

TOP = Path(__file__).parents[2]
MANUAL = [TOP / "README.md", *sorted(TOP.glob("docs/*.md"))]
FOR_MAINTAINERS = sorted(TOP.glob("docs/dev/**/*.md"))


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^-\w ]", "", heading).lower().replace(" ", "-") for heading in headings}


def links(page):
    for link in re.findall(r"\]\(([^):]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        yield Path(os.path.normpath(page.parent / (path or page.name))), anchor


def test_every_link_leads_somewhere():
    broken = [
        f"{page.name}: {target.name}#{anchor}"
        for page in MANUAL + FOR_MAINTAINERS
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_code_names_only_pages_that_exist():
    files = [*TOP.glob("src/**/*.[ch]"), *TOP.glob("scripts/**/*.py")]
    named = {page for file in files for page in re.findall(r"docs/[-\w/]+\.md", file.read_text())}
    assert named
    assert {page for page in named if not (TOP / page).exists()} == set()


def test_every_page_is_listed():
    index = TOP / "docs/dev/README.md"
    assert {*MANUAL[1:], index} <= {target for target, _ in links(MANUAL[0])}
    assert set(FOR_MAINTAINERS) - {index} <= {target for target, _ in links(index)}


def test_the_architecture_has_every_layer():
    page = (TOP / "docs/dev/architecture.md").read_text()
    section = page.split("\n## Layers\n")[1].split("\n## ")[0]
    rows = "".join(re.findall(r"^\| (`.*?) \|", section, re.M))
    layers = {path.parent.name for path in TOP.glob("src/*/meson.build")}
    assert layers == set(re.findall(r"\w+", rows))


@pytest.fixture
def commands(stfs):
    found = re.findall(r"^  stfs \[?(\w+)\]? .*\n      \w", stfs.run("-h").stdout, re.M)
    assert "merge" in found
    return found


def test_the_man_page_describes_every_command(commands):
    section = (TOP / "docs/stfs.1").read_text().split(".SH COMMANDS")[1].split(".SH ")[0]
    assert sorted(re.findall(r"^\.TP\n\.B (\w+)$", section, re.M)) == sorted(commands)


def test_the_manual_has_every_command_flag_and_option(stfs, commands):
    table = (TOP / "docs/commands.md").read_text()
    manual = "".join(page.read_text() for page in MANUAL)
    for command in commands:
        assert re.search(rf"^\| `stfs \[?{command}\b", table, re.M), command
        usage = stfs.run(command, "--help").stdout
        for flag in re.findall(r"--\w[-\w]*", usage):
            assert flag in manual
        for option in re.findall(r"-o ([a-z_]+)", usage):
            assert f"`{option}" in table
