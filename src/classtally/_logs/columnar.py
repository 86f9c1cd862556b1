"""Parquet and Arrow files. Strings stay dictionary codes wherever the file has them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from classtally._inputs.arrays import Array
from classtally._logs.block import Block, Task, arranged, names_of
from classtally._logs.finding import Input
from classtally._logs.opening import Advance, reading
from classtally._logs.plan import Constant, Plan

_BATCH_ROWS = 2**20


@dataclass
class Layout:
    source: Input
    header: Sequence[str]
    found: Sequence[int | Constant]

    @staticmethod
    def of(schema: Any, source: Input, plan: Plan) -> "Layout":
        header = _flattened(schema.empty_table()).column_names
        return Layout(source, header, plan.resolve(header, source.folders, source.name))

    def block(self, table: Any, first_row: int, empty_rows: Callable[[], Array]) -> Block:
        table, names = _flattened(table), names_of(self.found, self.header)

        def of_rows(part: Any, rows: Any) -> Block:
            columns = arranged(self.found, lambda place: part[self.header[place]])
            return Block(len(rows), columns, names, lambda row: f"{self.source.name}, row {first_row + rows[row] + 1}")

        def carefully() -> Block:
            is_kept = ~empty_rows()
            # Slices, because `take` has no kernel for some types, such as Polars' strings.
            runs = np.flatnonzero(np.diff(is_kept, prepend=False, append=False)).reshape(-1, 2)
            parts = [table.slice(start, stop - start) for start, stop in runs.tolist()]
            return of_rows(pa.concat_tables([table.slice(0, 0), *parts]), np.flatnonzero(is_kept))

        block = of_rows(table, range(table.num_rows))
        block.carefully = carefully
        return block


def parquet_parts(source: Input) -> list[Input]:
    """The file as runs of row groups, none of them tiny."""
    with reading(source):
        return _parts(source, pq.read_metadata(source.path))


def parquet_tasks(source: Input, plan: Plan, advance: Advance) -> Iterator[Task]:
    with pq.ParquetFile(source.path) as file:
        metadata, layout = file.metadata, Layout.of(file.schema_arrow, source, plan)
        plain = {field.name for field in file.schema_arrow if not pa.types.is_nested(field.type)}
    first_rows = np.cumsum([0, *(metadata.row_group(group).num_rows for group in range(metadata.num_row_groups))])
    used = list(dict.fromkeys(layout.header[place] for place in layout.found if not isinstance(place, Constant)))
    roles = zip(names_of(layout.found, layout.header), plan.wanted, strict=True)
    # Not fields of structs, whose dictionaries pyarrow can't join across row groups.
    coded = [name for name, wanted in roles if name in plain and wanted.role in ("true", "pred", "by")]

    def batches(part: Input, columns: list[str] | None) -> Iterator[Any]:
        # With pre_buffer, memory would grow with the file.
        options = {"metadata": metadata, "read_dictionary": coded, "pre_buffer": False, "buffer_size": 2**20}
        with reading(source), pa.OSFile(source.path) as raw, pq.ParquetFile(raw, **options) as file:
            size = _BATCH_ROWS if columns else 2**13
            for batch in file.iter_batches(size, part.row_groups, columns, use_threads=False):
                yield pa.Table.from_batches([batch])

    def empty_rows(part: Input, start: int, size: int) -> Array:
        return np.concatenate([_is_empty(table) for table in batches(part, None)])[start : start + size]

    def blocks(part: Input, first_row: int) -> Iterator[Block]:
        done = 0
        for table in batches(part, used):
            yield layout.block(table, first_row + done, partial(empty_rows, part, done, len(table)))
            done += len(table)
        advance(part.size or 0)

    for part in _parts(source, metadata) if source.row_groups is None else [source]:
        yield partial(blocks, part, int(first_rows[(part.row_groups or [0])[0]]))


def arrow_tasks(schema: Any, batches: Iterable[Any], source: Input, plan: Plan) -> Iterator[Task]:
    layout, first_row = Layout.of(schema, source, plan), 0

    def blocks(table: Any, first_row: int) -> Iterator[Block]:
        for start in range(0, len(table), _BATCH_ROWS):
            part = table.slice(start, _BATCH_ROWS)
            yield layout.block(part, first_row + start, partial(_is_empty, part))

    gathered: list[Any] = []
    rows = nbytes = 0
    for batch in batches:
        gathered.append(batch)
        rows, nbytes = rows + len(batch), nbytes + batch.get_total_buffer_size()
        if rows >= _BATCH_ROWS // 8 or nbytes >= 2**23:
            yield partial(blocks, pa.Table.from_batches(gathered), first_row)
            gathered, first_row, rows, nbytes = [], first_row + rows, 0, 0
    yield partial(blocks, pa.Table.from_batches(gathered, schema), first_row)


def _parts(source: Input, metadata: Any) -> list[Input]:
    parts, first, rows = [], 0, 0
    for group in range(metadata.num_row_groups):
        rows += metadata.row_group(group).num_rows
        if rows >= _BATCH_ROWS // 4 or group == metadata.num_row_groups - 1:
            size = (source.size or 0) * rows // max(1, metadata.num_rows)
            parts.append(Input(source.path, size, range(first, group + 1)))
            first, rows = group + 1, 0
    return parts


def _is_empty(table: Any) -> Array:
    flags = reduce(pc.and_, (pc.is_null(column, nan_is_null=True) for column in _flattened(table).columns))
    return flags.to_numpy(zero_copy_only=False)


def _flattened(table: Any) -> Any:
    """The table with the fields of structs as columns named `a.b`."""
    while any(pa.types.is_struct(field.type) for field in table.schema):
        table = table.flatten()
    return table
