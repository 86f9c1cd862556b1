"""Warnings, threads and processes."""

import multiprocessing
import os
import pickle
import threading
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import classtally as ct
from classtally._state.state import State
from tests.support import HANG_TIMEOUT, counted_by_hand, predictions, refused, run_python, table


def test_padding_draws_one_warning():
    accumulator = ct.Accumulator()
    with warnings.catch_warnings(record=True, action="always") as caught:
        accumulator.update(np.array([0]), np.array([-100]))
        assert not caught
        for _ in range(3):
            accumulator.update(np.array([-100]), np.array([0]))
        ct.Accumulator(ignore=-100).update([-100, 0], [0, -100])
    assert [(w.filename, "ignore=-100" in str(w.message)) for w in caught] == [(__file__, True)]
    assert accumulator.result().n == 4


def test_many_threads_update_one_accumulator():
    batches = [predictions(50, 2 + seed, seed) for seed in range(300)]
    accumulator = ct.Accumulator(confusion=True)

    def step(batch):
        r = accumulator.update(*batch).update(*batch).result()
        return r.n == r.support.sum() == r.confusion().sum()

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(step, batches))
    true, pred = np.hstack(batches)
    assert table(accumulator.result()) == counted_by_hand(true, pred, np.full(len(true), 2))


def test_the_thread_cap(monkeypatch):
    true, pred = predictions(1_500_000, 10)
    expected = ct.Accumulator().update(true, pred)
    monkeypatch.setenv("CLASSTALLY_NUM_THREADS", "1")
    monkeypatch.setattr(threading.Thread, "start", lambda _: pytest.fail("a thread was started"))
    assert ct.Accumulator().update(true, pred).to_bytes() == expected.to_bytes()
    monkeypatch.setenv("CLASSTALLY_NUM_THREADS", "many")
    with refused(expected, "CLASSTALLY_NUM_THREADS"):
        expected.update(true, pred)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_fork_while_another_thread_compiles_and_updates(tmp_path):
    code = """
import os, signal, sys, threading, numpy as np, classtally as ct
labels = np.arange(1_200_000) % 5
acc, done = ct.Accumulator().update(labels, labels), threading.Event()
def churn():
    while not done.is_set():
        acc.update(["a"], ["a"])
thread = threading.Thread(target=churn)
thread.start()
for _ in range(10):
    if (child := os.fork()) == 0:
        signal.alarm(int(sys.argv[1]))
        r = acc.update(labels, labels).result()
        os._exit(int(r.tp.sum() != r.n))
    print(os.waitpid(child, 0)[1])
done.set()
"""
    assert run_python(code, HANG_TIMEOUT, NUMBA_CACHE_DIR=str(tmp_path)).split() == ["0"] * 10


def test_an_accumulator_travels_to_a_spawned_process_and_back():
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        back = pool.apply(ct.Accumulator.update, (ct.Accumulator().update([0], [0]), [1], [0]))
    assert table(back.result()) == {0: (1, 1, 0), 1: (0, 0, 1)}


def test_a_dropped_accumulator_frees_its_tables_at_once():
    accumulator = ct.Accumulator(3).update(np.array([0]), np.array([0]))
    state = weakref.ref(accumulator._state)
    del accumulator
    assert state() is None


def test_a_large_first_batch_into_a_stream_does_not_deadlock():
    code = """
import numpy as np, classtally as ct
labels = np.arange(3_000_000) % 5
print(ct.Decayed(ct.Accumulator(), half_life=1e6).update(labels, labels).result().n)
print(ct.Window(ct.Accumulator(), rows=2_500_000, buckets=2).update(labels, labels).result().n)
"""
    assert run_python(code).split() == ["3000000", "1750000"]


@pytest.mark.parametrize("keyword", ["counts", "sample_weight"])
def test_a_state_keeps_no_view_of_the_callers_arrays(keyword):
    true, pred = predictions(50, 5000)
    amounts = np.ones(50, np.int64 if keyword == "counts" else np.float64)
    states = [
        ct.Comparison().update(true, pred, pred, **{keyword: amounts}),
        ct.Accumulator(5000, confusion=True).update(true, pred, groups=np.arange(50), **{keyword: amounts}),
        ct.Accumulator(multilabel=True).update(np.eye(50), np.eye(50), **{keyword: amounts}),
    ]
    before = [state.to_bytes() for state in states]
    true[:], pred[:], amounts[:] = 0, 0, 7
    assert [state.to_bytes() for state in states] == before


@pytest.mark.parametrize("make", [ct.Accumulator, lambda: ct.Window(ct.Accumulator(), seconds=600)])
def test_a_long_merge_or_read_does_not_stall_other_accumulators(monkeypatch, make):
    slow, other, quick = make().update([1], [1]), make().update([2], [2]), ct.Accumulator()
    entered, updated, absorb, waits = threading.Event(), threading.Event(), State.absorb, []

    def stalling(*arguments):
        if threading.current_thread() is thread:
            entered.set()
            waits.append(updated.wait(HANG_TIMEOUT))
        absorb(*arguments)

    monkeypatch.setattr(State, "absorb", stalling)
    (thread := threading.Thread(target=lambda: slow.merge(other).result())).start()
    assert entered.wait(HANG_TIMEOUT)
    assert quick.update([3], [3]).result().n == 1
    updated.set()
    thread.join()
    assert all(waits)


def test_two_threads_may_merge_in_opposite_directions():
    first, second = ct.Accumulator(), ct.Accumulator()
    with ThreadPoolExecutor(2) as pool:
        merges = [
            pool.submit(lambda a=a, b=b: [a.merge(b) for _ in range(2000)])
            for a, b in ((first, second), (second, first))
        ]
        assert [len(merge.result(HANG_TIMEOUT)) for merge in merges] == [2000, 2000]


def test_errors_and_warnings_carry_fields():
    with pytest.raises(ct.ClasstallyError) as caught:
        ct.Accumulator(3).update([[0, 1], [2, 7]], [[0, 1], [2, 2]])
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.argument, error.position, error.value, error.kind) == ("y_true", (1, 1), 7, "undeclared")
    assert str(error) == str(caught.value)
    with pytest.warns(UserWarning, match="-100") as heard:
        ct.Accumulator().update([-100], [0])
    assert heard[0].message.kind == "padding"


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_threshold_applies_to_the_second_of_two_columns():
    scores = np.array([[0.7, 0.3], [0.6, 0.4], [0.9, 0.1]])
    for method, given in (("update_proba", scores), ("update_logits", np.log(scores) + 3)):
        r = getattr(ct.Accumulator(2, threshold=0.2), method)([1, 1, 0], given).result()
        assert (r.recall("binary"), r.accuracy()) == (1, 1)


@pytest.mark.parametrize("labels", [2, None])
@pytest.mark.parametrize("ignore", [-100, [-100, 255]])
@pytest.mark.filterwarnings("error::UserWarning")
def test_the_ignored_label_takes_no_column(labels, ignore):
    rows = ([0, 1, 1, 0], [0.1, 0.8, 0.6, 0.3])
    r, plain = (ct.Accumulator(labels, ignore=each, bins=True).update_proba(*rows).result() for each in (ignore, None))
    assert r.brier() == pytest.approx(0.075)
    assert r.calibration_error() == pytest.approx(plain.calibration_error()) == pytest.approx(0.25)


@pytest.mark.filterwarnings("error::UserWarning")
def test_one_hot_rows_draw_a_warning():
    with pytest.warns(UserWarning, match="one-hot.*argmax"):
        ct.score(np.eye(3, dtype=int), np.eye(3, dtype=int)[[0, 2, 1]])


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("wrap", [np.asarray, np.ndarray.tolist])
def test_one_hot_masks_draw_a_warning_whose_remedy_works(wrap):
    classes = np.random.default_rng(0).integers(0, 3, (2, 2, 8, 8))
    true, pred = np.moveaxis(np.eye(3, dtype=int)[classes], -1, 2)
    with pytest.warns(UserWarning, match=r"one-hot.*argmax\(1\)"):
        ct.score(wrap(true), wrap(pred))
    assert table(ct.score(true.argmax(1), pred.argmax(1))) == counted_by_hand(*classes)
    assert ct.score(*classes > 0).n == 128
