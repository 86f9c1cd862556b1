"""`score_files` advises in keywords, and the command in flags."""

import pytest

import classtally as ct
from classtally._logs.options import LogOptions
from classtally._logs.score import respeller
from classtally._support.errors import quote
from tests.cli.running import call, refusal

CUT = quote("a --by b " * 20)


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Pass --score too.", "Pass score= too."),
        ("Pass --time and --every too.", "Pass time= and every= too."),
        ("as in --time timestamp --every 1h.", "as in time='timestamp', every='1h'."),
        ("(with no header: --no-header --on 1)", "(with no header: no_header=True, on='1')"),
        ("To drop padding, pass --ignore=-100", "To drop padding, pass ignore=-100"),
        ("with --map, as in --map cat=0", "with map=, as in map='cat=0'"),
        ("It doesn't fit --time-format '%d', so it can't.", "It doesn't fit time_format='%d', so it can't."),
        ("--where is 'a --by b'. Pass --skip-bad.", "where is 'a --by b'. Pass skip_bad=True."),
        (f"It is {CUT}, so pass --by, such as 'a'.", f"It is {CUT}, so pass by=, such as 'a'."),
        ("or raise max_bytes (--max-bytes).", "or raise max_bytes."),
        ("a --by b.csv and --by.csv: --other", "a --by b.csv and --by.csv: --other"),
    ],
)
def test_flags_become_keywords_and_the_users_text_stays(message, expected):
    assert respeller(LogOptions("a --by b.csv"), []).text(message) == expected


def test_each_caller_gets_its_own_terms(write):
    path = write("label,pred\na,a\nb,\n", "run --skip-bad 1.csv")
    with pytest.raises(ct.ClasstallyError, match=r"run --skip-bad 1\.csv.*unanswered='miss'.*skip_bad=True"):
        ct.score_files(path)
    assert ct.score_files(path, unanswered="miss").result().accuracy() == 1 / 2
    assert "--unanswered miss" in refusal("score", path)


@pytest.mark.parametrize(
    ("rows", "advice", "flag", "keywords"),
    [
        ("Cat,cat\ndog,dog", "ignore_case=True", "--ignore-case", {"ignore_case": True}),
        ("1,1\n0,0\nNA,1", "map={'NA': ''}", "--map NA=", {"map": {"NA": ""}, "skip_unlabelled": True}),
        ("yes,1\nno,0", "map=", "--map", {"map": {"yes": 1, "no": 0}}),
        ("0,0\n255,1", "mask > 0", "--map 255=1", {"map": "255=1"}),
    ],
)
def test_a_reports_advice_is_in_the_callers_terms_and_leads_to_the_right_number(write, rows, advice, flag, keywords):
    path = write(f"label,pred\n{rows}\n")
    (warning,) = ct.score_files(path).result().to_dict()["warnings"]
    assert advice in warning
    assert "--" not in warning
    assert flag in call("score", path)[1]
    assert ct.score_files(path, **keywords).result().accuracy() == 1
