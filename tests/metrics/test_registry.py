"""A row is all that a metric needs. Markedness shows it, since it is not linear in the counts and can be negative."""

import numpy as np
import pytest

import classtally as ct
from classtally._metrics import names, registry
from classtally._metrics.formulas import Ratio
from classtally._metrics.kinds import PerClass
from classtally._reports.formats import FORMATS
from classtally._reports.report import ReportOptions, make_reports

MATRIX = np.array([[100, 500, 300], [400, 150, 600], [700, 200, 50]])  # worse than chance
TRUE, PRED = np.nonzero(MATRIX)


def markedness(counts):
    """Precision + NPV - 1."""
    return Ratio(counts.tp * counts.tn - counts.fp * counts.fn, (counts.tp + counts.fp) * (counts.tn + counts.fn))


@pytest.fixture(autouse=True)
def new_row(monkeypatch):
    monkeypatch.setitem(registry.METRICS, "markedness", PerClass("markedness", markedness, lowest=-1.0, needs_tn=True))
    yield
    registry.parse.cache_clear()
    names._read.cache_clear()


def result(counts=MATRIX[TRUE, PRED]):
    return ct.score(TRUE, PRED, counts=counts, confusion=True)


def test_micro_is_the_formula_on_the_pooled_counts():
    r = result()
    assert r.metric("micro_markedness") == pytest.approx(r.precision("micro") + r.npv("micro") - 1)


@pytest.mark.parametrize("name", ["markedness[1]", "macro_markedness", "micro_markedness", "weighted_markedness"])
def test_an_interval_below_zero_has_the_width_of_numerical_derivatives(name):
    counts = MATRIX[TRUE, PRED]
    steps = np.eye(len(counts), dtype=int)
    slopes = [(result(counts + step).metric(name) - result(counts - step).metric(name)) / 2 for step in steps]
    found = result().interval(name)
    assert found.low < found.estimate < found.high < 0
    assert found.high - found.low == pytest.approx(2 * 1.96 * np.sqrt(counts @ np.square(slopes)), rel=0.01)


@pytest.mark.parametrize("name", FORMATS)
def test_reports_show_it_where_there_are_true_negatives(name):
    def report(r):
        return make_reports(r, [FORMATS[name]], ReportOptions()).texts[0]

    assert "markedness" in report(result())
    assert "markedness" in report(ct.score([[0, 1], [1, 1]], [[0, 1], [1, 0]], multilabel=True))
    assert "markedness" not in report(ct.score([["B-PER", "O"]], [["B-PER", "O"]], spans=True))
