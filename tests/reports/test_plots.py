import datetime
import io
import sys

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest
from sklearn import metrics

import classtally as ct
from tests.support import predictions, result, run_python

matplotlib.use("Agg")

KINDS = ("confusion", "classes", "slices", "time", "roc", "pr", "reliability")
# A formula, a formula that doesn't parse, and a name that a legend would drop.
AWKWARD = ["$x^2$", r"$\oops{$", "_x"]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def scored(names, rows=600, column="region", keys=("eu", "us")):
    rng = np.random.default_rng(0)
    true = rng.integers(0, len(names), rows)
    logits = rng.normal(size=(rows, len(names))) + 2 * np.eye(len(names))[true]
    groups = {column: rng.choice(keys, rows), "time": rng.choice([f"2026-01-0{day}" for day in (1, 2, 3)], rows)}
    accumulator = ct.Accumulator(dict(enumerate(names)), confusion=True, bins=50)
    return accumulator.update_logits(true, logits, groups=groups).result()


def words(texts):
    return [text.get_text() for text in texts]


def whiskers(collection):
    return np.array([segment[:, 0] for segment in collection.get_segments()])


@pytest.mark.parametrize("kind", KINDS)
def test_plot_draws_on_the_given_axes_and_returns_them(kind):
    _, (ax, other) = plt.subplots(1, 2)
    assert scored(["a", "b", "c"]).plot(kind, ax=ax) is ax
    assert ax.has_data()
    assert not other.has_data()
    assert len(plt.get_fignums()) == 1


@pytest.mark.parametrize("kind", KINDS)
def test_nothing_is_clipped_with_many_long_names(kind):
    figure = scored([f"class {number}, which has a long name" for number in range(40)]).plot(kind).figure
    figure.draw_without_rendering()
    drawn, (width, height) = figure.get_tightbbox(), figure.get_size_inches()
    assert min(drawn.x0, drawn.y0, width - drawn.x1, height - drawn.y1) >= 0


@pytest.mark.parametrize("kind", KINDS)
def test_names_stay_text(kind):
    r = scored(AWKWARD, column=AWKWARD[1], keys=AWKWARD)
    options = {"time": {"metric": "recall", "labels": [1]}, "reliability": {"labels": [0, 1, 2]}}.get(kind, {})
    ax = r.plot(kind, **options)
    ax.figure.savefig(io.BytesIO(), format="png")
    texts = [text for text in ax.figure.findobj(plt.Text) if any(name in text.get_text() for name in AWKWARD)]
    assert not any(text.get_parse_math() for text in texts)
    for name in AWKWARD[1:2] if kind == "time" else AWKWARD:
        assert any(name in shown for shown in words(texts))


@pytest.mark.parametrize(
    ("normalize", "theirs"), [(None, None), ("true", "true"), ("predicted", "pred"), ("all", "all")]
)
def test_confusion_matches_scikit_learn_and_names_its_axes(normalize, theirs):
    true, pred = predictions(300, 4)
    ax = result(true, pred, confusion=True).plot("confusion", normalize=normalize)
    np.testing.assert_allclose(ax.images[0].get_array(), metrics.confusion_matrix(true, pred, normalize=theirs))
    assert (ax.get_ylabel(), ax.get_xlabel()) == ("True label", "Predicted label")


def test_confusion_of_many_classes_shows_the_most_confused_with_whole_rows():
    true, pred = predictions(5000, 1000, right=0.5)
    r = result(np.append(true, [700] * 50), np.append(pred, [30] * 50), confusion=True)
    ax = r.plot("confusion")
    shown = [int(name) for name in words(ax.get_yticklabels())]
    assert shown[:2] == [700, 30]
    assert ax.get_title() == f"The {len(shown)} most confused of 1,000 classes"
    assert words(ax.get_xticklabels())[-1] == "(other)"
    assert ax.images[0].get_array().sum(axis=1).tolist() == r.support[shown].tolist()


def test_predictions_of_the_ignored_label_stay_in_their_row():
    ax = result([0, 0, 1], [0, -1, 1], ignore=-1, confusion=True).plot("confusion", normalize="true")
    assert ax.images[0].get_array().tolist() == [[0.5, 0, 0.5], [0, 1, 0]]


def test_classes_show_each_metric_with_its_interval():
    r = result(*predictions(300, 4))
    ax = r.plot("classes", labels=[3, 1])
    assert words(ax.get_yticklabels()) == ["3", "1"]
    for name, dots, bars in zip(("precision", "recall", "f1"), ax.lines, ax.collections, strict=True):
        expected = np.array([r.interval(name, label=label) for label in (3, 1)])
        np.testing.assert_allclose(dots.get_xdata(), expected[:, 0])
        np.testing.assert_allclose(whiskers(bars), expected[:, 1:])


def test_many_classes_show_the_worst():
    r = result(*predictions(3000, 100))
    np.testing.assert_allclose(r.plot("classes").lines[2].get_xdata(), np.sort(r.f1(None))[:25])


def test_weighted_classes_have_no_intervals():
    r = result([0, 0, 1], [0, 1, 1], sample_weight=[1.5, 0.5, 1])
    ax = r.plot("classes")
    assert ax.lines[1].get_xdata().tolist() == [0.75, 1]
    assert not ax.collections
    assert "interval" not in ax.get_xlabel()


def test_classes_measured_separately_can_be_plotted():
    ax = ct.Result.from_counts([10, 20], [10, 5], [0, 0]).plot("classes")
    assert ax.lines[0].get_xdata().tolist() == [0.5, 0.8]


@pytest.mark.parametrize(("metric", "values"), [("accuracy", [0, 0.5, 1]), ("error_rate", [1, 0.5, 0])])
def test_slices_come_worst_first(metric, values):
    ax = result([0, 1, 0, 1], [0, 1, 1, 0], groups=["good", "half", "half", None]).plot("slices", metric=metric)
    assert words(ax.get_yticklabels()) == ["(missing) (1 row)", "half (2 rows)", "good (1 row)"]
    assert ax.lines[0].get_xdata().tolist() == values


@pytest.mark.parametrize("kind", ["slices", "time"])
@pytest.mark.parametrize(("rows", "is_doubted"), [(30, True), (3000, False)])
def test_intervals_on_small_classes_come_with_a_caveat(kind, rows, is_doubted):
    title = scored(["a", "b", "c"], rows).plot(kind).get_legend().get_title().get_text()
    assert ("too narrow" in title) == is_doubted


def test_time_and_slices_each_sum_over_the_other():
    days = ["2026-01-01T00:00:00Z"] * 2 + ["2026-01-02T00:00:00Z"] * 2 + [None]
    r = result([0] * 5, [0, 0, 0, 1, 1], groups={"region": ["eu", "us", "eu", "us", "us"], "time": days})
    ax = r.plot("time", metric="accuracy")
    assert list(ax.lines[0].get_xdata()) == [datetime.datetime(2026, 1, day, tzinfo=datetime.UTC) for day in (1, 2)]
    assert ax.lines[0].get_ydata().tolist() == [1, 0.5]
    assert "1 row without a time" in ax.get_legend().get_title().get_text()
    assert words(r.plot("slices").get_yticklabels()) == ["us (3 rows)", "eu (2 rows)"]


@pytest.mark.parametrize(
    ("keys", "runs"),
    [
        (["2026-01-01", "2026-01-02", "2026-01-03", "2026-01-09"], [[0, 1, 1], [1]]),
        (["2026-01", "2026-02", "2026-03", "2026-04"], [[0, 1, 1, 1]]),
        (["2026-01-01T09:00+09:00", "2026-01-01T01:00Z", "2026-01-01T02:00", "2026-01-01T03:00Z"], [[0, 1, 1, 1]]),
        (["2026-01-01"] * 4, [[0.75]]),
    ],
)
def test_time_runs_in_true_order_and_breaks_where_rows_are_missing(keys, runs):
    ax = result([0] * 4, [1, 0, 0, 0], groups=keys).plot("time", metric="accuracy")
    assert [line.get_ydata().tolist() for line in ax.lines[:-1]] == runs


@pytest.mark.parametrize("kind", ["roc", "pr"])
def test_thinned_curve_keeps_its_area(kind):
    rng = np.random.default_rng(0)
    true = rng.integers(0, 2, 20_000)
    r = ct.Accumulator(bins=20_000).update_logits(true, rng.normal(size=len(true)) + true).result()
    ax = r.plot(kind)
    area = r.roc_auc("binary") if kind == "roc" else r.average_precision("binary")
    x, y = ax.lines[0].get_data()
    assert len(x) < 4000
    assert -np.trapezoid(y, x) == pytest.approx(area, abs=1e-3)
    assert words(ax.get_legend().get_texts()) == [f"1 ({'AUC' if kind == 'roc' else 'AP'} {area:.4f})"]


@pytest.mark.parametrize("classes", [2, 3])
def test_reliability_is_the_curve_of_the_result(classes):
    r = scored(["a", "b", "c"][:classes])
    np.testing.assert_array_equal(r.plot("reliability").lines[0].get_data(), r.curve("reliability")[:2])


@pytest.mark.parametrize(
    ("kind", "options", "remedy"),
    [
        ("pie", {}, "Pass one of 'confusion'"),
        (["roc"], {}, "Pass one of 'confusion'"),
        ("confusion", {}, "confusion=True"),
        ("confusion", {"normalize": True}, "Pass 'true'"),
        ("slices", {}, "Pass groups="),
        ("slices", {"metric": "macro_f"}, "Did you mean"),
        ("slices", {"metric": "recall"}, "labels= with one class"),
        ("time", {}, "ISO 8601"),
        ("roc", {}, "bins=True"),
        ("pr", {}, "bins=True"),
        ("reliability", {}, "bins=True"),
        ("classes", {"metric": "f1"}, "takes no metric"),
        ("classes", {"labels": [7]}, "Pass some of the labels"),
        ("classes", {"labels": []}, "at least one"),
        ("classes", {"ax": "left"}, "one matplotlib Axes"),
    ],
)
def test_refusal_gives_the_remedy_and_leaves_no_figure(kind, options, remedy):
    with pytest.raises(ct.ClasstallyError, match=remedy):
        result([0, 1], [0, 1]).plot(kind, **options)
    assert not plt.get_fignums()


def test_nothing_to_draw_is_refused():
    with pytest.raises(ct.ClasstallyError, match="no rows"):
        ct.Accumulator().result().plot("classes")
    with pytest.raises(ct.ClasstallyError, match="rows of others"):
        ct.Accumulator(bins=True).update_proba([1, 1], [0.2, 0.9]).result().plot("roc")
    with pytest.raises(ct.ClasstallyError, match="no times"):
        result([0, 1], [0, 1], groups=["20260101", "20260102"]).plot("time")
    assert not plt.get_fignums()


def test_missing_matplotlib_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ct.ClasstallyError, match=r"\[plot\]"):
        result([0], [0]).plot("classes")


def test_only_plotting_imports_matplotlib():
    code = (
        "import sys, classtally as ct, classtally._reports.html;"
        "ct.Result.from_counts([1], [1], [1])._repr_html_(); print('matplotlib' in sys.modules)"
    )
    assert run_python(code).strip() == "False"
