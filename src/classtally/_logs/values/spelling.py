"""What a value in a log means. Each is read alone, so every format and chunk gives the same answer."""

import ast
import datetime
import json
import re
import unicodedata
from decimal import Context, Decimal
from typing import Any, NamedTuple

from classtally._support.labels import Invalid, Label, to_label

BLANK = "which is a missing value"
_WHOLE = re.compile(r"(-?(?:0|[1-9][0-9]{0,3000}))(?:\.0+|,00?)?")
_SCIENTIFIC = re.compile(r"-?[0-9]\.[0-9]{6,}e\+[0-9]{2}")  # as np.savetxt writes
_NUMPY_SCALAR = re.compile(r"""\bnp\.(?:u?int\d+|float\d+|str_)\(('[^']*'|"[^"]*"|[^()]*)\)""")  # as NumPy 2 prints


class Spelling(NamedTuple):
    """Which ways to write a value are the same. It holds for labels, the keys of slices and filters alike."""

    literal: bool = False
    ignore_case: bool = False

    def label(self, value: Any) -> Label | Invalid:
        if is_blank(value):
            return Invalid(value, BLANK, kind="missing")
        if isinstance(value, list | tuple | dict):
            remedy = (
                "For a sentence's tags, pass --spans; for sets of labels, --multilabel; for probabilities, --score. "
                "A list's item is a[0], and a nested field a.b"
            )
            return Invalid(value, "which is not a single label", remedy, "other kind")
        label = to_label(as_text(value))
        if isinstance(label, str) and not self.literal:
            label = _normalized(label)
        return label.casefold() if self.ignore_case and isinstance(label, str) else label


def _normalized(text: str) -> Label:
    """One spelling for whole numbers, for true and false, and for accents."""
    if scalar := _NUMPY_SCALAR.fullmatch(text):
        text = scalar[1].strip("'\"")
    if whole := _WHOLE.fullmatch(text):
        return int(whole[1])
    if _SCIENTIFIC.fullmatch(text) and float(text).is_integer():
        return int(Decimal(text))
    if text.lower() in ("true", "false"):
        return text.lower()
    return unicodedata.normalize("NFC", text)  # an accent may be one character or two


def split_labels(cell: str, separator: str | None) -> list[Any] | None:
    """The members of a list written out as text, or of a delimited cell. None for a list that can't be read."""
    text = cell.strip()
    if text == "set()":
        return []
    if text[:1] + text[-1:] in ("[]", "{}", "()"):
        return _written_list(_NUMPY_SCALAR.sub(r"\1", text))
    parts = text.split(separator) if separator else re.split(r"[,;|]", text)
    return [part for part in parts if part.strip()]


def split_tags(cell: str, separator: str | None) -> list[Any] | None:
    """As `split_labels`, but spaces separate tags too."""
    if separator or cell.strip()[:1] in "[(":
        return split_labels(cell, separator)
    return re.findall(r"[^,;|\s]+", cell)


def _written_list(text: str) -> list[Any] | None:
    """A list as JSON, Python or NumPy prints it."""
    if "'" not in text and '"' not in text:
        return re.findall(r"[^,]*[^,\s]" if "," in text else r"\S+", text[1:-1])
    for parse in (json.loads, _parse_python):
        try:
            parsed = parse(text)
            return [parsed] if isinstance(parsed, str | dict) else list(parsed)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    return None


def _parse_python(text: str) -> Any:
    # NumPy prints no commas, and Python would join its strings into one.
    return ast.literal_eval(re.sub(r"'\s+'", "', '", text))


def is_blank(value: Any) -> bool:
    if isinstance(value, str):
        return value.strip() in ("", "\ufeff")
    return value is None or (value != value) is True or (isinstance(value, bytes) and not value.strip())


def as_unicode(text: str | bytes) -> str:
    """With what UTF-8 can't hold spelled out."""
    text = text.decode(errors="backslashreplace") if isinstance(text, bytes) else text
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def as_text(value: Any) -> str | bytes:
    """A value as a CSV file would spell it."""
    if isinstance(value, str):
        text = value.strip().removeprefix("\ufeff")  # where files were joined, a row may start with a BOM
        # After a space, a CSV reader takes quotes for part of the field.
        is_quoted = value.startswith((" ", "\ufeff")) and len(text) > 2 and text[0] == text[-1] == '"'
        return text[1:-1].strip() if is_quoted else text
    if isinstance(value, bytes):
        return value.strip()
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer():
        return f"{value:.1f}"
    if isinstance(value, Decimal):
        return f"{value.normalize(Context(prec=80)):f}"
    return value.isoformat() if isinstance(value, datetime.date) else str(value)
