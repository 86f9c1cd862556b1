"""Warnings that labels are misspelled, or come from the wrong column."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from classtally._metrics.formulas import support
from classtally._metrics.tables import ResultTables
from classtally._state.tables import IGNORED
from classtally._support.errors import ClasstallyWarning, quote, quote_some
from classtally._support.labels import Label
from classtally._support.terms import for_caller, or_flag

_SUSPICIOUS_CLASSES = 50
_MISSING = {"nan", "na", "n/a", "#n/a", "null", "none", "nil", "<na>", "nat", "\\n", "?", "-", "."}
_STRAY_MARKS = re.compile(r"[\u200b-\u200d\u2060\ufeff]|(?<=\w)[.,;:!]+$")
_PADDING = -100
_WHITE = 255  # the foreground of a mask that was saved as an image


def spelling_warnings(tables: ResultTables) -> Iterator[ClasstallyWarning]:
    if tables.groups is None:
        for column, name in enumerate(tables.snapshot.group_names):
            values = dict.fromkeys(key[column] for key in tables.snapshot.groups[1:])
            yield from _look_alikes(f"Values of {quote(name)}", values)
    if tables.settings.labels is not None or not tables.n:
        return
    counts = tables.counts(False)
    true = [tables.labels[index] for index in np.flatnonzero(support(counts) > 0).tolist()]
    predicted = [tables.labels[index] for index in np.flatnonzero(counts.tp + counts.fp > 0).tolist()]
    yield from _look_alikes("Labels", tables.labels)
    yield from _nothing_in_common(tables, true, predicted)
    yield from _missing_as_label(tables)
    yield from _not_labels(tables, "true", true)
    yield from _not_labels(tables, "predicted", predicted)
    if _PADDING in true:
        yield ClasstallyWarning(
            "padding",
            "The true label -100 is counted as a class. "
            f"If it marks padding, pass ignore=-100{or_flag('--ignore=-100')}.",
        )


def mask_warnings(tables: ResultTables) -> Iterator[ClasstallyWarning]:
    """A mask of 0 and 255 against one of 0 and 1. The predictions of ignored rows aren't kept, so can't be asked."""
    if tables.class_count > 3 or not tables.has_one_label or tables.groups is not None:
        return
    if _WHITE not in tables.places and _WHITE not in tables.settings.ignore:
        return
    counts = tables.counts(False)
    true = {tables.labels[place] for place in np.flatnonzero(support(counts))}
    predicted = {tables.labels[place] for place in np.flatnonzero(counts.tp + counts.fp)}
    remedy = f"pass both masks as mask > 0{or_flag('--map 255=1')}"
    if _WHITE in tables.settings.ignore:
        if true <= {0} and predicted <= {0, 1} and tables.totals.item(IGNORED):
            yield ClasstallyWarning(
                "mask values",
                "255 is ignored, and no true label but 0 is left. "
                f"If 255 is the foreground, don't ignore it, and {remedy}.",
            )
    elif (true - {0}, predicted - {0}) in (({_WHITE}, {1}), ({1}, {_WHITE})):
        yield ClasstallyWarning(
            "mask values",
            "One side has the label 255 and the other 1, and they are counted as two classes. "
            f"If both are the foreground, {remedy}.",
        )


def _nothing_in_common(tables: ResultTables, true: list[Label], predicted: list[Label]) -> Iterator[ClasstallyWarning]:
    if not (true and predicted and set(true).isdisjoint(predicted)):
        return
    if tables.places.keys() <= {0, 1, "true", "false"}:
        renaming = for_caller(
            python="spell them alike, or give score_files map={'true': 1, 'false': 0}",
            command="pass --map true=1 --map false=0",
        )
        remedy = f"If they mean the same, {renaming}."
    else:
        renaming = for_caller(python="spell them alike, or give score_files map=", command="pass --map")
        remedy = f"Check the columns; if they are other names for the same classes, {renaming}."
    yield ClasstallyWarning(
        "nothing in common",
        f"The true labels ({quote_some(true, 3)}) and the predicted ones ({quote_some(predicted, 3)}) have nothing "
        f"in common. {remedy}",
    )


def _missing_as_label(tables: ResultTables) -> Iterator[ClasstallyWarning]:
    texts = [label for label in tables.labels if isinstance(label, str) and label not in ("true", "false")]
    if 0 < len(texts) < len(tables.labels) and all(text.lower() in _MISSING for text in texts):
        import shlex  # here, so that no run without this mistake waits for it

        remedy = for_caller(
            python=f"drop its rows with mask=, or give score_files map={{{quote(texts[0])}: ''}}",
            command=f"pass --map {shlex.quote(f'{texts[0]}=')}",
        )
        yield ClasstallyWarning(
            "missing as label",
            f"{quote_some(texts)} is counted as a class beside numbers or booleans. If it marks a missing value, "
            f"{remedy} to read it as one.",
        )


def _not_labels(tables: ResultTables, side: str, labels: list[Label]) -> Iterator[ClasstallyWarning]:
    if 2 * sum(map(_is_fraction, labels)) > len(labels):
        remedy = for_caller(python="use update_proba, or give score_files score=", command="pass --score")
        yield ClasstallyWarning(
            "scores", f"The {side} labels look like scores ({quote_some(labels, 3)}). For scores, {remedy}."
        )
    elif tables.has_one_label and len(labels) >= max(_SUSPICIOUS_CLASSES, 0.9 * tables.n):
        yield ClasstallyWarning(
            "ids", f"The {side} labels look like ids: {len(labels):,} differ in {tables.n:,} rows. Check the column."
        )


def _is_fraction(label: object) -> bool:
    try:
        return isinstance(label, str) and abs(float(label.replace(",", "."))) % 1 > 0
    except ValueError:
        return False


def _look_alikes(what: str, values: Iterable[object]) -> Iterator[ClasstallyWarning]:
    texts = [value for value in values if isinstance(value, str)]
    if clashes := _clashes(texts, str.casefold):
        remedy = for_caller(
            python="spell them alike, or give score_files ignore_case=True", command="pass --ignore-case"
        )
        yield ClasstallyWarning(
            "case", f"{what} differ only in case: {quote_some(clashes)}. If they mean the same, {remedy}."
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
