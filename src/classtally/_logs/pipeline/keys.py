"""The keys of a join. They are text, save that 1.0 is 1, and travel as integers where that loses nothing."""

from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from classtally._inputs.arrays import Array
from classtally._inputs.arrow import string_buffers
from classtally._logs.readers.records import RawColumn
from classtally._logs.readers.text import Tokens
from classtally._logs.values.spelling import as_text, as_unicode, is_blank

FOLDED_KEY = "key with zero decimals"


def read_keys(column: RawColumn, literal: bool, met: set[str]) -> tuple[Any, Array | None]:
    """An Arrow array of int64 or of strings, and the rows that have no key. `met` is that of the notes."""
    array = column.text() if isinstance(column, Tokens) else column.arrow()
    is_whole = array is not None and not array.null_count
    if is_whole and pa.types.is_integer(array.type) and array.type != pa.uint64():
        return array.cast(pa.int64()), None
    keyless = None
    if not (is_whole and array.type in (pa.string(), pa.large_string()) and _is_bare(array)):
        texts = _texts(column)
        array = pa.array(texts, pa.binary()).cast(pa.string(), safe=False)
        if "" in texts:
            keyless = np.array([not text for text in texts])
    if not literal:
        array = _without_zero_decimals(array, met)
    return (_as_integers_if_exact(array) if keyless is None else array), keyless


def _without_zero_decimals(array: Any, met: set[str]) -> Any:
    """pandas writes 1.0 for the id 1 once its column has had a gap."""
    text, offsets = string_buffers(array)
    if b".0" not in text[offsets[0] : offsets[-1]].tobytes():
        return array
    import pyarrow.compute as pc  # which is slow to import

    whole = pc.replace_substring_regex(array, r"^(0|-?[1-9][0-9]*)\.0+$", r"\1")
    if not whole.equals(array):
        met.add(FOLDED_KEY)
    return whole


def _texts(column: RawColumn) -> list[str]:
    if isinstance(column, Tokens):
        return list(map(_spelled, column.as_written()))
    codes, values = column.coded().used()
    spelled = list(map(_spelled, values))
    return [spelled[code] for code in codes.tolist()]


def _as_integers_if_exact(array: Any) -> Any:
    """A sign or a leading zero would be lost."""
    text, offsets = string_buffers(array)
    firsts = text[offsets[:-1]]
    is_zero = (firsts == ord("0")) & (np.diff(offsets) == 1)
    starts_as_number = (firsts > ord("0")) & (firsts <= ord("9"))
    if (starts_as_number | is_zero).all():
        with suppress(pa.ArrowInvalid):
            array[:8].cast(pa.int64())  # a whole column is slow to fail
            return array.cast(pa.int64())
    return array.cast(pa.string())


def _is_bare(array: Any) -> bool:
    """Whether no key is empty, or has an escape or a space around it."""
    text, offsets = string_buffers(array)
    used = text[offsets[0] : offsets[-1]].tobytes()
    if not np.diff(offsets).all() or b"\\" in used or b'"' in used:
        return False
    return bool(min(text[offsets[:-1]].min(), text[offsets[1:] - 1].min()) > ord(" "))


def _spelled(value: Any) -> str:
    if is_blank(value):
        return ""
    return as_unicode(as_text(int(value) if isinstance(value, float) and value.is_integer() else value))
