"""`watch --listen`: a watcher's counts as a page for Prometheus."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any, NamedTuple

from classtally._api.result import Result, tables_of
from classtally._cli.live import LiveReport
from classtally._metrics.names import EVERY_CLASS, Request, read_name
from classtally._metrics.tables import ResultTables
from classtally._reports.focus import Focus
from classtally._support.errors import ClasstallyError, FileError, InputError, quote
from classtally._support.extras import require
from classtally._support.labels import Label
from classtally.integrations._series import Sample, gauge_labels, metric_samples
from classtally.integrations.prometheus import Collector

_USUAL_GAUGES = ("accuracy", "macro_f1", "micro_f1")  # whatever leads, since alerts may rest on them


class _Source(NamedTuple):
    """What a collector reads."""

    result: Callable[[], Result]


class _WatchCollector(Collector):
    """Its gauges are of the metrics that lead the watcher's report, read in the same way."""

    def __init__(self, report: LiveReport, **slices: Any) -> None:
        recent: Any = None if report.seconds is None else _Source(report.recent)
        super().__init__(_Source(report.total), (), recent=recent, **slices)
        self._report = report

    def _metrics(self, tables: ResultTables, texts: dict[Label, str]) -> Iterator[Sample]:
        focus = self._report.focus(tables_of(self._report.total()))  # so that an empty window keeps its series
        leading = focus.asked.metrics or [measure.key for measure in focus.chosen]
        for request in map(read_name, [*leading, *_USUAL_GAUGES]):
            if request.label == EVERY_CLASS:
                yield from metric_samples(tables, request, focus.options, texts)
            else:
                yield gauge_labels(request), _value(focus, request, tables)


def _value(focus: Focus, request: Request, tables: ResultTables) -> float:
    try:
        (measure,) = focus.expanded(request)
        return float(measure.value(tables))
    except ClasstallyError:  # it must not cost the scrape its counters
        return math.nan


def serve(address: str, report: LiveReport, stack: ExitStack, **slices: Any) -> None:
    """Until `stack` is closed. `slices` are the collector's keywords for those."""
    prometheus = require("prometheus_client", "prometheus")
    host, _, port = address.rpartition(":")
    if not (port.isdecimal() and 0 < int(port) < 2**16):
        raise InputError(f"--listen is {quote(address)}. Pass a port, or HOST:PORT.")
    registry = prometheus.CollectorRegistry()
    registry.register(_WatchCollector(report, **slices))
    try:
        server, _ = prometheus.start_http_server(int(port), host.strip("[]") or "127.0.0.1", registry)
    except OSError as error:
        raise FileError(f"Can't listen at {address}: {error.strerror}. Pass another address.") from None
    stack.callback(server.server_close)
