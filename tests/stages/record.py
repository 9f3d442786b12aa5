"""Records seeded stages with the stfs that $STFS names, and what that stfs resumes them to.

    cd tests && STFS=/path/to/old/stfs python -m stages.record FOLDER FIRST_SEED COUNT

test_recorded.py holds every later stfs to these recordings.
"""

import contextlib
import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

from stages import edits, frozen, resume
from support import files, shards
from support.driver import MountRefusedError, Stfs
from support.layout import METADATA
from support.models import Model, Tensor, byte_size

LAYOUT = {
    "a.w": ("F32", [2, 3]),
    "a.b": ("F32", [3]),
    "b.w": ("BF16", [2, 3]),
    "c": ("F16", [4]),
    "c.x": ("I32", [2]),
    "e.w": ("F32", [2, 3]),
    "odd name/5%": ("F32", [3]),
    "": ("F16", [1]),
    "big": ("F32", [3000]),
}
TIES = {"h.w": "e.w", "t": "a.b"}
OUTPUTS = [["output=out.safetensors"], ["output=out"], ["output=out", "shard_size=100"]]


def write_source(folder: Path, sharded):
    """Returns the source's path within `folder`."""
    tensors = {}
    for number, (name, spec) in enumerate(LAYOUT.items()):
        data = bytes(0x30 + (number + at) % 23 for at in range(byte_size(*spec)))
        tensors[name] = Tensor(*spec, data)
    metadata = {"format": "pt", **TIES}
    if not sharded:
        return Model(tensors, metadata).write(folder / "model.safetensors").name
    (folder / "src").mkdir()
    (folder / "src/config.json").write_text("{}\n")
    items = list(tensors.items())
    parts = {shards.name(n + 1): Model(items[3 * n : 3 * n + 3], metadata) for n in range(3)}
    shards.write(folder / "src", parts)
    return "src"


def kill_inside_commit(mnt, folder: Path):
    command = [mnt.stfs.executable, "commit", mnt]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL, stdout=subprocess.DEVNULL) as client:
        notes = [stage / "commit" for stage in folder.rglob(".*.stfs")]
        while client.poll() is None and not any(map(os.path.exists, notes)):
            pass
        mnt.kill()


def edit_and_kill(mnt, generator, tree, folder: Path):
    editor = edits.Editor(mnt, generator, tree)
    for _ in range(generator.choice([2, 5, 9, 16])):
        editor.make(generator.choice(edits.EDITS))
    ending = generator.random()
    if ending < 0.4:
        editor.make(generator.choice(edits.LAST_EDITS))
    elif ending < 0.55:
        kill_inside_commit(mnt, folder)
    mnt.crash()
    for descriptor in editor.held:
        files.close_dead(descriptor)


def switched(how):
    return {**how, "options": sorted(set(how["options"]) ^ {"tree"})}


def make_stage(stfs, generator, folder: Path):
    """Lets one to three mounts edit and die. Returns how to mount what they left."""
    options = generator.choice([[], ["tree"]]) + generator.choice([[]] * 6 + OUTPUTS)
    how = {"source": write_source(folder, generator.random() < 0.35), "options": options}
    for _ in range(generator.choice([1, 1, 2, 3])):
        wanted = switched(how) if generator.random() < 0.3 else how
        # A switch can be refused, and so can an output that is complete by now.
        with contextlib.suppress(MountRefusedError):
            mnt = resume.mount(stfs, wanted, folder)
            how = wanted
            edit_and_kill(mnt, generator, "tree" in how["options"], folder)
    return switched(how) if generator.random() < 0.1 else how


def has_typed_tie(mnt):
    """Later releases give such a tie a symlink when its tensor goes, so mending would differ."""
    try:
        keys = set(json.loads((mnt / METADATA).read_bytes()).items())
    except (OSError, ValueError):
        return False
    return any(key in ("u", "t") and value != TIES.get(key) for key, value in keys)


def mend_all(mnt):
    """Touches, and then removes, what blocks the commit. Returns what it did."""
    done = []
    while problems := resume.status(mnt)["problems"]:
        path = problems[0]
        if ["touch", path] not in done and not (mnt / path).is_symlink():
            step = ["touch", path]
        elif path.endswith(".bin") and has_typed_tie(mnt):
            step = ["rm", METADATA]
        else:
            step = ["rm", path]
        try:
            resume.mend(mnt, *step)
        except OSError:
            break
        done.append(step)
    return done


def observe(stfs, recording, folder: Path):
    mnt = resume.mount_copy(stfs, recording, folder)
    shown = {"directory": resume.directory(mnt), "status": resume.status(mnt)}
    shown["mending"] = mend_all(mnt)
    shown["saved"] = None
    if mnt.commit(code=(0, 5)).returncode == 0:
        mnt.umount()
        shown["saved"] = resume.saved(folder)
    return shown


def record(executable: Path, seed):
    generator = random.Random(seed)
    while True:
        with tempfile.TemporaryDirectory() as root, Stfs(executable, Path(root), 60) as stfs:
            first, copy = Path(root, "first"), Path(root, "copy")
            first.mkdir()
            copy.mkdir()
            recording = {
                "seed": seed,
                "mount": make_stage(stfs, generator, first),
                "restarted": generator.random() < 0.3,
                "files": frozen.freeze(first),
            }
            # Where the recording release has no stage, or refuses it, nothing was promised.
            with contextlib.suppress(MountRefusedError):
                if frozen.records(recording["files"]):
                    return recording | observe(stfs, recording, copy)


def main(make_recording, usage):
    if len(sys.argv) != 4:
        sys.exit(usage)
    folder, first_seed, count = Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
    executable = Path(os.environ["STFS"]).resolve()
    folder.mkdir(exist_ok=True)
    for seed in range(first_seed, first_seed + count):
        with contextlib.redirect_stdout(None):
            recording = make_recording(executable, seed)
        (folder / f"{seed:04}.json").write_text(json.dumps(recording, indent=1) + "\n")


if __name__ == "__main__":
    main(record, __doc__)
