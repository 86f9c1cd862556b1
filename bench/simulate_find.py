"""Simulates how often `find` cries wolf, and whether it puts a planted slice first.

Run `python bench/simulate_find.py [SHARE [WORDS]]`. It prints the tables in docs/find.md, from that share of their
runs, for the cases whose names hold those words. Each run is a call of `ct.find_slices` on a table of ten columns.
"""

import functools
import sys
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import numpy as np
import pyarrow as pa

import classtally as ct

CATEGORIES = {"channel": 5, "lang": 20, "country": 40, "device": 3, "plan": 4, "version": 12, "store": 200}
CLASSES = 10
CLASS_SHARES = 1 / np.arange(1, CLASSES + 1) ** 1.5
CLASS_SHARES /= CLASS_SHARES.sum()  # from 50% down to 1.6%
ERROR_RATES = np.linspace(0.04, 0.22, CLASSES)  # the rare classes are the hard ones; 7% in all
USERS_ROWS = 50  # the mean; a few users have a hundred times as many


@functools.lru_cache(maxsize=2)
def columns_of(rows, seed=0):
    """Seven categories and three numbers. The runs share them, and draw their own labels and slices."""
    rng = np.random.default_rng([seed, rows])
    columns = {name: rng.integers(0, size, rows, np.uint8) for name, size in CATEGORIES.items()}
    columns["length"] = rng.lognormal(5, 1, rows).round()
    columns["amount"] = rng.lognormal(3, 1.5, rows).round(2)
    columns["latency"] = rng.gamma(2, 20, rows)
    return columns


def table_of(columns, true, pred):
    def named(codes, name, size):
        return pa.DictionaryArray.from_arrays(codes.astype(np.int16), [f"{name}{code}" for code in range(size)])

    arrays = {name: named(own, name, CATEGORIES[name]) if name in CATEGORIES else own for name, own in columns.items()}
    return pa.table({"label": true, "pred": pred, **arrays})


def draw_labels(rng, columns, is_mixed):
    """With `is_mixed`, each channel and each language has its own shares of the classes."""
    rows = len(columns["channel"])
    if not is_mixed:
        return np.searchsorted(np.cumsum(CLASS_SHARES)[:-1], rng.random(rows))
    shares = CLASS_SHARES * rng.lognormal(0, 1, (5, 1, CLASSES)) * rng.lognormal(0, 1, (1, 20, CLASSES))
    bounds = np.cumsum(shares / shares.sum(axis=-1, keepdims=True), axis=-1)[..., :-1]
    return (rng.random(rows)[:, None] > bounds[columns["channel"], columns["lang"]]).sum(axis=1)


def draw_predictions(rng, true, factors=1):
    pred = true.copy()
    wrong = np.flatnonzero(rng.random(len(true)) < ERROR_RATES[true] * factors)
    pred[wrong] = (true[wrong] + rng.integers(1, CLASSES, len(wrong))) % CLASSES
    return pred


def draw_users(rng, columns):
    """Each user keeps five of the columns, and has an error rate of their own, about half or double the usual."""
    rows = len(columns["channel"])
    activity = rng.lognormal(0, 1.5, rows // USERS_ROWS)
    users = np.searchsorted(np.cumsum(activity / activity.sum())[:-1], rng.random(rows))
    kept = {name: columns[name][users] for name in ("lang", "country", "device", "plan", "version")}
    return columns | kept | {"user": users}, rng.gamma(2, 0.5, len(activity))[users]


def plant(rng, columns, shape):
    """The columns and the rows of a slice of 0.5%."""
    chosen = {name: columns[name] == rng.integers(size) for name, size in CATEGORIES.items()}
    if shape == "a column":
        return {"store"}, chosen["store"]
    if shape == "a pair":
        return {"channel", "country"}, chosen["channel"] & chosen["country"]
    if shape == "a pair with a range":
        start = rng.choice([0, 0.9, rng.uniform(0, 0.9)])
        low, high = np.quantile(columns["amount"][:100_000], [start, start + 0.1])
        return {"lang", "amount"}, chosen["lang"] & (columns["amount"] >= low) & (columns["amount"] < high)
    languages = np.isin(columns["lang"], rng.choice(CATEGORIES["lang"], 2, replace=False))
    return {"channel", "lang", "length"}, chosen["channel"] & languages & (columns["length"] >= 290)


def rows_of(finding, columns):
    """The columns and the rows that its conditions select."""
    chosen, unwanted, bounds = {}, {}, {}
    for condition in finding.where:
        name = next(name for name in columns if condition.startswith(name))
        sign, value = condition[len(name) :].partition("=")[::2] if "=" in condition else ("<", condition.split("<")[1])
        if sign in ("", "!"):
            (unwanted if sign else chosen).setdefault(name, []).append(int(value.removeprefix(name)))
        else:
            holds = columns[name] >= float(value) if sign == ">" else columns[name] < float(value)
            bounds[name] = bounds.get(name, True) & holds
    masks = [*bounds.values(), *(np.isin(columns[name], values) for name, values in chosen.items())]
    masks += [~np.isin(columns[name], values) for name, values in unwanted.items()]
    return {*chosen, *unwanted, *bounds}, np.logical_and.reduce(masks)


class Case(NamedTuple):
    name: str
    rows: int
    runs: int
    shape: str | None = None  # of the planted slice
    metric: str = "accuracy"
    is_mixed: bool = False
    has_users: bool = False
    cluster: str | None = None
    has_baseline: bool = False


def run(case, number):
    """Whether there is a finding; or with a planted slice, whether that is first, and whether it is alone."""
    rng = np.random.default_rng([number, *case.name.encode()])
    columns, factors = columns_of(case.rows), 1
    if case.has_users:
        columns, factors = draw_users(rng, columns)
    baseline = None
    if case.has_baseline:  # one device is always weak, and the mix of classes shifts
        earlier = columns_of(case.rows, 1)
        true = draw_labels(rng, earlier, case.is_mixed)
        baseline = table_of(earlier, true, draw_predictions(rng, true, 1 + (earlier["device"] == 0)))
        factors = 1 + (columns["device"] == 0)
    if case.shape:
        names, planted = plant(rng, columns, case.shape)
        factors = factors * (1 + planted)
    true = draw_labels(rng, columns, case.is_mixed)
    table = table_of(columns, true, draw_predictions(rng, true, factors))
    found = ct.find_slices(
        table, list(columns_of(case.rows)), metric=case.metric, cluster=case.cluster, baseline=baseline
    )
    if not (case.shape and found):
        return bool(found), False
    own_names, own = rows_of(found[0], columns)
    assert own.sum() == found[0].n
    is_first = own_names == names and (own & planted).sum() >= 2 / 3 * (own | planted).sum()
    return is_first, is_first and len(found) == 1


NOTHING_PLANTED = [
    Case("one mix of classes", 100_000, 200),
    Case("the mix differs between slices", 100_000, 200, is_mixed=True),
    Case("the mix differs between slices, macro F1", 100_000, 200, metric="macro_f1", is_mixed=True),
    Case("a small log, the mix differs", 2000, 200, is_mixed=True),
    Case("a small log, the mix differs, macro F1", 2000, 200, metric="macro_f1", is_mixed=True),
    Case("users, without `--cluster`", 100_000, 10, has_users=True),
    Case("users, with `--cluster`", 100_000, 200, has_users=True, cluster="user"),
    Case("a baseline with a weak slice and another mix", 100_000, 100, is_mixed=True, has_baseline=True),
]
PLANTED = [
    *(Case(shape, 2_000_000, 40, shape) for shape in ("a column", "a pair", "a pair with a range")),
    Case("one channel, in two languages, on long texts", 2_000_000, 20, "a triple"),
    Case("a pair with a range, macro F1", 2_000_000, 20, "a pair with a range", "macro_f1"),
    Case("a pair, users, with `--cluster`", 2_000_000, 20, "a pair", has_users=True, cluster="user"),
    Case("a pair, against a baseline with a weak slice", 2_000_000, 20, "a pair", has_baseline=True),
]


def print_table(header, cases, pool, share, words):
    print(f"\n| {' | '.join(header)} |\n|:--|{'--:|' * (len(header) - 1)}")
    for case in cases:
        if words in case.name:
            runs = max(1, round(share * case.runs))
            counts = np.sum(list(pool.map(functools.partial(run, case), range(runs))), axis=0)
            cells = [case.name, f"{case.rows:,}", runs, *counts][: len(header)]
            print(f"| {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    share, words = float(sys.argv[1]) if sys.argv[1:] else 1, " ".join(sys.argv[2:])
    with ProcessPoolExecutor() as pool:
        print_table(["nothing is planted", "rows", "logs", "with a finding"], NOTHING_PLANTED, pool, share, words)
        print_table(["the planted slice", "rows", "logs", "is first", "is alone"], PLANTED, pool, share, words)
