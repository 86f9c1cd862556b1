"""Tables whose counted rows have moved to files of new names, as they do when a table is overwritten or compacted."""

import functools
import os

from classtally._logs.incremental.findings import Findings
from classtally._logs.incremental.ledger import Ledger
from classtally._logs.incremental.survey import Sighting, Survey
from classtally._logs.sources.tables import Tables
from classtally._support.errors import InputError
from classtally._support.files import exists


class ReplacedTables:
    def __init__(self, ledger: Ledger, survey: Survey, findings: Findings) -> None:
        self._ledger = ledger
        self._overwritten_part = functools.cache(self._find_overwritten_part)
        self._parts: dict[str, list[str]] | None = None
        unnamed = [entry.path for entry in ledger.entries if entry.path not in survey.named and entry.role == "counted"]
        self._replaced: dict[str, str] = {}  # by a Delta table's folder, a counted file that it no longer has
        try:
            self._replaced = Tables().replaced([path for path in unnamed if path])
        except InputError as error:
            findings.refuse(error)
        for path in self._replaced.values():
            findings.refuse(_replaced_error(path))

    def require_none(self, new: Sighting) -> None:
        """Refuse a new file that may hold the rows of counted ones."""
        path = self._replaced.get(new.file.table or "")
        if path is None and _is_part(new.path):
            path = self._overwritten_part(os.path.dirname(new.path))
        if path is not None:
            raise _replaced_error(path)

    def _find_overwritten_part(self, folder: str) -> str | None:
        """A counted `part-*` file of a folder in which none is left."""
        if self._parts is None:
            self._parts = {}
            for entry in self._ledger.entries:
                if entry.role == "counted" and _is_part(entry.path):
                    self._parts.setdefault(os.path.dirname(entry.path), []).append(entry.path)
        parts = self._parts.get(folder)
        return parts[0] if parts and not any(map(exists, parts)) else None


def _is_part(path: str) -> bool:
    return os.path.basename(path).startswith("part-")


def _replaced_error(path: str) -> InputError:
    return InputError(
        f"The state has counted {path}, which its table has replaced since. Delete the state and count "
        "everything again."
    )
