"""CoNLL."""

import pytest

import classtally as ct
from tests.support import table

GOLD = "-DOCSTART- O\n\nAda B-PER\nKing I-PER\n\nin O\nRome B-LOC\n"


def test_conll_in_one_file_or_two(write, any_chunk_size):
    expected = {"LOC": (1, 0, 0), "PER": (0, 1, 1)}
    both = write('Ada NNP B-PER B-PER\nKing NNP I-PER O\n\n\n" . O O\nRome NNP B-LOC I-LOC', "both.txt")
    assert table(ct.score_files(both, spans=True).result()) == expected
    sides = {
        "true_file": write(GOLD, "gold"),
        "pred_file": write(GOLD.replace("I-PER", "O").replace(" ", "\t"), "pred"),
    }
    assert table(ct.score_files(**sides, spans=True).result()) == expected
    with pytest.warns(UserWarning, match="several fields on a line.*spans=True"):
        ct.score_files(**sides)


def test_conll_files_of_other_tokens_or_sentences(write):
    gold = write(GOLD, "gold")
    with pytest.warns(UserWarning, match="pred, line 6: The token is 'at'"):
        ct.score_files(true_file=gold, pred_file=write(GOLD.replace("\nin", "\nat"), "pred"), spans=True)
    for other in (GOLD.replace("King I-PER\n\n", "\nKing I-PER\n"), GOLD + "\nmore O\n"):
        with pytest.raises(ct.ClasstallyError, match="entence"):
            ct.score_files(true_file=gold, pred_file=write(other, "pred"), spans=True, skip_bad=True)
