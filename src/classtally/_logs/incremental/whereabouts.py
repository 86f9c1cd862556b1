"""Where the ledger's files are now, and what is known of their logs."""

from contextlib import ExitStack, suppress

from classtally._logs.incremental.content import ChangedError, Content, Opener
from classtally._logs.incremental.kept import KeptFiles
from classtally._logs.incremental.ledger import ContentIndex, Entry, Ledger
from classtally._logs.incremental.survey import Sighting, Survey, sight
from classtally._logs.sources.find import LogFile
from classtally._support.errors import ClasstallyError
from classtally._support.files import is_url


class Whereabouts:
    def __init__(self, ledger: Ledger, survey: Survey, kept: KeptFiles, opener: Opener) -> None:
        self._ledger = ledger
        self._survey = survey
        self._kept = kept
        self._opener = opener
        self._since: dict[str, int] = {}
        for entry in ledger.entries:
            if entry.role != "earlier":
                self._since[entry.log] = min(entry.changed, self._since.get(entry.log, entry.changed))

    def is_followed(self, entry: Entry) -> bool:
        return entry.log in self._survey.logs

    def is_new(self, log: str) -> bool:
        """Whether the state hadn't followed a log before this round."""
        return log not in self._since

    def since(self, log: str) -> int:
        """When a log's oldest known file was last written. No later file of that log is older."""
        if log in self._since:
            return self._since[log]
        return min(entry.changed for entry in self._ledger.of_log(log) if entry.role != "earlier")

    def header_of(self, log: str) -> str:
        """The header that a watcher last saw in a file of the log."""
        entries = [entry for entry in self._ledger.of_log(log) if entry.header]
        return max(entries, key=lambda entry: entry.changed).header if entries else ""

    def log_of_kept(self, sighting: Sighting) -> str:
        kept = self._kept.get(sighting.id)
        return sighting.log if kept is None else kept.log

    def content_at(self, path: str, stack: ExitStack) -> Content | None:
        """None if nothing can be read there."""
        return self._opened(sight(LogFile(path, 0), path, path, "guess"), stack)

    def holder(self, entry: Entry, stack: ExitStack) -> Content | None:
        """The file that has the entry's bytes now: at its path, or behind a kept handle."""
        content = self.content_at(entry.path, stack) if entry.path else None
        if content is None or not _holds(content, entry):
            content = self._opened(self._survey.kept_with_inode(entry.inode), stack)
        return content if content is not None and _holds(content, entry) else None

    def _opened(self, sighting: Sighting | None, stack: ExitStack) -> Content | None:
        if sighting is None:
            return None
        try:
            return self._opener.open(sighting, stack)
        except ChangedError:
            raise
        except ClasstallyError:
            return None

    def content_index(self) -> ContentIndex:
        if not self._ledger.has_content_index:
            for entry in self._ledger.entries:
                if entry.marks is None:
                    self._add_marks(entry)
        return self._ledger.by_content()

    def _add_marks(self, entry: Entry) -> None:
        """Version 0.2 saved none. An object in a store needs none, since it is never seen half copied."""
        with ExitStack() as stack, suppress(ChangedError):
            holder = None if is_url(entry.path) else self.holder(entry, stack)
            entry.marks = "" if holder is None else holder.marks(entry.length)


def _holds(content: Content, entry: Entry) -> bool:
    with suppress(ClasstallyError):
        return content.still_holds(entry)
    return False
