"""-o threads=N bounds the threads that compute, and changes no result."""

from pathlib import Path

import pytest

from support.merging import factors, noise, pair, save, save_peft
from support.processes import bytes_read

SHAPE = (1500, 2049)
VIEWS = ["proj.weight.bin", ".as/stats/proj.weight.json"]


@pytest.fixture
def source(folder):
    for seed, name in enumerate(["own", "a", "b"]):
        save(folder / name / "model.safetensors", {"proj.weight": noise(*SHAPE, seed=seed)})
    dora = {"proj.lora_magnitude_vector": abs(noise(SHAPE[0]))}
    save_peft(folder / "dora", pair("proj", *factors("proj", *SHAPE)) | dora, use_dora=True)
    return folder / "own/model.safetensors"


@pytest.mark.parallel
@pytest.mark.parametrize(
    "words", ["a --method slerp", "a b --method ties --density 0.3", "--lora dora"]
)
def test_results_are_the_same_with_any_number(stfs, folder, source, words):
    def results(threads):
        output = folder / f"{threads}.safetensors"
        mnt = stfs.mount(source, f"threads={threads}", f"output={output}")
        stfs.run("merge", mnt, *words.split(), cwd=folder)
        stfs.run("cast", mnt, "BF16")
        read = [(mnt / path).read_bytes() for path in VIEWS]
        mnt.umount()
        options = ["--json", "-o", f"threads={threads}"]
        difference = stfs.run("diff", source, output, *options, code=1).stdout
        return [*read, output.read_bytes(), difference]

    assert results(1) == results(2) == results(7)


@pytest.mark.parametrize(("threads", "more"), [(1, 0), (5, 4)])
def test_a_mount_starts_no_more_than_it_may(stfs, source, threads, more):
    mnt = stfs.mount(source, f"threads={threads}", flags=["-s"])
    stfs.run("cast", mnt, "BF16")
    for path in VIEWS:
        (mnt / path).read_bytes()
    names = [path.read_text() for path in Path(f"/proc/{mnt.daemon.pid}").glob("task/*/comm")]
    assert min(more, 1) <= names.count("stfs-pool\n") <= more


@pytest.mark.parametrize("value", ["", "0", "-1", "1025", "2.5", "many"])
def test_a_number_that_cannot_be_had_is_refused(stfs, source, value):
    assert "-o threads" in stfs.run("ls", source, "-o", f"threads={value}", code=2).stderr


@pytest.mark.parametrize("command", ["convert", "unpack"])
@pytest.mark.parametrize("inside", ["", ".as/model"])
def test_a_copy_of_a_mount_can_only_repeat_its_number(stfs, folder, source, command, inside):
    mnt = stfs.mount(source, "threads=2")
    refusal = stfs.run(command, mnt / inside, folder / "out", "-o", "threads=3", code=2)
    assert "does not have -o threads=3" in refusal.stderr
    stfs.run(command, mnt / inside, folder / "out", "-o", "threads=2")


def test_the_option_of_libfuse_points_to_this_one(stfs, source):
    assert "no effect; threads=N" in stfs.mount(source, "max_threads=4").log


@pytest.mark.large
@pytest.mark.slow
def test_wide_factors_of_several_adapters_are_read_once(stfs, folder):
    rows, columns, rank, count = 64, 28672, 128, 5
    save(folder / "wide/model.safetensors", {"proj.weight": noise(rows, columns, dtype="BF16")})
    adapter = pair("proj", *factors("proj", rows, columns, rank, "BF16"))
    mnt = stfs.mount(folder / "wide")
    for number in range(count):
        save_peft(folder / str(number), adapter, r=rank, lora_alpha=number + 1)
        stfs.run("merge", mnt, "--lora", folder / str(number))
    before = bytes_read(mnt.daemon.pid)
    (mnt / "proj.weight.bin").read_bytes()
    assert bytes_read(mnt.daemon.pid) - before < 2.5 * 2 * columns * (rows + count * rank)
    mnt.umount("--discard")
