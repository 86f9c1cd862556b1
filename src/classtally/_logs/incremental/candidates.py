"""The entries that one file may belong to, compared with it."""

import os
from contextlib import ExitStack

from classtally._logs.incremental.content import Content
from classtally._logs.incremental.ledger import Entry, Ledger
from classtally._logs.incremental.rotation import uncompressed
from classtally._logs.incremental.whereabouts import Whereabouts


class Candidates:
    """Other files that it opens stay open until `stack` is closed."""

    def __init__(self, file: Content, ledger: Ledger, whereabouts: Whereabouts, stack: ExitStack) -> None:
        self.file = file
        self._ledger = ledger
        self._whereabouts = whereabouts
        self._stack = stack
        index = whereabouts.content_index()
        sighting = file.sighting
        self._kin = ledger.of_log(sighting.log)
        entries = dict.fromkeys([*index.with_heads(file.checksums(index.head_sizes)), *self._kin])
        begun = file.begun(filter(self._may_share_rows, entries))
        here = ledger.at(sighting.path)
        self.own_copy = next((entry for entry in begun if entry.role != "counted" and entry in here), None)
        self.begun = [entry for entry in begun if not self._is_older_generation(entry, entry.length)]
        self._longer = index.with_marks(file.marks())

    def _may_share_rows(self, entry: Entry) -> bool:
        sighting = self.file.sighting
        if entry.role in ("earlier", "name") or entry.folders != sighting.folders:
            return False
        # In a table the table's log says what counts, so files of two names are two files whatever they hold.
        return not sighting.file.table or os.path.basename(entry.path) == os.path.basename(sighting.path)

    def _is_older_generation(self, entry: Entry, length: int) -> bool:
        """Files are rotated away from a log's name and never back, so a few lines alike there are chance."""
        sighting = self.file.sighting
        has_left = sighting.is_live and entry.log == sighting.log and uncompressed(entry.path) != sighting.path
        return has_left and self.own_copy is None and not self.file.is_distinctive(length)

    def holder(self, entry: Entry) -> Content | None:
        """The other file that has the entry's bytes now."""
        holder = self._whereabouts.holder(entry, self._stack)
        return None if holder is None or holder.is_same_file(self.file) else holder

    def moved_here(self) -> Entry | None:
        """The counted entry that this file is, though under another name or inode."""
        sighting = self.file.sighting

        def closeness(entry: Entry) -> tuple[bool, bool, bool]:
            return entry.path == sighting.path, entry.inode == sighting.stamp.inode, is_kin(self.file, entry)

        counted = [entry for entry in self.begun if entry.role == "counted"]
        for entry in sorted(counted, key=closeness, reverse=True):
            if sighting.kind == "guess":
                fits = self._whereabouts.is_followed(entry)
            else:
                fits = any(closeness(entry)) or entry.length == self.file.end.length
            if fits and self.holder(entry) is None:
                return entry
        return None

    def original(self) -> Entry | None:
        """An entry whose bytes hold all the lines of this file."""
        file = self.file
        if self.begun and self.begun[0].length == file.end.length:
            equal = [entry for entry in self.begun if entry.length == file.end.length]
            return min(equal, key=lambda entry: entry.role != "counted")
        marks = file.marks()
        kin = [entry for entry in self._kin if marks and (entry.marks or "").startswith(marks)]
        for entry in dict.fromkeys([*kin, *self._longer]):
            is_possible = entry.role == "counted" and self._may_share_rows(entry) and entry.length > file.end.length
            if is_possible and not self._is_older_generation(entry, file.end.length) and self._is_start_of(entry):
                return entry
        return None

    def _is_start_of(self, entry: Entry) -> bool:
        if (holder := self.holder(entry)) is not None:
            with holder.watching_for_changes():
                return self.file.is_start_of(holder)
        # Only the marks are left of it. They cover half of a short file's lines, and the opening of a long one.
        return self.file.is_short or self.file.is_distinctive(self.file.end.length)

    def is_start_of(self, path: str) -> bool:
        other = self._whereabouts.content_at(path, self._stack)
        if other is None or other.is_same_file(self.file):
            return False
        with other.watching_for_changes():
            return self.file.is_start_of(other)

    def takes_over(self, entry: Entry, is_copy: bool) -> bool:
        """Whether this file goes on where the entry's own file is gone, has stopped, or isn't followed any more."""
        holder = self.holder(entry)
        if holder is None:
            return True
        with holder.watching_for_changes():
            return (is_copy and holder.is_start_of(self.file)) or self.file.is_start_of(holder)


def is_kin(file: Content, entry: Entry) -> bool:
    """Whether their names say that they belong to one log."""
    return entry.log == file.sighting.log
