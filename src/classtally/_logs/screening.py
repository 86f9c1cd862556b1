"""Which rows of some records count. Every other one is an error, or is reported as left out."""

from collections.abc import Iterator, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from classtally._inputs.arrays import Array
from classtally._logs.columns import Constant
from classtally._logs.fields import Field, FieldReader
from classtally._logs.reading import Reading
from classtally._logs.records import SKIP_REMEDY, Records
from classtally._logs.times import NeedsOption
from classtally._support.errors import InputError, quote


class Screened(NamedTuple):
    records: Records
    fields: list[Field]  # one for each wanted column
    kept: Array | None  # None for all
    skipped: int


def screen(records: Records, reading: Reading) -> Iterator[Screened]:
    """The rows that needed a second look come first, since the earliest error is among them."""
    fields = _fields(records, reading) if records.size else []
    faults = _faults(fields, reading)
    fatal = {place: rows for place, bad in faults.items() if (rows := _fatal(fields[place], bad, reading)) is not None}
    doubtful = None
    if records.reread is not None:
        doubtful = _any([*fatal.values(), _may_be_empty(records, fields), _may_be_header(fields)])
        if doubtful is not None or records.unsure:
            yield from screen(records.reread(np.flatnonzero(() if doubtful is None else doubtful)), reading)
    elif fatal:
        row, place = min((int(rows.argmax()), place) for place, rows in fatal.items())
        invalid = fields[place].value(row)
        remedy = "" if isinstance(invalid, NeedsOption) else f" {SKIP_REMEDY}"
        raise InputError(f"{records.place(row)}: {invalid.error(quote(records.header.names[place]))}{remedy}")
    if records.error is not None:
        raise records.error
    dropped = _any([*faults.values(), doubtful])
    skipped = _count(dropped) - _count(doubtful)
    yield Screened(records, fields, None if dropped is None else ~dropped, records.skipped + skipped)


def _fields(records: Records, reading: Reading) -> list[Field]:
    def make() -> list[FieldReader]:
        return [FieldReader(reading, wanted.role, records) for wanted in reading.columns.wanted]

    key = ("fields", records.header.columns, records.separator, records.reread is None)
    readers = reading.of_thread(key, make)
    return list(map(partial(FieldReader.read, records=records), readers, records.wanted()))


def _faults(fields: list[Field], reading: Reading) -> dict[int, Array]:
    """The bad rows of each field that has any. What an ignored row predicts doesn't matter."""
    faults, ignored = {}, reading.options.settings.ignore if reading.options.settings.task.has_one_label else ()
    for place, field in enumerate(fields):
        bad = field.bad()
        if bad is not None and place and ignored:
            bad = bad & ~fields[0].data.is_among(ignored)
        if bad is not None and bad.any():
            faults[place] = bad
    return faults


def _fatal(field: Field, bad: Array, reading: Reading) -> Array | None:
    """The bad rows that can't be skipped."""
    if not reading.options.skip_bad:
        return bad
    verdicts: Any = field.verdicts
    rows = field.rows_with([code for code in verdicts.bad if isinstance(verdicts.values[code], NeedsOption)])
    return None if rows is None or not (rows & bad).any() else rows & bad


def _may_be_empty(records: Records, fields: list[Field]) -> Array | None:
    rows = None
    for place, field in zip(records.header.places, fields, strict=False):
        if not isinstance(place, Constant):
            if (blank := field.blank()) is None:
                return None
            rows = blank if rows is None else rows & blank
    return rows if rows is not None and rows.any() else None


def _may_be_header(fields: list[Field]) -> Array | None:
    """The rows whose truth and prediction are two different names of columns."""
    names = [field.verdicts.names if field.verdicts else {} for field in fields[:2]]
    if len(names) < 2 or not all(names) or len({*names[0].values(), *names[1].values()}) < 2:
        return None
    true, pred = (field.rows_with(list(own), list(own.values())) for field, own in zip(fields, names, strict=False))
    if true is None or pred is None:
        return None
    return rows if (rows := (true > 0) & (pred > 0) & (true != pred)).any() else None


def _any(flags: Sequence[Array | None]) -> Array | None:
    present = [rows for rows in flags if rows is not None]
    return reduce(np.logical_or, present) if present else None


def _count(flags: Array | None) -> int:
    return 0 if flags is None else int(np.count_nonzero(flags))
