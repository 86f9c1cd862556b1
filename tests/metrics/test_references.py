"""Metrics of counts against scikit-learn and exact fractions: at huge counts, under weights, and where they are 0/0."""

import math
import warnings
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sk

import classtally as ct
from classtally._metrics.kinds import Overall
from classtally._metrics.registry import names_of
from tests.metrics.references import OF_LABELS, RATIOS
from tests.support import result

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:sklearn", "ignore::RuntimeWarning:sklearn")

LABEL = st.integers(0, 4)
ROWS = st.lists(st.tuples(LABEL, LABEL, st.integers(1, 10**14)), min_size=1, max_size=25)
FILL = st.sampled_from([0.0, 1.0, math.nan])

SKLEARN = {
    "precision": sk.precision_score,
    "recall": sk.recall_score,
    "f1": sk.f1_score,
    "f3": lambda *arguments, **options: sk.fbeta_score(*arguments, beta=3, **options),
    "jaccard": sk.jaccard_score,
}
SKLEARN_OVERALL = {name: OF_LABELS[name] for name in names_of(Overall) if name in OF_LABELS}


def close(expected, **tolerance):
    return pytest.approx(float(expected), nan_ok=True, **({"abs": 1e-12} | tolerance))


def two_by_two(rows, label):
    cells = [(True, True), (False, True), (True, False), (False, False)]
    return [sum(count for true, pred, count in rows if (true == label, pred == label) == cell) for cell in cells]


@pytest.mark.parametrize("base", RATIOS)
@given(rows=ROWS, fill=FILL, declared=st.sampled_from([None, 7]))
@pytest.mark.filterwarnings("ignore:zero_division is not used")
def test_per_class_metrics_match_fractions(base, rows, fill, declared):
    true, pred, counts = zip(*rows, strict=True)
    r = result(true, pred, counts=counts, labels=declared)
    tables = {label: two_by_two(rows, label) for label in {*true, *pred}}

    def exact(cells):
        top, bottom = RATIOS[base](*cells)
        return Fraction(top, bottom) if bottom else fill

    defined = [(exact(cells), cells[0] + cells[2]) for cells in tables.values() if not math.isnan(exact(cells))]
    macro = sum(value for value, _ in defined) / len(defined) if defined else math.nan
    support = sum(weight for _, weight in defined)
    weighted = sum(value * weight for value, weight in defined) / support if support else macro
    micro = exact([sum(column) for column in zip(*tables.values(), strict=True)])
    for average, expected in {"macro": macro, "weighted": weighted, "micro": micro}.items():
        assert r.metric(f"{average}_{base}", zero_division=fill) == close(expected, rel=1e-12)
    for label, cells in tables.items():
        assert r.one_vs_rest(label) == tuple(cells)
        assert r.metric(base, label=label, zero_division=fill) == close(exact(cells))


@given(rows=ROWS, ignore=st.sampled_from([None, 0]))
def test_overall_metrics_match_fractions(rows, ignore):
    r = result(*list(zip(*rows, strict=True))[:2], counts=[row[2] for row in rows], ignore=ignore)
    rows = [row for row in rows if row[0] != ignore]
    n = sum(row[2] for row in rows)
    if not n:
        assert all(math.isnan(r.metric(name)) for name in names_of(Overall))
        return
    tables = [two_by_two(rows, label) for label in range(5)]
    right, true, pred = sum(t[0] for t in tables), [t[0] + t[2] for t in tables], [t[0] + t[1] for t in tables]
    chance = sum(t * p for t, p in zip(true, pred, strict=True))
    spread = (n * n - sum(t * t for t in true)) * (n * n - sum(p * p for p in pred))
    recalls = [Fraction(t[0], t[0] + t[2]) for t in tables if t[0] + t[2]]
    assert r.accuracy() == close(Fraction(right, n))
    assert r.error_rate() == r.hamming_loss() == close(Fraction(n - right, n), abs=0, rel=1e-14)
    assert r.balanced_accuracy() == close(sum(recalls) / len(recalls))
    assert r.mcc() == close((right * n - chance) / math.sqrt(spread) if spread else 0)
    assert r.kappa() == close(Fraction(right * n - chance, n * n - chance) if n * n > chance else math.nan)


@given(
    rows=st.lists(st.tuples(LABEL, LABEL, st.floats(0.01, 100)), min_size=1, max_size=25),
    base=st.sampled_from(list(SKLEARN)),
    fill=st.sampled_from([0.0, 1.0]),
    labels=st.none() | st.lists(st.integers(0, 6), min_size=1, unique=True),
    weighted=st.booleans(),
)
def test_single_label_metrics_match_scikit_learn(rows, base, fill, labels, weighted):
    true, pred, weights = zip(*rows, strict=True)
    weights = weights if weighted else None
    r = result(true, pred, sample_weight=weights, confusion=True)
    for average in ("macro", "micro", "weighted"):
        expected = SKLEARN[base](true, pred, average=average, labels=labels, zero_division=fill, sample_weight=weights)
        if not (base == "jaccard" and average == "weighted" and labels):  # scikit-learn's has no fallback here
            assert r.metric(f"{average}_{base}", labels=labels, zero_division=fill) == close(expected)
    with warnings.catch_warnings(action="ignore"):
        for name, reference in SKLEARN_OVERALL.items():
            assert r.metric(name) == close(reference(true, pred, sample_weight=weights), abs=1e-7), name
        assert r.confusion() == pytest.approx(sk.confusion_matrix(true, pred, sample_weight=weights))


@given(
    seed=st.integers(0, 999),
    base=st.sampled_from(list(SKLEARN)),
    fill=st.sampled_from([0.0, 1.0]),
    weighted=st.booleans(),
)
def test_multilabel_metrics_match_scikit_learn(seed, base, fill, weighted):
    rng = np.random.default_rng(seed)
    true, pred = rng.random((2, 12, 4)) < 0.3
    weights = rng.random(12) if weighted else None
    r = result(true, pred, sample_weight=weights, multilabel=True)
    for average in ("macro", "micro", "weighted", "samples"):
        expected = SKLEARN[base](true, pred, average=average, zero_division=fill, sample_weight=weights)
        assert r.metric(f"{average}_{base}", zero_division=fill) == close(expected)
    for name in ("accuracy", "error_rate", "hamming_loss"):
        assert r.metric(name) == close(SKLEARN_OVERALL[name](true, pred, sample_weight=weights))
    tables = sk.multilabel_confusion_matrix(true, pred, sample_weight=weights).reshape(-1, 4)
    assert np.transpose([r.tn, r.fp, r.fn, r.tp]) == pytest.approx(tables)


def test_results_agree_with_scikit_learn_after_every_prefix():
    true, pred = np.random.default_rng(1).integers(0, 4, (2, 30))
    accumulator = ct.Accumulator()
    for row in range(30):
        accumulator.update(true[row : row + 1], pred[row : row + 1])
        assert accumulator.result().f1("macro") == close(sk.f1_score(true[: row + 1], pred[: row + 1], average="macro"))
