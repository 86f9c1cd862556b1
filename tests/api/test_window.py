import datetime as dt
import math
import time

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import classtally as ct
from tests.support import refused, result, table


@pytest.mark.parametrize("option", ["plain", "declared", "ignore", "counts", "mask and groups"])
@settings(max_examples=15)
@given(seed=st.integers(0, 999), rows=st.integers(1, 30), buckets=st.sampled_from([1, 3, 10, 30]))
def test_a_window_equals_a_fresh_accumulator_over_its_rows(option, seed, rows, buckets):
    rng, stream = np.random.default_rng(seed), []
    like = ct.Accumulator(
        12 if option == "declared" else None, confusion=True, ignore=2 if option == "ignore" else None
    )
    window, step = ct.Window(like, rows=rows, buckets=buckets), math.ceil(rows / buckets)
    for turn in range(16):
        size = rng.choice([0, 1, 2, 3, 5, 40], p=[0.05, 0.3, 0.2, 0.2, 0.2, 0.05])
        true, pred, groups = rng.integers(0, 3, (3, size)) + turn // 6 * 2
        counts = rng.integers(0, 5, size) if option == "counts" else None
        extras = {"mask": rng.random(size) < 0.7, "groups": groups} if option == "mask and groups" else {}
        window.update(true, pred, counts=counts, **extras)
        repeats = extras.get("mask", 1 if counts is None else counts) * ((true != 2) | (option != "ignore"))
        stream += np.repeat(np.transpose([true, pred, groups]), repeats, axis=0).tolist()
        r = window.result()
        assert min(len(stream), rows - step + 1) <= r.n <= rows
        true, pred, groups = np.array(stream[len(stream) - r.n :], int).reshape(-1, 3).T
        fresh = like.empty().update(true, pred, groups=groups if extras else None).result()
        assert r.to_dict() | {"dropped": None} == fresh.to_dict() | {"dropped": None}
        window = ct.from_bytes(window.to_bytes()) if turn == 9 else window


@given(seed=st.integers(0, 999))
def test_a_time_window_does_not_depend_on_batches_or_shards(seed):
    rng = np.random.default_rng(seed)
    true, pred = rng.integers(0, 4, (2, 60))
    times = np.arange(60) * 2.5 - rng.exponential(25, 60)

    def fed(parts):
        window = ct.Window(ct.Accumulator(), seconds=60, buckets=6)
        for part in parts:
            window.update(true[part], pred[part], time=times[part])
        return window

    whole, covered = fed([np.arange(60)]), times // 10 > times.max() // 10 - 6
    assert table(whole.result()) == table(result(true[covered], pred[covered]))
    assert whole.late == (times // 10 <= np.maximum.accumulate(times) // 10 - 6).sum()
    assert fed(np.array_split(np.arange(60), 13)).to_bytes() == whole.to_bytes()
    assert sum(fed([part]) for part in np.split(rng.permutation(60), 3)).result().to_dict() == whole.result().to_dict()


def test_times_in_every_form_and_a_quiet_stream():
    window, noon = ct.Window(ct.Accumulator(), seconds=60), dt.datetime(2026, 1, 1, 12)
    zoned = pd.Series([noon]).dt.tz_localize("UTC").dt.tz_convert("Asia/Seoul")
    for moment in (noon, np.datetime64(noon), zoned, [noon], noon.replace(tzinfo=dt.UTC).timestamp()):
        window.update(np.array([1]), np.array([1]), time=moment)
    assert (window.result().n, window.result(now=noon + dt.timedelta(minutes=2)).n, window.result().n) == (5, 0, 5)
    assert window.update([1], [1], time=noon + dt.timedelta(hours=1)).result().n == 1


def test_rows_without_a_time_take_the_clocks(monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 5000.0)
    window = ct.Window(ct.Accumulator(), seconds=600).update([1], [1])
    assert (window.result(now=5000).n, window.result(now=6000).n) == (1, 0)


def test_windows_take_scores_and_label_sets():
    window = ct.Window(ct.Accumulator(top_k=2, bins=4), rows=2).update_logits([0, 1, 2], np.eye(3)[[1, 1, 2]])
    assert (window.result().n, window.result().metric("top2_accuracy"), window.result().labels) == (2, 1, (0, 1, 2))
    window = ct.Window(ct.Accumulator(multilabel=True), rows=2).update([{"a"}, {"b"}, set()], [{"a"}, {"b"}, set()])
    assert (window.result().labels, window.result().tn.tolist()) == (("b",), [1])


def test_a_refused_batch_leaves_the_window_as_it_was():
    window = ct.Window(ct.Accumulator(3), rows=8, buckets=2).update(np.zeros(7, int), np.zeros(7, int))
    for bad in ([9, 0, 0], [0, 0, 9], [9] + [0] * 20):
        with refused(window, "is 9"):
            window.update(np.array(bad), np.zeros(len(bad), int))
    window = ct.Window(ct.Accumulator(), rows=4).update([1], [1])
    with refused(window, "meets the label 1"):
        window.update(["a", "1"], ["a", "a"])
    with refused(window, "measured in rows"):
        window.update([1], [1], time=0)
    with refused(window, "don't merge"):
        window.merge(window.copy())
    timed = ct.Window(ct.Accumulator(shard="a"), seconds=5).update([1], [1], time=0)
    with refused(timed, "milliseconds"):
        timed.update([1], [1], time=1.8e12)
    with refused(timed, "differ"):
        timed.merge(ct.Window(ct.Accumulator(), seconds=6))
    with refused(timed, "'a' is in both"):
        timed.merge(timed.copy())


@pytest.mark.parametrize("arguments", [{}, {"rows": 1, "seconds": 1}, {"rows": 0}, {"seconds": -1}])
def test_bad_lengths(arguments):
    with pytest.raises(ct.ClasstallyError):
        ct.Window(ct.Accumulator(), **arguments)


@pytest.mark.filterwarnings("error::UserWarning")
def test_the_update_that_overfills_a_window_is_refused():
    window = ct.Window(ct.Accumulator(max_bytes=6000), seconds=10)
    batches = [np.arange(100) + 100 * second for second in range(10)]
    window.update(batches[0], batches[0], time=0)
    with refused(window, "max_bytes=6,000"):
        window.update(batches[1], batches[1], time=1)
    assert window.result().n == 100
    assert window.update(batches[2], batches[2], time=20).result().labels == tuple(batches[2])


@pytest.mark.parametrize("length", [{"rows": 2}, {"seconds": 2, "buckets": 2}], ids=str)
@pytest.mark.filterwarnings("error::UserWarning")
def test_a_label_that_left_a_window_clashes_with_nothing(length):
    window = ct.Window(ct.Accumulator(), **length)
    for second, label in enumerate([1, 1, "a", "a", "1"]):
        window.update([label], [label], time=second if "seconds" in length else None)
    assert window.result().labels == ("1", "a")
    with refused(window, "meets the label"):
        window.update([1], [1], time=4 if "seconds" in length else None)


@pytest.mark.parametrize("seconds", [1e-12, 5e-324])
def test_steps_too_short_to_be_numbered_are_refused(seconds):
    with pytest.raises(ct.ClasstallyError, match="too short"):
        ct.Window(ct.Accumulator(), seconds=seconds).update([0], [0], time=1.7e9)


def shuffled_cases():
    rng = np.random.default_rng(0)
    labels, logits, bits = rng.integers(0, 3, 60), rng.normal(size=(60, 3)), rng.integers(0, 2, (60, 3))
    words = np.array(["a", "b", "c"], object)[labels]
    sets = [set(np.flatnonzero(row).tolist()) for row in bits]
    sentences = [["B-PER", "I-PER", "O", "B-LOC"][label:] for label in labels]
    tags = {"labels": ["O", "B-PER", "I-PER"], "spans": True}
    return {
        "labels": ({"ignore": 2}, "update", labels, labels[::-1]),
        "text": ({}, "update", words, words[::-1]),
        "masks": ({}, "update", bits, bits[::-1]),
        "one score": ({"bins": 4}, "update_logits", labels % 2, logits[:, 0]),
        "scores": ({"top_k": 2}, "update_logits", labels, logits),
        "cells": ({"multilabel": True}, "update_logits", np.ma.array(bits, mask=logits > 1), logits),
        "sets": ({"multilabel": True}, "update", sets, sets[::-1]),
        "sets and cells": ({"multilabel": True}, "update", sets, bits[::-1]),
        "sentences": ({"spans": True}, "update", sentences, [tags[::-1] for tags in sentences]),
        "padded sentences": (tags, "update_logits", np.ma.array(bits, mask=logits > 1), rng.normal(size=(60, 3, 3))),
    }


@pytest.mark.parametrize("case", shuffled_cases())
def test_shuffled_times_count_as_row_by_row(case):
    settings, method, *sides = shuffled_cases()[case]
    rng = np.random.default_rng(1)
    options = {"time": rng.integers(0, 12, 60), "counts": rng.integers(0, 3, 60), "groups": list("xyz" * 20)}
    whole, by_row = (ct.Window(ct.Accumulator(**settings), seconds=10) for _ in range(2))
    getattr(whole, method)(*sides, **options)
    for row in (slice(first, first + 1) for first in range(60)):
        getattr(by_row, method)(*(side[row] for side in sides), **{name: each[row] for name, each in options.items()})
    assert whole.late == by_row.late > 0
    for now in (11, 15):
        results = [window.result(now=now) for window in (whole, by_row)]
        assert [(r.n, table(r), table(r.groups["x"])) for r in results] == [
            (r.n, table(r), table(r.groups["x"])) for r in results[::-1]
        ]
