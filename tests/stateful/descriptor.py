"""A file of the mount that stays open from one operation to the next."""

import os
from dataclasses import dataclass, replace

from stateful.slots import BIN, Data


@dataclass(eq=False)
class Descriptor:
    """A writer is of a `.bin`, known by its inode, or of a companion, until that loses its name."""

    number: int
    content: bytes  # As the last audit or write left it.
    is_writing: bool = False
    inode: object = None
    companion: str | None = None
    file: object = None  # Descriptors of one file share it, also nameless. A `.bin` has its st_ino.
    has_written: bool = False  # Since any close that could be taken for the last.
    is_unrecorded: bool = False

    def locate(self, draft):
        """The name that its file has now, or None."""
        if self.inode:
            for name, file in draft.bins.items():
                if isinstance(file, Data) and file.inode is self.inode:
                    return name
            # An undo can bring the bytes back, but in another file.
            self.inode = None
        return self.companion

    def follow_companion(self, old, new):
        if self.companion in (old, new):
            self.companion = new if self.companion == old else None

    def path(self, session):
        name = self.locate(session.draft)
        return session.mnt / ".as/model" / name if self.companion else session.path(name, BIN)

    def expected(self, draft):
        name = self.locate(draft)
        if not name:
            return self.content
        return draft.companions[name] if self.companion else draft.bins[name].content

    def set_content(self, draft, content):
        self.content = content
        if self.companion:
            draft.companions[self.companion] = content
        elif name := self.locate(draft):
            draft.bins[name] = replace(draft.bins[name], content=content, edited=True)

    def read(self):
        return os.pread(self.number, os.fstat(self.number).st_size + 1, 0)
