"""Files of one label a line, or `.npy` arrays, read side by side."""

import io
import os
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import islice, zip_longest
from typing import Any

import numpy as np

from classtally._logs.block import Block, Task
from classtally._logs.chunks import Chunker
from classtally._logs.finding import Input
from classtally._logs.opening import Advance, Stream, as_utf8, opened, undecodable
from classtally._logs.plan import USUAL_NAMES, Plan
from classtally._logs.spelling import is_blank
from classtally._support.errors import InputError

_ROWS = 2**17


def label_file_tasks(sources: Sequence[Input], plan: Plan, advance: Advance) -> Generator[Task, None, None]:
    readers = [_labels(source, plan, advance) for source in sources]
    with ExitStack() as stack:
        for reader in readers:
            stack.callback(reader.close)
        first = 0
        while any(columns := [list(islice(reader, _ROWS)) for reader in readers]):
            shared = min(map(len, columns))
            if shared < max(map(len, columns)):
                lengths = [first + _length(column, reader) for column, reader in zip(columns, readers, strict=True)]
                if max(lengths) > first + shared:
                    sizes = ", ".join(
                        f"{source.name} has {size:,}" for source, size in zip(sources, lengths, strict=True)
                    )
                    raise InputError(f"The files differ in length: {sizes} labels. Give each a line for every row.")
            yield partial(_blocks, sources, [column[:shared] for column in columns], first, plan)
            first += shared


def _length(column: list[Any], rest: Iterator[Any]) -> int:
    """The number of entries, not counting empty lines at the very end."""
    length = 0
    for number, value in enumerate((value for part in (column, rest) for value in part), 1):
        length = length if is_blank(value) else max(length, number)
    return length


def _labels(source: Input, plan: Plan, advance: Advance) -> Any:
    with opened(source, advance) as (stream, kind, _):
        if kind == "npy":
            yield from _array_labels(stream, source)
        elif kind != "text":
            raise InputError(
                f"{source.name} is a table, not a label a line. Pass it without --true-file or --pred-file."
            )
        else:
            try:
                for chunk in Chunker(as_utf8(stream, plan.encoding), source.name, plan.skip_bad):
                    yield from io.StringIO(chunk.text(), newline=None).read().removesuffix("\n").split("\n")
            except UnicodeError as error:
                raise undecodable(source.name, error) from None


def _array_labels(stream: Stream, source: Input) -> Iterator[Any]:
    npy = np.lib.format
    try:
        read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
        shape, _, dtype = read_header(stream)
    except ValueError as error:
        raise InputError(f"{source.name} is a damaged .npy file ({error}). Save it again.") from None
    if dtype.kind not in "biufSU" or not shape or shape[1:] not in ((), (1,)):
        raise InputError(
            f"{source.name} holds {dtype} in the shape {shape}. Save one label a row, as numbers or with "
            "astype(str); for scores, take argmax(axis=1) first."
        )
    for start in range(0, shape[0], _ROWS):
        size = min(_ROWS, shape[0] - start) * dtype.itemsize
        if len(data := stream.read(size)) < size:
            raise InputError(f"{source.name} is cut short. Save or copy it again.")
        yield from np.frombuffer(data, dtype).tolist()


def _blocks(sources: Sequence[Input], columns: list[list[Any]], first: int, plan: Plan) -> list[Block]:
    names, size = [os.path.basename(source.name) for source in sources], len(columns[0])

    def of_rows(rows: Sequence[int], values: list[list[Any]]) -> Block:
        return Block(len(rows), values, names, lambda row: f"Line {first + rows[row] + 1}")

    def carefully() -> Block:
        rows = [
            row
            for row, values in enumerate(zip(*columns, strict=True))
            if (not plan.settings.task.has_one_label) or not all(map(is_blank, values))
        ]
        rows = rows[has_header:]
        return of_rows(rows, [[column[row] for row in rows] for column in columns])

    roles = zip_longest(columns, ["true"], fillvalue="pred")
    has_header = (
        not first and size > 0 and all(str(column[0]).strip().lower() in USUAL_NAMES[role] for column, role in roles)
    )
    block = of_rows(range(size), columns)
    block.carefully = carefully
    return [carefully() if has_header else block]
