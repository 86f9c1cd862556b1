"""The search for weak slices, beside DuckDB counting the same pairs of columns."""

import itertools

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import classtally as ct
from bench.log_files import ROWS, peak_memory
from bench.simulate_find import CATEGORIES, columns_of, draw_labels, draw_predictions, table_of
from bench.workloads import labels

PART_ROWS = ROWS // 10


def write_log(path, parts=10):
    """Ten columns, of which one pair of values has twice the errors. Returns that pair's conditions."""
    rng = np.random.default_rng(0)
    writer = None
    for part in range(parts):
        columns = columns_of(PART_ROWS, part)
        true = draw_labels(rng, columns, is_mixed=False)
        pred = draw_predictions(rng, true, 1 + ((columns["channel"] == 1) & (columns["country"] == 7)))
        table = table_of(columns, true, pred)
        table = table.cast(pa.schema([(f.name, pa.string() if f.name in CATEGORIES else f.type) for f in table.schema]))
        writer = writer or pq.ParquetWriter(path, table.schema)
        writer.write_table(table)
    writer.close()
    return ["channel=channel1", "country=country7"]


def grouping_sets(path):
    """Rows and errors by true class, for each column and pair. DuckDB is given the numbers' bins by a formula."""
    numbers = ("length", "amount", "latency")
    binned = ", ".join([*CATEGORIES, *(f"floor(4 * ln(1 + {name}))::INT AS {name}" for name in numbers)])
    names = [*CATEGORIES, *numbers]
    sets = ", ".join(f"({', '.join(each)}, label)" for size in (1, 2) for each in itertools.combinations(names, size))
    query = (
        f"SELECT {', '.join(names)}, label, count(*), sum((label != pred)::INT) "
        f"FROM (SELECT label, pred, {binned} FROM '{path}') GROUP BY GROUPING SETS ({sets})"
    )
    duckdb.execute("SET enable_progress_bar=false")
    return lambda: duckdb.sql(query).to_arrow_table()


def test_ten_columns_of_parquet(race, folder):
    path = folder / "log.parquet"
    planted = write_log(path)
    assert ct.find_slices(path)[0].where == planted
    peers = {"DuckDB's `GROUPING SETS`": grouping_sets(path)}
    race("find, 10M rows of 10 columns from Parquet", lambda: ct.find_slices(path), peers, 5, rows=ROWS, rounds=2)


def test_memory_is_flat(probe, measure, folder):
    def peak(parts):
        write_log(folder / "log.parquet", parts)
        return peak_memory("find", folder / "log.parquet")

    usual, longer = probe("find's memory", lambda: (peak(10), peak(30)))
    measure("find, peak memory for 10M rows of 10 columns", usual / 1e6, "MB", limit=500)
    measure("find, peak memory for 30M rows", longer / 1e6, "MB", limit=500)


def test_too_many_values_are_refused_early(timed, folder):
    rng = np.random.default_rng(0)
    true, pred = labels(ROWS // 5, 10)
    values = pa.array([f"value{number}" for number in range(200)])
    columns = {f"c{number}": values.take(rng.integers(0, 200, len(true))) for number in range(70)}
    pq.write_table(pa.table({"label": true, "pred": pred, **columns}), folder / "log.parquet", row_group_size=2**17)

    def refused():
        with pytest.raises(ct.ClasstallyError, match="Drop 'c"):
            ct.find_slices(folder / "log.parquet")

    refused()  # compiles
    timed("find refuses 70 columns of 200 values", refused, limit=5)


def test_a_thousand_classes(timed):
    columns = columns_of(2 * PART_ROWS)
    true, pred = labels(2 * PART_ROWS, 1000)
    is_spoiled = (columns["store"] == 3) & (np.random.default_rng(1).random(len(true)) < 0.3)
    table = table_of(columns, true, np.where(is_spoiled, (true + 1) % 1000, pred))
    found = timed("find, 2M rows of 10 columns and 1,000 classes", lambda: ct.find_slices(table), rounds=3)
    assert found[0].where == ["store=store3"]
