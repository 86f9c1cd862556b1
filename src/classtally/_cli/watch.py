"""`classtally watch`: counting what is new, in a loop."""

import json
import os
import signal
import sys
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any, cast

from classtally._accumulator import Accumulator
from classtally._cli.counted import Counted
from classtally._cli.output import refuse_overwriting
from classtally._cli.terminal import say, write_all
from classtally._logs.following import Follower
from classtally._logs.options import LogOptions
from classtally._logs.times import span_seconds
from classtally._logs.updating import Updated, locked
from classtally._reports.outline import MAX_ROWS, outline
from classtally._reports.summary import summarize
from classtally._reports.summary_types import ResultSummary
from classtally._reports.text import lay_out
from classtally._result import Result, result_of, tables_of
from classtally._state.state import State
from classtally._streams.window import Window
from classtally._support.errors import ClasstallyWarning, FileError, InputError, quote
from classtally._support.extras import require
from classtally._support.files import naming_file

_BUCKETS = 30
_GAUGES = ("accuracy", "macro_f1", "micro_f1")
_NAP = 0.1  # seconds, so that a signal or a full pipe is seen soon


class _Source:
    """What a collector reads."""

    def __init__(self, result: Callable[[], Result]) -> None:
        self.result = result


class _Recent:
    """The rows of the last while, by when their file was last written."""

    def __init__(self, seconds: int) -> None:
        self._seconds = seconds
        self._window: Window | None = None

    def add(self, state: State, written: float) -> None:
        self._window = self._window or Window(
            Accumulator._holding(State(state.settings)), seconds=self._seconds, buckets=_BUCKETS
        )
        self._window._add_counted(state, min(written, time.time()))

    def step(self) -> int:
        return int(time.time() * _BUCKETS // self._seconds)

    def result(self, updated: Updated) -> Result:
        return self._window.result(now=time.time()) if self._window else result_of(State(updated.state.settings))


def run(arguments: Namespace, options: LogOptions) -> Counted:
    options, pause = replace(options, skip_bad=True), _seconds(arguments.refresh)
    options.check()
    recent = None if arguments.last is None else _Recent(span_seconds(arguments.last, "--last"))
    notes: dict[str, None] = {}

    def warn(warning: ClasstallyWarning) -> None:
        if str(warning) not in notes and len(notes) < 100:
            notes[str(warning)] = None
            say(f"warning: {warning}")

    with ExitStack() as stack:
        signals = stack.enter_context(_catching_signals())
        stack.enter_context(locked(arguments.update))
        updated = Updated(options, is_watching=True)
        follower = Follower(updated, warn, partial(refuse_overwriting, arguments))
        if arguments.listen:
            _serve(arguments.listen, updated, recent and _Source(partial(recent.result, updated)), stack)
        show, shown, due = stack.enter_context(_display()), None, 0.0
        while True:
            is_last = bool(signals)
            for state, written in follower.advance():
                if recent:
                    recent.add(state, written)
            is_last |= follower.has_ended
            if is_last or time.monotonic() >= due:
                if shown is None or shown[:2] != (updated.state, recent and recent.step()):
                    result = recent.result(updated) if recent else result_of(updated.state)
                    summary = summarize(
                        tables_of(result),
                        [options.label(text, "--exclude") for text in arguments.exclude],
                        most=MAX_ROWS,
                    )
                    shown = (
                        updated.state,
                        recent and recent.step(),
                        {**summary, "last": arguments.last, "total_n": updated.state.rows},
                    )
                is_last |= not show(shown[2])
                due = time.monotonic() + pause
            if is_last:
                break
            while not (signals or follower.has_more()) and (left := due - time.monotonic()) > 0:
                time.sleep(min(left, _NAP))
    if arguments.save:
        Accumulator._holding(updated.state).save(arguments.save)
    return Counted(
        result_of(updated.state), ", ".join(map(os.path.basename, arguments.paths)), list(map(str, updated.warnings()))
    )


def _seconds(text: str) -> float:
    with suppress(ValueError):
        if 0 < (seconds := float(text[:-2]) / 1000 if text.endswith("ms") else float(text.removesuffix("s"))) < 1e6:
            return seconds
    return span_seconds(text, "--refresh")


@contextmanager
def _catching_signals() -> Iterator[list[int]]:
    """The first signal lets the round end and be saved. A second one ends the run at once."""
    caught: list[int] = []

    def catch(number: int, _: object) -> None:
        if caught:
            raise KeyboardInterrupt
        caught.append(number)

    before = {number: signal.signal(number, catch) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield caught
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def _display() -> Iterator[Callable[[dict[str, Any]], bool]]:
    """A function that shows a summary, and says whether anyone is still reading."""
    if not sys.stdout.isatty():
        yield _write_line
        return
    live = require("rich.live", "logs").Live(auto_refresh=False, transient=True, vertical_overflow="ellipsis")

    def show(summary: dict[str, Any]) -> bool:
        scope = f"The last {summary['last']}, of {summary['total_n']:,} rows in all" if summary["last"] else "All rows"
        text = lay_out([f"{time.strftime('%H:%M:%S')}  {scope}. Ctrl-C stops.", *outline(cast(ResultSummary, summary))])
        live.update(require("rich.text", "logs").Text(text, no_wrap=True, overflow="crop"), refresh=True)
        return True

    with live:
        yield show


def _write_line(summary: dict[str, Any]) -> bool:
    line = json.dumps({"time": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()), **summary}, allow_nan=False)
    try:
        with naming_file("write", "standard output"):
            write_all(sys.stdout, f"{line}\n".encode())
    except BrokenPipeError:
        return False
    return True


def _serve(address: str, updated: Updated, recent: Any, stack: ExitStack) -> None:
    from classtally.integrations.prometheus import Collector

    prometheus, (host, _, port) = require("prometheus_client", "prometheus"), address.rpartition(":")
    if not (port.isdecimal() and 0 < int(port) < 2**16):
        raise InputError(f"--listen is {quote(address)}. Pass a port, or HOST:PORT.")
    registry = prometheus.CollectorRegistry()
    registry.register(Collector(_Source(lambda: result_of(updated.state)), metrics=_GAUGES, recent=recent))
    try:
        server, _ = prometheus.start_http_server(int(port), host.strip("[]") or "127.0.0.1", registry)
    except OSError as error:
        raise FileError(f"Can't listen at {address}: {error.strerror}. Pass another address.") from None
    stack.callback(server.server_close)
