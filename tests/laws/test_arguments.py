"""An argument is used, or the user hears that it wasn't.

The arguments are read from the signatures, so a new one fails here until it is given a value to try.
"""

import inspect
import warnings
from functools import partial

import numpy as np
import pytest

import classtally as ct
from tests.laws.modes import HOLDERS, MODES, ROWS, TASKS

REFUSED = object()
NUMBERS = np.arange(ROWS)


def outcome(call):
    """What the call gives, as text, and its warnings."""
    with warnings.catch_warnings(record=True, action="always") as caught, np.printoptions(threshold=10**6):
        try:
            value = repr(call())
        except ct.ClasstallyError:
            value = REFUSED
    return value, {str(each.message) for each in caught}


def silently_unused(call, trials):
    """The arguments that change nothing and draw no word. None are, if the call is at fault without them."""
    plain, said = outcome(call)
    if plain is REFUSED or any("occurs in no row" in text for text in said):
        return []
    found = {name: outcome(partial(call, **{name: value})) for name, value in trials.items()}
    return [name for name, (value, words) in found.items() if value == plain and words <= said]


def optional(function, *besides):
    parameters = inspect.signature(function).parameters.values()
    return [each.name for each in parameters if each.default is not each.empty and each.name not in besides]


def report(state):
    return state.result().to_dict()


@pytest.mark.parametrize(("holder", "name"), MODES)
def test_every_setting(holder, name):
    task, has_tags = TASKS[name], "spans" in TASKS[name].settings
    trials = {
        "labels": ["O", "B-LOC", "I-LOC", "B-PER"] if has_tags else list(range(task.true.max() + 1))[::-1],
        "multilabel": "multilabel" not in task.settings,
        "spans": "iob2",
        "ignore": 1,
        "confusion": True,
        "threshold": 0.3,
        "top_k": 2,
        "bins": 20,
        "loss": True,
        "models": 3,
        "max_bytes": 50,
    }
    # `shard` and `defer` are meant to leave the result alone.
    taken = optional(ct.Comparison if holder == "comparison" else ct.Accumulator, "shard", "defer")

    def call(**settings):
        return report(task.count(HOLDERS[holder](**task.settings | settings)))

    assert silently_unused(call, {setting: trials[setting] for setting in taken}) == []


@pytest.mark.parametrize(("holder", "name"), MODES)
def test_every_argument_of_an_update(holder, name):
    task = TASKS[name]
    trials = {
        "axis": 0,
        "sample_weight": 1 + NUMBERS % 3,
        "counts": 1 + NUMBERS % 3,
        "mask": NUMBERS % 3 > 0,
        "groups": NUMBERS % 2,
        "clusters": NUMBERS // 4,
        "time": NUMBERS * 1e4,
    }
    taken = optional(getattr(HOLDERS[holder](**task.settings), task.method))

    def call(**options):
        return report(task.count(HOLDERS[holder](**task.settings), **options))

    assert silently_unused(call, {option: trials[option] for option in taken}) == []


def counted(name, rows=slice(None), **options):
    """With all that the task can keep."""
    task = TASKS[name]
    more = {"confusion": not task.settings, "bins": None if task.method == "update" or name.endswith("tags") else 100}
    return task.count(ct.Accumulator(**task.settings, **more), rows, **options)


def trials_for(r):
    """`zero_division` is not among them, since it matters only on other rows."""
    first = r.labels[0]
    of_classes = {"labels": [first], "exclude": [first], "label": first, "pos_label": 0}
    return of_classes | {"level": 0.5, "bins": 3, "limit": 1, "min_support": 10**6, "over": "groups"}


NAMES = (
    "accuracy error_rate balanced_accuracy mcc kappa hamming_loss quadratic_kappa macro_f1 micro_recall binary_f1 "
    "samples_f1 weighted_iou macro_fpr macro_support f1[1] f1[PER] macro_roc_auc binary_average_precision roc_auc[1] "
    "binary_recall_at_fpr_0.2 log_loss brier calibration_error top1_accuracy macro_f1.low accuracy.group_min"
).split()
AVERAGES = [("macro",), ("micro",), ("binary",), ("samples",), (None,)]
REQUIRED = {
    **dict.fromkeys("precision recall f1 jaccard specificity npv roc_auc roc_auc_bounds".split(), AVERAGES),
    **dict.fromkeys(["average_precision", "average_precision_bounds"], AVERAGES),
    "fbeta": [(2, *average) for average in AVERAGES],
    **dict.fromkeys(["metric", "interval"], tuple((name,) for name in NAMES)),
    "metrics": [(name,) for name in [*NAMES, "f1[*]"]],
    "curve": [("roc",), ("pr",), ("reliability",)],
    "one_vs_rest": [(1,)],
}
METHODS = [
    name
    for name, _ in inspect.getmembers(ct.Result, inspect.isfunction)
    if not name.startswith("_") and name not in ("from_counts", "plot", "to_pandas", "report", "check")
]


@pytest.mark.parametrize(
    "name", ["labels", "one probability", "four probabilities", "multilabel probabilities", "tags"]
)
def test_every_argument_of_a_result(name):
    r = counted(name, groups=NUMBERS % 2, clusters=NUMBERS // 2).result()
    trials = trials_for(r) | {"prefix": "a", "weights": "linear", "normalize": "all", "intervals": True, "metric": "f9"}
    unused = {}
    for method in METHODS:
        own = {option: trials[option] for option in optional(getattr(r, method), "zero_division", "plain_names")}
        for arguments in REQUIRED.get(method, [()]):
            unused[method, *arguments] = silently_unused(partial(getattr(r, method), *arguments), own)
    if name == "one probability":  # two classes have the same ROC AUC, and only one distance between them
        unused = {call: names for call, names in unused.items() if "roc_auc" not in str(call) and call != ("kappa",)}
    assert {call: names for call, names in unused.items() if names} == {}


@pytest.mark.parametrize("name", ["labels", "tags"])
@pytest.mark.parametrize("kind", ["comparison", "diff"])
def test_every_argument_of_a_difference(name, kind):
    if kind == "diff":
        pair = ct.diff(*(counted(name, rows, clusters=rows) for rows in (NUMBERS[::2], NUMBERS[1::2])))
    else:
        pair = TASKS[name].count(ct.Comparison(**TASKS[name].settings), clusters=NUMBERS).result()
    trials = {option: trials_for(pair.a)[option] for option in optional(pair.difference, "zero_division")}
    unused = {metric: silently_unused(partial(pair.difference, metric), trials) for metric in NAMES}
    unused["to_dict"] = silently_unused(pair.to_dict, {"exclude": trials["exclude"]})
    assert {call: names for call, names in unused.items() if names} == {}


@pytest.mark.parametrize("name", ["macro_precision", "precision[2]", "accuracy", "balanced_accuracy", "mcc"])
def test_zero_division(name):
    rows = [0, 1, 2] * 20, [0, 1, 1] * 20
    r, paired = ct.score(*rows, confusion=True), ct.Comparison().update(*rows, rows[0]).result()
    for method in (r.metric, r.metrics, r.interval, paired.difference):
        assert silently_unused(partial(method, name), {"zero_division": 1}) == []


@pytest.mark.parametrize("kind", ["confusion", "classes", "slices", "time", "roc", "pr", "reliability"])
@pytest.mark.parametrize("given", [{}, {"metric": "accuracy"}, {"metric": "f1[2]"}], ids=str)
def test_every_argument_of_a_plot(monkeypatch, kind, given):
    monkeypatch.setattr("classtally._reports.plots.draw", lambda kind, figure, ax: figure)
    days = np.char.add("2026-01-0", (1 + NUMBERS % 3).astype(str))
    r = counted("four probabilities", groups={"app": NUMBERS % 2, "day": days}).result()
    trials = {"labels": [1], "metric": "macro_recall", "normalize": "true", "name": "bert"}
    call = partial(r.plot, kind, **given)
    assert silently_unused(call, {option: trials[option] for option in optional(r.plot, "ax")}) == []


@pytest.mark.parametrize("now", [20, 5000])
def test_the_time_at_which_a_window_is_read(now):
    window = ct.Window(ct.Accumulator(), seconds=100).update([0, 1], [0, 0], time=[10, 90])
    assert silently_unused(lambda **options: window.result(**options).n, {"now": now}) == []


def test_a_name_means_the_same_wherever_one_is_taken(monkeypatch):
    monkeypatch.setattr("classtally._reports.plots.draw", lambda kind, figure, ax: figure)
    r = counted("four probabilities", groups=NUMBERS % 2).result()
    assert r.best_threshold("f2[3]") == r.best_threshold("f2", 3) != r.best_threshold("f2", 0)
    assert r.plot("slices", metric="recall[3]") == r.plot("slices", metric="recall", labels=[3])


def test_a_misspelled_class_draws_a_word():
    rows = ["cat", "dog"] * 20, ["cat", "cat"] * 20
    r, before, after = ct.score(*rows), ct.Accumulator().update(*rows), ct.Accumulator().update(rows[1], rows[1])
    for method in (r.metric, r.metrics, r.interval, ct.diff(before, after).difference):
        with pytest.warns(UserWarning, match="'cot' occurs in no row"):
            method("recall[cot]")
    assert outcome(lambda: ct.diff(before, after).difference("recall[dog]"))[1] == set()


def test_good_input_draws_no_word():
    with warnings.catch_warnings(action="error"):
        reports = [report(TASKS[name].count(HOLDERS[holder](**TASKS[name].settings))) for holder, name in MODES]
    assert [each["warnings"] for each in reports] == [[]] * len(MODES)
