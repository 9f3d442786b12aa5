"""Records a stage of a model of twelve shards, of each of which a release took all its samples.

cd tests && STFS=/path/to/old/stfs python -m stages.record_many stages/many 0 1
"""

import tempfile
from pathlib import Path

from stages import frozen, record
from support import shards
from support.driver import Stfs
from support.models import Model, Tensor

COUNT = 12


def tensor_of(number):
    """It differs wherever a sample is taken, and packs well."""
    return Tensor("U8", [40, 1024], b"".join(bytes([number + row]) * 1024 for row in range(40)))


def make_recording(executable, _):
    with tempfile.TemporaryDirectory() as root, Stfs(executable, Path(root), 60) as stfs:
        folder = Path(root, "model")
        folder.mkdir()
        parts = {shards.name(n + 1, COUNT): Model({f"t{n}": tensor_of(n)}) for n in range(COUNT)}
        shards.write(folder, parts)
        stfs.run("rename", folder, "^t7$", "renamed")
        return frozen.freeze(folder)


if __name__ == "__main__":
    record.main(make_recording, __doc__)
