"""Intervals for rows that come in clusters."""

import json

import numpy as np
import pytest

import classtally as ct
from bench import simulate_clusters

ITEMS = np.arange(200) // 20


@pytest.fixture(scope="module")
def coverage():
    return simulate_clusters.simulate(40, 150, seed=0)


@pytest.mark.parametrize("name", ["accuracy", "macro F1", "under weights", "multilabel", "spans", "AUROC", "B − A"])
def test_intervals_hold_the_true_value_about_as_often_as_they_say(coverage, name):
    assert 0.9 <= coverage[name] < 1


def test_ten_items_of_equal_rows_are_ten_rows():
    with pytest.warns(UserWarning, match="only 10 groups of clusters"):
        found = ct.score([1] * 200, (ITEMS < 7).astype(int), clusters=ITEMS).interval("accuracy")
    assert found == pytest.approx((0.7, 0.4, 0.9), abs=0.06)


@pytest.mark.parametrize("name", ["accuracy", "macro_f1", "mcc", "recall[1]", "quadratic_kappa"])
def test_a_perfect_score_is_no_certainty(name):
    true = np.arange(600) % 3
    estimate, low, high = ct.score(true, true, clusters=np.arange(600) // 20, confusion=True).interval(name)
    assert 0.7 < low < 0.95 < estimate == high == 1


def test_the_interval_is_the_same_from_any_split_and_within_a_slice():
    rng = np.random.default_rng(0)
    true, pred, groups = rng.integers(0, 2, (3, 900))
    users = np.char.add("user ", rng.integers(0, 90, 900).astype(str))
    parts = (
        ct.Accumulator().update(true[rows], pred[rows], groups=groups[rows], clusters=users[rows])
        for rows in np.split(rng.permutation(900), [1, 400])
    )
    r, own = ct.from_bytes(sum(parts).to_bytes()).result(), groups == 1
    assert r.interval("macro_f1") == ct.score(true, pred, clusters=users).interval("macro_f1")
    assert r.groups[1].interval("mcc") == ct.score(true[own], pred[own], clusters=users[own]).interval("mcc")
    assert r.to_dict(intervals=True)["classes"][1]["f1_low"] == pytest.approx(r.interval("f1[1]").low)


def test_one_cluster_tells_nothing_and_the_summary_stays_json():
    r = ct.Accumulator(2, loss=True).update_proba([0, 1], [0.2, 0.4], clusters=[7, 7]).result()
    intervals = json.loads(json.dumps(r.to_dict(intervals=True), allow_nan=False))["intervals"]
    assert (intervals["accuracy"], intervals["log_loss"]) == ({"low": 0, "high": 1}, {"low": 0, "high": None})


def test_rows_without_a_cluster_give_no_interval():
    with pytest.raises(ct.ClasstallyError, match="clusters"):
        ct.Accumulator().update([0, 1], [0, 1], clusters=[0, 1]).update([0], [1]).result().interval("accuracy")


@pytest.mark.parametrize(
    ("true", "options"),
    [([0, 1], {"sample_weight": [1, 0.5]}), ([[0, 1], [1, 1]], {"multilabel": True}), ([["B-A"]], {"spans": True})],
)
def test_where_there_is_no_interval_the_remedy_is_clusters(true, options):
    with pytest.raises(ct.ClasstallyError, match="clusters="):
        ct.score(true, true, **options).interval("macro_f1")
