"""Which setting of a config is blamed when a model has several stacks or heads."""

import json

import pytest

from support.models import Model, Tensor

PLAIN = {"num_layers": 3}
BOTH = {"encoder_layers": 3, "decoder_layers": 3}
ALL = BOTH | {"num_hidden_layers": 3}
NESTED = {"encoder": {"depth": 3}, "decoder": {"depth": 3}}


@pytest.fixture
def mount_with(stfs, folder):
    def mount(config, shapes):
        tensors = {name: Tensor.random("F32", shape) for name, shape in shapes.items()}
        Model(tensors).write(folder / "model.safetensors")
        (folder / "config.json").write_text(json.dumps(config))
        return stfs.mount(folder)

    return mount


def layers(*prefixes):
    return {f"{prefix}.{number}.w": [1] for prefix in prefixes for number in range(3)}


def messages(mnt):
    return [warning["message"] for warning in mnt.status()["warnings"]]


@pytest.mark.parametrize(
    ("config", "shortened", "changes", "blamed"),
    [
        (BOTH, ["decoder"], {}, ["decoder_layers"]),
        (BOTH, ["decoder"], {"decoder_layers": 2}, []),
        (BOTH, ["decoder"], {"encoder_layers": 2}, ["encoder_layers", "decoder_layers"]),
        (ALL, ["decoder"], {}, ["decoder_layers"]),
        (ALL, ["decoder"], {"decoder_layers": 2}, []),
        (ALL, ["decoder"], {"num_hidden_layers": 2}, ["decoder_layers", "num_hidden_layers"]),
        (ALL, ["encoder"], {"encoder_layers": 2}, ["num_hidden_layers"]),
        (ALL, ["encoder"], {"encoder_layers": 2, "num_hidden_layers": 2}, []),
        (PLAIN, ["decoder"], {}, ["num_layers"]),
        (PLAIN, ["decoder"], {"num_layers": 2}, ["num_layers"]),
        (PLAIN, ["decoder"], {"num_decoder_layers": 2}, []),
        (PLAIN, ["decoder"], {"num_decoder_layers": 1}, ["num_decoder_layers"]),
        (PLAIN, ["encoder"], {"num_layers": 2}, ["num_layers"]),
        (PLAIN, ["encoder"], {"num_layers": 2, "num_decoder_layers": 3}, []),
        (PLAIN, ["encoder", "decoder"], {"num_layers": 2}, []),
        (NESTED, ["decoder"], {}, ["decoder/depth"]),
        (NESTED, ["decoder"], {"decoder": {"depth": 2}}, []),
    ],
)
def test_an_encoder_and_a_decoder_are_told_apart(mount_with, config, shortened, changes, blamed):
    mnt = mount_with(config, layers("encoder", "decoder"))
    for side in shortened:
        mnt.sh(f"rm {side}.2.*")
    (mnt / ".as/model/config.json").write_text(json.dumps(config | changes))
    assert sorted(message.split()[0] for message in messages(mnt)) == sorted(blamed)


@pytest.mark.parametrize(
    ("text", "vision", "blamed"),
    [(3, 3, ["vision"]), (3, 2, []), (2, 3, ["text", "vision"]), (2, 2, ["text"])],
)
def test_towers_are_told_apart(mount_with, text, vision, blamed):
    def config(*depths):
        return {f"{key}_config": {"depth": depths[i]} for i, key in enumerate(["text", "vision"])}

    mnt = mount_with(config(3, 3), layers("text_model.encoder", "vision_model.encoder"))
    mnt.sh("rm vision_model.encoder.2.*")
    (mnt / ".as/model/config.json").write_text(json.dumps(config(text, vision)))
    assert [message.split("_")[0] for message in messages(mnt)] == blamed


def test_an_adapter_may_have_gaps(mount_with):
    mnt = mount_with({}, {f"layers.{number}.q.lora_A.weight": [1] for number in range(3)})
    mnt.sh("rm layers.1.*")
    assert messages(mnt) == []


def test_a_model_that_holds_an_adapter_is_still_counted(mount_with):
    mnt = mount_with(PLAIN, layers("h") | {"h.0.q.lora_A.weight": [1]})
    mnt.sh("rm h.2.*")
    assert messages(mnt) == ["num_layers is 3, but h.* has 2 layers; change one of them"]


def test_one_count_for_both_halves_is_not_to_be_changed(mount_with):
    mnt = mount_with(PLAIN, layers("encoder", "decoder"))
    mnt.sh("rm decoder.2.*")
    (message,) = messages(mnt)
    assert "num_decoder_layers" in message


def test_a_stack_that_had_the_count_by_chance_is_excused(mount_with):
    mnt = mount_with(PLAIN, layers("blocks", "heads"))
    mnt.sh("rm blocks.2.*; sed -i s/3/2/ .as/model/config.json")
    assert messages(mnt) == []


def test_layers_are_counted_under_a_new_prefix(stfs, mount_with):
    mnt = mount_with(PLAIN, layers("model.h"))
    stfs.run("rename", mnt, r"^model\.", "")
    assert messages(mnt) == []
    mnt.sh("rm h.1.*")
    gap, count = messages(mnt)
    assert gap.startswith("this layer is missing")
    assert count.startswith("num_layers is 3, but h.* has 2 layers")


@pytest.mark.parametrize("head", ["vocab_projector.bias", "cls.predictions.decoder.bias"])
def test_a_head_must_grow_with_the_vocabulary(stfs, mount_with, head):
    mnt = mount_with({"vocab_size": 4}, {"wte": [4, 2], head: [4]})
    stfs.run("set", mnt, "wte", "wte", "wte@:1")
    mnt.sh("sed -i s/4/5/ .as/model/config.json")
    assert messages(mnt) == [f"vocab_size is 5, but {head} has 4 rows; change one of them"]
