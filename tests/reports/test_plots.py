import datetime
import io
import pickle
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


def scored(names, rows=600, column="region", keys=("eu", "us"), seed=0):
    rng = np.random.default_rng(seed)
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


def legend(ax):
    return words(ax.get_legend().get_texts())


def together(kind, models, **options):
    ax = None
    for name, r in models.items():
        ax = r.plot(kind, ax=ax, name=name, **options)
    return ax


@pytest.mark.parametrize("kind", KINDS[1:])
def test_named_models_share_the_axes_and_the_legend(kind):
    ax = together(kind, {name: scored(["a", "b"], seed=seed) for seed, name in enumerate(AWKWARD)})
    each = 3 if kind == "classes" else 1
    assert [text.split(" ")[0].rstrip(":") for text in legend(ax)] == np.repeat(AWKWARD, each).tolist()
    assert len({handle.get_color() for handle in ax.get_legend().legend_handles}) == 3
    ax.figure.draw_without_rendering()
    drawn, (width, height) = ax.figure.get_tightbbox(), ax.figure.get_size_inches()
    assert min(drawn.x0, drawn.y0, width - drawn.x1, height - drawn.y1) >= 0
    assert b"classtally._" not in pickle.dumps(ax.figure)


def test_shared_curves_have_their_own_areas_and_one_diagonal():
    models = {"bert": scored(["a", "b"]), "cnn": scored(["a", "b"], seed=1)}
    ax = together("roc", models)
    assert legend(ax) == [f"{name} (AUC {r.roc_auc('binary'):.4f})" for name, r in models.items()]
    assert len(ax.lines) == 3


def test_with_several_classes_colour_is_the_class_and_dashes_the_model():
    ax = together("pr", {"bert": scored(["a", "b", "c"]), "cnn": scored(["c", "b", "a"])})
    lines = dict(zip((text.split(" (")[0] for text in legend(ax)), ax.lines, strict=True))
    assert lines["bert: a"].get_color() == lines["cnn: a"].get_color() != lines["cnn: c"].get_color()
    assert lines["bert: a"].get_linestyle() == lines["bert: c"].get_linestyle() != lines["cnn: a"].get_linestyle()


def test_shared_slices_are_aligned_by_name():
    first = result([1] * 4, [1, 0, 1, 1], groups=["eu", "eu", "us", "us"])
    second = result([1] * 5, [1, 1, 0, 0, 1], groups=["eu", "eu", "us", "jp", "jp"])
    ax = together("slices", {"bert": first, "cnn": second}, metric="accuracy")
    assert words(ax.get_yticklabels()) == ["eu (2 rows)", "us", "jp (2 rows)"]
    dots = [line for line in ax.lines if line.get_marker() == "o"]
    by_row = [dict(zip(line.get_ydata().round().tolist(), line.get_xdata(), strict=True)) for line in dots]
    assert by_row == [{0: 0.5, 1: 1}, {0: 1, 1: 0, 2: 0.5}]
    assert set(dots[0].get_ydata()).isdisjoint(dots[1].get_ydata())
    for line, bars in zip(dots, ax.collections, strict=True):
        assert [segment[0, 1] for segment in bars.get_segments()] == line.get_ydata().tolist()
    assert legend(ax) == ["bert (all rows: 0.7500)", "cnn (all rows: 0.6000)"]


@pytest.mark.parametrize("kind", ["slices", "time"])
def test_different_metrics_on_shared_axes_are_named(kind):
    r = scored(["a", "b"])
    ax = r.plot(kind, name="bert", metric="accuracy")
    r.plot(kind, ax=ax, name="bert", metric="mcc")
    assert [text.split(" (")[0] for text in legend(ax)] == ["bert: accuracy", "bert: mcc"]
    assert "score, with 95% intervals" in (ax.get_xlabel(), ax.get_ylabel())


def test_a_lone_time_doesnt_hide_the_next_models():
    lone = result([1], [1], groups=["2026-01-01"])
    ax = together("time", {"a": lone, "b": result([1, 1], [1, 0], groups=["2026-02-01", "2026-03-01"])})
    assert ax.get_xlim()[1] - ax.get_xlim()[0] > 59


def test_the_users_lines_join_the_legend_and_clearing_forgets_the_models():
    r = scored(["a", "b"])
    _, ax = plt.subplots(figsize=(3, 3))
    ax.plot([0.1], [0.9], "x", label="rules")
    r.plot("roc", ax=ax, name="bert")
    r.plot("roc", ax=ax, name="cnn")
    for shown in (legend(ax), words(ax.legend().get_texts())):
        assert sorted(text.split(" ")[0] for text in shown) == ["bert", "cnn", "rules"]
    assert ax.figure.get_size_inches().tolist() == [3, 3]
    ax.clear()
    assert len(legend(r.plot("pr", ax=ax, name="bert"))) == 1


def test_a_confusion_matrix_takes_the_name_as_its_title():
    ax = scored(["a", "b"]).plot("confusion", name=AWKWARD[1])
    ax.figure.draw_without_rendering()
    assert ax.get_title() == AWKWARD[1]


@pytest.mark.parametrize(("first", "second"), [("confusion", "confusion"), ("roc", "pr"), ("slices", "confusion")])
def test_plots_that_cant_share_axes_are_refused_before_drawing(first, second):
    r = scored(["a", "b"])
    ax = r.plot(first, name="bert")
    before = len(ax.get_children())
    with pytest.raises(ct.ClasstallyError, match="Pass other axes"):
        r.plot(second, ax=ax, name="cnn")
    assert len(ax.get_children()) == before


@pytest.mark.parametrize("name", ["", 3, ["bert"]])
def test_a_name_must_be_a_string(name):
    with pytest.raises(ct.ClasstallyError, match="Pass the model's name"):
        scored(["a", "b"]).plot("roc", name=name)
