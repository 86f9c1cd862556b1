"""What leads a report: the metrics that are asked for, or the positive one of two classes."""

import csv
import json

import numpy as np
import pytest

import classtally as ct
from classtally._metrics.registry import METRICS
from tests.cli.running import call, refusal, report
from tests.reports.test_html import rows_of, sections
from tests.support import predictions

pytestmark = pytest.mark.filterwarnings("ignore::classtally._support.errors.ClasstallyWarning")

# Recall of fraud is 0.9 in "card" and 0.6 in "wire", and "gift" has no fraud.
ROWS = {
    "fraud,0.9,fraud,card": 9,
    "fraud,0.1,ok,card": 1,
    "ok,0.6,fraud,card": 20,
    "ok,0.2,ok,card": 70,
    "fraud,0.8,fraud,wire": 3,
    "fraud,0.3,ok,wire": 2,
    "ok,0.2,ok,wire": 45,
    "ok,0.1,ok,gift": 30,
}
LABELS = ["score", "log.csv", "--by", "channel"]
SCORES = [*LABELS, "--score", "p", "--pos-label", "fraud"]


@pytest.fixture(autouse=True)
def log(files):
    files(
        {"log.csv": " / ".join(["label,p,pred,channel", *(row for row, count in ROWS.items() for _ in range(count))])}
    )


def slice_table(text):
    return [line.split() for line in text.split("Slices, worst first\n")[1].split("\n\n")[0].splitlines()[1:]]


def test_the_metric_leads_and_orders_the_slices():
    text = call(*LABELS, "--metric", "recall[fraud]", "--metric", "accuracy")[0]
    assert text.splitlines()[1] == "recall of fraud 0.8000, accuracy 0.8722"
    assert slice_table(text) == [
        ["wire", "50", "0.6000", "0.9600"],
        ["card", "100", "0.9000", "0.7900"],
        ["gift", "30", "n/a", "1.0000"],
    ]


def test_where_less_is_better_the_highest_slice_comes_first():
    assert slice_table(call(*LABELS, "--metric", "fpr[fraud]")[0])[0] == ["card", "100", "0.2222"]


def test_a_short_report_keeps_the_slices_that_are_worst_by_the_metric():
    keys = np.arange(200).repeat(2)
    pred = np.where((keys == 150) | (np.arange(400) % 2 == 0) & (keys < 100), 1, [0, 1] * 200)
    pred[301] = 0
    text = ct.score([0, 1] * 200, pred, groups=keys).report(metrics="recall[1]")
    assert text.split("worst of 200 slices\n")[1].splitlines()[1].split() == ["150", "2", "0.0000"]


def test_the_json_and_the_csv_gain_the_metric_everywhere():
    found = report(*LABELS, "--metric", "recall[*]")
    assert found["leading"] == ["recall[fraud]", "recall[ok]"]
    assert [group["metrics"]["recall[fraud]"] for group in found["groups"]] == [0.9, 0, 0.6]
    assert [group["lacks_class"] for group in found["groups"]] == [[], ["recall[fraud]"], []]
    plain, more = (
        list(csv.reader(call(*LABELS, *flags, "--format", "csv")[0].splitlines()))
        for flags in ([], ["--metric", "recall[fraud]"])
    )
    assert [row[:-1] for row in more] == plain
    assert (more[0][-1], more[3][-1]) == ("recall[fraud]", "0.8")


def test_the_page_leads_with_the_metric_in_its_tiles_slices_and_timeline():
    days = [f"2026-01-0{1 + row % 3}" for row in range(300)]
    page = ct.score(*predictions(300, 3), groups={"day": days}, confusion=True).report("html", metrics=["mcc"])
    assert page.split("<dt>")[1].startswith("MCC")
    assert "<h3>MCC</h3>" in sections(page)["time"]
    assert len(rows_of(sections(page)["slices"])[0]) == 3


@pytest.mark.parametrize("name", ["recall[1]", "f1[2]", "fpr[0]", "mcc", "macro_recall"])
def test_each_slices_interval_is_that_of_its_own_result(name):
    r = ct.score(*predictions(90, 3), groups=np.arange(90) % 15, confusion=True)
    for group in json.loads(r.report("json", metrics=name, intervals=True))["groups"]:
        own = r.groups[group["key"]["group"]].interval(name)
        assert tuple(group["intervals"][name].values()) == pytest.approx(own[1:])


def test_two_classes_lead_with_the_positive_one_and_the_threshold():
    text = call(*SCORES, "--threshold", "0.7")[0]
    assert text.splitlines()[1:3] == [
        "Positive class: fraud, predicted where its probability is above the threshold 0.7",
        "F1 0.8889, precision 1.0000, recall 0.8000",
    ]
    assert text.splitlines()[3].startswith(f"{METRICS['fpr'].title} 0.0000, average precision")
    for name in ("text", "html"):
        assert "macro average precision" not in call(*SCORES, "--format", name)[0].lower()


def test_two_classes_gain_binary_metrics_in_the_json():
    found = report(*SCORES)
    r = ct.score_files("log.csv", score="p", pos_label="fraud").result()
    names = [f"binary_{base}" for base in ("precision", "recall", "f1", "fpr", "average_precision", "roc_auc")]
    assert {name: found["metrics"][name] for name in names} == r.metrics(names)
    assert "macro_average_precision" in found["metrics"]
    assert found["groups"][0]["metrics"]["binary_recall"] == 0.9


@pytest.mark.parametrize(
    ("labels", "positive"), [(["ok", "fraud"], "fraud"), ([1, 0], 1), (2, 1), (None, None), (3, None)]
)
def test_only_declared_classes_are_taken_for_two(labels, positive):
    rows = labels if isinstance(labels, list) else [0, 1]
    found = ct.Accumulator(labels).update(rows, rows).result().to_dict()
    assert found["positive"] == (positive and {"label": positive, "threshold": None})
    assert ("binary_f1" in found["metrics"]) == (positive is not None)


@pytest.mark.parametrize("name", ["recall[fraud]", "recall[1]", "binary_recall"])
def test_gates_take_any_spelling_of_the_positive_class(name):
    call(*SCORES, "--require", f"{name}==0.8")


@pytest.mark.parametrize("name", ["ok", "not fraud", "0"])
def test_the_other_class_keeps_its_own_name_and_gates_take_any(name):
    text = call(*SCORES, "--require", f"support[{name}]==165", "--metric", "recall[*]")[0]
    assert text.splitlines()[2].startswith("recall of ok ")
    assert [line.split()[0] for line in text.split("\n\n")[1].splitlines()] == ["class", "fraud", "ok"]


def test_a_number_means_the_class_that_the_log_calls_so(files):
    files({"zero.csv": "label,p / 0,0.9 / 0,0.1 / 1,0.1"})
    call(*"score zero.csv --score p --pos-label 0 --require recall[0]==0.5 --require recall[1]==1".split())


def test_a_positive_label_leads_beside_predictions_too():
    found = report(*LABELS, "--pos-label", "fraud", "--require", "binary_recall==0.8")
    assert (found["positive"], found["leading"][0]) == ({"label": "fraud", "threshold": None}, "binary_f1")


def test_a_binary_gate_is_about_the_second_declared_class():
    r = ct.Accumulator(["ok", "fraud"]).update(["ok", "fraud", "fraud"], ["ok", "ok", "fraud"]).result()
    assert r.check("binary_recall>0.9")[0].value == 0.5


def test_a_failed_gate_on_a_gap_names_its_slices():
    gate = ["--require", "recall[fraud].group_gap<=0.1"]
    ends = "from 0.6000 in channel=wire to 0.9000 in channel=card"
    for name in ("text", "markdown", "html", "csv", "junit"):
        output, messages = call(*LABELS, *gate, "--format", name, status=1)
        assert ends in output
        assert ends in messages
    (outcome,) = report(*LABELS, *gate, status=1)["gates"]
    assert outcome["value"] == pytest.approx(0.3)
    assert outcome["extremes"]["lowest"] == {"key": {"channel": "wire"}, "value": 0.6}


def test_a_gap_can_lead_and_its_slices_show_the_metric():
    text = call(*LABELS, "--metric", "recall[fraud].group_ratio")[0]
    assert text.splitlines()[1].startswith("Ratio of recall of fraud between slices 0.6667; the slices run from 0.6000")
    assert slice_table(text)[0] == ["wire", "50", "0.6000"]


def test_small_slices_take_no_part_in_a_statistic():
    call(*LABELS, "--require", "recall[fraud].group_gap==0", "--min-rows", "60")


def test_gaps_are_fairlearns():
    fairlearn = pytest.importorskip("fairlearn.metrics")
    true, pred = predictions(900, 2)
    rng = np.random.default_rng(1)
    groups = np.stack([rng.integers(0, 2, 900), rng.integers(0, 3, 900)], axis=1)
    weights = rng.random(900)
    r = ct.score(true, pred, groups={"sex": groups[:, 0], "age": groups[:, 1]}, sample_weight=weights)
    peers = {
        "binary_selection_rate.group_gap": fairlearn.demographic_parity_difference,
        "binary_selection_rate.group_ratio": fairlearn.demographic_parity_ratio,
        "binary_recall.group_gap": fairlearn.equal_opportunity_difference,
        "binary_recall.group_ratio": fairlearn.equal_opportunity_ratio,
        "binary_fpr.group_gap": fairlearn.false_positive_rate_difference,
        "accuracy.group_min": fairlearn.accuracy_score_group_min,
    }
    for name, peer in peers.items():
        expected = peer(true, pred, sensitive_features=groups, sample_weight=weights)
        assert r.metric(name) == pytest.approx(expected, rel=1e-12)
        assert r.check(f"{name}<1")[0].value == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--metric macro_f", "Did you mean 'macro_f1'"),
        ("--metric auroc", "'binary_roc_auc'"),
        ("--metric recall", "needs either an average"),
        ("--metric mcc[a]", "takes no label"),
        ("--metric macro_f1.low", "pass --intervals"),
        ("--metric binary_roc_auc", "needs scores"),
        ("--metric accuracy.group_gap", "Pass --by"),
        ("--metric mcc --multilabel", "needs one label a row"),
        ("--require log_loss<1", "needs scores"),
        ("--require binary_roc_auc.low>0.5 --score p", "only with --cluster"),
        ("--require-each accuracy.group_gap<0.1 --by k", "Pass it as --require"),
    ],
)
@pytest.mark.parametrize("line", ["score absent.csv", "diff absent.csv absent.csv"])
def test_a_bad_name_is_refused_before_any_file_is_opened(line, flags, message):
    assert message in refusal(*line.split(), *flags.split())


def test_a_misspelled_class_is_not_shown_as_zero():
    output, messages = call(*LABELS, "--metric", "recall[fruad]")
    assert output.splitlines()[1] == "recall of fruad n/a"
    assert "'fruad', which occurs in no row" in messages
