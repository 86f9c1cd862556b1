"""`--on`: our readers parse each side and spool it as codes, DuckDB joins those, and the result is counted."""

import copy
import os
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from typing import Any, NamedTuple

import numpy as np

from classtally._inputs.arrays import Array
from classtally._inputs.arrow import nulls_of, numbers_of
from classtally._inputs.coded import CheckedLabels, Coded
from classtally._kernels.threads import thread_limit
from classtally._logs.join.spooling import NUMBERS, REASONS, Side
from classtally._logs.options.wanted import Wanted
from classtally._logs.pipeline.counting import count_columns, finished_state
from classtally._logs.pipeline.keys import FOLDED_KEY
from classtally._logs.readers.reading import Reading
from classtally._logs.sources.find import LogFile
from classtally._state.origin import answered_by
from classtally._state.settings import NO_ANSWER
from classtally._state.state import State
from classtally._support.errors import FileError, InputError, quote_some
from classtally._support.extras import require

_MEMORY = "1GB"  # beyond it, DuckDB spills to the temporary folder
_KEPT = len(REASONS)
_INTERRUPTED = ("Query interrupted", "INTERRUPT Error")


class _Source(NamedTuple):
    """Where a column that is counted comes from."""

    wanted: Wanted
    side: int
    index_in_side: int  # among that side's wanted columns

    @property
    def spooled(self) -> str:
        return f"s{self.side}.c{self.index_in_side}"

    @property
    def alias(self) -> str:
        return f"s{self.side}c{self.index_in_side}"


class _Joined(NamedTuple):
    """Some rows of the join."""

    columns: list[Any]  # one for each source
    has: Array  # sides × rows: whether that side has the key
    reasons: Array  # why a side has left the key out, as an index of REASONS; or _KEPT
    is_missed: Array  # models × rows: whether that model has a row for the key, but no answer there
    repeats: Array  # how many equal rows of the join each stands for


class _Join:
    def __init__(self, database: Any, sides: Sequence[Side], reading: Reading) -> None:
        self._database = database
        self._sides = sides
        self._reading = reading
        self._streams = 0
        self._sources = _sources(sides, reading)
        key_count = sum(wanted.role == "key" for wanted in sides[0].reading.wanted)
        self._keys = [f"k{index}" for index in range(key_count)]
        schemas = [schema for side in sides for _, schema in side.spools]
        self._types = {
            key: "VARCHAR" if any(s.field(key).type == "string" for s in schemas) else "BIGINT" for key in self._keys
        }
        self._using = f"USING ({', '.join(self._keys)})"
        self._choosing = [0, *map(self._choosing_filters, sides[1:])]

    def _row(self, query: str) -> tuple[Any, ...]:
        """The only one, if any. DuckDB takes no next query until a result is read to its end."""
        return next(iter(self._database.execute(query).fetchall()), ())

    def _choosing_filters(self, side: Side) -> int:
        """The bits of the conditions that pick one of several answers to a key, as model=v2 does.

        A row that fails one of them answers nothing. A row that fails only others takes its partners with it.
        """
        if not side.left_out["filtered"]:
            return 0
        filtered = f"(FROM {self._scan(side, 'out')} WHERE reason = 0)"
        query = f"SELECT DISTINCT failed FROM {filtered} f SEMI JOIN {self._scan(side, 'kept')} k {self._using}"
        rivals = [failed for (failed,) in self._database.execute(query).fetchall()]
        ranges = {each.column for each in self._reading.options.filters if each.bounds}
        on_ranges = sum(bit for index, bit in side.filter_bits.items() if side.reading.wanted[index].name in ranges)
        # Another model's answer may be slow as well, so the fewest conditions that rule out every rival are taken.
        choosing = 0
        for failed in sorted(rivals, key=lambda failed: (failed.bit_count(), failed)):
            if not failed & choosing:
                choosing |= (failed & ~on_ranges) or failed
        return choosing

    def _scan(self, side: Side, kind: str) -> str:
        """A subquery of spooled rows, which can be run once."""
        keys = ", ".join(f"{key}::{sql_type} AS {key}" for key, sql_type in self._types.items())
        # An empty first part supplies the columns that no spool has.
        nothing = [f"NULL::{sql_type} AS {key}" for key, sql_type in self._types.items()]
        nothing += [f"NULL::UTINYINT AS {name}" for name in ("reason", "amount", "missed")]
        nothing.append("NULL::UBIGINT AS failed")
        nothing += [f"NULL::TINYINT AS c{index}" for index in range(len(side.reading.wanted))]
        parts = [f"SELECT {', '.join(nothing)} WHERE false"]
        paths = [path for (own, _schema), (path, _writer) in side.spools.items() if own == kind]
        for path in paths:
            self._streams += 1
            self._database.register(f"spool{self._streams}", side.pa.ipc.open_stream(side.pa.OSFile(path)))
            parts.append(f"SELECT * REPLACE ({keys}) FROM spool{self._streams}")
        return f"({' UNION ALL BY NAME '.join(parts)})"

    def _joined(self) -> str:
        """The limit ends the flood that a repeated key brings."""
        using = self._using
        sides = self._sides
        tables = [f"{self._scan(side, 'kept')} s{number}" for number, side in enumerate(sides)]
        joined = tables[0] + "".join(f" FULL JOIN {table} {using}" for table in tables[1:])
        columns = [f"{source.spooled} AS {source.alias}" for source in self._sources]
        reason = "NULL"
        if any(kind == "out" for side in sides for kind, _ in side.spools):
            keys = ", ".join(self._keys)
            reason = "o.reason"
            out = " UNION ALL ".join(
                f"SELECT {keys}, reason FROM {self._scan(side, 'out')} WHERE (failed & {choosing}) = 0"
                for side, choosing in zip(sides, self._choosing, strict=True)
            )
            joined += f" LEFT JOIN (SELECT {keys}, min(reason) AS reason FROM ({out}) GROUP BY ALL) o {using}"
        columns.append(f"coalesce({reason}, {_KEPT})::UTINYINT AS reason")
        columns += [f"coalesce(s{number}.missed, 0)::UTINYINT AS missed{number}" for number in range(1, len(sides))]
        selected = ", ".join([*self._keys, *columns])
        return f"(SELECT {selected} FROM {joined} LIMIT {1 + sum(side.rows for side in sides)})"

    def _batches(self) -> Iterator[Any]:
        """Equal rows come as one, unless they hold numbers, which seldom repeat."""
        missed = (f"missed{number}" for number in range(1, len(self._sides)))
        names = ", ".join([*(source.alias for source in self._sources), "reason", *missed])
        if any(source.wanted.role in NUMBERS or source.wanted.is_raw for source in self._sources):
            query = f"SELECT {names}, 1::BIGINT FROM {self._joined()}"
        else:
            query = f"SELECT {names}, count(*) FROM {self._joined()} GROUP BY ALL"
        yield from self._database.sql(query).to_arrow_reader(2**17)

    def _joined_rows(self) -> Iterator[_Joined]:
        values = [self._values(source) for source in self._sources]
        for batch in self._batches():
            arrays = batch.columns[: len(values)]
            reasons, *missed, repeats = map(numbers_of, batch.columns[len(values) :])
            columns = [
                _column(source.wanted, array, own)
                for source, array, own in zip(self._sources, arrays, values, strict=True)
            ]
            has = np.array([_is_present(labels) for labels in arrays[: len(self._sides)]])
            yield _Joined(columns, has, reasons, np.array(missed) > 0, repeats)

    def _values(self, source: _Source) -> CheckedLabels:
        """What a column's codes stand for. The last is for the rows that its side lacks."""
        side = self._sides[source.side]
        absent: Any = None
        if source.wanted.role == "pred":
            absent = NO_ANSWER if self._reading.options.settings.task.has_one_label else ()
        return CheckedLabels([*side.values[side.reading.wanted[source.index_in_side]], absent])

    def count(self) -> State:
        options = self._reading.options
        state = State(options.settings, scratch_rows=2**23)
        left_out = self._left_out()
        met = np.zeros(len(self._sides), int)  # the rows of the join that each side has a part in
        paired = 0
        lacks_answers = False
        for rows in self._joined_rows():
            met += rows.has @ rows.repeats
            paired += int(rows.has.all(axis=0) @ rows.repeats)
            lacks_answers |= self._count_rows(rows, state, left_out)
        self._require_matching_keys(met.tolist(), paired)
        if lacks_answers and not options.unanswered:
            raise self._unanswered(left_out["unanswered"])
        return finished_state(state, left_out)

    def _count_rows(self, rows: _Joined, state: State, left_out: Counter[str]) -> bool:
        """Count each row or note why not, and say whether any truth lacks a model's row."""
        options = self._reading.options
        wanted = [source.wanted for source in self._sources]
        roles = [each.role for each in wanted]
        amounts = rows.repeats * rows.columns[roles.index("count")] if "count" in roles else rows.repeats
        has_truth = rows.has[0]
        is_paired = rows.has.all(axis=0)
        ignored = rows.columns[0].is_among(options.settings.ignore if options.settings.ignored_classes else ())
        is_asked = has_truth if ignored is None else has_truth & ~ignored
        is_kept = rows.reasons == _KEPT
        is_lone = has_truth & ~is_paired & is_kept
        unanswered = is_lone & is_asked
        left_out["unlabelled"] += int(amounts[~has_truth & is_kept].sum())
        lacks_answer = unanswered | (is_asked & is_paired & rows.is_missed.any(axis=0))
        left_out["unanswered"] += int(amounts[lacks_answer].sum())
        if len(self._sides) > 2:
            is_skipped = ~is_paired & (rows.reasons == REASONS.index("unanswered"))  # its side has reported it
            for model, answers in enumerate(rows.has[1:] & ~rows.is_missed):
                answered = amounts[lacks_answer & answers].sum() + rows.repeats[is_skipped & answers].sum()
                left_out[answered_by(model)] += int(answered)
        kept = is_paired | (is_lone & ~is_asked)  # the state reports an ignored row itself
        if options.unanswered == "miss" and unanswered.any():
            self._require_amounts()
            kept |= unanswered
        if kept.any():
            count_columns(state, wanted, rows.columns, kept, self._reading, amounts)
        return bool(unanswered.any())

    def _require_matching_keys(self, met: list[int], paired: int) -> None:
        sizes = [side.rows for side in self._sides]
        for side in self._sides:
            # If the join has multiplied no row, a repeat can only be among rows with no partner.
            if met != sizes or side.rows != paired:
                self._refuse_repeats(side)
        if not paired and all(sizes) and not self._reading.options.filters:
            raise self._disjoint()

    def _require_amounts(self) -> None:
        for wanted, side, _ in self._sources:
            if side > 0 and wanted.role in NUMBERS:
                raise InputError(
                    f"A row with no prediction has no {wanted.role}, so it can't be a miss. Put {wanted} in the truth."
                )

    def _refuse_repeats(self, side: Side) -> None:
        keys = ", ".join(self._keys)
        query = f"SELECT {keys} FROM {self._scan(side, 'kept')} GROUP BY ALL HAVING count(*) > 1 ORDER BY ALL LIMIT 1"
        if key := self._row(query):
            folded = " If 1 and 1.0 are two keys, pass --literal." if FOLDED_KEY in self._reading.notes.met else ""
            raise InputError(
                f"{side.name}: The key {quote_some(key)} occurs more than once. Give --on every column that a row "
                f"needs to be unique, or choose among the rows with --where.{folded}"
            )

    def _disjoint(self) -> InputError:
        first = f"SELECT {', '.join(self._keys)} FROM {{}} ORDER BY ALL LIMIT 1"
        keys = [self._row(first.format(self._scan(side, "kept"))) for side in self._sides]
        shown = " and ".join(f"{side.name} has {quote_some(key)}" for side, key in zip(self._sides, keys, strict=True))
        return InputError(f"The files have no key in common: {shown}. Check --on, and that both spell the keys alike.")

    def _unanswered(self, rows: int) -> InputError:
        lacking = " OR ".join(f"s{number}c0 IS NULL" for number in range(1, len(self._sides)))
        rows_of = f"FROM {self._joined()} WHERE s0c0 IS NOT NULL AND reason = {_KEPT} AND ({lacking})"
        key = self._row(f"SELECT {', '.join(self._keys)} {rows_of} ORDER BY ALL LIMIT 1")
        return InputError(
            f"{self._sides[0].name}: {rows:,} of its rows have no prediction, such as the key {quote_some(key)}. "
            "Count them as wrong with --unanswered miss, or score only the others with --unanswered skip."
        )

    def _left_out(self) -> Counter[str]:
        """By reason. A key is one row, though several sides may have left it out; its other rows count apart."""
        sides = self._sides
        keys = ", ".join(self._keys)
        found = Counter[str]()
        distinct = [0, 1] if sides[-1].files == sides[1].files else range(len(sides))  # two models may share files
        for number in distinct:
            found += sides[number].left_out
        if sum(bool(side.left_out) for side in sides) < 2:
            return found
        own = " UNION ALL ".join(
            f"SELECT {keys}, {number} AS side, min(reason) AS reason, arg_min(amount, reason) AS amount "
            f"FROM {self._scan(side, 'out')} o ANTI JOIN {self._scan(side, 'kept')} k {self._using} GROUP BY ALL"
            for number, side in enumerate(sides)
        )
        ranked = f"SELECT *, row_number() OVER (PARTITION BY {keys} ORDER BY reason, -amount) = 1 AS holds FROM ({own})"
        query = f"SELECT side, reason, holds, sum(amount) FROM ({ranked}) GROUP BY ALL"
        for number, reason, holds, amount in self._database.execute(query).fetchall():
            if number in distinct:  # it was added above, with the rest of its side
                found[REASONS[reason]] -= amount
            if holds:
                found[REASONS[reason]] += amount
        return found


def _sources(sides: Sequence[Side], reading: Reading) -> list[_Source]:
    """Each side's first column is its label. For the others, the truth's side is asked first."""
    sources = [_Source(reading.wanted[number], number, 0) for number in range(len(sides))]
    for wanted in reading.wanted[len(sides) :]:
        if wanted.role != "where":
            number = next(number for number, side in enumerate(sides) if side.reading.columns.has(wanted))
            sources.append(_Source(wanted, number, sides[number].reading.wanted.index(wanted)))
    return sources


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
    return Side(side.files, reading, path, stack)


def count_joined(sides: Sequence[Sequence[LogFile]], reading: Reading) -> State:
    """`sides` has the files of the truth, and then those of each model."""
    duckdb = require("duckdb", "join")
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="classtally-", ignore_cleanup_errors=True))
        readings = [reading.side(number) for number in range(len(sides))]
        # The truth comes last, since the scores say how many classes there are.
        spooled = {
            number: Side(sides[number], readings[number], os.path.join(folder, str(number)), stack)
            for number in [*range(1, len(sides)), 0]
        }
        reading.gather(readings)
        for number, side in spooled.items():
            partial = _columns_of_some_files(number, readings)
            spooled[number] = _refiltered(side, partial, os.path.join(folder, f"{number}-again"), stack)
        database = stack.enter_context(closing(duckdb.connect(config=_configuration(folder))))
        database.execute("SET enable_progress_bar = false")
        try:
            return _Join(database, [spooled[number] for number in range(len(sides))], reading).count()
        except (duckdb.Error, RuntimeError, OSError) as error:
            # DuckDB swallows a Ctrl-C, and through an Arrow reader only its message is left to say so.
            is_interrupt = isinstance(error, duckdb.InterruptException) or str(error).startswith(_INTERRUPTED)
            if is_interrupt or isinstance(error.__cause__ or error.__context__, KeyboardInterrupt):
                raise KeyboardInterrupt from None
            reason = str(error).splitlines()[0].rstrip(".")
            raise FileError(f"The join failed ({reason}). Check the memory, and the room in TMPDIR.") from error
