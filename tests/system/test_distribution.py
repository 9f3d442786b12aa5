"""The main job from a package, a tarball and a clone, on a machine without the checkout."""

import pytest
from system.machine import CHECKOUT, MODEL

from support import reference

pytestmark = [pytest.mark.root, pytest.mark.release, pytest.mark.timeout(900)]

CLONE = 'git -c safe.directory="*" clone --quiet "file://$1" clone'
BUILD_AND_INSTALL = "meson setup build --buildtype=release -Dwerror=true; meson install -C build"


@pytest.fixture
def do_main_job(bare_machine, source, without_step):
    def run():
        bare_machine.sh('mount -t tmpfs tmpfs "$1"; rm -rf clone stfs-*', CHECKOUT)
        bare_machine.give_to("owner")
        bare_machine.sh(f"stfs {MODEL} mnt; rm mnt/step.*; stfs umount mnt", user="owner")
        assert reference.load(source) == without_step
        bare_machine.sh(
            f"mount -t fuse.stfs {MODEL} mnt; printf edit 1<>mnt/embed.weight.bin; umount /srv/mnt"
        )
        without_step.patch("embed.weight", 0, b"edit")
        assert reference.load(source) == without_step

    return run


def test_debian_package(stfs, bare_machine, do_main_job):
    package = stfs.sh('"$1" .', CHECKOUT / "scripts/deb").stdout.strip()
    depends = stfs.sh('dpkg-deb --field "$1" Depends', package).stdout
    names = {dependency.split()[0] for dependency in depends.split(",")}
    assert {"fuse3", "libc6", "libcjson1"} <= names
    assert any(name.startswith("libfuse3-") for name in names)
    stfs.sh(
        'source "$1"; install_packages lintian; lintian --fail-on error "$2"',
        CHECKOUT / "scripts/lib/setup.sh",
        package,
    )
    bare_machine.sh('dpkg --install --no-triggers "$1"', package)
    do_main_job()


def test_tarball(bare_machine, do_main_job):
    bare_machine.sh(
        f"""{CLONE}
        meson setup clone/build clone
        meson dist -C clone/build --no-tests --formats gztar
        tar -xf clone/build/meson-dist/stfs-*.tar.gz
        cd stfs-*
        {BUILD_AND_INSTALL}""",
        CHECKOUT,
    )
    do_main_job()


def test_clone(bare_machine, do_main_job):
    bare_machine.sh(f"{CLONE}; cd clone; {BUILD_AND_INSTALL}", CHECKOUT)
    do_main_job()
