"""Listing a chunk's scores for `bins="exact"`.

Probabilities are kept as they came. Logits become each class's log-odds against the rest, and never probabilities,
which would round a confident model's scores into ties.
"""

import numpy as np

from classtally._inputs.arrays import Array, widened
from classtally._inputs.batch import Batch, rows_of
from classtally._state.scores import (
    GROUP,
    LABEL,
    LOG_ODDS,
    MIRROR,
    NEGATIVE,
    POSITIVE,
    PROBABILITY,
    SCALE,
    SIDE,
    Run,
    ScoreCounts,
)
from classtally._state.settings import Settings
from classtally._state.sparse import Table
from classtally._state.tally import Tally
from classtally._tasks.listing import CountedRows

_FIRST = np.zeros(1, np.int64)


def scores_in(chunk: Batch, rows: range, counted: CountedRows) -> Array:
    """Rows × columns, of the rows that count."""
    width = chunk.width
    cells = rows_of(chunk.pred, rows.start * width, rows.stop * width, rows.stop * width)
    return widened(cells).reshape(-1, width)[counted.places]


def of_one_label(settings: Settings, is_logits: bool, scores: Array, true: Array, counted: CountedRows) -> Tally:
    """`true` holds the columns of the rows' classes."""
    width = scores.shape[1]
    scale = LOG_ODDS if is_logits else PROBABILITY
    if width == 1 or (width == 2 and is_logits):
        second = scores if width == 1 else _less(scores[:, 1:], scores[:, :1])
        run = _run(second, (true == 1)[:, None], None, counted, scale)
        run.series[LABEL] = 1  # which leaves the first class as its mirror
        return _tally(settings, 2, {"scores": ScoreCounts.of(run)}, counted)
    ranked = _log_odds(scores) if is_logits else scores
    tables = {"scores": ScoreCounts.of(_run(ranked, np.arange(width) == true[:, None], None, counted, scale))}
    if width > 2:
        highest = scores.argmax(axis=1)[:, None]
        tops = np.take_along_axis(ranked, highest, axis=1)
        tables["top_scores"] = ScoreCounts.of(_run(tops, highest == true[:, None], None, counted, scale))
    return _tally(settings, width, tables, counted)


def of_cells(
    settings: Settings, is_logits: bool, scores: Array, is_true: Array, is_scored: Array, counted: CountedRows
) -> Tally:
    run = _run(scores, is_true, is_scored, counted, LOG_ODDS if is_logits else PROBABILITY)
    return _tally(settings, scores.shape[1], {"scores": ScoreCounts.of(run)}, counted)


def _tally(settings: Settings, width: int, tables: dict[str, ScoreCounts], counted: CountedRows) -> Tally:
    labels = range(width) if settings.labels is None else settings.labels
    return counted.tally(labels, dict[str, Table](tables))


def _less(logits: Array, other: Array) -> Array:
    """Two equal infinities are a tie."""
    with np.errstate(invalid="ignore", over="ignore"):
        return np.where(logits == other, 0.0, np.subtract(logits, other, dtype=np.float64))


def _log_odds(logits: Array) -> Array:
    """Each logit less the log of the sum of the others' exponentials."""
    gaps = _less(logits, logits.max(axis=1, keepdims=True))
    highest = gaps.argmax(axis=1)[:, None]
    shares = np.exp(gaps)
    with np.errstate(divide="ignore", invalid="ignore"):
        odds = gaps - np.log(_row_sums(shares) - shares)
    # For the highest, that subtraction loses every digit once it is far ahead.
    np.put_along_axis(gaps, highest, -np.inf, axis=1)
    second = gaps.max(axis=1, keepdims=True)
    np.put_along_axis(odds, highest, -second - np.log(_row_sums(np.exp(_less(gaps, second)))), axis=1)
    return odds


def _row_sums(shares: Array) -> Array:
    """In sorted order, so that rows which hold the same values in other columns stay tied."""
    return np.sort(shares, axis=1).sum(axis=1, keepdims=True)


def _run(scores: Array, is_true: Array, is_scored: Array | None, counted: CountedRows, scale: int) -> Run:
    """Rows × columns of scores, sorted into a series for each side, column and group."""
    amounts = counted.amounts
    starts = groups = _FIRST
    if counted.groups is not None:
        order = np.argsort(counted.groups, kind="stable")
        groups, starts = np.unique(counted.groups[order], return_index=True)
        scores = scores[order]
        is_true = is_true[order]
        is_scored = None if is_scored is None else is_scored[order]
        amounts = None if amounts is None else amounts[order]
    is_own = np.empty((2, *is_true.T.shape), bool)
    np.logical_not(is_true.T, out=is_own[NEGATIVE])
    is_own[POSITIVE] = is_true.T
    if is_scored is not None:
        is_own &= is_scored.T

    sizes = np.add.reduceat(is_own, starts, axis=2, dtype=np.int64)
    sides, columns, places = sizes.nonzero()
    series = np.empty((5, len(columns)), np.int64)
    series[GROUP] = groups[places]
    series[LABEL] = series[MIRROR] = columns
    series[SCALE] = scale
    series[SIDE] = sides
    (cells,) = is_own.reshape(-1).nonzero()
    values = scores.T.take(cells, mode="wrap")
    values += 0  # -0.0 would tie with 0.0, and yet be saved as other bytes
    return Run(series, sizes[sides, columns, places], values, None if amounts is None else amounts[cells % len(scores)])
