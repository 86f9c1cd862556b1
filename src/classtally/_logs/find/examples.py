"""Some wrong rows of each finding. The logs are read again for them, and only these rows are kept."""

import re
import threading
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from classtally._analysis.search.outcomes import Outcome
from classtally._inputs.arrays import Array
from classtally._inputs.coded import Coded
from classtally._logs.find.cells import ValueReader, distinct_values, some_rows
from classtally._logs.find.gathering import raw
from classtally._logs.find.listing import Log
from classtally._logs.find.locating import Key, key_columns, keys_of, locate
from classtally._logs.find.outcomes import answers, outcomes_in_blocks
from classtally._logs.readers.reading import CountedRows, Tap
from classtally._logs.readers.records import RawColumn
from classtally._logs.score import score_sides
from classtally._logs.values.filters import Filter, read_filters
from classtally._logs.values.spelling import as_text, as_unicode, is_blank
from classtally._reports.findings_outline import Example
from classtally._state.settings import NO_ANSWER


class Wish(NamedTuple):
    """Which examples are wanted."""

    how_many: int
    shown: Sequence[str]
    mistakes: Collection[Outcome]  # those that cost the metric something


def examples_of(findings: Sequence[Sequence[str]], wish: Wish, log: Log) -> list[list[Example]]:
    """For each finding's conditions, its first wrong rows; or in a join, those with the lowest keys."""
    options, sides = log
    filters = [read_filters(conditions, options.spelling, options.clock) for conditions in findings]
    keys = key_columns(log)
    columns = [*(each.column for own in filters for each in own), *wish.shown, *(name for key in keys for name in key)]
    chosen: list[list[tuple[Key, Example]]] = [[] for _ in findings]  # each after its place, or its key
    lock = threading.Lock()

    def first_of(counted: CountedRows, rows: Array) -> list[tuple[Key, Example]]:
        if counted.location is None:
            places = keys_of([[counted.columns[raw(name)] for name in key] for key in keys], rows, options)
        else:
            places = [(counted.location(row),) for row in rows[: wish.how_many].tolist()]
        first = sorted(range(len(places)), key=lambda number: _in_order(places[number]))[: wish.how_many]
        return list(zip([places[number] for number in first], _examples(counted, rows[first], wish), strict=True))

    def take(counted: CountedRows) -> None:
        for block, (codes, outcomes) in outcomes_in_blocks(counted):
            is_wrong = np.array([outcome in wish.mistakes for outcome in outcomes or ()])[codes]
            wrong = np.arange(counted.batch.size)[block][is_wrong]
            for own_filters, own in zip(filters, chosen, strict=True):
                rows = wrong
                for each in own_filters:
                    rows = rows[_passing(each, counted.columns[raw(each.column)], rows)]
                found = first_of(counted, rows) if len(rows) else []
                with lock:
                    own[:] = sorted([*own, *found], key=lambda pair: _in_order(pair[0]))[: wish.how_many]

    score_sides(options, sides, [], Tap(list(map(raw, dict.fromkeys(columns))), take))
    located = locate({key for own in chosen for key, _ in own}, log) if keys else {}
    for own in chosen:
        for key, example in own:
            example["location"] = located.get(key, ", ".join(key))
    return [[example for _, example in own] for own in chosen]


def _passing(conditions: Filter, column: RawColumn, rows: Array) -> Array:
    is_passing = np.zeros(len(rows), bool)
    is_unread = np.ones(len(rows), bool)
    if len(rows) and conditions.bounds and not conditions.wanted:
        reader = ValueReader(conditions.spelling, conditions.clock, conditions.has_times)
        positions = reader.positions(some_rows(column, rows), len(rows), "time" if conditions.has_times else "number")
        is_passing = np.logical_and.reduce([holds(positions, float(bound)) for holds, bound in conditions.bounds])
        is_unread = ~np.isfinite(positions)
    if is_unread.any():
        codes, values = distinct_values(some_rows(column, rows[is_unread]))
        is_passing[is_unread] = np.array([conditions.passes(value) is True for value in values or ()])[codes]
    return is_passing


def _examples(counted: CountedRows, rows: Array, wish: Wish) -> list[Example]:
    """Their locations are still to come."""
    true, pred = (_values(column.take(rows)) for column in answers(counted))
    shown = {name: _values(distinct_values(some_rows(counted.columns[raw(name)], rows))) for name in wish.shown}
    return [
        {
            "location": "",
            "true": _as_json(true[number]),
            "predicted": _as_json(pred[number]),
            "values": {name: _as_text(values[number]) for name, values in shown.items()},
        }
        for number in range(len(rows))
    ]


def _values(column: Coded) -> list[Any]:
    codes, values = column.used()
    return [values[code] for code in codes.tolist()]


def _as_json(answer: Any) -> Any:
    if isinstance(answer, tuple):
        return list(answer)
    return None if answer == NO_ANSWER else answer


def _as_text(value: Any) -> str | None:
    if isinstance(value, tuple):  # the tokens of a sentence
        return " ".join(map(str, value))
    return None if is_blank(value) else as_unicode(as_text(value))


def _in_order(place: Key) -> list[Any]:
    """Line 9 before line 10."""
    parts = re.split("([0-9]+)", "\0".join(place))
    return [(len(part), part) if number % 2 else part for number, part in enumerate(parts)]
