"""A table in memory, read as the Arrow batches of a file are."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from classtally._logs.options.wanted import Wanted
from classtally._logs.readers.arrow import BATCH_ROWS, in_slices, in_tables, records_of, with_items
from classtally._logs.readers.header import Header, HeaderAt
from classtally._logs.readers.nested_names import prefixes
from classtally._logs.readers.reading import Reading
from classtally._logs.readers.records import ReadJob, Records
from classtally._logs.sources.find import LogFile
from classtally._logs.sources.memory import MemoryTable


def table_jobs(table: MemoryTable, file: LogFile, reading: Reading) -> Iterator[ReadJob]:
    names = table.columns()
    fetched = _maybe_wanted(names, reading)
    others = [name for index, name in enumerate(names) if index not in fetched]
    at = HeaderAt(file.name)

    def records(part: Any, header: Header, first_row: int) -> Iterator[Records]:
        yield records_of(part, header, file, first_row)

    first_row = 0
    for batch in in_tables(table.batches(fetched) if fetched else (), BATCH_ROWS // 8):
        header = reading.columns.header([*with_items(batch.schema, reading), *others], {}, at)
        for part in in_slices(batch, header, BATCH_ROWS // 2):
            yield partial(records, part, header, first_row)
            first_row += len(part)
    if not first_row:  # a wrong name is refused all the same
        reading.columns.header(names, {}, at)


def _maybe_wanted(names: list[str], reading: Reading) -> list[int]:
    """The indexes of the columns that fit a wanted one, or may hold it as a field or an item."""
    found: set[int] = set()
    for wanted in reading.columns.wanted:
        if wanted.name:
            candidates = [wanted._replace(name=name) for name in prefixes(wanted.name)]
        else:  # a table of predictions alone often calls them "label"
            candidates = [Wanted("true", None), Wanted("pred", None)]
        found.update(index for candidate in candidates for index in candidate.matches(names))
    return sorted(found)
