"""What a watcher shows while it runs: a table or lines of JSON, and its warnings."""

import json
import sys
import time
from collections.abc import Iterable, Sequence
from typing import Any, Self, cast

from classtally._api.accumulator import Accumulator
from classtally._api.base import holding
from classtally._api.result import Result, result_of, tables_of
from classtally._api.window import Window, add_counted
from classtally._cli.terminal import say, write_all
from classtally._logs.incremental.new_rows import Part
from classtally._logs.incremental.updating import Updated
from classtally._logs.values.times import duration_seconds
from classtally._metrics.choice import named_labels
from classtally._metrics.tables import ResultTables
from classtally._reports.focus import Asked, Focus
from classtally._reports.outline import MAX_ROWS, outline
from classtally._reports.summary import NOTHING_ASKED, summarize
from classtally._reports.summary_types import ResultSummary
from classtally._reports.text import lay_out
from classtally._state.state import State
from classtally._support.errors import ClasstallyWarning, InputError
from classtally._support.extras import require
from classtally._support.files import naming_file

_BUCKETS = 30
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

    def __init__(
        self, updated: Updated, notices: Notices, last: str | None, exclude: Sequence[str], asked: Asked = NOTHING_ASKED
    ) -> None:
        self._updated = updated
        self._notices = notices
        self._last = last
        self.seconds = None if last is None else duration_seconds(last, "--last")
        self._exclude = [updated.options.label(text, "--exclude") for text in exclude]
        self._asked = asked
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

    def focus(self, tables: ResultTables, asked: Asked | None = None) -> Focus:
        return Focus([tables], named_labels(tables, self._exclude, "exclude"), asked or self._asked)

    def readable_metrics(self, tables: ResultTables) -> list[str]:
        """Those of --metric that the rows allow. A stray third class must not end a watch of binary_f1."""
        readable = []
        for name in self._asked.metrics:
            try:
                self.focus(tables, self._asked._replace(metrics=[name])).values(tables)
            except InputError as error:
                self._notices.warn(ClasstallyWarning("unread metric", f"--metric {name} is left out. {error}"))
            else:
                readable.append(name)
        return readable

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
            tables = tables_of(self.total() if self.seconds is None else self.recent())
            asked = self._asked._replace(metrics=self.readable_metrics(tables))
            self._summary = dict(summarize(tables, self._exclude, most=MAX_ROWS, asked=asked))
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
