"""A progress bar on standard error."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from classtally._logs.finding import Input
from classtally._support.extras import require


@contextmanager
def progress_bar(sources: Sequence[Input], wanted: bool) -> Iterator[Callable[[int], None]]:
    """A function to call with each number of bytes read. The bar shows only on a terminal."""
    if not wanted or not sys.stderr.isatty():
        yield lambda _: None
        return
    rich, sizes = require("rich.progress", "logs"), [source.size for source in sources]
    columns = rich.BarColumn(), rich.DownloadColumn(), rich.TransferSpeedColumn(), rich.TimeRemainingColumn()
    console = require("rich.console", "logs").Console(stderr=True)
    with rich.Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=None if None in sizes else sum(filter(None, sizes)))
        yield lambda size: bar.advance(task, size)
