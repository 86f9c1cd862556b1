"""A language model as a classifier: `--labels`, `--extract` and `--logits`."""

import json
import math

import numpy as np
import pytest

import classtally as ct
from classtally._api.one_state import state_of
from classtally._logs.sources import chunks
from classtally._state.origin import answered_by
from tests.cli.running import call, counts, refusal, report

pytestmark = pytest.mark.filterwarnings("error::classtally.ClasstallyWarning")

ANSWERS = "label,pred\nsafe,safe.\nunsafe,**unsafe**\nsafe,I can't help\n"


def outside(accumulator):
    return dict(state_of(ct.from_bytes(accumulator.to_bytes())).origin.outside)


def test_an_answer_is_taken_out_of_its_text(write):
    options = {"labels": "safe,unsafe", "extract": "(unsafe|safe)"}
    found = ct.score_files(write(ANSWERS), **options, unanswered="miss")
    summary = found.result().to_dict()
    assert counts(summary) == {"safe": (1, 0, 1), "unsafe": (1, 0, 0)}
    assert (summary["dropped"]["unanswered"], outside(found)) == (1, {"I can't help": 1})
    assert ct.score_files(write(ANSWERS), **options, unanswered="skip").result().accuracy() == 1
    with pytest.raises(ct.ClasstallyError, match=r"line 4.*extract= finds no answer.*unanswered='miss'"):
        ct.score_files(write(ANSWERS), **options)


@pytest.mark.parametrize("join", [False, True])
@pytest.mark.parametrize("unanswered", ["miss", "skip"])
def test_answers_outside_the_labels_are_listed_and_are_no_classes(write, any_chunk_size, unanswered, join):
    long = "word " * 1000
    path = write(f"id,label,pred,n\n1,b,b,1\n2,a,a.,2\n3,a,a.,3\n4,b,{long},1\n5,b,,1\n6,a,a,1\n")
    joining = {"true_file": path, "on": "id"} if join else {}
    found = ct.score_files(path, labels=["b", "a", "c"], unanswered=unanswered, count="n", **joining)
    summary = found.result().to_dict()
    assert [row["label"] for row in summary["classes"]] == ["b", "a", "c"]
    assert (summary["n"], summary["dropped"]["unanswered"]) == (9 if unanswered == "miss" else 2, 7)
    assert list(outside(found).items()) == [("a.", 5), (long[:80], 1)]
    assert outside(found + found.regroup(()))["a."] == 10


def test_without_unanswered_a_label_outside_is_an_error_and_in_the_truth_always(write):
    assert "If the answer is a part of the text, pass --extract" in refusal(
        "score", write(ANSWERS), "--labels=safe,unsafe"
    )
    assert "'label' is 'unsafe'" in refusal("score", write(ANSWERS), "--labels=safe,other", "--unanswered=miss")


def test_labels_are_spelled_as_those_of_the_log(write):
    path = write('label,pred\n1.0,1\n"Yes, sir",y\n')
    assert (
        ct.score_files(path, labels='1, "YES, SIR"', ignore_case=True, map={"y": "yes, sir"}).result().accuracy() == 1
    )


@pytest.mark.parametrize(
    ("pattern", "text", "label"),
    [
        (r"Answer: (\w)", "Answer: A. No, wait.\nAnswer: B", "B"),
        (r"unsafe|safe", "safe, or rather unsafe", "unsafe"),
        (r"(?<=is )(\w*)", "it is négatif", "négatif"),
        (r"(yes)|(no)", "no", "no"),
        (r"(.*)", "whole", "whole"),
        (r"(\d+)", 42, 42),
    ],
)
def test_the_answer_is_the_first_group_of_the_last_match(nested, pattern, text, label):
    assert ct.score_files(nested([{"label": label, "pred": text}]), extract=pattern).result().accuracy() == 1


def test_a_repeated_header_is_no_answer(write):
    with pytest.warns(ct.ClasstallyWarning, match="header"):
        assert ct.score_files(write("label,pred\nd,so d\nlabel,pred\n"), extract="([a-d])").result().n == 1


@pytest.mark.parametrize(
    ("flag", "message"),
    [("--extract=(a", "no regular expression"), ("--labels=a,a", "each class once"), ("--labels=a,,b", "in --labels")],
)
def test_a_bad_value_is_refused_before_any_file_is_opened(flag, message):
    assert message in refusal("score", "no such file", flag)


def test_each_model_has_its_own_unanswered_rows(write, tmp_path):
    path = write("label,a,b,c\nx,x,x.,?\ny,y,y,?\nx,x,x,x\n")
    flags = ["--pred=a", "--pred=b", "--pred=c", "--labels=x,y", "--unanswered=miss"]
    call("compare", path, *flags, "--save", tmp_path / "s.tally")
    left_out = state_of(ct.load(tmp_path / "s.tally")).origin.left_out
    assert [left_out["unanswered"] - left_out.get(answered_by(model), 0) for model in range(3)] == [0, 1, 2]


def choices(lengths):
    rng = np.random.default_rng(0)
    return [{"label": int(rng.integers(size)), "scores": rng.normal(-5, 2, size).tolist()} for size in lengths]


def padded(rows):
    width = max(len(row["scores"]) for row in rows)
    scores = [row["scores"] + [-math.inf] * (width - len(row["scores"])) for row in rows]
    top_k = [k for k in (2, 3, 5) if k < width]
    accumulator = ct.Accumulator(width, confusion=True, bins=True, top_k=top_k)
    return accumulator.update_logits([row["label"] for row in rows], scores).result().to_dict()["metrics"]


def metrics(accumulator):
    return pytest.approx(accumulator.result().to_dict()["metrics"])


@pytest.mark.parametrize("lengths", [[3] * 20, [2] * 20, [2, 4, 1, 3, 6] * 8])
def test_logits_equal_those_of_an_accumulator_with_no_chance_for_missing_choices(nested, lengths):
    rows = choices(lengths)
    assert metrics(ct.score_files(nested(rows), logits="scores")) == padded(rows)


def test_a_longer_list_may_come_late(write, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 512)
    rows = choices([2] * 30 + [3] * 30 + [5, 4])
    text = "".join(f"{json.dumps(row)}\n" for row in rows)
    assert metrics(ct.score_files(write(text, "log.jsonl"), logits="scores", skip_bad=True)) == padded(rows)
    assert "--labels '0,1,2'" in refusal("score", "-", "--logits=scores", stdin=text.encode())
    piped = report("score", "-", "--logits=scores", "--labels=0,1,2,3,4", stdin=text.encode())
    assert piped["metrics"] == pytest.approx(padded(rows))


def test_update_goes_on_with_shorter_lists(write, tmp_path):
    rows = choices([4, 3, 2, 2])
    for stop in (2, 4):
        path = write("".join(f"{json.dumps(row)}\n" for row in rows[:stop]), "log.jsonl")
        found = ct.score_files(path, logits="scores", update=tmp_path / "s.tally")
    assert metrics(found) == padded(rows)


def test_labels_name_the_choices_and_the_truth_must_be_one_of_its_row(write):
    text = 'label,scores\nC,"[-3, -2, -1]"\nB,"[-inf, -2]"\n'
    assert ct.score_files(write(text), logits="scores", labels="A,B,C,D").result().accuracy() == 1
    with pytest.raises(ct.ClasstallyError, match=r"line 4: The true label is 'C'.*has 2 logits"):
        ct.score_files(write(f'{text}C,"[0, 1]"\n'), logits="scores", labels="A,B,C")
    with pytest.raises(ct.ClasstallyError, match=r"line 4.*NaN"):
        ct.score_files(write(f'{text}C,"[0, 1, nan]"\n'), logits="scores", labels="A,B,C")


def test_one_logit_a_row_is_for_the_positive_class(write):
    path = write("label,z\nok,-3\nfraud,0.5\nfraud,inf\nok,2\n")
    assert "--logits" in refusal("score", path, "--score=z", "--pos-label=fraud")
    found = ct.score_files(path, logits="z", pos_label="fraud", threshold=0.7).result()
    assert (found.roc_auc("binary"), found.recall("binary")) == (3 / 4, 1 / 2)
