"""Text logs with something unusual in them, beside the same logs without it."""

import json
from functools import partial

import numpy as np
import pytest

import classtally as ct

ROWS = 2_000_000
KEYS = 200_000
ROWS_TO_A_BLANK = 10_000


def write_column(path, values):
    path.write_text("label,pred,value\n" + "".join(f"a,b,{value}\n" for value in values))
    return path


def times(unit):
    steps = np.arange(ROWS) * np.timedelta64(123_456_789, "ns")
    return np.datetime_as_string(np.datetime64("2026-01-01", "ns") + steps, unit, "UTC").tolist()


def with_blanks(values):
    return ["" if row % ROWS_TO_A_BLANK == 1 else value for row, value in enumerate(values)]


def within_twice(race, work, unusual, usual, **options):
    peers = {"without": partial(ct.score_files, usual, **options)}
    race(work, partial(ct.score_files, unusual, **options), peers, 1 / 2, rounds=3)


def test_other_events(race, folder):
    answer = '{"model": "v2", "label": "a", "pred": "b"}\n'
    others = {"same": answer.replace("v2", "v1"), "other": '{"path": "/health", "status": 200, "ms": 3}\n'}
    for name, line in others.items():
        (folder / f"{name}.jsonl").write_text((answer + 9 * line) * (ROWS // 10))
    work = "JSON Lines, 9 lines in 10 without the wanted keys"
    within_twice(race, work, folder / "other.jsonl", folder / "same.jsonl", where="model=v2")


@pytest.mark.parametrize("kind", ["nanoseconds", "blanks"])
def test_times(race, folder, kind):
    usual = write_column(folder / "usual.csv", times("us"))
    unusual = write_column(folder / "unusual.csv", times("ns") if kind == "nanoseconds" else with_blanks(times("us")))
    within_twice(race, f"`--time` with {kind}", unusual, usual, time="value", every="1h")


def test_blank_numbers(race, folder):
    numbers = np.random.default_rng(0).random(ROWS).tolist()
    usual = write_column(folder / "usual.csv", numbers)
    unusual = write_column(folder / "unusual.csv", with_blanks(numbers))
    within_twice(race, "`--where` on numbers with blanks", unusual, usual, where="value<0.5")


def test_many_keys(race, folder):
    jobs = []
    for keys in (KEYS, KEYS // 10):
        line = json.dumps({f"key{number}": number for number in range(keys)} | {"label": "a", "pred": "b"})
        (folder / f"{keys}.jsonl").write_text(f"{line}\n" * 3)
        jobs.append(partial(ct.score_files, folder / f"{keys}.jsonl"))
    race(
        f"3 JSON lines of {KEYS:,} keys",
        jobs[0],
        {"a tenth of the keys, ten times": jobs[1]},
        1 / 2,
        scale=10,
        rounds=3,
    )
