"""Every row is counted, or reported as left out with the reason. Only a mask takes rows away without a trace."""

import numpy as np
import pytest

import classtally as ct
from tests.laws.modes import HOLDERS, MODES, ROWS, TASKS

RNG = np.random.default_rng(1)
IS_IGNORED, IS_WEIGHTLESS, IS_MASKED = RNG.random((3, ROWS)) < 0.15
IS_IGNORED[:3] = True  # so that a first batch has no row that counts
OPTIONS = {
    "sample_weight": np.where(IS_WEIGHTLESS, 0, 0.5),
    "counts": RNG.integers(0, 4, ROWS),
    "mask": ~IS_MASKED,
    "groups": np.arange(ROWS) % 3,
}
BATCHES = np.split(np.arange(ROWS), [3, 4, 100])


def padded(name):
    task = TASKS[name]
    return task._replace(true=np.where(IS_IGNORED, -100, task.true.T).T, settings=task.settings | {"ignore": -100})


def accounts(r):
    summary = getattr(r, "a", r).to_dict()
    return {"n": summary["n"], **{why: rows for why, rows in summary["dropped"].items() if rows}}


def filled(holder, name, chosen):
    task = padded(name)
    state = HOLDERS[holder](**task.settings)
    for rows in BATCHES:
        task.count(state, rows, **{option: OPTIONS[option][rows] for option in chosen})
    return state


@pytest.mark.parametrize("chosen", [(), ("counts", "mask"), tuple(OPTIONS)], ids="+".join)
@pytest.mark.parametrize(("holder", "name"), MODES)
def test_rows_given_are_rows_counted_and_rows_left_out(holder, name, chosen):
    state = filled(holder, name, chosen)
    times = OPTIONS["counts"] * OPTIONS["mask"] if chosen else np.ones(ROWS, int)
    tokens = 5 if name.endswith("tags") else 1  # `n` and "ignored" are then of tokens, and the rest of sentences
    is_weightless = IS_WEIGHTLESS & ("sample_weight" in chosen)
    expected = {
        "n": tokens * times[~is_weightless & ~IS_IGNORED].sum(),
        "ignored": tokens * times[~is_weightless & IS_IGNORED].sum(),
        "zero_weight": times[is_weightless].sum(),
    }
    assert accounts(state.result()) == {why: rows for why, rows in expected.items() if rows}
    assert accounts(ct.from_bytes(state.to_bytes()).result()) == accounts(state.result())


@pytest.mark.parametrize(("holder", "name"), [mode for mode in MODES if mode[0] in ("accumulator", "comparison")])
def test_merging_and_regrouping_lose_no_row(holder, name):
    state = filled(holder, name, OPTIONS)
    whole, cut = accounts(state.result()), accounts(state.regroup(where={"group": [0, 2]}).result())
    assert accounts((state + state).result()) == {why: 2 * rows for why, rows in whole.items()}
    assert accounts(state.regroup().result()) == whole
    gone = accounts(state.result().groups[1])
    assert all(cut[why] + gone.get(why, 0) == rows for why, rows in whole.items())
    assert cut["filtered"] == (gone["n"] + gone.get("ignored", 0)) / (5 if name.endswith("tags") else 1)


@pytest.mark.parametrize("size", [1, 7, ROWS])
def test_a_window_of_rows_accounts_for_the_rows_since_its_first(size):
    task = padded("labels")
    window = ct.Window(ct.Accumulator(ignore=-100), rows=50, buckets=50)
    for start in range(0, ROWS, size):
        task.count(window, slice(start, start + size))
    before_first = np.flatnonzero(~IS_IGNORED)[-51]
    assert accounts(window.result()) == {"n": 50, "ignored": ROWS - 1 - before_first - 50}


@pytest.mark.parametrize("size", [1, 7, ROWS])
def test_a_window_of_seconds_accounts_for_late_rows(size):
    task, is_late = padded("labels"), (np.arange(ROWS) % 10 == 9) & ~IS_IGNORED
    window, times = ct.Window(ct.Accumulator(ignore=-100), seconds=1000), np.where(is_late, 0, 5000 + np.arange(ROWS))
    for start in range(0, ROWS, size):
        task.count(window, rows := slice(start, start + size), time=times[rows])
    assert window.late == is_late.sum()
    assert accounts(window.result()) == {"n": ROWS - window.late - IS_IGNORED.sum(), "ignored": IS_IGNORED.sum()}
