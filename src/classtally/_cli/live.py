"""What a watcher shows while it runs: a table or lines of JSON, its warnings, and Prometheus's gauges."""

import json
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple, Self, cast

from classtally._api.accumulator import Accumulator
from classtally._api.base import holding
from classtally._api.result import Result, result_of, tables_of
from classtally._api.window import Window, add_counted
from classtally._cli.terminal import say, write_all
from classtally._logs.incremental.new_rows import Part
from classtally._logs.incremental.updating import Updated
from classtally._logs.values.times import duration_seconds
from classtally._reports.outline import MAX_ROWS, outline
from classtally._reports.summary import summarize
from classtally._reports.summary_types import ResultSummary
from classtally._reports.text import lay_out
from classtally._state.state import State
from classtally._support.errors import ClasstallyWarning, FileError, InputError, quote
from classtally._support.extras import require
from classtally._support.files import naming_file

_BUCKETS = 30
_GAUGES = ("accuracy", "macro_f1", "micro_f1")
_MOST_NOTICES = 100
_PASSING_KINDS = ("waiting", "unread file", "refused")  # true only while each round says them again


class Notices:
    """A watcher's warnings. Each is printed when it is first met, and the latest stand in its reports."""

    def __init__(self) -> None:
        self._last_round: dict[ClasstallyWarning, int] = {}  # in the order in which they were last met
        self._round = 0

    def begin_round(self) -> None:
        self._round += 1

    def warn(self, warning: ClasstallyWarning) -> None:
        if self._last_round.pop(warning, None) is None:
            say(f"warning: {warning}")
        self._last_round[warning] = self._round
        if len(self._last_round) > _MOST_NOTICES:
            del self._last_round[next(iter(self._last_round))]

    def standing(self) -> list[str]:
        return [
            str(warning)
            for warning, last in self._last_round.items()
            if warning.kind not in _PASSING_KINDS or last == self._round
        ]


class LiveReport:
    """With `last`, it covers the rows of that long, by when their files were written."""

    def __init__(self, updated: Updated, notices: Notices, last: str | None, exclude: Sequence[str]) -> None:
        self._updated = updated
        self._notices = notices
        self._last = last
        self.seconds = None if last is None else duration_seconds(last, "--last")
        self._exclude = [updated.options.label(text, "--exclude") for text in exclude]
        self._window: Window | None = None
        self._summary: dict[str, Any] = {}
        self._summarized: object = None  # what the summary was made of
        self._screen: Any = None

    def __enter__(self) -> Self:
        if sys.stdout.isatty():
            live = require("rich.live", "logs")
            self._screen = live.Live(auto_refresh=False, transient=True, vertical_overflow="ellipsis")
            self._screen.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._screen is not None:
            self._screen.stop()

    def add(self, parts: Iterable[Part]) -> None:
        if self.seconds is None:
            return
        for rows, written in parts:
            if self._window is None:
                template = holding(Accumulator, State(rows.settings))
                self._window = Window(template, seconds=self.seconds, buckets=_BUCKETS)
            add_counted(self._window, rows, min(written, time.time()))

    def total(self) -> Result:
        return result_of(self._updated.state)

    def recent(self) -> Result:
        if self._window is None:
            return result_of(State(self._updated.state.settings))
        return self._window.result(now=time.time())

    def show(self) -> bool:
        """False once nobody reads it any more."""
        summary = self._current_summary()
        if self._screen is None:
            return _write_line(summary)
        scope = f"The last {self._last}, of {summary['total_n']:,} rows in all" if self._last else "All rows"
        text = lay_out([f"{time.strftime('%H:%M:%S')}  {scope}. Ctrl-C stops.", *outline(cast(ResultSummary, summary))])
        self._screen.update(require("rich.text", "logs").Text(text, no_wrap=True, overflow="crop"), refresh=True)
        return True

    def _current_summary(self) -> dict[str, Any]:
        state = self._updated.state
        step = None if self.seconds is None else int(time.time() * _BUCKETS // self.seconds)
        if self._summarized != (state, step):
            result = self.total() if self.seconds is None else self.recent()
            self._summary = dict(summarize(tables_of(result), self._exclude, most=MAX_ROWS))
            self._summarized = state, step
        warnings = [*self._notices.standing(), *self._summary["warnings"]]
        return self._summary | {"warnings": warnings, "last": self._last, "total_n": state.rows}


def _write_line(summary: dict[str, Any]) -> bool:
    line = json.dumps({"time": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()), **summary}, allow_nan=False)
    try:
        with naming_file("write", "standard output"):
            write_all(sys.stdout, f"{line}\n".encode())
    except BrokenPipeError:
        return False
    return True


class _Source(NamedTuple):
    """What a collector reads."""

    result: Callable[[], Result]


def serve(address: str, report: LiveReport, stack: ExitStack) -> None:
    """Until `stack` is closed."""
    from classtally.integrations.prometheus import Collector

    prometheus = require("prometheus_client", "prometheus")
    host, _, port = address.rpartition(":")
    if not (port.isdecimal() and 0 < int(port) < 2**16):
        raise InputError(f"--listen is {quote(address)}. Pass a port, or HOST:PORT.")
    recent: Any = None if report.seconds is None else _Source(report.recent)
    registry = prometheus.CollectorRegistry()
    registry.register(Collector(_Source(report.total), metrics=_GAUGES, recent=recent))
    try:
        server, _ = prometheus.start_http_server(int(port), host.strip("[]") or "127.0.0.1", registry)
    except OSError as error:
        raise FileError(f"Can't listen at {address}: {error.strerror}. Pass another address.") from None
    stack.callback(server.server_close)
