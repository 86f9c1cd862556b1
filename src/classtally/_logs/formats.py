"""Handing each file to the reader for its format."""

from collections.abc import Callable, Iterator

import pyarrow as pa

from classtally._logs.block import Task
from classtally._logs.chunks import Chunker
from classtally._logs.columnar import arrow_tasks, parquet_parts, parquet_tasks
from classtally._logs.delimited import delimited_tasks
from classtally._logs.finding import Input
from classtally._logs.jsonl import is_json, jsonl_tasks
from classtally._logs.opening import Advance, as_utf8, opened, undecodable
from classtally._logs.plan import Plan
from classtally._support.errors import InputError


def file_tasks(source: Input, plan: Plan, advance: Advance, on_empty: Callable[[Input], None]) -> Iterator[Task]:
    with opened(source, advance) as (stream, kind, is_seekable):
        if kind == "npy":
            raise InputError(f"{source.name} is a NumPy array. Pass two of them as --true-file and --pred-file.")
        if kind == "parquet":
            if not is_seekable:
                raise InputError(
                    f"{source.name} is Parquet, which can't be read from a pipe or compressed whole. "
                    "Save it as a plain file."
                )
            yield from parquet_tasks(source, plan, advance)
        elif kind == "arrow file" and is_seekable:
            with pa.OSFile(source.path) as file:
                reader = pa.ipc.open_file(file)
                for_each = (source.size or 0) // max(1, reader.num_record_batches)
                batches = (advance(for_each) or reader.get_batch(batch) for batch in range(reader.num_record_batches))  # type: ignore[func-returns-value]
                yield from arrow_tasks(reader.schema, batches, source, plan)
        elif kind != "text":
            stream.read(8 if kind == "arrow file" else 0)  # after its mark, a file is a stream
            reader = pa.ipc.open_stream(pa.PythonFile(stream, "r"))
            yield from arrow_tasks(reader.schema, reader, source, plan)
        else:
            try:
                chunker = Chunker(as_utf8(stream, plan.encoding), source.name, plan.skip_bad)
                start = chunker.stream.peek(2**16)
                if len(start) < 2**16 and not start.strip():
                    on_empty(source)
                else:
                    yield from (jsonl_tasks if is_json(start, source) else delimited_tasks)(chunker, source, plan)
            except UnicodeError as error:
                raise undecodable(source.name, error) from None


def parts_of(source: Input) -> list[Input]:
    """The pieces of a file that separate processes can read. Quotes can make any cut in text wrong."""
    with opened(source, lambda _: None) as (_, kind, is_seekable):
        return (parquet_parts(source) if kind == "parquet" and is_seekable else []) or [source]
