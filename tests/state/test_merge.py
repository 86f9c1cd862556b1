import copy
import itertools
import pickle
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import classtally as ct
from tests.support import predictions, refused, table

LABELS = st.sampled_from([[0, 1, 2], [-5, 2**40, 2**70], ["a", "b", "고"], list(range(0, 1200, 3))])


def shard(name, true=("a",), **settings):
    return ct.Accumulator(shard=name, **settings).update(true, true)


@given(data=st.data(), labels=LABELS, declared=st.booleans(), ignores=st.booleans(), weighted=st.booleans())
def test_any_split_and_merge_tree_gives_the_same_state(data, labels, declared, ignores, weighted):
    label = st.sampled_from(labels)
    # Quarters add exactly, so that weighted states can be compared by their bytes too.
    row = st.tuples(label, label, st.sampled_from(["eu", "us", 3]), st.integers(0, 3), st.integers(0, 8))
    rows = data.draw(st.lists(row, min_size=1, max_size=30))
    like = ct.Accumulator(labels if declared else None, confusion=True, ignore=labels[1] if ignores else None)

    def counted(accumulator, part):
        true, pred, groups, counts, quarters = ([row[field] for row in part] for field in range(5))
        weights = np.array(quarters) / 4 if weighted else None
        return accumulator.update(np.array(true), np.array(pred), groups=groups, counts=counts, sample_weight=weights)

    shuffled = data.draw(st.permutations(rows))
    cuts = [0, *sorted(data.draw(st.lists(st.integers(0, len(rows)), max_size=6))), len(rows)]
    pool = [like.empty() for _ in range(3)]
    for start, stop in itertools.pairwise(cuts):
        counted(data.draw(st.sampled_from(pool)), shuffled[start:stop])
    while len(pool) > 1:
        first, second = (pool.pop(data.draw(st.integers(0, len(pool) - 1))) for _ in range(2))
        pool.append(first.merge(ct.from_bytes(second.to_bytes())) if data.draw(st.booleans()) else first + second)
    assert pool[0].to_bytes() == counted(like.empty(), rows).to_bytes()


@given(
    rows=st.lists(st.integers(0, 9), min_size=1, max_size=20),
    place=st.integers(0, 19),
    bad=st.sampled_from([None, 0.5, float("nan"), "3", "x", [1]]),
    side=st.sampled_from(["y_true", "y_pred"]),
)
def test_a_refused_batch_leaves_the_bytes_unchanged(rows, place, bad, side):
    accumulator = ct.Accumulator(confusion=True).update([3], [4], groups=["eu"])
    spoiled = [*rows, 0]
    spoiled[1 + place % len(rows)] = bad
    with refused(accumulator, rf"{side}\[{1 + place % len(rows)}\]"):
        accumulator.update(**{"y_true": [*rows, 0], "y_pred": [*rows, 0], side: spoiled}, groups=range(len(spoiled)))


@pytest.mark.parametrize(
    ("change", "step"),
    [
        (lambda acc: acc.update(["b", "z"], ["y", "a"], groups=["us", "eu"], sample_weight=[0.5, 2]), 1),
        (lambda acc: acc.update(["a"], ["b"]), 1),
        (lambda acc: acc.merge(shard("other", ["q"], confusion=True)), 1),
        # Nearly all of these lines work on a copy.
        (lambda acc: acc.merge(shard("other", ["q"], confusion=True), shard("third", ["a"], confusion=True)), 11),
    ],
)
@pytest.mark.filterwarnings("ignore:One state is sliced")
def test_an_interrupt_at_any_line_leaves_all_or_nothing(change, step):
    start = ct.Accumulator(confusion=True, shard="first").update(["a", "b"], ["a", "a"], groups=["eu", "eu"])
    before, after = start.to_bytes(), change(start.copy()).to_bytes()
    outcomes = set()
    for line in itertools.count(0, step):
        accumulator, lines = start.copy(), itertools.count()

        def interrupt(frame, event, _, line=line, lines=lines):
            # The lines of `with` statements are left out: tracing, unlike a signal, can stop before the exit.
            is_due = event == "line" and "/_state/" in frame.f_code.co_filename and next(lines) == line
            if is_due and frame.f_code.co_name not in ("transaction", "copy", "add", "merge_states"):
                raise KeyboardInterrupt
            return interrupt

        tracer = sys.gettrace()  # a debugger's, or that of coverage
        sys.settrace(interrupt)
        try:
            change(accumulator)
        except KeyboardInterrupt:
            outcomes.add(accumulator.to_bytes())
            assert change(accumulator).to_bytes() == after
        finally:
            sys.settrace(tracer)
        if next(lines) <= line:
            break
    assert outcomes == {before}


def test_operands_are_untouched_and_the_sum_can_go_on():
    a, b = ct.Accumulator(3).update([0], [1]), ct.Accumulator(3).update([2], [2])
    before = a.to_bytes(), b.to_bytes()
    for total in (a + b, sum([a, b]), a.empty().merge(a, b), sum([a]).merge(b)):
        assert total.update(np.array([0]), np.array([0])).result().n == 3
    assert (a.to_bytes(), b.to_bytes()) == before
    assert (a + a.empty()).to_bytes() == before[0]
    assert a.merge(a).result().n == 2


def test_declared_labels_align_by_label():
    merged = ct.Accumulator(["a", "b"]).update(["a"], ["a"]) + ct.Accumulator(["b", "a"]).update(["a"], ["b"])
    assert table(merged.result()) == {"a": (1, 0, 1), "b": (0, 1, 0)}


@pytest.mark.parametrize(
    "settings",
    [
        {"labels": 3},
        {"multilabel": True},
        {"ignore": 0},
        {"confusion": True},
        {"threshold": 0.4},
        {"top_k": 2},
        {"bins": 5},
    ],
)
def test_different_settings_are_refused_by_name(settings):
    accumulator = ct.Accumulator()
    with refused(accumulator, f"{next(iter(settings))}="):
        accumulator.merge(shard("fine"), ct.Accumulator(**settings))


@pytest.mark.filterwarnings("ignore:One state is sliced")
def test_other_things_that_do_not_merge():
    accumulator = ct.Accumulator().update([1], [1], groups={"region": ["eu"]})
    others = {
        "meets the label 1": ct.Accumulator().update(["1"], ["1"]),
        "same columns": ct.Accumulator().update([1], [1], groups={"tier": ["eu"]}),
        r"merge\(\*states\)": [accumulator],
        "Comparison": ct.Comparison(),
        "int64": ct.Accumulator().update([1], [1], counts=[2**63 - 1]),
    }
    for message, other in others.items():
        with refused(accumulator, message):
            accumulator.merge(other)


def test_a_shard_is_never_counted_twice():
    a, b, c = map(shard, "abc")
    total = ct.from_bytes((a + b).to_bytes())
    with refused(total, "'a' is in both"):
        total.merge(c, a)
    with refused(total, "neither added nor skipped"):
        total.merge(b + c, duplicates="skip")
    with refused(total, "neither added nor skipped"):
        total.merge(shard(None) + b, duplicates="skip")
    total.merge(a, c, c, a + b, duplicates="skip")
    assert (total.result().n, total.shards) == (3, {"a", "b", "c"})


def test_reset_copy_and_empty():
    total = shard("a", confusion=True) + shard("b", confusion=True)
    for copied in (total.copy(), copy.copy(total), copy.deepcopy(total), pickle.loads(pickle.dumps(total))):
        assert copied.to_bytes() == total.to_bytes()
        assert copied.reset().to_bytes() == ct.Accumulator(shard="a", confusion=True).to_bytes()
    assert total.empty().to_bytes() == ct.Accumulator(confusion=True).to_bytes()
    assert (total.result().n, total.empty(shard=7).shards) == (2, {"7"})


def test_the_confusion_table_survives_turning_sparse():
    true, pred = predictions(3000, 600)
    order = np.argsort(np.maximum(true, pred))
    accumulator = ct.Accumulator(confusion=True)
    for part in np.array_split(order, 400):
        accumulator.update(true[part], pred[part])
    assert accumulator.to_bytes() == ct.Accumulator(confusion=True).update(true, pred).to_bytes()


def test_max_bytes_is_checked_before_allocating():
    with pytest.raises(ct.ClasstallyError, match="max_bytes"):
        ct.Accumulator(10**12)
    accumulator = ct.Accumulator(max_bytes=20_000, confusion=True).update(range(100), range(100))
    with refused(accumulator, "max_bytes=20,000"):
        accumulator.update(range(1000), range(1000))
    with refused(accumulator, "max_bytes=20,000"):
        accumulator.update(*predictions(5000, 100, right=0))


@pytest.mark.parametrize(
    "settings",
    [
        {"labels": 0},
        {"labels": True},
        {"labels": "abc"},
        pytest.param({"labels": {"a", "b"}}, id="a set"),
        {"labels": []},
        {"labels": [1, 1.0]},
        {"labels": [1, "1"]},
        {"labels": 2, "ignore": "1"},
        {"ignore": [0, "0"]},
        {"threshold": 2},
        {"threshold": [0.1, 0.2]},
        {"top_k": 0},
        {"bins": [0.5, 0.2]},
        {"shard": ""},
        {"confusion": "yes"},
        {"multilabel": True, "confusion": True},
    ],
    ids=repr,
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(ct.ClasstallyError):
        ct.Accumulator(**settings)


@pytest.mark.filterwarnings("error::UserWarning")
def test_thresholds_merge_by_label():
    def made(labels, threshold):
        return ct.Accumulator(labels, multilabel=True, threshold=threshold).update_proba([{"a"}], [[0.3, 0.3]])

    with refused(state := made(["a", "b"], [0.2, 0.5]), "threshold="):
        state.merge(made(["b", "a"], [0.2, 0.5]))
    state.merge(made(["b", "a"], [0.5, 0.2]), made(["a", "b"], {"b": 0.5, "a": 0.2}))
    assert table(state.result()) == {"a": (3, 0, 0)}


@pytest.mark.filterwarnings("error::UserWarning")
def test_sliced_with_unsliced_draws_a_warning():
    with pytest.warns(UserWarning, match="sliced by 'region'"):
        ct.Accumulator().update([1], [1], groups={"region": ["eu"]}).merge(ct.Accumulator().update([1], [1]))
