"""Standard tools as editors. `Mount.sh` fails on any warning."""

import numpy as np
import pytest

from support import files, reference
from support.layout import write_tensor
from support.models import Tensor

NAME = "embed.weight"
REPLACEMENT = Tensor.random("BF16", [1000, 8], seed="replacement")
# The viminfo file is off, but swap files and the rename-to-backup dance are on.
VIM = "vim -N -u NONE -i NONE -es -c 'set swapfile updatecount=1 writebackup backupskip='"


@pytest.fixture
def outside(tmp_path):
    """`../outside`, as seen from a mount, holds a replacement and a new tensor."""
    path = tmp_path / "outside"
    path.mkdir()
    write_tensor(path, NAME, REPLACEMENT)
    write_tensor(path, "extra", Tensor.of_bytes(b"extra"))
    return path


def assert_saved(mnt, source, model):
    mnt.umount()
    assert reference.load(source) == model
    assert files.names(source.parent) == [source.name]


@pytest.mark.usefixtures("outside")
@pytest.mark.parametrize(
    "command",
    [
        "cp $new $old",
        "cp -a $new $old",
        "cp --remove-destination $new $old",
        "mv $new $old",
        "cat $new >$old",
        "dd if=$new of=$old bs=999 status=none",
        "dd if=$new of=$old conv=notrunc,fsync status=none",
        "tee $old <$new >/dev/null",
        "install -m 644 $new $old",
        "rsync -aI $new $old",
        "rsync -aI --inplace --no-whole-file $new $old",
        "truncate -s 0 $old; cat $new >>$old",
        "cp $new t; mv t $old",
    ],
)
def test_replacing_the_bytes(mnt, model, source, command):
    mnt.sh(f"new=../outside/{NAME}.bin old={NAME}.bin; {command}")
    model[NAME] = REPLACEMENT
    assert_saved(mnt, source, model)


@pytest.mark.parametrize(
    "command",
    [
        "cp -a ../outside/. .",
        "mv ../outside/* .",
        "rsync -aI ../outside/ .",
        "rsync -aIAX ../outside/ .",
        "tar c -C ../outside . | tar x",
    ],
)
def test_bringing_in_a_folder(mnt, model, source, outside, command):
    mnt.sh(command)
    model[NAME] = REPLACEMENT
    model["extra"] = Tensor.of_bytes(b"extra")
    assert_saved(mnt, source, model)


@pytest.mark.parametrize(
    "command",
    [
        "sed -i 's/1000, 8/80, 100/' $entry",
        "jq '.shape = [80, 100]' $entry >t && mv t $entry",
        """echo '{"dtype": "BF16", "shape": [80, 100]}' >$entry""",
        VIM + " -c 'set backupcopy=no' -c 'e embed.weight.json' -c 's/1000, 8/80, 100/' -c wq",
        VIM + " -c 'set backupcopy=auto' -c 'e embed.weight.json' -c 's/1000, 8/80, 100/' -c wq",
    ],
    ids=["sed", "jq", "echo", "vim-rename", "vim-auto"],
)
def test_editing_an_entry(mnt, model, source, command):
    mnt.sh(f"entry={NAME}.json; {command}")
    model[NAME] = Tensor("BF16", [80, 100], model[NAME].data)
    assert_saved(mnt, source, model)


def test_dd_into_the_middle(mnt, model, source):
    mnt.sh(f"printf abcd | dd of={NAME}.bin bs=1 seek=5000 conv=notrunc status=none")
    model.patch(NAME, 5000, b"abcd")
    assert_saved(mnt, source, model)


def test_numpy_memmap_and_tofile(mnt, model, source):
    array = np.memmap(mnt / "layers.0.weight.bin", np.float32, "r+", shape=(4, 4))
    array[1] = 0
    del array
    model.patch("layers.0.weight", 16, bytes(16))

    # tofile calls fallocate only for arrays of 16 MiB and more.
    ones = np.ones(4 << 20, np.float32)
    ones.tofile(mnt / "layers.0.bias.bin")
    (mnt / "layers.0.bias.json").write_text(f'{{"dtype": "F32", "shape": [{ones.size}]}}')
    model["layers.0.bias"] = Tensor("F32", [ones.size], ones.tobytes())
    assert_saved(mnt, source, model)


def test_copying_the_whole_mount_out_and_back(stfs, mnt, model, source):
    mnt.sh("cp -a . ../copy; diff -r . ../copy; rm -- *; cp -a ../copy/. .")
    assert_saved(mnt, source, model)
