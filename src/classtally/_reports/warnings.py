"""Warnings about the data: signs of the wrong columns or misspelled labels, and intervals on too few rows."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from classtally._metrics.choice import Options
from classtally._metrics.formulas import support
from classtally._metrics.intervals import FEW_ROWS, thin_classes
from classtally._metrics.tables import ResultTables
from classtally._support.errors import ClasstallyWarning, quote, quote_some

_SUSPICIOUS_CLASSES = 50
_STRAY_MARKS = re.compile(r"[\u200b-\u200d\u2060\ufeff]|(?<=\w)[.,;:!]+$")


def label_warnings(tables: ResultTables, excluded: list[Any]) -> Iterator[ClasstallyWarning]:
    for label in excluded:
        if label not in tables.places and label != tables.settings.ignore:
            yield ClasstallyWarning(
                "unknown label", f"The excluded label {quote(label)} occurs in no row. Check its spelling."
            )
    for column, name in enumerate(tables.snapshot.group_names if tables.groups is None else ()):
        yield from _look_alikes(
            f"Values of {quote(name)}", dict.fromkeys(key[column] for key in tables.snapshot.groups[1:])
        )
    if tables.settings.labels is not None or not tables.n:
        return
    yield from _look_alikes("Labels", tables.labels)
    counts = tables.counts(False)
    true, predicted = support(counts) > 0, counts.tp + counts.fp > 0
    if true.any() and predicted.any() and not (true & predicted).any():
        sides = [quote_some((tables.labels[place] for place in np.flatnonzero(side)), 3) for side in (true, predicted)]
        yield ClasstallyWarning(
            "nothing in common",
            f"The true labels ({sides[0]}) and the predicted ones ({sides[1]}) have nothing in common. "
            "Check the columns.",
        )
    for side, seen in (("true", true), ("predicted", predicted)):
        labels = [tables.labels[place] for place in np.flatnonzero(seen).tolist()]
        if 2 * sum(map(_is_fraction, labels)) > len(labels):
            yield ClasstallyWarning(
                "scores", f"The {side} labels look like scores ({quote_some(labels, 3)}). For scores, pass --score."
            )
        elif tables.has_one_label and len(labels) >= max(_SUSPICIOUS_CLASSES, 0.9 * tables.n):
            yield ClasstallyWarning(
                "ids",
                f"The {side} labels look like ids: {len(labels):,} differ in {tables.n:,} rows. Check the column.",
            )
    if -100 in tables.places and true[tables.places[-100]]:
        yield ClasstallyWarning(
            "padding",
            "The true label -100 is counted as a class. If it marks padding, pass ignore=-100 (--ignore=-100).",
        )


def few_rows_warnings(
    tables: ResultTables, name: str, options: Options, slices: Sequence[ResultTables] = ()
) -> Iterator[ClasstallyWarning]:
    """Why the intervals of the whole, or of its slices, may cover less than their level says."""
    few, total = thin_classes(tables, name, options)
    if few:
        yield ClasstallyWarning(
            "few rows",
            f"{few:,} of {total:,} classes have fewer than {FEW_ROWS} rows, so intervals that depend on them "
            "may cover less than their level says. Collect more rows, or exclude those classes.",
        )
    if thin := sum(thin_classes(part, name, options)[0] > 0 for part in slices):
        yield ClasstallyWarning(
            "few rows",
            f"{thin:,} of {len(slices):,} slices have classes with fewer than {FEW_ROWS} rows, so their macro "
            "intervals may be too narrow.",
        )


def _is_fraction(label: object) -> bool:
    try:
        return isinstance(label, str) and abs(float(label.replace(",", "."))) % 1 > 0
    except ValueError:
        return False


def _look_alikes(what: str, values: Iterable[object]) -> Iterator[ClasstallyWarning]:
    texts = [value for value in values if isinstance(value, str)]
    if clashes := _clashes(texts, str.casefold):
        yield ClasstallyWarning(
            "case", f"{what} differ only in case: {quote_some(clashes)}. If they mean the same, pass --ignore-case."
        )
    if clashes := _clashes({text.casefold(): text for text in texts}.values(), _bare):
        yield ClasstallyWarning(
            "look alike",
            f"{what} look alike, and are counted apart: {quote_some(clashes)}. If they mean the same, spell them so.",
        )


def _clashes(texts: Iterable[str], simplified: Callable[[str], str]) -> list[str]:
    spellings = defaultdict(list)
    for text in texts:
        spellings[simplified(text)].append(text)
    return [text for same in spellings.values() if len(same) > 1 for text in same]


def _bare(text: str) -> str:
    return " ".join(_STRAY_MARKS.sub("", unicodedata.normalize("NFKC", text).casefold()).split())
