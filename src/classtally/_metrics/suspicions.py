"""Warnings that a report draws from the labels alone."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from classtally._labels import quote, quote_some
from classtally._metrics.formulas import support
from classtally._metrics.source import Source

_SUSPICIOUS_CLASSES = 50
_STRAY_MARKS = re.compile(r"[\u200b-\u200d\u2060\ufeff]|(?<=\w)[.,;:!]+$")


def label_warnings(source: Source, excluded: list[Any]) -> list[str]:
    """Signs that the wrong columns, or misspelled labels, were counted."""
    found = [
        f"The excluded label {quote(label)} occurs in no row. Check its spelling."
        for label in excluded
        if label not in source.places and label != source.settings.ignore
    ]
    for column, name in enumerate(source.snapshot.group_names if source.groups is None else ()):
        found += _near_twins(
            f"Values of {quote(name)}", dict.fromkeys(key[column] for key in source.snapshot.groups[1:])
        )
    if source.settings.labels is not None or not source.n:
        return found
    found += _near_twins("Labels", source.labels)
    counts = source.counts(False)
    true, predicted = support(counts) > 0, counts.tp + counts.fp > 0
    if true.any() and predicted.any() and not (true & predicted).any():
        sides = [quote_some((source.labels[place] for place in np.flatnonzero(side)), 3) for side in (true, predicted)]
        found.append(
            f"The true labels ({sides[0]}) and the predicted ones ({sides[1]}) have nothing in common. "
            "Check the columns."
        )
    for side, seen in (("true", true), ("predicted", predicted)):
        labels = [source.labels[place] for place in np.flatnonzero(seen).tolist()]
        if 2 * sum(map(_is_fraction, labels)) > len(labels):
            found.append(f"The {side} labels look like scores ({quote_some(labels, 3)}). For scores, pass --score.")
        elif source.is_single_label and len(labels) >= max(_SUSPICIOUS_CLASSES, 0.9 * source.n):
            found.append(
                f"The {side} labels look like ids: {len(labels):,} differ in {source.n:,} rows. Check the column."
            )
    if -100 in source.places and true[source.places[-100]]:
        found.append(
            "The true label -100 is counted as a class. If it marks padding, pass ignore=-100 (--ignore=-100)."
        )
    return found


def _is_fraction(label: object) -> bool:
    try:
        return isinstance(label, str) and abs(float(label.replace(",", "."))) % 1 > 0
    except ValueError:
        return False


def _near_twins(what: str, values: Iterable[object]) -> Iterator[str]:
    texts = [value for value in values if isinstance(value, str)]
    if clashes := _clashes(texts, str.casefold):
        yield f"{what} differ only in case: {quote_some(clashes)}. If they mean the same, pass --ignore-case."
    if clashes := _clashes({text.casefold(): text for text in texts}.values(), _bare):
        yield f"{what} look alike, and are counted apart: {quote_some(clashes)}. If they mean the same, spell them so."


def _clashes(texts: Iterable[str], simplified: Callable[[str], str]) -> list[str]:
    spellings = defaultdict(list)
    for text in texts:
        spellings[simplified(text)].append(text)
    return [text for same in spellings.values() if len(same) > 1 for text in same]


def _bare(text: str) -> str:
    return " ".join(_STRAY_MARKS.sub("", unicodedata.normalize("NFKC", text).casefold()).split())
