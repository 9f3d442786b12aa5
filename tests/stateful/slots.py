"""The oracle's picture of a mount: what each name holds, and what file operations do to that."""

import copy
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from support.models import Model, byte_size

BIN, JSON = ".bin", ".json"
BROKEN = "{"


class Spec(NamedTuple):
    dtype: str
    shape: list[int]


@dataclass(frozen=True)
class Data:
    """A `.bin` file."""

    content: bytes
    origin: str | None = None  # The tensor of the source that this is.
    spec: Spec | None = None  # What it is without a `.json`. A file that the user made has none.
    edited: bool = True
    half_written: bool | None = False  # None if a `touch` in another step may have vouched for it.
    inode: object = field(default_factory=object, compare=False)  # A write or a rename keeps it.


@dataclass(frozen=True)
class Sidecar:
    """A `.json` file. It has no spec if it is broken."""

    spec: Spec | None
    origin: str | None = None
    edited: bool = True


@dataclass(frozen=True)
class Link:
    """A symlink to the file of `target` that has the same ending."""

    target: str
    made_for: str | None = None  # The tensor of the source to which a discard points it.
    entry: tuple[str, str] | None = None  # The key and value of the metadata that it stands for.


def ties_of(model: Model):
    return {
        name: target
        for name, target in model.metadata.items()
        if target in model.tensors and name not in model.tensors and name != "format"
    }


@dataclass
class Draft:
    source: Model
    files: dict[str, dict]  # By ending, and then by name.
    inputs: set[str]  # The names whose text view holds refused input.
    metadata: dict | str | None  # BROKEN if it is no JSON, and None if the file was removed.
    metadata_edited: bool = False
    companions: dict[str, bytes] = field(default_factory=dict)
    saved_companions: dict[str, bytes] = field(default_factory=dict)

    @classmethod
    def of(cls, source: Model, companions):
        draft = cls(source, {BIN: {}, JSON: {}}, set(), dict(source.metadata))
        draft.companions, draft.saved_companions = dict(companions), dict(companions)
        for name in source.tensors:
            draft.put_source_tensor(name)
        for name, target in ties_of(source).items():
            for files in draft.files.values():
                files[name] = Link(target, target, (name, target))
        return draft

    def copy(self):
        files = {ending: dict(files) for ending, files in self.files.items()}
        return replace(
            self,
            files=files,
            inputs=set(self.inputs),
            metadata=copy.copy(self.metadata),
            companions=dict(self.companions),
        )

    @property
    def bins(self):
        return self.files[BIN]

    @property
    def sidecars(self):
        return self.files[JSON]

    def having(self, kind, ending=BIN):
        return sorted(name for name, file in self.files[ending].items() if isinstance(file, kind))

    def holds_data(self, name):
        return isinstance(self.bins.get(name), Data)

    def follow(self, name, ending=BIN):
        """The name of the regular file that opening this one reaches, or None."""
        files = self.files[ending]
        for _ in files:
            if not isinstance(files.get(name), Link):
                return name if name in files else None
            name = files[name].target
        return None

    def has_dangling_link(self):
        return any(not self.follow(name, e) for e in self.files for name in self.files[e])

    def put_source_tensor(self, name):
        tensor = self.source[name]
        spec = Spec(tensor.dtype, tensor.shape)
        self.bins[name] = Data(tensor.data, name, spec, edited=False)
        self.sidecars[name] = Sidecar(spec, name, edited=False)

    def link_to(self, target, ending):
        file = self.files[ending].get(target)
        return Link(target, file.origin if isinstance(file, Data | Sidecar) else None)

    def spec_of(self, name):
        """The dtype and shape of a tensor, or None if it has a problem."""
        data, sidecar = self.bins[name], self.sidecars.get(self.follow(name, JSON))
        spec = sidecar.spec if sidecar else data.spec
        is_foreign = sidecar and not sidecar.edited and data.spec not in (None, spec)
        if not spec or is_foreign or data.half_written or byte_size(*spec) != len(data.content):
            return None
        return spec

    def spec_of_tie(self, name):
        is_tie = isinstance(self.bins.get(name), Link) and self.follow(name)
        return self.spec_of(self.follow(name)) if is_tie else None

    def put(self, name, ending, file, untied=None):
        """Creates a file, or renames one into place. `untied` is of a tie that has just gone."""
        old = self.files[ending].get(name)
        untied = untied or (ending == BIN and self.spec_of_tie(name))
        # `sed -i` renames a new file over a tensor, which is still the same tensor.
        if isinstance(file, Data) and not file.spec and isinstance(old, Data):
            file = replace(file, origin=old.origin, spec=old.spec)
        self.files[ending][name] = file
        if ending != BIN:
            return
        said = self.sidecars.get(self.follow(name, JSON))
        self._match_sidecar(name)
        is_untying = untied and isinstance(file, Data) and not file.spec
        if is_untying and not (said and (said.edited or said.spec == untied)):
            self.sidecars[name] = Sidecar(untied, edited=False)

    def remove(self, name, ending):
        if ending == BIN:
            self.link_typed_ties(name)
        del self.files[ending][name]

    def rename(self, old, new, ending):
        untied = ending == BIN and self.spec_of_tie(new)
        if ending == BIN:
            self.link_typed_ties(old)
        moving = self.move_out(old, new, ending)
        if isinstance(self.files[ending].get(new), Link):
            del self.files[ending][new]
        self.put(new, ending, moving, untied)

    def move_out(self, old, new, ending):
        """Takes out a file that is moving to `new`. The symlinks to it follow."""
        files = self.files[ending]
        moving = files.pop(old)
        for name in self.having(Link, ending):
            if files[name].target == old:
                files[name] = replace(files[name], target=new)
        return moving

    def assign(self, name, spec, content):
        """Sets a tensor as a whole, as a cast and a written view do."""
        origin = self.bins[name].origin if self.holds_data(name) else None
        self.bins[name] = Data(content, origin, spec)
        old = self.sidecars.get(name)
        if not isinstance(old, Sidecar) or old.edited or old.spec != spec:
            self.sidecars[name] = Sidecar(spec, origin, edited=False)

    def entries(self):
        """What `__metadata__.json` counts as."""
        return self.source.metadata if self.metadata == BROKEN else self.metadata or {}

    def has_source_entry(self, name):
        return (
            name in ties_of(self.source) and self.entries().get(name) == self.source.metadata[name]
        )

    def stands_for_entry(self, name):
        link = self.bins.get(name)
        return isinstance(link, Link) and link.entry is not None and link.entry[0] == name

    def link_is_overruled(self, name):
        """An edit of a tie's entry wins over the symlink that stfs made for it."""
        if self.metadata is None or not self.stands_for_entry(name):
            return False
        return self.entries().get(name) != self.bins[name].entry[1]

    def link_typed_ties(self, target):
        """A tie that is only an entry gets its symlink when its tensor is about to go."""
        if not self.holds_data(target):
            return
        for name, value in self.entries().items():
            is_free = name not in self.bins or self.link_is_overruled(name)
            if value == target and is_free and self.source.metadata.get(name) != value:
                self.bins[name] = replace(self.link_to(target, BIN), entry=(name, value))

    def _match_sidecar(self, name):
        """An untied tensor gets a copy of the shared `.json`, and a new tie gives the copy up."""
        data, sidecar = self.bins[name], self.sidecars.get(name)
        if isinstance(data, Data) and isinstance(sidecar, Link):
            shared = self.sidecars.get(self.follow(name, JSON))
            if shared and not shared.edited:
                self.sidecars[name] = replace(shared, origin=None)
        is_copy = isinstance(sidecar, Sidecar) and not sidecar.edited and not sidecar.origin
        if isinstance(data, Link) and is_copy:
            self.sidecars[name] = Link(data.target, data.made_for)
