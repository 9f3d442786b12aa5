"""A folder as an S3 bucket on loopback, mounted by rclone through a relay that adds latency."""

import os
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .process import Failure

LOOPBACK, LATENCY, PATIENCE = "127.0.0.1", 0.05, 20
KEY, SECRET = "bench", "bench-secret"
MOUNT_FLAGS = ["--read-only", "--use-server-modtime", "--buffer-size=0", "--vfs-read-chunk-size=1M"]


class Relay:
    """Counts the requests and the bytes of their answers."""

    def __init__(self, server_port: int) -> None:
        self.server_port = server_port
        self.listener = socket.create_server((LOOPBACK, 0))
        self.requests = self.fetched = 0
        self.lock = threading.Lock()
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self) -> None:
        with suppress(OSError):
            while True:
                client = self.listener.accept()[0]
                server = socket.create_connection((LOOPBACK, self.server_port))
                for ends in ((client, server, True), (server, client, False)):
                    ends[1].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self.pass_on, args=ends, daemon=True).start()

    def pass_on(self, source: socket.socket, sink: socket.socket, has_requests: bool) -> None:
        with suppress(OSError):
            while data := source.recv(1 << 20):
                is_request = has_requests and data.startswith((b"GET ", b"HEAD "))
                with self.lock:
                    self.requests += is_request
                    self.fetched += 0 if has_requests else len(data)
                time.sleep(LATENCY * is_request)
                sink.sendall(data)
        for end in (source, sink):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


@contextmanager
def rclone(*words: object) -> Iterator[None]:
    command = [os.environ["RCLONE"], "--config=", "--quiet", *map(str, words)]
    with subprocess.Popen(command) as process:
        try:
            yield
        finally:
            process.terminate()


def wait_for(is_ready: Callable[[], bool], what: str) -> None:
    deadline = time.monotonic() + PATIENCE
    while not is_ready():
        if time.monotonic() > deadline:
            raise Failure(f"rclone did not {what}")
        time.sleep(0.02)


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


@contextmanager
def mounted_bucket(folder: Path, path: Path) -> Iterator[Relay]:
    with socket.create_server((LOOPBACK, 0)) as unused:
        port = unused.getsockname()[1]
    path.mkdir(exist_ok=True)
    serving = [f"--addr={LOOPBACK}:{port}", f"--auth-key={KEY},{SECRET}", "--etag-hash="]
    with rclone("serve", "s3", folder.parent, *serving):
        wait_for(lambda: is_listening(port), "serve")
        relay = Relay(port)
        access = [f"--s3-access-key-id={KEY}", f"--s3-secret-access-key={SECRET}"]
        access += [f"--s3-endpoint=http://{LOOPBACK}:{relay.listener.getsockname()[1]}"]
        with (
            relay.listener,
            rclone("mount", f":s3,provider=Rclone:{folder.name}", path, *access, *MOUNT_FLAGS),
        ):
            wait_for(path.is_mount, "mount")
            try:
                yield relay
            finally:
                subprocess.run(["fusermount3", "-uzq", path], check=False)
