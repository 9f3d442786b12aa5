import html
import json
import os
import re
import subprocess
from pathlib import Path

import pytest

# It opens local files only, and resolves no name. Its sandbox does not start for root.
CHROMIUM = [
    "chromium",
    "--headless",
    "--disable-gpu",
    "--disable-background-networking",
    "--disable-component-update",
    "--no-first-run",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--enable-logging=stderr",
    "--hide-scrollbars",
    *(["--no-sandbox"] if os.geteuid() == 0 else []),
]
PROBE = """<script type="module">
const all = (selector) => [...document.querySelectorAll(selector)];
const texts = (selector) => all(selector).map((element) => element.textContent);
const text = (selector) => document.querySelector(selector).innerText;
const facts = (selector) =>
  Object.fromEntries(all(`${selector} dt`).map((dt) => [dt.innerText, dt.nextSibling.innerText]));
const choose = (id, value, event) =>
  Object.assign(document.getElementById(id), { value }).dispatchEvent(new Event(event));
const result = (() => { %s })();
document.body.dataset.result = JSON.stringify(result);
</script>"""


@pytest.fixture
def browse(tmp_path, request):
    """Opens a page, runs a script in it, and gives what that returns. Any complaint of the
    browser's fails the test, and it complains of each request that the page's policy stops."""

    def run(page, script, *, dark=False, width=1400):
        path = tmp_path / "report.html"
        path.write_text(page + PROBE % script)
        options = [f"--user-data-dir={tmp_path / 'profile'}", f"--window-size={width},1600"]
        options += [f"--blink-settings=preferredColorScheme={int(not dark)}", "--dump-dom"]
        if folder := os.environ.get("STFS_SCREENSHOTS"):
            options.append(f"--screenshot={Path(folder).resolve() / request.node.name}.png")
        done = subprocess.run(
            [*CHROMIUM, *options, path.as_uri()], capture_output=True, text=True, check=True
        )
        assert [line for line in done.stderr.splitlines() if ":CONSOLE" in line] == []
        return json.loads(html.unescape(re.search(r'<body data-result="([^"]*)"', done.stdout)[1]))

    return run
