"""Entities in sentences of tags: known answers, seqeval, and the same counts from every kind of input."""

import itertools
from collections import Counter

import numpy as np
import pytest

import classtally as ct
from tests.support import refused, table

LETTERS = {"iob2": "BI", "iobes": "BIES", "bilou": "BILU"}
TAGS = ["O", "B-PER", "I-PER", "B-LOC", "I-LOC"]


def read(text):
    return [sentence.split() for sentence in text.split("|")]


def random_sentences(count, letters="BI", seed=0):
    """The tags, and true and predicted sentences of them. Some are empty, and many spans are ill-formed."""
    rng = np.random.default_rng(seed)
    tags = np.array(["O", *(f"{letter}-{kind}" for kind in ("PER", "LOC") for letter in letters)])
    ends = np.cumsum(rng.integers(0, 12, count))
    true, other = rng.integers(0, len(tags), (2, ends[-1])) * (rng.random((2, ends[-1])) < 0.8)
    sides = (true, np.where(rng.random(len(true)) < 0.8, true, other))
    return tags.tolist(), *([part.tolist() for part in np.split(tags[side], ends[:-1])] for side in sides)


def padded(sentences, tags, filler, width=30, seed=1):
    """With the tokens scattered among fillers, as subwords scatter them."""
    rng, numbers = np.random.default_rng(seed), np.full((len(sentences), width), filler)
    for row, sentence in zip(numbers, sentences, strict=True):
        row[np.sort(rng.permutation(width)[: len(sentence)])] = list(map(tags.index, sentence))
    return numbers


def summary(r):
    return r.n, pytest.approx(r.accuracy(), rel=1e-12), table(r)


@pytest.mark.filterwarnings("ignore:.*ill-formed")
@pytest.mark.parametrize(
    ("true", "pred", "spans", "f1", "types"),
    [
        ("B-PER I-PER O B-LOC", "B-PER O O B-LOC", True, 1 / 2, "LOC PER"),
        ("O B-ORG I-ORG O B-LOC", "O I-ORG I-ORG O B-LOC", True, 1, "LOC ORG"),
        ("O B-ORG I-ORG O B-LOC", "O I-ORG I-ORG O B-LOC", "iob2", 2 / 3, "LOC ORG"),
        *(("U-LOC U-LOC O B-PER L-PER", "B-LOC L-LOC O B-PER L-PER", s, 2 / 5, "LOC PER") for s in (True, "bilou")),
        *(("S-LOC S-LOC O B-PER E-PER", "B-LOC E-LOC O B-PER E-PER", s, 2 / 5, "LOC PER") for s in (True, "iobes")),
        ("B-PER L-PER O B-ORG", "B-PER L-PER O O", True, 2 / 3, "ORG PER"),
        ("B-PER L-PER O B-ORG", "B-PER L-PER O O", "bilou", 1, "PER"),
        (
            "B-CAR-PART I-CAR-PART O B-BODY-PART",
            "B-BODY-PART I-BODY-PART O B-BODY-PART",
            True,
            1 / 2,
            "BODY-PART CAR-PART",
        ),
        ("ORG O DATE PER", "O O RATE PER", True, 2 / 5, "DATE ORG PER RATE"),
        ("B I O B I I", "B I O B B I", True, 2 / 5, "_"),
        ("O B-LOC | B-LOC O", "O B-LOC | I-LOC O", True, 1, "LOC"),
        ("O B-LOC | B-LOC O", "O B-LOC | I-LOC O", "iob2", 2 / 3, "LOC"),
    ],
)
def test_known_answer(true, pred, spans, f1, types):
    r = ct.score(read(true), read(pred), spans=spans)
    assert (r.f1("micro"), r.labels) == (pytest.approx(f1), tuple(types.split()))


def test_subwords_are_dropped_before_spans_are_read():
    r = ct.score([[-100, 1, -100, 2, 0, 3, -100]], [[0, 1, 0, 2, 0, 0, 3]], labels=TAGS[:4], spans=True, ignore=-100)
    assert (r.n, r.accuracy(), r.f1("micro")) == (4, 3 / 4, 2 / 3)
    assert r.to_dict()["dropped"]["ignored"] == 3


def test_tags_scored_by_token_and_an_ill_formed_truth_draw_warnings():
    with pytest.warns(UserWarning, match="by token.*spans=True"):
        ct.score(read("B-PER I-PER O B-LOC"), read("B-PER O O B-LOC")).f1("micro")
    with pytest.warns(UserWarning, match="1 of the true spans are ill-formed"):
        ct.score(read("B-PER L-PER O B-ORG"), read("B-PER L-PER O O"), spans="bilou").f1("micro")


@pytest.mark.parametrize(("spans", "letters"), [(True, "BI"), (True, "IE"), (True, "BIES"), *LETTERS.items()])
def test_random_tags_give_the_entities_of_seqeval(spans, letters):
    lenient = pytest.importorskip("seqeval.metrics.sequence_labeling")
    strict = pytest.importorskip("seqeval.scheme")

    def entities(sentences):
        if spans is True:
            return {(kind, *place) for kind, *place in lenient.get_entities(sentences)}
        found = strict.Entities(sentences, getattr(strict, spans.upper())).entities
        return {(each.tag, each.sent_id, each.start, each.end) for sentence in found for each in sentence}

    _, true, pred = random_sentences(1500, letters)
    real, said = entities(true), entities(pred)
    fields = [Counter(kind for kind, *_ in part) for part in (real & said, said - real, real - said)]
    expected = {kind: tuple(field[kind] for field in fields) for kind in ("LOC", "PER")}
    assert table(ct.score(true, pred, spans=spans)) == expected


@pytest.mark.parametrize("count", [40, 3000])  # in place, and through scratch tables
@pytest.mark.parametrize("spans", [True, *LETTERS])
def test_lists_padded_integers_and_logits_give_one_answer(spans, count):
    tags, true, pred = random_sentences(count, LETTERS.get(spans, "BIES"))
    expected, like = summary(ct.score(true, pred, spans=spans)), ct.Accumulator(tags, spans=spans, ignore=-100)
    numbers, guesses = padded(true, tags, -100), padded(pred, tags, 1)
    scores = np.eye(len(tags), dtype="f4")[guesses]
    ragged = [[list(map(tags.index, sentence)) for sentence in side] for side in (true, pred)]
    for state in (
        like.empty().update(true, pred),
        like.empty().update(*ragged),
        like.empty().update(numbers, guesses),
        like.empty().update(numbers.tolist(), guesses.astype("u1")),
        like.empty().update(np.asfortranarray(numbers), guesses),
        like.empty().update(numbers.reshape(4, -1, 30), guesses.reshape(4, -1, 30)),
        like.empty().update(numbers.clip(0), guesses, mask=numbers >= 0),
        like.empty().update(numbers.clip(0), guesses, sample_weight=(numbers >= 0) * 1.0),
        like.empty().update_logits(numbers, scores),
        like.empty().update_logits(numbers.tolist(), scores),
        like.empty().update_proba(numbers, scores.swapaxes(1, 2), axis=1),
        like.empty().update_logits(true, [np.eye(len(tags))[sentence] for sentence in ragged[1]]),
        ct.Accumulator({str(n): tag for n, tag in enumerate(tags)}, spans=spans, ignore=-100).update(numbers, guesses),
    ):
        assert summary(state.result()) == expected


@pytest.mark.parametrize(("library", "column"), [("pandas", "Series"), ("polars", "Series"), ("pyarrow", "array")])
def test_a_column_of_lists_holds_a_sentence_a_row(library, column):
    make, (_, true, pred) = getattr(pytest.importorskip(library), column), random_sentences(50)
    assert summary(ct.score(make(true), make(pred), spans=True)) == summary(ct.score(true, pred, spans=True))


@pytest.mark.parametrize("declared", [None, TAGS])
def test_any_split_and_merge_gives_the_same_bytes(declared):
    _, true, pred = random_sentences(9000)
    keys, like = np.arange(9000) % 3, ct.Accumulator(declared, spans="iob2")
    edges = [0, 1, 2, 2, 9, 700, 9000]
    parts = [(true[a:b], pred[a:b], keys[a:b]) for a, b in itertools.pairwise(edges)]
    streamed = like.empty()
    for own, said, groups in parts[::-1]:
        streamed.update(own, said, groups=groups)
    merged = sum(ct.from_bytes(like.empty().update(own, said, groups=groups).to_bytes()) for own, said, groups in parts)
    assert streamed.to_bytes() == merged.to_bytes() == like.empty().update(true, pred, groups=keys).to_bytes()


@pytest.mark.parametrize("count", [30, 9000])
def test_row_options_have_a_value_a_sentence(count):
    _, true, pred = random_sentences(count)
    times = np.arange(count) % 3
    repeated = ct.score(*([side[row] for row in np.repeat(range(count), times)] for side in (true, pred)), spans=True)
    assert summary(ct.score(true, pred, spans=True, counts=times)) == summary(repeated)
    assert summary(ct.score(true, pred, spans=True, sample_weight=times * 1.0))[1:] == summary(repeated)[1:]
    sliced = ct.score(true, pred, spans=True, groups=[f"part {n}" for n in times], clusters=range(count))
    for n in range(3):
        expected = summary(ct.score(true[n::3], pred[n::3], spans=True))
        assert summary(sliced.groups[f"part {n}"]) == expected
        assert summary(ct.score(true, pred, spans=True, mask=times == n)) == expected


@pytest.mark.parametrize(
    "labels", [[*TAGS, "PAD"], dict(enumerate([*TAGS, "PAD"])), {"0": "O", "1": "B-PER", "5": "PAD"}]
)
@pytest.mark.parametrize("ignore", ["PAD", 5])
def test_an_ignored_tag_is_known_by_name_and_by_number(labels, ignore):
    state = ct.Accumulator(labels, spans=True, ignore=ignore).update([[1, 5, 0, 1]], [[1, 1, 0, 5]])
    r = ct.from_bytes(state.to_bytes()).update(read("B-PER PAD O B-PER"), read("B-PER B-PER O PAD")).result()
    assert "PAD" not in r.labels
    assert (r.n, table(r)) == (6, {"PER": (2, 0, 2)})


@pytest.mark.parametrize("batch", [1, 7, 200])
def test_streams_move_by_whole_sentences(batch):
    tags, true, pred = random_sentences(200)
    like = ct.Accumulator(spans=True)
    by_rows, by_time = ct.Window(like, rows=20, buckets=20), ct.Window(like, seconds=20, buckets=20)
    of_logits = ct.Window(ct.Accumulator(tags, spans=True, ignore=-100), rows=20, buckets=4)
    decayed, numbers, scores = ct.Decayed(like, half_life=9), padded(true, tags, -100), np.eye(5)[padded(pred, tags, 0)]
    for rows in (slice(first, first + batch) for first in range(0, 200, batch)):
        by_rows.update(true[rows], pred[rows])
        by_time.update(true[rows], pred[rows], time=np.arange(200)[rows])
        of_logits.update_logits(numbers[rows], scores[rows])
        decayed.update(true[rows], pred[rows])
    for window in (by_rows, by_time, of_logits):
        assert summary(ct.from_bytes(window.to_bytes()).result()) == summary(
            ct.score(true[-20:], pred[-20:], spans=True)
        )
    weighted, names = (
        ct.score(true, pred, spans=True, sample_weight=2 ** (np.arange(-199, 1) / 9)),
        ["accuracy", "f1[*]"],
    )
    assert decayed.result().metrics(names) == pytest.approx(weighted.metrics(names), rel=1e-12)
    assert decayed.result().n == weighted.n


def test_a_comparison_holds_each_models_entities():
    _, true, pred = random_sentences(300)
    other = [[tag.replace("I-LOC", "O") for tag in sentence] for sentence in pred]
    state = ct.Comparison(spans=True).update(true, pred, other, groups=np.arange(300) % 2, clusters=range(300))
    r, alone = ct.from_bytes(state.to_bytes()).result(), [ct.score(true, side, spans=True) for side in (pred, other)]
    assert [summary(r.a), summary(r.b)] == list(map(summary, alone))
    assert summary(r.groups[1].b) == summary(ct.score(true[1::2], other[1::2], spans=True))
    assert summary(state.regroup(where={"group": 1}).result().b) == summary(r.groups[1].b)
    change = r.difference("micro_f1")
    assert change.estimate == pytest.approx(alone[1].f1("micro") - alone[0].f1("micro"))
    assert change.low < change.estimate < change.high < 0
    with refused(state, r"pred_b\[1, 0\] is None"):
        state.update(read("B-NEW | O"), read("B-NEW | O"), [["O"], [None]], groups=[0, 1], clusters=[0, 1])
    with refused(state, r"pred_a\[1\] has 2 tags"):
        state.update(read("O | O"), read("O | O O"), read("O | O"))


@pytest.mark.parametrize("holder", [lambda like: like, lambda like: ct.Window(like, rows=3)], ids=["whole", "window"])
@pytest.mark.parametrize("before", [1, 20_000])
@pytest.mark.parametrize(
    ("settings", "true", "pred", "message"),
    [
        ({"spans": "iob2"}, ["O", "S-LOC"], ["O", "O"], r"y_true\[{}, 1\] is 'S-LOC', but iob2"),
        ({"spans": "bilou"}, ["O", "O"], ["E-LOC", "O"], r"y_pred\[{}, 0\] is 'E-LOC', but bilou"),
        (
            {"spans": True},
            ["B-PER", "O", "B-LOC"],
            ["B-PER", "O"],
            r"y_pred\[{0}\] has 2 tags, but y_true\[{0}\] has 3",
        ),
        ({"spans": True}, ["O", 1], ["O", "O"], r"y_true\[{}, 1\] is 1, a tag with no name"),
        ({"spans": True}, ["O", "O"], ["O", None], r"y_pred\[{}, 1\] is None"),
        ({"spans": True, "labels": TAGS}, ["B-ORG"], ["O"], r"y_true\[{}, 0\] is 'B-ORG', which is not among"),
        ({"spans": True, "labels": TAGS}, [0, -100], [0, 0], r"y_true\[{}, 1\] is -100.*ignore=-100"),
    ],
)
def test_bad_input_names_sentence_and_position_and_changes_nothing(settings, true, pred, message, before, holder):
    state, good = holder(ct.Accumulator(**settings)).update([["B-PER"]], [["O"]]), [["B-LOC", "I-LOC"]] * before
    with refused(state, message.format(before)):
        state.update([*good, true, ["O"]], [*good, pred, ["O"]])


def test_bad_arrays_name_sentence_and_position():
    state, true, logits = ct.Accumulator(TAGS, spans=True), np.zeros((4, 6), int), np.zeros((4, 6, 5))
    logits[2, 3, 1] = np.nan
    with refused(state, r"logits\[2, 3, 1\] is nan"):
        state.update_logits(true, logits)
    with refused(state, r"sample_weight\[0, 2\] is 2"):
        state.update(true, true, sample_weight=np.arange(24).reshape(4, 6))
    with refused(state, r"y_pred\[0\] has 2 tags"):
        state.update(read("B-PER O B-LOC | O O"), read("B-PER O | O O O"))
    with refused(state := ct.Accumulator(spans=True), r"y_true\[0, 0\] is 0, a tag with no name"):
        state.update(true, true)


@pytest.mark.parametrize("name", ["macro_specificity", "macro_npv", "macro_fpr", "mcc", "kappa"])
def test_metrics_of_true_negatives_are_refused(name):
    with pytest.raises(ct.ClasstallyError):
        ct.score(read("B-PER O"), read("B-PER O"), spans=True).metric(name)


@pytest.mark.parametrize("lengths", [(3, 3), (3, 2), (4, 0, 5)])
def test_listed_logits_may_have_their_tags_first(lengths):
    true = [[1, 2, 0, 1, 1][:length] for length in lengths]
    matrices = [np.eye(3)[tags].reshape(-1, 3) for tags in true]
    like = ct.Accumulator(["O", "B-PER", "I-PER"], spans=True)
    for axis in (1, -2):
        assert like.empty().update_logits(true, [each.T for each in matrices], axis=axis).result().f1("micro") == 1
    if lengths != (3, 3):
        assert like.empty().update_logits(true, matrices, axis=1).result().f1("micro") == 1
        with pytest.raises(ct.ClasstallyError, match="axis=1"):
            like.update_logits(true, [each.T for each in matrices])


@pytest.mark.parametrize("spans", [True, "bilou"])
def test_a_token_that_spacy_left_untagged_is_passed_over(spans):
    r = ct.score([["-", "-", "O", "U-PER"]], [["O", "U-LOC", "-", "U-PER"]], spans=spans)
    assert (r.labels, r.f1("micro")) == (("PER",), 1)


@pytest.mark.parametrize("labels", [None, list("BMES")])
def test_word_segmentation(labels):
    assert ct.score([list("BMES")], [list("BESS")], spans=True, labels=labels).f1("micro") == pytest.approx(2 / 5)


def test_a_declared_m_without_b_is_a_type():
    assert ct.score([list("MMOF")], [list("MMOO")], spans=True, labels=list("OMF")).metric("f1[M]") == 1


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("labels", [None, ["O", "B-PER", "X"]])
def test_a_bare_tag_among_prefixed_ones_draws_a_warning_whose_remedy_works(labels):
    sides = [["B-PER", "X", "O", "B-PER"]], [["B-PER", "X", "O", "O"]]
    with pytest.warns(ct.ClasstallyWarning, match="no prefix.*ignore='X'"):
        ct.score(*sides, spans=True, labels=labels)
    assert ct.score(*sides, spans=True, labels=labels, ignore="X").f1("micro") == pytest.approx(2 / 3)
    assert ct.score(*sides, spans=True, mask=[[1, 0, 1, 1]]).f1("micro") == pytest.approx(2 / 3)
