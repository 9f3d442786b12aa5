"""The manual's links lead somewhere, and it names every command and flag."""

import re
from pathlib import Path

TOP = Path(__file__).parents[2]
PAGES = [TOP / "README.md", *sorted(TOP.glob("docs/*.md"))]


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^-\w ]", "", heading).lower().replace(" ", "-") for heading in headings}


def links(page):
    for link in re.findall(r"\]\(([^):]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        yield page.parent / (path or page.name), anchor


def test_every_link_leads_somewhere():
    broken = [
        f"{page.name}: {target.name}#{anchor}"
        for page in PAGES
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_readme_lists_every_page():
    assert set(PAGES[1:]) <= {target for target, _ in links(PAGES[0])}


def test_the_manual_has_every_command_flag_and_option(stfs):
    commands = re.findall(r"^  stfs \[?(\w+)\]? .*\n      \w", stfs.run("-h").stdout, re.M)
    assert "merge" in commands
    table = (TOP / "docs/commands.md").read_text()
    manual = "".join(page.read_text() for page in PAGES)
    for command in commands:
        assert re.search(rf"^\| `stfs \[?{command}\b", table, re.M), command
        usage = stfs.run(command, "--help").stdout
        for flag in re.findall(r"--\w[-\w]*", usage):
            assert flag in manual
        for option in re.findall(r"-o ([a-z_]+)", usage):
            assert f"`{option}" in table
