"""Times, and their buckets."""

import datetime as dt

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import classtally as ct


def hours(path, every="1h", **options):
    return {key: part.n for key, part in ct.score_files(path, time="t", every=every, **options).result().groups.items()}


@pytest.mark.parametrize(
    ("times", "options"),
    [
        (["2026-03-25T10:15:00", "2026-03-25 10:59:59.999"], {}),
        (["2026-03-25T10:15:00Z", "2026-03-25T12:30:00+02:00"], {}),
        (["2026-03-25T10:15:00.123456789", " 2026-03-25 05:30:00-05:00", "2026-03-25 10:00:00 UTC"], {}),
        (["25/03/2026 10:15", "3/25/2026 10:15:00 AM", "2026/03/25 10:00", "25.03.2026 10:00"], {}),
        (["25 Mar 2026 10:15:00", '"Wed, 25 Mar 2026 12:15 +0200"'], {}),
        (["25 Mar 26 10h"], {"time_format": "%d %b %y %Hh"}),
        (["1774433700", "1774433700.5"], {"time_unit": "s"}),
        (["1774433700000"], {"time_unit": "ms"}),
    ],
)
def test_times_fall_into_utc_buckets(write, times, options):
    path = write("true,pred,t\n" + "".join(f"a,a,{time}\n" for time in times))
    assert hours(path, **options) == {"2026-03-25T10:00:00Z": len(times)}


def test_arrow_times_weeks_and_missing_times(tmp_path):
    moment = dt.datetime(2026, 3, 25, 10, 15, tzinfo=dt.UTC)
    for times in (pa.array([moment, None], pa.timestamp("ns", "Asia/Seoul")), pa.array([moment.date(), None])):
        pq.write_table(pa.table({"true": [1, 1], "pred": [1, 1], "t": times}), path := tmp_path / "log.parquet")
        assert hours(path, "1w") == {"2026-03-23T00:00:00Z": 1, None: 1}
    pq.write_table(
        pa.table({"true": [1], "pred": [1], "t": pa.array([moment], pa.timestamp("ms", "Asia/Seoul"))}), path
    )
    assert hours(path, "15m") == {"2026-03-25T10:15:00Z": 1}


@pytest.mark.parametrize(
    ("time", "message"), [("03/04/2026", "either way.*time_format="), ("1774433700", "time_unit=")]
)
def test_an_ambiguous_time_is_never_guessed_or_skipped(write, time, message):
    with pytest.raises(ct.ClasstallyError, match=f"line 2: .*{message}"):
        hours(write(f"true,pred,t\na,a,{time}\n"), skip_bad=True)


def test_seconds_among_milliseconds(write):
    with pytest.warns(UserWarning, match="1970"):
        ct.score_files(write("true,pred,t\na,a,1774433700000\na,a,1774433700\n"), time="t", every="1h", time_unit="ms")
