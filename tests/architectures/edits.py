"""Ordinary edits of a model's structure, whole and half done, as data."""

import contextlib
import json
import random
import re
import shutil
from dataclasses import dataclass, field

from architectures.tiny import merged
from safetensors import safe_open

# For each kind of edit, the settings that it changes and by how much.
_STEPS = {
    ("layers", -1): "num_hidden_layers n_layer n_layers num_layers encoder_layers decoder_layers "
    "depth depths num_decoder_layers num_single_layers layers_per_block "
    "transformer_layers_per_block",
    ("experts", -2): "num_experts num_local_experts n_routed_experts",
    ("widths", -8): "hidden_size n_embd d_model dim hidden_sizes intermediate_size d_ff ffn_dim "
    "decoder_ffn_dim hidden_dim moe_intermediate_size block_out_channels cross_attention_dim "
    "joint_attention_dim text_dim max_position_embeddings n_positions",
    ("widths", -2): "num_attention_heads num_heads",
    ("widths", -1): "num_key_value_heads",
    ("tokens", -8): "vocab_size",
}
STEPS = {key: step for step, keys in _STEPS.items() for key in keys.split()}
SWITCHES = ("tie_word_embeddings", "attention_bias", "use_bias", "qkv_bias")
NUMBERED = re.compile(r"(.*?\.)(\d+)(\..*)")


@dataclass
class Edit:
    kind: str
    title: str
    config: dict | None = None
    removed: list = field(default_factory=list)
    shapes: dict = field(default_factory=dict)
    renamed: list = field(default_factory=list)

    def apply(self, mount):
        """Makes the edit with the files of a mount."""
        for name in self.removed:
            for ending in ("bin", "json"):
                (mount / f"{name}.{ending}").unlink()
        for old, new in self.renamed:
            for ending in ("bin", "json"):
                (mount / f"{old}.{ending}").rename(mount / f"{new}.{ending}")
        for name, (dtype, shape, size) in self.shapes.items():
            (mount / f"{name}.bin").write_bytes(random.Random(name).randbytes(size))
            (mount / f"{name}.json").write_text(json.dumps({"dtype": dtype, "shape": shape}))
        if self.config is not None:
            (mount / ".as/model/config.json").write_text(json.dumps(self.config, indent=2))


def read_shapes(path):
    with safe_open(path, "pt") as file:
        return {
            name: (file.get_slice(name).get_dtype(), list(tensor.shape), tensor.nbytes)
            for name in file.keys()  # noqa: SIM118
            for tensor in [file.get_tensor(name)]
        }


def changes_of(config, wrap=lambda change: change):
    """Each setting that can be made smaller or switched, in nested configs too."""
    for key, value in config.items():
        if isinstance(value, dict) and key.endswith("_config"):
            yield from changes_of(value, lambda change, key=key: wrap({key: change}))
        elif key in SWITCHES and isinstance(value, bool):
            yield "tensors", wrap({key: not value})
        elif key in STEPS and type(value) is int and value + STEPS[key][1] > 0:
            yield STEPS[key][0], wrap({key: value + STEPS[key][1]})
        elif key in STEPS and isinstance(value, list):
            yield STEPS[key][0], wrap({key: [*value[:-1], value[-1] + STEPS[key][1]]})


def without_entry(config, count, position):
    """Takes that entry out of each list that has one for each layer."""
    if isinstance(config, dict):
        return {
            key: without_entry(value, count, position) if re.search("layer|config", key) else value
            for key, value in config.items()
        }
    is_for_layers = isinstance(config, list) and len(config) == count
    return config[:position] + config[position + 1 :] if is_for_layers else config


def middle_layer_edits(title, config, change, names, last):
    """`last` has the names that go with the last layer. These edits drop the second instead."""
    found = [NUMBERED.fullmatch(name) for name in last]
    stacks = {match.group(1, 2) for match in found if match}
    if not all(found) or len(stacks) != 1:
        return
    prefix, highest = stacks.pop()
    layers = [match for name in names if (match := NUMBERED.fullmatch(name)) and match[1] == prefix]
    gone = [match[0] for match in layers if match[2] == "1"]
    later = sorted((int(match[2]), match[0], match[3]) for match in layers if int(match[2]) > 1)
    moves = [(name, f"{prefix}{number - 1}{rest}") for number, name, rest in later]
    fitting = without_entry(merged(config, change), int(highest) + 1, 1)
    if moves:
        yield Edit("layers", f"{title}: a gap", fitting, gone)
        yield Edit("layers", f"{title}: renumbered, without the config", None, gone, renamed=moves)
        yield Edit("layers", f"{title}: renumbered, with the config", fitting, gone, renamed=moves)


def edits_towards(kind, change, config, shapes, new_config, new_shapes):
    """The way to what the package itself saves with that change, and parts of that way."""
    title = json.dumps(change)
    removed = [name for name in shapes if name not in new_shapes]
    changed = {name: shape for name, shape in new_shapes.items() if shapes.get(name) != shape}
    typed = merged(config, change)
    yield Edit(kind, f"{title}: only the config", typed)
    if not removed and not changed:
        return
    yield Edit(kind, f"{title}: only the tensors", None, removed, changed)
    yield Edit(kind, f"{title}: both", new_config, removed, changed)
    if typed != new_config:
        yield Edit(kind, f"{title}: both, but no other setting", typed, removed, changed)
    if len(removed) + len(changed) > 1:
        left = random.Random(title).choice([*removed, *changed])
        yield Edit(
            kind,
            f"{title}: both, but for {left}",
            new_config,
            [name for name in removed if name != left],
            {name: shape for name, shape in changed.items() if name != left},
        )
    if kind == "layers":
        yield from middle_layer_edits(title, config, change, shapes, removed)


def tensor_edits(names):
    dice = random.Random(len(names))
    inside = [name for name in names if NUMBERED.fullmatch(name)]
    outside = [name for name in names if name not in inside]
    for name in dice.sample(inside, 2) + dice.sample(outside, min(2, len(outside))):
        yield Edit("tensors", f"without {name}", removed=[name])
    family = re.sub(r"\d+", "*", dice.choice(inside))
    members = [name for name in inside if re.sub(r"\d+", "*", name) == family]
    yield Edit("tensors", f"without {family}", removed=members)


def all_edits(architecture, folder, scratch):
    """Saves the model into `folder`, and yields the edits of it."""
    config = architecture.save(folder)
    shapes = read_shapes(folder / architecture.weights)
    yield from tensor_edits(list(shapes))
    for kind, change in changes_of(config):
        shutil.rmtree(scratch, ignore_errors=True)
        new_config = None
        # An architecture may not exist in that size.
        with contextlib.suppress(Exception):
            new_config = architecture.save(scratch, change)
        if new_config:
            new_shapes = read_shapes(scratch / architecture.weights)
            yield from edits_towards(kind, change, config, shapes, new_config, new_shapes)
