"""`classtally watch`: counting what is new, in a loop."""

import os
import signal
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

from classtally._api.accumulator import Accumulator
from classtally._api.base import holding
from classtally._api.result import result_of, tables_of
from classtally._cli.counted import Counted
from classtally._cli.live import LiveReport, Notices
from classtally._cli.output import refuse_overwriting
from classtally._logs.incremental.following import Follower, follow
from classtally._logs.incremental.locking import locked
from classtally._logs.incremental.updating import Updated
from classtally._logs.options import LogOptions
from classtally._logs.sources.find import LogFile
from classtally._logs.values.times import duration_seconds
from classtally._reports.focus import Asked
from classtally._state.settings import whole_number
from classtally._support.errors import InputError
from classtally._support.urls import without_secrets

_NAP = 0.1  # seconds, so that a signal or a full pipe is seen soon
_ENDING_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP")


class _OverwritingError(InputError):
    """A file that the watch would write is one of its logs, so it ends without writing any."""


def run(arguments: Namespace, options: LogOptions) -> Counted:
    options = replace(options, skip_bad=True)
    pause = _seconds(arguments.refresh)
    options.check()
    slices = _served_slices(arguments, options)
    notices = Notices()

    def on_found(files: list[LogFile]) -> None:
        try:
            refuse_overwriting(arguments, files)
        except InputError as error:
            raise _OverwritingError(str(error)) from None

    failure = None
    with ExitStack() as stack:
        signals = stack.enter_context(_catching_signals())
        stack.enter_context(locked(arguments.update))
        updated = stack.enter_context(closing(Updated(options, is_watching=True)))
        follower = follow(updated, notices.warn, on_found)
        asked = Asked(arguments.metric, arguments.min_rows, partial(options.label, flag="A label in the options"))
        report = stack.enter_context(LiveReport(updated, notices, arguments.last, arguments.exclude, asked))
        if arguments.listen:
            from classtally._cli.serving import serve  # which needs its extra

            serve(arguments.listen, report, stack, **slices)
        try:
            _watch(follower, report, notices, pause, signals)
        except _OverwritingError:
            raise
        except (Exception, KeyboardInterrupt) as error:  # what was counted so far is still reported
            failure = error
    if arguments.save:
        holding(Accumulator, updated.state).save(arguments.save)
    result = result_of(updated.state)
    arguments.metric = report.readable_metrics(tables_of(result))  # for the final reports
    title = ", ".join(os.path.basename(without_secrets(path)) for path in arguments.paths)
    warnings = [*notices.standing(), *map(str, updated.still_waiting())]
    return Counted(result, title, warnings, failure, printed=notices.standing())


def _served_slices(arguments: Namespace, options: LogOptions) -> dict[str, Any]:
    """A collector's keywords. Prometheus has its own axis of time, so the slices of --time are summed."""
    by = [name for name in options.group_names if name != options.time]
    if arguments.max_series is None:
        return {"by": by}
    if not (arguments.listen and by):
        raise InputError("--max-series limits the series of slices. Pass it with --listen and --by, or leave it out.")
    return {"by": by, "max_series": whole_number(arguments.max_series, "--max-series")}


def _watch(follower: Follower, report: LiveReport, notices: Notices, pause: float, signals: list[int]) -> None:
    due = 0.0
    while True:
        is_last = bool(signals)  # one more round, for what was written before the signal
        notices.begin_round()
        report.add(follower.advance())
        is_last |= follower.has_ended
        if is_last or time.monotonic() >= due:
            has_reader = report.show()
            if is_last or not has_reader:
                return
            due = time.monotonic() + pause
        while not (signals or follower.has_more()) and (left := due - time.monotonic()) > 0:
            time.sleep(min(left, _NAP))


def _seconds(text: str) -> float:
    with suppress(ValueError):
        seconds = float(text[:-2]) / 1000 if text.endswith("ms") else float(text.removesuffix("s"))
        if 0 < seconds < 1e6:
            return seconds
    return duration_seconds(text, "--refresh")


@contextmanager
def _catching_signals() -> Iterator[list[int]]:
    """The first signal lets the round end and be saved. A second one abandons the round."""
    caught: list[int] = []

    def catch(number: int, _: object) -> None:
        if caught:
            raise KeyboardInterrupt
        caught.append(number)

    numbers = [getattr(signal, name) for name in _ENDING_SIGNALS if hasattr(signal, name)]
    # Under nohup a hang-up is ignored, and must stay so.
    heeded = [number for number in numbers if number.name != "SIGHUP" or signal.getsignal(number) != signal.SIG_IGN]
    before = {number: signal.signal(number, catch) for number in heeded}
    try:
        yield caught
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
