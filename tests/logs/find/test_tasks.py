"""Rows with several labels, and sentences."""

import numpy as np
import pandas as pd
import pytest

import classtally as ct
from tests.logs.find.logs import checked, log, wheres

LABELS = np.array(["a", "b", "c"])


@pytest.fixture
def label_sets(rng):
    """German rows miss more labels. Web rows have more of the label that is hard everywhere."""
    frame = log(rng, 3000)
    true = rng.random((3000, 3)) < np.where(frame.channel == "web", 0.8, 0.3)[:, None] ** [0, 0, 1] * [0.4, 0.4, 1]
    misses = np.where(frame.lang == "de", 0.5, 0.05)[:, None] + [0, 0, 0.3]
    pred = np.where(true, rng.random(true.shape) > misses, rng.random(true.shape) < 0.03)
    return frame.assign(label=[list(LABELS[row]) for row in true], pred=[list(LABELS[row]) for row in pred])


@pytest.mark.parametrize("metric", ["accuracy", "hamming_loss", "micro_f1", "macro_f1", "samples_f1", "recall[a]"])
def test_sets_of_labels_are_searched(label_sets, metric):
    (finding,) = checked(label_sets, metric=metric, multilabel=True)
    assert finding.where == ["lang=de"]


def test_the_commonest_mistake_of_sets_is_a_miss_or_a_false_alarm(label_sets):
    found = checked(label_sets, metric="micro_f1", multilabel=True, examples=1)
    rows = label_sets[label_sets.lang == "de"]
    misses = sum("c" in true and "c" not in pred for true, pred in zip(rows.label, rows.pred, strict=True))
    assert found[0].confusion == {"true": "c", "predicted": None, "count": misses}
    assert f"The commonest mistake is c missed, {misses} times." in str(found)
    first = rows[rows.label != rows.pred].iloc[0]
    assert (found[0].examples[0]["true"], found[0].examples[0]["predicted"]) == (first.label, first.pred)


def test_truths_that_never_repeat_are_warned_of(rng):
    sets = [list(rng.choice(60, 4, replace=False)) for _ in range(500)]
    with pytest.warns(ct.ClasstallyWarning, match="weak slices may be missed"):
        ct.find_slices(log(rng, 500).assign(label=sets, pred=sets[::-1]), multilabel=True)


@pytest.fixture
def sentences(rng):
    """German ones lose more entities. Those from the web are longer, and no worse."""
    frame = log(rng, 1500)
    true, pred = [], []
    for lang, channel in zip(frame.lang, frame.channel, strict=True):
        entities = [[f"B-{kind}", f"I-{kind}"] for kind in rng.choice(["PER", "LOC"], 4 if channel == "web" else 1)]
        is_lost = rng.random(len(entities)) < (0.5 if lang == "de" else 0.1)
        true.append(["O", *np.concatenate(entities)])
        pred.append(["O", *np.where(is_lost[:, None], "O", entities).ravel()])
    return frame.assign(label=true, pred=pred)


@pytest.mark.parametrize("metric", ["accuracy", "micro_f1", "recall[PER]"])
def test_sentences_are_searched(sentences, metric):
    found = checked(sentences, metric=metric, spans=True)
    assert wheres(found) == [["lang=de"]]
    assert f"on {found[0].n:,} tokens" in str(found)


def test_a_token_a_row_gives_the_same_findings(sentences):
    tokens = sentences.reset_index(names="number").explode(["label", "pred"])
    tokens["word"] = "w" + pd.Series(range(len(tokens)), tokens.index).astype(str)
    found = ct.find_slices(tokens, metric="micro_f1", spans=True, sentence="number", examples=1, show="word")
    assert found[0][:-1] == ct.find_slices(sentences, metric="micro_f1", spans=True)[0][:-1]
    (example,) = found[0].examples
    assert len(example["values"]["word"].split()) == len(example["true"])
