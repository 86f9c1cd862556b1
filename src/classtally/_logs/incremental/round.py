"""One round: bring a ledger up to date with the files, and have the new rows counted."""

import heapq
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import groupby

from classtally._logs.incremental.batch import Batch, Planned
from classtally._logs.incremental.content import ChangedError, Content, Opener
from classtally._logs.incremental.findings import Findings
from classtally._logs.incremental.kept import KeptFiles
from classtally._logs.incremental.ledger import Ledger
from classtally._logs.incremental.matching import Match, Matcher
from classtally._logs.incremental.new_rows import NewRows
from classtally._logs.incremental.recording import Recorder
from classtally._logs.incremental.replacing import ReplacedTables
from classtally._logs.incremental.survey import Sighting, Survey
from classtally._logs.incremental.whereabouts import Whereabouts
from classtally._logs.sources.cursor import Cursor
from classtally._logs.sources.formats import PARQUET
from classtally._support.errors import ClasstallyError, MissingFileError

_SWEEPS = 4


class Round:
    def __init__(self, survey: Survey, ledger: Ledger, kept: KeptFiles, rows: NewRows, findings: Findings) -> None:
        self._survey = survey
        self._ledger = ledger
        self._kept = kept
        self._rows = rows
        self._findings = findings
        self._opener = Opener(kept, rows.options.encoding)
        self._whereabouts = Whereabouts(ledger, survey, kept, self._opener)
        self._matcher = Matcher(ledger, survey, self._whereabouts, has_headers=not rows.options.no_header)
        self._recorder = Recorder(ledger, survey, self._whereabouts, findings)
        self._replaced = ReplacedTables(ledger, survey, findings)
        self._batch = Batch()
        self._is_first_look = not ledger.entries  # of the state's life
        self._done: set[object] = set()  # the keys of the files that this round is done with
        self._postponed: dict[str, Sighting] = {}  # by path, those that it has to look at again
        self._restarted: set[str] = set()  # the logs that have started anew
        self._has_lead = False  # the last sweep found something that may lead to more files

    def run(self) -> None:
        """Files move while a round runs. So when it meets a sign of that, it looks again, and further."""
        new_logs = set(filter(self._whereabouts.is_new, self._survey.logs))
        sightings = self._survey.look(new_logs)
        self._sweep(sightings)
        self._is_first_look = False
        self._recorder.follow(new_logs, sightings)
        for sweeps_left in reversed(range(_SWEEPS - 1)):
            lost = self._recorder.newly_lost()
            if not (lost or self._postponed or self._has_lead):
                break
            sightings = self._survey.look(self._restarted | {entry.log for entry in lost}, lost)
            # A log that started anew in the last sweep would leave no time to look for its rows.
            self._sweep([each for each in sightings if self._is_undone(each, may_be_live=sweeps_left > 0)])
        self._recorder.conclude(self._postponed)

    def _is_undone(self, sighting: Sighting, may_be_live: bool) -> bool:
        if sighting.kind == "named":
            return sighting.path in self._postponed and (may_be_live or not sighting.is_live)
        return sighting.key not in self._done

    def _sweep(self, sightings: Sequence[Sighting]) -> None:
        self._has_lead = False
        changed = [each for each in sightings if each.kind == "deleted" or not self._pass_if_unchanged(each)]
        self._keep_unchanged(sightings)
        try:
            for group in self._in_order(changed):
                for sighting in group:
                    self._visit(sighting)
                self._count_batch()
        finally:
            self._batch.close()

    def _pass_if_unchanged(self, sighting: Sighting) -> bool:
        kept = self._kept.get(sighting.id)
        if kept is not None and not kept.snapshot.is_intact():  # a stamp misses a change within one tick of the clock
            return False
        if not (self._recorder.claim(sighting) or self._findings.is_as_before(sighting)):
            return False
        self._done.add(sighting.key)
        self._postponed.pop(sighting.path, None)
        return True

    def _keep_unchanged(self, sightings: Sequence[Sighting]) -> None:
        """A watcher that goes on from a saved state takes hold of its logs before they change."""
        if not (room := self._kept.room - len(self._kept)):
            return
        live = [each for each in sightings if each.is_live and each.id and not self._kept.get(each.id)]
        texts = [each for each in live if any(entry.line > 1 for entry in self._ledger.at(each.path))]
        for sighting in heapq.nlargest(room, texts, key=lambda each: each.stamp.changed):
            if sighting.key in self._done:
                with ExitStack() as stack, suppress(ClasstallyError):
                    self._keep(self._opener.open(sighting, stack))

    def _keep(self, file: Content) -> None:
        sighting = file.sighting
        is_wanted = self._kept.get(sighting.id) or (self._kept.room and sighting.is_live and sighting.kind == "named")
        if is_wanted and file.snapshot is not None and file.is_plain_text:
            self._kept.keep(file.snapshot, self._whereabouts.log_of_kept(sighting))

    def _in_order(self, sightings: list[Sighting]) -> Iterator[list[Sighting]]:
        """Of two files that begin alike, the one likelier to be a counted file is matched first."""
        paths = {entry.inode: entry.path for entry in self._ledger.entries} if sightings else {}

        def rank(sighting: Sighting) -> int:
            if sighting.kind == "deleted":
                return 4
            if sighting.kind == "kept" or paths.get(sighting.stamp.inode, sighting.path) != sighting.path:
                return 0  # renamed, by its inode
            if sighting.kind == "named" and self._whereabouts.is_new(sighting.log):
                return 3
            return 2 if sighting.is_live else 1

        return (list(group) for _, group in groupby(sorted(sightings, key=rank), rank))

    def _visit(self, sighting: Sighting) -> None:
        if sighting.kind == "deleted" and self._pass_if_unchanged(sighting):
            self._kept.drop(sighting.id)
            return
        if self._batch.is_full or self._batch.has_log(sighting.log):
            self._count_batch()
        self._postponed.pop(sighting.path, None)
        with ExitStack() as stack:
            planned = None
            with self._guarded(sighting):
                planned = self._plan(sighting, stack)
            if planned is None:
                return
            if self._batch.clashes_with(planned):
                self._count_batch()
                self._visit(sighting)
            elif planned.needs_reading:
                self._batch.add(planned, stack.pop_all())
            else:
                with self._guarded(sighting):
                    self._recorder.record(planned.file, planned.match)
                    self._finish(planned.file, planned.match)

    @contextmanager
    def _guarded(self, sighting: Sighting, may_be_unfinished: bool = True) -> Iterator[None]:
        """What goes wrong with one file is that file's matter."""
        try:
            yield
        except (ChangedError, MissingFileError):
            self._postponed[sighting.path] = sighting
        except Exception as error:
            self._findings.set_aside(sighting, error, may_be_unfinished)
            self._done.add(sighting.key)

    def _plan(self, sighting: Sighting, stack: ExitStack) -> Planned | None:
        try:
            file = self._opener.open(sighting, stack)
        except ClasstallyError:
            if sighting.kind == "guess":
                return None
            raise
        is_kept = self._kept.get(file.sighting.id) is not None
        self._keep(file)
        with file.watching_for_changes():
            if not file.is_ready():
                self._findings.has_no_rows(file.sighting, is_waiting=bool(file.opening.strip()))
                self._finish(file, Match("new"))
                return None
            match = self._matcher.match(file, is_kept)
        if match.action == "wait":
            self._postponed[sighting.path] = sighting
            return None
        if match.action == "new":
            self._replaced.require_none(file.sighting)
        if match.action == "earlier" and self._is_first_look:  # which is as anyone would expect
            match = match._replace(warning=None)
        return Planned(file, match, self._start_of(file, match))

    def _start_of(self, file: Content, match: Match) -> Cursor:
        if match.entry is None:
            return Cursor(header=self._whereabouts.header_of(file.sighting.log))
        return match.entry.cursor()

    def _count_batch(self) -> None:
        batch = self._batch
        self._batch = Batch()
        try:
            if len(batch.planned) > 1:
                with suppress(Exception):  # one at a time, it shows which file is at fault
                    self._count(batch.planned)
                    return
            for planned in batch.planned:
                with self._guarded(planned.file.sighting, may_be_unfinished=planned.file.format is not PARQUET):
                    self._count([planned])
        finally:
            batch.close()

    def _count(self, batch: list[Planned]) -> None:
        """All of the files or none. What was read is void unless every snapshot is still intact afterwards."""
        with ExitStack() as stack:
            for planned in batch:
                stack.enter_context(planned.file.watching_for_changes())
            cursors = [planned.new_cursor() for planned in batch]
            files = [each.file.sighting.file._replace(cursor=own) for each, own in zip(batch, cursors, strict=True)]
            new = self._rows.count(files)
        self._rows.add(new, written=max(planned.file.sighting.stamp.changed for planned in batch) / 1e9)
        for planned, cursor in zip(batch, cursors, strict=True):
            self._recorder.record_read(planned.file, planned.match, cursor)
            self._finish(planned.file, planned.match)

    def _finish(self, file: Content, match: Match) -> None:
        sighting = file.sighting
        if match.action != "other":  # it may yet be what is left of a file that a later sweep misses
            self._done.add(sighting.key)
        if match.action == "new" and sighting.is_live and not self._whereabouts.is_new(sighting.log):
            self._restarted.add(sighting.log)
            self._has_lead = True
        self._has_lead |= match.action == "resume" and sighting.kind == "guess"
