"""Slices by what tables hold: numbers with gaps, dates, ranges and several levels."""

import datetime

import numpy as np
import pytest

import classtally as ct

pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")
pa = pytest.importorskip("pyarrow")

DAYS = [datetime.date(2026, 1, 1), datetime.date(2026, 1, 2), None, datetime.date(2026, 1, 2)]
MOMENTS = pd.to_datetime(DAYS)


def sizes(groups):
    return {key: r.n for key, r in ct.score([0, 1, 1, 0], [0, 1, 0, 0], groups=groups).groups.items()}


@pytest.mark.parametrize("wrap", [np.array, np.float32, np.float16, pd.Series, pl.Series, pa.array, list])
def test_a_gap_among_numbers_is_the_slice_none(wrap):
    assert sizes(wrap([1.0, 2.0, np.nan, 2.0])) == {1: 1, 2: 2, None: 1}


def test_a_gap_in_a_later_or_larger_batch():
    groups = np.where(np.arange(300_000) % 3, 1, np.nan)
    rows = np.zeros(len(groups), int)
    state = ct.Accumulator().update(rows[1:3], rows[1:3], groups=groups[1:3]).update(rows, rows, groups=groups)
    assert {key: r.n for key, r in state.result().groups.items()} == {1: 200_002, None: 100_000}


@pytest.mark.parametrize(
    "days",
    [
        DAYS,
        np.array(DAYS, "M8[D]"),
        np.array(DAYS, "M8[ns]"),
        MOMENTS,
        pd.Series(MOMENTS).astype("category"),
        MOMENTS.tz_localize("UTC").tz_convert("Asia/Seoul"),
        MOMENTS.to_period("D"),
        pl.Series(DAYS),
        pa.array(DAYS),
        pa.array(MOMENTS),
    ],
    ids=lambda days: type(days).__name__,
)
def test_dates_are_the_same_slices_in_every_container(days):
    assert sizes(days) == {"2026-01-01": 1, "2026-01-02": 2, None: 1}


def test_times_ranges_periods_and_durations_are_their_text():
    assert sizes(MOMENTS + pd.Timedelta("90min")) == {"2026-01-01T01:30": 1, "2026-01-02T01:30": 2, None: 1}
    assert sizes(pd.cut([1, 15, 99, 12], [0, 10, 20])) == {"(0, 10]": 1, "(10, 20]": 2, None: 1}
    assert sizes(pd.Series(MOMENTS).dt.to_period("M")) == {"2026-01": 3, None: 1}
    ages = pd.to_timedelta([1, 1, None, 2], unit="h")
    assert sizes(ages) == sizes(list(ages)) == {"1:00:00": 2, "2:00:00": 1, None: 1}


def test_each_level_of_a_multi_index_is_a_column():
    index = pd.MultiIndex.from_arrays([["eu", "eu", "us", "eu"], [1, 2, 1, 1]], names=["region", None])
    state = ct.Accumulator().update([0, 1, 1, 0], [0, 1, 0, 0], groups=index)
    assert sizes(index) == {("eu", 1): 2, ("eu", 2): 1, ("us", 1): 1}
    assert state.regroup("region").result().groups["eu"].n == 3
    with pytest.raises(ct.ClasstallyError, match="y_true is a MultiIndex"):
        ct.score(index, [0, 1, 0, 0])
