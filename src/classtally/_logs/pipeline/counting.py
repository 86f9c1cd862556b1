"""From a log's screened rows to a batch, and into a state."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from classtally._inputs.arrays import Array
from classtally._inputs.coded import Coded, factorize_objects
from classtally._inputs.indicators import LabelSets
from classtally._inputs.row_options import RowArguments
from classtally._logs.options import LogOptions
from classtally._logs.options.wanted import Wanted
from classtally._logs.pipeline.unseen import Unseen
from classtally._logs.readers.reading import CountedRows, Reading
from classtally._state.settings import Settings
from classtally._state.state import State
from classtally._state.tables import SKIPPED
from classtally._state.tally import Tally
from classtally._support.errors import InputError, quote, quote_some
from classtally._update.models import prepare_models
from classtally._update.scratch import contents, count_into

_SLICE_BYTES = 2**13  # what a slice takes by the time that it is reported


def finished_state(scratch: State, unseen: Unseen, options: LogOptions) -> State:
    """An ordinary state of what a scratch state has counted, and of the rows that it never saw."""
    totals = np.zeros((1, 4), np.int64)
    totals[0, SKIPPED] = unseen.left_out["skipped"]
    total = State(scratch.settings)
    total.add(contents(scratch))
    total.add(Tally((), {"totals": totals}, origin=unseen.origin(options.group_names)))
    return total


def count_columns(
    state: State,
    wanted: Sequence[Wanted],
    columns: Sequence[Any],
    kept: Array | None,
    reading: Reading,
    counts: Any = None,
    location: Callable[[int], str] | None = None,
) -> None:
    options = reading.options
    settings = options.settings
    by_role = _by_role(wanted, columns, kept, options)
    weights, own_counts, clusters = (next(iter(by_role[role]), None) for role in ("weight", "count", "cluster"))
    groups = dict(zip(options.group_names, by_role["by"], strict=True)) or None
    arguments = RowArguments(weights, own_counts if counts is None else counts, kept, groups, clusters)
    task = settings.task
    true, *preds = by_role["true"] + by_role["pred"]
    is_logits = bool(options.logits) if by_role["score"] else None
    if is_logits:
        truth = columns[0]
        by_role["score"] = [_with_all_choices(own, truth, kept, settings, location) for own in by_role["score"]]
    predictions = by_role["score"] or preds
    if len(predictions) > 1:
        batches = prepare_models(settings, true, predictions, arguments, is_logits=is_logits)
    elif is_logits is not None:
        batches = [task.prepare_scores(settings, true, predictions[0], is_logits, -1, arguments)]
    else:
        batches = [task.prepare_labels(settings, true, preds[0], -1, arguments)]
    for batch in batches:
        batch.allows_mixed = True
        step = max(1, 2**18 // batch.width) if by_role["score"] else batch.size
        for start in range(0, batch.size, step):
            count_into(state, batch, start, min(start + step, batch.size))
    require_few_groups(len(state.groups), options)
    if reading.tap is not None:
        reading.tap.take(CountedRows(settings, batches[0], dict(zip(wanted, columns, strict=True)), location))


def _with_all_choices(
    logits: Array, true: Coded, kept: Array | None, settings: Settings, location: Callable[[int], str] | None
) -> Array:
    """A choice that a row lacks has no chance, so it must not be that row's truth."""
    is_lacking = np.isnan(logits)
    if logits.ndim == 1 or not is_lacking.any():
        return logits
    codes, labels = true.used()
    assert settings.axis is not None
    choices = settings.axis.locate([None if label in settings.ignore else label for label in labels])[codes]
    is_bad = (choices >= 0) & is_lacking[np.arange(len(choices)), choices]
    if kept is not None:
        is_bad &= kept
    if is_bad.any():
        row = int(is_bad.argmax())
        place = "In a row of the join" if location is None else location(row)
        raise InputError(
            f"{place}: The true label is {quote(labels[codes[row]])}, the choice in place {choices[row] + 1}, but the "
            f"list has {np.count_nonzero(~is_lacking[row])} logits. The choices count from 0, or as --labels has them."
        )
    return np.where(is_lacking, -np.inf, logits)


def _by_role(
    wanted: Sequence[Wanted], columns: Sequence[Any], kept: Array | None, options: LogOptions
) -> defaultdict[str, list[Any]]:
    """The columns as the tasks take them. A time is one more column to slice by."""
    settings = options.settings
    by_role = defaultdict[str, list[Any]](list)
    for each, data in zip(wanted, columns, strict=True):
        if each.is_raw:
            continue
        if each.role in ("true", "pred") and not settings.task.has_one_label:
            truth = by_role["true"][0] if settings.task.has_sentences and each.role == "pred" else None
            data = _label_sets(data, kept, truth)
        elif isinstance(data, Coded):
            most_values = len(data.codes if data.values is None else data.values)
            if each.role == "by" and most_values > _most_slices(options):
                require_few_slices(len(data.take(kept).used()[1]), options)
            data = data.codes if data.values is None else data.as_column()
        by_role["by" if each.role == "time" else each.role].append(data)
    return by_role


def require_few_groups(groups: int, options: LogOptions) -> None:
    groups_a_slice = 64 if options.cluster else 1  # one for each bucket of clusters
    require_few_slices(groups // groups_a_slice // options.settings.copies_of_a_row, options)


def require_few_gaps(unseen: Unseen, options: LogOptions) -> None:
    if len(unseen.gaps) > _most_slices(options):
        require_few_slices(len({key for key, _ in unseen.gaps}), options)


def _most_slices(options: LogOptions) -> int:
    return max(1024, options.settings.max_bytes // _SLICE_BYTES)


def require_few_slices(slices: int, options: LogOptions) -> None:
    if slices > _most_slices(options) + 1:
        raise InputError(
            f"{quote_some(options.group_names)} makes more than {_most_slices(options):,} slices, the limit at "
            "8 KiB of --max-bytes each. Check that it holds no ids (those are for --cluster), or raise --max-bytes. "
            "For ranges of a number, pass --cut."
        )


def _label_sets(column: Coded, kept: Array | None, truth: LabelSets | None) -> LabelSets:
    """Rows that aren't kept are empty. Beside the `truth`'s tags, a sentence with no answer is all O."""
    codes, cells = column.used()
    sets = [labels if isinstance(labels, tuple) else () for labels in cells]
    members = factorize_objects([*(label for labels in sets for label in labels), "O"])
    lengths = np.array(list(map(len, sets)), np.int64)
    if truth is not None:
        sizes = np.diff(truth.offsets)
    elif kept is not None:
        sizes = lengths[codes] * kept
    else:
        sizes = lengths[codes]
    starts = np.cumsum(lengths) - lengths  # of each distinct cell, among the members
    offsets = np.append(0, np.cumsum(sizes))
    positions = np.repeat(starts[codes] - offsets[:-1], sizes) + np.arange(offsets[-1])
    positions[np.repeat(lengths[codes] == 0, sizes)] = len(members.codes) - 1
    return LabelSets(offsets, members.take(positions))
