"""The kinds of entity error, against a plain reading of their definitions."""

from collections import Counter

import numpy as np
import pytest
from seqeval.metrics.sequence_labeling import get_entities

import classtally as ct

TAGS = np.array(["O", "B-PER", "I-PER", "B-LOC", "I-LOC", "B-ORG"])


def by_hand(true, pred):
    kinds = Counter()
    for true_tags, pred_tags in zip(true, pred, strict=True):
        ours, theirs = get_entities(list(true_tags)), get_entities(list(pred_tags))
        for kind, begin, end in ours:
            met = [other for other in theirs if other[1] <= end and begin <= other[2]]
            if (kind, begin, end) in met:
                kinds[kind, "right"] += 1
            elif any(other[1:] == (begin, end) for other in met):
                kinds[kind, "type"] += 1
            elif any(other[0] == kind for other in met):
                kinds[kind, "boundary"] += 1
            else:
                kinds[kind, "both" if met else "missed"] += 1
        for kind, begin, end in theirs:
            kinds[kind, "spurious"] += not any(other[1] <= end and begin <= other[2] for other in ours)
    return +kinds


def found(r):
    return +Counter({(label, kind): n for label in r.labels for kind, n in r.span_errors(label).items()})


def test_the_known_answer():
    true = ["B-PER", "I-PER", "O", "B-LOC", "O", "B-ORG", "O", "O"]
    pred = ["B-PER", "O", "O", "B-ORG", "O", "O", "O", "B-LOC"]
    r = ct.score([true], [pred], spans=True, confusion=True)
    assert r.span_errors() == {"right": 0, "type": 1, "boundary": 1, "both": 0, "missed": 1, "spurious": 1}
    assert r.top_confusions() == [("LOC", "ORG", 1)]
    assert r.confusion().tolist() == [[0, 1, 0], [0, 0, 0], [0, 0, 1]]


@pytest.mark.parametrize("sentences", [1, 40, 12_000])
def test_lists_padding_and_logits_give_the_plain_answer(sentences):
    rng = np.random.default_rng(sentences)
    true = rng.integers(0, 6, (sentences, 9))
    pred = np.where(rng.random(true.shape) < 0.6, true, rng.integers(0, 6, true.shape))
    is_kept = rng.random(true.shape) < rng.random((sentences, 1)) + 0.3
    lists = [[TAGS[row[kept]].tolist() for row, kept in zip(side, is_kept, strict=True)] for side in (true, pred)]
    like = ct.Accumulator(TAGS.tolist(), spans=True, confusion=True, ignore=-100)
    results = [
        ct.score(*lists, spans=True, confusion=True),
        like.empty().update(np.where(is_kept, true, -100), pred).result(),
        like.empty().update_logits(true, np.eye(6)[pred], mask=is_kept, groups=np.arange(sentences) % 3).result(),
    ]
    assert [found(r) for r in results] == [by_hand(*lists)] * 3


@pytest.mark.parametrize("scheme", [True, "iob2"])
def test_the_kinds_add_up_to_the_counts(scheme):
    rng = np.random.default_rng(0)
    true, pred = TAGS[rng.integers(0, 6, (2, 300, 7))].tolist()
    r = ct.score(true, pred, spans=scheme, confusion=True, sample_weight=rng.integers(0, 3, 300) / 4)
    kinds = np.array([list(r.span_errors(label).values()) for label in r.labels])
    np.testing.assert_allclose([kinds[:, 0], kinds[:, :5].sum(axis=1)], [r.tp, r.support])


@pytest.mark.parametrize("order", [slice(None), slice(None, None, -1)])
def test_a_merge_with_a_state_that_lacks_them_drops_them(order):
    first, second = [ct.Accumulator(spans=True, confusion=has).update([["B-A"]], [["B-A"]]) for has in (True, False)][
        order
    ]
    with pytest.warns(ct.ClasstallyWarning, match="their sum has none"):
        totals = [first + second, first.copy().merge(second)]
    for total in totals:
        assert (
            total.update([["B-A"]], [["B-A"]]).to_bytes()
            == ct.Accumulator(spans=True).update(*[[["B-A"]] * 3] * 2).to_bytes()
        )
        with pytest.raises(ct.ClasstallyError, match="dropped in a merge"):
            total.result().span_errors()
