"""Tables with a token a row."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import classtally as ct
from tests.cli.running import refusal, report
from tests.support import table

TOKENS = "sentence_id,label,pred\n1,B-LOC,B-LOC\n1,I-LOC,O\n2,B-LOC,B-LOC\n"
COLUMNS = {"sentence_id": [1, 1, 2], "label": ["B-LOC", "I-LOC", "B-LOC"], "pred": ["B-LOC", "O", "B-LOC"]}
EXPECTED = {"LOC": (1, 1, 1)}


def entities(*paths, **options):
    return table(ct.score_files(*paths, spans=True, sentence="sentence_id", **options).result())


def test_tokens_without_their_sentences_draw_advice_that_works(write, any_chunk_size):
    with pytest.warns(UserWarning, match="sentence="):
        ct.score_files(write(TOKENS), spans=True)
    assert entities(write(TOKENS)) == EXPECTED


def test_every_format(nested, any_chunk_size):
    assert entities(nested(pa.table(COLUMNS).to_pylist())) == EXPECTED


def test_a_sentence_goes_on_in_the_next_row_group(tmp_path):
    pq.write_table(pa.table(COLUMNS), tmp_path / "log.parquet", row_group_size=1)
    assert entities(tmp_path / "log.parquet") == EXPECTED
    for _ in range(2):
        assert entities(tmp_path / "log.parquet", update=tmp_path / "s.tally") == EXPECTED


def test_a_sentence_that_is_named_on_its_first_token(write):
    assert entities(write(TOKENS.replace("1,I-LOC", ",I-LOC"))) == EXPECTED


def test_a_sentence_that_two_files_share_is_warned_of(write):
    files = [write(TOKENS, "a.csv"), write("sentence_id,label,pred\n2,O,O\n", "b.csv")]
    with pytest.warns(UserWarning, match="b.csv starts with it"):
        entities(files)


def test_the_truth_in_another_file(write, any_chunk_size):
    truth = write(TOKENS, "truth.csv")
    assert entities(true_file=truth, pred_file=write("pred\nB-LOC\nO\nB-LOC\n")) == EXPECTED
    shuffled = write("sentence_id,pred\n2,B-LOC\n1,B-LOC\n1,O\n")
    assert entities(shuffled, true_file=truth, on="sentence_id") == EXPECTED


def test_two_models(write):
    flags = "--spans", "--sentence=sentence_id", "--pred=pred", "--pred=other"
    path = write("sentence_id,label,pred,other\n1,B-LOC,B-LOC,B-LOC\n1,I-LOC,O,I-LOC\n2,B-LOC,B-LOC,B-LOC\n")
    assert report("compare", path, *flags)["a"]["metrics"]["micro_f1"] == 0.5


def test_where_chooses_tokens_and_other_columns_hold_for_a_sentence(write):
    path = write("sentence_id,model,label,pred\n1,a,B-X,B-X\n1,b,B-X,O\n1,a,I-X,I-X\n1,b,I-X,O\n")
    assert entities(path, where="model=a") == {"X": (1, 0, 0)}
    with pytest.raises(ct.ClasstallyError, match="line 2: 'model' is both 'a' and 'b'"):
        entities(path, by="model")


def test_what_can_not_be_exact_is_refused(write, tmp_path):
    with pytest.raises(ct.ClasstallyError, match="skipping a token"):
        entities(write(f"{TOKENS}broken\n"), skip_bad=True)
    with pytest.raises(ct.ClasstallyError, match="may still go on"):
        entities(write(TOKENS), update=tmp_path / "s.tally")
    assert "may still go on" in refusal("watch", write(TOKENS), "--spans", "--sentence=sentence_id")
