"""What the readers of text share: columns that are positions in a chunk, and are never built."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from classtally import _kernels
from classtally._inputs.arrays import Array
from classtally._inputs.coded import Coded
from classtally._inputs.vocabulary import Vocabulary
from classtally._kernels.records import TEXT_PADDING
from classtally._logs.readers.header import Header
from classtally._logs.readers.records import RawColumn, Records, Values
from classtally._logs.sources.chunks import Chunk
from classtally._support.errors import InputError
from classtally._support.extras import require

_BULK_ROWS = 2**11  # Python parses fewer numbers sooner than it imports pyarrow
_MAX_TOKENS = 2**19
_MAX_TOKEN_BYTES = 2**24


class Lexicon:
    """The distinct spellings in one column. Each is decoded once, by the module that has the last word."""

    def __init__(self, decode: Callable[[bytes], Any]) -> None:
        self.decode = decode
        self._vocabulary = Vocabulary()
        self._values: list[Any] = []

    def coded(self, data: Array, starts: Array, ends: Array) -> Coded:
        known = len(self._values)
        if known > _MAX_TOKENS or self._vocabulary.strings.offsets[known] > _MAX_TOKEN_BYTES:
            self._vocabulary = Vocabulary()
            self._values = []
            known = 0
        codes = self._vocabulary.number(data, starts, ends)
        if len(self._vocabulary) > known:
            self._values += map(self.decode, self._vocabulary.since(known))
        return Coded(codes, self._values)


class Tokens(NamedTuple):
    """Row `i` is spelled `data[starts[i]:ends[i]]`."""

    data: Array
    starts: Array
    ends: Array
    quote: int
    lexicon: Lexicon

    def coded(self) -> Coded:
        return self.lexicon.coded(self.data, self.starts, self.ends)

    def arrow(self) -> Any:
        return self.text() if len(self.starts) >= _BULK_ROWS else None

    def as_written(self) -> list[Any]:
        """With numbers as their text."""
        tokens = (
            self.data[start:end].tobytes() for start, end in zip(self.starts.tolist(), self.ends.tolist(), strict=True)
        )
        return [self.lexicon.decode(token) if token.startswith(b'"') else token.decode() for token in tokens]

    def text(self) -> Any:
        """An Arrow array of the text between any quotes. Escapes stay as they are, and no number or time has one."""
        pa = require("pyarrow", "logs")
        text = np.empty(len(self.data) + TEXT_PADDING, np.uint8)
        offsets = np.empty(len(self.starts) + 1, np.int32)
        size = _kernels.gather_fields(self.data, self.starts, self.ends, self.quote, text, offsets)
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(text[:size])]
        return pa.Array.from_buffers(pa.string(), len(self.starts), buffers, 0)


class Scan:
    """Where a scanner finds the records of a chunk, and some fields of each."""

    def __init__(self, chunk: Chunk, fields: int) -> None:
        self.chunk = chunk
        self.data = chunk.data
        # A start and an end for each record, then for each field. The unsure records fill it from the right.
        self.bounds = np.empty((2 + 2 * fields, chunk.max_records + 1), np.int32)
        self.found = np.zeros(4, np.int64)

    @property
    def rows(self) -> int:
        return self.found.item(0)

    @property
    def unsure(self) -> int:
        return self.found.item(1)

    def tokens(self, field: int, quote: int, lexicon: Lexicon) -> Tokens:
        starts, ends = self.bounds[2 + 2 * field : 4 + 2 * field, : self.rows]
        return Tokens(self.data, starts, ends, quote, lexicon)

    def location(self, row: int) -> str:
        return self.chunk.location(self.bounds.item(0, row))

    def texts(self, rows: Array) -> Iterator[tuple[int, str, bool]]:
        """These rows and the unsure records, in order: each one's start, its text, and whether the file ends in it."""
        chunk = self.chunk
        room = self.bounds.shape[1]
        chosen = np.append(rows, np.arange(room - self.unsure, room)).astype(np.int64)
        for start, end in sorted(self.bounds[:2, chosen].T.tolist()):
            yield start, chunk.text(start, end), end + 1 == chunk.size and not chunk.has_own_end


class Reread:
    """The rows of a chunk that the `csv` or `json` module has parsed, up to the first error."""

    def __init__(self, chunk: Chunk) -> None:
        self.chunk = chunk
        self.skipped = 0
        self.error: InputError | None = None
        self._rows: list[list[Any]] = []
        self._starts: list[int] = []

    def add(self, start: int, values: list[Any]) -> None:
        """`values` has one for each used column."""
        self._starts.append(start)
        self._rows.append(values)

    def records(self, header: Header, separator: str | None) -> Records:
        columns: dict[int, RawColumn] = {
            index: Values.of([row[field] for row in self._rows]) for field, index in enumerate(header.used)
        }
        size = len(self._rows)
        return Records(
            self.chunk.source, header, size, columns, self._location, separator, self.skipped, error=self.error
        )

    def _location(self, row: int) -> str:
        return self.chunk.location(self._starts[row])
