"""A mountpoint where a model is read."""

import json
import os
import signal
import stat
import subprocess

import pytest

from support import files, layout, merging, pipelines, reference, shards
from support.models import Model, Tensor
from support.processes import wait_until

SINGLE = "model.safetensors"
# The daemon writes a copy itself, unless the command must open the model in another way.
THROUGH_THE_VIEW = "-orepair"
both_ways = pytest.mark.parametrize("way", [[], [THROUGH_THE_VIEW]], ids=["daemon", "view"])


@pytest.fixture
def home(source):
    source.with_name("config.json").write_text('{"rope": 1}')
    return source.parent


@pytest.mark.parametrize("options", [[], ["output={}/own"], ["output={}/own.safetensors"]])
@pytest.mark.parametrize("inside", ["", ".as/model"])
def test_convert_writes_the_edits_and_leaves_them_staged(stfs, home, model, options, inside):
    mnt = stfs.mount(home, *[option.format(stfs.root) for option in options])
    mnt.sh("""printf edit 1<>step.bin; echo '{"rope": 2}' > .as/model/config.json""")
    before = mnt.status()
    stfs.run("convert", mnt / inside, "out")
    model.patch("step", 0, b"edit")
    assert files.names(stfs.root / "out") == ["config.json", SINGLE]
    assert reference.load(stfs.root / "out" / SINGLE) == model
    assert json.loads((stfs.root / "out/config.json").read_text()) == {"rope": 2}
    assert mnt.status() == before


def test_convert_casts_and_reshards_a_mount(stfs, folder):
    shards.write(folder, shards.sample())
    mnt = stfs.mount(folder)
    mnt.sh("rm norm.weight.*")
    stfs.run("convert", mnt, "out", "--dtype", "F64", "-oshard_size=100")
    saved = shards.load(stfs.root / "out").tensors
    assert set(saved) == set(mnt.read().tensors)
    assert {tensor.dtype for tensor in saved.values()} == {"F64"}


@pytest.mark.parametrize("inside", ["", ".as/model", f".as/model/{SINGLE}"])
def test_the_warnings_of_a_mount_hold_its_conversion(stfs, home, inside):
    mnt = stfs.mount(home)
    (mnt / ".as/model/extra.safetensors").write_text("{")
    assert "accept=config" in stfs.run("convert", mnt / inside, "out", code=5).stderr
    assert not (stfs.root / "out").exists()
    stfs.run("convert", mnt / inside, "out", "-oaccept=config")


@pytest.mark.parametrize("command", ["convert", "unpack"])
def test_what_cannot_be_copied_is_refused(stfs, mnt, command):
    stfs.run(command, mnt, mnt / "out", code=2)
    stfs.run(command, mnt, "out", "-ountie", code=2)
    with open(mnt / "step.bin", "r+b", buffering=0) as file:
        file.write(b"half")
        assert "step.bin" in stfs.run(command, mnt, "out", code=5).stderr
    assert not (stfs.root / "out").exists()


def test_a_mounted_pipeline_converts_only_to_a_folder(stfs, folder):
    pipelines.write(folder)
    mnt = stfs.mount(folder)
    stfs.run("rename", mnt, "mid", "middle")
    stfs.run("convert", mnt, "out.safetensors", code=2)
    stfs.run("unpack", mnt, "out", code=2)
    stfs.run("convert", mnt, "out")
    stfs.run("diff", mnt, "out")


def test_unpack_writes_the_edits(stfs, mnt, model):
    mnt.sh("rm step.*")
    stfs.run("unpack", mnt, "out")
    del model["step"]
    assert layout.read_model(stfs.root / "out") == model


def test_readers_take_the_mounted_model_and_not_its_neighbour(stfs, home):
    head = Model({"head": Tensor.random("F32", [4])})
    path = head.write(home / "head.safetensors")
    mnt = stfs.mount(path)
    assert stfs.run("diff", path, mnt).stderr == ""
    stfs.run("merge", "-n", head.write(stfs.root / "twin.safetensors"), mnt)
    stfs.run("convert", mnt, "out.safetensors")
    assert reference.load(stfs.root / "out.safetensors").tensors == head.tensors


@both_ways
@pytest.mark.parametrize("private", [SINGLE, "config.json"])
def test_a_copy_is_no_more_public_than_the_mounted_model(stfs, home, private, way):
    (home / private).chmod(0o600)
    stfs.run("convert", stfs.mount(home), "out", *way)
    assert stat.S_IMODE((stfs.root / "out" / private).stat().st_mode) == 0o600


def test_an_edit_during_a_conversion_through_the_view_fails_it(stfs, home):
    mnt = stfs.mount(home)
    out = stfs.root / "outputs/out"
    out.parent.mkdir()
    # The command stops at its first sync, when a part of the output is written.
    stop = ["strace", "-o/dev/null", "-etrace=fsync", "-einject=fsync:signal=STOP:when=1"]
    # LeakSanitizer cannot work in a process that is being traced.
    stop += ["-E", "ASAN_OPTIONS=abort_on_error=1:detect_leaks=0"]
    command = [*stop, stfs.executable, "convert", mnt, out, THROUGH_THE_VIEW]
    with subprocess.Popen(command, stderr=subprocess.PIPE, start_new_session=True) as convert:
        assert wait_until(lambda: list(out.parent.glob(".stfs-*/*")), 30)
        stfs.run("rename", mnt, "^step", "x")
        assert wait_until(
            lambda: convert.poll() is not None or os.killpg(convert.pid, signal.SIGCONT), 30
        )
        assert b" again" in convert.stderr.read()
    assert convert.returncode == 5
    assert files.names(out.parent) == []


def test_a_copy_has_the_umask_of_its_command(stfs, home):
    stfs.sh('umask 077; stfs convert "$1" out', stfs.mount(home))
    assert stat.S_IMODE((stfs.root / "out").stat().st_mode) == 0o700


def tree(top):
    return {path.relative_to(top): path.read_bytes() for path in top.rglob("*") if path.is_file()}


@both_ways
def test_a_copy_is_what_a_commit_writes(stfs, home, source, way):
    source.rename(home / "diffusion_pytorch_model.safetensors")
    for name in ("train.toml", "private.txt", "wanted.txt", "asked.txt"):
        (home / name).write_text(name)
    mnt = stfs.mount(home, f"output={stfs.root}/own,carry=wanted.txt")
    mnt.sh("cd .as/model; mkdir data; echo 1 > data/a.csv; echo 2 > m.gguf; echo 3 >> train.toml")
    said = stfs.run("convert", mnt, "copy", "-ocarry=asked.txt", *way).stderr
    assert said.count("private.txt") == 1
    mnt.commit("-ooutput=out,carry=asked.txt")
    assert tree(stfs.root / "copy") == tree(stfs.root / "out")
    assert len(tree(stfs.root / "copy")) == 7


@both_ways
def test_the_weights_of_a_copy_keep_the_name_that_loaders_know(stfs, home, source, way):
    name = source.rename(home / "diffusion_pytorch_model.fp16.safetensors").name
    stfs.run("convert", stfs.mount(home, f"output={stfs.root}/own.safetensors"), "out", *way)
    assert files.names(stfs.root / "out") == ["config.json", name]


def test_a_copy_leaves_the_mount_alone_and_its_output_free(stfs, home):
    (home / "optimizer.pt").write_text("state")
    mnt = stfs.mount(home)
    mnt.sh("echo mine > notes.txt; rm step.*")
    before = mnt.status(), stfs.run("log", mnt).stdout
    stfs.run("convert", mnt, "out", "-ocarry=optimizer.pt", THROUGH_THE_VIEW, code=2)
    stfs.run("convert", mnt, "out", "--dtype", "F64", "--only", "nothing", code=2)
    stfs.run("convert", mnt, "out", "--dtype", "F64", "-ocarry=optimizer.pt")
    assert (mnt.status(), stfs.run("log", mnt).stdout) == before
    assert files.names(stfs.root / "out") == ["config.json", SINGLE, "optimizer.pt"]
    stfs.run("cast", "out", "F32")


def test_an_output_is_free_after_a_commit_to_it_was_held(stfs, home):
    mnt = stfs.mount(home)
    (mnt / ".as/model/extra.safetensors").write_text("{")
    mnt.commit("-ooutput=out", code=5)
    stfs.run("convert", mnt, "out", "-oaccept=config")


@both_ways
def test_a_copy_is_held_if_its_cast_undoes_a_merge(stfs, folder, way):
    merging.save(folder / SINGLE, {"q.weight": merging.noise(32, 32, dtype="BF16").astype("f")})
    merging.save_peft(stfs.root / "lora", merging.pair("q", *merging.factors("q", 32, 32)))
    mnt = stfs.mount(folder)
    stfs.run("merge", mnt, "--lora", "lora", "--weight", "1e-6")
    assert "accept=values" in stfs.run("convert", mnt, "out", "--dtype=BF16", *way, code=5).stderr
    stfs.run("convert", mnt, "out", "--dtype=F64", *way)


def test_a_damaged_model_that_is_mounted_read_only_needs_a_repair(stfs, source, model):
    source.write_bytes(source.read_bytes() + b"junk")
    mnt = stfs.mount(source)
    assert "-o repair" in stfs.run("convert", mnt, "out", code=3).stderr
    stfs.run("convert", mnt, "out", "-orepair")
    assert reference.load(stfs.root / "out" / SINGLE) == model


def test_a_mount_can_be_mounted_to_look_at(stfs, mnt, model):
    mnt.sh("rm step.*")
    del model["step"]
    assert stfs.mount(mnt.path, "ro", "tree").read() == model
    assert "-o ro" in stfs.refusal(mnt.path).message


def test_an_input_mount_with_problems_says_so(stfs, folder, mnt, model):
    target = model.write(folder / "target.safetensors")
    (mnt / "step.json").write_text("{")
    for verb, *rest in (["merge", mnt], ["set", "new", f"{mnt.path}::step"]):
        assert "not make a valid model yet" in stfs.run(verb, target, *rest, code=3).stderr


def test_meta_says_that_it_counts_staged_edits(stfs, source):
    assert stfs.run("meta", source).stderr == ""
    stfs.run("meta", source, "k=v")
    assert "staged" in stfs.run("meta", source, "k").stderr


def test_pack_is_held_by_a_mounts_warnings(stfs, folder):
    mnt = stfs.mount(merging.save(folder / SINGLE, {"w": merging.noise(4)}))
    stfs.run("calc", mnt, "x / 0")
    assert "accept=values" in stfs.run("pack", mnt, "out.safetensors", code=5).stderr
    stfs.run("pack", mnt, "out.safetensors", "-oaccept=values")
