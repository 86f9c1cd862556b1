"""A frame as a log in each format, and an Arrow table as each kind of table."""

import duckdb
import polars as pl
import pyarrow as pa


def arrow_stream(frame, path):
    rows = pa.Table.from_pandas(frame, preserve_index=False)
    with pa.ipc.new_stream(str(path), rows.schema) as writer:
        writer.write_table(rows, max_chunksize=100)


WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "tsv.gz": lambda frame, path: frame.to_csv(path, sep="\t"),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "parquet": lambda frame, path: frame.to_parquet(path, row_group_size=100),
    "categorical.parquet": lambda frame, path: frame.astype("category").to_parquet(path),
    "feather": lambda frame, path: frame.to_feather(path),
    "arrows": arrow_stream,
}

TABLES = {
    "arrow": lambda table: table,
    "stream": lambda table: table.to_reader(2),
    "pandas": lambda table: table.to_pandas(),
    "polars": pl.from_arrow,
    "lazy": lambda table: pl.from_arrow(table).lazy(),
    "duckdb": duckdb.from_arrow,
}
