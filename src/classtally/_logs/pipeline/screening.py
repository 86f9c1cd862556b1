"""Which rows of some records count. Every other one is an error, or is reported as left out."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from classtally._inputs.arrays import Array
from classtally._logs.pipeline.fields import Field, FieldReader
from classtally._logs.readers.header import Constant
from classtally._logs.readers.reading import Reading
from classtally._logs.readers.records import SKIP_REMEDY, Records
from classtally._logs.values.times import NeedsOption
from classtally._support.errors import InputError, quote
from classtally._support.labels import Invalid

_MISSING_REMEDIES = {
    "true": "If labels are still to come, pass --skip-unlabelled; to leave out other kinds of event, pass --where.",
    "pred": "Count such rows as wrong with --unanswered miss, or score only the others with --unanswered skip.",
    "score": "To score only the others, pass --unanswered skip.",
}


class Screened(NamedTuple):
    records: Records
    fields: list[Field]  # one for each wanted column
    kept: Array | None  # None for all
    reasons: dict[str, Array]  # the rows that are left out, each under one
    missed: Array | None  # those with no answer that count all the same
    counts: Array | None

    def amounts(self, reason: str) -> Array | None:
        """How many rows each stands for, if not one. The count of a broken or filtered row isn't trusted."""
        return None if reason in ("skipped", "filtered") else self.counts

    def left_out(self, *, with_missed: bool = True) -> Counter[str]:
        found = Counter(skipped=self.records.skipped)
        for reason, rows in [*self.reasons.items(), ("unanswered", self.missed if with_missed else None)]:
            if rows is not None:
                amounts = self.amounts(reason)
                found[reason] += int(np.count_nonzero(rows) if amounts is None else amounts[rows].sum())
        return +found


def screen(records: Records, reading: Reading) -> Iterator[Screened]:
    """The rows that needed a second look come first, since the earliest error is among them."""
    fields = _fields(records, reading) if records.size else []
    roles = [wanted.role for wanted in reading.wanted[: len(fields)]]
    excused, missed = _excused(roles, fields, reading)
    faults = _faults(roles, fields, _any(list(excused.values())), reading)
    fatal = {place: rows for place, bad in faults.items() if (rows := _fatal(fields[place], bad, reading)) is not None}
    if fatal and reading.is_watching:
        _warn_of_skipping(records, _first_fault(records, roles, fields, fatal), reading)
        fatal = {}
    doubtful = None
    if records.reread is not None:
        doubtful = _any([*fatal.values(), _may_be_empty(records, fields), _may_be_header(roles, fields)])
        if doubtful is not None or records.unsure:
            yield from screen(records.reread(np.flatnonzero(() if doubtful is None else doubtful)), reading)
    elif fatal:
        raise _first_fault(records, roles, fields, fatal)
    if records.error is not None:
        raise records.error
    dropped, reasons = doubtful, {}
    for reason, rows in [*excused.items(), ("skipped", _any(list(faults.values())))]:
        if rows is not None:
            reasons[reason], dropped = rows if dropped is None else rows & ~dropped, _any([dropped, rows])
    kept = None if dropped is None else ~dropped
    if reading.options.settings.spans and (uneven := _uneven_sentences(records, roles, fields, kept, missed)):
        rows, error = uneven
        if not reading.is_watching:
            raise error
        _warn_of_skipping(records, error, reading)
        reasons["skipped"] = reasons["skipped"] | rows if "skipped" in reasons else rows
        kept = ~rows if kept is None else kept & ~rows
    counts = fields[roles.index("count")].data if "count" in roles else None
    yield Screened(records, fields, kept, reasons, missed if missed is None or kept is None else missed & kept, counts)


def _first_fault(records: Records, roles: Sequence[str], fields: list[Field], faults: dict[int, Array]) -> InputError:
    row, place = min((int(rows.argmax()), place) for place, rows in faults.items())
    invalid = fields[place].value(row)
    remedy = _remedy(invalid, roles[place])
    return InputError(f"{records.place(row)}: {invalid.error(quote(records.header.names[place]))} {remedy}".rstrip())


def _warn_of_skipping(records: Records, error: InputError, reading: Reading) -> None:
    """A whole kind of row may be at fault, so a watcher that skips one says why."""
    reading.notes.warn("skipped rows", records.source, f"{error} The watch skips such rows.")


def _fields(records: Records, reading: Reading) -> list[Field]:
    def make() -> list[FieldReader]:
        return [FieldReader(reading, wanted, records) for wanted in reading.wanted]

    key = ("fields", records.header.columns, records.header.absent, records.separator, records.reread is None)
    readers = reading.of_thread(key, make)
    return list(map(partial(FieldReader.read, records=records), readers, records.wanted()))


def _ignored(roles: Sequence[str], fields: list[Field], reading: Reading) -> Any:
    settings = reading.options.settings
    return fields[0].data.is_among(settings.ignore) if roles[0] == "true" and settings.task.has_one_label else None


def _excused(roles: Sequence[str], fields: list[Field], reading: Reading) -> tuple[dict[str, Array], Array | None]:
    """The rows that options leave out, by reason; and those with no answer that count all the same."""
    options = reading.options

    def missing(*own: str) -> Array | None:
        return _any([field.missing() for role, field in zip(roles, fields, strict=True) if role in own])

    unanswered = missing("pred", "score") if options.unanswered else None
    if unanswered is not None and (ignored := _ignored(roles, fields, reading)) is not None:
        unanswered = unanswered & ~ignored
    found = {
        "filtered": _any([~field.data for role, field in zip(roles, fields, strict=True) if role == "where"]),
        "unlabelled": missing("true") if options.skip_unlabelled else None,
        "unanswered": unanswered if options.unanswered == "skip" else None,
    }
    excused = {reason: rows for reason, rows in found.items() if rows is not None and rows.any()}
    return excused, unanswered if options.unanswered == "miss" else None


def _faults(roles: Sequence[str], fields: list[Field], excused: Array | None, reading: Reading) -> dict[int, Array]:
    """The bad rows of each field that has any. What an ignored row predicts doesn't matter."""
    faults = {}
    for place, field in enumerate(fields):
        if (bad := field.bad()) is None:
            continue
        if (
            spared := _any([excused, _ignored(roles, fields, reading) if place and roles[place] != "key" else None])
        ) is not None:
            bad = bad & ~spared
        if bad.any():
            faults[place] = bad
    return faults


def _fatal(field: Field, bad: Array, reading: Reading) -> Array | None:
    """The bad rows that can't be skipped."""
    if not reading.options.skip_bad:
        return bad
    verdicts: Any = field.verdicts
    rows = field.rows_with([code for code in verdicts.bad if isinstance(verdicts.values[code], NeedsOption)])
    return None if rows is None or not (rows & bad).any() else rows & bad


def _remedy(invalid: Invalid, role: str) -> str:
    """Where a whole kind of row is at fault, dropping those would leave a wrong number."""
    if invalid.kind == "missing" and role in _MISSING_REMEDIES:
        return f"{_MISSING_REMEDIES[role]} If the row is broken, drop it with --skip-bad."
    return "" if isinstance(invalid, NeedsOption) or invalid.kind == "other kind" else SKIP_REMEDY


def _uneven_sentences(
    records: Records, roles: Sequence[str], fields: list[Field], kept: Array | None, missed: Array | None
) -> tuple[Array, InputError] | None:
    """The rows with more or fewer predicted tags than true ones, and the error of the first."""
    sides = [field.data for role, field in zip(roles, fields, strict=True) if role in ("true", "pred")]
    if len(sides) < 2:
        return None
    true, *preds = (
        np.array([len(tags) if isinstance(tags, tuple) else 0 for tags in values])[codes] for codes, values in sides
    )
    rows = np.any([pred != true for pred in preds], axis=0)
    if kept is not None:
        rows &= kept
    if missed is not None:
        rows &= ~missed
    if not rows.any():
        return None
    row = int(rows.argmax())
    predicted = next(pred[row] for pred in preds if pred[row] != true[row])
    return rows, InputError(
        f"{records.place(row)}: The sentence has {true[row]:,} true tags and {predicted:,} "
        "predicted ones. Give every token a tag on both sides."
    )


def _may_be_empty(records: Records, fields: list[Field]) -> Array | None:
    rows = None
    for place, field in zip(records.header.places, fields, strict=False):
        if not isinstance(place, Constant):
            if (blank := field.blank()) is None:
                return None
            rows = blank if rows is None else rows & blank
    return rows if rows is not None and rows.any() else None


def _may_be_header(roles: Sequence[str], fields: list[Field]) -> Array | None:
    """The rows whose truth and prediction are two different names of columns; or on one side of a join, its name."""
    labels = [field for role, field in zip(roles[:2], fields, strict=False) if role in ("true", "pred", "score")]
    names = [field.verdicts.names if field.verdicts else {} for field in labels]
    if len(names) == 1:
        return labels[0].rows_with(list(names[0]))
    if not names or not all(names) or len({*names[0].values(), *names[1].values()}) < 2:
        return None
    true, pred = (field.rows_with(list(own), list(own.values())) for field, own in zip(labels, names, strict=True))
    if true is None or pred is None:
        return None
    return rows if (rows := (true > 0) & (pred > 0) & (true != pred)).any() else None


def _any(flags: Sequence[Array | None]) -> Array | None:
    present = [rows for rows in flags if rows is not None]
    return reduce(np.logical_or, present) if present else None
