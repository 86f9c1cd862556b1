"""`+` leaves its operands and earlier results as they were, though `sum` doesn't copy its total at each step."""

import itertools
import sys
import threading

import numpy as np
import pytest

import classtally as ct
from classtally._state.state import State


def shard(number, slices=40):
    keys = np.arange(slices) + slices * number
    return ct.Accumulator(confusion=True, shard=number).update(keys % 3, keys % 2, groups=keys)


def test_every_partial_sum_stays_whole_and_independent():
    shards = list(map(shard, range(40)))
    expected = [shards[0].copy().merge(*shards[1:count]).to_bytes() for count in range(2, 41)]
    totals = list(itertools.accumulate(shards))[1:]
    branch = totals[25] + shard(99)
    with pytest.raises(ct.ClasstallyError, match="twice"):
        totals[-1] + shards[3]
    for changed in (*shards, branch):
        changed.update([7], [7], groups=[0])
    for place in np.random.default_rng(0).permutation(len(totals)):
        assert totals[place].to_bytes() == expected[place]
        totals[place].update([8], [8], groups=[0])
    assert branch.result().n == 28 * 40 + 1


def test_the_slices_copied_grow_as_the_shards_do(monkeypatch):
    shards, copied, copy = list(map(shard, range(200))), [], State.copy
    monkeypatch.setattr(State, "copy", lambda state: copied.append(len(state.groups)) or copy(state))
    assert sum(shards).result().n == 8000
    assert sum(copied) < 10 * 8000  # a copy at each step would make it 100 times


@pytest.mark.parametrize("make", [ct.Accumulator, lambda: ct.Window(ct.Accumulator(), seconds=60)])
def test_an_interrupt_anywhere_in_a_merge_leaves_no_lock_held(make):
    """Python handles a signal as a function starts or a call returns."""

    def merge_until(event_number):
        events = itertools.count()

        def interrupt(frame, event, _):
            if event in ("call", "c_return") and next(events) == event_number:
                raise KeyboardInterrupt

        sys.setprofile(interrupt)
        try:
            first.merge(second)
        except KeyboardInterrupt:
            return False
        finally:
            sys.setprofile(None)
        return True

    def try_locks():
        free.extend(state._lock.acquire(blocking=False) for state in (first, second))

    for event_number in itertools.count():
        first, second, free = make(), make(), []
        is_done = merge_until(event_number)
        (thread := threading.Thread(target=try_locks)).start()
        thread.join()
        assert free == [True, True], event_number
        if is_done:
            break
    assert event_number > 20
