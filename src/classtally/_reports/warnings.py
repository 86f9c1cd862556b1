"""Warnings about the data: arguments that go unused, tags that aren't entities, and figures that say too much."""

import re
from collections.abc import Iterator, Sequence, Set
from typing import Any

import numpy as np

from classtally._metrics.binning import leeway
from classtally._metrics.choice import Options, choose_averaged, named_labels
from classtally._metrics.clusters import FEW_CLUSTERS, bucket_count, bucket_counts
from classtally._metrics.curves import is_exact
from classtally._metrics.formulas import is_seen, support
from classtally._metrics.intervals import FEW_ROWS, classes_relied_on, thin_classes
from classtally._metrics.kinds import Area, Metric
from classtally._metrics.registry import METRICS, names_of, parse
from classtally._metrics.slicing import Slicing
from classtally._metrics.tables import ResultTables
from classtally._reports.misspellings import mask_warnings, spelling_warnings
from classtally._state.sparse import Array
from classtally._state.tables import ILL_FORMED
from classtally._support.errors import ClasstallyWarning, quote, quote_some
from classtally._support.labels import FILLER
from classtally._support.terms import or_flag

_MAX_LEEWAY = 0.05  # between the lowest and the highest value that the bins allow
_MAX_NAMED = 3
# Nearly every sliced test set has some class under FEW_ROWS in some slice, and coverage suffers only below this.
_FEW_ROWS_IN_SLICE = 10
_FEW_SLICES = 10
_TAG = re.compile(r"[BISU]-.")
_ODD_TAG = re.compile(r"^[bi]-|^[BI]_|[-_][BI]$")
_OPTION_USES = {
    "labels": "It chooses the classes of an average, and not those of a binary or whole-row metric.",
    "exclude": "It takes classes out of an average. To drop their rows from every metric, set ignore.",
    "pos_label": 'It is for the "binary" average.',
    "zero_division": "It is for the ratios of a class, such as precision.",
    "min_support": "It chooses the slices of a statistic over them, such as .group_mean.",
}


def data_warnings(tables: ResultTables, excluded: list[Any]) -> Iterator[ClasstallyWarning]:
    """All that a report says."""
    yield from map(_unknown_label, [label for label in excluded if _is_unknown(tables, label)])
    yield from spelling_warnings(tables)
    yield from mask_warnings(tables)
    yield from tag_warnings(tables)
    if tables.settings.bins is not None:
        areas = [METRICS[name] for name in names_of(Area)]
        yield from coarse_bin_warnings(tables, areas, "macro", Options(exclude=excluded or None))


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


def area_warnings(tables: ResultTables, text: str, options: Options) -> Iterator[ClasstallyWarning]:
    """`coarse_bin_warnings` for one name, of any kind of metric. Without an average or a label, it is of each class."""
    name = parse(text)
    if isinstance(name.metric, Area):
        average = name.average or (None if options.label is None else "one")
        yield from coarse_bin_warnings(tables, [name.metric], average, options)


def coarse_bin_warnings(
    tables: ResultTables, areas: Sequence[Metric], average: str | None, options: Options
) -> Iterator[ClasstallyWarning]:
    """One for all the areas whose value the bins decide."""
    chosen = choose_averaged(tables, average, options).places
    places = np.arange(tables.class_count) if chosen is None else chosen[chosen >= 0]
    if not len(places) or is_exact(tables):
        return
    weights = support(tables.counts(False))[places] if average == "weighted" else np.ones(len(places))
    errors = []
    is_crowded = np.zeros(len(places), bool)
    for area in areas:
        below, above = leeway(tables, area.formula, places, is_pooled=average == "micro")
        if _overall(below + above, weights, average) > _MAX_LEEWAY:
            error = max(_overall(below, weights, average), _overall(above, weights, average))
            errors.append(f"{area.title} may be off by up to {error:.2f}")
            is_crowded |= below + above > _MAX_LEEWAY
    if errors:
        yield ClasstallyWarning(
            "coarse bins",
            f"Many scores for {_class_names(tables, places[is_crowded])} share a bin and count as tied, so "
            f"{', and '.join(errors)}. "
            f'Unless they are true ties, pass bins="exact"{or_flag("--bins exact")}.',
        )


def _overall(values: Array, weights: Array, average: str | None) -> float:
    """Their mean over the classes that have one, or without such an average the largest."""
    is_defined = ~np.isnan(values)
    if not is_defined.any():
        return 0.0
    if average in ("macro", "weighted") and weights[is_defined].any():
        return float(np.average(values[is_defined], weights=weights[is_defined]))
    return float(values[is_defined].max())


def _class_names(tables: ResultTables, places: Array) -> str:
    names = tables.settings.names or {}
    labels = [tables.labels[place] for place in places[:_MAX_NAMED].tolist()]
    return _some([quote(names.get(label, label)) for label in labels], len(places), ", ")


def _some(named: Sequence[str], total: int, separator: str) -> str:
    more = f" and {total - len(named):,} more" if total > len(named) else ""
    return separator.join(named) + more


def tag_warnings(tables: ResultTables) -> Iterator[ClasstallyWarning]:
    if tables.settings.task.has_sentences:
        yield from _entity_warnings(tables)
    named = tables.by_name or tables.places
    if tables.has_one_label and "O" in named and any(isinstance(tag, str) and _TAG.match(tag) for tag in named):
        text = (
            f"The labels are tags, and these scores are by token. For entity F1, pass spans=True{or_flag('--spans')}."
        )
        yield ClasstallyWarning("by token", text)


def _entity_warnings(tables: ResultTables) -> Iterator[ClasstallyWarning]:
    if count := tables.dense("tokens").item(ILL_FORMED):
        yield ClasstallyWarning(
            "ill-formed",
            f"{count:,} of the true spans are ill-formed under {tables.settings.spans}, and were dropped. "
            f"Check the scheme, or read them leniently with spans=True{or_flag('--spans alone')}.",
        )
    if odd := [label for label in tables.labels if _ODD_TAG.search(str(label))]:
        text = f"The entity types {quote_some(odd, 3)} look like whole tags. Write tags as B-PER and I-PER."
        yield ClasstallyWarning("tags", text)
    if fillers := _filler_types(tables):
        yield ClasstallyWarning(
            "bare tags",
            f"{quote_some(fillers, 3)} is counted as a type of entity, as every tag but O is. If it means outside, "
            f"write the letter O. If it marks padding, pass ignore={quote(fillers[0])}{or_flag('--ignore')}.",
        )
    if types := [label for label in tables.settings.ignore if label in tables.places]:
        text = f"ignore drops tokens by their true tag, and {quote_some(types, 3)} is an entity type."
        yield ClasstallyWarning(
            "unused", f"{text} To leave a type out of the averages, pass exclude{or_flag('--exclude')}."
        )


def _filler_types(tables: ResultTables) -> list[Any]:
    """A state keeps types without their prefixes, so a bare tag is known only by its spelling."""
    are_numbered = "1" in tables.places  # as in B-0 and B-1
    fillers = [label for label in tables.labels if FILLER.fullmatch(str(label))]
    return [label for label in fillers if label not in tables.settings.ignore and not (are_numbered and label == "0")]


def few_rows_warnings(
    tables: ResultTables, name: str, options: Options, slices: Array | None = None
) -> Iterator[ClasstallyWarning]:
    """Why intervals may cover less than their level says. `slices` indexes those of the finest that have one."""
    if options.over is not None:
        yield from _few_slices_warnings(tables)
        return
    yield from sample_warnings(tables)
    if tables.has_clusters and tables.n:
        buckets = bucket_count(tables)
        if buckets < FEW_CLUSTERS:
            yield _few_clusters(tables, buckets)
        elif slices is not None and len(slices):
            yield from _slices_of_few_clusters(tables, slices)
    thin = thin_classes(tables, name, options)
    relied_on = classes_relied_on(tables, name, options)
    if len(thin):
        held = thin[thin >= 0]
        names = f"namely {_class_names(tables, held)}" if len(held) else "those that no row holds"
        yield ClasstallyWarning(
            "few rows",
            f"{len(thin):,} of {len(relied_on):,} classes have fewer than {FEW_ROWS} rows{_within(tables)} ({names}), "
            "so intervals that depend on them may cover less than their level says. Collect more rows.",
        )
    if slices is not None and len(slices):  # a class that is thin overall has been named already
        yield from _slices_of_thin_classes(tables, np.setdiff1d(relied_on, thin), slices)


def sample_warnings(tables: ResultTables) -> Iterator[ClasstallyWarning]:
    """For a test or an interval that takes every row as an observation of its own."""
    if tables.snapshot.origin.has_samples and not tables.has_clusters:
        yield ClasstallyWarning(
            "shared samples",
            "The rows came many to a sample, as pixels or tokens do, and are taken as independent, so intervals are "
            "too narrow and p-values too small. Pass each sample's id as clusters=, or as groups= and then ask with "
            'over="groups".',
        )


def _few_slices_warnings(tables: ResultTables) -> Iterator[ClasstallyWarning]:
    slices = len(tables.snapshot.groups) - 1
    if 0 < slices < _FEW_SLICES:
        text = f"There are only {slices} slices. With fewer than {_FEW_SLICES}, intervals over them may be too narrow."
        yield ClasstallyWarning("few clusters", text)


def _few_clusters(tables: ResultTables, buckets: int) -> ClasstallyWarning:
    """A state keeps no ids, so it can't tell few clusters from many that share their buckets."""
    text = (
        f"The rows{_within(tables)} fall into only {buckets} groups of clusters. With fewer than {FEW_CLUSTERS}, "
        "intervals may cover less than their level says. Collect rows from more clusters."
    )
    if tables.n > buckets:
        text += (
            " If there are many more already, their ids collide in the hash, as multiples of a large round number "
            "do: number the clusters 0, 1, 2 and so on, alike in every batch."
        )
    return ClasstallyWarning("few clusters", text)


def _slices_of_few_clusters(tables: ResultTables, slices: Array) -> Iterator[ClasstallyWarning]:
    groups = slices + 1
    thin = groups[bucket_counts(tables)[groups] < FEW_CLUSTERS]
    if len(thin):
        named = [_slice_name(tables, group) for group in thin[:_MAX_NAMED].tolist()]
        yield ClasstallyWarning(
            "few clusters",
            f"{len(thin):,} of {len(slices):,} slices have too few clusters for their intervals to be sure: "
            f"{_some(named, len(thin), '; ')}.",
        )


def _slices_of_thin_classes(tables: ResultTables, places: Array, slices: Array) -> Iterator[ClasstallyWarning]:
    named: list[str] = []
    total = 0
    done = 0
    for stack in Slicing(tables).stacks(slices):
        counts = stack.counts(False)
        is_thin = ((support(counts) < _FEW_ROWS_IN_SLICE) & (is_seen(counts) > 0))[:, places]
        thin = np.flatnonzero(is_thin.any(axis=1))
        for entry in thin[: _MAX_NAMED - len(named)].tolist():
            group = int(slices[done + entry]) + 1
            named.append(f"{_slice_name(tables, group)} ({_class_names(tables, places[is_thin[entry]])})")
        total += len(thin)
        done += stack.size
    if total:
        yield ClasstallyWarning(
            "few rows",
            f"{total:,} of {len(slices):,} slices have classes with fewer than {_FEW_ROWS_IN_SLICE} rows, so their "
            f"macro intervals may be too narrow: {_some(named, total, '; ')}.",
        )


def _within(tables: ResultTables) -> str:
    """Which slice these tables are, if they are one."""
    if tables.groups is None or len(tables.groups) != 1:
        return ""
    return f" in {_slice_name(tables, tables.groups[0])}"


def _slice_name(tables: ResultTables, group: int) -> str:
    parts = zip(tables.snapshot.group_names, tables.snapshot.groups[group], strict=False)
    return ", ".join(f"{column}={quote(part)}" for column, part in parts)
