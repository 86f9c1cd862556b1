"""Laws that every report format keeps. They are generated from the rows of the formats and of the metrics."""

import csv
import functools
import html
import json
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest

import classtally as ct
from classtally._metrics.kinds import Area, PerClass, Reported
from classtally._metrics.registry import METRICS
from classtally._reports.focus import Asked
from classtally._reports.formats import FORMATS, format_for_suffix
from classtally._reports.gates.parsing import parse_gate
from classtally._reports.report import ReportOptions, make_reports
from tests.cli.running import call
from tests.support import predictions, run_python

pytestmark = pytest.mark.filterwarnings("ignore::classtally._support.errors.ClasstallyWarning")

ROWS = 997  # a prime, so that different metrics have different digits
TRUE, PRED = predictions(ROWS, 3, right=0.7)
OTHER = np.where(np.arange(ROWS) % 5, PRED, 0)
GROUPS = {"app": np.arange(ROWS) % 2, "day": [f"2026-01-0{1 + row % 3}" for row in range(ROWS)]}
TAGS = np.array(["O", "B-PER", "B-LOC"])


def scored(seed=0, **options):
    """The last class is predicted and never true, which sets balanced accuracy apart from macro recall."""
    logits = np.random.default_rng(seed).normal(size=(ROWS, 4)) + (1 + seed) * np.eye(4)[OTHER]
    return ct.Accumulator(confusion=True, bins=True, loss=True, top_k=2).update_logits(TRUE, logits, **options)


def entities(pred):
    return ct.Accumulator(spans=True).update(TAGS[TRUE, None].tolist(), TAGS[pred, None].tolist())


def labels(pred, **options):
    return ct.Accumulator(confusion=True).update(TRUE, pred, **options)


KINDS = {
    "labels": lambda: ct.score(TRUE, PRED),
    "scores": lambda: scored().result(),
    "slices": lambda: labels(PRED, groups=GROUPS).result(),
    "weights": lambda: labels(PRED, sample_weight=1 + TRUE / 3).result(),
    "clusters": lambda: scored(clusters=np.arange(ROWS) // 3).result(),
    "multilabel": lambda: ct.score(np.eye(3, dtype=int)[TRUE], np.eye(3, dtype=int)[PRED], multilabel=True),
    "spans": lambda: entities(PRED).result(),
    "separate": lambda: ct.Result.from_counts([10, 20], [5, 4], [1, 2]),
    "empty": lambda: ct.Accumulator().result(),
    "comparison": lambda: ct.Comparison().update(TRUE, PRED, OTHER, groups=GROUPS).result(),
    "two classes": lambda: ct.Accumulator(2, bins=True).update_proba(TRUE % 2, PRED / 2, groups=GROUPS).result(),
    "ranking": lambda: ct.Comparison(models=3).update(TRUE, PRED, OTHER, TRUE, groups=GROUPS).result(),
    "empty ranking": lambda: ct.Comparison(models=3).result(),
    "multilabel ranking": lambda: (
        ct.Comparison(multilabel=True, models=3).update(*np.eye(3, dtype=int)[[TRUE, PRED, OTHER, TRUE]]).result()
    ),
    "empty comparison": lambda: ct.Comparison().result(),
    "diff": lambda: ct.diff(scored(0, groups=GROUPS), scored(1, groups=GROUPS)),
    "diff of spans": lambda: ct.diff(entities(PRED), entities(OTHER)),
    "empty diff": lambda: ct.diff(labels(PRED), ct.Accumulator()),
}


@functools.cache
def result_of(kind):
    return KINDS[kind]()


def render(result, name, **options):
    return make_reports(result, [FORMATS[name]], ReportOptions(**options)).texts[0]


@functools.cache
def report_of(kind, name):
    return render(result_of(kind), name, intervals=kind == "clusters")


def shows(report, value):
    """At four decimals, or in full."""
    return f"{value:.4f}" in report or repr(value) in report


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", FORMATS)
def test_renders_every_kind_of_result_with_its_gates(name, kind):
    report = render(result_of(kind), name, require=[parse_gate("n==123456")])
    assert "n==123456" in report
    assert not re.search(r"\b(nan|inf|None)\b", report)


def asked_cases():
    for base, metric in METRICS.items():
        yield f"{base}[1]" if isinstance(metric, PerClass | Area) else base
    yield from ["macro_f2", "top2_accuracy", "recall_at_fpr_0.1[1]", "macro_f1.group_gap", "accuracy.group_median"]


@pytest.mark.parametrize("metric", list(asked_cases()))
def test_any_metric_leads_every_format(metric):
    pair = result_of("diff")
    asked = ReportOptions(asked=Asked([metric]))
    for result, value in ((pair.b, pair.b.metric(metric)), (pair, pair.b.metric(metric) - pair.a.metric(metric))):
        for name, report in zip(FORMATS, make_reports(result, list(FORMATS.values()), asked).texts, strict=True):
            assert shows(report, value), name
            assert not re.search(r"\b(nan|inf|None)\b", report), name


@pytest.mark.parametrize("kind", [kind for kind in KINDS if "spans" not in kind])
def test_a_class_leads_every_kind_of_result(kind):
    for report in make_reports(result_of(kind), list(FORMATS.values()), ReportOptions(asked=Asked(["f2[1]"]))).texts:
        assert "f2[1]" in report or "F2 of class 1" in report or "empty" in kind


def reported(flag):
    """As a report names them."""
    rows = {base: metric for base, metric in METRICS.items() if flag in metric.reported}
    return [f"macro_{base}" if isinstance(metric, PerClass | Area) else base for base, metric in rows.items()]


def metric_cases():
    for name in FORMATS:
        for metric in reported(Reported.IN_DATA if name == "json" else Reported.IN_TABLES):
            if not (name == "html" and metric in ("error_rate", "hamming_loss")):  # its card of accuracy says both
                yield name, metric


@pytest.mark.parametrize(("name", "metric"), list(metric_cases()))
def test_shows_every_reported_metric(name, metric):
    assert shows(report_of("scores", name), result_of("scores").metric(metric))


@pytest.mark.parametrize("name", FORMATS)
def test_shows_every_reported_metric_of_each_class(name):
    for base, metric in METRICS.items():
        if isinstance(metric, PerClass) and Reported.IN_TABLES in metric.reported:
            for each, value in result_of("scores").metrics([f"{base}[*]", f"micro_{base}", f"weighted_{base}"]).items():
                assert shows(report_of("scores", name), value), each


@pytest.mark.parametrize("name", FORMATS)
def test_shows_every_reported_interval(name):
    for metric in reported(Reported.WITH_INTERVAL):
        found = result_of("clusters").interval(metric)
        assert shows(report_of("clusters", name), found.low), metric
        assert shows(report_of("clusters", name), found.high), metric


@pytest.mark.parametrize("kind", ["comparison", "diff"])
@pytest.mark.parametrize("name", FORMATS)
def test_shows_every_reported_change(name, kind):
    pair = result_of(kind)
    available = pair.a.to_dict()["metrics"]
    for metric in reported(Reported.IN_CHANGES):
        if metric in available:
            assert shows(report_of(kind, name), pair.b.metric(metric) - pair.a.metric(metric)), metric


# What would act in a terminal, a spreadsheet, Markdown, HTML or XML.
MARKUP = '=<img src="x">*a*|[b](c)&amp;\x1b[2J'
SHOWN = MARKUP.replace("\x1b", r"\x1b")


def text_of_csv(report):
    cells = [cell for row in csv.reader(report.splitlines()) for cell in row]
    assert not any(cell.startswith("=") for cell in cells)
    return "\n".join(cells)


def text_of_markdown(report):
    assert not re.search(r"(?<!\\)(<img|\*a\*|\[b\])", report)
    return re.sub(r"\\([^\w\s])", r"\1", report)


def text_of_html(report):
    parser = HTMLParser()
    tags = []
    parser.handle_starttag = lambda tag, attributes: tags.append(tag)
    parser.feed(report)
    assert "img" not in tags
    return html.unescape(report)


# From a report to what its reader sees. Each fails if the user's text would act.
READERS = {
    "text": str,
    "json": lambda report: repr(json.loads(report)),
    "csv": text_of_csv,
    "markdown": text_of_markdown,
    "html": text_of_html,
    "junit": lambda report: "".join(ElementTree.fromstring(report).itertext()),
}


def with_markup(kind, place):
    """A result with the markup as a label, as a slice's key, or as a column's name."""
    true, pred, other = (
        np.array([MARKUP if place in ("label", "metric") else "a", "b", "c"])[codes] for codes in (TRUE, PRED, OTHER)
    )
    groups = {MARKUP if place == "column" else "app": np.array([MARKUP if place == "key" else "x", "y"])[GROUPS["app"]]}
    if kind == "comparison":
        return ct.Comparison().update(true, pred, other, groups=groups).result()
    if kind == "ranking":
        return ct.Comparison(models=3).update(true, pred, other, true, groups=groups).result()
    before, after = (ct.Accumulator(confusion=True).update(true, side, groups=groups) for side in (pred, other))
    return ct.diff(before, after) if kind == "diff" else before.result()


def markup_cases():
    for name, row in FORMATS.items():
        for kind in ("result", "comparison", "ranking", "diff"):
            places = ["key", "column", "metric"]
            places += [] if kind == "ranking" else ["label"]  # a ranking for people lists no classes
            for place in [*places, "title"] if row.has_title else places:
                yield name, kind, place


@pytest.mark.parametrize(("name", "kind", "place"), list(markup_cases()))
def test_keeps_the_users_text_as_text(name, kind, place):
    assert name in READERS, f"Add to READERS how a {name} report is read."
    asked = Asked([f"f1[{MARKUP}]"] if place == "metric" else [])
    report = render(with_markup(kind, place), name, title=MARKUP if place == "title" else None, asked=asked)
    assert "\x1b" not in report
    assert SHOWN in READERS[name](report)


@pytest.mark.parametrize("name", FORMATS)
def test_shows_a_title_or_says_that_it_does_not(name):
    reports = make_reports(result_of("labels"), [FORMATS[name]], ReportOptions(title="Nightly"))
    is_warned_of = any("title is not used" in warning for warning in reports.warnings)
    assert ("Nightly" in reports.texts[0]) == FORMATS[name].has_title != is_warned_of


@pytest.mark.parametrize("name", FORMATS)
def test_the_command_gives_the_same_by_flag_and_by_suffix(name, tmp_path):
    state = tmp_path / "a.tally"
    labels(PRED).save(state)
    expected = render(labels(PRED).result(), name, default_title="a.tally") + "\n"
    assert call("merge", state, "--format", name)[0] == expected
    for suffix in FORMATS[name].suffixes:
        assert format_for_suffix(suffix.upper()) is FORMATS[name], f"Two formats have the suffix {suffix}."
        call("merge", state, "--output", tmp_path / f"report{suffix}")
        assert (tmp_path / f"report{suffix}").read_text(encoding="utf-8") == expected


def test_a_text_report_imports_no_other_format_and_nothing_of_the_command():
    code = (
        "import sys, classtally as ct; from classtally._reports import formats, report;"
        "report.make_reports(ct.Result.from_counts([1], [1], [1]), [formats.FORMATS['text']], report.ReportOptions());"
        "print(*sys.modules)"
    )
    unwanted = r"classtally\._(cli|logs|reports\.(html|markdown|junit|spreadsheet|figures|changes))"
    assert not re.search(unwanted, run_python(code))
