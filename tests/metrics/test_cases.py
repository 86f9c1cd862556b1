"""Statistics over slices, against SciPy and MONAI's rules."""

import re
import warnings

import numpy as np
import pytest
from scipy import stats

import classtally as ct
from classtally._metrics.distributions import score_at, two_sided

RNG = np.random.default_rng(0)
IMAGES = np.arange(25)
TRUE = RNG.integers(0, 3, (25, 6, 6)) * (RNG.random((25, 1, 1)) < 0.8)
TRUE[:3] %= 2
A, B = (np.where(RNG.random(TRUE.shape) < RNG.uniform(0, most, (25, 1, 1)) ** 2, 1, TRUE) for most in (0.7, 0.5))


def dice(pred, label, if_empty=np.nan):
    """Of each image, as MONAI has it: `if_empty` is NaN under ignore_empty, and otherwise 1."""
    true, said = (side.reshape(25, -1) == label for side in (TRUE, pred))
    values = 2 * (true & said).sum(1) / np.maximum(1, true.sum(1) + said.sum(1))
    return np.where(true.any(1), values, if_empty * ~said.any(1))


def test_the_known_answers():
    true = [[1, 1, 0, 0, 0], [1, 1, 0, 0, 0], [1, 1, 1, 1, 0], [0] * 5]
    pred = [[1, 1, 0, 0, 0], [1, 0, 1, 0, 0], [1, 1, 1, 0, 1], [1, 0, 0, 0, 0]]
    r = ct.score(true[:3], pred[:3], groups=range(3))
    found = r.metrics([f"dice[1].group_{name}" for name in ("mean", "median", "std", "gap", "ratio")])
    assert list(found.values()) == [3 / 4, 3 / 4, 1 / 4, 1 / 2, 1 / 2]
    assert r.interval("dice[1].group_mean") == pytest.approx((3 / 4, 0.129, 1), abs=5e-4)
    r = ct.score(true, pred, groups=range(4))
    assert (r.metric("dice[1].group_mean"), r.metric("dice[1].group_mean", min_support=1)) == (9 / 16, 3 / 4)


@pytest.mark.parametrize(("options", "if_empty"), [({"min_support": 1}, np.nan), ({"zero_division": 1}, 1.0)])
def test_dice_is_monais_under_both_of_its_rules(options, if_empty):
    r = ct.score(TRUE, A, groups=IMAGES)
    each = np.array([dice(A, label, if_empty) for label in (1, 2)])
    assert r.metric("dice[2].group_mean", **options) == pytest.approx(np.nanmean(each[1]))
    of_images = np.nanmean(each[:, ~np.isnan(each).all(0)], axis=0)
    assert r.metric("macro_dice.group_mean", labels=[1, 2], **options) == pytest.approx(of_images.mean())


def test_intervals_and_tests_of_a_mean_are_scipys():
    both = ct.Comparison().update(TRUE, A, B, groups=IMAGES).result()
    a, b = (values[~np.isnan(values)] for values in (dice(A, 1), dice(B, 1)))
    found = both.a.interval("dice[1].group_mean", 0.9, min_support=1)
    assert found[1:] == pytest.approx(stats.ttest_1samp(a, 0).confidence_interval(0.9), rel=1e-10)
    test = stats.ttest_rel(b, a)
    expected = (b - a).mean(), *test.confidence_interval(), test.pvalue
    assert both.difference("dice[1].group_mean", min_support=1) == pytest.approx(expected, rel=1e-10)

    before, after = (ct.Accumulator().update(TRUE, pred, groups=IMAGES + first) for pred, first in ((A, 0), (B, 50)))
    test = stats.ttest_ind(b, a, equal_var=False)
    found = ct.diff(before, after).difference("dice[1].group_mean", min_support=1)
    assert found[1:] == pytest.approx((*test.confidence_interval(), test.pvalue), rel=1e-10)


def test_slices_that_one_side_lacks_draw_a_word():
    both = ct.Comparison().update([1, 1, 0], [1, 0, 1], [1, 1, 0], groups=range(3)).result()
    with pytest.warns(ct.ClasstallyWarning, match="In 1 slices dice is 0/0 on one side only"):
        assert both.difference("dice[1].group_mean").estimate == 0.5
    assert both.difference("dice[1].group_mean", zero_division=1).estimate == pytest.approx(2 / 3)


def test_over_groups_is_the_jackknife_whatever_the_ids():
    def change(rows):
        return ct.score(TRUE[rows], B[rows]).f1("macro") - ct.score(TRUE[rows], A[rows]).f1("macro")

    error = np.sqrt(24 * np.var([change(image != IMAGES) for image in IMAGES]))
    for ids in (IMAGES, [f"scan {image * 7919}" for image in IMAGES]):
        found = ct.Comparison().update(TRUE, A, B, groups=ids).result().difference("macro_f1", over="groups")
        assert found.p_value == pytest.approx(2 * stats.t.sf(abs(change(IMAGES)) / error, 24), rel=1e-9)


@pytest.mark.parametrize("labels", [None, 3])
def test_pixels_taken_as_independent_draw_a_warning_whose_remedies_end_it(labels):
    def both(**options):
        flat = ct.Comparison(labels).update(
            TRUE.ravel(), A.ravel(), B.ravel(), **{k: v.repeat(36) for k, v in options.items()}
        )
        return flat.update(TRUE, A, B, **options).result()

    for call in (lambda c: c.mcnemar(), lambda c: c.difference("accuracy"), lambda c: c.a.metric("accuracy.low")):
        with pytest.warns(ct.ClasstallyWarning, match='many to a sample.*clusters=.*over="groups"'):
            call(both(groups=IMAGES))
    with warnings.catch_warnings(action="error"):
        both(groups=IMAGES).difference("accuracy", over="groups")
        both(groups=IMAGES).difference("accuracy.group_mean")
        both(clusters=IMAGES * 3).a.interval("accuracy")
        ct.score(TRUE.reshape(-1, 1), A.reshape(-1, 1)).interval("accuracy")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ct.score([0], [0]).interval("accuracy", over="groups"), "needs slices"),
        (lambda: ct.score([0], [0], groups=[1]).interval("accuracy", over="rows"), "over is 'rows'"),
        (lambda: ct.score([0], [0], groups=[1]).interval("accuracy.group_median"), "has no interval"),
        (lambda: ct.score([0], [0], groups=[1]).metric("accuracy.group_mean", min_support=-1), "min_support is -1"),
        (
            lambda: (
                ct.Accumulator().update([0], [0], groups=[1]).update([0], [0]).result().interval("mcc", over="groups")
            ),
            "without groups=",
        ),
    ],
)
def test_what_is_refused(call, message):
    with pytest.raises(ct.ClasstallyError, match=message):
        call()


@pytest.mark.parametrize("freedom", [1, 2, 7.3, 63, 5000, 10**6])
def test_students_t_keeps_its_digits_in_the_tail(freedom):
    scores = [1e-9, 0.3, 1.0, 1.7, 1.75, 2.5, 12, 30]
    assert [two_sided(each, freedom) for each in scores] == pytest.approx(2 * stats.t.sf(scores, freedom), rel=1e-8)
    assert score_at(0.05, freedom) == pytest.approx(stats.t.isf(0.025, freedom), rel=1e-8)


def test_plain_names_never_collapse_and_suit_every_tracker():
    labels = ["a b", "a_b", "a/b", "a", "a.low", "..", "", "고양이", "강아지", "x" * 300, "x" * 301, "[1]", "*x"]
    r = ct.score(labels * 30, labels * 30)
    names = r.metrics(["f1[*]", "f1[*].low", "macro_f0.5"], plain_names=True, prefix="val/")
    assert len(names) == 2 * len(labels) + 1
    assert all(re.fullmatch(r"val/(macro_f0.5|f1/[\w-][\w.-]{,120})", name, re.ASCII) for name in names)
    assert {"val/f1/a", "val/f1/a.low", "val/f1/a_b"} <= set(names)


def test_under_weights_min_support_asks_for_any_true_row():
    r = ct.score([[1, 1, 0], [1, 0, 0]], [[1, 1, 0], [0, 1, 0]], groups=[0, 1], sample_weight=[0.1, 0.1])
    assert r.metric("dice[1].group_mean", min_support=1) == 0.5
    with pytest.raises(ct.ClasstallyError, match="weights hide how many rows"):
        r.metric("dice[1].group_mean", min_support=2)


def test_a_few_slices_that_change_alike_are_no_certainty():
    both = ct.Comparison().update([1, 1], [0, 0], [1, 1], groups=[0, 1]).result()
    assert both.difference("accuracy.group_mean") == (1, -1, 1, 0.5)
