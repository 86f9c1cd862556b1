"""Columns that are parsed for their roles."""

import pytest

import classtally as ct
from classtally._logs.pipeline import fields
from tests.cli.running import report


def test_an_overlong_answer_is_a_miss(write):
    path = write(f"label,pred\na,a\na,{'x' * 5000}\n")
    with pytest.raises(ct.ClasstallyError, match=r"unanswered='miss'\.$"):
        ct.score_files(path)
    assert report("score", path, "--unanswered=miss")["metrics"]["accuracy"] == 0.5
    assert report("score", path, "--unanswered=miss", "--multilabel")["n"] == 2


@pytest.mark.parametrize("zone", ["Z", ""])
def test_blanks_and_nanoseconds_are_read_at_once(write, monkeypatch, zone):
    rows = "".join(f"1,1,2026-01-01T00:59:59.{number:09}{zone},{number},0.9\n" for number in range(3000))
    path = write(f"label,pred,at,ms,p\n1,1,,,\n{rows},,,,\n")
    of_used = fields.ParsedValues.of_used

    def of_few(self, column):
        assert len(column.codes) < 10
        return of_used(self, column)

    monkeypatch.setattr(fields.ParsedValues, "of_used", of_few)
    groups = ct.score_files(path, time="at", every="1h").result().groups
    assert {key: part.n for key, part in groups.items()} == {"2026-01-01T00:00:00Z": 3000, None: 1}
    found = report("score", path, "--where=ms<100")
    assert (found["n"], found["dropped"]["filtered"]) == (100, 2901)
    assert report("score", path, "--score=p", "--unanswered=skip")["n"] == 3000
    with pytest.raises(ct.ClasstallyError, match=r"line 2: 'p' is .*missing"):
        ct.score_files(path, weight="p")
