"""A real model, sharded by `save_pretrained`, edited, and loaded again by `from_pretrained`."""

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from support import shards

MODEL = "distilbert/distilgpt2"
EDITED = "transformer.h.3.mlp.c_fc.weight"


@pytest.fixture(scope="module")
def original():
    return AutoModelForCausalLM.from_pretrained(MODEL)


@pytest.fixture
def saved(original, folder):
    original.save_pretrained(folder, max_shard_size="60MB")
    AutoTokenizer.from_pretrained(MODEL).save_pretrained(folder)
    assert len(set(shards.read_index(folder)["weight_map"].values())) >= 3
    return folder


def assert_loads_as(folder, expected):
    loaded, report = AutoModelForCausalLM.from_pretrained(folder, output_loading_info=True)
    assert not any(report.values()), report
    state = loaded.state_dict()
    assert state.keys() == expected.keys()
    assert [name for name in state if not torch.equal(state[name], expected[name])] == []


def test_an_edit_rewrites_one_shard_and_loads(stfs, original, saved):
    before = shards.identities(saved)
    expected = original.state_dict()
    expected[EDITED] = -expected[EDITED]

    mnt = stfs.mount(saved)
    (mnt / f"{EDITED}.bin").write_bytes(expected[EDITED].numpy().tobytes())
    mnt.umount()

    assert shards.changed_since(before, saved) == {shards.read_index(saved)["weight_map"][EDITED]}
    assert_loads_as(saved, expected)


def test_a_removed_layer_leaves_the_index_that_transformers_expects(stfs, original, saved):
    mnt = stfs.mount(saved)
    mnt.sh("rm transformer.h.5.*")
    mnt.umount(code=5)
    mnt.sh("""sed -i 's/"n_layer": 6/"n_layer": 5/' .as/model/config.json""")
    mnt.umount()

    state = original.state_dict()
    assert_loads_as(saved, {name: state[name] for name in state if ".h.5." not in name})
    count = sum(p.numel() for name, p in original.named_parameters() if ".h.5." not in name)
    totals = shards.read_index(saved)["metadata"]
    assert totals == {"total_parameters": count, "total_size": 4 * count}


def test_a_resharded_output_loads_with_its_tokenizer(stfs, original, saved, tmp_path):
    output = tmp_path / "resharded"
    stfs.mount(saved, f"output={output}", "shard_size=200M").umount()
    sizes = [path.stat().st_size for path in output.glob("*.safetensors")]
    assert len(sizes) < len(list(saved.glob("*.safetensors")))
    assert max(sizes) < 201_000_000
    assert_loads_as(output, original.state_dict())
    assert AutoTokenizer.from_pretrained(output).encode("Hello world") == [15496, 995]
