"""What each slice contributed to the change in any metric."""

import json

import numpy as np
import pytest

import classtally as ct
from classtally._metrics.kinds import Overall, PerClass
from classtally._metrics.registry import METRICS
from tests.cli.running import call, report

pytestmark = pytest.mark.filterwarnings("ignore::classtally._support.errors.ClasstallyWarning")

RATIOS = [base for base, metric in METRICS.items() if isinstance(metric, PerClass) and base != "support"]
AVERAGED = [f"{average}_{base}" for average in ("macro", "micro", "weighted") for base in RATIOS]
OVERALL = [base for base, metric in METRICS.items() if isinstance(metric, Overall)]
OF_THE_COUNTS = [*OVERALL, *AVERAGED, *(f"{base}[1]" for base in RATIOS), "macro_f2", "linear_kappa", "quadratic_kappa"]


def fraud_log(found, reviewed):
    rows = [
        f"wire,fraud,fraud,{found} / wire,fraud,ok,{200 - found} / wire,ok,ok,9800",
        "ecom,fraud,fraud,180 / ecom,fraud,ok,20 / ecom,review,review,29800",
        f"ecom,ok,ok,{60000 - reviewed} / ecom,ok,review,{reviewed}",
    ]
    return " / ".join(["segment,label,pred,n", *rows])


@pytest.fixture
def fraud(files):
    files({"before.csv": fraud_log(180, 1000), "after.csv": fraud_log(20, 1400)})
    return ["diff", "before.csv", "after.csv", "--by", "segment", "--count", "n"]


def side(seed, classes=range(4), slices=range(3), rows=600, **settings):
    rng = np.random.default_rng(seed)
    keys = rng.choice(slices, rows, p=rng.dirichlet([5] * len(slices)))
    true = rng.choice(classes, rows, p=rng.dirichlet([5] * len(classes)))
    pred = np.where(rng.random(rows) < rng.uniform(0.4, 0.95, 10)[keys], true, rng.choice(classes, rows))
    return ct.Accumulator(confusion=True, **settings).update(true, pred, groups=keys)


def effects(found, name, **options):
    return {effect.key: effect.rate + effect.mix for effect in found.explain(name, **options)}


def change(found, name, **options):
    return found.b.metric(name, **options) - found.a.metric(name, **options)


def test_a_rare_classs_fall_is_laid_on_its_own_slice(fraud):
    found = ct.diff(*(ct.score_files(path, by="segment", count="n") for path in fraud[1:3]))
    assert effects(found, "macro_f1") == pytest.approx({"wire": -0.093949, "ecom": -0.003121}, abs=1e-6)
    assert effects(found, "recall[fraud]") == pytest.approx({"wire": -0.4, "ecom": 0})
    assert effects(found, "recall", label="fraud") == effects(found, "recall[fraud]")
    assert found.explain()[0].key == "ecom"


@pytest.mark.parametrize(("flags", "title"), [([], "Macro F1"), (["--metric", "recall[fraud]"], "Recall of fraud")])
def test_the_opening_explains_the_metric_of_its_headline(fraud, flags, title):
    headline, cause, *_ = call(*fraud, *flags)[0].splitlines()
    assert headline.startswith(f"{title} fell")
    assert cause.startswith(f"{title} changed")
    assert "segment=wire" in cause


def test_the_json_keeps_accuracys_effects_and_gains_the_others(fraud):
    found = report(*fraud, "--metric", "recall[fraud]", "--metric", "macro_f1")
    assert list(found["explained"]) == ["recall[fraud]", "macro_f1"]
    assert found["rate"] + found["mix"] == pytest.approx(found["differences"]["accuracy"]["estimate"])
    ecom, wire = (group["explained"]["recall[fraud]"] for group in found["groups"])
    assert (wire["a"], wire["b"], wire["effect"]) == pytest.approx((0.9, 0.1, -0.4))
    assert (wire["significant"], ecom["significant"]) == (True, False)


@pytest.mark.parametrize("name", OF_THE_COUNTS)
def test_the_slices_alone_add_up_to_the_change(name):
    found = ct.diff(side(0), side(1, slices=range(1, 5)))
    parts = effects(found, name)
    assert sorted(parts) == [0, 1, 2, 3, 4]
    assert sum(parts.values()) == pytest.approx(change(found, name), abs=1e-9)


@pytest.mark.parametrize("name", OF_THE_COUNTS)
def test_classes_on_one_side_only_leave_every_effect_within_bounds(name):
    found = ct.diff(side(0, range(4)), side(1, range(2, 6)))
    parts = effects(found, name)
    assert sum(parts.values()) == pytest.approx(change(found, name), abs=1e-7)
    assert max(map(abs, parts.values())) < 1.5


def test_a_new_class_has_an_effect_of_its_own():
    before = side(0)
    after = before.copy().update([9, 9], [9, 9], groups=[0, 1])
    parts = effects(ct.diff(before, after), "macro_f1")
    assert parts.pop("(classes)") == pytest.approx((1 - before.result().f1("macro")) / 5)
    assert list(parts.values()) == pytest.approx([0] * 3, abs=1e-3)
    assert "is from classes that only one side has" in str(ct.diff(before, after))
    assert "(classes)" not in effects(ct.diff(before, after), "weighted_f1")


@pytest.mark.parametrize("name", ["macro_f1", "mcc", "precision[1]"])
def test_one_row_in_a_billion_is_explained_by_the_slices(name):
    def counted(*counts):
        return ct.Accumulator().update([0, 1, 1, 0], [0, 1, 0, 1], counts=counts, groups=["a", "a", "b", "b"])

    found = ct.diff(counted(10**9, 1, 1, 2), counted(50, 40, 5, 1))
    parts = effects(found, name)
    assert sorted(parts) == ["a", "b"]
    assert sum(parts.values()) == pytest.approx(change(found, name), abs=1e-8)


def test_exclude_ignore_and_weights_are_honoured():
    plain = ct.diff(side(0), side(1))
    assert sum(effects(plain, "micro_f1", exclude=[0]).values()) == pytest.approx(change(plain, "micro_f1", exclude=0))
    ignoring = ct.diff(side(0, ignore=3), side(1, ignore=3))
    weighted = ct.diff(side(0), side(1).update([0, 1], [1, 1], sample_weight=[70.5, 0.5], groups=[0, 1]))
    for found in (ignoring, weighted):
        for name in ("mcc", "macro_f1", "macro_specificity"):
            parts = effects(found, name)
            assert (len(parts), sum(parts.values())) == (3, pytest.approx(change(found, name)))


@pytest.mark.parametrize("name", ["accuracy", "hamming_loss", "samples_f1", "macro_f1", "micro_fpr", "recall[2]"])
def test_multilabel_metrics_add_up(name):
    rng = np.random.default_rng(0)
    sides = (
        ct.Accumulator(3, multilabel=True).update(*rng.integers(0, 2, (2, 200, 3)), groups=rng.integers(0, 2, 200))
        for _ in range(2)
    )
    found = ct.diff(*sides)
    parts = effects(found, name)
    assert (len(parts), sum(parts.values())) == (2, pytest.approx(change(found, name)))


def scored(seed, gaps):
    rng = np.random.default_rng(seed)
    true = rng.integers(0, 2, 2000)
    keys = np.arange(2000) % 2
    logits = rng.normal(np.array(gaps)[keys] * (true - 0.5))
    return ct.Accumulator(2, bins=True).update_logits(true, logits, groups={"app": keys})


def test_a_metric_of_scores_gives_each_slices_own_change_and_says_so():
    found = ct.diff(scored(0, [2, 2]), scored(1, [2, 0.5]))
    with pytest.warns(ct.ClasstallyWarning, match="don't add up"):
        first, _ = found.explain("binary_roc_auc")
    assert first == (1, 0, pytest.approx(found.b.groups[1].roc_auc("binary") - found.a.groups[1].roc_auc("binary")))
    assert "don't add up to the whole's; the largest is that of app=1" in found.report(metrics="binary_roc_auc")
    summary = json.loads(found.report("json", metrics="binary_roc_auc"))
    assert summary["explained"]["binary_roc_auc"] == {"adds_up": False, "rate": None, "mix": None, "classes": None}


@pytest.mark.parametrize("name", ["macro_f1", "recall[1]", "mcc", "precision[0]"])
def test_a_slices_test_agrees_with_a_diff_of_its_rows(name):
    rng = np.random.default_rng(0)
    counts = np.array([[700, 100, 80], [60, 400, 90], [30, 50, 300]]).ravel() * 20
    true, pred = np.divmod(np.arange(9), 3)
    sides = (
        ct.Accumulator(confusion=True).update(true, pred, counts=rng.poisson(counts), groups=["all"] * 9)
        for _ in range(2)
    )
    found = ct.diff(*sides)
    (group,) = json.loads(found.report("json", metrics=name))["groups"]
    assert group["explained"][name]["p_value"] == pytest.approx(found.difference(name).p_value, abs=0.02)


def test_slices_that_are_too_small_to_show_keep_their_part():
    before = side(0).update([0] * 9, [0] * 9, groups=[7] * 9)
    after = side(1).update([0] * 9, [1] * 9, groups=[7] * 9)
    text = ct.diff(before, after).report(min_rows=10)
    assert "is from smaller slices" in text
    assert "(smaller slices)" in text


@pytest.mark.parametrize(
    ("name", "message"),
    [("macro_f", "Did you mean"), ("f1[*]", "no explanation"), ("recall", "needs either"), ("log_loss", "loss=True")],
)
def test_what_cannot_be_explained_is_refused(name, message):
    with pytest.raises(ct.ClasstallyError, match=message):
        ct.diff(side(0), side(1)).explain(name)


@pytest.mark.parametrize("name", ["support[1]", "micro_support"])
def test_the_slices_supports_add_up(name):
    before = ct.Accumulator().update([1, 1, 0, 1], [1, 0, 0, 1], groups=["a", "a", "a", "gone"])
    after = ct.Accumulator().update([1, 0, 1, 1], [1, 0, 0, 1], groups=["a", "a", "new", "new"])
    found = ct.diff(before, after)
    assert effects(found, name) == pytest.approx({"a": -1, "gone": -1, "new": 2})
    assert "don't add up" not in found.report(metrics=name)


def test_a_mean_of_supports_is_explained_as_a_mean():
    rows = np.array([[1, 1], [1, 0], [0, 1], [0, 1]])
    sides = (ct.Accumulator(multilabel=True).update(true, rows, groups=[0, 0, 1, 1]) for true in (rows, rows | 1))
    found = ct.diff(*sides)
    assert effects(found, "samples_support") == pytest.approx({0: 0.25, 1: 0.5})
