"""Names beat positions: the columns of frames, booleans beside a log's words for them, and group columns."""

import numpy as np
import pytest

import classtally as ct
from tests.support import refused, table

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
BITS = {"a": [1, 0, 0], "b": [1, 1, 0], "c": [1, 1, 1]}


@pytest.fixture(params=[("pandas", "DataFrame"), ("polars", "DataFrame"), ("pyarrow", "table")], ids=lambda p: p[0])
def frame(request):
    make = getattr(pytest.importorskip(request.param[0]), request.param[1])
    return lambda columns, order=None: make({name: columns[name] for name in order or columns})


@pytest.mark.parametrize("labels", [["cat", "dog", "ant"], {0: "cat", 1: "dog", 2: "ant"}], ids=["labels", "names"])
def test_scores_are_matched_to_declared_labels(frame, labels):
    scores = {"ant": [0.1, 0.8], "cat": [0.7, 0.1], "dog": [0.2, 0.1]}
    state = ct.Accumulator(labels).update_proba(list(labels)[::2], frame(scores))
    assert state.result().accuracy() == 1
    with refused(state, "has the columns"):
        state.update_proba(list(labels)[::2], frame({"dog": [0.5, 0.5], "cat": [0.5, 0.5], "bee": [0.0, 0.0]}))


@pytest.mark.parametrize("labels", [None, ["a", "b", "c"]])
def test_indicators_and_their_mask_are_matched_to_each_other(frame, labels):
    mask = frame({"a": [0, 1, 1], "b": [1, 1, 1], "c": [1, 1, 1]}, "bca")
    r = ct.score(frame(BITS), frame(BITS, "cab"), labels=labels, multilabel=True, mask=mask)
    assert (r.tp.tolist(), r.f1("micro")) == ([0, 2, 3], 1)


@pytest.mark.parametrize("holder", [lambda like: like, lambda like: ct.Window(like, rows=6, buckets=3)])
def test_columns_are_matched_across_batches(frame, holder):
    state = holder(ct.Accumulator(multilabel=True)).update(frame(BITS), frame(BITS))
    state = ct.from_bytes(state.to_bytes()).update(frame(BITS, "cab"), frame(BITS, "bca"))
    assert state.result().tp.tolist() == [2, 4, 6]


def test_columns_are_matched_across_merges(frame):
    shards = [
        ct.Accumulator(multilabel=True, bins=4).update_proba(frame(BITS, order), frame(BITS))
        for order in ("abc", "cab", "bca")
    ]
    assert sum(shards).result().tp.tolist() == [3, 6, 9]
    assert sum(shards).to_bytes() == sum([shards[0]] * 3).to_bytes()
    other = frame({"a": [1], "b": [1], "z": [1]})
    with pytest.warns(UserWarning, match="counted by position"):
        shards[0].merge(shards[0].empty().update_proba(other, other))


def test_thresholds_follow_their_labels_through_frames(frame):
    state = ct.Accumulator(list("abc"), multilabel=True, threshold={"c": 0.9, "a": 0.1, "b": 0.5})
    state.update_proba(frame(BITS, "bca"), frame({name: [0.3] * 3 for name in "cba"}))
    assert (state.result().tp + state.result().fp).tolist() == [3, 0, 0]


@pytest.mark.parametrize(
    "settings", [{}, {"multilabel": True, "threshold": [0.1, 0.5, 0.9]}], ids=["truth", "thresholds"]
)
def test_moved_columns_draw_a_warning_where_something_else_goes_by_position(frame, settings):
    def counted(state, order):
        return state.update_proba(frame(BITS, order) if settings else [0, 1, 2], frame(BITS, order))

    first = counted(counted(ct.Accumulator(**settings), "abc"), "abc")
    with pytest.warns(UserWarning, match="another order"):
        first.merge(counted(first.empty(), "cab"))
    with pytest.warns(UserWarning, match="another order"):
        counted(first, "cab")


def words(values):
    return [str(bool(value)).lower() for value in values]


@pytest.mark.parametrize("container", [list, np.array, lambda values: np.array(values, object)])
def test_booleans_meet_a_logs_words_as_labels(container):
    true, pred = [True, True, False], [True, False, False]
    like = ct.Accumulator(confusion=True)
    python, log = like.empty().update(container(true), container(pred)), like.empty().update(words(true), words(pred))
    for state in (
        python + log,
        log + python,
        sum([log, log.empty(), ct.from_bytes(python.to_bytes())]),
        log.copy().update(container(true), container(pred)),
        python.copy().update(words(true), words(pred)),
    ):
        assert state.to_bytes() == (python + python).to_bytes()
    assert log.result().labels == ("false", "true")


def test_integers_are_not_taken_for_booleans():
    assert (ct.Accumulator().update([0], [1]) + ct.Accumulator().update(["true"], ["false"])).result().labels == (
        0,
        1,
        "false",
        "true",
    )


@pytest.mark.parametrize("labels", [None, 2])
def test_booleans_meet_a_logs_words_as_group_keys(labels):
    python, log = (
        ct.Accumulator(labels).update([0, 1], [1, 1], groups={"paid": keys, "region": ["eu", "eu"]})
        for keys in ([True, False], ["true", "false"])
    )
    assert (python + log).to_bytes() == (log + python).to_bytes() == (python + python).to_bytes()
    assert list((log + python).result().groups) == [(0, "eu"), (1, "eu")]


@pytest.mark.parametrize("labels", [None, 2])
def test_booleans_give_the_same_bytes_from_any_split(labels):
    true, parts = np.arange(80_000) % 3 == 0, ct.Accumulator(labels)
    for rows in np.split(true, 8):
        parts.update(rows, ~rows)
    assert parts.to_bytes() == ct.Accumulator(labels).update(true, ~true).to_bytes()


COLUMNS = {"region": np.array(list("eeuue")), "model": np.array([1, 2, 1, 2, 2]), "day": np.array([5, 5, 5, 6, 6])}
SIDES = np.array([[0, 1, 2, 1, 0], [0, 1, 1, 0, 0], [3, 1, 2, 1, 1]])


def sliced(kind, names, rows=slice(None), state=None, **options):
    state = state or (ct.Comparison() if kind == "comparison" else ct.Accumulator(confusion=True))
    groups = {name: COLUMNS[name][rows] for name in names}
    options = {name: np.array(values)[rows] for name, values in options.items()}
    return state.update(*SIDES[: 3 if kind == "comparison" else 2, rows], groups=groups or None, **options)


@pytest.mark.parametrize("options", [{}, {"clusters": range(5)}], ids=["plain", "clusters"])
@pytest.mark.parametrize("kind", ["accumulator", "comparison"])
def test_group_columns_may_come_in_another_order(kind, options):
    first, order = sliced(kind, COLUMNS, **options), ["model", "day", "region"]
    twice = (first + first).to_bytes()
    assert (first + sliced(kind, order, **options)).to_bytes() == twice
    assert sliced(kind, order, state=first, **options).to_bytes() == twice
    with refused(first, "Slice every batch and shard by the same columns"):
        first.merge(sliced(kind, ["model"], **options))


@pytest.mark.parametrize("options", [{}, {"clusters": range(5)}, {"sample_weight": [1, 2, 0.5, 4, 1]}], ids=str)
@pytest.mark.parametrize("by", [[], ["region"], ["day", "region"]], ids=str)
@pytest.mark.parametrize("kind", ["accumulator", "comparison"])
def test_regrouping_equals_counting_again(kind, by, options):
    state = sliced(kind, COLUMNS, **options)
    before = state.to_bytes()
    assert state.regroup(by).to_bytes() == sliced(kind, by, **options).to_bytes()
    found = state.regroup(by, where={"model": 2, "day": [5, 6]}).result()
    expected = sliced(kind, by, COLUMNS["model"] == 2, **options).result()
    assert list(found.groups) == list(expected.groups)
    found, expected = (getattr(r, "b", r) for r in (found, expected))
    assert (found.labels, table(found)) == (expected.labels, table(expected))
    assert found.to_dict()["dropped"]["filtered"] == 2
    assert state.to_bytes() == before


def test_regrouping_by_what_is_not_there_draws_a_word():
    state = sliced("accumulator", COLUMNS)
    with refused(state, "not sliced by 'country'.*'region'"):
        state.regroup("country")
    with pytest.warns(UserWarning, match="No slice has 3 for 'model'"):
        assert state.regroup(where={"model": 3}).result().n == 0
