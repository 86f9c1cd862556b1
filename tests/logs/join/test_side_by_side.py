"""Files that are read row for row."""

import numpy as np
import pytest

import classtally as ct
from tests.support import table


@pytest.mark.parametrize("lines", ["1,a\n2,b\n3,a\n", "1\ta\n2\tb\n", "The O\nAda B-PER\nran O\nfar O\n"])
def test_label_files_with_more_than_a_label_on_a_line(write, lines):
    with pytest.warns(UserWarning, match="spans=True.*on="):
        ct.score_files(true_file=write(lines, "t.txt"), pred_file=write(lines, "p.txt"))


@pytest.mark.parametrize("options", [{}, {"skip_bad": True}, {"unanswered": "skip", "skip_unlabelled": True}])
def test_label_files_whose_sentences_differ(write, options):
    with pytest.raises(ct.ClasstallyError, match="out of step"):
        ct.score_files(true_file=write("B\nO\nB\n\nO\nO\n", "t"), pred_file=write("B\nO\n\nO\nO\nO\n", "p"), **options)


def test_files_of_one_label_a_line(write, tmp_path):
    gold = write("\ufeff1\r\n2\r\n2\r\n\r\n", "gold.txt")
    np.save(tmp_path / "pred.npy", np.array([[1], [1], [2]], ">u2"))
    np.savetxt(tmp_path / "pred.txt", [1, 1, 2])
    expected = {1: (1, 1, 0), 2: (1, 0, 1)}
    for pred in ("pred.npy", "pred.txt"):
        assert table(ct.score_files(true_file=gold, pred_file=tmp_path / pred).result()) == expected
    sentences = write("label\n1\n\n2\n2", "a.txt"), write("pred\n1\n\n1\n2\n", "b.txt")
    assert table(ct.score_files(true_file=sentences[0], pred_file=sentences[1]).result()) == expected
    for content, message in [
        ("1\n2\n", "gold.txt has 3, .*short.txt has 2"),
        ("1\n\n2\n", "short.txt, line 2: .*missing"),
    ]:
        with pytest.raises(ct.ClasstallyError, match=message):
            ct.score_files(true_file=gold, pred_file=write(content, "short.txt"))
