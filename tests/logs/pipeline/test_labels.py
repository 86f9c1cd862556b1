"""The options that act on labels, sets of labels and tags."""

import pytest

import classtally as ct
from tests.support import table


def warned(path, **options):
    return " ".join(ct.score_files(path, **options).result().to_dict()["warnings"])


def test_renaming(write):
    path = write("true,pred\n1,True\n0,False\n0,True\n")
    assert "map=" in ct.score_files(path).result().to_dict()["warnings"][0]
    for renames in (["true=1", "False=0"], {True: 1, False: 0}, write('{"true": 1, "false": 0}', "map.json")):
        assert table(ct.score_files(path, map=renames).result()) == {0: (1, 0, 1), 1: (1, 1, 0)}
    swapped = ct.score_files(write("true,pred\n0,0\n1,0\n"), map=["0=1", "1=0"]).result()
    assert table(swapped) == {0: (0, 0, 1), 1: (1, 1, 0)}
    names = write('["cat", "dog"]', "names.json")
    assert ct.score_files(write("true,pred\ncat,0\ndog,1\n"), map=names).result().accuracy() == 1


@pytest.mark.parametrize("missing", ["nan", "NA", "None"])
def test_a_spelled_missing_value_among_integers(write, missing):
    path = write(f"true,pred\n0,0\n1,1\n{missing},1\n")
    assert missing in warned(path)
    assert ct.score_files(path, map=f"{missing}=", skip_unlabelled=True).result().accuracy() == 1


def test_declared_labels_name_the_line(write):
    path, like = write("true,pred\n0,1\n1,5\n"), ct.Accumulator(2, shard="s")
    with pytest.raises(ct.ClasstallyError, match=r"line 3: 'pred' is '5', which is not among the declared"):
        ct.score_files(path, like=like)
    assert ct.score_files(path, like=like, skip_bad=True).shards == {"s"}


def test_the_ignored_label_of_like_is_read_as_the_log_is(write):
    path = write("true,pred\nO,a\na,O\nA,a\n")
    r = ct.score_files(path, like=ct.Accumulator(ignore="O"), ignore_case=True).result()
    assert (r.n, r.labels) == (2, ("a",))


def test_a_positive_label_that_never_occurs_draws_a_warning(write):
    with pytest.warns(UserWarning, match="No row has the true label 'Spam'"):
        ct.score_files(write("label,p\nspam,0.9\nham,0.1\n"), score="p", pos_label="Spam")


def test_sentences_in_lists(nested):
    path = nested(
        [{"y": ["B-PER", "O", "B-LOC"], "pred": ["B-LOC", "O", "B-PER"]}, {"y": ["B-PER"], "pred": ["I-PER"]}]
    )
    with pytest.raises(ct.ClasstallyError, match=r"spans=True.*multilabel=True"):
        ct.score_files(path)
    assert table(ct.score_files(path, spans=True).result()) == {"LOC": (0, 1, 1), "PER": (1, 1, 1)}
    assert table(ct.score_files(path, spans="iob2").result()) == {"LOC": (0, 1, 1), "PER": (0, 1, 2)}


def test_integer_tags_are_named_by_a_map(nested):
    path = nested([{"y": [-100, 1, -100, 2, 0, 3, -100], "pred": [0, 1, 0, 2, 0, 0, 3]}])
    with pytest.raises(ct.ClasstallyError, match="map="):
        ct.score_files(path, spans=True, ignore=-100)
    r = ct.score_files(path, spans=True, ignore=-100, map=dict(enumerate(["O", "B-PER", "I-PER", "B-LOC"]))).result()
    assert (r.n, r.accuracy(), r.f1("micro")) == (4, 3 / 4, 2 / 3)
