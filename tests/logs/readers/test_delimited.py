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
