"""What a state remembers of each file. It is saved with the counts, and docs/format.md lists its values."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields
from operator import attrgetter
from typing import Any, Literal, NamedTuple

from classtally._logs.sources.cursor import HEAD_BYTES, Cursor

# counted: its rows up to `length` are in the counts.
# copy:    its rows are all those that another file had, and were counted there.
# start:   its rows are the first of another file's, as in a copy that is still being made.
# earlier: it was rotated before the state followed its log, and isn't counted.
# name:    no file. It records that a log was followed before it had a row.
Role = Literal["counted", "copy", "start", "earlier", "name"]

MARK_SIZE = 8  # hexadecimal digits
UNFINISHED = -1  # in place of a file's size, so that the next round opens it
_RETIRED = ".0-0"  # what version 0.2 appended to a path that another file had taken


class Stamp(NamedTuple):
    """A file that has the stamp of an entry is the one that was read, and hasn't changed."""

    size: int
    changed: int  # in nanoseconds
    inode: int


@dataclass(eq=False, slots=True)
class Entry:
    length: int = 0  # these six are a `Cursor`'s
    crc: int = 0
    head: int = 0
    tail_size: int = 0
    tail: int = 0
    line: int = 1
    folders: str = "[]"  # the same bytes in another partition are other rows
    is_waiting: bool = False
    path: str = ""  # where it was last seen; empty once it is known not to be there
    size: int = UNFINISHED
    changed: int = 0
    inode: int = 0  # 0 once it has been looked for in vain
    role: Role = "counted"
    log: str = ""  # the path that it had, or would have had, before any rotation
    marks: str | None = None  # the checksums of its first 1, 2, 4, ... lines; version 0.2 kept none
    header: str = ""

    @property
    def stamp(self) -> Stamp:
        return Stamp(self.size, self.changed, self.inode)

    def cursor(self) -> Cursor:
        return Cursor(self.length, self.crc, self.head, self.tail_size, self.tail, self.line, self.header)

    def move_to(self, cursor: Cursor) -> None:
        self.length = cursor.length
        self.crc = cursor.crc
        self.head = cursor.head
        self.tail_size = cursor.tail_size
        self.tail = cursor.tail
        self.line = cursor.line
        self.is_waiting = cursor.is_waiting


_values = attrgetter(*(field.name for field in fields(Entry)))


class Ledger:
    """The entries, and the ways to find them. A look-up by content gives candidates, which the caller checks."""

    def __init__(self, saved: Iterable[tuple[Any, ...]]) -> None:
        self.entries = [Entry(*values) for values in saved]
        self._by_path = defaultdict[str, list[Entry]](list)
        self._by_log = defaultdict[str, list[Entry]](list)
        self._by_content: ContentIndex | None = None
        self._newcomers: set[Entry] = set()
        for entry in self.entries:
            if entry.path.endswith(_RETIRED) and not entry.log:
                entry.log = entry.path.removesuffix(_RETIRED)
                entry.path = ""
                entry.inode = 0
            self._by_path[entry.path].append(entry)

    def group_by_log(self) -> None:
        """Call it once every entry has its `log`, which those of version 0.2 are saved without."""
        for entry in self.entries:
            self._by_log[entry.log].append(entry)

    def saved(self) -> tuple[tuple[Any, ...], ...]:
        return tuple(map(_values, self.entries))

    def at(self, path: str) -> list[Entry]:
        return [entry for entry in self._by_path.get(path, ()) if entry.path == path] if path else []

    def of_log(self, log: str) -> list[Entry]:
        return [entry for entry in self._by_log.get(log, ()) if entry.log == log]

    def add(self, entry: Entry, *, is_newcomer: bool = False) -> None:
        """Newcomers aren't looked up by content until the next round, so those that arrive together all count."""
        self.entries.append(entry)
        self._by_path[entry.path].append(entry)
        self._by_log[entry.log].append(entry)
        if is_newcomer:
            self._newcomers.add(entry)
        self.index(entry)

    def remove(self, entry: Entry) -> None:
        self.entries.remove(entry)
        entry.move_to(Cursor())
        entry.role = "name"  # which no look-up returns
        entry.path = entry.log = ""

    def place(self, entry: Entry, path: str, log: str) -> None:
        if path != entry.path:
            entry.path = path
            self._by_path[path].append(entry)
        if log != entry.log:
            entry.log = log
            self._by_log[log].append(entry)

    def index(self, entry: Entry) -> None:
        """Call it when an entry's content has changed."""
        if self._by_content is not None and entry.length and entry not in self._newcomers:
            self._by_content.add(entry)

    @property
    def has_content_index(self) -> bool:
        return self._by_content is not None

    def by_content(self) -> "ContentIndex":
        """It is made when first needed, since most rounds only go on with files that they know."""
        if self._by_content is None:
            self._by_content = ContentIndex()
            for entry in self.entries:
                self.index(entry)
        return self._by_content


class ContentIndex:
    def __init__(self) -> None:
        self._by_start = defaultdict[tuple[int, int], list[Entry]](list)
        self._by_marks = defaultdict[str, list[Entry]](list)
        self.head_sizes: set[int] = set()

    def add(self, entry: Entry) -> None:
        size = min(entry.length, HEAD_BYTES)
        self.head_sizes.add(size)
        self._by_start[size, entry.head].append(entry)
        marks = entry.marks or ""
        for stop in range(MARK_SIZE, len(marks) + 1, MARK_SIZE):
            self._by_marks[marks[:stop]].append(entry)

    def with_heads(self, checksums: Iterable[tuple[int, int]]) -> Iterator[Entry]:
        """`checksums` are those of a file's first bytes, with their number, for each of `head_sizes`."""
        for key in checksums:
            yield from self._by_start.get(key, ())

    def with_marks(self, marks: str) -> list[Entry]:
        """Those whose marks start with these."""
        return self._by_marks.get(marks, [])
