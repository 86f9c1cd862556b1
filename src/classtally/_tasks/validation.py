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


def multiplicity(batch: Batch, first: int, last: int) -> Array | None:
    """How many rows each entry stands for, 0 if it is masked or weighs nothing; None if that is 1 for all."""
    mask, weights, counts, _ = batch.options
    times = None if mask is None else as_mask(flat(mask, first, last), first, batch.shape)

    def checked(name: str, numbers: Array, valid: Array, wanted: str) -> Array:
        if not valid.all() and (bad := ~valid if times is None else ~valid & times).any():
            row = int(bad.argmax())
            raise Invalid(numbers[row].item(), "", f"Pass {wanted}").error(name, _own(batch, name, first + row))
        return np.asarray(numbers > 0 if times is None else (numbers > 0) & times)

    if weights is not None:
        weights = widened(flat(weights, first, last))
        times = checked("sample_weight", weights, (weights >= 0) & (weights < np.inf), "a finite weight, 0 or more")
    if counts is None:
        return times
    counts = widened(flat(counts, first, last))
    valid = counts >= 0
    if counts.dtype.kind in "uf":
        valid &= (counts < 2.0**63) & (counts == np.floor(counts)) if counts.dtype.kind == "f" else counts <= INT64_MAX
    times = np.where(checked("counts", counts, valid, "a whole number from 0 to 2**63 - 1"), counts, 0).astype(np.int64)
    if times.sum(dtype=np.float64) > 2.0**62 and sum(times.tolist()) > INT64_MAX:
        raise overflow_error()
    with np.errstate(over="ignore"):
        if weights is not None and not np.isfinite(np.where(times > 0, weights, 0) * times).all():
            raise InputError("A weight times its count is more than a float64 holds. Scale them down.")
    return times


def _own(batch: Batch, name: str, row: int) -> Position:
    """Without the axes over which the option was spread."""
    strides, position = (
        (batch.options.counts if name == "counts" else batch.options.weights).strides,
        batch.position(row),
    )
    return position[: max(1, len(strides) - strides.count(0))] if len(strides) > 1 and 0 in strides else position


def counted_rows(batch: Batch, first: int, last: int, ignored: Array | None) -> Array:
    """The positions of the rows that count."""
    times = multiplicity(batch, first, last)
    if ignored is not None:
        times = ~ignored if times is None else times * ~ignored
    return np.arange(first, last) if times is None else first + np.flatnonzero(times)


def needs_of(chunk: Batch, rows: Array, first: int, last: int, stop: int) -> Tally:
    """An empty tally with the groups of the counted `rows`, which says whether they are weighted."""
    needed = Tally((), {}, weighted=chunk.options.weights is not None and len(rows) > 0)
    if (groups := chunk.options.groups) is None or not len(rows):
        return needed
    groups = coded_rows(groups, first, last, stop) if isinstance(groups, Coded) else read_groups([groups], first, last)
    codes, keys = groups.take(rows - first).used()
    if faults := [code for code, key in enumerate(keys) if Invalid in map(type, key)]:
        row = int(np.isin(codes, faults).argmax())
        place, invalid = next(entry for entry in enumerate(keys[codes[row]]) if isinstance(entry[1], Invalid))
        raise invalid.error(group_argument(chunk, place), chunk.position(int(rows[row])))
    needed.groups, needed.group_names = [*UNGROUPED, *dict.fromkeys(keys)], chunk.group_names
    return needed


def may_mix_types(settings: Settings, chunk: Batch, columns: Sequence[Any] = ()) -> bool:
    if chunk.allows_mixed or settings.labels is not None:
        return False
    kinds: set[type] = set()
    for column in columns or [chunk.true, chunk.pred, chunk.other][: len(chunk.names)]:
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
    faults = {
        code: value for code, value in enumerate(values if Invalid in kinds else ()) if isinstance(value, Invalid)
    }
    if (axis := settings.axis or (IntegerAxis(range(width)) if width else None)) is not None:
        unknown = np.flatnonzero(axis.locate(values) < 0).tolist()
        truth = {values[code] for code in np.unique(codes[0])} if unknown else set()
        for code in unknown:
            faults.setdefault(code, _unknown(settings, values[code], width, truth))
    elif len(kinds) > 1 and not faults and not chunk.allows_mixed:
        faults = _mixed(settings, values, np.concatenate([column[:1] for column in codes]))
    if not faults:
        return sorted(values, key=None if len(kinds) < 2 else sort_key)  # type: ignore[arg-type]
    hits = [np.flatnonzero(np.isin(column, list(faults))) for column in codes]
    row, side = min((int(rows[side][found[0]]), side) for side, found in enumerate(hits) if len(found))
    raise faults[codes[side][hits[side][0]]].error(chunk.names[side], chunk.position(row), is_member=are_members)


def _unknown(settings: Settings, label: Any, width: int, truth: set[Any]) -> Invalid:
    if settings.labels is None or settings.axis is None:
        reason, remedy = (
            f"but the scores are for the labels 0 to {width - 1}",
            "To name their columns, declare labels=[...]",
        )
    else:
        reason = f"which is not among the {len(settings.labels):,} declared labels"
        remedy = "Add it to labels, or pass labels=None to discover them"
        if not isinstance(label, Invalid) and (other := other_type(label, settings.axis)) is not None:
            remedy = f"{quote(other)} is; convert the labels to one type"
    if label in (-100, -1, 255) and settings.task.has_one_label:
        pair, classes = [-1, 1] if label == -1 else [0, 255], width or len(settings.labels)  # type: ignore[arg-type]
        remedy = f"To drop padded rows, pass ignore={[*settings.ignore, label] if settings.ignore else label}"
        if label != -100 and classes == 2 and truth <= set(pair):  # dropping it would leave one class
            remedy = f"If the two classes are {pair[0]} and {pair[1]}, declare labels={pair}"
        elif label != -100:  # as in the grades -1, 0 and 1
            remedy = f"If it is a class, declare it in labels=[...]. {remedy}"
    return Invalid(label, reason, remedy, "undeclared")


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
