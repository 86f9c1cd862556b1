"""Which rows of some records count. Every other one is an error, or is reported as left out.

A set of rows is an array of flags, or None if it is known to be empty, so that clean records cost no pass over them.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np

from classtally._inputs.arrays import Array
from classtally._inputs.coded import Coded
from classtally._logs.pipeline.fields import FieldReader, field_reader
from classtally._logs.pipeline.labels import LabelReader
from classtally._logs.pipeline.parsed import Field
from classtally._logs.pipeline.unseen import Unseen
from classtally._logs.readers.header import Constant
from classtally._logs.readers.reading import Reading
from classtally._logs.readers.records import SKIP_REMEDY, Records
from classtally._logs.values.times import NeedsOption
from classtally._state.coverage import commonest
from classtally._state.origin import answered_by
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
    answered: dict[str, Array]  # for each of several models, the unanswered rows that it did answer
    slices: list[Coded]  # a column for each part of the rows' keys
    outside: dict[str, int]  # the commonest answers that name no class

    def amounts(self, reason: str) -> Array | None:
        """How many rows each stands for, if not one. The count of a broken or filtered row isn't trusted."""
        return None if reason in ("skipped", "filtered") else self.counts

    def left_out(self, *, with_missed: bool = True) -> Counter[str]:
        found = Counter(skipped=self.records.skipped)
        for reason, rows in self._reported(with_missed):
            amounts = self.amounts(reason)
            found[reason] += int(np.count_nonzero(rows) if amounts is None else amounts[rows].sum())
        return +found

    def _reported(self, with_missed: bool) -> list[tuple[str, Array]]:
        reported = [*self.reasons.items(), *self.answered.items()]
        if with_missed and self.missed is not None:
            reported.append(("unanswered", self.missed))
        return reported

    def unseen(self) -> Unseen:
        """For rows that hold both labels."""
        unseen = Unseen(self.left_out(), outside=self.outside)
        for reason, rows in self._reported(with_missed=True):
            if reason not in ("skipped", "filtered"):
                unseen.add_gaps(reason, rows, self.slices, self.counts)
        return unseen


def screen(records: Records, reading: Reading) -> Iterator[Screened]:
    """The rows that needed a second look come first, since the earliest error is among them."""
    rows = _Rows(records, reading)
    unanswered = rows.unanswered()
    excused = rows.excused(unanswered)
    faults = rows.faults(_union(excused.values()))
    fatal = rows.fatal(faults)
    suspect = None
    if records.reread is not None:
        suspect = _union([*fatal.values(), rows.maybe_empty(), rows.maybe_header()])
        if suspect is not None or records.unsure:
            yield from screen(records.reread(np.flatnonzero(() if suspect is None else suspect)), reading)
    elif fatal:
        raise rows.first_error(fatal)
    if records.error is not None:
        raise records.error
    reasons, kept = _one_reason_each(excused | {"skipped": _union(faults.values())}, suspect)
    missed = unanswered if reading.options.unanswered == "miss" else None
    uneven = rows.uneven_sentences(kept, missed) if reading.options.settings.task.has_sentences else None
    if uneven is not None:
        reasons["skipped"] = reasons["skipped"] | uneven if "skipped" in reasons else uneven
        kept = ~uneven if kept is None else kept & ~uneven
    if missed is not None and kept is not None:
        missed = missed & kept
    if reading.names_classes:
        rows.note_class_names(kept)
    lacks_answer = reasons.get("unanswered", missed)
    answered = rows.answered_among(lacks_answer)
    outside = {} if lacks_answer is None else commonest(rows.outside_among(lacks_answer))
    yield Screened(records, rows.fields, kept, reasons, missed, rows.counts(), answered, rows.slices(), outside)


def _one_reason_each(
    by_reason: dict[str, Array | None], dropped: Array | None
) -> tuple[dict[str, Array], Array | None]:
    """Each row that isn't `dropped` already under its first reason, and the rows that have none."""
    reasons = {}
    for reason, rows in by_reason.items():
        if rows is not None:
            reasons[reason] = rows if dropped is None else rows & ~dropped
            dropped = _union([dropped, rows])
    return reasons, None if dropped is None else ~dropped


class _Rows:
    """Some records, with their wanted columns parsed."""

    def __init__(self, records: Records, reading: Reading) -> None:
        self._records = records
        self._reading = reading
        self._options = reading.options
        self.fields = _parse(records, reading) if records.size else []
        self._roles = [wanted.role for wanted in reading.wanted[: len(self.fields)]]

    def _of(self, *roles: str) -> list[Field]:
        return [field for role, field in zip(self._roles, self.fields, strict=True) if role in roles]

    def counts(self) -> Array | None:
        return self._of("count")[0].data if "count" in self._roles else None

    def slices(self) -> list[Coded]:
        pairs = zip(self._reading.wanted, self.fields, strict=False)
        return [field.data for wanted, field in pairs if wanted.is_sliced_by]

    def _ignored(self) -> Array | None:
        settings = self._options.settings
        if self._roles[0] != "true" or not settings.task.has_one_label:
            return None
        return self.fields[0].data.is_among(settings.ignore)

    def unanswered(self) -> Array | None:
        """The rows with no prediction, if an option says what to do with them."""
        if not self._options.unanswered:
            return None
        rows = _union(field.missing() for field in self._of("pred", "score"))
        if rows is None:
            return None
        ignored = self._ignored()
        return rows if ignored is None else rows & ~ignored

    def answered_among(self, unanswered: Array | None) -> dict[str, Array]:
        models = self._of("pred", "score")
        if unanswered is None or len(models) < 2:
            return {}
        gaps = (field.missing() for field in models)
        return {answered_by(model): unanswered if own is None else unanswered & ~own for model, own in enumerate(gaps)}

    def outside_among(self, unanswered: Array) -> Iterator[Counter[str]]:
        """For each model, the rows of each answer that names no class."""
        counts = self.counts()
        for _, codes, parsed in self._of("pred"):
            if parsed is None or codes is None or not parsed.outside:
                continue
            rows = np.zeros(len(parsed.values), np.int64)
            np.add.at(rows, codes[unanswered], 1 if counts is None else counts[unanswered])
            found = Counter[str]()
            for code, text in parsed.outside.items():
                found[text] += rows.item(code)
            yield +found

    def note_class_names(self, kept: Array | None) -> None:
        reader = LabelReader(self._options, self._reading.notes, self._reading.score_width)
        for _, codes, parsed in self._of("true"):
            assert parsed is not None
            assert codes is not None
            for code in Coded(codes).take(kept).used()[1]:
                reader.note_class_name(parsed.raw[code], parsed.values[code])

    def excused(self, unanswered: Array | None) -> dict[str, Array | None]:
        """The rows that options leave out, by reason."""
        found = {"filtered": _union(~field.data for field in self._of("where"))}
        if self._options.skip_unlabelled:
            found["unlabelled"] = _union(field.missing() for field in self._of("true"))
        if self._options.unanswered == "skip":
            found["unanswered"] = unanswered
        return {reason: rows for reason, rows in found.items() if rows is not None and rows.any()}

    def faults(self, excused: Array | None) -> dict[int, Array]:
        """The bad rows of each field that has any. What an ignored row predicts doesn't matter."""
        faults = {}
        for index, field in enumerate(self.fields):
            bad = field.bad()
            if bad is None:
                continue
            matters_if_ignored = index == 0 or self._roles[index] == "key"
            spared = excused if matters_if_ignored else _union([excused, self._ignored()])
            if spared is not None:
                bad = bad & ~spared
            if bad.any():
                faults[index] = bad
        return faults

    def fatal(self, faults: dict[int, Array]) -> dict[int, Array]:
        """Those of the faults that can't be skipped. A watcher skips all."""
        if self._options.skip_bad:
            left = {index: _needing_option(self.fields[index], bad) for index, bad in faults.items()}
            faults = {index: rows for index, rows in left.items() if rows is not None}
        if faults and self._reading.is_watching:
            self._warn_of_skipping(self.first_error(faults))
            return {}
        return faults

    def first_error(self, faults: dict[int, Array]) -> InputError:
        row, index = min((int(rows.argmax()), index) for index, rows in faults.items())
        invalid = self.fields[index].value(row)
        problem = invalid.error(quote(self._records.header.names[index]))
        return InputError(f"{self._records.location(row)}: {problem} {_remedy(invalid, self._roles[index])}".rstrip())

    def _warn_of_skipping(self, error: InputError) -> None:
        """A whole kind of row may be at fault, so a watcher that skips one says why."""
        self._reading.notes.warn("skipped rows", self._records.source, f"{error} The watch skips such rows.")

    def uneven_sentences(self, kept: Array | None, missed: Array | None) -> Array | None:
        """The rows with more or fewer predicted tags than true ones. Only a watcher goes on past one."""
        sides = self._of("true", "pred")
        if len(sides) < 2:
            return None
        true, *preds = map(_sentence_lengths, sides)
        rows = np.any([pred != true for pred in preds], axis=0)
        if kept is not None:
            rows &= kept
        if missed is not None:
            rows &= ~missed
        if not rows.any():
            return None
        row = int(rows.argmax())
        predicted = next(pred[row] for pred in preds if pred[row] != true[row])
        error = InputError(
            f"{self._records.location(row)}: The sentence has {true[row]:,} true tags and {predicted:,} "
            "predicted ones. Give every token a tag on both sides."
        )
        if not self._reading.is_watching:
            raise error
        self._warn_of_skipping(error)
        return rows

    def maybe_empty(self) -> Array | None:
        """The rows that are blank in every wanted column of the file, unless they plainly hold something else."""
        rows = None
        for wanted, index, field in zip(self._reading.wanted, self._records.header.indexes, self.fields, strict=False):
            if isinstance(index, Constant) or wanted.is_raw:
                continue
            blank = field.blank()
            if blank is None:
                return None
            rows = blank if rows is None else rows & blank
        if rows is None:
            return None
        if self._records.is_filled is not None:
            indexes = np.flatnonzero(rows)
            rows = np.zeros(len(rows), bool)
            rows[indexes] = ~self._records.is_filled(indexes)
        return rows if rows.any() else None

    def maybe_header(self) -> Array | None:
        """The rows whose truth and prediction are two different names of columns; or on a side of a join, its name."""
        labels = self._of("true", "pred", "score")[:2]
        names = [field.parsed.names if field.parsed else {} for field in labels]
        if len(names) == 1:
            return labels[0].rows_with(list(names[0]))
        if not names or not all(names) or len({*names[0].values(), *names[1].values()}) < 2:
            return None
        true, pred = (field.rows_with(list(own), list(own.values())) for field, own in zip(labels, names, strict=True))
        if true is None or pred is None:
            return None
        rows = (true > 0) & (pred > 0) & (true != pred)
        return rows if rows.any() else None


def _parse(records: Records, reading: Reading) -> list[Field]:
    def make() -> list[FieldReader]:
        return [field_reader(reading, wanted, records) for wanted in reading.wanted]

    key = ("fields", records.header.columns, records.header.absent, records.separator, records.reread is None)
    readers = reading.of_thread(key, make)
    return [read(column, records) for read, column in zip(readers, records.wanted(), strict=False)]


def _needing_option(field: Field, bad: Array) -> Array | None:
    """The bad rows that an option would mend."""
    assert field.parsed is not None
    rows = field.rows_with([code for code in field.parsed.bad if isinstance(field.parsed.values[code], NeedsOption)])
    return None if rows is None or not (rows & bad).any() else rows & bad


def _remedy(invalid: Invalid, role: str) -> str:
    """Where a whole kind of row is at fault, dropping those would leave a wrong number."""
    if invalid.kind == "missing" and role in _MISSING_REMEDIES:
        return f"{_MISSING_REMEDIES[role]} If the row is broken, drop it with --skip-bad."
    if invalid.kind == "too long" and role == "pred":
        return "Count such answers as wrong with --unanswered miss."
    return "" if isinstance(invalid, NeedsOption) or invalid.kind == "other kind" else SKIP_REMEDY


def _sentence_lengths(field: Field) -> Array:
    codes, sentences = field.data
    return np.array([len(tags) if isinstance(tags, tuple) else 0 for tags in sentences])[codes]


def _union(flags: Iterable[Array | None]) -> Array | None:
    present = [rows for rows in flags if rows is not None]
    return reduce(np.logical_or, present) if present else None
