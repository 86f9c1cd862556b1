"""Warnings about the data: signs of the wrong columns or misspelled labels, and figures that say too much."""

import re
import shlex
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from typing import Any

import numpy as np

from classtally._metrics.choice import Options, choose_averaged, named_labels
from classtally._metrics.clusters import FEW_CLUSTERS, bucket_count
from classtally._metrics.curves import unresolved_share
from classtally._metrics.formulas import support
from classtally._metrics.intervals import FEW_ROWS, thin_classes
from classtally._metrics.tables import ResultTables
from classtally._state.tables import ILL_FORMED
from classtally._support.errors import ClasstallyWarning, quote, quote_some

_SUSPICIOUS_CLASSES = 50
_MAX_UNRESOLVED = 0.05
_MISSING = {"nan", "na", "n/a", "#n/a", "null", "none", "nil", "<na>", "nat", "\\n", "?", "-", "."}
_TAG, _ODD_TAG = re.compile(r"[BISU]-."), re.compile(r"^[bi]-|^[BI]_|[-_][BI]$")
_OPTION_USES = {
    "labels": "It chooses the classes of an average, and not those of a binary or whole-row metric.",
    "exclude": "It takes classes out of an average. To drop their rows from every metric, set ignore.",
    "pos_label": 'It is for the "binary" average.',
    "zero_division": "It is for the ratios of a class, such as precision.",
}
_STRAY_MARKS = re.compile(r"[\u200b-\u200d\u2060\ufeff]|(?<=\w)[.,;:!]+$")


def data_warnings(tables: ResultTables, excluded: list[Any]) -> Iterator[ClasstallyWarning]:
    """All that a report says."""
    yield from map(_unknown_label, [label for label in excluded if _is_unknown(tables, label)])
    yield from _spelling_warnings(tables)
    yield from tag_warnings(tables)
    if tables.settings.bins is not None:
        yield from coarse_bin_warnings(tables, "macro", Options(exclude=excluded or None))


def option_warnings(tables: ResultTables, used: Set[str], options: Options) -> Iterator[ClasstallyWarning]:
    """Arguments that can't change the metrics that were asked for."""
    for name, value, default in zip(options._fields, options, Options(), strict=True):
        is_default = (
            value is default
            or (np.isscalar(value) and value == default)
            or (isinstance(value, list | tuple) and not value)
        )
        if name not in used and not is_default:
            text = f"{name} is not used. {_OPTION_USES[name]}"
            yield ClasstallyWarning("unused", text)
    if "exclude" in used and options.exclude is not None:
        for label in named_labels(tables, options.exclude, "exclude"):
            if _looks_misspelled(tables, label):
                yield _unknown_label(label)


def label_warnings(tables: ResultTables, label: Any) -> Iterator[ClasstallyWarning]:
    """For the one class that a metric is about."""
    if label is not None and _looks_misspelled(tables, own := named_labels(tables, [label], "label")[0]):
        yield ClasstallyWarning("unknown label", f"The label {quote(own)} occurs in no row. Check its spelling.")


def _looks_misspelled(tables: ResultTables, label: Any) -> bool:
    """Among integers, another may only be still to come."""
    return (
        bool(tables.n) and _is_unknown(tables, label) and not (type(label) is int and int in map(type, tables.labels))
    )


def _is_unknown(tables: ResultTables, label: Any) -> bool:
    return label not in tables.places and label not in tables.settings.ignore


def _unknown_label(label: Any) -> ClasstallyWarning:
    return ClasstallyWarning(
        "unknown label", f"The excluded label {quote(label)} occurs in no row. Check its spelling."
    )


def coarse_bin_warnings(tables: ResultTables, average: str | None, options: Options) -> Iterator[ClasstallyWarning]:
    shares, places = unresolved_share(tables), choose_averaged(tables, average, options).places
    shares = shares if places is None else shares[places[places >= 0]]
    if len(shares) and (share := shares.max() if average is None else shares.mean()) > _MAX_UNRESOLVED:
        yield ClasstallyWarning(
            "coarse bins",
            f"Many scores share a bin and count as tied, so ROC AUC may be off by up to {share / 2:.2f}, and average "
            "precision too. Unless they are true ties, pass bins= with finer edges where the scores crowd.",
        )


def tag_warnings(tables: ResultTables) -> Iterator[ClasstallyWarning]:
    if tables.settings.spans and (count := tables.dense("tokens").item(ILL_FORMED)):
        yield ClasstallyWarning(
            "ill-formed",
            f"{count:,} of the true spans are ill-formed under {tables.settings.spans}, and were dropped. "
            "Check the scheme, or read them leniently with spans=True (--spans alone).",
        )
    if tables.settings.spans and (odd := [label for label in tables.labels if _ODD_TAG.search(str(label))]):
        text = f"The entity types {quote_some(odd, 3)} look like whole tags. Write tags as B-PER and I-PER."
        yield ClasstallyWarning("tags", text)
    if tables.settings.spans and (types := [label for label in tables.settings.ignore if label in tables.places]):
        text = f"ignore drops tokens by their true tag, and {quote_some(types, 3)} is an entity type."
        yield ClasstallyWarning("unused", f"{text} To leave a type out of the averages, pass exclude (--exclude).")
    named = tables.by_name or tables.places
    if tables.has_one_label and "O" in named and any(isinstance(tag, str) and _TAG.match(tag) for tag in named):
        text = "The labels are tags, and these scores are by token. For entity F1, pass spans=True (--spans)."
        yield ClasstallyWarning("by token", text)


def _spelling_warnings(tables: ResultTables) -> Iterator[ClasstallyWarning]:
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
            + (
                "If they mean the same, pass --map true=1 --map false=0."
                if tables.places.keys() <= {0, 1, "true", "false"}
                else "Check the columns; if they are other names for the same classes, pass --map."
            ),
        )
    texts = [label for label in tables.labels if isinstance(label, str) and label not in ("true", "false")]
    if 0 < len(texts) < len(tables.labels) and all(text.lower() in _MISSING for text in texts):
        yield ClasstallyWarning(
            "missing as label",
            f"{quote_some(texts)} is counted as a class beside numbers or booleans. If it marks a missing value, "
            f"pass --map {shlex.quote(f'{texts[0]}=')} to read it as one.",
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
    if tables.has_clusters and tables.n:
        if (buckets := bucket_count(tables)) < FEW_CLUSTERS:
            yield ClasstallyWarning(
                "few clusters",
                f"The rows fall into only {buckets} groups of clusters. With fewer than {FEW_CLUSTERS}, intervals may "
                "cover less than their level says. Collect rows from more clusters.",
            )
        elif thin := sum(bucket_count(part) < FEW_CLUSTERS for part in slices):
            text = f"{thin:,} of {len(slices):,} slices have too few clusters for their intervals to be sure."
            yield ClasstallyWarning("few clusters", text)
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
