"""What a commit would make of the oracle's slots, by the rules of docs/mount.md."""

from stateful.slots import BIN, BROKEN, JSON, Data, Draft, Link, Sidecar, ties_of
from support.layout import METADATA
from support.models import Model, Tensor


class Plan:
    """`model` has the tensors without a problem. A problem is a pair of a name and an ending."""

    def __init__(self, draft: Draft):
        self.draft = draft
        self.model = Model({})
        self.problems = {(name, ".txt") for name in draft.inputs}
        for name in draft.having(Data):
            self._add_tensor(name)
        for name in draft.having(Sidecar, JSON):
            if draft.sidecars[name].edited and not draft.holds_data(name):
                self.problems.add((name, JSON))
        self._add_metadata()
        self._match_with_source()
        if self.removed and not self.was:
            self.problems.add(("", "."))

    def _add_tensor(self, name):
        described_by = self.draft.follow(name, JSON)
        if described_by and not self.draft.sidecars[described_by].spec:
            self.problems.add((described_by, JSON))
        elif spec := self.draft.spec_of(name):
            self.model[name] = Tensor(*spec, self.draft.bins[name].content)
        else:
            self.problems.add((name, BIN))

    def _add_metadata(self):
        draft = self.draft
        if draft.metadata == BROKEN:
            self.problems.add(("", METADATA))
        entries = draft.entries()
        self.model.metadata = {k: v for k, v in entries.items() if not draft.has_source_entry(k)}
        linked = set()
        for name in draft.having(Link):
            if draft.link_is_overruled(name):
                continue
            target = draft.follow(name)
            is_taken = name not in ties_of(draft.source) and entries.get(name, target) != target
            if not target or (is_taken and not draft.stands_for_entry(name)):
                self.problems.add((name, BIN))
            else:
                self.model.metadata[name] = target
                linked.add(name)
        if linked and linked == self.model.metadata.keys() and not draft.source.metadata:
            self.model.metadata["format"] = "pt"

    def _match_with_source(self):
        """`was` maps every tensor to its name in the source, or to None."""
        source = self.draft.source.tensors
        self.was = {name: self.draft.bins[name].origin for name in self.draft.having(Data)}
        # A tensor that is removed and made again is the same tensor.
        for name in source.keys() - self.was.values():
            if name in self.was and not self.was[name]:
                self.was[name] = name
        self.removed = sorted(source.keys() - self.was.values())
        self.added = sorted(name for name, old in self.was.items() if not old)
        self.renamed = sorted((old, new) for new, old in self.was.items() if old not in (None, new))

    def may_be_modified(self, name):
        """Writing the bytes that were there may count as a change, or not."""
        if not self.was[name]:
            return False
        unchanged = self.model.tensors.get(name) == self.draft.source[self.was[name]]
        return self.draft.bins[name].edited or not unchanged

    def must_be_modified(self, name):
        if not self.was[name]:
            return False
        old = self.draft.source[self.was[name]]
        return self.draft.bins[name].content != old.data or self.model.tensors.get(name, old) != old
