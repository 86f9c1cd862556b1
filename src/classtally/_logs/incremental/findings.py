"""What a round has to tell the user. A single run stops where it can't be sure of the counts; a watcher goes on."""

from collections.abc import Iterator
from typing import NamedTuple

from classtally._logs.incremental.ledger import Entry, Stamp
from classtally._logs.incremental.rotation import is_being_compressed
from classtally._logs.incremental.survey import Sighting
from classtally._support.errors import (
    ClasstallyError,
    ClasstallyWarning,
    DamagedError,
    FileError,
    InputError,
    MissingExtraError,
)

_MOST_OF_A_KIND = 5


class _Idle(NamedTuple):
    """A file that had nothing to count, and needn't be opened until it changes."""

    stamp: Stamp
    is_waiting: bool
    reason: ClasstallyWarning | None  # why it can't be read


class Findings:
    def __init__(self, is_watching: bool, before: "Findings | None" = None) -> None:
        """`before` are those of a watcher's last round."""
        self.is_watching = is_watching
        self.warnings: list[ClasstallyWarning] = []
        self.waiting: list[str] = []  # the names of files whose ends aren't whole
        self.has_more = False  # the next round has work already
        self.idle: dict[object, _Idle] = {}
        self._idle_before = {} if before is None else before.idle
        self._unread: set[str | int] = set()  # the paths and inodes of files that were set aside

    def is_as_before(self, sighting: Sighting) -> bool:
        idle = self._idle_before.get(sighting.key)
        if idle is None or idle.stamp != sighting.stamp:
            return False
        self._note(sighting, idle)
        if idle.reason is not None:
            self.warnings.append(idle.reason)
        return True

    def _note(self, sighting: Sighting, idle: _Idle) -> None:
        self.idle[sighting.key] = idle
        if idle.is_waiting:
            self.waiting.append(sighting.file.name)
        if idle.reason is not None:
            self._unread |= {sighting.path or sighting.stamp.inode, sighting.stamp.inode}

    def has_no_rows(self, sighting: Sighting, is_waiting: bool) -> None:
        if sighting.kind != "guess":
            self._note(sighting, _Idle(sighting.stamp, is_waiting, None))

    def set_aside(self, sighting: Sighting, error: Exception, may_be_unfinished: bool) -> None:
        """Go on without a file's new rows, or else raise the error."""
        is_unfinished = may_be_unfinished and isinstance(error, DamagedError)
        is_out_of_reach = sighting.kind != "named" and isinstance(error, FileError)
        if is_unfinished and is_being_compressed(sighting.path):
            self._note(sighting, _Idle(sighting.stamp, False, None))
            return
        if isinstance(error, MissingExtraError) or not (self.is_watching or is_unfinished or is_out_of_reach):
            raise error
        cause = str(error) if isinstance(error, ClasstallyError) else f"{type(error).__name__}: {error}."
        reason = ClasstallyWarning("unread file", f"What is new in {sighting.file.name} waits, uncounted. {cause}")
        self._note(sighting, _Idle(sighting.stamp, is_unfinished and self.is_watching, reason))
        if not (is_unfinished and self.is_watching):  # a watcher speaks only once such a file has stopped growing
            self.warnings.append(reason)
        if isinstance(error, FileError):  # which may pass, though the file stays the same
            del self.idle[sighting.key]

    def is_set_aside(self, entry: Entry) -> bool:
        return entry.path in self._unread or entry.inode in self._unread

    def postponed(self, sighting: Sighting) -> None:
        if not self.is_watching:
            text = f"{sighting.file.name} was moving or being copied during this run. Anything new in it waits."
            self.warnings.append(ClasstallyWarning("moving file", text))

    def refuse(self, error: InputError) -> None:
        if not self.is_watching:
            raise error
        self.warnings.append(ClasstallyWarning("refused", str(error)))

    def edited(self, name: str) -> None:
        self._require_watching(name)
        text = f"{name} was rewritten. The counts keep its old rows, and gain only those that are written from now on."
        self.warnings.append(ClasstallyWarning("edited file", text))

    def rewritten(self, name: str) -> None:
        self._require_watching(name)
        self.lost(name)

    def _require_watching(self, name: str) -> None:
        if not self.is_watching:
            raise InputError(
                f"{name} was rewritten since the state counted it. If its rows were corrected, "
                "delete the state and count everything again. If they are new rows, give the file a new name."
            )

    def lost(self, name: str) -> None:
        text = (
            f"The file that was read as {name} is gone or truncated, and no file beside it goes on from there. "
            "What was counted stays counted. Any rows that it gained after it was last read are lost."
        )
        self.warnings.append(ClasstallyWarning("lost file", text))

    def summed_up(self) -> Iterator[ClasstallyWarning]:
        """A folder of files with one fault draws a few warnings, and not thousands."""
        by_kind: dict[str, list[ClasstallyWarning]] = {}
        for warning in dict.fromkeys(self.warnings):
            by_kind.setdefault(warning.kind, []).append(warning)
        for kind, warnings in by_kind.items():
            if len(warnings) <= _MOST_OF_A_KIND:
                yield from warnings
            else:
                yield ClasstallyWarning(kind, f"{warnings[0]} The like holds for {len(warnings) - 1:,} more files.")

    def still_waiting(self) -> Iterator[ClasstallyWarning]:
        if not (names := list(dict.fromkeys(self.waiting))):
            return
        more = f" and of {len(names) - 1:,} more" if len(names) > 1 else ""
        text = f"The end of {names[0]}{more} is not whole yet: a last line with no line end waits for the next run."
        yield ClasstallyWarning("waiting", text)
