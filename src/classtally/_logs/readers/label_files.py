"""Files of one label a line, or `.npy` arrays, read side by side."""

import io
import os
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import islice, zip_longest
from typing import Any

import numpy as np

from classtally._inputs.arrays import Array
from classtally._logs.columns import USUAL_NAMES, Header
from classtally._logs.reading import Reading
from classtally._logs.records import Column, Records, Task, Values
from classtally._logs.sources.chunks import Chunker
from classtally._logs.sources.find import LogFile
from classtally._logs.sources.open import Stream, as_utf8, opened
from classtally._logs.spelling import is_blank
from classtally._support.errors import InputError

_ROWS = 2**17


def label_file_tasks(sources: Sequence[LogFile], reading: Reading) -> Generator[Task, None, None]:
    readers = [_labels(source, reading) for source in sources]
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
            yield partial(_records, sources, [column[:shared] for column in columns], first, reading)
            first += shared


def _length(column: list[Any], rest: Iterator[Any]) -> int:
    """The number of entries, not counting empty lines at the very end."""
    length = 0
    for number, value in enumerate((value for part in (column, rest) for value in part), 1):
        length = length if is_blank(value) else max(length, number)
    return length


def _labels(source: LogFile, reading: Reading) -> Any:
    with opened(source, reading.advance) as (stream, kind, _):
        if kind == "npy":
            yield from _array_labels(stream, source)
        elif kind != "text":
            raise InputError(
                f"{source.name} is a table, not a label a line. Pass it without --true-file or --pred-file."
            )
        else:
            chunker = Chunker(as_utf8(stream, reading.options.encoding), source.name, reading.spare_buffers)
            for chunk in chunker.chunks():
                text = chunk.text(0, chunk.size)
                chunker.release(chunk)
                yield from io.StringIO(text, newline=None).read().removesuffix("\n").split("\n")


def _array_labels(stream: Stream, source: LogFile) -> Iterator[Any]:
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


def _records(sources: Sequence[LogFile], lines: list[list[Any]], first: int, reading: Reading) -> list[Records]:
    names = tuple(os.path.basename(source.name) for source in sources)
    roles = zip_longest(lines, ["true"], fillvalue="pred")
    if not first and lines[0] and all(str(own[0]).strip().lower() in USUAL_NAMES[role] for own, role in roles):
        lines, first = [own[1:] for own in lines], 1
    header, size = Header(names, tuple(range(len(names))), names), len(lines[0])
    columns: dict[int, Column] = dict(enumerate(map(Values.of, lines)))
    plain = Records(names[0], header, size, columns, lambda row: f"Line {first + row + 1}")

    def reread(rows: Array) -> Records:
        may_be_empty = not reading.options.settings.task.has_one_label
        return plain.take(rows[[may_be_empty or not all(is_blank(own[row]) for own in lines) for row in rows.tolist()]])

    return [Records(names[0], header, size, columns, plain.place, reread=reread)]
