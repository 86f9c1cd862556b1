"""Textbook examples, and faults that users of other libraries have met."""

import math
import tracemalloc
from fractions import Fraction as F

import numpy as np
import pytest
from pytest import approx  # noqa: PT013

import classtally as ct
from tests.support import refused, result

MATRIX = [[9, 3, 0], [3, 5, 1], [1, 1, 4]]


@pytest.mark.parametrize(("matrix", "rows"), [(MATRIX, "true"), (np.transpose(MATRIX), "predicted")])
def test_three_classes(matrix, rows):
    r = ct.Accumulator.from_confusion(matrix, ["BAC", "CON", "EXP"], rows=rows).result()
    assert (r.tp.tolist(), r.fp.tolist(), r.fn.tolist()) == ([9, 5, 4], [4, 4, 1], [3, 4, 2])
    expected = {
        r.precision: [F(9, 13), F(5, 9), F(4, 5)],
        r.recall: [F(3, 4), F(5, 9), F(2, 3)],
        r.f1: [F(18, 25), F(5, 9), F(8, 11)],
    }
    for metric, values in expected.items():
        assert metric(None).tolist() == approx(values)
        assert metric("macro") == approx(sum(values) / 3)
        assert metric("micro") == approx(2 / 3)
    assert r.pooled() == (18, 9, 9, 45)
    assert r.one_vs_rest("BAC")._asdict() == {"tp": 9, "fp": 4, "fn": 3, "tn": 11}
    assert (r.accuracy(), r.error_rate()) == approx((2 / 3, 1 / 3))
    assert r.confusion().tolist() == MATRIX


def test_classes_measured_separately():
    r = ct.Result.from_counts([12, 102], [9, 13], [3, 7], [76, 300], labels=["a", "b"])
    assert (r.precision("micro"), r.recall("micro"), r.f1("micro")) == approx((114 / 136, 114 / 124, 228 / 260))
    assert r.pooled() == (114, 22, 10, 376)


def test_a_multilabel_stream_builds_separate_tables():
    cells = {(1, 1): (12, 102), (0, 1): (9, 13), (1, 0): (3, 7)}
    accumulator = ct.Accumulator(multilabel=True, ignore=-1)
    for (true, pred), counts in cells.items():
        accumulator.update([[true, -1], [-1, true]], [[pred, 0], [1, pred]], counts=counts)
    r = accumulator.result()
    assert (r.precision("micro"), r.recall("micro"), r.f1("micro")) == approx((114 / 136, 114 / 124, 228 / 260))
    assert r.tn.tolist() == [0, 0]


def test_imbalance_shows_at_a_glance():
    r = result(["human"] * 99 + ["bot"], ["human"] * 100)
    assert (r.accuracy(), r.error_rate(), r.metric("recall", label="bot")) == approx((0.99, 0.01, 0))
    assert r.f1("macro") == approx(99 / 199)
    assert "accuracy 0.9900, error rate 0.0100 (majority-class baseline 0.9900)" in str(r)


def test_beta_above_one_favours_recall():
    r = result([1, 0], [1, 1])
    assert (r.fbeta(2, "binary"), r.fbeta(0.5, "binary"), r.metric("binary_f0.5")) == approx((5 / 6, 5 / 9, 5 / 9))


@pytest.mark.parametrize(
    ("true", "pred", "settings", "name", "options", "expected"),
    [
        ([0, 0, 1, 1], [0, 1, 1, 1], {"labels": 4}, "macro_f1", {}, F(11, 15)),
        ([0, 0, 1, 1], [0, 1, 1, 1], {"labels": 4}, "macro_f1", {"labels": [0, 1, 2, 3]}, F(11, 30)),
        ([0, 0, 1, 1], [0, 1, 1, 1], {}, "macro_f1", {"labels": [0, 1, 2, 3]}, F(11, 30)),
        ([0, 0, 1, 1], [0, 2, 1, 1], {}, "macro_f1", {}, F(5, 9)),
        ([0, 1, 2, 2], [0, 1, 1, 1], {}, "macro_f1", {}, F(1, 2)),
        ([0, 1, 2, 2], [0, 1, 1, 1], {}, "macro_precision", {}, F(4, 9)),
        ([0, 1, 1, 2, 2], [1, 1, 0, 2, 2], {"ignore": 0}, "macro_recall", {}, F(3, 4)),
        ([0, 1, 1, 2, 2], [1, 1, 0, 2, 2], {"ignore": 0, "labels": 3}, "macro_recall", {}, F(3, 4)),
        ([0, 0, 1, 2], [1, 2, 1, 2], {}, "micro_precision", {"exclude": [0]}, F(1, 2)),
        ([0, 0, 1, 2], [1, 2, 1, 2], {}, "micro_recall", {"exclude": [0]}, 1),
        ([0, 0, 1, 2], [1, 2, 1, 2], {}, "micro_f1", {"exclude": [0]}, F(2, 3)),
        ([0, 0, 0, 1], [0, 1, 1, 1], {}, "macro_f1", {}, F(1, 2)),
        ([1, 1, 0, 0], [0, 0, 1, 0], {}, "binary_f1", {"zero_division": 1}, 0),
        ([0, 1, 1], [1, 1, 1], {}, "mcc", {}, 0),
    ],
)
def test_known_answer(true, pred, settings, name, options, expected):
    assert result(true, pred, **settings).metric(name, **options) == approx(float(expected))


def test_logits_are_not_taken_for_probabilities():
    accumulator = ct.Accumulator().update_logits([1, 1], [0.3, 0.2]).update_logits([0, 1], [-2.0, 4.0])
    assert accumulator.result().accuracy() == 1


def test_tied_scores_go_to_the_lowest_index():
    r = ct.Accumulator(top_k=(1, 2)).update_logits([0, 0, 1], np.zeros((3, 4))).result()
    assert (r.accuracy(), r.metric("top1_accuracy"), r.metric("top2_accuracy")) == approx((2 / 3, 2 / 3, 1))


def test_nan_scores_are_refused():
    accumulator = ct.Accumulator()
    with refused(accumulator, r"probabilities\[0, 0\] is nan"):
        accumulator.update_proba([0, 2], [[math.nan] * 3, [0.1, math.nan, 0.8]])


def test_counters_do_not_saturate():
    accumulator = ct.Accumulator(2).update(*[np.ones(2**24, np.uint8)] * 2)
    for _ in range(1000):
        accumulator.update(np.array([1]), np.array([0]))
    assert accumulator.result().accuracy() == 16777216 / 16778216


@pytest.mark.parametrize("scale", [1e9, 1e14])
def test_mcc_and_kappa_do_not_overflow(scale):
    r = ct.Accumulator.from_confusion(np.array([[4, 1], [1, 4]]) * scale).result()
    assert (r.mcc(), r.kappa()) == approx((0.6, 0.6), rel=1e-14)


def test_mcc_keeps_a_rare_class_among_a_quadrillion_rows():
    tn, fp, fn, tp = 10**15, 1, 2, 3
    expected = (tp * tn - fp * fn) / math.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn))
    assert ct.Accumulator.from_confusion([[tn, fp], [fn, tp]]).result().mcc() == approx(expected, rel=1e-14)


def test_memory_is_not_squared():
    def macro_f1():
        return result([7, 5], [7, 128255], labels=128256, confusion=True).f1("macro")

    macro_f1()
    tracemalloc.start()
    value, (_, peak) = macro_f1(), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert value == approx(1 / 3)
    assert peak < 20e6


def test_score_is_not_a_mean_of_batch_scores():
    assert ct.Accumulator().update([1, 1, 1], [1, 1, 1]).update([0, 1, 0], [0, 0, 1]).result().f1("binary") == 0.75


def test_shards_with_other_labels():
    merged = ct.Accumulator().update(["a", "b"], ["a", "b"]) + ct.Accumulator().update(["b", "c"], ["c", "c"])
    assert merged.result().f1("macro") == approx(7 / 9)


@pytest.mark.parametrize(
    ("labels", "arguments", "message"),
    [
        (None, {"y_true": ["1", "2"], "y_pred": [1, 2]}, r"y_pred\[0\] is 1, but the same call has the string '1'"),
        (3, {"y_true": [0, 0], "y_pred": [0, 3]}, r"y_pred\[1\] is 3, which is not among the 3 declared"),
        (None, {"y_true": [0, 1], "y_pred": [0, 0], "sample_weight": [2, -1]}, r"sample_weight\[1\] is -1"),
    ],
)
def test_known_error(labels, arguments, message):
    accumulator = ct.Accumulator(labels).update([0], [0])
    with refused(accumulator, message):
        accumulator.update(**arguments)


def test_a_window_keeps_no_residue():
    window = ct.Window(ct.Accumulator(), rows=2)
    for true, pred, weight in [(2, 0, 0.1), (2, 0, 0.2), (0, 0, 1), (1, 1, 1)]:
        window.update([true], [pred], sample_weight=[weight])
    assert window.result().f1("macro") == 1
