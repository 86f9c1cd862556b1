"""Why a kernel stopped: a bad value, which becomes an error here and nowhere else, or a new one."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from classtally._inputs.arrays import Array, flat, widened
from classtally._inputs.batch import Batch, as_mask, coded_rows, group_argument, read_groups
from classtally._inputs.coded import Coded, unify
from classtally._state.axis import IntegerAxis
from classtally._state.settings import Settings
from classtally._state.state import overflow_error
from classtally._state.tally import UNGROUPED, Tally
from classtally._support.errors import InputError, Position, quote
from classtally._support.labels import INT64_MAX, Invalid, Label, other_type, sort_key

_REMEDIES = {
    "sample_weight": "Pass a finite weight, 0 or more",
    "counts": "Pass a whole number from 0 to 2**63 - 1",
}


def multiplicity(batch: Batch, first: int, last: int) -> Array | None:
    """How many rows each entry stands for, 0 if it is masked or weighs nothing; None if that is 1 for all."""
    options = batch.options
    kept = None if options.mask is None else as_mask(flat(options.mask, first, last), first, batch.shape)
    weights = None
    if options.weights is not None:
        weights = widened(flat(options.weights, first, last))
        kept = _positive(batch, "sample_weight", weights, (weights >= 0) & (weights < np.inf), kept, first)
    if options.counts is None:
        return kept
    counts = widened(flat(options.counts, first, last))
    kept = _positive(batch, "counts", counts, _is_count(counts), kept, first)
    times = np.where(kept, counts, 0).astype(np.int64)
    if times.sum(dtype=np.float64) > 2.0**62 and sum(times.tolist()) > INT64_MAX:
        raise overflow_error()
    with np.errstate(over="ignore"):
        if weights is not None and not np.isfinite(np.where(kept, weights, 0) * times).all():
            raise InputError("A weight times its count is more than a float64 holds. Scale them down.")
    return times


def _is_count(counts: Array) -> Array:
    if counts.dtype.kind == "f":
        return (counts >= 0) & (counts < 2.0**63) & (counts == np.floor(counts))
    return counts <= INT64_MAX if counts.dtype.kind == "u" else counts >= 0


def _positive(batch: Batch, name: str, numbers: Array, is_valid: Array, kept: Array | None, first: int) -> Array:
    """The kept rows whose weight or count is above 0. One that isn't valid is refused."""
    if not is_valid.all():
        is_bad = ~is_valid if kept is None else ~is_valid & kept
        if is_bad.any():
            row = int(is_bad.argmax())
            raise Invalid(numbers[row].item(), "", _REMEDIES[name]).error(name, _own_position(batch, name, first + row))
    return np.asarray(numbers > 0 if kept is None else (numbers > 0) & kept)


def _own_position(batch: Batch, name: str, row: int) -> Position:
    """Without the axes over which the option was spread."""
    strides = (batch.options.counts if name == "counts" else batch.options.weights).strides
    position = batch.position(row)
    if len(strides) > 1 and 0 in strides:
        return position[: max(1, len(strides) - strides.count(0))]
    return position


def counted_rows(batch: Batch, rows: range, ignored: Array | None) -> Array:
    """The positions of those that count."""
    times = multiplicity(batch, rows.start, rows.stop)
    if ignored is not None:
        times = ~ignored if times is None else times * ~ignored
    return np.arange(rows.start, rows.stop) if times is None else rows.start + np.flatnonzero(times)


def needs_of(chunk: Batch, counted: Array, rows: range, stop: int) -> Tally:
    """An empty tally with the groups of the `counted` among `rows`, which says whether they are weighted."""
    needed = Tally((), {}, weighted=chunk.options.weights is not None and len(counted) > 0)
    if chunk.options.groups is None or not len(counted):
        return needed
    codes, keys = group_keys(chunk, rows, stop, counted - rows.start)
    if faults := [code for code, key in enumerate(keys) if Invalid in map(type, key)]:
        row = int(np.isin(codes, faults).argmax())
        place, invalid = next(entry for entry in enumerate(keys[codes[row]]) if isinstance(entry[1], Invalid))
        raise invalid.error(group_argument(chunk, place), chunk.position(int(counted[row])))
    needed.groups = [*UNGROUPED, *dict.fromkeys(keys)]
    needed.group_names = chunk.group_names
    return needed


def group_keys(chunk: Batch, rows: range, stop: int, places: Array) -> tuple[Array, list[Any]]:
    """Codes for the groups of the rows at `places` among `rows`, and the key of each code."""
    groups = chunk.options.groups
    if isinstance(groups, Coded):
        return coded_rows(groups, rows.start, rows.stop, stop).take(places).used()
    return read_groups([groups], rows.start, rows.stop).take(places).used()


def may_mix_types(settings: Settings, chunk: Batch, columns: Sequence[Any]) -> bool:
    if chunk.allows_mixed or settings.labels is not None:
        return False
    kinds: set[type] = set()
    for column in columns:
        values = column.values if isinstance(column, Coded) else None
        kinds |= {int} if values is None else {type(value) for value in values if value not in settings.ignore}
    return {int, str} <= kinds


def valid_labels(
    settings: Settings,
    chunk: Batch,
    columns: Sequence[Coded],
    rows: Sequence[Array],
    width: int,
    *,
    are_members: bool = False,
) -> list[Label]:
    """The distinct labels, sorted. Value `i` of column `j` is in the row `rows[j][i]`.

    With `width`, undeclared labels must be the numbers of that many columns.
    """
    codes, values = unify(columns)
    kinds = set(map(type, values))
    faults: dict[int, Invalid] = {}  # by code
    if Invalid in kinds:
        faults = {code: value for code, value in enumerate(values) if isinstance(value, Invalid)}
    axis = settings.axis or (IntegerAxis(range(width)) if width else None)
    if axis is not None:
        unknown = np.flatnonzero(axis.locate(values) < 0).tolist()
        truth = {values[code] for code in np.unique(codes[0])} if unknown else set()
        for code in unknown:
            faults.setdefault(code, _unknown(settings, values[code], width, truth))
    elif len(kinds) > 1 and not faults and not chunk.allows_mixed:
        faults = _mixed(settings, values, np.concatenate([column[:1] for column in codes]))
    if not faults:
        return sorted(values, key=None if len(kinds) < 2 else sort_key)  # type: ignore[arg-type]
    places = [np.flatnonzero(np.isin(column, list(faults))) for column in codes]
    row, side = min((int(rows[side][found[0]]), side) for side, found in enumerate(places) if len(found))
    fault = faults[codes[side][places[side][0]]]
    raise fault.error(chunk.names[side], chunk.position(row), is_member=are_members)


def _unknown(settings: Settings, label: Any, width: int, truth: set[Any]) -> Invalid:
    if settings.labels is None or settings.axis is None:
        classes = width
        reason = f"but the scores are for the labels 0 to {width - 1}"
        remedy = "To name their columns, declare labels=[...]"
    else:
        classes = width or len(settings.labels)
        reason = f"which is not among the {len(settings.labels):,} declared labels"
        remedy = "Add it to labels, or pass labels=None to discover them"
        if not isinstance(label, Invalid) and (other := other_type(label, settings.axis)) is not None:
            remedy = f"{quote(other)} is; convert the labels to one type"
    if label in (-100, -1, 255) and settings.task.has_one_label:
        remedy = _padding_remedy(settings, label, classes, truth)
    return Invalid(label, reason, remedy, "undeclared")


def _padding_remedy(settings: Settings, label: int, classes: int, truth: set[Any]) -> str:
    ignoring = f"To drop padded rows, pass ignore={[*settings.ignore, label] if settings.ignore else label}"
    if label == -100:
        return ignoring
    pair = [-1, 1] if label == -1 else [0, 255]
    if classes == 2 and truth <= set(pair):  # dropping it would leave one class
        return f"If the two classes are {pair[0]} and {pair[1]}, declare labels={pair}"
    return f"If it is a class, declare it in labels=[...]. {ignoring}"  # as in the grades -1, 0 and 1


def _mixed(settings: Settings, values: Sequence[Any], first_codes: Array) -> dict[int, Invalid]:
    classes = {code: value for code, value in enumerate(values) if value not in settings.ignore}
    if len(set(map(type, classes.values()))) < 2:
        return {}
    first = values[first_codes[0]]
    reason = (
        f"but the same call has the {'string' if isinstance(first, str) else 'integer'} {quote(first)}, "
        "and an integer never equals a string"
    )
    return {
        code: Invalid(value, reason, "Convert the labels to one type", "type clash")
        for code, value in classes.items()
        if type(value) is not type(first)
    }
