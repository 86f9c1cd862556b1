"""`--on`: our readers judge each side and spool it as codes, DuckDB joins those, and the result is counted."""

import os
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from typing import Any

import numpy as np

from classtally._inputs.arrow import nulls_of, numbers_of
from classtally._inputs.coded import Coded, Judged
from classtally._kernels.threads import thread_limit
from classtally._logs.join.spooling import NUMBERS, REASONS, Side
from classtally._logs.pipeline.counting import count_columns, settled
from classtally._logs.readers.header import Wanted
from classtally._logs.readers.reading import Reading
from classtally._logs.sources.find import LogFile
from classtally._state.settings import NO_ANSWER
from classtally._state.state import State
from classtally._support.errors import FileError, InputError, quote_some
from classtally._support.extras import require

_MEMORY = "1GB"  # beyond it, DuckDB spills to the temporary folder
_INTERRUPTED = ("Query interrupted", "INTERRUPT Error")


class _Join:
    def __init__(self, database: Any, sides: Sequence[Side], reading: Reading) -> None:
        self._database, self._sides, self._reading, self._streams = database, sides, reading, 0
        self._keys = [f"k{place}" for place, wanted in enumerate(w for w in sides[0].reading.wanted if w.role == "key")]
        schemas = [schema for side in sides for _, schema in side.spools]
        self._types = {
            key: "VARCHAR" if any(s.field(key).type == "string" for s in schemas) else "BIGINT" for key in self._keys
        }
        self._using = f"USING ({', '.join(self._keys)})"
        self._excuses = [not (number and self._chooses_answers(side)) for number, side in enumerate(sides)]

    def _row(self, query: str) -> tuple[Any, ...]:
        """The only one, if any. DuckDB takes no next query until a result is read to its end."""
        return next(iter(self._database.execute(query).fetchall()), ())

    def _chooses_answers(self, side: Side) -> bool:
        """Whether --where picks one of several answers to a key, as model=v2 does. The others then answer nothing."""
        if not side.left_out["filtered"]:
            return False
        both = (
            f"(FROM {self._scan(side, 'out')} WHERE reason = 0) f SEMI JOIN {self._scan(side, 'kept')} k {self._using}"
        )
        return bool(self._row(f"SELECT 1 FROM {both} LIMIT 1"))

    def _scan(self, side: Side, kind: str) -> str:
        """A subquery of spooled rows, which can be run once."""
        keys = ", ".join(f"{key}::{kind} AS {key}" for key, kind in self._types.items())
        nothing = [f"NULL::{kind} AS {key}" for key, kind in self._types.items()] + [
            f"NULL::UTINYINT AS {name}" for name in ("reason", "amount", "missed")
        ]
        nothing += [f"NULL::TINYINT AS c{place}" for place in range(len(side.reading.wanted))]
        parts = [f"SELECT {', '.join(nothing)} WHERE false"]
        for path in (path for (own, _), (path, _) in side.spools.items() if own == kind):
            self._streams += 1
            self._database.register(f"spool{self._streams}", side.pa.ipc.open_stream(side.pa.OSFile(path)))
            parts.append(f"SELECT * REPLACE ({keys}) FROM spool{self._streams}")
        return f"({' UNION ALL BY NAME '.join(parts)})"

    def _joined(self) -> str:
        """Each side's first column is its label. The limit ends the flood that a repeated key brings."""
        using, sides = self._using, self._sides
        tables = [f"{self._scan(side, 'kept')} s{number}" for number, side in enumerate(sides)]
        joined = tables[0] + "".join(f" FULL JOIN {table} {using}" for table in tables[1:])
        columns = [f"s{number}.{column} AS s{number}{column}" for number, column in self._columns()]
        is_out = "false"
        if any(kind == "out" for side in sides for kind, _ in side.spools):
            keys, is_out = ", ".join(self._keys), "o.is_out IS NOT NULL"
            out = " UNION ALL ".join(
                f"SELECT {keys} FROM {self._scan(side, 'out')} WHERE {excuses} OR reason > 0"
                for side, excuses in zip(sides, self._excuses, strict=True)
            )
            joined += f" LEFT JOIN (SELECT DISTINCT {keys}, true AS is_out FROM ({out})) o {using}"
        missed = f"greatest(0, {', '.join(f's{number}.missed' for number in range(1, len(sides)))})"
        selected = ", ".join(
            [*self._keys, *columns, f"({is_out})::UTINYINT AS is_out", f"{missed}::UTINYINT AS missed"]
        )
        return f"(SELECT {selected} FROM {joined} LIMIT {1 + sum(side.rows for side in sides)})"

    def _columns(self) -> list[tuple[int, str]]:
        """The side and column of each that is counted. The truth's side is asked first."""
        sides = list(enumerate(self._sides))
        found = [(number, "c0") for number, _ in sides]
        for wanted in self._reading.wanted[len(sides) :]:
            if wanted.role != "where":
                number, side = next(entry for entry in sides if entry[1].reading.columns.has(wanted))
                found.append((number, side.column(wanted)))
        return found

    def _batches(self) -> Iterator[Any]:
        names = [f"s{number}{column}" for number, column in self._columns()] + ["is_out", "missed"]
        is_grouped = not any(wanted.role in NUMBERS for wanted in self._reading.wanted)
        selected = ", ".join([*names, "count(*)" if is_grouped else "1::BIGINT"])
        query = f"SELECT {selected} FROM {self._joined()}{' GROUP BY ALL' * is_grouped}"
        yield from self._database.sql(query).to_arrow_reader(2**17)

    def count(self) -> State:
        options, sides = self._reading.options, self._sides
        state, met, paired = State(options.settings, scratch_rows=2**23), np.zeros(len(sides), int), 0
        left_out = self._left_out()
        wanted = [each for each in self._reading.wanted if each.role != "where"]
        missing = NO_ANSWER if options.settings.task.has_one_label else ()
        values = [
            Judged(
                [
                    *sides[number].values[sides[number].reading.wanted[int(column[1:])]],
                    missing if each.role == "pred" else None,
                ]
            )
            for each, (number, column) in zip(wanted, self._columns(), strict=True)
        ]
        is_unanswered = False
        for batch in self._batches():
            *arrays, is_out, missed, times = batch.columns
            times, is_kept = numbers_of(times), numbers_of(is_out) == 0
            has = np.array(
                [
                    np.ones(len(batch), bool) if (nulls := nulls_of(label)) is None else ~nulls
                    for label in arrays[: len(sides)]
                ]
            )
            met, paired = met + has @ times, paired + int(has.all(axis=0) @ times)
            columns = [_column(each, array, own) for each, array, own in zip(wanted, arrays, values, strict=True)]
            amounts = times * next(
                (column for each, column in zip(wanted, columns, strict=True) if each.role == "count"), 1
            )
            ignored = columns[0].is_among(options.settings.ignore if options.settings.ignored_classes else ())
            is_asked = has[0] if ignored is None else has[0] & ~ignored
            unanswered, is_empty = is_asked & ~has.all(axis=0) & is_kept, has.all(axis=0) & (numbers_of(missed) > 0)
            left_out["unlabelled"] += int(amounts[~has[0] & is_kept].sum())
            left_out["unanswered"] += int(amounts[unanswered | (is_asked & is_empty)].sum())
            is_unanswered |= bool(unanswered.any())
            kept = has.all(axis=0) | (has[0] & is_kept & (~unanswered | (options.unanswered == "miss")))
            if options.unanswered == "miss" and unanswered.any():
                self._require_amounts(wanted)
            if kept.any():
                count_columns(state, wanted, columns, kept, options, amounts)
        is_even = met.tolist() == [side.rows for side in sides]  # then a repeat can only be among rows with no partner
        for side in sides:
            if not (is_even and side.rows == paired):
                self._refuse_repeats(side)
        if not paired and all(side.rows for side in sides) and not options.filters:
            raise self._disjoint()
        if is_unanswered and not options.unanswered:
            raise self._unanswered(left_out["unanswered"])
        return settled(state, left_out)

    def _require_amounts(self, wanted: Sequence[Wanted]) -> None:
        for each, (number, _) in zip(wanted, self._columns(), strict=True):
            if number and each.role in NUMBERS:
                raise InputError(
                    f"A row with no prediction has no {each.role}, so it can't be a miss. Put {each} in the truth."
                )

    def _refuse_repeats(self, side: Side) -> None:
        keys = ", ".join(self._keys)
        query = f"SELECT {keys} FROM {self._scan(side, 'kept')} GROUP BY ALL HAVING count(*) > 1 ORDER BY ALL LIMIT 1"
        if key := self._row(query):
            raise InputError(
                f"{side.name}: The key {quote_some(key)} occurs more than once. Give --on every column that a row "
                "needs to be unique, or choose among the rows with --where."
            )

    def _disjoint(self) -> InputError:
        first = f"SELECT {', '.join(self._keys)} FROM {{}} ORDER BY ALL LIMIT 1"
        keys = [self._row(first.format(self._scan(side, "kept"))) for side in self._sides]
        shown = " and ".join(f"{side.name} has {quote_some(key)}" for side, key in zip(self._sides, keys, strict=True))
        return InputError(f"The files have no key in common: {shown}. Check --on, and that both spell the keys alike.")

    def _unanswered(self, rows: int) -> InputError:
        lacking = " OR ".join(f"s{number}c0 IS NULL" for number in range(1, len(self._sides)))
        rows_of = f"FROM {self._joined()} WHERE s0c0 IS NOT NULL AND is_out = 0 AND ({lacking})"
        key = self._row(f"SELECT {', '.join(self._keys)} {rows_of} ORDER BY ALL LIMIT 1")
        return InputError(
            f"{self._sides[0].name}: {rows:,} of its rows have no prediction, such as the key {quote_some(key)}. "
            "Count them as wrong with --unanswered miss, or score only the others with --unanswered skip."
        )

    def _left_out(self) -> Counter[str]:
        """By reason. A key is one row, though several sides may have left it out; its other rows count apart."""
        sides, keys, found = self._sides, ", ".join(self._keys), Counter[str]()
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
            found[REASONS[reason]] += amount * (holds - (number in distinct))
        return found


def _column(wanted: Wanted, array: Any, values: Judged) -> Any:
    """Where a side has no row, a number is 1, and a code that of the last value."""
    if str(array.type).startswith("fixed_size_list"):
        return numbers_of(array.values).reshape(-1, array.type.list_size)[array.offset :][: len(array)]
    nulls, is_coded = nulls_of(array), wanted.role not in (*NUMBERS, "cluster")
    numbers = (
        numbers_of(array)
        if nulls is None
        else np.where(
            nulls,
            len(values) - 1 if is_coded else 1,
            numbers_of(array).astype(np.float64 if wanted.role in ("score", "weight") else np.int64),
        )
    )
    return numbers if wanted.role in NUMBERS else Coded(numbers, values if is_coded else None)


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
        settings = {"memory_limit": _MEMORY, "threads": thread_limit(), "temp_directory": os.path.join(folder, "spill")}
        off = ("autoinstall_known_extensions", "autoload_known_extensions", "preserve_insertion_order")
        database = stack.enter_context(closing(duckdb.connect(config=settings | dict.fromkeys(off, False))))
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
