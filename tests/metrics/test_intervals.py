import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import classtally as ct
from bench.simulate_intervals import simulate
from classtally._metrics import folding
from classtally._metrics.kinds import Overall, PerClass
from classtally._metrics.registry import names_of
from tests.support import predictions, result

NAMES = [
    *names_of(Overall),
    *(f"{average}_{base}" for average in ("macro", "micro", "weighted") for base in [*names_of(PerClass), "f2"]),
]
MATRIX = np.array([[90, 30, 0], [30, 50, 10], [10, 10, 40]])


@pytest.mark.parametrize(
    ("name", "options", "successes", "rows"),
    [
        ("accuracy", {}, 180, 270),
        ("micro_f1", {}, 180, 270),
        ("error_rate", {}, 90, 270),
        ("recall", {"label": 2}, 40, 60),
        ("specificity", {"label": 0}, 110, 150),
        ("micro_precision", {"exclude": [0]}, 90, 140),
    ],
)
def test_plain_proportions_get_wilsons_interval(name, options, successes, rows):
    true, pred = np.nonzero(MATRIX)
    found = result(true, pred, counts=MATRIX[true, pred]).interval(name, 0.9, **options)
    assert found == pytest.approx((successes / rows, *stats.binomtest(successes, rows).proportion_ci(0.9, "wilson")))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, {}) for name in NAMES),
        ("macro_f1", {"exclude": [0]}),
        ("micro_f1", {"exclude": [0]}),
        ("f1", {"label": 1}),
    ],
)
@pytest.mark.parametrize("ignore", [None, 2])
def test_the_width_is_that_of_numerical_derivatives(name, options, ignore):
    true, pred = np.nonzero(MATRIX)
    counts = MATRIX[true, pred] * 1000

    def of(counts):
        return result(true, pred, counts=counts, confusion=True, ignore=ignore)

    slopes = [
        (of(counts + step).metric(name, **options) - of(counts - step).metric(name, **options)) / 2
        for step in np.eye(len(counts), dtype=int)
    ]
    _, low, high = of(counts).interval(name, **options)
    assert high - low == pytest.approx(2 * 1.96 * math.sqrt(counts @ np.square(slopes)), rel=1e-3)


@pytest.mark.filterwarnings("ignore:.*fewer than 20 rows")
@given(
    cells=st.lists(st.sampled_from([0, 0, 0, 1, 2, 30, 10**15]), min_size=9, max_size=9).filter(any),
    name=st.sampled_from(NAMES),
)
def test_an_interval_stays_in_range_and_never_shrinks_to_a_point(cells, name):
    r = ct.Accumulator.from_confusion(np.reshape(cells, (3, 3))).result()
    estimate, low, high = r.interval(name)
    assert (-1 if name in ("mcc", "kappa") else 0) <= low <= high <= 1
    assert math.isnan(estimate) or low <= estimate <= high
    assert low < high or r.n > 10**14


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("settings", [{}, {"ignore": 3}, {"labels": 250}])
def test_folding_classes_with_equal_counts_changes_no_interval(settings, monkeypatch):
    r = result(*predictions(500, 200), confusion=True, **settings)
    cases = [(name, exclude) for name in NAMES for exclude in (None, [0, 5])]
    expected = [r.interval(name, exclude=exclude) for name, exclude in cases]
    monkeypatch.setattr(folding, "MIN_CLASSES", 0)
    for (name, exclude), plain in zip(cases, expected, strict=True):
        assert r.interval(name, exclude=exclude) == pytest.approx(plain), name


def test_a_perfect_score_leaves_room_below():
    r = ct.Accumulator.from_confusion(np.eye(4) * 25).result()
    assert r.interval("macro_f1") == pytest.approx(r.interval("accuracy"), abs=0.003)
    assert r.interval("accuracy") == pytest.approx((1, 0.963, 1), abs=0.001)


def test_a_class_that_is_never_predicted_does_not_blow_up_precision():
    _, low, high = (
        ct.Accumulator.from_confusion([[500, 50, 0], [50, 500, 0], [20, 20, 0]]).result().interval("macro_precision")
    )
    assert high - low < 0.04


def test_slices_and_small_classes_warn():
    true, pred = predictions(500, 5)
    groups = np.arange(500) < 30
    r = result(true, pred, groups=groups, confusion=True)
    with pytest.warns(UserWarning, match="5 of 5 classes have fewer than 20 rows"):
        assert r.groups[1].interval("macro_f1") == result(true[groups], pred[groups], confusion=True).interval(
            "macro_f1"
        )
    (warning,) = r.to_dict(intervals=True)["warnings"]
    assert warning.startswith("1 of 2 slices")
    assert "=1 (0, 1, 2 and 2 more)" in warning


@pytest.mark.filterwarnings("ignore:.*fewer than 20 rows")
@pytest.mark.parametrize("exclude", [None, [0]])
@pytest.mark.parametrize("settings", [{}, {"ignore": 3}, {"labels": 6}])
def test_a_slices_intervals_in_a_report_are_those_of_the_slice(settings, exclude):
    true, pred = predictions(300, 4)
    groups = {"a": np.sqrt(np.arange(300) * 3).astype(int) % 25, "b": np.arange(300) % 7 == 0}
    r = result(true, pred, groups=groups, confusion=True, **settings)
    summary = r.to_dict(intervals=True, exclude=exclude)
    parts = [(entry, r.groups[tuple(entry["key"].values())]) for entry in summary["groups"]]
    for entry in summary["groups_by"][1]["groups"]:
        own = groups["b"] == entry["key"]["b"]
        parts.append((entry, result(true[own], pred[own], confusion=True, **settings)))
    for entry, part in parts:
        assert tuple(entry["intervals"]["accuracy"].values()) == pytest.approx(part.interval("accuracy")[1:])
        expected = part.interval("macro_f1", exclude=exclude)[1:]
        assert tuple(entry["intervals"]["macro_f1"].values()) == pytest.approx(expected), entry["key"]


def test_a_multilabel_slices_interval_in_a_report_is_that_of_the_slice():
    r = result([[1, 0], [1, 1], [0, 1]] * 9, [[1, 0], [0, 1], [0, 1]] * 9, multilabel=True, groups=np.arange(27) % 2)
    found = r.to_dict(intervals=True)["groups"][1]["intervals"]["accuracy"]
    assert tuple(found.values()) == pytest.approx(r.groups[1].interval("accuracy")[1:])


@pytest.mark.parametrize(
    ("settings", "name", "message"),
    [
        ({}, "macro_f1", "confusion=True"),
        ({"sample_weight": [1.0, 2.0]}, "accuracy", "counts="),
        ({"multilabel": True}, "micro_f1", "label="),
        ({}, "log_loss", "no interval"),
    ],
)
def test_where_no_honest_interval_exists_the_remedy_is_named(settings, name, message):
    labels = [{0}, {1}] if "multilabel" in settings else [0, 1]
    with pytest.raises(ct.ClasstallyError, match=message):
        result(labels, labels, **settings).interval(name)


@pytest.mark.parametrize(("problem", "rows"), [("5 balanced", 200), ("10 skewed", 3000)])
def test_coverage_in_a_small_simulation(problem, rows):
    coverage, alarms, _ = simulate(problem, rows, runs=200)
    assert 0.91 <= coverage.min() <= coverage.max() <= 0.985
    assert alarms.max() <= 0.09
