"""From a block of a log to a tally, accounting for every row that is left out."""

from collections.abc import Iterator
from functools import reduce
from typing import Any

import numpy as np

from classtally._counting.batch import Batch
from classtally._counting.labels import LabelBatch
from classtally._counting.members import MemberBatch
from classtally._counting.reading import batch_of_scores
from classtally._counting.vetting import Vetting
from classtally._errors import InputError
from classtally._inputs.coded import Array, Coded
from classtally._inputs.rows import as_rows
from classtally._labels import quote
from classtally._logs.block import SKIP_REMEDY, Block, bare_name
from classtally._logs.fields import Field, FieldReader
from classtally._logs.plan import Plan
from classtally._logs.times import NeedsOption
from classtally._state.layout import SKIPPED, WEIGHTLESS
from classtally._state.tally import Tally


def block_tallies(block: Block, reader: FieldReader) -> Iterator[Tally]:
    plan, dropped = reader.plan, np.zeros((1, 4), np.int64)
    dropped[0, SKIPPED] = block.skipped
    if block.size:
        columns = zip(plan.wanted, block.columns, strict=True)
        fields = [reader.read(wanted.role, column, block.size, block.separator) for wanted, column in columns]
        faults = _faults(plan, fields)
        if block.carefully and _needs_care(block, reader, fields, faults):
            yield from block_tallies(block.carefully(), reader)
            return
        bad = reduce(np.logical_or, faults.values()) if faults else None
        if faults and (fatal := _first_fatal(plan, fields, faults)):
            raise _error(block, fields, *fatal)
        batch = _batch(plan, block, fields, None if bad is None else ~bad)
        dropped[0, SKIPPED] += 0 if bad is None else bad.sum()
        if batch.rows.weights is not None:
            weightless = (batch.rows.weights == 0) & (True if bad is None else ~bad)
            dropped[0, WEIGHTLESS] = np.sum(weightless if batch.rows.counts is None else batch.rows.counts[weightless])
        yield from batch.tallies(0, block.size)
    if dropped.any():
        yield Tally((), {"totals": dropped})


def _faults(plan: Plan, fields: list[Field]) -> dict[int, Array]:
    """The bad rows of each field that has any. What an ignored row predicts doesn't matter."""
    faults = {}
    for place, (wanted, field) in enumerate(zip(plan.wanted, fields, strict=True)):
        bad = field.bad
        if bad is not None and wanted.role != "true" and plan.settings.ignored_class is not None:
            bad = bad & ~fields[0].data.equals(plan.settings.ignored_class)
        if bad is not None and bad.any():
            faults[place] = bad
    return faults


def _needs_care(block: Block, reader: FieldReader, fields: list[Field], faults: dict[int, Array]) -> bool:
    """Whether a line must be named, or some row may be empty or a repeated header."""
    if faults and _first_fatal(reader.plan, fields, faults):
        return True
    if fields[0].blank is not None and fields[1].blank is not None and (fields[0].blank & fields[1].blank).any():
        return True
    # A quick look at the predictions' spellings first, as this runs for every block.
    return (
        block.separator is not None
        and block.names[1] in "".join(filter(None, fields[1].raw))
        and all(
            bare_name(name) in map(bare_name, filter(None, field.raw))
            for name, field in zip(block.names, fields[:2], strict=False)
        )
    )


def _first_fatal(plan: Plan, fields: list[Field], faults: dict[int, Array]) -> tuple[int, int] | None:
    """The row and field of the first fault that can't be skipped."""
    fatal = []
    for place, bad in faults.items():
        judged: Any = fields[place].judged
        if plan.skip_bad:
            bad = bad & np.array([isinstance(value, NeedsOption) for value in judged.values])[judged.codes]
        fatal += [(int(bad.argmax()), place)] if bad.any() else []
    return min(fatal, default=None)


def _error(block: Block, fields: list[Field], row: int, place: int) -> InputError:
    judged: Any = fields[place].judged
    invalid = judged.values[judged.codes[row]]
    remedy = "" if isinstance(invalid, NeedsOption) else f" {SKIP_REMEDY}"
    return InputError(f"{block.place(row)}: {invalid.error(quote(block.names[place]))}{remedy}")


def _batch(plan: Plan, block: Block, fields: list[Field], mask: Array | None) -> Batch:
    by_role: dict[str, list[Any]] = {"pred": [], "by": [], "weight": [], "count": [], "score": [], "true": []}
    for wanted, field, name in zip(plan.wanted, fields, block.names, strict=True):
        data = field.data.as_column(name) if isinstance(field.data, Coded) else field.data
        by_role["by" if wanted.role == "time" else wanted.role].append(data)
    extras = {
        "sample_weight": next(iter(by_role["weight"]), None),
        "counts": next(iter(by_role["count"]), None),
        "mask": mask,
        "groups": dict(zip(plan.group_names, by_role["by"], strict=True)),
    }
    settings, labels = plan.settings, by_role["true"] + by_role["pred"]
    if by_role["score"]:
        return batch_of_scores(settings, labels[0], by_role["score"][0], False, -1, extras)
    rows, vetting = as_rows((block.size,), [], **extras), Vetting(settings, allow_mixed=True)
    if settings.multilabel:
        return MemberBatch(settings, rows, labels[0], labels[1], vetting, None)
    return LabelBatch(settings, rows, labels, vetting, stretch=block.size)  # it is coded already
