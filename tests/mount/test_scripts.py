"""`scripts/run`."""

from pathlib import Path

import pytest

from support import reference
from support.layout import read_model

SCRIPTS = Path(__file__).parents[2] / "scripts"


def test_demo_model_is_valid(stfs, folder):
    demo = folder / "demo.safetensors"
    stfs.sh('source "$1"; write_demo_model "$2"', SCRIPTS / "lib/demo-model.sh", demo)
    model = reference.load(demo)
    assert model["embed.weight"].shape == [8, 4]
    assert stfs.mount(demo).read() == model


@pytest.mark.build
@pytest.mark.timeout(600)
def test_run_builds_makes_the_mountpoint_and_passes_options(stfs, model, source):
    # Optimising would triple the time. The build folder keeps these flags, so it is a copy's.
    stfs.sh('mkdir tree; cp -r "$1"/{docs,meson.build,scripts,src,tests} tree', SCRIPTS.parent)
    stfs.sh('CFLAGS=-O0 tree/scripts/run models/model.safetensors "new mount" -o tree')
    assert (stfs.root / "new mount/embed/weight.bin").is_file()
    assert read_model(stfs.root / "new mount") == model
