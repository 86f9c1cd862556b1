"""The options that say how a growing log is written."""

from dataclasses import replace

import pytest

import classtally as ct
from classtally._api.one_state import state_of


def test_a_state_that_does_not_record_them_carries_on_and_merges_quietly(write, tmp_path):
    path = write("label,pred\na,a\n")
    state = tmp_path / "s.tally"
    old = ct.score_files(path, update=state, encoding="cp1252")
    state_of(old).origin = replace(state_of(old).origin, layout=None)  # as 0.2 saved it
    old.save(state)
    write("label,pred\na,a\nb,a\n")
    assert ct.score_files(path, update=state, encoding="cp1252").result().n == 2
    assert ct.score_files(path, update=state, encoding="windows-1252").result().n == 2
    with pytest.raises(ct.ClasstallyError, match="encoding='cp1252'"):
        ct.score_files(path, update=state)
    other = ct.score_files(write("label,pred\nb,b\n", "other.csv"), update=tmp_path / "t.tally", no_quotes=True)
    assert (old + other).result().n == 2
