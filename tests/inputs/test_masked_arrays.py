"""A NumPy mask drops its rows, tokens or cells, on whichever argument it is."""

import numpy as np
import pytest

import classtally as ct
from tests.support import table

TAGS = ["O", "B-PER", "I-PER"]
TRUE = np.array([[1, 2, 0], [1, 0, 1]])
PRED = np.array([[1, 2, 1], [0, 0, 1]])
HIDDEN = np.array([[0, 0, 1], [1, 0, 0]], bool)  # the wrong ones
ONES = np.ma.array(np.ones(TRUE.shape), mask=HIDDEN)
LOGITS = np.ma.array(np.eye(3)[PRED], mask=np.eye(3, dtype=bool)[PRED] & HIDDEN[..., None])


@pytest.mark.parametrize("settings", [{"labels": TAGS, "spans": True}, {"labels": 3}], ids=["spans", "labels"])
@pytest.mark.parametrize("argument", ["mask", "sample_weight", "counts", "logits", "logits by axis"])
def test_on_tokens(settings, argument):
    state = ct.Accumulator(**settings)
    if argument == "logits":
        state.update_logits(TRUE, LOGITS)
    elif argument == "logits by axis":
        state.update_logits(TRUE, LOGITS.swapaxes(1, 2), axis=1)
    else:
        state.update(TRUE, PRED, **{argument: ONES})
    assert table(state.result()) == table(state.empty().update(TRUE, PRED, mask=~HIDDEN).result())
    assert state.result().f1("micro") == 1


@pytest.mark.parametrize("logits", [LOGITS, list(LOGITS)], ids=["padded", "listed"])
def test_on_the_logits_of_listed_sentences(logits):
    assert ct.Accumulator(TAGS, spans=True).update_logits(TRUE.tolist(), logits).result().f1("micro") == 1


def test_on_a_mask_of_cells():
    assert ct.score(TRUE > 0, PRED > 0, multilabel=True, mask=ONES).f1("micro") == 1


@pytest.mark.parametrize("times", [[5.0, np.nan, 6.0, 7.0], np.array([5, 10**9, 6, 7], "M8[s]")])
def test_on_the_times_of_a_window(times):
    window = ct.Window(ct.Accumulator(), seconds=100)
    window.update([0, 1, 1, 1], [0, 0, 1, 0], time=np.ma.array(times, mask=[0, 1, 0, 0]), mask=[1, 1, 1, 0])
    assert (window.result().n, window.result().accuracy(), window.late) == (2, 1, 0)
