"""Writing a round's matches into the ledger, and accounting for the entries whose files it didn't find."""

import os
from collections.abc import Collection, Iterable
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import pairwise

from classtally._logs.incremental.content import Content
from classtally._logs.incremental.findings import Findings
from classtally._logs.incremental.ledger import UNFINISHED, Entry, Ledger, Role
from classtally._logs.incremental.matching import Match, both_counted
from classtally._logs.incremental.rotation import is_dated, uncompressed
from classtally._logs.incremental.survey import Sighting, Survey
from classtally._logs.incremental.whereabouts import Whereabouts
from classtally._logs.sources.cursor import Cursor
from classtally._support.errors import ClasstallyError


class Recorder:
    def __init__(self, ledger: Ledger, survey: Survey, whereabouts: Whereabouts, findings: Findings) -> None:
        self._ledger = ledger
        self._survey = survey
        self._whereabouts = whereabouts
        self._findings = findings
        self._by_stamp = {(entry.size, entry.changed, entry.inode, entry.folders): entry for entry in ledger.entries}
        self._found: set[Entry] = set()
        self._sought: set[Entry] = set()
        self._displaced: dict[Entry, str] = {}  # with the path that another file has taken
        self._rewritten: set[Entry] = set()  # those displaced in a way that only a rotation would explain
        self._arrivals: list[Entry] = []  # the newcomers that are in no table

    def claim(self, sighting: Sighting) -> bool:
        """Whether the ledger has the file as it is. Its entry follows it to its path."""
        entry = self._by_stamp.get((*sighting.stamp, sighting.folders))
        if entry is None or entry.stamp != sighting.stamp or (entry.role == "earlier" and sighting.kind == "named"):
            return False
        if entry.path != sighting.path:
            self._place(entry, sighting)
        self._found.add(entry)
        if entry.is_waiting:
            self._findings.waiting.append(sighting.file.name)
        return True

    def record(self, file: Content, match: Match) -> None:
        """For a match that needs no rows read."""
        if match.action == "other":
            return
        with file.watching_for_changes():
            cursor = file.opening_cursor() if match.action == "earlier" else file.end
        if match.action == "resume" and match.entry is not None and cursor.length > match.entry.length:
            match = match._replace(action="edited")  # only text can be read from its middle
        if match.action == "edited":
            self._findings.edited(file.name)
        if match.action in ("resume", "edited"):
            self.record_read(file, match, cursor)
            return
        entry = self._entry_of_copy(file, match)
        self._fill(entry, file, cursor, _role_of(match, cursor), match)
        if match.entry in self._displaced and _keeps_its_name(file.sighting):
            self._rewritten.add(match.entry)  # cut back to its own start

    def _entry_of_copy(self, file: Content, match: Match) -> Entry:
        if match.own_copy is not None:
            return match.own_copy
        entry = Entry(log=file.sighting.log)
        self._ledger.add(entry)
        return entry

    def record_read(self, file: Content, match: Match, cursor: Cursor) -> None:
        sighting = file.sighting
        self._findings.has_more |= cursor.has_more
        if match.entry is None and not cursor.tail_size:  # a header alone, which every such file begins with
            self._findings.has_no_rows(sighting, cursor.is_waiting)
            return
        if match.own_copy is not None and match.own_copy is not match.entry:
            self._ledger.remove(match.own_copy)
        if match.entry is None:
            entry = self._new_entry(sighting)
            self._rewritten.update(self._ledger.at(sighting.path) if _keeps_its_name(sighting) else ())
        else:
            entry = match.entry
            self._leave_behind(entry, sighting, match.leaves_copy)
        if self._findings.is_watching:  # for when its log starts anew without one
            entry.header = cursor.header
        self._fill(entry, file, cursor, "counted", match)
        if cursor.is_waiting:
            self._findings.waiting.append(file.name)

    def _new_entry(self, sighting: Sighting) -> Entry:
        entry = Entry(log=sighting.log)
        is_newcomer = self._whereabouts.is_new(sighting.log)
        self._ledger.add(entry, is_newcomer=is_newcomer)
        if is_newcomer and not sighting.file.table:
            self._arrivals.append(entry)
        return entry

    def _leave_behind(self, entry: Entry, sighting: Sighting, is_there: bool) -> None:
        """When another file takes an entry over, the one that had it is remembered as a copy."""
        if entry.inode != sighting.stamp.inode and entry.path != sighting.path:
            self._ledger.add(replace(entry, role="copy", path=entry.path if is_there else "", is_waiting=False))

    def _fill(self, entry: Entry, file: Content, cursor: Cursor, role: Role, match: Match) -> None:
        sighting = file.sighting
        entry.move_to(cursor)
        entry.role = role
        entry.marks = file.marks(cursor.length)
        entry.folders = sighting.folders
        entry.size = UNFINISHED if cursor.has_more else sighting.stamp.size
        entry.changed = sighting.stamp.changed
        entry.inode = sighting.stamp.inode
        self._place(entry, sighting)
        self._ledger.index(entry)
        self._found.add(entry)
        if match.warning is not None:
            self._findings.warnings.append(match.warning)

    def _place(self, entry: Entry, sighting: Sighting) -> None:
        for other in self._ledger.at(sighting.path):
            if other is not entry:
                self._displaced[other] = other.path
                other.path = ""
        stays_in_log = self._whereabouts.is_followed(entry) or not sighting.log
        self._ledger.place(entry, sighting.path, entry.log if stays_in_log else sighting.log)

    def follow(self, new_logs: Collection[str], sightings: Iterable[Sighting]) -> None:
        """Note each new log whose file wasn't counted as it was first seen, so that its rotations are known as such."""
        if not new_logs:
            return
        for log in self._survey.awaited.intersection(new_logs):
            self._ledger.add(Entry(role="name", log=log, marks=""))
        for sighting in sightings:
            if sighting.is_live and sighting.id and sighting.log in new_logs and not self._has_entry(sighting):
                self._ledger.add(Entry(role="name", log=sighting.log, changed=sighting.stamp.changed, marks=""))

    def _has_entry(self, sighting: Sighting) -> bool:
        stamp = sighting.stamp
        return any(entry.inode == stamp.inode and entry.size >= stamp.size for entry in self._ledger.at(sighting.path))

    def _lost(self) -> list[Entry]:
        return [
            entry
            for entry in self._ledger.entries
            if entry not in self._found
            and entry.role == "counted"
            and (entry in self._displaced or (entry.inode and self._whereabouts.is_followed(entry)))
            and not self._findings.is_set_aside(entry)
        ]

    def newly_lost(self) -> list[Entry]:
        """The entries whose files haven't been found, and haven't been looked for."""
        lost = [entry for entry in self._lost() if entry not in self._sought]
        self._sought.update(lost)
        return lost

    def conclude(self, postponed: dict[str, Sighting]) -> None:
        for entry in self._lost():
            if entry.path not in postponed or not entry.path:
                self._give_up(entry)
        for sighting in postponed.values():
            self._findings.postponed(sighting)
        self._warn_of_twins()

    def _give_up(self, entry: Entry) -> None:
        path = self._displaced.get(entry, entry.path)
        has_unread_part = entry.is_waiting or entry.size == UNFINISHED
        if path == entry.log and self._was_copied_away(entry):
            entry.path = ""
            self._findings.lost(entry.log)
        elif entry in self._rewritten:
            self._findings.rewritten(path)
        elif has_unread_part or (path == entry.log and os.path.exists(path)):
            self._findings.lost(path or entry.log)
        entry.inode = 0

    def _was_copied_away(self, entry: Entry) -> bool:
        """Whether a rotation copied it some time before it went. It may have grown in between, but wasn't rewritten."""
        return any(
            other.role in ("copy", "start")
            and other.path not in ("", entry.log)
            and bool(other.marks and entry.marks and entry.marks.startswith(other.marks))
            for other in self._ledger.of_log(entry.log)
        )

    def _warn_of_twins(self) -> None:
        """Files that arrive together all count, as they do without a state. One may be a copy all the same."""
        arrivals = sorted(self._arrivals, key=lambda entry: (entry.folders, entry.marks, entry.length))
        for short, long in pairwise(arrivals):
            if short.folders == long.folders and self._is_start_of(short, long):
                self._findings.warnings.append(both_counted(long.path, short.path))

    def _is_start_of(self, first: Entry, second: Entry) -> bool:
        if (first.length, first.crc) == (second.length, second.crc):
            return True
        if not (first.marks and second.marks and second.marks.startswith(first.marks)):
            return False
        with ExitStack() as stack, suppress(ClasstallyError):
            holder = self._whereabouts.holder(second, stack)
            return holder is not None and bool(holder.begun([first]))
        return False


def _role_of(match: Match, cursor: Cursor) -> Role:
    if match.entry is None:
        return "earlier"
    return "copy" if cursor.length == match.entry.length and match.entry.role != "start" else "start"


def _keeps_its_name(sighting: Sighting) -> bool:
    """False for a name such as app.log.1, which each rotation gives to other rows."""
    is_rotated = sighting.log != uncompressed(sighting.path)
    return sighting.kind == "named" and (not is_rotated or is_dated(sighting.path))
