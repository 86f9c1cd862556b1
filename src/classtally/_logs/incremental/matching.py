"""What a changed file is: one that was counted before, a copy of one, or a new one.

Its content decides. Names and inodes only choose among the entries that the content allows. Where content and names
leave two histories open, the match carries a warning that says which one was taken.
"""

from contextlib import ExitStack
from typing import Literal, NamedTuple

from classtally._logs.incremental.candidates import Candidates, is_kin
from classtally._logs.incremental.content import Content
from classtally._logs.incremental.ledger import Entry, Ledger
from classtally._logs.incremental.rotation import uncompressed
from classtally._logs.incremental.survey import Survey
from classtally._logs.incremental.whereabouts import Whereabouts
from classtally._support.errors import ClasstallyWarning

# resume:  count it from where the entry stopped.
# new:     count it from its start.
# copy:    all its lines were counted, as the entry's.
# wait:    it is a copy of lines that will be counted in another file, and aren't yet.
# edited:  it is the entry's file, with other bytes in the part that was counted.
# earlier: it was rotated before the state followed its log.
# other:   it is none of the user's logs.
Action = Literal["resume", "new", "copy", "wait", "edited", "earlier", "other"]


class Match(NamedTuple):
    action: Action
    entry: Entry | None = None
    warning: ClasstallyWarning | None = None
    own_copy: Entry | None = None  # what the ledger had for the file while it was a copy
    leaves_copy: bool = False  # the entry's file is still there, and from now on is a copy of this one


class Matcher:
    def __init__(self, ledger: Ledger, survey: Survey, whereabouts: Whereabouts, has_headers: bool) -> None:
        self._ledger = ledger
        self._survey = survey
        self._whereabouts = whereabouts
        self._has_headers = has_headers

    def match(self, file: Content, is_kept: bool) -> Match:
        """`is_kept` says that a watcher has had the file open since it last checked it."""
        if (entry := self._continued_in_place(file, is_kept)) is not None:
            return Match("resume", entry)
        with ExitStack() as stack:
            return self._compared(Candidates(file, self._ledger, self._whereabouts, stack))

    def _continued_in_place(self, file: Content, is_kept: bool) -> Entry | None:
        """The usual case, a log that has grown, needs no other file and no index."""
        sighting = file.sighting
        entries = self._ledger.at(sighting.path)
        if is_kept:
            entries = entries + self._ledger.of_log(self._whereabouts.log_of_kept(sighting))
        entries = [entry for entry in entries if entry.role == "counted" and entry.inode == sighting.stamp.inode]
        if is_kept:  # a watcher can't read all history each round
            return next(filter(file.still_holds, entries), None)
        return next(iter(file.begun(entries)), None)

    def _compared(self, candidates: Candidates) -> Match:
        file = candidates.file
        if (entry := candidates.moved_here()) is not None:
            return Match("resume", entry, _warning_of_move(file, entry), candidates.own_copy)
        if file.sighting.kind == "guess":
            return Match("other")
        if self._has_rows(file) and (match := self._as_copy(candidates) or self._as_grown_copy(candidates)):
            return match._replace(own_copy=candidates.own_copy)
        if (entry := self._edited(file)) is not None:
            return Match("edited", entry, own_copy=candidates.own_copy)
        if file.sighting.kind == "rotated" and (match := self._as_earlier(candidates)):
            return match
        return Match("new", None, _warning_of_new(candidates), candidates.own_copy)

    def _has_rows(self, file: Content) -> bool:
        """A header alone is the start of every file of a log, and so says nothing."""
        if not (file.is_text and file.is_short and self._has_headers) or file.has_second_line:
            return True
        header = self._whereabouts.header_of(file.sighting.log).encode()
        return file.first_line.startswith(b"{") or header not in (b"", file.first_line)

    def _as_copy(self, candidates: Candidates) -> Match | None:
        file = candidates.file
        if (original := candidates.original()) is not None:
            warning = None if candidates.own_copy else _warning_of_copy(file, original)
            return Match("copy", original, warning)
        paths = [entry.path for entry in candidates.begun if entry.role == "counted"]
        for path in [*paths, file.sighting.log]:
            if path != file.sighting.path and path in self._survey.named and candidates.is_start_of(path):
                return Match("wait")
        return None

    def _as_grown_copy(self, candidates: Candidates) -> Match | None:
        """A copy that has rows beyond its original's has only those counted."""
        file = candidates.file
        own = candidates.own_copy
        for entry in candidates.begun:
            is_rotated = is_kin(file, entry) and entry.path != entry.log
            is_copy = own is not None or is_rotated or _differ_in_compression(file, entry)
            if entry.role == "counted" and candidates.takes_over(entry, is_copy):
                has_file = candidates.holder(entry) is not None
                return Match("resume", entry, _warning_of_growth(file, entry, has_file), leaves_copy=has_file)
        if own is not None and (own.role == "copy" or file.is_distinctive(own.length)):
            text = f"{file.name} was a copy, and has rows of its own now. Only those are counted."
            return Match("resume", own, ClasstallyWarning("grown copy", text))
        return None

    def _edited(self, file: Content) -> Entry | None:
        for entry in self._ledger.at(file.sighting.path):
            if entry.role == "counted" and file.has_head_of(entry) and file.is_distinctive(entry.length):
                return entry
        return None

    def _as_earlier(self, candidates: Candidates) -> Match | None:
        """Whether an unknown file with a rotated name is anything but a part of its log that no round saw."""
        file = candidates.file
        entries = self._ledger.of_log(file.sighting.log)
        if any(entry.role == "earlier" and entry.crc == file.opening_cursor().crc for entry in entries):
            return Match("earlier")
        followed = [entry for entry in entries if entry.role in ("counted", "name")]
        has_rotated = any(entry.path != entry.log or candidates.holder(entry) is None for entry in followed)
        if has_rotated and file.sighting.stamp.changed >= self._whereabouts.since(file.sighting.log):
            return None
        text = f"{file.name} isn't counted, since it was no part of {file.sighting.log} while the state followed that."
        return Match("earlier", warning=ClasstallyWarning("earlier file", f"{text} To count it, name it."))


def _differ_in_compression(file: Content, entry: Entry) -> bool:
    return entry.path != file.sighting.path and uncompressed(entry.path) == uncompressed(file.sighting.path)


def _warning_of_move(file: Content, entry: Entry) -> ClasstallyWarning | None:
    is_rotation = is_kin(file, entry) and not file.sighting.is_live
    if is_rotation or file.is_distinctive(entry.length):
        return None
    return ClasstallyWarning(
        "moved file",
        f"{file.name} begins with the lines that were counted in {entry.path or entry.log}, a file that is gone. "
        "It is taken for that file, so they aren't counted again. If they are new rows, the counts lack them.",
    )


def _warning_of_copy(file: Content, original: Entry) -> ClasstallyWarning | None:
    if _differ_in_compression(file, original) or (is_kin(file, original) and file.is_distinctive(file.end.length)):
        return None
    name = original.path or original.log
    if original.length == file.end.length:
        return ClasstallyWarning("copy", f"{file.name} is a copy of {name}, and is not counted again.")
    return ClasstallyWarning(
        "partial copy",
        f"{file.name} holds only the first lines that were counted in {name}. It is taken for a copy, and is not "
        "counted unless it goes on differently.",
    )


def _warning_of_growth(file: Content, entry: Entry, has_file: bool) -> ClasstallyWarning | None:
    if not has_file:
        return _warning_of_move(file, entry)
    if is_kin(file, entry):
        return None
    text = f"{file.name} is taken for a copy of {entry.path} that has grown. Only its further rows are counted."
    return ClasstallyWarning("grown copy", text)


def _warning_of_new(candidates: Candidates) -> ClasstallyWarning | None:
    for entry in candidates.begun:
        if entry.role == "counted":
            return both_counted(candidates.file.name, entry.path or entry.log)
    return None


def both_counted(first: str, second: str) -> ClasstallyWarning:
    return ClasstallyWarning(
        "files alike",
        f"{first} begins with all the lines of {second}, and both are counted. If one is a copy of the other, "
        "remove it, delete the state and count everything again.",
    )
