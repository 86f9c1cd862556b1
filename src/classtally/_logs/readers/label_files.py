"""Files of one label a line, and `.npy` arrays."""

import io
import os
from collections.abc import Iterator
from typing import Any, NoReturn

import numpy as np

from classtally._inputs.coded import Coded
from classtally._inputs.columns import read_array
from classtally._logs.readers.header import Constant, Header
from classtally._logs.readers.reading import Reading
from classtally._logs.readers.records import Records, Values
from classtally._logs.sources.chunks import Chunker
from classtally._logs.sources.find import LogFile
from classtally._logs.sources.open import Opened, Stream
from classtally._support.errors import InputError

_CELLS = 2**19


def refuse_as_log(_: Opened, file: LogFile, reading: Reading) -> NoReturn:
    raise InputError(f"{file.name} is a NumPy array. Pass two of them as --true-file and --pred-file.")


def _records(file: LogFile, reading: Reading, column: Values, first: int, unit: str) -> Records:
    others = len(reading.wanted) - 1
    header = Header(("",), (0, *[Constant(None)] * others), (os.path.basename(file.name),) * (1 + others))
    size = len(column.distinct.codes)
    return Records(file.name, header, size, {0: column}, lambda row: f"{file.name}, {unit} {first + row}", is_bare=True)


def line_records(chunker: Chunker, file: LogFile, reading: Reading) -> Iterator[Records]:
    for chunk in chunker.chunks():
        lines = io.StringIO(chunk.text(0, chunk.size), newline=None).read().removesuffix("\n").split("\n")
        chunker.release(chunk)
        yield _records(file, reading, Values.of(lines), chunk.line, "line")


def array_header(stream: Stream, file: LogFile) -> tuple[tuple[int, ...], bool, Any]:
    npy = np.lib.format
    try:
        read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
        return read_header(stream)  # type: ignore[return-value,unused-ignore]
    except ValueError as error:
        raise InputError(f"{file.name} is a damaged .npy file ({error}). Save it again.") from None


def array_records(stream: Stream, file: LogFile, reading: Reading) -> Iterator[Records]:
    """A label a row; or for a model, a probability for each class."""
    shape, is_by_column, dtype = array_header(stream, file)
    is_scores = len(shape) == 2 and shape[1] > 1 and reading.wanted[0].role == "score" and dtype.kind == "f"
    if dtype.kind not in "biufSU" or not shape or not (is_scores or shape[1:] in ((), (1,))):
        raise InputError(
            f"{file.name} holds {dtype} in the shape {shape}. Save one label a row, as numbers or with astype(str), "
            "or as the predictions of one model a probability for each class."
        )
    width = shape[1] if is_scores else 1
    step = max(1, shape[0] if is_by_column and is_scores else _CELLS // width)
    for start in range(0, shape[0], step):
        size = min(step, shape[0] - start) * width * dtype.itemsize
        data = stream.read(size)
        if len(data) < size:
            raise InputError(f"{file.name} is cut short. Save or copy it again.")
        array: Any = np.frombuffer(data, dtype)
        if is_scores:
            array = array.reshape(-1, width, order="F" if is_by_column else "C")
            column = Values(Coded(np.arange(len(array)), array))
        else:
            column = Values(read_array(array)) if dtype.kind in "iu" else Values.of(array.tolist())
        yield _records(file, reading, column, start + 1, "row")
