"""Verdicts on two models, and rankings of more."""

import csv
import json

import numpy as np
import pytest

import classtally as ct
from classtally._reports.formats import FORMATS
from tests.cli.running import call, refusal

pytestmark = pytest.mark.filterwarnings("ignore::classtally._support.errors.ClasstallyWarning")

ROWS = np.arange(600)
TRUE = ROWS % 3
# The first is wrong on 60 rows. The others mend 12 of those, mend 30, and spoil 8 more.
PREDS = [np.where(wrong > ROWS, (TRUE + 1) % 3, TRUE) for wrong in (60, 48, 30, 68)]


@pytest.fixture(scope="module")
def four():
    return ct.Comparison(models=4).update(TRUE, *PREDS, groups={"app": ROWS // 3 % 2}).result()


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_opens_with_a_verdict_that_names_the_models(files, name):
    files({"log.csv": " / ".join(["y,old,new", *map("{},{},{}".format, TRUE, PREDS[0], PREDS[2])])})
    output = call("compare", "log.csv", "--pred", "old", "--pred", "new", "--format", name)[0]
    verdict = "By macro F1, new is better than old: 0.9500 against 0.9000, which is more than noise"
    opening = {"html": output.partition("</h1>")[2][:150], "json": output, "junit": output}.get(name, output[:450])
    assert verdict in opening


@pytest.mark.parametrize(
    ("second", "metric", "verdict"),
    [
        (PREDS[0], "accuracy", "By accuracy, A and B are level at 0.9000."),
        (PREDS[2], "error_rate", "By error rate, B is better than A: 0.0500 against 0.1000, which is more than noise"),
        (
            np.where(ROWS == 99, 1, PREDS[0]),
            "accuracy",
            "By accuracy, A is ahead of B: 0.9000 against 0.8983, which may",
        ),
        (0 * TRUE, "selection_rate[0]", "By selection rate of class 0, B is above A"),
    ],
)
def test_a_verdict_says_no_more_than_the_test(second, metric, verdict):
    assert ct.Comparison().update(TRUE, PREDS[0], second).result().report(metrics=metric).startswith(verdict)


@pytest.mark.parametrize("clusters", [None, ROWS])
def test_two_columns_of_scores_differ_in_their_areas_and_losses(clusters):
    rng = np.random.default_rng(0)
    true = ROWS % 2
    logits = [rng.normal(gap * (true - 0.5)) for gap in (1, 3)]
    both = ct.Comparison(2, bins=True).update_logits(true, *logits, clusters=clusters).result()
    differences = both.to_dict()["differences"]
    for name in ("binary_roc_auc", "binary_average_precision", "log_loss"):
        assert differences[name]["estimate"] == pytest.approx(both.b.metric(name) - both.a.metric(name))
        assert differences[name]["p_value"] == (None if clusters is None else both.difference(name).p_value)
        assert name in str(both)
    assert ("pass clusters=" in str(both)) == (clusters is None)
    assert "macro_average_precision" not in str(both)


def test_a_test_of_areas_asks_for_clusters_before_reading():
    line = "compare absent.csv --score old --score new --require binary_roc_auc.p_value<0.05"
    assert "only with --cluster" in refusal(*line.split())


def test_models_are_ranked_and_tested_against_the_first_with_holms_correction(four):
    models = four.to_dict()["models"]
    assert [(model["name"], model["rank"]) for model in models] == [("A", 3), ("B", 2), ("C", 1), ("D", 4)]
    assert [model["metrics"]["accuracy"] for model in models] == pytest.approx([0.9, 0.92, 0.95, 1 - 68 / 600])
    assert models[0]["differences"] == {}
    tests = [model["differences"]["accuracy"]["p_value"] for model in models[1:]]
    assert tests == pytest.approx([2 * 2**-11, 3 * 2**-29, 2**-7])


def test_a_ranking_prints_its_best_model_first(four):
    text = str(four)
    assert text == four.report()
    assert text.startswith("By macro F1, C leads the 4 models: 0.9500 against 0.9000 for A, which is more than noise")
    assert [line[0] for line in text.split("ranked by macro F1\n")[1].splitlines()[1:5]] == ["C", "B", "A", "D"]
    assert four.report(metrics="error_rate").startswith("By error rate, C leads")


def test_models_that_tie_share_the_lead():
    tied = ct.Comparison(models=3).update(TRUE, PREDS[0], TRUE, TRUE).result()
    assert str(tied).startswith("By macro F1, B and C share the lead of 3 models at 1.0000.")


def test_a_gate_holds_for_each_model(four):
    checks = four.check(["accuracy>0", "n>=600", "a.accuracy>0.8"])
    assert [check.holds for check in checks] == [True, True, False, True, True]
    assert checks[2].reason.startswith("for D")
    assert [check.value for check in four.check("accuracy.p_value<1")] == pytest.approx([2**-10, 3 * 2**-29, 2**-7])
    failed = [check.reason.partition(",")[0] for check in four.check(each="accuracy>=0") if not check]
    assert failed == ["for D in the slice 0", "for D in the slice 1"]


def test_each_models_slices_are_in_the_json_and_the_csv(four):
    expected = [pair.b.groups[1].f1("macro") for pair in four.against_first]
    assert json.loads(four.report("json"))["groups"][1]["metrics"]["macro_f1"][1:] == expected
    rows = [row for row in csv.DictReader(four.report("csv").splitlines()) if row["app"] == "1"]
    assert [(row["model"], float(row["b"])) for row in rows[1:]] == list(zip("BCD", expected, strict=True))


def test_of_many_slices_the_report_shows_where_the_second_model_loses_most():
    shops = np.repeat([f"shop {number:03}" for number in range(300)], 30)
    true = np.arange(len(shops)) % 3
    first, second = (np.where(shops == shop, (true + 1) % 3, true) for shop in ("shop 298", "shop 299"))
    text = ct.Comparison().update(true, first, second, groups={"shop": shops}).result().report("text")
    assert "shop 299" in text
    assert "shop 250" not in text
