"""`stfs discard`, of everything and by a GLOB."""

import fnmatch
from dataclasses import replace

from stateful.plan import Plan
from stateful.slots import BIN, JSON, Data, Link, Sidecar, ties_of
from stateful.table import operation


def holder_of(draft, tensor):
    """The name that a tensor of the source has now, or None."""
    return next((name for name, was in Plan(draft).was.items() if was == tensor), None)


def select(draft, globs):
    """The names to clear, and the tensors and ties of the source to put back."""
    known = {
        *draft.bins,
        *draft.sidecars,
        *draft.inputs,
        *draft.source.tensors,
        *ties_of(draft.source),
    }
    names = {name for glob in globs for name in fnmatch.filter(known, glob)}
    tensors = names & draft.source.tensors.keys()
    was = Plan(draft).was
    tensors |= {was.get(name) for name in names} - {None}
    holders = {holder_of(draft, tensor) for tensor in tensors} - {None}
    cleared, ties = names | holders, names & ties_of(draft.source).keys()
    # A tie that was renamed gets its name back, if that is free.
    for link in (draft.bins.get(name) for name in names):
        if isinstance(link, Link) and link.entry in ties_of(draft.source).items():
            ties |= {link.entry[0]} - (draft.bins.keys() - cleared)
    return cleared, tensors, ties


def clear(draft, name, tensors):
    is_alone = draft.bins.pop(name, None) is None
    draft.inputs.discard(name)
    sidecar = draft.sidecars.get(name)
    is_untouched = isinstance(sidecar, Sidecar) and not sidecar.edited
    if not is_untouched or sidecar.origin in {None, *tensors} or is_alone:
        draft.sidecars.pop(name, None)


def put_source_tie(draft, name):
    tensor = draft.source.metadata[name]
    for files in draft.files.values():
        files[name] = Link(holder_of(draft, tensor) or tensor, tensor, (name, tensor))
    if isinstance(draft.metadata, dict):
        draft.metadata[name] = tensor


def restore(draft, names, tensors, ties):
    was = Plan(draft).was
    accompanied = draft.bins.keys() - names
    for name in names:
        if was.get(name) != name:
            draft.link_typed_ties(name)
    # A symlink that was made for no tensor goes with the one that it names now.
    following = {
        (name, ending): files[name].made_for or was.get(files[name].target)
        for ending, files in draft.files.items()
        for name in draft.having(Link, ending)
        if files[name].made_for or isinstance(files.get(files[name].target), Data | Sidecar)
    }
    for name in names:
        clear(draft, name, tensors)
    # A `.json` that was moved by itself goes back with its tensor.
    for name in draft.having(Sidecar, JSON):
        if name not in accompanied and draft.sidecars[name].origin in tensors:
            del draft.sidecars[name]
    for name in tensors:
        draft.put_source_tensor(name)
    for ending in (BIN, JSON):
        for name in draft.having(Link, ending):
            if (tensor := following.get((name, ending))) in tensors:
                draft.files[ending][name] = replace(draft.files[ending][name], target=tensor)
    for name in ties:
        put_source_tie(draft, name)


@operation(12, atomic=True)
def discard_matching(s):
    # A tensor that reads its dtype through a symlink may make it refuse.
    s.need(not set(s.draft.having(Data)) & set(s.draft.having(Link, JSON)))
    known = {*s.draft.bins, *s.draft.source.tensors, *ties_of(s.draft.source)}
    globs = [s.pick(known) for _ in range(s.random.choice([1, 1, 1, 2]))]
    if s.chance(0.2):
        globs = [
            s.pick([glob for glob in ("*.w", "a.*", "c*", "[a-z]*") if fnmatch.filter(known, glob)])
        ]
    names, tensors, ties = select(s.draft, globs)
    if (tensors - names) & s.draft.bins.keys():
        s.command("discard", *globs, code=5)
        return
    restore(s.draft, names, tensors, ties)
    s.may_be_no_step = True
    s.command("discard", *globs)


@operation(2, atomic=True)
def discard_metadata(s):
    draft = s.draft
    draft.metadata, draft.metadata_edited = dict(draft.source.metadata), False
    for name in draft.having(Link):
        if draft.stands_for_entry(name) and draft.bins[name].entry not in draft.metadata.items():
            clear(draft, name, set())
    for name, tensor in ties_of(draft.source).items():
        if name not in draft.bins and holder_of(draft, tensor):
            put_source_tie(draft, name)
    s.may_be_no_step = True
    s.command("discard", "__metadata__")


@operation(1, atomic=True)
def discard_everything(s):
    s.start_from(s.draft.source, s.draft.saved_companions)
    s.command("discard")
