"""Serving counts to Prometheus: counters that add up over replicas, and gauges of chosen metrics."""

import math
import threading
from collections.abc import Iterable, Iterator
from typing import Any, Protocol

import numpy as np

import classtally as ct
from classtally._api.result import tables_of
from classtally._metrics.names import EVERY_CLASS, Request, read_name
from classtally._reports.summary import dropped_rows
from classtally._state.settings import whole_number
from classtally._support.errors import InputError
from classtally._support.extras import require
from classtally._support.labels import Label

__all__ = ["Collector"]

_core = require("prometheus_client.core", "prometheus")

_SeriesLabels = tuple[tuple[str, str], ...]  # labels in the sense of Prometheus, as names and values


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
        A `Window`, or the like, to read the gauges from in index of `acc`.
    max_classes
        The most classes that get series. A class keeps its series once it has them.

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
    ) -> None:
        self._acc = acc
        self._recent = recent
        self._has_counters = not isinstance(acc, ct.Window | ct.Decayed)
        names = [metrics] if isinstance(metrics, str) else metrics
        self._requests = list(dict.fromkeys(read_name(name) for name in names))
        self._max_classes = whole_number(max_classes, "max_classes")
        self._texts: dict[Label, str] = {}
        self._lock = threading.Lock()  # scrapes come on the server's threads
        result = _result_of(acc, "acc")
        if recent is not None:
            result = _result_of(recent, "recent")
        # A metric that the settings can't give is refused now. A named class may still come.
        result.metrics(str(request) for request in self._requests if request.label is None)

    def collect(self) -> Iterator[Any]:
        """The metric families of one scrape. The registry calls this."""
        total = self._acc.result()
        recent = total if self._recent is None else self._recent.result()
        texts = self._class_texts(total)
        if self._has_counters:
            yield from _counters(total, texts)
        gauge = _core.GaugeMetricFamily("classtally_metric", "A metric of this process's rows alone.")
        series: dict[_SeriesLabels, float] = {}  # f1[*] and f1[cat] share one
        for request in self._requests:
            series.update(_gauges(recent, request, texts))
        for series_labels, value in series.items():
            gauge.add_sample(gauge.name, dict(series_labels), value)
        yield gauge
        hidden = sum(label not in texts for label in total.labels)
        yield _core.GaugeMetricFamily("classtally_classes_over_limit", "Classes that have no series.", hidden)

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            state = {**vars(self), "_texts": dict(self._texts)}
        state["_requests"] = [str(request) for request in self._requests]
        del state["_lock"]
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._requests = [read_name(name) for name in state["_requests"]]
        self._lock = threading.Lock()

    def _class_texts(self, result: ct.Result) -> dict[Label, str]:
        """The text of each class that has series. None loses them, or sums of counters would fall."""
        with self._lock:
            if len(self._texts) < self._max_classes:
                self._add_classes(result)
            return dict(self._texts)

    def _add_classes(self, result: ct.Result) -> None:
        """Give series to new classes, the largest first, up to the limit."""
        labels = result.labels
        taken = set(self._texts.values())
        for index in np.argsort(-result.support, kind="stable").tolist():
            if len(self._texts) == self._max_classes:
                return
            label = labels[index]
            if label not in self._texts:
                self._texts[label] = _unused_text(label, taken)
                taken.add(self._texts[label])


def _result_of(source: Any, argument: str) -> ct.Result:
    result = source.result() if callable(getattr(source, "result", None)) else None
    if not isinstance(result, ct.Result):
        raise InputError(f"{argument} is a {type(source).__name__}. Pass an Accumulator, a Window or a Decayed.")
    return result


def _unused_text(label: Label, taken: set[str]) -> str:
    """Prometheus takes an empty value for none, and needs valid UTF-8."""
    text = str(label).encode(errors="backslashreplace").decode()
    while not text or text in taken:
        text = f"'{text}'"
    return text


def _counters(result: ct.Result, texts: dict[Label, str]) -> Iterator[Any]:
    shown = [(index, texts[label]) for index, label in enumerate(result.labels) if label in texts]
    for name, meaning, counts in (
        ("true_positives", "Rows of the class that were predicted as it.", result.tp),
        ("false_positives", "Rows of other classes that were predicted as the class.", result.fp),
        ("false_negatives", "Rows of the class that were not predicted as it.", result.fn),
    ):
        family = _core.CounterMetricFamily(f"classtally_{name}", meaning, labels=["class"])
        for index, text in shown:
            family.add_metric([text], counts.item(index))
        yield family
    yield _core.CounterMetricFamily("classtally_rows", "Rows counted.", result.n)
    family = _core.CounterMetricFamily("classtally_rows_left_out", "Rows not counted, by reason.", labels=["reason"])
    for reason, rows in dropped_rows(tables_of(result)).items():
        family.add_metric([reason], rows)
    yield family


def _gauges(result: ct.Result, request: Request, texts: dict[Label, str]) -> Iterator[tuple[_SeriesLabels, float]]:
    """The Prometheus labels and the value of each series that a name stands for."""
    name = str(request._replace(label=None))
    if request.label is None:
        yield (("metric", name),), _value(result, name)
    elif request.label != EVERY_CLASS:
        yield (("metric", name), ("class", request.label)), _value(result, str(request))
    else:
        for label in result.labels:
            if label in texts:
                yield (("metric", name), ("class", texts[label])), _value(result, name, label)


def _value(result: ct.Result, name: str, label: Label | None = None) -> float:
    try:
        return result.metric(name, label=label)
    except ct.ClasstallyError:  # such as a class that has not come yet, which must not cost the scrape its counters
        return math.nan
