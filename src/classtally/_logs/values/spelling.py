"""What a value in a log means. Each is judged alone, so every format and chunk gives the same answer."""

import ast
import datetime
import json
import re
import unicodedata
from decimal import Context, Decimal
from typing import Any, NamedTuple

from classtally._support.labels import Invalid, Label, judge

BLANK = "which is a missing value"
_WHOLE = re.compile(r"(-?(?:0|[1-9][0-9]{0,3000}))(?:\.0+|,00?)?")
_SCIENTIFIC = re.compile(r"-?[0-9]\.[0-9]{6,}e\+[0-9]{2}")  # as np.savetxt writes
_NUMPY_SCALAR = re.compile(r"""\bnp\.(?:u?int\d+|float\d+|str_)\(('[^']*'|"[^"]*"|[^()]*)\)""")  # as NumPy 2 prints


class Spelling(NamedTuple):
    literal: bool = False
    ignore_case: bool = False
    label_separator: str | None = None

    def label(self, value: Any) -> Label | Invalid:
        if is_blank(value):
            return Invalid(value, BLANK, kind="missing")
        if isinstance(value, list | tuple | dict):
            remedy = (
                "For a sentence's tags, pass --spans; for sets of labels, --multilabel; for probabilities, --score. "
                "A list's item is a[0], and a nested field a.b"
            )
            return Invalid(value, "which is not a single label", remedy, "other kind")
        text = judge(as_text(value))
        if not isinstance(text, str):
            return text
        if not self.literal:
            if scalar := _NUMPY_SCALAR.fullmatch(text):
                text = scalar[1].strip("'\"")
            if whole := _WHOLE.fullmatch(text):
                return int(whole[1])
            if _SCIENTIFIC.fullmatch(text) and float(text).is_integer():
                return int(Decimal(text))
            if text.lower() in ("true", "false"):
                return text.lower()
            text = unicodedata.normalize("NFC", text)  # an accent may be one character or two
        return text.casefold() if self.ignore_case else text

    def label_set(self, value: Any) -> tuple[Label, ...] | Invalid:
        """The labels of a list, of a list written out as text, or of a delimited cell."""
        members = value
        if isinstance(value, str):
            members = self._split(value.strip())
        elif is_blank(value):
            return Invalid(value, f"{BLANK}. Write an empty list for a row with no labels", kind="missing")
        elif not isinstance(value, list | tuple):
            members = [value]
        if members is None:
            return Invalid(value, "which is not a list that can be read. Write it as JSON, or as a|b")
        labels = [self.label(member) for member in members]
        if any(isinstance(label, Invalid) for label in labels):
            return Invalid(value, "which holds something that is not a label")
        if set(labels) <= {0, 1} and len(set(labels)) < len(labels):
            return Invalid(value, "which looks like indicators. List the labels that apply instead")
        return tuple(labels)  # type: ignore[arg-type]

    def sequence(self, value: Any) -> Any:
        """The tags of a sentence, as they are spelled; None if it is none."""
        if isinstance(value, str):
            is_list = value.strip()[:1] in "[(" or self.label_separator
            return self._split(value.strip()) if is_list else re.findall(r"[^,;|\s]+", value)
        return value if isinstance(value, list | tuple) else None

    def _split(self, text: str) -> Any:
        if text == "set()":
            return []
        if text[:1] + text[-1:] in ("[]", "{}", "()"):
            text = _NUMPY_SCALAR.sub(r"\1", text)
            if "'" not in text and '"' not in text:
                return re.findall(r"[^,]*[^,\s]" if "," in text else r"\S+", text[1:-1])
            for parse in (json.loads, ast.literal_eval):
                try:
                    # NumPy prints no commas, and Python would join its strings into one.
                    parsed = parse(text if parse is json.loads else re.sub(r"'\s+'", "', '", text))
                    return [parsed] if isinstance(parsed, str | dict) else list(parsed)
                except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                    continue
            return None
        parts = text.split(self.label_separator) if self.label_separator else re.split(r"[,;|]", text)
        return [part for part in parts if part.strip()]


def is_blank(value: Any) -> bool:
    return (
        value is None
        or (value != value) is True
        or (isinstance(value, str | bytes) and value.strip() in ("", b"", "\ufeff"))
    )


def as_text(value: Any) -> str | bytes:
    """A value as a CSV file would spell it."""
    if isinstance(value, str):
        text = value.strip().removeprefix("\ufeff")  # where files were joined, a row may start with a BOM
        # After a space, a CSV reader takes quotes for part of the field.
        return text[1:-1].strip() if value[0] in " \ufeff" and len(text) > 2 and text[0] == text[-1] == '"' else text
    if isinstance(value, bytes):
        return value.strip()
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer():
        return f"{value:.1f}"
    if isinstance(value, Decimal):
        return f"{value.normalize(Context(prec=80)):f}"
    return value.isoformat() if isinstance(value, datetime.date) else str(value)
