"""Which columns a search reads, and why it passes over the others."""

from collections.abc import Sequence

from classtally._logs.find.binning import Binning, Cuts, binning_of
from classtally._logs.find.cells import ValueReader
from classtally._logs.find.column import MOST_VALUES, VALUE_BYTES, Column
from classtally._logs.find.listing import Log, list_columns
from classtally._logs.find.request import cuts_of
from classtally._logs.options import LogOptions, listed
from classtally._logs.options.wanted import Wanted
from classtally._logs.readers.nested_names import prefixes
from classtally._support.errors import InputError, quote, quote_some

_LISTED = 40  # columns in a message


def _folded(name: str) -> str:
    return name.strip().casefold()


class Choice:
    """A column that an option names is read whatever it is called, and may have more values."""

    def __init__(self, options: LogOptions, read_as: LogOptions, reasons: dict[str, str | None]) -> None:
        """`reasons` has the columns that were found, each with the reason to pass over it, if any."""
        self._cuts = {_folded(name): cuts for name, cuts in cuts_of(options).items()}
        self._named = {_folded(name): name.strip() for name in (*listed(options.by), *cuts_of(options))}
        self.passed_over = {name: why for name, why in reasons.items() if why and _folded(name) not in self._named}
        names = {_folded(name): name for name in reasons if name not in self.passed_over} | self._named
        most_values = max(MOST_VALUES, read_as.settings.max_bytes // VALUE_BYTES)
        self.columns = [
            Column(
                name,
                ValueReader(read_as.spelling, read_as.clock, holds_times=folded == _folded(options.time or "")),
                most_values if folded in self._named else MOST_VALUES,
                is_cut=folded in self._cuts,
            )
            for folded, name in names.items()
        ]

    def binnings(self, min_rows: int) -> list[Binning]:
        """Of the columns that are worth searching, now that they are read. The others join `passed_over`."""
        binnings = []
        for column in self.columns:
            folded = _folded(column.name)
            binning = binning_of(column, self._cuts.get(folded, Cuts()), min_rows, is_chosen=folded in self._named)
            if isinstance(binning, Binning):
                binnings.append(binning)
            else:
                self.passed_over[column.name] = binning
        if not binnings:  # a report without a finding would be taken for good news
            reasons = ", ".join(f"{quote(name)} ({why})" for name, why in list(self.passed_over.items())[:_LISTED])
            raise InputError(
                f"No column is left to search. Passed over: {reasons or 'none'}. Log what describes a row, such as "
                "its source or its length; or to search a column whatever its name, pass it to --by."
            )
        return binnings


def choose_columns(options: LogOptions, logs: Sequence[Log], shown: Sequence[str]) -> Choice:
    """`logs` are the log itself, and its baseline if it has one."""
    log, *baseline = logs
    is_chosen = bool(listed(options.by))
    reasons = list_columns(log) if shown or not is_chosen else {}
    for name in shown:  # now, and not after the search
        if reasons and not any(Wanted("by", outer).matches(list(reasons)) for outer in prefixes(name)):
            raise InputError(f"--show is {quote(name)}. Pass one of the columns {quote_some(reasons, _LISTED)}.")
    if is_chosen:
        return Choice(options, log.options, {})
    for earlier in baseline:
        held = set(map(_folded, list_columns(earlier)))
        reasons |= {name: "not in the baseline" for name, why in reasons.items() if not (why or _folded(name) in held)}
    return Choice(options, log.options, reasons)
