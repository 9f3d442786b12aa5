"""The recipe for buckets, against an S3 server on loopback. scripts/test installs its rclone."""

import os
import re
import socket
import subprocess
from pathlib import Path

import numpy as np
import pytest

from support import shards
from support.models import MIB, Model, Tensor
from support.processes import is_mounted, wait_until
from support.recipes import read_recipes

pytestmark = pytest.mark.bucket

RCLONE = Path(__file__).parents[2] / "build/rclone/bin"
LOOPBACK, COUNT = "127.0.0.1", 8


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


def bytes_sent(server):
    return int(re.search(r"wchar: (\d+)", Path(f"/proc/{server.pid}/io").read_text())[1])


@pytest.fixture
def server(tmp_path, folder, monkeypatch):
    with socket.create_server((LOOPBACK, 0)) as unused:
        port = unused.getsockname()[1]
    settings = {"TYPE": "s3", "PROVIDER": "Rclone", "ENDPOINT": f"http://{LOOPBACK}:{port}"}
    for key, value in (settings | {"ACCESS_KEY_ID": "key", "SECRET_ACCESS_KEY": "secret"}).items():
        monkeypatch.setenv(f"RCLONE_CONFIG_S3_{key}", value)
    monkeypatch.setenv("RCLONE_CONFIG", "")
    monkeypatch.setenv("PATH", f"{RCLONE}:{os.environ['PATH']}")
    (tmp_path / "store/models/base").mkdir(parents=True)
    command = ["rclone", "serve", "s3", tmp_path / "store", f"--addr={LOOPBACK}:{port}"]
    with subprocess.Popen(
        [*command, "--auth-key=key,secret", "--etag-hash=", "--quiet"]
    ) as process:
        try:
            assert wait_until(lambda: is_listening(port), 20), "rclone does not serve"
            yield process
        finally:
            if is_mounted(folder / "bucket"):
                subprocess.run(["fusermount3", "-uz", folder / "bucket"], check=False)
            process.kill()


def test_a_model_is_listed_read_and_saved(server, stfs, tmp_path, folder):
    names = ["lm_head.weight", *(f"layers.{n}.weight" for n in range(1, COUNT))]
    values = {name: np.full(4 * MIB, n, np.float32) for n, name in enumerate(names, 1)}
    parts = {
        shards.name(n, COUNT): Model({name: Tensor("F32", [4 * MIB], values[name].tobytes())})
        for n, name in enumerate(names, 1)
    }
    shards.write(tmp_path / "store/models/base", parts)
    (folder / "mnt").mkdir()
    reading, cast, saving = read_recipes()["Work on a bucket"].partition("stfs cast")

    before = bytes_sent(server)
    assert "lm_head.weight" in stfs.sh(reading, cwd=folder).stdout
    assert np.array_equal(np.load(folder / "lm_head.weight.npy"), values["lm_head.weight"])
    # The tensor has 16 MiB of 128, and rclone asks for 1 MiB to get a header.
    assert 16 * MIB < bytes_sent(server) - before < (16 + 3 * COUNT) * MIB

    stfs.sh(cast + saving, cwd=folder)
    saved = shards.load(tmp_path / "store/models/edited")
    for name, array in values.items():
        assert saved[name] == Tensor("BF16", [4 * MIB], array.view(np.uint16)[1::2].tobytes())
    assert shards.load_parts(tmp_path / "store/models/base") == parts
