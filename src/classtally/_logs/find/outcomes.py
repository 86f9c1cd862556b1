"""From a batch that was counted to the outcome of each of its rows."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from classtally._analysis.search.outcomes import Outcome
from classtally._analysis.search.rows import BLOCK_ROWS
from classtally._inputs.arrays import Array
from classtally._inputs.coded import Coded
from classtally._kernels.records import EVENTS_END, FN, FP, RIGHT_COUNT, TOKEN_COUNT, TP
from classtally._logs.readers.reading import CountedRows
from classtally._state.axis import as_list
from classtally._support.labels import Label, sort_key
from classtally._tasks.scores import decide


def answers(counted: CountedRows) -> tuple[Coded, Coded]:
    """Each row's truth and prediction: a label, or a tuple of labels or of tags."""
    true, pred, *_ = counted.columns.values()
    if counted.batch.is_logits is None:
        return true, pred
    settings = replace(counted.settings, top_k=(), bins=None, loss=False)
    columns = decide(settings, counted.batch, 0, counted.batch.size).pred
    return true, Coded(columns, None if settings.labels is None else as_list(settings.labels))


def outcomes_in_blocks(counted: CountedRows) -> Iterator[tuple[slice | Array, Coded]]:
    """Some of the rows that count, and their outcomes."""
    settings = counted.settings
    true, pred = answers(counted)
    sentences = _sentence_outcomes(counted) if settings.task.has_sentences else None
    for rows in _blocks(counted, true):
        if sentences is not None:
            yield rows, Coded(*Coded(sentences.codes[rows], sentences.values).used())
            continue
        true_codes, truths = Coded(true.codes[rows], true.values).used()
        pred_codes, predictions = Coded(pred.codes[rows], pred.values).used()
        codes, cells = Coded(true_codes.astype(np.int64, copy=False) * len(predictions) + pred_codes).used()
        pairs = ((truths[cell // len(predictions)], predictions[cell % len(predictions)]) for cell in cells)
        if settings.task.has_one_label:
            yield rows, Coded(codes, [_of_labels(*pair) for pair in pairs])
        else:
            yield rows, Coded(codes, [_of_sets(*pair, settings.ignore) for pair in pairs])


def _blocks(counted: CountedRows, true: Coded) -> Iterator[slice | Array]:
    size = counted.batch.size
    mask, weights, counts, _ = counted.batch.options
    needed = [each != 0 for each in (mask, weights, counts) if each is not None]
    if counted.settings.task.has_one_label and (ignored := true.is_among(counted.settings.ignore)) is not None:
        needed.append(~ignored)
    if not needed:
        return (slice(start, start + BLOCK_ROWS) for start in range(0, size, BLOCK_ROWS))
    kept = np.flatnonzero(np.logical_and.reduce(needed))
    return (kept[start : start + BLOCK_ROWS] for start in range(0, len(kept), BLOCK_ROWS))


def _of_labels(true: Label, pred: Label) -> Outcome:
    return Outcome((true,), (), (), 1, 1) if true == pred else Outcome((), (pred,), (true,), 1, 0)


@lru_cache(2**14)
def _of_sets(true: tuple[Label, ...], pred: tuple[Label, ...], ignore: tuple[Label, ...]) -> Outcome:
    wanted = set(true).difference(ignore)
    given = set(pred).difference(ignore)
    hits, false_alarms, misses = (
        tuple(sorted(labels, key=sort_key)) for labels in (wanted & given, given - wanted, wanted - given)
    )
    return Outcome(hits, false_alarms, misses, 1, int(wanted == given))


def _sentence_outcomes(counted: CountedRows) -> Coded:
    settings = counted.settings
    size = counted.batch.size
    found: Any = settings.task.decide(settings, settings.task.read(settings, counted.batch, 0, size), 0, size)
    types = found.types or as_list(settings.labels or ())
    events = found.events.tolist()
    known: dict[tuple[int, ...], int] = {}
    codes = []
    start = 0
    for stop, tokens, right in found.sentences[:, [EVENTS_END, TOKEN_COUNT, RIGHT_COUNT]].tolist():
        codes.append(known.setdefault((tokens, right, *sorted(events[start:stop])), len(known)))
        start = stop

    def outcome(tokens: int, right: int, *own: int) -> Outcome:
        hits, false_alarms, misses = (
            tuple(sorted((types[event // 4] for event in own if event % 4 == field), key=sort_key))
            for field in (TP, FP, FN)
        )
        return Outcome(hits, false_alarms, misses, tokens, right)

    return Coded(np.array(codes, np.int64), [outcome(*key) for key in known])
