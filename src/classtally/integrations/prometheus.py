"""Serving counts to Prometheus: counters that add up over replicas, and gauges of chosen metrics."""

import re
import threading
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Protocol

import classtally as ct
from classtally._api.result import tables_of
from classtally._metrics.choice import POSITIVE, Options, options_to_keep
from classtally._metrics.names import read_name, values_of
from classtally._metrics.tables import ResultTables
from classtally._reports.summary import dropped_rows
from classtally._state.settings import whole_number
from classtally._state.tables import FN, FP, TP
from classtally._support.errors import InputError, quote, quote_some
from classtally._support.extras import require
from classtally._support.labels import Label
from classtally.integrations._series import Counts, Sample, Series, SeriesLabels, is_label_name, metric_samples
from classtally.integrations._training import without_bound

__all__ = ["Collector", "Collectors"]

_core = require("prometheus_client.core", "prometheus")

_OWN_LABELS = ("class", "metric", "reason")
_CLASS_COUNTERS = (
    ("true_positives", "Rows of the class that were predicted as it.", TP),
    ("false_positives", "Rows of other classes that were predicted as the class.", FP),
    ("false_negatives", "Rows of the class that were not predicted as it.", FN),
)


class _Source(Protocol):
    def result(self) -> ct.Result: ...


class Collector:
    """A collector for a `prometheus_client` registry. Each scrape reads the counts of that moment.

    docs/prometheus.md lists the series.

    Parameters
    ----------
    acc
        An accumulator, or anything whose `result()` has counts that only grow. A `Window` or a `Decayed`
        gives gauges alone, since its counts also fall.
    metrics
        The names of the gauges, as `Result.metrics` takes them.
    recent
        A `Window`, or the like, to read the gauges from in place of `acc`.
    max_classes
        The most classes that get series. A class keeps its series once it has them.
    by
        The group columns whose slices get counters of their own, with a label for each column.
    max_series
        The most series that the slices get in all. A slice has one, and three for each class in it.
    prefix
        Begins the name of every series.
    constant_labels
        Labels for every series, such as `{"model": "spam"}`. See `Collectors`.
    exclude, pos_label, zero_division, min_support
        For the gauges, as in `Result.metrics`.

    Examples
    --------
    >>> import classtally as ct
    >>> from prometheus_client import CollectorRegistry
    >>> from classtally.integrations.prometheus import Collector
    >>> registry = CollectorRegistry()
    >>> registry.register(Collector(ct.Accumulator().update(["cat", "dog"], ["cat", "cat"])))
    >>> registry.get_sample_value("classtally_false_positives_total", {"class": "cat"})
    1
    """

    def __init__(
        self,
        acc: _Source,
        metrics: str | Iterable[str] = ("accuracy", "macro_f1"),
        *,
        recent: _Source | None = None,
        max_classes: int = 1000,
        by: str | Iterable[str] = (),
        max_series: int = 10_000,
        prefix: str = "classtally",
        constant_labels: Mapping[str, str] | None = None,
        exclude: Any = None,
        pos_label: Any = POSITIVE,
        zero_division: float = 0.0,
        min_support: float = 0,
    ) -> None:
        self._acc = acc
        self._recent = recent
        self._has_counters = not isinstance(acc, ct.Window | ct.Decayed)
        self._names = [metrics] if isinstance(metrics, str) else list(metrics)
        self._options = options_to_keep(
            exclude=exclude, pos_label=pos_label, zero_division=zero_division, min_support=min_support
        )
        self.prefix = _check_prefix(prefix)
        self.constant_labels = _check_labels({} if constant_labels is None else constant_labels)
        total = _result_of(acc, "acc")
        self._series = Series(
            whole_number(max_classes, "max_classes"),
            self._check_columns(by, tables_of(total)),
            whole_number(max_series, "max_series"),
            (*_OWN_LABELS, *self.constant_labels),
        )
        self._lock = threading.Lock()  # scrapes come on the server's threads
        # A metric that the settings can't give is refused now. A named class may still come, and so may clusters.
        tables = tables_of(total if recent is None else _result_of(recent, "recent"))
        for request in map(read_name, self._names):
            if request.label is None:
                values_of(tables, request if tables.n else without_bound(request), Options(**self._options))

    def collect(self) -> Iterator[Any]:
        """The metric families of one scrape. The registry calls this."""
        total = tables_of(self._acc.result())
        recent = total if self._recent is None else tables_of(self._recent.result())
        with self._lock:
            self._series.add_classes(total)
            texts = dict(self._series.classes)
            counters = list(self._counters(total)) if self._has_counters else []
        yield from counters
        # f1[*] and f1[cat] share a series.
        metrics = {tuple(labels.values()): (labels, value) for labels, value in self._metrics(recent, texts)}
        yield self._gauge("metric", "A metric of this process's rows alone.", metrics.values())
        hidden = sum(label not in texts for label in total.labels)
        yield self._gauge("classes_over_limit", "Classes that have no series.", [({}, hidden)])

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            state = {**vars(self), "_series": self._series.as_dict()}
        del state["_lock"]
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._series = Series.from_dict(state["_series"])
        self._lock = threading.Lock()

    def _check_columns(self, by: Any, tables: ResultTables) -> list[str]:
        columns = list(by) if isinstance(by, Iterable) and not isinstance(by, str) else [by]
        if not all(isinstance(column, str) for column in columns):
            raise InputError(f"by is {quote(by)}. Pass the name of a group column, or a list of them.")
        if columns and not self._has_counters:
            raise InputError(
                "by gives slices counters, and this stream's counts also fall. Pass an Accumulator as acc."
            )
        known = tables.snapshot.group_names
        unknown = [column for column in columns if column not in known]
        if known and unknown:
            raise InputError(
                f"by names {quote(unknown[0])}, which is no group column. Pass one of {quote_some(known)}."
            )
        return list(dict.fromkeys(columns))

    def _counters(self, tables: ResultTables) -> Iterator[Any]:
        yield from self._counters_of("", [self._series.of_all_rows(tables)])
        left_out = [({"reason": reason}, rows) for reason, rows in dropped_rows(tables).items()]
        yield self._counter("rows_left_out", "Rows not counted, by reason.", left_out)
        if self._series.keys:
            slices, lacking = self._series.of_slices(tables)
            yield from self._counters_of("slice_", slices)
            yield self._gauge("slices_over_limit", "Slices that lack some or all of their series.", [({}, lacking)])

    def _counters_of(self, start: str, parts: list[Counts]) -> Iterator[Any]:
        for name, meaning, field in _CLASS_COUNTERS:
            samples = [
                (part.labels | {"class": text}, counts[field])
                for part in parts
                for text, counts in part.classes.items()
            ]
            yield self._counter(start + name, meaning, samples)
        yield self._counter(f"{start}rows", "Rows counted.", [(part.labels, part.rows) for part in parts])

    def _metrics(self, tables: ResultTables, texts: dict[Label, str]) -> Iterator[Sample]:
        for name in self._names:
            yield from metric_samples(tables, read_name(name), Options(**self._options), texts)

    def _counter(self, name: str, meaning: str, samples: Iterable[Sample]) -> Any:
        family = _core.CounterMetricFamily(f"{self.prefix}_{name}", meaning)
        for labels, value in samples:
            family.add_sample(f"{family.name}_total", self.constant_labels | labels, value)
        return family

    def _gauge(self, name: str, meaning: str, samples: Iterable[Sample]) -> Any:
        family = _core.GaugeMetricFamily(f"{self.prefix}_{name}", meaning)
        for labels, value in samples:
            family.add_sample(family.name, self.constant_labels | labels, value)
        return family


class Collectors:
    """Several collectors as one, so that those with one prefix and other `constant_labels` can share a registry.

    A page may describe each name only once, so their series are listed together.

    Examples
    --------
    >>> import classtally as ct
    >>> from prometheus_client import CollectorRegistry
    >>> from classtally.integrations.prometheus import Collector, Collectors
    >>> registry = CollectorRegistry()
    >>> old = Collector(ct.Accumulator().update([0, 1], [0, 0]), constant_labels={"model": "old"})
    >>> new = Collector(ct.Accumulator().update([0], [0]), constant_labels={"model": "new"})
    >>> registry.register(Collectors(old, new))
    >>> registry.get_sample_value("classtally_rows_total", {"model": "old"})
    2
    """

    def __init__(self, *collectors: Collector) -> None:
        identities = []
        for number, collector in enumerate(collectors, 1):
            if not isinstance(collector, Collector):
                raise InputError(f"Argument {number} is a {type(collector).__name__}. Pass each Collector by itself.")
            if (collector.prefix, collector.constant_labels) in identities:
                raise InputError(
                    f"Collector {number} would serve the same series as an earlier one. "
                    "Give it another prefix, or other constant_labels."
                )
            identities.append((collector.prefix, collector.constant_labels))
        self._collectors = collectors

    def collect(self) -> Iterator[Any]:
        """The metric families of one scrape. The registry calls this."""
        families: dict[str, Any] = {}
        for collector in self._collectors:
            for family in collector.collect():
                if family.name in families:
                    families[family.name].samples += family.samples
                else:
                    families[family.name] = family
        yield from families.values()


def _result_of(source: Any, argument: str) -> ct.Result:
    result = source.result() if callable(getattr(source, "result", None)) else None
    if not isinstance(result, ct.Result):
        raise InputError(f"{argument} is a {type(source).__name__}. Pass an Accumulator, a Window or a Decayed.")
    return result


def _check_prefix(prefix: Any) -> str:
    if not isinstance(prefix, str) or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", prefix):
        raise InputError(f"prefix is {quote(prefix)}. Pass ASCII letters, digits and _, with a letter first.")
    return prefix.removesuffix("_")


def _check_labels(labels: Any) -> SeriesLabels:
    if not isinstance(labels, Mapping):
        raise InputError(f"constant_labels is {quote(labels)}. Pass a dict, such as {{'model': 'spam'}}.")
    for name, value in labels.items():
        if not is_label_name(name) or name in _OWN_LABELS:
            raise InputError(
                f"constant_labels has the name {quote(name)}. Use ASCII letters, digits and _, with a letter first, "
                f"and none of {quote_some(_OWN_LABELS)}."
            )
        if not isinstance(value, str) or not value or not value.isprintable():
            raise InputError(f"constant_labels[{name!r}] is {quote(value)}. Pass printable text that isn't empty.")
    return dict(labels)
