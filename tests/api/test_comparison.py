import math

import numpy as np
import pytest
from scipy import stats

import classtally as ct
from classtally._update import routes
from tests.support import refused, result, table


def three_columns(rows, classes=4):
    rng = np.random.default_rng(0)
    true = rng.integers(0, classes, rows)
    return true, *(np.where(rng.random(rows) < right, true, rng.integers(0, classes, rows)) for right in (0.7, 0.75))


def test_each_model_gets_its_own_result_however_the_rows_were_split():
    true, a, b = three_columns(900)
    groups = np.arange(900) % 2
    parts = [
        ct.Comparison(ignore=3).update(true[i], a[i], b[i], groups=groups[i])
        for i in np.split(np.arange(900), [1, 500])
    ]
    merged = ct.from_bytes(sum(parts).to_bytes())
    assert merged.to_bytes() == ct.Comparison(ignore=3).update(true, a, b, groups=groups).to_bytes()
    for found, pred in ((merged.result().a, a), (merged.result().b, b)):
        assert found.to_dict() == result(true, pred, groups=groups, ignore=3, confusion=True).to_dict()
    assert table(merged.result().groups[1].b) == table(result(true[1::2], b[1::2], ignore=3))


@pytest.mark.parametrize("name", ["macro_f1", "accuracy", "mcc", "kappa", "weighted_precision", "macro_specificity"])
def test_the_paired_interval_agrees_with_resampling(name):
    columns = np.array(three_columns(3000))
    found = ct.Comparison().update(*columns).result().difference(name)
    cells, counts = np.unique(columns, axis=1, return_counts=True)
    draws = np.random.default_rng(1).multinomial(3000, counts / 3000, 400)
    changes = [np.diff([result(cells[0], pred, counts=draw).metric(name) for pred in cells[1:]]) for draw in draws]
    assert found.estimate == pytest.approx(result(*columns[::2]).metric(name) - result(*columns[:2]).metric(name))
    assert found.high - found.low == pytest.approx(2 * 1.96 * np.std(changes), rel=0.12)
    assert (found.p_value < 0.05) == (found.low > 0)


def test_identical_models_differ_by_nothing_and_not_certainly_so():
    true, a, _ = three_columns(200)
    estimate, low, high, p_value = ct.Comparison().update(true, a, a).result().difference("macro_f1")
    assert (estimate, p_value) == (0, 1)
    assert low < 0 < high


@pytest.mark.parametrize(
    "split", [(0, 1), (0, 6), (3, 12), (40, 41), (500, 430), (10**6, 10**6 + 3000), (10**10, 10**10 + 10**5)]
)
def test_mcnemar_is_the_exact_binomial_test(split):
    comparison = ct.Comparison().update([0, 0, 0, 0], [0, 1, 0, 1], [1, 0, 0, 2], counts=[*split, 9, 9])
    assert comparison.result().mcnemar() == (
        *split,
        pytest.approx(stats.binomtest(split[0], sum(split)).pvalue, rel=1e-6),
    )


def test_gains_and_losses():
    r = ct.Comparison().update(["a", "b", "c"], ["a", "c", "c"], ["d", "b", "c"]).result()
    assert [(change.label, change.change) for change in r.gains()] == [("b", 1), ("c", pytest.approx(1 / 3))]
    assert r.losses() == [("a", 1, 0, -1)]
    assert "Classes that lost most" in str(r)


def test_no_rows_weights_and_bad_input():
    comparison = ct.Comparison(2)
    assert all(map(math.isnan, comparison.result().difference("macro_f1")))
    assert "0 rows" in str(comparison.result())
    with refused(comparison, r"pred_b\[1\] is 2"):
        comparison.update([0, 1], [0, 1], [0, 2])
    weighted = comparison.update([0, 1], [0, 0], [0, 1], sample_weight=[1, 3]).result()
    assert weighted.to_dict()["differences"]["accuracy"] == {
        "a": 0.25,
        "b": 1,
        "estimate": 0.75,
        "low": None,
        "high": None,
        "p_value": None,
    }
    with pytest.raises(ct.ClasstallyError, match="counts="):
        weighted.difference("accuracy")


@pytest.mark.filterwarnings("ignore:.* fewer than 20 rows")
def test_one_stray_label_is_no_evidence():
    true = [0, 1] * 500
    r = ct.Comparison().update(true, true, [*true[:-1], 2]).result()
    change = r.difference("macro_f1")
    assert change.estimate < 0 < change.high
    assert change.p_value > 0.2
    with pytest.warns(UserWarning, match="fewer than 20 rows"):
        assert r.b.interval("macro_f1").high > 0.9


@pytest.mark.filterwarnings("ignore:.*fewer than 20")
@pytest.mark.parametrize("name", ["accuracy", "micro_f1", "macro_f1", "mcc", "recall[1]"])
@pytest.mark.parametrize("agreed", [0, 500])
def test_two_rows_won_by_b_are_no_evidence(name, agreed):
    r = ct.Comparison().update([0, 1, 0, 1], [1, 0, 0, 1], [0, 1, 0, 1], counts=[1, 1, agreed, agreed]).result()
    change = r.difference(name)
    assert change.p_value == 0.5 if name == "accuracy" else change.p_value >= 0.5
    assert change.low < 0 < change.estimate


def in_items(a, b):
    """Items of 20 equal rows, on which each model is right (1) or wrong (0)."""
    rows = np.repeat([np.ones(len(a), int), a, b, np.arange(len(a))], 20, axis=1)
    return ct.Comparison().update(*rows[:3], clusters=rows[3]).result()


def test_a_paired_test_in_clusters_counts_items():
    r = in_items([1, 0, 0, 0, *[1] * 6], [0, 1, 1, 1, *[1] * 6])
    with pytest.warns(UserWarning, match="groups of clusters"):
        change = r.difference("accuracy")
    assert change.estimate == pytest.approx(0.2)
    assert change.p_value > 0.2
    with pytest.raises(ct.ClasstallyError, match="independent rows"):
        r.mcnemar()


@pytest.mark.parametrize("name", ["accuracy", "recall[1]"])
def test_five_clusters_that_differ_allow_no_more_than_a_sign_test(name):
    change = in_items([0] * 5 + [1] * 25, [1] * 30).difference(name)
    assert change.p_value == 1 / 16
    assert change.low < 0


def test_clusters_that_all_agree_leave_some_width():
    won, tied = (in_items([a] * 30, [1] * 30).difference("accuracy") for a in (0, 1))
    assert 0.8 < won.low < 0.95 < won.estimate == won.high == 1
    assert won.p_value < 1e-6
    assert (tied.estimate, tied.p_value) == (0, 1)
    assert 0.05 < tied.high == -tied.low < 0.2


def test_entities_are_compared_in_clusters():
    true, missed = [["B-A", "O", "B-B"]] * 30, [["O", "O", "B-B"]] * 30
    change = ct.Comparison(spans=True).update(true, missed, true, clusters=range(30)).result().difference("micro_f1")
    assert 0 < change.low < change.estimate - 0.01
    assert change.estimate == pytest.approx(1 / 3)


@pytest.mark.filterwarnings("error::UserWarning")
def test_two_rows_prove_nothing():
    r = ct.Comparison().update([0, 1], [1, 0], [0, 1]).result()
    with pytest.warns(UserWarning, match="fewer than 20 rows"):
        assert r.difference("macro_f1").p_value >= 0.5
    assert r.mcnemar().p_value == 0.5


@pytest.mark.filterwarnings("ignore:.*fewer than 20 rows")
@pytest.mark.filterwarnings("error::UserWarning")
def test_the_paired_test_of_accuracy_is_mcnemars():
    assert ct.Comparison().update([0, 1], [1, 0], [0, 1]).result().difference("accuracy").p_value == 0.5


def test_a_reset_under_an_update_never_brings_the_old_rows_back(monkeypatch):
    comparison = ct.Comparison().update([0] * 7, [0] * 7, [1] * 7)
    count = routes.count_on_threads
    monkeypatch.setattr(routes, "count_on_threads", lambda *arguments: comparison.reset() and count(*arguments))
    rows = np.zeros(300_000, int)
    assert comparison.update(rows, rows, rows).result().a.n in (0, 300_000)
