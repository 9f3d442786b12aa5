import pytest
from system.machine import Machine


@pytest.fixture
def bare_machine(stfs, source):
    with Machine(stfs, source.parent) as machine:
        yield machine


@pytest.fixture
def machine(stfs, bare_machine):
    """After `meson install` of the build under test."""
    bare_machine.install(stfs.executable.parent)
    return bare_machine


@pytest.fixture
def without_step(model):
    """What `source` holds after `rm mnt/step.*`."""
    edited = model.copy()
    del edited["step"]
    return edited
