"""A reader gets the weights and the companions of one version of a model, whoever commits."""

import contextlib
import itertools
import json
import os
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import merging, shards
from support.processes import wait_until

DTYPES = {"F32": "float32", "F16": "float16", "BF16": "bfloat16"}


@pytest.fixture
def home(sharded):
    (sharded / "config.json").write_text('{"dtype": "float32"}')
    (sharded / "tokenizer.json").write_text("{}")
    return sharded


def version(folder):
    (dtype,) = {tensor.dtype for tensor in shards.load(folder).tensors.values()}
    assert json.loads((folder / "config.json").read_text())["dtype"] == DTYPES[dtype]
    return dtype


@contextlib.contextmanager
def paused(stfs, folder, number, *arguments):
    """Yields a command, stopped as it opens its `number`th file of `folder`, or None."""
    trace = stfs.root / "trace"
    trace.write_text("")
    command = ["strace", "-E", "ASAN_OPTIONS=abort_on_error=1:detect_leaks=0", "-o", trace]
    command += [f"-P{path}" for path in folder.iterdir()]
    command += [f"-einject=openat:signal=STOP:when={number}", "stfs", *arguments]
    with (stfs.root / "printed").open("w") as printed:
        process = subprocess.Popen(
            command, cwd=stfs.root, env=stfs.environment, stdout=printed, start_new_session=True
        )
    try:
        assert wait_until(lambda: process.poll() is not None or "stopped" in trace.read_text(), 30)
        yield process if process.poll() is None else None
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGCONT)
        process.wait()


def races(stfs, home, change, *arguments):
    """Runs a command once for each moment at which `change` can come. Yields its exit status."""
    original = shutil.copytree(home, stfs.root / "original")
    for number in itertools.count(1):
        with paused(stfs, home, number, *arguments) as process:
            if not process:
                assert number > 2
                return
            change()
        yield process.returncode
        shutil.rmtree(home)
        shutil.copytree(original, home)


def cast(stfs, home):
    stfs.sh('stfs cast "$1" F16; stfs commit "$1"', home)


def test_convert(stfs, home):
    out, outcomes = stfs.root / "out", set()
    for code in races(stfs, home, lambda: cast(stfs, home), "convert", home, out):
        assert out.exists() == (code == 0)
        outcomes.add(code or version(out))
        shutil.rmtree(out, ignore_errors=True)
    assert outcomes == {"F32", "F16", 5}


def test_ls(stfs, home):
    for code in races(stfs, home, lambda: cast(stfs, home), "ls", "--json", home):
        listed = json.loads((stfs.root / "printed").read_text())["tensors"]
        assert (code, len({tensor["dtype"] for tensor in listed})) == (0, 1)


def test_a_merge(stfs, folder, tmp_path):
    target = merging.save(tmp_path / "m.safetensors", {"a.weight": 0 * merging.noise(1, 1)})

    def write_adapter(value, alpha):
        one = 0 * merging.noise(1, 1) + 1
        factors = {"a.lora_A.weight": one, "a.lora_B.weight": one * value}
        merging.save(tmp_path / "new", {merging.PEFT + key: factors[key] for key in factors})
        (tmp_path / "new").rename(folder / "adapter_model.safetensors")
        config = {"peft_type": "LORA", "r": 1, "lora_alpha": alpha}
        (tmp_path / "new").write_text(json.dumps(config))
        (tmp_path / "new").rename(folder / "adapter_config.json")

    write_adapter(1, 1)
    for code in races(stfs, folder, lambda: write_adapter(2, 3), "merge", target, "--lora", folder):
        if code == 0:
            stfs.run("commit", target)
            assert merging.load(target)["a.weight"].item() in (1, 6)
        merging.save(target, {"a.weight": 0 * merging.noise(1, 1)})


def test_a_mount_gives_no_config_of_other_weights(stfs, home):
    mnt = stfs.mount(home, "ro")
    assert version(mnt / ".as/model") == "F32"
    cast(stfs, home)
    with pytest.raises(OSError, match="Stale"):
        version(mnt / ".as/model")
    assert "mount the model again" in mnt.log


def test_a_mount_goes_on_if_only_the_weights_or_only_the_config_changed(stfs, home):
    first = stfs.mount(home, "ro")
    stfs.sh('stfs rename "$1" ^norm scale; stfs commit "$1" -o backup', home)
    assert version(first / ".as/model") == "F32"
    assert "norm.weight" in shards.load(first / ".as/model").tensors

    second = stfs.mount(home, "ro")
    (home / "tokenizer.json").write_text("[]")
    assert (second / ".as/model/tokenizer.json").read_text() == "[]"


def test_a_mounts_own_commits_fail_no_reader(stfs, home):
    mnt = stfs.mount(home)
    script = 'for to in F16 BF16 F32 F16; do stfs cast "$1" $to; stfs commit "$1"; done'
    with ThreadPoolExecutor() as pool:
        commits = pool.submit(stfs.sh, script, mnt)
        while not commits.done():
            assert (mnt / ".as/model/tokenizer.json").read_text() == "{}"
        commits.result()
