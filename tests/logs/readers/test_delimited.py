"""Headers, separators and quotes of CSV and its kin."""

import pytest

import classtally as ct
from tests.support import table


@pytest.mark.parametrize("separator", ["\t", ",", ";", "|", "  "])
def test_a_file_with_no_header(write, separator, any_chunk_size):
    path = write("1 eu a a\n2 us b a\n3 us b b\n".replace(" ", separator))
    assert table(ct.score_files(path, no_header=True).result()) == {"a": (1, 1, 0), "b": (1, 0, 1)}
    r = ct.score_files(path, no_header=True, true="-1", pred="3", where="2=us").result()
    assert table(r) == {"a": (0, 0, 1), "b": (1, 1, 0)}
    with pytest.raises(ct.ClasstallyError, match="no_header=True"):
        ct.score_files(path)


def test_a_stated_delimiter(write):
    path = write("true:pred\na,b:a,b\n")
    with pytest.raises(ct.ClasstallyError, match="delimiter="):
        ct.score_files(path)
    assert table(ct.score_files(path, delimiter=":").result()) == {"a,b": (1, 0, 0)}


def test_a_second_header_in_another_order(write, any_chunk_size):
    with pytest.raises(ct.ClasstallyError, match="line 3: Another header"):
        ct.score_files(write("label,pred\ncat,dog\npred,label\ndog,cat\n"), skip_bad=True)


def test_quotes_that_swallow_rows(write):
    path = write('true,pred,text\ncat,cat,"5 inch\ndog,cat,x\ncat,cat,6 inch"\n')
    with pytest.warns(UserWarning, match="no_quotes=True"):
        ct.score_files(path)
    assert ct.score_files(path, no_quotes=True).result().n == 3


@pytest.mark.parametrize("text", ["0,1\n0,1\n0,1\n1,1\n0,0\n", ",0,1\n0,0,1\n1,0,1\n2,1,1\n3,0,0\n"])
def test_rows_that_spell_a_header_of_numbers_count(write, text):
    r = ct.score_files(write(text), true="0", pred="1").result()
    assert (r.n, r.accuracy()) == (4, 0.5)


def test_a_row_that_is_passed_over_as_a_header_is_reported(write):
    with pytest.warns(UserWarning, match="line 3: 'a,b' repeats the header"):
        assert ct.score_files(write("a,b\na,a\na,b\n"), true="a", pred="b").result().n == 1
    assert ct.score_files(write("label,pred\na,a\na,b\n")).result().n == 2


@pytest.mark.parametrize(
    "text",
    ['"label","pred"\n"1","a","a"\n"2","b","a"\n', "label,pred\na,a,\nb,a,\n", "label,pred,\na,a\nb,a\n"],
    ids=["R", "rows end in a comma", "the header does"],
)
def test_rows_of_another_width_than_the_header(write, text, any_chunk_size):
    assert table(ct.score_files(write(text)).result()) == {"a": (1, 1, 0), "b": (0, 0, 1)}


def test_row_names_in_doubt_are_refused_with_the_cause(write):
    text = "label,pred\nx,a,a\ny,b,a\n"
    with pytest.raises(ct.ClasstallyError, match="add a name"):
        ct.score_files(write(text))
    assert ct.score_files(write(f"name,{text}")).result().accuracy() == 0.5


@pytest.mark.parametrize("is_updated", [False, True])
def test_a_run_that_skips_every_row_fails(write, tmp_path, is_updated):
    state = tmp_path / "s.tally"
    with pytest.raises(ct.ClasstallyError, match="skipped every row"):
        ct.score_files(write("label,pred\nx,a,a\ny,b,a\n"), skip_bad=True, update=state if is_updated else None)
    assert not state.exists()
