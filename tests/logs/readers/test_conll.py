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


def sides(write, true, pred):
    return {"true_file": write(true, "gold.txt"), "pred_file": write(pred, "system.txt")}


@pytest.mark.parametrize("separator", [",", "\t", " "])
@pytest.mark.parametrize("names", [{}, {"true": "label", "pred": "pred"}])
def test_empty_lines_end_sentences_under_a_header(write, separator, names, any_chunk_size):
    text = "token label pred\nNew B-LOC B-LOC\nYork I-LOC O\n\nRome I-LOC I-LOC\n".replace(" ", separator)
    assert table(ct.score_files(write(text), spans=True, **names).result()) == {"LOC": (1, 1, 1)}


def test_a_quoted_token_under_a_header(write):
    text = 'token,label,pred\n",",O,O\nNew,B-LOC,B-LOC\nYork,I-LOC,O\n,,\n",O,O\nRome,B-LOC,B-LOC\n'
    assert table(ct.score_files(write(text), spans=True).result()) == {"LOC": (1, 1, 1)}


@pytest.mark.parametrize("extra", ["# id x1\n", "# text = a b c\n", "-DOCSTART- -X-\n", "-DOCSTART- -X- -X- O\n\n"])
@pytest.mark.parametrize("is_on_both_sides", [False, True])
def test_comments_and_markers_are_passed_over(write, extra, is_on_both_sides):
    sentences = ["Ada NNP B-PER\nKing NNP I-PER\n\n", "#rome NN B-LOC\n# SYM O\n\n"]
    marked = "".join(extra + sentence for sentence in sentences)
    r = ct.score_files(**sides(write, marked, marked if is_on_both_sides else "".join(sentences)), spans=True).result()
    assert (r.n, table(r)) == (4, {"LOC": (1, 0, 0), "PER": (1, 0, 0)})


@pytest.mark.parametrize("options", [{}, {"input_format": "lines"}])
@pytest.mark.parametrize("separator", [" ", "\t", ","])
def test_a_sentence_a_line(write, options, separator):
    texts = "O B-PER I-PER O B-LOC\nO B-ORG O O O\n", "O B-PER O O B-LOC\nO O O O O\n"
    files = sides(write, *(text.replace(" ", separator) for text in texts))
    assert ct.score_files(**files, spans=True, **options).result().f1("micro") == pytest.approx(2 / 5)


def test_two_sentences_on_a_line_are_a_table(write):
    path = write("O B-PER I-PER O B-LOC\tO B-PER O O B-LOC\nO B-ORG O O O\tO O O O O\n")
    with pytest.raises(ct.ClasstallyError, match="no_header=True"):
        ct.score_files(path, spans=True)
    assert ct.score_files(path, spans=True, no_header=True).result().f1("micro") == pytest.approx(2 / 5)


def test_conllu(write):
    words = [("1-2", "du", "_"), ("1", "de", "ADP"), ("2", "le", "DET"), ("2.1", "x", "X"), ("3", "10 000", "NUM")]
    lines = "".join(f"{number}\t{form}\t_\t{tag}\t_\t_\t_\t_\t_\t_\n" for number, form, tag in words)
    gold = f"# sent_id = 1\n# text = du 10 000\n{lines}\n"
    files = sides(write, gold, gold.replace("DET", "ADP"))
    r = ct.score_files(**files, no_header=True, true="4", pred="4").result()
    assert table(r) == {"ADP": (1, 1, 0), "DET": (0, 0, 1), "NUM": (1, 0, 0)}
    with pytest.warns(UserWarning, match="CoNLL-U.*no_header=True, true=.?4.?, pred=.?4"):
        ct.score_files(**files)


def test_sentences_of_one_side_in_a_log_are_warned_of(write):
    with pytest.warns(UserWarning, match="start with tags.*true_file="):
        ct.score_files(write("O B-PER I-PER O B-LOC\nO B-ORG O O O\n"), spans=True)
