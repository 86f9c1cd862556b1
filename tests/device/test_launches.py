"""A GPU spends some microseconds on each launch, whatever its size, so their number must not grow with the batch."""

import pytest

pytest.importorskip("torch")

import classtally as ct
from classtally._device import transfer
from tests.device.launches import UPDATES, Launches, Update


def launched(update, accumulator):
    """By the second update, since the first makes the tables."""
    tensors = update.tensors("meta")
    for _ in range(2):
        with Launches() as launches:
            update.run(accumulator, *tensors)
    return len(launches.calls)


@pytest.mark.parametrize("name", UPDATES)
def test_a_deferred_update_launches_few_operations(name):
    update = UPDATES[name]
    assert 0 < launched(update, ct.Accumulator(**update.settings, defer=True)) <= update.most


@pytest.mark.parametrize("name", UPDATES)
def test_without_defer_no_more_are_launched_before_the_copy_back(monkeypatch, name):
    class Fetched(Exception):
        pass

    def fetch(_):
        raise Fetched

    monkeypatch.setattr(transfer, "fetch", fetch)
    update = UPDATES[name]
    accumulator, tensors = ct.Accumulator(**update.settings), update.tensors("meta")
    for _ in range(2):
        with Launches() as launches, pytest.raises(Fetched):
            update.run(accumulator, *tensors)
    assert len(launches.calls) <= update.most


def test_launches_grow_only_past_the_cut():
    def of_rows(rows):
        return launched(Update(30, {"labels": 10}, "update", (rows,)), ct.Accumulator(10, defer=True))

    assert of_rows(1) == of_rows(5 * 10**6) < of_rows(10**8)
    assert of_rows(10**9) == of_rows(2 * 10**9)  # a quarter of the batch is now the budget
