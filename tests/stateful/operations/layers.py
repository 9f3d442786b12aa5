"""`rm`, `meta` and `graft`, and `layers`, `experts` and `tokens` on what a graft has brought."""

import json

import numpy as np

from stateful.operations.parts import live_ties
from stateful.operations.values import is_half_untied
from stateful.session import NAMES
from stateful.slots import BIN, JSON, Data, Link, Sidecar, Spec
from stateful.table import operation
from support.models import Model, Tensor

MIXTURE = ["gate.weight", "experts.0.w", "experts.1.w"]
SPEC = Spec("F32", [2, 3])


def is_linked_to(draft, name):
    return any(
        draft.files[ending][link].target == name
        for ending in (BIN, JSON)
        for link in draft.having(Link, ending)
    )


def graft(s, names, spec=SPEC, data=None):
    s.need(not any(is_half_untied(s.draft, name) for name in names))
    other = Model({name: Tensor(*spec, data or s.data(24)) for name in names})
    path = other.write(s.folder.parent / "donor.safetensors")
    for name, tensor in other.tensors.items():
        if not s.draft.holds_data(name):
            s.draft.sidecars.pop(name, None)
        s.draft.assign(name, spec, tensor.data)
    try:
        result = s.query("graft", path, "*")
    finally:
        path.unlink()
    assert sorted(result["added"] + result["replaced"]) == sorted(names)


def layers_of_stack(s):
    """How many it has, if each is whole and has nothing to do with a tie."""
    live_ties(s)
    names = {name for files in s.draft.files.values() for name in files if name.startswith("h.")}
    names -= set(NAMES)
    count = len(names) // len(MIXTURE)
    s.need(count and names == {f"h.{n}.m.{part}" for n in range(count) for part in MIXTURE})
    for name in names:
        s.need(s.draft.holds_data(name) and isinstance(s.draft.sidecars.get(name), Sidecar))
        s.need(s.draft.spec_of(name) == SPEC and not is_linked_to(s.draft, name))
    return count


def move(s, new_names):
    for files in s.draft.files.values():
        taken = {old: files.pop(old) for old in new_names}
        files |= {new: taken[old] for old, new in new_names.items() if new}


@operation(4, atomic=True)
def remove_by_glob(s):
    ties = live_ties(s)
    name = s.pick(s.draft.bins)
    s.need(not is_linked_to(s.draft, name))
    s.need(sum(s.draft.follow(tie) == s.draft.follow(name) for tie in ties) <= 1)
    s.need(name in ties or not any(s.draft.follow(tie) == name for tie in ties))
    for files in s.draft.files.values():
        files.pop(name, None)
    assert s.query("rm", name)["removed"] == [name]


@operation(2, atomic=True)
def set_metadata(s):
    s.need(isinstance(s.draft.metadata, dict))
    value = f"text {len(s.transcript)}"
    s.draft.metadata, s.draft.metadata_edited = s.draft.metadata | {"note": value}, True
    assert s.query("meta", f"note={value}")["set"] == ["note"]


@operation(3, atomic=True)
def graft_a_tensor(s):
    name = s.pick(set(NAMES) - set(live_ties(s)))
    s.need(s.draft.holds_data(name) or not is_linked_to(s.draft, name))
    graft(s, [name])


@operation(15, atomic=True)
def graft_a_stack(s):
    live_ties(s)
    s.need(not any(name[2:3].isdigit() for files in s.draft.files.values() for name in files))
    graft(s, [f"h.{layer}.m.{part}" for layer in range(2) for part in MIXTURE])


@operation(30, atomic=True)
def reorder_layers(s):
    count = layers_of_stack(s)
    order = s.random.choices(range(count), k=s.random.randint(1, 3))
    places = {layer: order.index(layer) for layer in order}
    places |= {layer: layer for place, layer in enumerate(order) if place == layer}
    for part in MIXTURE:
        name = f"h.{{}}.m.{part}".format
        contents = [s.draft.bins[name(layer)].content for layer in order]
        move(s, {name(n): n in places and name(places[n]) for n in range(count)})
        for place in set(range(len(order))) - set(places.values()):
            s.draft.bins[name(place)] = Data(contents[place], None, SPEC)
            s.draft.sidecars[name(place)] = Sidecar(SPEC, edited=False)
    result = s.query("layers", *map(str, order))
    assert [each["layer"] for each in result["layers"]] == order


@operation(20, atomic=True)
def swap_experts(s):
    for layer in range(layers_of_stack(s)):
        gate, first, second = (f"h.{layer}.m.{part}" for part in MIXTURE)
        rows = s.draft.bins[gate].content
        s.draft.assign(gate, SPEC, rows[12:] + rows[:12])
        move(s, {first: second, second: first})
    s.command("experts", "--keep", "1+0")


@operation(3)
def add_a_token(s):
    """It is undone, since other operations would break its files. A new step then ends the redo."""
    s.need(s.has_folder() and not any("wte.weight" in files for files in s.draft.files.values()))
    s.need(isinstance(s.draft.metadata, dict))
    live_ties(s)
    rows, known = np.arange(93, dtype="f4").reshape(31, 3), list(map(str, range(31)))
    graft(s, ["wte.weight"], Spec("F32", [31, 3]), rows.tobytes())
    s.end_step()
    files = {"config.json": {"vocab_size": 31}, "tokenizer.json": {"model": {"vocab": known}}}
    for name, content in files.items():
        (s.mnt / ".as/model" / name).write_text(json.dumps(content))
    assert s.query("tokens", "c")["first_id"] == 31
    assert s.path("wte.weight", BIN).read_bytes() == np.vstack([rows, rows.mean(0)]).tobytes()
    s.command("undo", "--to", str(s.timeline.position))
    set_metadata(s)
