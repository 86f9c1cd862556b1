"""Warnings about the data: arguments that go unused, tags that aren't entities, and figures that say too much."""

import re
from collections.abc import Iterator, Sequence, Set
from typing import Any

import numpy as np

from classtally._metrics.choice import Options, choose_averaged, named_labels
from classtally._metrics.clusters import FEW_CLUSTERS, bucket_count
from classtally._metrics.curves import unresolved_share
from classtally._metrics.intervals import FEW_ROWS, thin_classes
from classtally._metrics.tables import ResultTables
from classtally._reports.misspellings import spelling_warnings
from classtally._state.tables import ILL_FORMED
from classtally._support.errors import ClasstallyWarning, quote, quote_some

_MAX_UNRESOLVED = 0.05
_TAG = re.compile(r"[BISU]-.")
_ODD_TAG = re.compile(r"^[bi]-|^[BI]_|[-_][BI]$")
_OPTION_USES = {
    "labels": "It chooses the classes of an average, and not those of a binary or whole-row metric.",
    "exclude": "It takes classes out of an average. To drop their rows from every metric, set ignore.",
    "pos_label": 'It is for the "binary" average.',
    "zero_division": "It is for the ratios of a class, such as precision.",
}


def data_warnings(tables: ResultTables, excluded: list[Any]) -> Iterator[ClasstallyWarning]:
    """All that a report says."""
    yield from map(_unknown_label, [label for label in excluded if _is_unknown(tables, label)])
    yield from spelling_warnings(tables)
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
    if label is None:
        return
    (own,) = named_labels(tables, [label], "label")
    if _looks_misspelled(tables, own):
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
    shares = unresolved_share(tables)
    places = choose_averaged(tables, average, options).places
    shares = shares if places is None else shares[places[places >= 0]]
    if not len(shares):
        return
    share = shares.max() if average is None else shares.mean()
    if share > _MAX_UNRESOLVED:
        yield ClasstallyWarning(
            "coarse bins",
            f"Many scores share a bin and count as tied, so ROC AUC may be off by up to {share / 2:.2f}, and average "
            "precision too. Unless they are true ties, pass bins= with finer edges where the scores crowd.",
        )


def tag_warnings(tables: ResultTables) -> Iterator[ClasstallyWarning]:
    if tables.settings.task.has_sentences:
        yield from _entity_warnings(tables)
    named = tables.by_name or tables.places
    if tables.has_one_label and "O" in named and any(isinstance(tag, str) and _TAG.match(tag) for tag in named):
        text = "The labels are tags, and these scores are by token. For entity F1, pass spans=True (--spans)."
        yield ClasstallyWarning("by token", text)


def _entity_warnings(tables: ResultTables) -> Iterator[ClasstallyWarning]:
    if count := tables.dense("tokens").item(ILL_FORMED):
        yield ClasstallyWarning(
            "ill-formed",
            f"{count:,} of the true spans are ill-formed under {tables.settings.task.has_sentences}, and were dropped. "
            "Check the scheme, or read them leniently with spans=True (--spans alone).",
        )
    if odd := [label for label in tables.labels if _ODD_TAG.search(str(label))]:
        text = f"The entity types {quote_some(odd, 3)} look like whole tags. Write tags as B-PER and I-PER."
        yield ClasstallyWarning("tags", text)
    if types := [label for label in tables.settings.ignore if label in tables.places]:
        text = f"ignore drops tokens by their true tag, and {quote_some(types, 3)} is an entity type."
        yield ClasstallyWarning("unused", f"{text} To leave a type out of the averages, pass exclude (--exclude).")


def few_rows_warnings(
    tables: ResultTables, name: str, options: Options, slices: Sequence[ResultTables] = ()
) -> Iterator[ClasstallyWarning]:
    """Why the intervals of the whole, or of its slices, may cover less than their level says."""
    if tables.has_clusters and tables.n:
        buckets = bucket_count(tables)
        if buckets < FEW_CLUSTERS:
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
