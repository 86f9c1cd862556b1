"""A frame as a log in each format."""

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
