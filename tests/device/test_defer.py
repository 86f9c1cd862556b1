"""`defer=True`: an update never waits for the device, and a read brings its counts and its errors."""

import pickle
from unittest import mock

import numpy as np
import pytest

pytest.importorskip("torch")

import classtally as ct
from classtally._device import transfer
from tests.device.launches import Launches
from tests.device.remote import moved
from tests.state.test_format import same_data
from tests.support import counted_by_hand, refused, table

RNG = np.random.default_rng(0)
TAGS = ["O", "B-PER", "I-PER", "B-LOC", "I-LOC"]
TRUE, PRED, BITS = *RNG.integers(0, 5, (2, 6, 8)), RNG.integers(0, 2, (6, 8, 5))
PADDED, SCORES = np.where(RNG.random((6, 8)) < 0.2, -100, TRUE), RNG.random((6, 8, 5), "f4")
PADDED[2, 3] = 1
CALLS = {
    "labels": ({"labels": 5, "confusion": True, "ignore": -100}, "update", PADDED, PRED),
    "other labels": ({"labels": [4, 2, 0, 1, 3], "top_k": 2}, "update_logits", TRUE, SCORES),
    "logits": ({"labels": 5, "ignore": [-100, 3]}, "update_logits", PADDED, SCORES),
    "everything": ({"labels": 5, "loss": True, "bins": 5, "top_k": 2}, "update_logits", TRUE, SCORES),
    "loss": ({"labels": 5, "loss": True, "ignore": -100}, "update_logits", PADDED, SCORES),
    "binary": ({"labels": 2, "threshold": 0.3}, "update_proba", TRUE % 2, SCORES[..., 0]),
    "two columns": ({"labels": 2, "threshold": 0.3}, "update_proba", TRUE % 2, SCORES[..., :2]),
    "two logits": ({"labels": 2, "threshold": 0.45}, "update_logits", TRUE % 2, SCORES[..., :2]),
    "multilabel": ({"labels": 5, "multilabel": True}, "update_proba", BITS, SCORES),
    "multilabel loss": ({"labels": 5, "multilabel": True, "loss": True}, "update_logits", BITS, SCORES),
    "spans": ({"labels": TAGS, "spans": True, "ignore": -100}, "update", PADDED, PRED),
    "span logits": ({"labels": TAGS, "spans": "iob2", "ignore": -100}, "update_logits", PADDED, SCORES),
}
OPTIONS = {
    "plain": {},
    "masked": {"mask": TRUE != 0, "sample_weight": np.arange(6) / 2},
    "sliced": {"groups": np.arange(6) % 2, "counts": np.arange(6), "clusters": np.arange(6)},
    "named": {"groups": list("aabbcc"), "clusters": list("uvwxyz"), "mask": [1, 1, 1, 0, 1, 1]},
}


def fed(state, call, options, move, sides=None):
    _, method, *own = CALLS[call]
    return getattr(state, method)(
        *map(move, sides or own), **{name: move(each) for name, each in OPTIONS[options].items()}
    )


def assert_same(state, expected):
    assert same_data(state.result().to_dict(), expected.result().to_dict())


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("call", CALLS)
def test_an_update_never_waits(monkeypatch, call, options):
    """A tensor on torch's meta device has no values, so whatever would wait for one raises."""
    monkeypatch.setattr(transfer, "fetch", lambda _: pytest.fail("the device was waited for"))
    state = ct.Accumulator(**CALLS[call][0], defer=True)
    for _ in range(2):
        fed(state, call, options, lambda value: moved(value, "meta"))
    with pytest.raises(pytest.fail.Exception):
        state.result()


@pytest.mark.parametrize("defer", [False, True])
@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("call", CALLS)
def test_counts_are_those_of_the_host_though_buffers_are_reused(move, call, options, defer):
    state, host, buffers = ct.Accumulator(**CALLS[call][0], defer=defer), ct.Accumulator(**CALLS[call][0]), []
    for each in (options, "plain", options):
        fed(state, call, each, lambda value: buffers.append(move(value)) or buffers[-1])
        fed(host, call, each, lambda value: value)
        for buffer in buffers:
            getattr(buffer, "zero_", list)()
    assert_same(state, host)


@pytest.mark.parametrize("side", [0, 1], ids=["truth", "prediction"])
@pytest.mark.parametrize("options", ["plain", "sliced"])
@pytest.mark.parametrize("call", CALLS)
def test_a_bad_batch_adds_nothing_and_its_error_comes_once_at_the_next_read(move, call, options, side):
    settings, _, *sides = CALLS[call]
    state, host, bad = ct.Accumulator(**settings, defer=True), ct.Accumulator(**settings), [own.copy() for own in sides]
    bad[side][2, 3] = np.nan if bad[side].dtype.kind == "f" else 77
    for given in (sides, bad, sides, bad):
        fed(state, call, options, move, given)
    with pytest.raises(ct.ClasstallyError, match=r"Update 2 since the last read added nothing.*(ow 19 |\[2, 3)"):
        state.result()
    assert_same(state, fed(fed(host, call, options, lambda value: value), call, options, lambda value: value))


@pytest.mark.parametrize(
    "read",
    [
        lambda state: state.copy(),
        lambda state: state + state.empty(),
        lambda state: state.empty().merge(state),
        lambda state: state.regroup(),
        lambda state: ct.from_bytes(state.to_bytes()),
        lambda state: pickle.loads(pickle.dumps(state)),
    ],
)
def test_every_way_of_reading_brings_the_counts(move, read):
    state = ct.Accumulator(5, defer=True).update(move(TRUE), move(PRED))
    assert table(read(state).result()) == counted_by_hand(TRUE, PRED)
    assert state.update(move(TRUE + 9), move(PRED)).reset().result().n == 0


def test_copies_defer_too():
    state, labels = ct.Accumulator(5, defer=True), moved(TRUE, "meta")
    for other in (state.empty(), state.copy(), state + state, state.regroup(), pickle.loads(pickle.dumps(state))):
        assert other.update(labels, labels) is other


def test_an_unused_argument_draws_its_warning_at_once():
    with pytest.warns(UserWarning, match="threshold is not used"):
        ct.Accumulator(5, threshold=0.2, defer=True).update(moved(TRUE, "meta"), moved(PRED, "meta"))


SUMMED = [call for call in CALLS if "span" not in call]


@pytest.mark.parametrize("options", ["plain", "masked"])
@pytest.mark.parametrize("call", SUMMED)
def test_a_replayed_update_counts_each_time_through_reads_and_resets(call, options):
    state, host = ct.Accumulator(**CALLS[call][0], defer=True), ct.Accumulator(**CALLS[call][0])
    tensors = {id(each): moved(each, "cpu") for each in (*CALLS[call][2:], *OPTIONS[options].values())}
    fed(state, call, options, lambda value: tensors[id(value)])
    with Launches() as graph:
        fed(state, call, options, lambda value: tensors[id(value)])
    state.reset()
    for _ in range(3):
        graph.replay()
        assert_same(state, fed(host, call, options, lambda value: value))


@pytest.mark.parametrize(("call", "options"), [("labels", "sliced"), ("spans", "plain"), ("binary", "plain")])
def test_what_a_graph_would_count_once_is_refused_as_it_is_captured(monkeypatch, call, options):
    """The last is a first update, which makes the tables."""
    monkeypatch.setattr("classtally._device.is_capturing", lambda: True)
    with refused(state := ct.Accumulator(**CALLS[call][0], defer=True), "can't be replayed"):
        fed(state, call, options, lambda value: moved(value, "cpu"))


@pytest.mark.parametrize("weights", [None, np.arange(6) / 4])
@pytest.mark.parametrize("width", [5, 300])
def test_multilabel_rows_are_summed_however_wide(move, width, weights, rng):
    true, scores = rng.integers(0, 2, (6, width)), rng.random((6, width))
    names = [f"tag {number}" for number in range(width)]
    state, host = (ct.Accumulator(names, multilabel=True, defer=defer) for defer in (True, False))
    for _ in range(2):
        state.update_proba(move(true), move(scores), sample_weight=move(weights))
        host.update_proba(true, scores, sample_weight=weights)
    state.update_proba(move(true + 1), move(scores), sample_weight=move(weights))
    assert not state._deferred._held
    with pytest.raises(ct.ClasstallyError, match="Update 3"):
        state.result()
    assert_same(state, host)


@pytest.mark.parametrize(
    ("labels", "true"),
    [
        (list("edcba"), [list("abcdeabc")] * 6),
        (dict(reversed(list(enumerate("abcde")))), TRUE),
        ([-7, 300, 2, 0, 9], np.array([-7, 300, 2, 0, 9])[TRUE]),
    ],
    ids=["strings", "display names", "other integers"],
)
def test_declared_names_are_summed_on_the_device(move, labels, true):
    settings = {"confusion": True, "top_k": 2, "loss": True}
    state = ct.Accumulator(labels, **settings, defer=True).update_logits(move(true), move(SCORES))
    assert not state._deferred._held
    assert_same(state, ct.Accumulator(labels, **settings).update_logits(true, SCORES))


def test_tables_made_in_inference_mode_can_be_added_to_outside_it(move):
    import torch

    state = ct.Accumulator(5, loss=True, defer=True)
    with torch.inference_mode():
        state.update_logits(move(TRUE), move(SCORES))
    assert state.update_logits(move(TRUE), move(SCORES).requires_grad_()).result().n == 2 * TRUE.size


def test_float_sums_keep_their_digits(move):
    rows = np.zeros(300_000, int)
    state = ct.Accumulator(2, defer=True).update(move(rows), move(rows), sample_weight=move(np.full(len(rows), 0.1)))
    assert state.result().tp[0] == pytest.approx(30_000, rel=1e-14)


def test_an_interrupted_read_loses_no_batch(move, monkeypatch):
    state = ct.Accumulator(5, defer=True)
    for _ in range(3):
        state.update(move(TRUE), move(PRED), groups=np.arange(6))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(transfer, "fetch", mock.Mock(side_effect=KeyboardInterrupt))
        state.result()
    assert state.result().n == 3 * TRUE.size


def test_sums_that_pass_the_budget_leave_the_earlier_rows_readable(move, rng):
    state = ct.Accumulator(300, confusion=True, defer=True, max_bytes=60_000).update([0], [0])
    state.update(*map(move, rng.integers(0, 300, (2, 20_000))))
    with pytest.raises(ct.ClasstallyError, match=r"added nothing.*max_bytes"):
        state.result()
    assert state.result().n == 1
