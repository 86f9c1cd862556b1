"""`classtally find`, and its reports."""

import json
import pickle
import pickletools
import shlex

import pytest

import classtally as ct
from tests.cli.running import call, refusal, report
from tests.logs.find.logs import log

HOSTILE = "<script>alert(1)</script> *a* $(b) it's \x1b[31m"


@pytest.fixture
def path(rng, tmp_path):
    frame = log(rng, 2000, lambda frame: (frame.lang == "de") & (frame.length >= 100), 0.9, text=HOSTILE)
    frame.replace({"de": HOSTILE, "refund": "<b>"}).to_csv(tmp_path / "log.csv", index=False)
    return tmp_path / "log.csv"


def test_the_command_reports_what_python_does(path):
    found = ct.find_slices(path, metric="macro_f1", examples=2, show="text")
    flags = [path, "--metric", "macro_f1", "--examples", 2, "--show", "text"]
    assert report("find", *flags) == found.to_dict() == json.loads(found.report("json"))
    assert call("find", *flags) == (f"{found}\n", "")
    assert call("find", *flags, "--format", "markdown", "--title", "T")[0] == f"{found.report('markdown', title='T')}\n"
    assert {"metric", "value", "n", "findings"} <= found.to_dict().keys()


def test_a_finding_reads_as_a_sentence_with_flags_for_score(rng, tmp_path):
    frame = log(rng, 2000, lambda frame: (frame.lang == "de") & (frame.length >= 100), 0.9)
    frame.replace({"de": "it's de"}).to_csv(tmp_path / "log.csv", index=False)
    (finding,) = ct.find_slices(tmp_path)
    sentence, flags = call("find", tmp_path)[0].split("\n\n")[1].splitlines()
    true, predicted, count = finding.confusion.values()
    assert sentence == (
        f"1. Where lang is it's de and length is 100 or more, accuracy is {finding.value:.4f} on {finding.n} rows. "
        f"Their classes would lead one to expect {finding.expected:.4f} (p <0.0001). "
        f"The commonest confusion is {true} taken for {predicted}, in {count} rows."
    )
    assert report("score", tmp_path, *shlex.split(flags))["n"] == finding.n


def test_the_users_text_stays_text(path, tmp_path):
    outputs = [part for name in ("r.html", "r.md", "r.txt") for part in ("--output", tmp_path / name)]
    call("find", path, "--examples", 3, "--show", "text", *outputs)
    page, markdown, text = ((tmp_path / name).read_text() for name in ("r.html", "r.md", "r.txt"))
    notebook = ct.find_slices(path, examples=3, show="text")._repr_html_()
    assert "\x1b" not in page + markdown + text + notebook
    for html in (page, notebook):
        assert "<script>alert" not in html
        assert "<b>" not in html
        assert html.count("&lt;script&gt;alert") >= 5
    assert "<script>" not in markdown
    assert "*a*" not in markdown
    assert page.count('<div class="bars"') == 1
    assert "<title>log.csv</title>" in page


@pytest.mark.parametrize("flags", [[], ["--by", "lang"], ["--examples", "1"]])
def test_a_pipe_gives_the_findings_of_its_file(path, flags):
    piped = report("find", "-", *flags, stdin=path.read_bytes())
    assert piped["findings"]
    assert json.dumps(piped) == json.dumps(report("find", path, *flags)).replace(str(path), "standard input")


def test_a_baseline_on_the_command_line(path, rng, tmp_path):
    log(rng, 2000).replace({"de": HOSTILE, "refund": "<b>"}).to_parquet(tmp_path / "before.parquet")
    summary = report("find", path, "--baseline", tmp_path / "before.parquet")
    assert (summary["baseline"]["n"], len(summary["findings"])) == (2000, 1)


def test_messages_name_flags(path, tmp_path):
    assert "Pass --examples 5 too" in refusal("find", path, "--show", "text")
    assert "--top is 0" in refusal("find", path, "--top", 0)
    assert "find writes text, json, markdown, html" in refusal("find", path, "--output", tmp_path / "r.xml")
    assert "also reads" in refusal("find", path, "--output", path, "--format", "text")
    assert "--title is not used" in call("find", path, "--title", "T", "--format", "json")[1]
    assert "exclude is not used" in call("find", path, "--exclude", "billing")[1]


def test_findings_pickle_under_public_names(path):
    found = ct.find_slices(path, examples=1)
    data = pickle.dumps((found, found[0]))
    assert not [text for _, text, _ in pickletools.genops(data) if str(text).startswith("classtally.")]
    again, first = pickle.loads(data)
    assert (str(again), first) == (str(found), found[0])
    with pytest.raises(ct.ClasstallyError, match="format is 'csv'"):
        found.report("csv")
