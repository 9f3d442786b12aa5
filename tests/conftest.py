"""Fixtures and options that every suite shares. docs/dev/testing.md describes them."""

import os
import shutil
from pathlib import Path

import pytest

pytest.register_assert_rewrite("support")

from support import models, processes  # noqa: E402
from support.driver import Stfs  # noqa: E402

OPT_IN_MARKERS = ("arm", "bucket", "build", "download", "release")


def pytest_addoption(parser):
    parser.addoption(
        "--opt-in",
        action="append",
        default=[],
        choices=OPT_IN_MARKERS,
        help="also run the tests that have this marker",
    )
    parser.addoption(
        "--cases", type=int, help="run at most this many evenly spaced cases of each test"
    )
    parser.addoption("--every", type=int, default=1, help="run only every Nth test")


def pytest_collection_modifyitems(config, items):
    limit = config.getoption("cases") or len(items)
    by_test = {}
    for item in items:
        by_test.setdefault(item.nodeid.partition("[")[0], []).append(item)
    tests = list(by_test.values())[:: config.getoption("every")]
    items[:] = [case for cases in tests for case in cases[:: -(-len(cases) // limit)]]


def pytest_sessionstart():
    # Skipping here would let a machine without FUSE pass while testing nothing.
    if not os.access(os.environ.get("STFS", ""), os.X_OK):
        raise pytest.UsageError("STFS must name the stfs executable; scripts/test sets it")
    if not os.access("/dev/fuse", os.R_OK | os.W_OK) or not shutil.which("fusermount3"):
        raise pytest.UsageError("these tests mount for real: they need /dev/fuse and fusermount3")
    processes.adopt_orphans()


def pytest_runtest_setup(item):
    for marker in OPT_IN_MARKERS:
        if item.get_closest_marker(marker) and marker not in item.config.getoption("opt_in"):
            pytest.skip(f"needs --opt-in={marker}")
    if item.get_closest_marker("root") and os.geteuid() != 0:
        pytest.skip("needs root")


@pytest.fixture
def stfs(request, tmp_path):
    """Runs and mounts stfs, and leaves no mount or daemon behind."""
    marker = request.node.get_closest_marker("timeout")
    timeout = float(marker.args[0] if marker else request.config.getini("timeout"))
    with Stfs(Path(os.environ["STFS"]).resolve(), tmp_path, timeout) as driver:
        yield driver


@pytest.fixture
def folder(tmp_path):
    """An empty folder for models, so that a test sees whatever stfs leaves beside them."""
    path = tmp_path / "models"
    path.mkdir()
    return path


@pytest.fixture
def model():
    """What `source` holds. Tests edit it into what they expect."""
    return models.sample()


@pytest.fixture
def source(folder, model):
    return model.write(folder / "model.safetensors")


@pytest.fixture
def mnt(stfs, source):
    """`source`, mounted with default options."""
    return stfs.mount(source)
