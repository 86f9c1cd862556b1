"""Laws that every metric keeps. They are generated from the registry, so a new row is tested without a new test."""

import functools
import math
import warnings
from typing import NamedTuple

import numpy as np
import pytest

import classtally as ct
from classtally._metrics.choice import Options
from classtally._metrics.kinds import Overall, PerClass, Reported
from classtally._metrics.registry import METRICS, parse
from tests.metrics.references import AREAS, OF_LABELS, OF_PROBABILITIES, RATIOS
from tests.support import ROOT

pytestmark = pytest.mark.filterwarnings("ignore::classtally._support.errors.ClasstallyWarning")

# Every row, and one of each family whose names hold a number.
BASES = [*METRICS, "f3", "top2_accuracy", "recall_at_fpr_0.2"]
# A value to try for each keyword that metrics share.
TRIALS = {"labels": [2, 0], "exclude": [0], "pos_label": 0, "zero_division": 1.0, "label": 2}
OF_SLICES = {"min_support", "over"}  # which `test_arguments.py` tries, on results that have slices
ARGUMENTS = [{}, {"zero_division": math.nan}, *({name: value} for name, value in TRIALS.items())]
REFUSED = "refused"
EDGES = np.arange(1, 100) / 100


class Rows(NamedTuple):
    true: np.ndarray
    probabilities: np.ndarray

    @property
    def pred(self):
        return self.probabilities.argmax(axis=1)

    def where(self, mask):
        return Rows(self.true[mask], self.probabilities[mask])

    def result(self, bins=EDGES, **options):
        """With every table."""
        accumulator = ct.Accumulator(confusion=True, bins=bins, top_k=2)
        return accumulator.update_proba(self.true, self.probabilities, **options).result()


@functools.cache
def rows_of(skill, size=600, classes=4):
    """Classes of unequal sizes. With a negative skill, the model is worse than chance.

    Probabilities are multiples of 1/23, so no two share a bin, and none lies on an edge.
    """
    rng = np.random.default_rng(0)
    shares = np.arange(1, classes + 1)
    true = rng.choice(classes, size, p=shares / shares.sum())
    odds = np.exp(rng.normal(size=(size, classes)) + skill * np.eye(classes)[true])
    draws = rng.multinomial(23 - classes, odds / odds.sum(axis=1, keepdims=True))
    return Rows(true, (1 + draws) / 23)


GOOD = rows_of(1.5)
BAD = rows_of(-0.7)
BINARY = rows_of(1.0, classes=2)
# Between them, these make every ratio 0/0 for some class, and reach the ends of the ranges.
EXTREMES = [
    Rows(np.array([0, 1]), np.eye(2)),
    Rows(np.array([0, 1]), np.eye(2)[::-1]),
    *(Rows(np.array([true] * 3), np.eye(2)[[pred] * 3]) for true in (0, 1) for pred in (0, 1)),
    Rows(np.array([0, 1, 2, 2]), np.eye(4)[[0, 0, 3, 2]]),
]


def spellings(base):
    """The names that a metric goes by, with one label a row."""
    if not parse(base).takes_average:
        return [base]
    return [*(f"{average}_{base}" for average in ("macro", "micro", "weighted", "binary")), f"{base}[1]"]


def outcome(function, *arguments, **keywords):
    try:
        return function(*arguments, **keywords)
    except ct.ClasstallyError:
        return REFUSED


def same(expected):
    return expected if expected is REFUSED else pytest.approx(expected, rel=1e-9, abs=1e-12, nan_ok=True)


def reference_values(base, rows):
    """By name."""
    classes = range(rows.probabilities.shape[1])
    is_true = rows.true[:, None] == classes
    is_pred = rows.pred[:, None] == classes
    if base in OF_LABELS:
        return {base: OF_LABELS[base](rows.true, rows.pred)}
    if base in OF_PROBABILITIES:
        return {base: OF_PROBABILITIES[base](rows.true, rows.probabilities)}
    if base in AREAS:
        each = [AREAS[base](is_true[:, label], rows.probabilities[:, label]) for label in classes]
        pooled = AREAS[base](is_true.ravel(), rows.probabilities.ravel())
    elif base in RATIOS:
        cells = np.sum([is_true & is_pred, ~is_true & is_pred, is_true & ~is_pred, ~is_true & ~is_pred], axis=1)
        each = [np.divide(*RATIOS[base](*cells[:, label])) for label in classes]
        pooled = np.divide(*RATIOS[base](*cells.sum(axis=1)))
    else:
        pytest.fail(f"{base} has no reference. Add one to tests/metrics/references.py.")
    return {
        f"macro_{base}": np.mean(each),
        f"weighted_{base}": np.average(each, weights=is_true.sum(axis=0)),
        f"micro_{base}": pooled,
        **{f"{base}[{label}]": each[label] for label in classes},
    }


@pytest.mark.parametrize("base", BASES)
def test_matches_its_reference(base):
    for rows in (GOOD, BAD):
        expected = reference_values(base, rows)
        assert rows.result().metrics(expected) == same(expected)


def test_log_loss_matches_its_reference_for_a_confident_mistake():
    r = ct.Accumulator(loss=True).update_logits([0, 0], [[0, 100, 0], [5, 0, 0]]).result()
    assert r.log_loss() == pytest.approx(50.007, abs=1e-3)


# Positives above, or below, the negatives of their bin. They are few, so ROC AUC hardly notices.
CROWDED = {
    "above": ([1] * 10 + [0] * 990, [0.9008] * 10 + [0.9002] * 40 + [0.1] * 950),
    "below": ([1] * 10 + [0] * 990, [*np.linspace(0.9002, 0.9003, 10), *[0.9008] * 10, *[0.1] * 980]),
    "alone": ([1] * 10 + [0] * 990, [*np.linspace(0.9002, 0.9008, 10), *[0.95] * 10, *[0.1] * 980]),
}


@pytest.mark.parametrize("case", CROWDED)
@pytest.mark.parametrize("base", [base for base in BASES if base in AREAS])
def test_an_area_is_near_its_reference_or_warns(base, case):
    true, scores = map(np.array, CROWDED[case])
    r = ct.Accumulator(bins=True).update_proba(true, scores).result()
    expected = AREAS[base](true == 1, scores)
    for name, key in [(f"binary_{base}",) * 2, (f"{base}[1]",) * 2, (f"{base}[*]", f"{base}[1]")]:
        with warnings.catch_warnings(record=True, action="always") as caught:
            value = r.metrics(name)[key]
        assert caught or value == pytest.approx(expected, abs=0.05), name


@pytest.mark.parametrize("base", BASES)
def test_stays_in_its_range(base):
    metric = parse(base).metric
    for rows in (GOOD, BAD, BINARY, *EXTREMES):
        r = rows.result()
        for name in spellings(base):
            value = outcome(r.metric, name)
            if value is not REFUSED and not math.isnan(value):
                assert metric.lowest <= value <= metric.highest, f"{name} leaves the range that its row gives."


@pytest.mark.parametrize("base", [base for base in BASES if parse(base).metric.is_quality])
def test_prefers_the_better_model(base):
    name = spellings(base)[0]
    rose = GOOD.result().metric(name) > BAD.result().metric(name)
    assert rose == parse(base).metric.higher_is_better, f"higher_is_better is wrong in the row of {base}."


@functools.cache
def sample(skill, size, is_clustered):
    return rows_of(skill, size).result(clusters=np.arange(size) // 3 if is_clustered else None)


@pytest.mark.parametrize("is_clustered", [False, True], ids=["rows", "clusters"])
@pytest.mark.parametrize("base", BASES)
def test_interval_holds_its_estimate_and_narrows_with_more_rows(base, is_clustered):
    metric = parse(base).metric
    is_of_counts = isinstance(metric, PerClass | Overall) or "ranks" in metric.tables
    if not is_clustered and not (is_of_counts and math.isfinite(metric.width)):
        with pytest.raises(ct.ClasstallyError, match="clusters="):
            sample(1.5, 600, False).interval(spellings(base)[0])
        return
    constant = ("macro_selection_rate", "micro_selection_rate")  # every row selects one class
    for name in [name for name in spellings(base) if not name.startswith("binary") and name not in constant]:
        for skill in (1.5, -0.7):
            few = sample(skill, 600, is_clustered).interval(name)
            many = sample(skill, 9000, is_clustered).interval(name)
            for found in (few, many):
                assert metric.lowest <= found.low <= found.estimate <= found.high <= metric.highest, name
            assert many.estimate == sample(skill, 9000, is_clustered).metric(name)
            assert many.low < many.estimate < many.high, f"The interval of {name} is cut short."
            if base != "support":  # a count, which grows with the rows
                assert many.high - many.low < 0.7 * (few.high - few.low), name


@pytest.mark.parametrize("base", BASES)
def test_interval_of_next_to_no_rows_stays_in_the_range(base):
    metric = parse(base).metric
    for rows in EXTREMES:
        r = rows.result()
        for name in spellings(base):
            found = outcome(r.interval, name)
            if found is not REFUSED and not math.isnan(found.estimate):
                assert metric.lowest <= found.low <= found.estimate <= found.high <= metric.highest, name


@pytest.mark.parametrize("only_b", [50, 51, 52, 55])
@pytest.mark.parametrize("name", ["accuracy", "error_rate", "micro_f1", "weighted_recall", "macro_f1", "mcc", "f1[1]"])
def test_interval_of_a_difference_is_narrow_when_two_models_seldom_disagree(name, only_b):
    for counts in ([50_000, 50, only_b, 50_000], [50_000, 0, only_b - 50, 50_000]):
        found = (
            ct.Comparison().update([1, 1, 1, 0], [1, 1, 0, 0], [1, 0, 1, 0], counts=counts).result().difference(name)
        )
        assert found.high - found.low < 0.001
        assert (found.low <= 0 <= found.high) == (found.p_value >= 0.05)


def test_every_shared_argument_has_a_value_to_try():
    assert set(TRIALS) | OF_SLICES == set(Options._fields), "Add the new argument to TRIALS."


@functools.cache
def sliced(classes):
    """A result with slices, and each slice's rows counted alone. The last slice lacks a class."""
    rows = rows_of(1.5, 90, classes)
    keys = np.arange(90) % 2
    keys[(rows.true != 1) & (rows.pred != 1) & (np.arange(90) > 60)] = 2
    return rows.result(groups=keys), {key: rows.where(keys == key).result() for key in range(3)}


@pytest.mark.parametrize("base", BASES)
def test_slice_equals_its_rows_alone(base):
    for whole, alone in (sliced(4), sliced(2)):
        for name in spellings(base):
            for arguments in ARGUMENTS:
                if outcome(whole.metric, name, **arguments) is REFUSED:
                    continue
                for key, r in alone.items():
                    expected = same(r.metric(name, **arguments))
                    assert whole.groups[key].metric(name, **arguments) == expected, (name, arguments, key)


def assert_statistics_over_slices(base, arguments, leaves_out_undefined):
    for whole, alone in (sliced(4), sliced(2)):
        for name in spellings(base):
            if outcome(whole.metric, name, **arguments) is REFUSED:
                continue
            parts = list(alone.values())
            if leaves_out_undefined:
                parts = [r for r in parts if not math.isnan(r.metric(name, **arguments | {"zero_division": math.nan}))]
            values = [r.metric(name, **arguments) for r in parts]
            for statistic in ("mean", "min", "max"):
                expected = getattr(np, f"nan{statistic}")(values)
                assert whole.metric(f"{name}.group_{statistic}", **arguments) == same(expected), (name, arguments)


@pytest.mark.parametrize("base", BASES)
def test_statistics_over_slices_are_those_of_their_rows_alone(base):
    for arguments in ARGUMENTS:
        assert_statistics_over_slices(base, arguments, leaves_out_undefined=arguments.get("zero_division") != 1)


@functools.cache
def compared(classes):
    """A comparison, and each model counted alone. Of four classes, the last is in model B's predictions only."""
    rows = rows_of(1.5, 90, classes)
    true = np.minimum(rows.true, 2)
    models = [np.minimum(rows.pred, 2), np.roll(rows.pred, 1)]
    return ct.Comparison().update(true, *models).result(), [ct.score(true, pred, confusion=True) for pred in models]


@pytest.mark.parametrize("base", [base for base in BASES if set(parse(base).metric.tables) <= {"classes", "pairs"}])
def test_each_side_of_a_comparison_equals_an_accumulator(base):
    for comparison, alone in (compared(4), compared(2)):
        for name in spellings(base):
            for arguments in ARGUMENTS:
                a, b = (outcome(r.metric, name, **arguments) for r in alone)
                assert outcome(comparison.a.metric, name, **arguments) == same(a), (name, arguments)
                assert outcome(comparison.b.metric, name, **arguments) == same(b), (name, arguments)
                if not arguments or name.startswith("macro"):  # a test of the difference is slow
                    difference = outcome(comparison.difference, name, **arguments)
                    assert difference is REFUSED or difference.estimate == same(b - a), (name, arguments)


@functools.cache
def varied_results():
    return [rows.result() for rows in (GOOD, BINARY, *EXTREMES)]


def is_heard(r, name, argument):
    """Whether the argument changes the value, or is refused or warned of."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        plain = outcome(r.metric, name)
        said = {str(warning.message) for warning in caught}
        changed = outcome(r.metric, name, **{argument: TRIALS[argument]})
    return changed != same(plain) or any(str(warning.message) not in said for warning in caught)


@pytest.mark.parametrize("argument", TRIALS)
@pytest.mark.parametrize("base", BASES)
def test_every_argument_changes_the_outcome_or_is_refused_or_warned_of(base, argument):
    names = spellings(base)
    if argument == "zero_division":  # pooled counts and classes that have rows may never make a ratio 0/0
        names = [name for name in names if not name.startswith(("micro", "weighted", "macro"))]
    if argument == "pos_label":  # two classes may have the same value, as in ROC AUC; the next law covers it
        names = [name for name in names if not name.startswith("binary")]
    assert [name for name in names if not any(is_heard(r, name, argument) for r in varied_results())] == []


@pytest.mark.parametrize("base", [base for base in BASES if parse(base).takes_average])
def test_binary_is_the_value_of_pos_label(base):
    r = BINARY.result()
    for label in r.labels:
        assert r.metric(f"binary_{base}", pos_label=label) == same(r.metric(base, label=label))


@pytest.mark.parametrize("base", METRICS)
def test_what_reports_show_is_in_their_data(base):
    reported = METRICS[base].reported
    assert not reported or Reported.IN_DATA in reported, f"The row of {base} needs Reported.IN_DATA."


def test_the_manual_defines_every_row():
    page = (ROOT / "docs" / "metrics.md").read_text(encoding="utf-8")
    definitions = page.split("## All names")[1].split("## Ranges, and what reports show")[0]
    undefined = [base for base in METRICS if f"`{base}`" not in definitions]
    assert not undefined, f'Define {", ".join(undefined)} under "All names" in docs/metrics.md.'


@pytest.mark.parametrize("base", [base for base in BASES if "bins" in parse(base).metric.tables])
@pytest.mark.parametrize("rows", [GOOD, BINARY], ids=["four classes", "two"])
def test_exact_scores_give_what_bins_do_that_keep_all_scores_apart(base, rows):
    numbers = np.arange(len(rows.true))
    options = {"groups": numbers % 12, "clusters": numbers // 5, "sample_weight": 1 + numbers % 3 / 7}
    exact, binned = (rows.result(bins, **options) for bins in ("exact", EDGES))
    calls = [
        lambda r, name: r.metric(name),
        lambda r, name: r.metric(name, exclude=[0]),
        lambda r, name: r.metric(f"{name}.group_median"),
        lambda r, name: r.groups[3].metric(name),
        lambda r, name: tuple(r.interval(name)),
        lambda r, name: tuple(r.groups[3].interval(name)),
        lambda r, name: tuple(r.interval(name, over="groups")),
    ]
    for name in spellings(base):
        assert [outcome(call, exact, name) for call in calls] == [same(outcome(call, binned, name)) for call in calls]
