"""What a search is asked for, beside how its logs are read."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from classtally._analysis.search.measures import measure_of
from classtally._analysis.search.outcomes import Outcomes
from classtally._logs.find.binning import MOST_NAMED, Cuts
from classtally._logs.find.listing import is_nameable
from classtally._logs.options import LogOptions, listed
from classtally._metrics.choice import Options, positive_label
from classtally._metrics.names import read_name
from classtally._metrics.registry import parse
from classtally._metrics.tables import ResultTables
from classtally._reports.focus import find_label
from classtally._state.snapshot import Snapshot
from classtally._state.state import State
from classtally._support.errors import InputError, quote

MIN_ROWS = 30
_COARSEST_TIME = "1w"


class Request(NamedTuple):
    metric: str
    exclude: Sequence[Any]
    top: int
    min_rows: int
    examples: int
    show: Sequence[str]

    def check(self, options: LogOptions) -> None:
        """Refuse what can't work, before any file is opened."""
        for flag, value, least in (
            ("--top", self.top, 1),
            ("--min-rows", self.min_rows, 0),
            ("--examples", self.examples, 0),
        ):
            if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
                raise InputError(f"{flag} is {quote(value)}. Pass a whole number, {least} or more.")
        if self.show and not self.examples:
            raise InputError("--show names the columns of the examples. Pass --examples 5 too.")
        for column in (*listed(options.by), *self.show):
            if not isinstance(column, str) or not column:
                raise InputError(f"A column is {quote(column)}. Pass its name.")
        if unnameable := [column for column in (*listed(options.by), *options.cuts) if not is_nameable(column)]:
            raise InputError(f"--where can't take the name {quote(unnameable[0])}. Rename the column.")
        if any(len(cut.edges) > MOST_NAMED for cut in options.cuts.values()):
            raise InputError(f"--cut has more than {MOST_NAMED} edges for a column. Pass fewer, or leave it out.")
        if options.update or options.dask or options.shard is not None:
            raise InputError("A search keeps no state, and runs on this machine. Leave out update, dask and shard.")
        options = as_read(options)
        options.check()
        if len(options.models) > 1:
            raise InputError("A search takes one column of predictions. Search each model's in turn.")
        no_rows = ResultTables(Snapshot(State(replace(options.settings, labels=None, names=None))))
        measure_of(self.metric, Options(), no_rows, Outcomes([], []))

    def metric_options(self, tables: ResultTables, options: LogOptions) -> Options:
        read_label = partial(options.label, flag="--exclude")
        excluded = [find_label([tables], str(label), read_label) for label in self.exclude]
        positive = positive_label(tables) if parse(read_name(self.metric).name).average == "binary" else None
        return Options(exclude=excluded or None, pos_label=1 if positive is None else positive)


def as_read(options: LogOptions) -> LogOptions:
    """The options for the pipeline, which is to slice by nothing. It still checks the column of --time."""
    return replace(options, by=(), cut=(), every=_COARSEST_TIME if options.time else options.every)


def cuts_of(options: LogOptions) -> dict[str, Cuts]:
    """The columns for which the options ask for ranges."""
    cuts = {name: Cuts(cut.edges) for name, cut in options.cuts.items()}
    if options.time:
        cuts[options.time] = Cuts(every=options.clock.seconds if options.every else None)
    return cuts
