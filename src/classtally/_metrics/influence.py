"""How much one row moves a statistic. Rows in one cell of the confusion table are alike, so the delta method and the
jackknife need one evaluation a cell and not one a row.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from classtally._metrics.choice import Choice
from classtally._metrics.evaluate import ChosenStatistic
from classtally._metrics.formulas import Counts, margins
from classtally._state.sparse import Array, Cells

# An imaginary step gives a derivative without subtracting, so it keeps its digits at any number of rows.
STEP = 1e-20
# Beyond this, rounding outweighs the bias, which falls as 1/n.
MAX_JACKKNIFE_ROWS = 1e8


class Moments(NamedTuple):
    """What an interval is made from."""

    bias: float
    variance: float
    smoothed_value: float  # with half a right row and half a wrong one


def rotation(cells: Cells) -> tuple[Array, Array]:
    """The classes to spread made-up rows over, and for each another class to be mistaken for."""
    # In a class that is never predicted, a sliver of a row would swing precision from 0 to 1.
    size = int(cells.coords.max()) + 1
    own = np.flatnonzero(np.all([np.bincount(side, minlength=size) for side in cells.coords], axis=0))
    own = own if len(own) else np.unique(cells.coords[0])
    return own, np.roll(own, 1) if len(own) > 1 else own + 1


def with_half_rows(cells: Cells, kinds: Sequence[Sequence[Array]]) -> Cells:
    shares = [np.full(len(kind[0]), 0.5 / len(kind[0])) for kind in kinds]
    return Cells(np.hstack([cells.coords, *kinds]), np.concatenate([cells.amounts, *shares]))


def margins_of(true: Array, pred: Array, amounts: Array, size: int = 0) -> Counts:
    return margins(true, pred, amounts.astype(np.float64), size or int(max(true.max(), pred.max())) + 1)


def perturbed(metric: ChosenStatistic, true: Array, pred: Array, counts: Counts, step: complex) -> Array:
    """The statistic after adding `step` rows to each cell in turn."""
    size = len(counts.tp)
    chosen = np.arange(size) if metric.choice.places is None else metric.choice.places
    chosen = np.where(chosen < size, chosen, -1)
    counts = Choice(chosen, True).of(counts, float(sum(field[0] for field in counts)))
    column = np.full(size + 1, len(chosen))  # classes that aren't chosen point at a change of zero
    column[chosen] = np.arange(len(chosen))

    def terms(field: str) -> Array:
        return np.array(metric.statistic.terms(counts._replace(**{field: getattr(counts, field) + step})))

    with np.errstate(all="ignore"):  # a step that no cell takes may divide by zero
        bystander = terms("tn")
        tp, fp, fn = (np.pad(terms(field) - bystander, ((0, 0), (0, 1))) for field in ("tp", "fp", "fn"))
        is_right = true == pred
        sums = np.hstack([fn, tp]).take(column[true] + is_right * fn.shape[1], axis=1)
        sums += fp.take(np.where(is_right, len(chosen), column[pred]), axis=1)
        sums += bystander.sum(axis=1, keepdims=True)
        return np.asarray(metric.statistic.finish(*sums))


def slopes(metric: ChosenStatistic, true: Array, pred: Array, amounts: Array, counts: Counts | None = None) -> Array:
    """The statistic's derivative by each cell's count."""
    return np.asarray(perturbed(metric, true, pred, counts or margins_of(true, pred, amounts), STEP * 1j).imag / STEP)


def removal_effects(metric: ChosenStatistic, true: Array, pred: Array, amounts: Array) -> Array:
    """How the statistic changes when one row of each cell is left out."""
    counts = margins_of(true, pred, amounts)
    return np.nan_to_num(
        perturbed(metric, true, pred, counts, -1.0) - perturbed(metric, true[:1], pred[:1], counts, 0.0)
    )


def variance(effects: Array, amounts: Array) -> float:
    return float((amounts * (effects - np.average(effects, weights=amounts)) ** 2).sum())


def jackknife(effects: Array, cells: Cells) -> tuple[float, float]:
    """The bias, which with many small classes is as large as the standard error, and the variance."""
    true, *preds = cells.coords
    amounts = cells.amounts
    rows = float(amounts.sum())
    if rows > MAX_JACKKNIFE_ROWS:
        return 0.0, 0.0
    # A class that one row makes leaves the average with it. That jump is spread, and says nothing of bias.
    makes_a_class = np.zeros(len(amounts), bool)
    for pred in preds:
        counts = margins_of(true, pred, amounts)
        is_lone = counts.tp + counts.fp + counts.fn == 1
        makes_a_class |= is_lone[true] | is_lone[pred]
    bias = (rows - 1) * np.average(np.where(makes_a_class, 0, effects), weights=amounts)
    return float(bias), (rows - 1) / rows * variance(effects, amounts)
