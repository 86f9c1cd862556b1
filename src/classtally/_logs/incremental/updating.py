"""`--update`: a state that counts only what it hasn't seen, and is saved together with how far it has read."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from classtally._api.accumulator import Accumulator
from classtally._api.base import holding
from classtally._api.comparison import Comparison
from classtally._api.loading import load
from classtally._api.one_state import state_of
from classtally._logs.incremental.findings import Findings
from classtally._logs.incremental.kept import MOST_KEPT, KeptFiles
from classtally._logs.incremental.ledger import Ledger
from classtally._logs.incremental.new_rows import NewRows, Part
from classtally._logs.incremental.round import Round
from classtally._logs.incremental.survey import Survey
from classtally._logs.options import LogOptions, listed
from classtally._logs.options.settings import list_width, with_score_width
from classtally._logs.readers.reading import Reading
from classtally._logs.sources.find import STDIN, LogFile, Warn
from classtally._logs.sources.open import Advance
from classtally._state.merge import SPAN_ERRORS_DROPPED, check_shard
from classtally._state.origin import MIXED
from classtally._state.regrouping import slice_columns
from classtally._state.state import State
from classtally._state.tally import CLUSTER, MODEL
from classtally._support.errors import ClasstallyWarning, InputError, quote, quote_some

_WAY_OUT = "Run it with the options that made it, or update another state"


class Updated:
    """Use it under `locked`. Without a path, it lives in memory alone."""

    def __init__(self, options: LogOptions, *, is_watching: bool = False) -> None:
        if is_watching and options.sentence:
            raise InputError(
                "watch can't take --sentence, as the last sentence of a log may still go on. "
                "Log a sentence a row, with lists of tags, or score the finished log."
            )
        self.options = options
        self._path = None if options.update is None else os.fspath(options.update)
        self._kind = Comparison if len(options.models) > 1 else Accumulator
        self._is_watching = is_watching
        self._kept = KeptFiles(MOST_KEPT if is_watching else 0)
        self._findings = Findings(is_watching)
        self.state = State(options.settings, check_shard(options.shard) or os.urandom(10).hex())
        self.state.origin = Reading(options).origin()
        self._is_saved = self._path is not None and os.path.exists(self._path)
        self._dropped: list[ClasstallyWarning] = []  # for the tables that the saved state lacks
        if self._path is not None and self._is_saved:
            self.state = self._checked(load(self._path, options.settings.max_bytes))

    def close(self) -> None:
        self._kept.close()

    @property
    def has_more(self) -> bool:
        return self._findings.has_more

    def _checked(self, loaded: object) -> State:
        if not isinstance(loaded, Accumulator | Comparison) or type(loaded) is not self._kind:
            raise InputError(f"{self._path} holds a {type(loaded).__name__}. {_WAY_OUT}.")
        state = state_of(loaded)
        options = self.options
        if state.rows and not state.origin.inputs and listed(options.paths) != [STDIN]:  # a pipe's rows are all new
            raise InputError(
                f"{self._path} doesn't say which rows it has counted. Update a new state, and merge the two."
            )
        mine = self.state.origin.options or {}
        theirs = state.origin.options or {}
        if state.origin.layout is not None and state.rows and state.origin.inputs:
            mine = {**mine, **options.layout()}
            theirs = {**theirs, **state.origin.layout}
        names = [name for name in slice_columns(state)[0] if name not in (CLUSTER, MODEL)]
        differing = [
            f"--{name.replace('_', '-')} {quote(theirs.get(name))}"
            for name in sorted({*mine, *theirs})
            if mine.get(name) != theirs.get(name)
        ]
        if (state.rows or names) and sorted(names) != sorted(options.group_names):
            differing.append(f"the slices {quote_some(names) or 'none'}")
        if options.shard is not None and str(options.shard) not in state.shards:
            differing.append(f"--shard {quote_some(state.shards)}")
        if differing:
            raise InputError(
                f"{self._path} was counted with {', '.join(differing).replace('None', 'unset')}. {_WAY_OUT}."
            )
        if width := list_width(options, state.settings):
            options = with_score_width(options, width)
        if options.settings.span_errors and not state.settings.span_errors:
            without = State(replace(options.settings, span_errors=False))
            self.options = options = replace(options, like=holding(Accumulator, without))
            self._dropped.append(SPAN_ERRORS_DROPPED)
        self._require_same(state, State(options.settings))
        return state

    def _require_same(self, first: State, second: State) -> None:
        if difference := first.settings.difference(second.settings, "update with"):
            raise InputError(f"{self._path}: {difference} {_WAY_OUT}.")

    def update(self, files: Sequence[LogFile], warn: Warn, advance: Advance = lambda _: None) -> list[Part]:
        """Count what is new in the files, and save. A watcher gets the new rows back."""
        ledger = Ledger(self.state.origin.inputs)
        survey = Survey(files, list(map(os.fspath, listed(self.options.paths))), ledger, self._kept)
        before = ledger.saved()
        rows = self.new_rows(advance, has_several_files=len(files) + len(ledger.entries) > 1)
        findings = Findings(self._is_watching, self._findings)
        Round(survey, ledger, self._kept, rows, findings).run()
        notes = rows.conclude()
        after = ledger.saved()
        if after != before or rows.total is not self.state or not self._is_saved:
            self.commit(rows.total, after)
        self._findings = findings
        for warning in [*findings.summed_up(), *notes]:
            warn(warning)
        return rows.parts

    def new_rows(self, advance: Advance = lambda _: None, *, has_several_files: bool = False) -> NewRows:
        return NewRows(
            self.state,
            self.options,
            advance,
            self._require_same,
            self._dropped,
            is_watching=self._is_watching,
            has_several_files=has_several_files,
        )

    def commit(self, total: State, inputs: tuple[tuple[Any, ...], ...]) -> None:
        """The counts and the ledger are saved in one write, so a run that is killed loses nothing."""
        total = total.copy() if total is self.state else total
        columns = {role: name for role, name in total.origin.columns.items() if name != MIXED}
        total.origin = replace(total.origin, inputs=inputs, columns=columns, layout=self.options.layout())
        if self._path is not None:
            holding(self._kind, total).save(self._path)
        self.state = total
        self._is_saved = True

    def still_waiting(self) -> Iterator[ClasstallyWarning]:
        return self._findings.still_waiting()
