"""Checkpoints that real torch saves must convert to the tensors that it loads, bit for bit."""

import argparse
import collections
import json
import mmap
import os
import random
import zipfile

import numpy as np
import pytest
import safetensors
import torch
import torch.distributed.checkpoint as dcp
from safetensors.torch import load_file
from transformers import GPT2Config, GPT2LMHeadModel

from support import corpus, files

MEMORY_LIMIT = 100_000_000
OLD_DTYPES = "float64 float32 float16 bfloat16 int64 int32 int16 int8 uint8 bool complex64"
NEW_DTYPES = "uint16 uint32 uint64 float8_e4m3fn float8_e5m2 float8_e4m3fnuz float8_e5m2fnuz"

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


class Subclass(torch.Tensor):
    pass


class Bag(dict):
    pass


class Row(list):
    pass


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.body = torch.nn.Sequential(
            torch.nn.Conv2d(1, 2, 3, bias=False), torch.nn.BatchNorm2d(2)
        )
        self.again = self.body[0]
        self.words = torch.nn.ParameterDict({"*": torch.nn.Parameter(torch.randn(1, 8))})
        self.scales = torch.nn.ParameterList([torch.nn.Parameter(torch.randn(2))])
        self.register_buffer("mask", torch.ones(2), persistent=False)
        self.register_buffer("absent", None)
        self.register_module("nothing", None)
        self.stride = torch.tensor([8.0])


def bits(tensor):
    tensor = tensor.detach().resolve_conj().resolve_neg()
    flat = torch.empty(tensor.shape, dtype=tensor.dtype).copy_(tensor).reshape(-1)
    return flat.view(torch.uint8).numpy().tobytes()


def flatten(value, path=()):
    if isinstance(value, torch.Tensor):
        yield ".".join(path), value
    elif isinstance(value, np.ndarray):
        native = value.astype(value.dtype.newbyteorder("="), order="C")
        yield ".".join(path), torch.from_numpy(native)
    elif isinstance(value, torch.nn.Module):
        yield from flatten(value.state_dict(), path)
    elif isinstance(value, dict | list | tuple):
        for key, member in value.items() if isinstance(value, dict) else enumerate(value):
            yield from flatten(member, (*path, str(key)))


def metadata(path):
    with safetensors.safe_open(path, "pt") as file:
        return file.metadata()


def load_with_ties(path):
    tensors, ties = load_file(path), metadata(path)
    assert ties.pop("format") == "pt"
    return tensors | {name: tensors[kept] for name, kept in ties.items()}


def assert_holds(output, expected):
    found, expected = load_with_ties(output), dict(flatten(expected))
    assert found.keys() == expected.keys()
    for name, tensor in expected.items():
        assert (found[name].dtype, found[name].shape) == (tensor.dtype, tensor.shape), name
        same = bits(found[name]) == bits(tensor)
        assert same, name


def load(path):
    return torch.load(path, map_location="cpu", weights_only=False)


def noise(dtype, *shape):
    limit = 2 if dtype == torch.bool else 256
    raw = torch.randint(limit, (*shape[:-1], shape[-1] * dtype.itemsize), dtype=torch.uint8)
    return raw.view(dtype)


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.fixture
def path(folder):
    return folder / "model.pt"


@pytest.fixture
def output(tmp_path):
    return tmp_path / "out.safetensors"


@pytest.fixture(params=["zip", "legacy"])
def save(request, path):
    zipped = request.param == "zip"
    return lambda value, **how: torch.save(
        value, path, _use_new_zipfile_serialization=zipped, **how
    )


@pytest.fixture
def convert(stfs, path, output):
    return lambda options="", code=0: stfs.run("convert", path, output, "-o", options, code=code)


@pytest.mark.parametrize("public", corpus.files("torch", "*.pt"))
def test_public_checkpoint(stfs, public, output):
    stfs.run("convert", public, output)
    assert_holds(output, load(public))


@pytest.mark.parametrize("protocol", [1, 2, 3, 4, 5])
def test_dtypes_and_nesting(save, convert, path, output, protocol):
    tagged = torch.nn.Parameter(torch.randn(2))
    tagged.note = "has state"
    state = {name: noise(getattr(torch, name), 3, 5) for name in OLD_DTYPES.split()}
    state["odd"] = [torch.tensor(7), (torch.empty(0, 3), {5: torch.empty(0), -300: tagged})]
    state["wrapped"] = collections.defaultdict(list, p=torch.nn.Parameter(torch.randn(2)))
    state["é/ü"] = torch.nn.BatchNorm1d(2).state_dict()
    state["plain"] = [1.5, 2**80, b"bytes", "x" * 10_000, None, {1}, torch.Size([2]), torch.half]
    save(state, pickle_protocol=protocol)
    convert()
    assert_holds(output, load(path))


def test_newer_dtypes_and_subclasses(convert, path, output):
    names = [*NEW_DTYPES.split(), "float8_e8m0fnu"]
    state = {name: noise(getattr(torch, name), 4, 6)[1:].T for name in names}
    state["float4"] = noise(torch.float4_e2m1fn_x2, 4, 6)[1:]
    state["subclass"] = torch.randn(3).as_subclass(Subclass)
    torch.save(state, path)
    convert()
    assert_holds(output, load(path))


def test_views(save, convert, path, output):
    base, waves = torch.randn(6, 8, 10), torch.randn(5, 7, dtype=torch.complex64)
    state = {
        "slice": base[2:4],
        "columns": base[:, 1:7:2, 3],
        "permuted": base.permute(2, 0, 1),
        "channels_last": torch.randn(2, 3, 4, 5).to(memory_format=torch.channels_last),
        "expanded": base[0, :, :1].expand(3, 8, 4),
        "overlapping": base.flatten().unfold(0, 7, 2),
        "diagonal": base[1].diagonal(),
        "element": base[5, 7, 9],
        "empty": base[6:],
        "waves": waves,
        "conjugate": waves.conj(),
        "adjoint": waves.mH,
        "negative": waves.clone().conj().imag.detach(),
        "negative_complex": waves.conj()._neg_view(),
        "negative_integers": torch.tensor([0, 1, -256, -(2**63)])._neg_view(),
    }
    assert state["negative"].is_neg()
    save(state)
    convert()
    assert_holds(output, load(path))
    assert metadata(output) == {"format": "pt"}


def test_random_strides_at_random_offsets(stfs, path):
    chance = random.Random(0)
    bases = [noise(dtype, 1 << 21) for dtype in (torch.uint8, torch.int16, torch.int64)]
    state = {}
    for number in range(150):
        shape = [chance.choice([1, 2, 3, 7, 20]) for _ in range(chance.randint(1, 4))]
        strides = [chance.choice([0, 1, 2, 7, 20, 300, 2500, 25_000]) for _ in shape]
        state[str(number)] = chance.choice(bases).as_strided(shape, strides, chance.randrange(99))
    torch.save(state, path)
    mnt = stfs.mount(path, "direct_io")
    for name, tensor in state.items():
        expected = bits(tensor)
        start, size = chance.randrange(len(expected)), chance.randrange(1, 5000)
        assert (mnt / f"{name}.bin").read_bytes() == expected, name
        assert files.read_at(mnt / f"{name}.bin", start, size) == expected[start:][:size], name


def test_transposes_longer_than_a_window(convert, path, output):
    base = noise(torch.int32, 1500, 3001)
    state = {"wide": base.T, "cube": base.view(30, 50, 3001).permute(2, 0, 1)[1:]}
    torch.save(state | {"tall": base.view(3, -1).T, "column": base[:, 5]}, path)
    convert()
    assert_holds(output, load(path))


def test_big_endian(convert, path, output, tmp_path):
    state = {name: noise(getattr(torch, name), 3, 5) for name in OLD_DTYPES.split()}
    torch.save(state | {"view": state["complex64"].mH}, tmp_path / "little.pt")
    with zipfile.ZipFile(tmp_path / "little.pt") as little, zipfile.ZipFile(path, "w") as big:
        for name in little.namelist():
            big.writestr(name, b"big" if name.endswith("/byteorder") else little.read(name))
    convert()
    assert bits(load(path)["int32"]) != bits(state["int32"])
    assert_holds(output, load(path))


@pytest.mark.parametrize(("options", "ties"), [("", {"b": "z", "u": "t"}), ("untie", {})])
def test_only_the_very_same_view_is_a_tie(save, convert, output, options, ties):
    base = torch.randn(4, 4)
    state = {"z": base, "b": base.detach(), "t": base.T, "u": base.T, "flat": base.view(16)}
    state |= {"copy": base.clone(), "none": torch.empty(0), "nothing": torch.empty(0)}
    save(state)
    convert(options)
    assert metadata(output) == {"format": "pt", **ties}
    assert_holds(output, state)


@pytest.mark.parametrize("key", [None, "ema", ""])
def test_training_checkpoint(save, convert, output, key):
    net = torch.nn.Linear(2, 2)
    optimizer = torch.optim.Adam(net.parameters())
    net(torch.ones(2)).sum().backward()
    optimizer.step()
    state = {
        "hyper_parameters": argparse.Namespace(rate=0.1),
        "state_dict": net.state_dict(),
        "ema": {"weight": torch.randn(2, 2)},
        "optimizer_states": [optimizer.state_dict()],
        "callbacks": {argparse.Action: {"best": torch.tensor(0.5)}, "net": torch.nn.Linear(1, 1)},
    }
    save(state)
    said = convert("" if key is None else f"key={key}").output
    assert 'skipped argparse.Namespace at "hyper_parameters"' in said
    assert ("callbacks.net.weight" in said) == (key != "")
    assert ("optimizer_states.0.state.0.exp_avg" in said) == (key != "")
    assert ("ema.weight" in said) == (key is None)
    state["callbacks"]["argparse.Action"] = state["callbacks"].pop(argparse.Action)
    assert_holds(output, state if key == "" else state[key or "state_dict"])


@pytest.mark.parametrize("protocol", [1, 2, 4])
def test_whole_module_is_its_state_dict(save, convert, output, protocol):
    net = Net()
    save(net, pickle_protocol=protocol)
    assert "left out 2 tensors of" in convert("untie").output
    restored = Net()
    restored.load_state_dict(load_file(output))
    assert_holds(output, net)


@pytest.mark.parametrize("protocol", [1, 2, 4])
def test_objects_beside_plain_tensors(save, convert, output, protocol):
    bag = Bag(w=torch.randn(3), row=Row([torch.randn(2), Net()]))
    state = {"ema": Net(), "bag": bag, "step": torch.tensor(1)}
    save(state, pickle_protocol=protocol)
    convert()
    assert_holds(output, state)


@pytest.mark.parametrize("protocol", [1, 2, 3, 4, 5])
def test_numpy_arrays(save, convert, output, protocol):
    chance = np.random.default_rng(0)
    codes = [*"efdFbhilBHIL", ">f4", ">c8", ">i2"]
    state = {code: np.frombuffer(chance.bytes(48), code).reshape(3, -1).copy() for code in codes}
    big = chance.standard_normal((30, 50, 70))
    state |= {"big": big, "fortran": np.asfortranarray(big), "permuted": big.transpose(1, 2, 0)}
    state |= {"bool": big > 0, "scalar": np.array(2.5), "empty": np.ones((0, 3)), "same": big}
    save(state | {"labels": np.array(["cat"]), "loss": np.float32(1)}, pickle_protocol=protocol)
    convert()
    assert_holds(output, state)


def _with_unregistered_layer():
    net = Net()
    net.heads = [torch.nn.Linear(2, 2)]
    return net


def _with_attribute():
    bag = Bag(w=torch.ones(1))
    bag.extra = torch.ones(2)
    return bag


def _quantised():
    return torch.ao.quantization.quantize_dynamic(torch.nn.Sequential(torch.nn.Linear(4, 4)))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "make",
    [
        lambda: argparse.Namespace(w=torch.ones(2)),
        lambda: argparse.Namespace(w=np.ones(2)),
        lambda: np.array([np.ones(2), None], object),
        lambda: np.ma.masked_array(np.ones(2)),
        lambda: np.ones(2, np.complex128),
        lambda: np.ones(2, [("a", "f4")]),
        _with_unregistered_layer,
        _with_attribute,
        _quantised,
    ],
)
def test_what_cannot_be_read_is_lost(stfs, convert, path, output, make):
    torch.save({"held": make(), "step": torch.tensor(1)}, path)
    assert "-o repair" in convert(code=3).output
    assert "lost: held" in convert("repair").output
    stfs.run("diff", path, output, code=1)


def test_distributed_checkpoint_is_named(stfs, folder):
    state = {"a": torch.ones(4), "b": torch.zeros(400)}
    dcp.save(state, checkpoint_id=folder, no_dist=True)
    assert "dcp_to_torch" in stfs.run("check", folder / "__0_0.distcp", code=(1, 3)).output


@pytest.mark.parametrize("with_checksums", [True, False])
def test_sound_checksums(stfs, path, with_checksums):
    torch.serialization.set_crc32_options(with_checksums)
    try:
        torch.save({"w": torch.ones(1 << 19)}, path)
    finally:
        torch.serialization.set_crc32_options(True)
    assert ("without checksums" in stfs.run("check", "--values", path).stdout) != with_checksums


@pytest.mark.parametrize("library", [torch, np])
def test_tensor_on_a_tensor_is_told_of(save, convert, output, library):
    weight = torch.nn.Parameter(torch.ones(2))
    weight.scale = library.ones(1)
    save({"weight": weight})
    assert "1 tensor used as an attribute" in convert().output
    assert_holds(output, {"weight": weight})


def test_unrepresentable_tensors_are_named(stfs, save, convert, path, output):
    kept = {"kept": torch.randn(3)}
    others = {
        "sparse": torch.eye(3).to_sparse(),
        "quantised": torch.quantize_per_tensor(torch.ones(3), 0.1, 0, torch.qint8),
        "complex128": torch.ones(2, dtype=torch.complex128),
        "meta": torch.empty(2, device="meta"),
    }
    save(others | kept)
    mnt = stfs.mount(path)
    assert (mnt / "kept.bin").read_bytes() == bits(kept["kept"])
    refusal = convert(code=3).output
    assert not output.exists()
    for said in (mnt.log, refusal, convert("repair").output):
        for name in others:
            assert name in said.split(f'"{name}" cannot be represented')[1].splitlines()[0]
    assert_holds(output, kept)


def test_gru_in_one_buffer(save, convert, output):
    gru, restored = torch.nn.GRU(4, 5, 2), torch.nn.GRU(4, 5, 2)
    buffer = torch.nn.utils.parameters_to_vector(gru.parameters()).detach()
    torch.nn.utils.vector_to_parameters(buffer, gru.parameters())
    assert len({weight.untyped_storage().data_ptr() for weight in gru.parameters()}) == 1
    save(gru.state_dict())
    convert()
    restored.load_state_dict(load_file(output))
    steps = torch.randn(3, 4)
    assert torch.equal(restored(steps)[0], gru(steps)[0])


@pytest.mark.parametrize("sharded", [False, True])
def test_gpt2_with_tied_embeddings(stfs, folder, tmp_path, sharded):
    config = GPT2Config(n_layer=2, n_head=2, n_embd=16, vocab_size=50, n_positions=8)
    model = GPT2LMHeadModel(config).eval()
    config.save_pretrained(folder)
    state = model.state_dict()
    homes = dict.fromkeys(state, "pytorch_model.bin")
    if sharded:
        homes = {name: f"pytorch_model-0000{1 + ('.h.' in name)}-of-00002.bin" for name in state}
        (folder / "pytorch_model.bin.index.json").write_text(json.dumps({"weight_map": homes}))
    for home in set(homes.values()):
        torch.save({name: state[name] for name in state if homes[name] == home}, folder / home)

    stfs.run("convert", folder, tmp_path / "out")
    first = min((tmp_path / "out").glob("*.safetensors"))
    assert metadata(first) == {"format": "pt", "lm_head.weight": "transformer.wte.weight"}
    restored = GPT2LMHeadModel.from_pretrained(tmp_path / "out")
    tokens = torch.tensor([[1, 2, 3]])
    assert torch.equal(restored(tokens).logits, model(tokens).logits)


def test_zip64_in_a_sparse_file(stfs, path):
    with torch.serialization.skip_data():
        torch.save({"huge": torch.empty(5 << 30, dtype=torch.uint8), "tail": torch.ones(1)}, path)
    # The storage that torch maps starts where the entry's bytes do.
    with torch.serialization.set_default_mmap_options(mmap.MAP_SHARED):
        state = torch.load(path, mmap=True)
    state["huge"][-1], state["tail"][0] = 7, 1.5
    mnt = stfs.mount(path)
    assert files.read_at(mnt / "huge.bin", (5 << 30) - 2, 9) == b"\0\7"
    assert (mnt / "tail.bin").read_bytes() == bits(state["tail"])


@pytest.mark.skipif("STFS_LARGE" not in os.environ, reason="writes 10 GB; needs STFS_LARGE=1")
def test_over_4_gib_in_little_memory(stfs, path, output):
    huge = torch.arange((1 << 29) + 1000)
    state = {"huge": huge, "tail": torch.randn(9), "turned": huge[-(1 << 26) :].view(8192, -1).T}
    try:
        torch.save(state, path)
        mnt = stfs.mount(path, f"output={output}")
        mnt.commit()
        print("peak memory:", mnt.daemon.peak_memory())
        assert mnt.daemon.peak_memory() < MEMORY_LIMIT
        mnt.umount()
        found, expected = load_file(output), torch.load(path, mmap=True)
        assert found.keys() == expected.keys()
        assert all(torch.equal(found[name], expected[name]) for name in expected)
    finally:
        path.unlink(missing_ok=True)
        output.unlink(missing_ok=True)


def test_a_merge_opens_its_input_by_the_key_of_the_mount(stfs, folder, output):
    for name, value in (("a.ckpt", 1.0), ("b.ckpt", 11.0)):
        state = {"state_dict": {"w": torch.full([2], value)}}
        torch.save(state | {"ema": {"w": torch.full([2], value + 2)}}, folder / name)
    mnt = stfs.mount(folder / "a.ckpt", "key=ema", f"output={output}")
    stfs.run("merge", mnt, folder / "b.ckpt")
    mnt.umount()
    assert load_file(output)["w"].tolist() == [8, 8]
