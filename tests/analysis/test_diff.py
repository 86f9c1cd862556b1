import itertools
import json
import re

import numpy as np
import pytest
from scipy import stats

import classtally as ct
from bench import simulate_diff
from classtally._reports.diff_outline import diff_outline
from classtally._reports.text import lay_out
from tests.support import predictions


def sliced(slices, columns=("region",), **settings):
    """From each slice's right rows and all its rows."""
    accumulator = ct.Accumulator(**settings)
    for key, (right, rows) in slices.items():
        groups = {name: [part] * 2 for name, part in zip(columns, key.split(), strict=True)}
        accumulator.update([1, 1], [1, 0], counts=[right, rows - right], groups=groups)
    return accumulator


def summary_of(found):
    return json.loads(json.dumps(found.to_dict(), allow_nan=False))


def total(found):
    return sum(effect.rate + effect.mix for effect in found.explain())


def test_every_slice_improves_and_the_whole_falls():
    found = ct.diff(sliced({"eu": (90, 100), "us": (10, 20)}), sliced({"eu": (19, 20), "us": (55, 100)}))
    summary = summary_of(found)
    assert (summary["rate"], summary["mix"]) == pytest.approx((0.05, -4 / 15))
    assert total(found) == pytest.approx(found.difference("accuracy").estimate)


def test_accuracy_has_newcombes_interval():
    # 56/70 against 48/80, from the two Wilson intervals.
    before, after = (stats.binomtest(*counts).proportion_ci(method="wilson") for counts in ((48, 80), (56, 70)))
    change = ct.diff(sliced({"eu": (48, 80)}), sliced({"eu": (56, 70)})).difference("accuracy")
    assert change.low == pytest.approx(0.2 - np.hypot(0.8 - after.low, before.high - 0.6))
    assert change.high == pytest.approx(0.2 + np.hypot(after.high - 0.8, 0.6 - before.low))
    assert 0.005 < change.p_value < 0.01


@pytest.mark.parametrize("name", ["accuracy", "macro_f1", "mcc", "f1[2]"])
def test_swapping_the_sides_mirrors_the_change(name):
    a, b = (ct.Accumulator(confusion=True).update(*predictions(900, 3, seed, 0.9 - seed / 10)) for seed in (0, 1))
    estimate, low, high, p_value = ct.diff(a, b).difference(name)
    assert estimate == b.result().metric(name) - a.result().metric(name)
    assert ct.diff(b, a).difference(name) == pytest.approx((-estimate, -high, -low, p_value))
    assert (p_value < 0.05) == (high < 0)


@pytest.mark.filterwarnings("ignore:.*fewer than 20")
@pytest.mark.parametrize("clusters", [None, range(4)])
@pytest.mark.parametrize(("name", "reach"), [("accuracy", 1), ("macro_f1", 1), ("f1[1]", 1), ("mcc", 2)])
def test_an_interval_stays_within_the_change_that_is_possible(name, reach, clusters):
    preds = [0, 0, 1, 1], [1, 1, 0, 0], [0, 1, 1, 1], [0, 0, 0, 0]
    sides = [ct.Accumulator(confusion=True).update(preds[0], pred, clusters=clusters) for pred in preds]
    for before, after in itertools.product(sides, sides):
        estimate, low, high, _ = ct.diff(before, after).difference(name)
        assert -reach <= low <= estimate <= high <= reach
        assert high - low > 0.1


def test_a_metric_that_the_rows_say_nothing_of_shows_no_bounds():
    found = ct.diff(*(sliced({"eu": (right, 100)}, confusion=True) for right in (90, 60)))
    assert summary_of(found)["differences"]["mcc"] == {
        "a": 0,
        "b": 0,
        "estimate": 0,
        "low": None,
        "high": None,
        "p_value": 1,
    }


def test_slices_that_appear_or_vanish_are_all_mix():
    found = ct.diff(sliced({"eu": (90, 100), "old": (5, 10)}), sliced({"eu": (90, 100), "new": (10, 50)}))
    assert [(effect.key, effect.rate) for effect in found.explain()] == [("new", 0), ("eu", 0), ("old", 0)]
    assert total(found) == pytest.approx(100 / 150 - 95 / 110)
    entries = summary_of(found)["groups"]
    assert [(each["presence"], each["p_value"]) for each in entries] == [
        ("appeared", None),
        (None, 1),
        ("vanished", None),
    ]
    assert "Slices that appeared: region=new\nSlices that vanished: region=old" in str(found)


def test_rows_without_a_slice_take_their_part():
    found = ct.diff(sliced({"eu": (9, 10)}), sliced({"eu": (9, 10)}).update([1] * 5, [0] * 5))
    assert found.explain()[0].key == ()
    assert total(found) == pytest.approx(-0.3)
    assert "(no slice)" in str(found)


def test_days_that_the_sides_do_not_share_explain_nothing():
    weeks = [{"eu 2026-01-01": (90, 100)}, {"eu 2026-01-08": (70, 100)}]
    before, after = (sliced(week, ("region", "day")) for week in weeks)
    assert ct.diff(before, after).explain() == [("eu", 0, pytest.approx(-0.2))]
    assert "No slice is on both sides" in str(ct.diff(before.regroup("day"), after.regroup("day")))


def test_columns_are_aligned_by_name():
    before = sliced({"eu ios": (9, 10), "us web": (9, 10)}, ("region", "app"))
    after = sliced({"ios eu": (9, 10), "web us": (5, 10)}, ("app", "region"))
    assert ct.diff(before, after).explain()[0] == (("us", "web"), 0, pytest.approx(-0.2))
    with pytest.warns(UserWarning, match="Only shared columns"):
        assert ct.diff(before, after.regroup("app")).explain()[0].key == "web"


def test_a_slice_is_significant_only_after_the_correction():
    def first(others):
        same = {f"r{number}": (800, 1000) for number in range(others)}
        return summary_of(ct.diff(*(sliced(same | {"eu": (right, 1000)}) for right in (800, 755))))["groups"][0]

    assert (first(0)["significant"], first(9)["significant"]) == (True, False)
    assert first(9)["p_value"] == pytest.approx(10 * stats.chi2_contingency([[800, 200], [755, 245]]).pvalue)


def test_noise_seldom_alarms_and_a_planted_fall_comes_first():
    *alarms, is_first = simulate_diff.simulate(2000, None, 40)
    assert max(alarms) <= 0.15
    assert is_first == 1


def test_the_opening_names_the_narrowest_cause_with_figures_from_the_tables():
    same = {f"{region} {app} v1": (900, 1000) for region in ("eu", "us") for app in ("ios", "web")}
    for fallen, cause in ((["eu web"], "region=eu, app=web, model=v1,"), (["eu web", "us web"], "of app=web,")):
        sides = (same, same | {f"{key} v1": (700, 1100) for key in fallen})
        found = ct.diff(*(sliced(side, ("region", "app", "model"), confusion=True) for side in sides))
        opening, tables = str(found).split("\n\n", 1)
        assert cause in opening
        figures = re.findall(r"[-+<]?\d\.\d{4}", opening)
        assert len(figures) == 11
        assert set(figures) <= set(tables.split())


def test_classes_and_confusions_that_moved():
    before = ct.Accumulator(confusion=True).update(["a", "b", "gone"], ["a", "b", "gone"], counts=[50, 40, 10])
    after = ct.Accumulator(confusion=True).update(["a", "a", "b"], ["a", "b", "b"], counts=[25, 25, 50])
    found = ct.diff(before, after)
    assert ([change.label for change in found.losses()], found.gains()) == (["a", "b"], [])
    assert summary_of(found)["confusions"] == [{"true": "a", "predicted": "b", "a": 0, "b": 0.25, "change": 0.25}]


def test_shared_shards_are_not_independent_unless_cut_apart():
    monday = sliced({"eu": (9, 10), "us": (7, 10)}, shard="monday")
    with pytest.warns(UserWarning, match="'monday', so they are not independent"):
        found = ct.diff(monday, monday + sliced({"eu": (8, 10)}, shard="tuesday"))
    assert "not independent" in summary_of(found)["warnings"][0]
    apart = ct.diff(*(monday.regroup(where={"region": key}) for key in ("eu", "us")))
    assert not any("independent" in warning for warning in summary_of(apart)["warnings"])


@pytest.mark.parametrize("has_clusters", [False, True])
@pytest.mark.parametrize("kind", ["weights", "multilabel", "spans"])
def test_every_task_is_explained_and_with_clusters_tested(kind, has_clusters):
    def side(seed, right):
        rng, keys = np.random.default_rng(seed), np.arange(600) % 3
        true = rng.integers(0, 2, (600, 4))
        pred = np.where(rng.random(true.shape) < np.where(keys == 1, right, 0.9)[:, None], true, 1 - true)
        settings = {"multilabel": {"multilabel": True}, "spans": {"spans": True, "labels": ["O", "B-A"]}}.get(kind, {})
        return ct.Accumulator(**settings).update(
            true,
            pred,
            groups=keys,
            sample_weight=rng.random(600) if kind == "weights" else None,
            clusters=np.arange(600) + 600 * seed if has_clusters else None,
        )

    found = ct.diff(side(0, 0.9), side(1, 0.5))
    summary = summary_of(found)
    assert found.explain()[0].key == 1
    assert total(found) == pytest.approx(found.b.accuracy() - found.a.accuracy())
    assert "fell from" in str(found)
    if has_clusters:
        assert found.difference("micro_f1").high < 0
        assert [group["significant"] for group in summary["groups"]] == [True, False, False]
    else:
        assert summary["differences"]["macro_f1"]["p_value"] is None
        with pytest.raises(ct.ClasstallyError, match="clusters="):
            found.difference("macro_f1")


def test_a_side_of_three_clusters_is_as_unsure_as_three_rows():
    many = ct.Accumulator().update([1] * 500, [1] * 500, clusters=range(500))
    few = ct.Accumulator().update([1] * 6, [1, 0] * 3, counts=[9, 1, 8, 2, 7, 3], clusters=[0, 0, 1, 1, 2, 2])
    with pytest.warns(UserWarning, match="only 3 groups"):
        change = ct.diff(many, few).difference("accuracy")
    assert change.low < change.estimate < 0 < change.high


@pytest.mark.filterwarnings("ignore:One side is sliced")
def test_an_empty_side_and_sides_that_do_not_compare():
    full = sliced({"eu": (9, 10)})
    found = ct.diff(full, full.empty())
    assert str(found).startswith("One side has no rows")
    assert found.explain() == []
    assert np.isnan(found.difference("accuracy")).all()
    with pytest.raises(ct.ClasstallyError, match="after is of type Result"):
        ct.diff(full, full.result())
    with pytest.raises(ct.ClasstallyError, match="multilabel"):
        ct.diff(full, ct.Accumulator(2, multilabel=True))


def test_a_printed_diff_of_many_classes_says_what_the_whole_summary_does():
    rng = np.random.default_rng(0)
    sides = [rng.integers(first, first + 60, (2, 5000)) for first in (0, 5)]
    found = ct.diff(*(ct.Accumulator(confusion=True).update(*side) for side in sides))
    assert str(found) == lay_out(diff_outline(found.to_dict()))
