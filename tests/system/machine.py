"""A private mount namespace in which a test may install, add users and edit fstab."""

import contextlib
import os
import signal
import subprocess
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
USERS = {"owner": 61001, "stranger": 61002}
MODEL = "/srv/models/model.safetensors"

_SET_UP = r"""
# Copies of other tests' mounts would keep their daemons from ever seeing an unmount.
umount --all --lazy --no-canonicalize --internal-only --no-mtab \
    --types fuse,fuse.stfs,fuse.bindfs,fuse.rclone || true
mount --no-mtab -t tmpfs tmpfs /run
mount -t tmpfs tmpfs /srv
for folder in /etc /usr /var /sbin; do
    [[ ! -L $folder ]] || continue
    mkdir -p /run/{upper,work}$folder
    mount -t overlay -o lowerdir=$folder,upperdir=/run/upper$folder,workdir=/run/work$folder \
        overlay $folder
done
mknod -m 666 /run/fuse c 10 229
mount --bind /run/fuse /dev/fuse
mkdir /srv/models /srv/mnt
mount --bind "$1" /srv/models
: >/etc/fstab
: >/etc/fuse.conf
for user in "${@:2}"; do
    echo "${user%:*}:x:${user#*:}:${user#*:}::/srv:/bin/sh" >>/etc/passwd
    echo "${user%:*}:x:${user#*:}:" >>/etc/group
done
echo ready
exec cat
"""


class Machine:
    """`folder` appears as /srv/models. Scripts start in /srv, with only installed programs."""

    def __init__(self, stfs, folder):
        self._stfs = stfs
        self._folder = folder

    def __enter__(self):
        users = [f"{name}:{uid}" for name, uid in USERS.items()]
        shell = ["bash", "-euc", _SET_UP, "bash", self._folder, *users]
        self._keeper = subprocess.Popen(
            ["unshare", "--mount", "--propagation=private", *shell],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self._keeper.stdout.readline() == b"ready\n", "cannot set up the namespace"
        return self

    def __exit__(self, *_):
        with contextlib.closing(self._keeper.stdout), contextlib.closing(self._keeper.stdin):
            self.sh("umount --all --lazy --no-canonicalize --internal-only --types fuse.stfs")
        self._keeper.wait()

    def sh(self, script, *arguments, user="root", code=0):
        command = ["nsenter", f"--mount=/proc/{self._keeper.pid}/ns/mnt"]
        if user != "root":
            command += ["setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups"]
        command += ["env", "--chdir=/srv", "PATH=/usr/local/bin:/usr/bin:/usr/sbin:/bin:/sbin"]
        command += ["HOME=/srv", "bash", "-euo", "pipefail", "-c", script, "bash", *arguments]
        return self._stfs.sh('exec "$@"', *command, code=code)

    def install(self, build_folder):
        self.sh(
            'PATH=$1 meson install --no-rebuild --quiet -C "$2"', os.environ["PATH"], build_folder
        )

    def give_to(self, user):
        self.sh('chown -R "$1:" models mnt; chmod -R a+rX models', user)

    def await_daemons(self):
        for daemon in self._stfs.detached_daemons():
            daemon.wait()

    def kill_daemon(self):
        (daemon,) = self._stfs.detached_daemons()
        daemon.killed_on_purpose = True
        daemon.send(signal.SIGKILL)
        daemon.wait()

    def is_mounted(self, point="/srv/mnt"):
        return f" {point} " in self.sh("cat /proc/self/mounts").stdout

    def utab(self):
        return self.sh("cat /run/mount/utab 2>/dev/null || true").stdout
