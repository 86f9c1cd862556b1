"""A mean over slices has its interval and its test in reports and gates."""

import json

import numpy as np
import pytest

import classtally as ct
from tests.cli.running import refusal, report

stats = pytest.importorskip("scipy.stats")
pytestmark = pytest.mark.filterwarnings("ignore::classtally._support.errors.ClasstallyWarning")

MEAN = "accuracy.group_mean"
CASES = np.repeat(range(6), 10)
RIGHT = np.array([[5, 6, 7, 8, 6, 9], [7, 7, 9, 8, 9, 10], [6, 5, 8, 8, 6, 10]])  # of each model, in each case
TRUE = np.ones(60, int)
PREDS = (np.arange(60) % 10 < RIGHT[:, CASES]).astype(int)
PAIRED = stats.ttest_rel(RIGHT[1] / 10, RIGHT[0] / 10)


def values(result, *gates, **options):
    return [check.value for check in result.check(gates, **options)]


def test_a_comparison_reports_and_gates_the_paired_test(files):
    files({"log.csv": " / ".join(["y,old,new,case,w", *map("{},{},{},c{},0.5".format, TRUE, *PREDS[:2], CASES)])})
    gates = [f"--require={MEAN}.{each}" for each in ("low>0", "high<1", "p_value<0.05")]
    arguments = ["--pred=old", "--pred=new", "--by=case", "--weight=w", "--metric", MEAN]
    found = report("compare", "log.csv", *arguments, *gates)
    right = pytest.approx([*PAIRED.confidence_interval(), PAIRED.pvalue])
    assert [found["differences"][MEAN][key] for key in ("low", "high", "p_value")] == right
    assert [gate["value"] for gate in found["gates"]] == right
    assert "new is better than old" in found["verdict"]
    assert "has no .low" in refusal("compare", "log.csv", *arguments, "--require=accuracy.group_min.low>0")


def test_many_models_have_holms_correction():
    three = ct.Comparison(models=3).update(TRUE, *PREDS, groups=CASES).result()
    second = json.loads(three.report("json", metrics=MEAN))["models"][1]["differences"][MEAN]
    assert second["p_value"] == values(three, f"{MEAN}.p_value<1")[0] == pytest.approx(2 * PAIRED.pvalue)


def test_a_diff_of_other_slices_has_welchs_test():
    found = ct.diff(*(ct.Accumulator().update(TRUE, PREDS[side], groups=CASES + 6 * side) for side in (0, 1)))
    right = pytest.approx(stats.ttest_ind(RIGHT[1], RIGHT[0], equal_var=False).pvalue)
    assert json.loads(found.report("json", metrics=MEAN))["differences"][MEAN]["p_value"] == right
    assert values(found, f"{MEAN}.p_value<1") == [right]


def test_one_result_has_students_interval():
    result = ct.Accumulator(confusion=True).update(TRUE, PREDS[0], groups=CASES).result()
    low, high = stats.ttest_1samp(RIGHT[0] / 10, 0).confidence_interval()
    found = json.loads(result.report("json", metrics=MEAN, intervals=True))
    assert found["intervals"][MEAN] == pytest.approx({"low": low, "high": high})
    assert "each slice is one observation" in result.report(metrics=MEAN, intervals=True)
    assert values(result, f"{MEAN}.low>0") == [pytest.approx(low)]


def test_no_test_is_of_other_slices_than_the_mean_beside_it():
    both = ct.Comparison().update([1, 1, 1, 1], [1, 1, 1, 0], [1, 1, 1, 1], groups=[0, 0, 1, 2]).result()
    found = json.loads(both.report("json", metrics="precision[1].group_mean"))
    assert found["differences"]["precision[1].group_mean"]["p_value"] is None
    assert any("one side only in 1 of 3 slices" in warning for warning in found["warnings"])
    (check,) = both.check(f"{MEAN}.high>0", min_rows=2)
    assert not check
    assert "min_rows" in check.reason
