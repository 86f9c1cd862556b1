"""A progress bar on standard error."""

import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from classtally._logs.sources.find import LogFile
from classtally._logs.sources.open import Advance
from classtally._support.extras import require, require_installed

_PATIENCE = 0.25  # seconds. A shorter run needs no bar, and would spend a fifth of its time importing one.


@contextmanager
def progress_bar(files: Sequence[LogFile], wanted: bool) -> Iterator[Advance]:
    """A function to call with each number of bytes read. The bar shows only on a terminal."""
    if not wanted or sys.stderr is None or not sys.stderr.isatty():
        yield lambda _: None
        return
    require_installed("rich", "logs")
    start = time.monotonic()
    done = 0
    bar = None
    lock = threading.Lock()

    def advance(size: int) -> None:
        nonlocal done, bar
        with lock:
            done += size
            if bar is None and time.monotonic() - start > _PATIENCE:
                bar = stack.enter_context(_new_bar([file.size for file in files]))
            if bar is not None:
                bar.update(bar.task_ids[0], completed=done)

    with ExitStack() as stack:
        try:
            yield advance
        finally:
            with lock:
                start = float("inf")  # an abandoned thread must not start a bar


def _new_bar(sizes: list[int | None]) -> Any:
    rich = require("rich.progress", "logs")
    columns = rich.BarColumn(), rich.DownloadColumn(), rich.TransferSpeedColumn(), rich.TimeRemainingColumn()
    console = require("rich.console", "logs").Console(stderr=True)
    bar = rich.Progress(*columns, console=console, transient=True, redirect_stdout=False)
    bar.add_task("", total=None if None in sizes else sum(filter(None, sizes)))
    return bar
