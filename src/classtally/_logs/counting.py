"""From a block of a log to a tally, accounting for every row that is left out."""

from functools import reduce
from typing import Any

import numpy as np

from classtally._inputs.arrays import Array
from classtally._inputs.batch import Batch
from classtally._inputs.coded import Coded
from classtally._logs.block import SKIP_REMEDY, Block, bare_name
from classtally._logs.fields import Field, FieldReader
from classtally._logs.plan import Plan
from classtally._logs.times import NeedsOption
from classtally._state.state import State
from classtally._state.tally import Tally
from classtally._state.task import SKIPPED, WEIGHTLESS
from classtally._support.errors import InputError, quote
from classtally._tasks.counting import count_into
from classtally._tasks.paired import prepare_pair


def count_block(state: State, block: Block, reader: FieldReader) -> None:
    plan, dropped = reader.plan, np.zeros((1, 4), np.int64)
    dropped[0, SKIPPED] = block.skipped
    if block.size:
        columns = zip(plan.wanted, block.columns, strict=True)
        fields = [reader.read(wanted.role, column, block.size, block.separator) for wanted, column in columns]
        faults = _faults(plan, fields)
        if block.carefully and _needs_care(block, reader, fields, faults):
            count_block(state, block.carefully(), reader)
            return
        bad = reduce(np.logical_or, faults.values()) if faults else None
        if faults and (fatal := _first_fatal(plan, fields, faults)):
            raise _error(block, fields, *fatal)
        batch = _batch(plan, block, fields, None if bad is None else ~bad)
        dropped[0, SKIPPED] += 0 if bad is None else bad.sum()
        if batch.options.weights is not None:
            weightless = (batch.options.weights == 0) & (True if bad is None else ~bad)
            dropped[0, WEIGHTLESS] = np.sum(
                weightless if batch.options.counts is None else batch.options.counts[weightless]
            )
        count_into(state, batch, 0, block.size)
    if dropped.any():
        state.absorb(Tally((), {"totals": dropped}), None)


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
    for wanted, field in zip(plan.wanted, fields, strict=True):
        data = field.data.as_column() if isinstance(field.data, Coded) else field.data
        by_role["by" if wanted.role == "time" else wanted.role].append(data)
    groups = dict(zip(plan.group_names, by_role["by"], strict=True))
    options: Any = (next(iter(by_role["weight"]), None), next(iter(by_role["count"]), None), mask, groups)
    settings, labels = plan.settings, by_role["true"] + by_role["pred"]
    task: Any = settings.task
    if by_role["score"]:
        return task.prepare_scores(settings, labels[0], by_role["score"][0], False, -1, *options)
    batch = prepare_pair(*labels, *options) if len(labels) == 3 else task.prepare_labels(settings, *labels, *options)
    batch.allows_mixed = True
    return batch
