"""Which columns are the wanted ones."""

import pytest

import classtally as ct
from tests.support import table


def test_a_column_that_older_files_lack(write, tmp_path):
    write("true,pred\na,a\n", "logs/1.csv")
    write("true,pred,region\na,b,eu\n", "logs/2.csv")
    with pytest.warns(UserWarning, match=r"1.csv has no column 'region'"):
        r = ct.score_files(tmp_path / "logs", by="region").result()
    assert {key: part.accuracy() for key, part in r.groups.items()} == {None: 1, "eu": 0}
    with pytest.raises(ct.ClasstallyError, match="No column fits 'regoin'"):
        ct.score_files(tmp_path / "logs", by="regoin")


def test_a_guessed_column_holds_for_the_whole_run(write, tmp_path):
    write("label,pred\na,a\n", "y=2026/1.csv")
    assert ct.score_files(tmp_path).result().to_dict()["source"]["columns"] == {"true": "label", "pred": "pred"}
    write("target,pred\na,a\n", "y=2026/2.csv")
    with pytest.raises(ct.ClasstallyError, match="an earlier file has in 'label'"):
        ct.score_files(tmp_path)
    with pytest.raises(ct.ClasstallyError, match="No column fits the true labels"):
        ct.score_files(write("id,pred\n1,a\n", "y=2026/3.csv"))


def test_an_item_of_a_list(nested):
    tops = [[{"label": "a"}, {"label": "b"}], [{"label": "a"}], []]
    path = nested([{"y": true, "top": top} for true, top in zip("abb", tops, strict=True)])
    assert table(ct.score_files(path, pred="top[0].label", unanswered="miss").result()) == {
        "a": (1, 1, 0),
        "b": (0, 0, 2),
    }
    assert table(ct.score_files(path, pred="top[1].label", unanswered="skip").result()) == {
        "a": (0, 0, 1),
        "b": (0, 1, 0),
    }
    with pytest.raises(ct.ClasstallyError, match=r"a\[0\]"):
        ct.score_files(path, pred="top")
