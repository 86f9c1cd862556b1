"""The pages in a real browser, opened from a file."""

import shutil

import pytest

import classtally as ct
from classtally._reports.html_changes import render_diff_html
from tests.reports.test_html import MARKUP, comparison_page, diff_page, full_result, gates, page
from tests.support import HANG_TIMEOUT

playwright = pytest.importorskip("playwright.sync_api")

OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-pings"]
PAGES = {
    "three classes": lambda: page(full_result(MARKUP), intervals=True, title=MARKUP[0], gates=gates(MARKUP[0])),
    "long names": lambda: page(
        full_result([letter * 300 for letter in "abcdef"]), intervals=True, title="x" * 300, gates=gates("a" * 300)
    ),
    "1,000 classes": lambda: page(full_result([f"class {number}" for number in range(1000)], 3000)),
    "comparison": lambda: comparison_page(MARKUP)[0],
    "ranking": lambda: ct.Comparison(models=3).update(*[MARKUP] * 4, groups=MARKUP).result().report("html"),
    "diff": lambda: diff_page(MARKUP),
    "diff with long names": lambda: diff_page([letter * 300 for letter in "abcdef"]),
}


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        pytest.skip("chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        launched = driver.chromium.launch(executable_path=path, args=OFFLINE, timeout=HANG_TIMEOUT * 1000)
        yield launched
        launched.close()


@pytest.fixture
def show(browser, tmp_path):
    """Opens a page. Afterwards, it must have asked for nothing but itself, and logged no error."""
    tab, file = browser.new_page(), tmp_path / "report.html"
    tab.set_default_timeout(HANG_TIMEOUT * 1000)
    requests, complaints = [], []
    tab.on("request", lambda request: requests.append(request.url))
    tab.on("console", lambda message: complaints.append(message.text))  # a blocked request or script shows here
    tab.on("pageerror", complaints.append)

    def opened(text, width=1200):
        file.write_text(text)
        tab.set_viewport_size({"width": width, "height": 800})
        tab.goto(file.as_uri())
        return tab

    yield opened
    tab.close()
    assert requests == [file.as_uri()]
    assert not complaints


def class_names(tab):
    return tab.locator("#classes tbody tr:not([hidden]) th").all_text_contents()


def sort_by(tab, column, section="classes"):
    tab.locator(f"#{section} thead button", has_text=column).click()


def test_columns_sort_by_value_both_ways(show):
    r = ct.Result.from_counts([900, 10_000, 20], [1, 5000, 5], [0, 0, 0], labels=[10, -3, 9])
    tab = show(page(r, intervals=True))
    sort_by(tab, "support")
    assert class_names(tab) == ["9", "10", "-3"]
    sort_by(tab, "support")
    assert class_names(tab) == ["-3", "10", "9"]
    sort_by(tab, "class")
    assert class_names(tab) == ["-3", "9", "10"]
    sort_by(tab, "F1")
    sort_by(tab, "F1")
    assert class_names(tab) == ["10", "9", "-3"]
    assert tab.locator("#classes [aria-sort=descending]").all_text_contents() == ["F1"]


def test_missing_values_sort_last_both_ways(show):
    r = ct.Accumulator().update([0, 1, 1], [0, 1, 0], groups=["none", "best", "worst"]).result()
    tab = show(page(r, exclude=[0]))
    for order in (["worst", "best", "none"], ["best", "worst", "none"]):
        sort_by(tab, "macro F1", "slices")
        assert tab.locator("#slices tbody th").all_text_contents() == order


def test_a_thousand_classes_sort_and_filter(show):
    tab = show(PAGES["1,000 classes"]())
    sort_by(tab, "class")
    assert class_names(tab) == [f"class {number}" for number in range(1000)]
    tab.locator("#classes input").fill("Class 99")
    assert class_names(tab) == ["class 99", *(f"class {number}" for number in range(990, 1000))]


@pytest.mark.parametrize("name", ["three classes", "comparison", "diff"])
def test_markup_in_names_stays_text(show, name):
    tab = show(PAGES[name]())
    sort_by(tab, "support")
    assert sorted(class_names(tab)) == sorted(MARKUP)
    assert tab.title() == tab.locator("h1").text_content() == MARKUP[0]
    assert (tab.locator("script").count(), tab.locator("img").count()) == (1, 0)


@pytest.mark.parametrize("name", PAGES)
def test_page_does_not_scroll_sideways_on_a_phone(show, name):
    tab = show(PAGES[name](), width=320)
    tab.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
    assert tab.evaluate("document.documentElement.scrollWidth") <= 320


@pytest.mark.parametrize("width", [320, 1200])
def test_contributions_share_a_scale_and_start_at_zero(show, width):
    groups = {"app": ["ios", "ios", "web", "web"], "model": ["v1"] * 4}
    before, after = (
        ct.Accumulator().update([1] * 4, [1, 0] * 2, counts=counts, groups=groups)
        for counts in ([90, 10, 50, 50], [50, 50, 60, 40])
    )
    tab = show(render_diff_html(ct.diff(before, after).to_dict(), title="Diff"), width)
    by_app, by_model, _ = tab.locator("#contributions figure").all()
    fall, rise = (bar.bounding_box() for bar in by_app.locator(".bars .c1").all())
    assert fall["width"] > 80
    assert fall["x"] + fall["width"] == pytest.approx(rise["x"], abs=1)
    assert rise["width"] == pytest.approx(fall["width"] / 4, abs=1)
    assert by_model.locator(".bars .c1").bounding_box()["width"] == pytest.approx(fall["width"] * 3 / 4, abs=1)


@pytest.mark.parametrize("name", ["three classes", "diff"])
def test_a_failed_gate_shows_on_a_phones_first_screen(show, name):
    box = show(PAGES[name](), width=320).locator("#gates .fail").bounding_box()
    assert 0 < box["y"] < box["y"] + box["height"] < 500


def test_lines_over_time_fill_their_chart_on_a_phone(show):
    chart = show(PAGES["three classes"](), width=320).locator("#time figure").last
    assert sorted(chart.locator(".legend li").all_text_contents()) == sorted(MARKUP)
    boxes = [line.bounding_box() for line in chart.locator(".line").all()]
    assert len(boxes) == 3
    assert all(box["width"] > 150 and box["x"] + box["width"] < 320 for box in boxes)
