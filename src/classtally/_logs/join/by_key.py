"""`--on`: our readers parse each side and spool it as codes, DuckDB joins those, and the result is counted."""

import copy
import os
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from typing import Any, NamedTuple

import numpy as np

from classtally._inputs.arrays import Array
from classtally._inputs.arrow import nulls_of, numbers_of
from classtally._inputs.coded import CheckedLabels, Coded
from classtally._kernels.threads import thread_limit
from classtally._logs.join import advice
from classtally._logs.join.latest import LatestSpools
from classtally._logs.join.queries import Queries, Source, Spools, sources_of
from classtally._logs.join.spooling import KEPT, NUMBERS, REASONS, UNANSWERED, Codebook, Side
from classtally._logs.options.wanted import Wanted
from classtally._logs.pipeline.counting import count_columns, finished_state
from classtally._logs.pipeline.labels import absent_label
from classtally._logs.pipeline.unseen import Unseen
from classtally._logs.readers.reading import Reading
from classtally._logs.sources.find import LogFile
from classtally._state.coverage import GAPS, commonest
from classtally._state.origin import answered_by
from classtally._state.settings import NO_ANSWER
from classtally._state.state import State
from classtally._support.errors import FileError
from classtally._support.extras import require

_MEMORY = "1GB"  # beyond it, DuckDB spills to the temporary folder
_INTERRUPTED = ("Query interrupted", "INTERRUPT Error")


class _Joined(NamedTuple):
    """Some rows of the join."""

    columns: list[Any]  # one for each source
    has: Array  # sides × rows: whether that side has the key
    reasons: Array  # why a side has left the key out, as an index of REASONS; or KEPT
    is_truth_out: Array  # whether the truth is such a side
    is_missed: Array  # models × rows: whether that model has a row for the key, but no answer there
    repeats: Array  # how many equal rows of the join each stands for


class _Join:
    def __init__(self, spools: Spools, reading: Reading) -> None:
        self._spools = spools
        self._sides = spools.sides
        self._reading = reading
        self._options = reading.options
        self._sources = sources_of(self._sides, reading)
        self._values = list(map(self._values_of, self._sources))
        self._queries = Queries(spools, self._sources)
        self._unseen = Unseen(self._queries.left_out(), outside=commonest(side.outside for side in self._sides))
        self._true_labels: set[Any] = set()  # as far as two

    def _values_of(self, source: Source) -> CheckedLabels:
        """What a column's codes stand for. The last is for the rows that its sides lack."""
        absent: Any = None
        if source.wanted.role == "pred":
            absent = NO_ANSWER if self._options.settings.task.has_one_label else ()
        elif source.wanted.role == "true" and self._options.absent is not None:
            absent = absent_label(self._reading)
        return CheckedLabels([*self._sides[0].codebook[source.wanted], absent])

    def _joined_rows(self) -> Iterator[_Joined]:
        for batch in self._queries.batches():
            arrays = batch.columns[: len(self._sources)]
            reasons, is_truth_out, *missed, repeats = map(numbers_of, batch.columns[len(arrays) :])
            columns = [
                _column(source.wanted, array, own)
                for source, array, own in zip(self._sources, arrays, self._values, strict=True)
            ]
            has = np.array([_is_present(labels) for labels in arrays[: len(self._sides)]])
            yield _Joined(columns, has, reasons, is_truth_out > 0, np.array(missed) > 0, repeats)

    def count(self) -> State:
        options = self._options
        state = State(options.settings, scratch_rows=2**23)
        met = np.zeros(len(self._sides), int)  # the rows of the join that each side has a part in
        paired = 0
        lacks_answers = False
        for rows in self._joined_rows():
            met += rows.has @ rows.repeats
            paired += int(rows.has.all(axis=0) @ rows.repeats)
            lacks_answers |= self._count_rows(rows, state)
            if len(self._true_labels) < 2:
                self._true_labels.update(rows.columns[0].take(rows.has[0]).used()[1])
        self._require_matching_keys(met.tolist(), paired)
        left_out = self._unseen.left_out
        if lacks_answers and not options.unanswered:
            raise advice.unanswered(self._sides, left_out["unanswered"], self._queries.first_unanswered_key())
        if len(self._true_labels) == 1 and left_out["unlabelled"] and options.absent is None:
            advice.warn_of_one_class(self._reading, self._sides[0], self._true_labels.pop(), left_out["unlabelled"])
        self._add_gaps_of_sides()
        self._add_superseded()
        return finished_state(state, self._unseen, options)

    def _count_rows(self, rows: _Joined, state: State) -> bool:
        """Count each row or note why not, and say whether any truth lacks a model's row."""
        options = self._options
        wanted = [source.wanted for source in self._sources]
        roles = [each.role for each in wanted]
        amounts = rows.repeats * rows.columns[roles.index("count")] if "count" in roles else rows.repeats
        slices = [column for each, column in zip(wanted, rows.columns, strict=True) if each.is_sliced_by]

        def note(reason: str, flags: Array, amounts: Array = amounts) -> None:
            self._unseen.left_out[reason] += int(amounts[flags].sum())
            self._unseen.add_gaps(reason, flags, slices, amounts)

        has_truth = rows.has[0] if options.absent is None else rows.has[0] | ~rows.is_truth_out
        is_paired = has_truth & rows.has[1:].all(axis=0)
        ignored = rows.columns[0].is_among(options.settings.ignore if options.settings.ignored_classes else ())
        is_asked = has_truth if ignored is None else has_truth & ~ignored
        is_kept = rows.reasons == KEPT
        is_lone = has_truth & ~is_paired & is_kept
        unanswered = is_lone & is_asked
        note("unlabelled", ~has_truth & is_kept)
        lacks_answer = unanswered | (is_asked & is_paired & rows.is_missed.any(axis=0))
        note("unanswered", lacks_answer)
        if len(self._sides) > 2:
            is_skipped = ~is_paired & (rows.reasons == UNANSWERED)  # its side has reported it
            for model, answers in enumerate(rows.has[1:] & ~rows.is_missed):
                note(answered_by(model), lacks_answer & answers)
                note(answered_by(model), is_skipped & answers, rows.repeats)
        kept = is_paired | (is_lone & ~is_asked)  # the state reports an ignored row itself
        if options.unanswered == "miss" and unanswered.any():
            advice.require_amounts_in_truth(self._sources)
            kept |= unanswered
        self._unseen.left_out["absent"] += int(amounts[kept & is_asked & ~rows.has[0]].sum())
        if kept.any():
            count_columns(state, wanted, rows.columns, kept, self._reading, amounts)
        return bool(unanswered.any())

    def _require_matching_keys(self, met: list[int], paired: int) -> None:
        sizes = [side.rows for side in self._sides]
        for side in self._sides:
            # If the join has multiplied no row, a repeat can only be among rows with no partner.
            if (met != sizes or side.rows != paired) and (key := self._queries.first_repeated_key(side)):
                raise advice.repeated_key(side, key)
        if not paired and all(sizes) and not self._options.filters:
            raise advice.disjoint(self._sides, list(map(self._queries.first_key, self._sides)))

    def _add_gaps_of_sides(self) -> None:
        """The slices of the rows that never reached the join. One without a key has none."""
        pairs = zip(self._sources, self._values, strict=True)
        slicings = [values for source, values in pairs if source.wanted.is_sliced_by]
        if not slicings:
            return
        gaps = self._unseen.gaps
        for reason, amount, *codes in self._queries.gaps():
            key = tuple(None if code is None else values[code] for code, values in zip(codes, slicings, strict=True))
            gaps[key, REASONS[reason]] += amount
        for reason in GAPS:
            placed = sum(amount for (_, own), amount in gaps.items() if own == reason)
            gaps[(None,) * len(slicings), reason] += self._unseen.left_out[reason] - placed

    def _add_superseded(self) -> None:
        """Those of a filtered key are filtered too, so that the states of several days add up."""
        if not isinstance(self._spools, LatestSpools):
            return
        has_filtered = self._sides[1].left_out["filtered"] > 0
        filtered = self._spools.superseded(self._queries.filtered_keys()) if has_filtered else 0
        self._unseen.left_out.update(superseded=self._spools.superseded() - filtered, filtered=filtered)


def _is_present(array: Any) -> Array:
    nulls = nulls_of(array)
    return np.ones(len(array), bool) if nulls is None else ~nulls


def _column(wanted: Wanted, array: Any, values: CheckedLabels) -> Any:
    """Where a side has no row, a number is 1, and a code that of the last value."""
    if wanted.is_raw:
        from classtally._logs.readers.arrow import ArrowColumn  # which needs pyarrow

        return ArrowColumn(array)
    if str(array.type).startswith("fixed_size_list"):
        return numbers_of(array.values).reshape(-1, array.type.list_size)[array.offset :][: len(array)]
    is_coded = wanted.role not in (*NUMBERS, "cluster")
    numbers = numbers_of(array)
    nulls = nulls_of(array)
    if nulls is not None:
        dtype = np.float64 if wanted.role in ("score", "weight") else np.int64
        numbers = np.where(nulls, len(values) - 1 if is_coded else 1, numbers.astype(dtype))
    return numbers if wanted.role in NUMBERS else Coded(numbers, values if is_coded else None)


def _configuration(folder: str) -> dict[str, Any]:
    return {
        "memory_limit": _MEMORY,
        "threads": thread_limit(),
        "temp_directory": os.path.join(folder, "spill"),
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "preserve_insertion_order": False,
    }


def _columns_of_some_files(number: int, readings: Sequence[Reading]) -> frozenset[Wanted]:
    """The columns that only some of a side's files have. The others are treated as they would be without a join."""
    columns = readings[number].columns
    truth = readings[0].columns
    partial = set()
    for wanted, lack in columns.lacking.items():
        is_from_truth = number > 0 and truth.has(wanted)
        if not columns.has(wanted) or is_from_truth:
            continue
        if wanted.role not in ("by", "where"):
            raise lack.error
        lack.warn(wanted, readings[number].notes.warn)
        partial.add(wanted)
    return frozenset(partial)


def _refiltered(side: Side, partial: frozenset[Wanted], path: str, stack: ExitStack) -> Side:
    """Rows pass a condition whose column may be the other side's. Where it was this side's, they are read again."""
    conditions = [wanted for wanted in partial if wanted.role == "where"]
    if not conditions:
        return side
    if any(file.size is None for file in side.files):  # a pipe can't be read twice
        raise side.reading.columns.lacking[conditions[0]].error
    reading = copy.copy(side.reading).want(side.reading.wanted, frozenset(side.reading.columns.optional))
    reading.own_columns = frozenset(conditions)
    reading.advance = lambda _: None
    return Side(side.files, reading, side.codebook, path, stack)


def count_joined(sides: Sequence[Sequence[LogFile]], reading: Reading) -> State:
    """`sides` has the files of the truth, and then those of each model."""
    duckdb = require("duckdb", "join")
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="classtally-", ignore_cleanup_errors=True))
        readings = [reading.side(number) for number in range(len(sides))]
        codebook: Codebook = defaultdict(dict)
        # The truth comes last, since the scores say how many classes there are.
        spooled = {
            number: Side(sides[number], readings[number], codebook, os.path.join(folder, str(number)), stack)
            for number in [*range(1, len(sides)), 0]
        }
        reading.gather(readings)
        for number, side in spooled.items():
            partial = _columns_of_some_files(number, readings)
            spooled[number] = _refiltered(side, partial, os.path.join(folder, f"{number}-again"), stack)
        ordered = [spooled[number] for number in range(len(sides))]
        advice.check_columns(ordered, reading)
        database = stack.enter_context(closing(duckdb.connect(config=_configuration(folder))))
        database.execute("SET enable_progress_bar = false")
        try:
            spools = LatestSpools(database, ordered) if reading.options.latest else Spools(database, ordered)
            return _Join(spools, reading).count()
        except (duckdb.Error, RuntimeError, OSError) as error:
            # DuckDB swallows a Ctrl-C, and through an Arrow reader only its message is left to say so.
            is_interrupt = isinstance(error, duckdb.InterruptException) or str(error).startswith(_INTERRUPTED)
            if is_interrupt or isinstance(error.__cause__ or error.__context__, KeyboardInterrupt):
                raise KeyboardInterrupt from None
            reason = str(error).splitlines()[0].rstrip(".")
            raise FileError(f"The join failed ({reason}). Check the memory, and the room in TMPDIR.") from error
