"""`stfs discard`, of everything and by a GLOB."""

import fnmatch
from dataclasses import replace

from stateful.slots import BIN, JSON, Data, Link, Sidecar, ties_of
from stateful.table import operation


def holder_of(draft, tensor):
    """The name that a tensor of the source has now, or None."""
    return next((name for name in draft.having(Data) if draft.bins[name].origin == tensor), None)


def select(draft, globs):
    """The names to clear, and the tensors of the source to put back."""
    known = {
        *draft.bins,
        *draft.sidecars,
        *draft.inputs,
        *draft.source.tensors,
        *ties_of(draft.source),
    }
    names = {name for glob in globs for name in fnmatch.filter(known, glob)}
    tensors = names & draft.source.tensors.keys()
    tensors |= {draft.bins[name].origin for name in names if draft.holds_data(name)} - {None}
    return names | {holder_of(draft, tensor) for tensor in tensors} - {None}, tensors


def clear(draft, name, tensors):
    draft.bins.pop(name, None)
    draft.inputs.discard(name)
    sidecar = draft.sidecars.get(name)
    is_untouched = isinstance(sidecar, Sidecar) and not sidecar.edited
    if not is_untouched or sidecar.origin in {None, *tensors}:
        draft.sidecars.pop(name, None)


def put_source_tie(draft, name):
    tensor = draft.source.metadata[name]
    for files in draft.files.values():
        files[name] = Link(holder_of(draft, tensor) or tensor, tensor, from_source=True)
    if isinstance(draft.metadata, dict):
        draft.metadata[name] = tensor


def restore(draft, names, tensors):
    for name in names:
        draft.link_typed_ties(name)
    for name in names:
        clear(draft, name, tensors)
    for name in tensors:
        draft.put_source_tensor(name)
    for ending in (BIN, JSON):
        for name in draft.having(Link, ending):
            link = draft.files[ending][name]
            if link.made_for in tensors:
                draft.files[ending][name] = replace(link, target=link.made_for)
    for name in names & ties_of(draft.source).keys():
        put_source_tie(draft, name)


@operation(12, atomic=True)
def discard_matching(s):
    known = {*s.draft.bins, *s.draft.source.tensors, *ties_of(s.draft.source)}
    globs = [s.pick(known) for _ in range(s.random.choice([1, 1, 1, 2]))]
    if s.chance(0.2):
        globs = [
            s.pick([glob for glob in ("*.w", "a.*", "c*", "[a-z]*") if fnmatch.filter(known, glob)])
        ]
    names, tensors = select(s.draft, globs)
    if (tensors - names) & s.draft.bins.keys():
        s.command("discard", *globs, code=5)
        return
    restore(s.draft, names, tensors)
    s.command("discard", *globs)


@operation(2, atomic=True)
def discard_metadata(s):
    draft = s.draft
    draft.metadata, draft.metadata_edited = dict(draft.source.metadata), False
    for name, tensor in ties_of(draft.source).items():
        if name not in draft.bins and holder_of(draft, tensor):
            put_source_tie(draft, name)
    s.command("discard", "__metadata__")


@operation(1, atomic=True)
def discard_everything(s):
    s.start_from(s.draft.source)
    s.command("discard")
