import re
from html import unescape
from html.parser import HTMLParser

import numpy as np
import pytest

import classtally as ct
from classtally._reports import html
from classtally._reports.figures import page_data
from classtally._reports.focus import Asked, Focus
from classtally._reports.html_changes import render_comparison_html, render_diff_html
from tests.support import predictions, result

MARKUP = ["<script>document.title='ran'</script>", '"><img src="x.png">&amp;', "$x^2$ 猫"]


def gates(name):
    """As the command lists them, with the failed one first."""
    return [
        {"gate": f"f1[{name}]>0.9", "value": 0.5, "holds": False, "reason": f"{name} is 0.5", "slice": {name: name}},
        {"gate": "n>=10", "value": 900, "holds": True, "reason": "", "scope": " in every slice"},
    ]


def page(r, *, exclude=None, intervals=False, title="Report", gates=()):
    summary = r.to_dict(exclude=exclude, intervals=intervals) | {"gates": list(gates)}
    return html.render_html(summary, page_data(r._tables, Focus([r._tables], exclude or (), Asked())), title=title)


def full_result(names, rows=900):
    """With every table, and with the first names as slice keys and column names too."""
    rng = np.random.default_rng(0)
    true = rng.integers(0, len(names), rows)
    logits = rng.normal(size=(rows, len(names)))
    logits[np.arange(rows), true] += 1 + np.log(len(names)) * rng.random(len(names))[true]
    hours = [f"2026-01-01T{hour:02}:00:00Z" for hour in range(4)]
    groups = {names[0]: rng.choice(names[:3], rows), names[1]: rng.choice(hours, rows)}
    accumulator = ct.Accumulator(dict(enumerate(names)), confusion=True, bins=20)
    return accumulator.update_logits(true, logits, groups=groups).result()


def comparison_page(names):
    (true, a), (_, b) = predictions(600, len(names), right=0.6), predictions(600, len(names), right=0.9)
    true, a, b = (np.array(names)[codes] for codes in (true, a, b))
    found = ct.Comparison().update(true, a, b, groups={names[0]: true}).result()
    summary = found.to_dict()
    summary["source"]["columns"]["pred"] = names[:2]
    return render_comparison_html(summary, title=names[0]), found


def diff_of(names):
    """Sliced by a column of the first name, whose keys are the names."""
    sides = [np.array(names)[np.array(predictions(900, len(names), right=right))] for right in (0.9, 0.6)]
    return ct.diff(*(ct.Accumulator(confusion=True).update(*side, groups={names[0]: side[0]}) for side in sides))


def diff_page(names):
    return render_diff_html(diff_of(names).to_dict() | {"gates": gates(names[0])}, title=names[0])


def sections(text):
    return dict(re.findall(r'<section id="(\w+)">(.*?)</section>', text, re.DOTALL))


def rows_of(text):
    """The cells of the first table's body."""
    rows = re.findall(r"<tr>(.*?)</tr>", text.split("<tbody>")[1].split("</tbody>")[0])
    return [
        [unescape(re.sub("<.*?>", "", cell)) for cell in re.findall(r"<t[hd].*?>(.*?)</t[hd]>", row)] for row in rows
    ]


def tags_of(text):
    parser, tags = HTMLParser(), []
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(text)
    return tags


def test_page_holds_every_part_with_the_results_figures():
    r = full_result(["a", "b", "c"])
    text = page(r, intervals=True)
    parts = sections(text)
    assert list(parts) == ["classes", "averages", "confusion", "slices", "time", "curves"]
    assert "{:.4f} <small>[{:.4f}, {:.4f}]".format(*r.interval("macro_f1")) in text.split("<section")[0]
    assert rows_of(parts["classes"])[1][3] == "{:.4f} [{:.4f}, {:.4f}]".format(*r.interval("f1", label=1))
    assert [[int(cell) for cell in row[1:]] for row in rows_of(parts["confusion"])] == r.confusion().tolist()
    assert "True label" in parts["confusion"]
    assert "Predicted label" in parts["confusion"]
    assert 'class="band' in parts["time"]
    assert f"AUC {r.roc_auc(None)[2]:.4f}" in parts["curves"]


def test_page_without_intervals_shows_none():
    body = page(full_result(["a", "b", "c"])).split("<body>")[1].split("<script>")[0]
    assert "Macro F1" in body
    assert not re.search(r'\[\d|interval|class="band|<i style', body)


@pytest.mark.parametrize("kind", ["report", "comparison", "diff", "notebook"])
def test_names_stay_text_and_nothing_is_linked(kind):
    r = full_result(MARKUP)
    text = {
        "report": lambda: page(r, exclude=[0], intervals=True, title=MARKUP[0], gates=gates(MARKUP[0])),
        "diff": lambda: diff_page(MARKUP),
        "comparison": lambda: comparison_page(MARKUP)[0],
        "notebook": r._repr_html_,
    }[kind]()
    tags = tags_of(text)
    assert [tag for tag, _ in tags if tag in ("script", "img")] == ([] if kind == "notebook" else ["script"])
    assert {value for _, found in tags for name, value in found.items() if name in ("src", "href")} <= {"data:,"}
    assert not re.search(r"url\(|@import|https?:", text)
    assert all(name in unescape(text) for name in MARKUP)


def test_page_is_ascii_with_control_characters_spelled_out():
    text = page(result(["猫", "a\u202eb\n"], ["猫", "猫"]))
    assert text.isascii()
    assert [row[0] for row in rows_of(text)] == [r"a\u202eb\n", "猫"]


def test_slices_come_by_each_column_first_and_time_runs_in_order():
    groups = {"region": ["eu", "eu", "us", "us"], "time": ["2026-01-01", "2026-01-02"] * 2}
    spans, periods = sections(page(result([0] * 4, [0, 0, 0, 1], groups=groups)))["slices"].split("<details>")
    assert [row[:4] for row in rows_of(spans)] == [["us", "0.3333", "0.5000", "2"], ["eu", "1.0000", "1.0000", "2"]]
    assert [row[0] for row in rows_of(spans.split("By time, in time order")[1])] == groups["time"][:2]
    assert [tuple(row[:2]) for row in rows_of(periods)] == list(zip(*groups.values(), strict=True))


def test_each_slice_has_a_line_over_time():
    groups = {"region": ["eu", "eu", "us", "us"], "time": ["2026-01-01", "2026-01-02"] * 2}
    chart = sections(page(result([0] * 4, [0, 0, 0, 1], groups=groups)))["time"].split("Macro F1 by region")[-1]
    lines = re.findall(r'points="([^"]*)"><title>(\w+)', chart)
    assert lines == [("0,0 1000,0", "eu"), ("0,0 1000,1000", "us")]


def test_a_failed_gate_stands_first_and_gates_that_hold_do_not():
    r, (failed, held) = result([0, 1], [0, 0]), gates("a")
    failing, passing = (unescape(page(r, gates=each)) for each in ([failed, held], [held]))
    assert failing.index("f1[a]>0.9 in the slice a") < failing.index("n>=10 in every slice") < failing.index("2 rows")
    assert passing.index("2 rows") < passing.index("Gates: all hold")


def test_diff_page_gives_the_change_and_each_slices_part():
    found, parts = diff_of(["a", "b", "c"]), sections(diff_page(["a", "b", "c"]))
    assert list(parts)[:3] == ["gates", "contributions", "metrics"]
    assert rows_of(parts["metrics"])[0][3] == "{:+.4f} [{:+.4f}, {:+.4f}]".format(*found.difference("accuracy"))
    bars = re.findall(r'<span>(\w)</span>.*?"rate (.*?)".*?"mix (.*?)"', parts["contributions"])
    assert bars == [(key, f"{rate:+z.4f}", f"{mix:+z.4f}") for key, mix, rate in found.explain("macro_f1")]


def test_diff_over_time_draws_both_sides_on_one_timeline():
    sides = (
        ct.Accumulator().update([1] * 4, pred, groups={"day": [f"2026-01-0{day + row // 2}" for row in range(4)]})
        for day, pred in ((1, [1, 1, 1, 1]), (3, [1, 0, 0, 0]))
    )
    chart = sections(ct.diff(*sides).report("html", metrics="recall[1]"))["time"]
    assert re.findall(r'"line (c\d)" points="(.*?)"', chart) == [("c0", "0,0 333.3,0"), ("c1", "666.7,500 1000,1000")]


def test_slices_beyond_the_charts_room_share_a_bar():
    assert "(8 more)" in sections(diff_page([f"class {number}" for number in range(20)]))["contributions"]


@pytest.mark.parametrize("after", [[], [0, 0]])
@pytest.mark.filterwarnings("ignore:One side is sliced")
def test_diff_page_of_next_to_nothing_has_no_stray_values(after):
    sides = (ct.Accumulator(confusion=True).update(rows, rows, groups=rows) for rows in ([0, 0], after))
    assert not re.search(r"\b(nan|inf|None)\b", render_diff_html(ct.diff(*sides).to_dict(), title=""))


@pytest.mark.parametrize(("rows", "is_doubted"), [(150, True), (3000, False)])
def test_intervals_on_small_slices_come_with_a_caveat(rows, is_doubted):
    text = page(full_result(["a", "b", "c"], rows), intervals=True)
    assert ("too narrow" in text.split("<section")[0]) == ("too narrow" in sections(text)["time"]) == is_doubted


def test_excluded_class_is_marked_and_leaves_the_figures():
    r = full_result(["a", "b", "c"])
    figures = page_data(r._tables, Focus([r._tables], [0], Asked()))
    assert rows_of(page(r, exclude=[0]))[0][0] == "a (excluded)"
    assert figures["time"][0]["overall"] == r.f1("macro", exclude=[0])
    assert [line["name"] for line in figures["curves"][0]["lines"]] == ["b", "c"]


def test_warnings_and_dropped_rows_are_shown():
    text = page(result(["cat", "Cat", "pad"], ["cat", "cat", "cat"], ignore="pad"))
    assert "Labels differ only in case" in text
    assert "not counted: 1 row ignored" in text


def multilabel():
    true, scores = [[1, 0], [1, 1], [0, 0]], [[0.9, 0.2], [0.4, 0.8], [0.1, 0.3]]
    days = ["2026-01-01", "2026-01-02", None]
    return ct.Accumulator(2, multilabel=True, bins=True).update_proba(true, scores, groups=days).result()


@pytest.mark.parametrize(
    ("make", "options", "parts"),
    [
        (lambda: result([0, 1], [0, 0]), {}, []),
        (
            lambda: result([0], [0], confusion=True, groups=["2026-01-01"]),
            {"intervals": True},
            ["confusion", "slices", "time"],
        ),
        (lambda: result([0], [0], groups=["2026-01-01"]), {"exclude": [0]}, ["slices", "time"]),
        (lambda: result([0, 1], [0, 0], sample_weight=[0.5, 2], confusion=True), {}, ["confusion"]),
        (lambda: ct.Accumulator(bins=True).update_proba([1, 1], [0.2, 0.9]).result(), {}, ["curves"]),
        (multilabel, {"intervals": True}, ["slices", "time", "curves"]),
        (multilabel, {"exclude": [0]}, ["slices", "time", "curves"]),
        (lambda: ct.Result.from_counts([1, 2], [3, 4], [5, 6]), {}, []),
        (lambda: ct.Result.from_counts([1, 2], [3, 4], [5, 6], [7, 8]), {"intervals": True}, []),
    ],
)
def test_page_has_the_parts_that_the_state_can_give(make, options, parts):
    text = page(make(), **options)
    assert list(sections(text)) == ["classes", "averages", *parts]
    assert not re.search(r"\b(nan|inf|None)\b", text)


def test_exact_curves_are_thinned_and_draw_no_note_on_bins():
    rng = np.random.default_rng(0)
    true = rng.random(50_000) < 0.1
    text = ct.Accumulator(2, bins="exact").update_logits(true, rng.normal(2.0 * true)).result().report("html")
    assert 300 < sections(text)["curves"].count(",") < 5000
    assert "share a bin" not in text


def test_pages_without_rows_say_so():
    report = page(ct.Accumulator(3, confusion=True, bins=True).result(), intervals=True)
    comparison = render_comparison_html(ct.Comparison().result().to_dict(), title="")
    for text in (report, comparison):
        assert "No rows were counted" in text
        assert not sections(text)


def test_too_many_classes_keep_the_worst(monkeypatch):
    monkeypatch.setattr(html, "MAX_TABLE_ROWS", 70)
    r = result(*predictions(2000, 100))
    classes = sections(page(r))["classes"]
    assert "The 70 worst of 100 classes" in classes
    assert [row[3] for row in rows_of(classes)] == [f"{value:.4f}" for value in np.sort(r.f1(None))[:70]]


def test_comparison_page_gives_the_paired_differences():
    text, found = comparison_page(["old", "new", "other"])
    parts = sections(text)
    assert "Only old is right on" in text
    assert rows_of(parts["metrics"])[0][3] == "{:+.4f} [{:+.4f}, {:+.4f}]".format(*found.difference("accuracy"))
    assert "McNemar" in parts["metrics"]
    assert rows_of(parts["classes"])[-1][0] == found.gains(1)[0].label
    assert "Macro F1 by slice" in text


def test_weighted_comparison_has_no_intervals():
    found = ct.Comparison().update([0, 1], [0, 0], [0, 1], sample_weight=[1.5, 0.5]).result()
    text = render_comparison_html(found.to_dict(), title="")
    assert rows_of(text)[0][:5] == ["accuracy", "0.7500", "1.0000", "+0.2500", "n/a"]


def test_notebook_shows_a_short_table():
    assert rows_of(result(["a", "a", "b"], ["a", "b", "b"])._repr_html_())[0][:4] == ["a", "1.0000", "0.5000", "0.6667"]
    assert "The 20 worst of 1,000 classes" in result(*predictions(20_000, 1000))._repr_html_()
