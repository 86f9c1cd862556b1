"""The SQL of a join, over the sides' spools. Side `i` is the table `s<i>`, and the first is the truth."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from classtally._logs.join.spooling import FILTERED, KEPT, NUMBERS, REASONS, UNANSWERED, UNLABELLED, Side
from classtally._logs.options.wanted import Wanted
from classtally._logs.readers.reading import Reading

_IS_GAP = f"reason IN ({UNLABELLED}, {UNANSWERED})"


class Source(NamedTuple):
    """Where a column that is counted comes from: the first of these sides that has a row for the key."""

    wanted: Wanted
    indexes: dict[int, int]  # by side, its index among that side's wanted columns

    @property
    def sql(self) -> str:
        if len(self.indexes) == 1:
            return "s{}.c{}".format(*next(iter(self.indexes.items())))
        cases = (f"WHEN s{side}.k0 IS NOT NULL THEN s{side}.c{index}" for side, index in self.indexes.items())
        return f"CASE {' '.join(cases)} END"


def sources_of(sides: Sequence[Side], reading: Reading) -> list[Source]:
    """Each side's first column is its label."""
    sources = [Source(reading.wanted[number], {number: 0}) for number in range(len(sides))]
    for wanted in reading.wanted[len(sides) :]:
        if wanted.role != "where":
            holders = {number: side.reading for number, side in enumerate(sides) if side.reading.columns.has(wanted)}
            sources.append(Source(wanted, {number: own.wanted.index(wanted) for number, own in holders.items()}))
    return sources


class Spools:
    """The sides' rows, as DuckDB reads them."""

    def __init__(self, database: Any, sides: Sequence[Side]) -> None:
        self.database = database
        self.sides = sides
        self._streams = 0
        key_count = sum(wanted.role == "key" for wanted in sides[0].reading.wanted)
        schemas = [schema for side in sides for _, schema in side.spools]
        self._types = {
            key: "VARCHAR" if any(schema.field(key).type == "string" for schema in schemas) else "BIGINT"
            for key in (f"k{index}" for index in range(key_count))
        }
        self.keys = ", ".join(self._types)
        self.using = f"USING ({self.keys})"

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        return list(self.database.execute(query).fetchall())

    def row(self, query: str) -> tuple[Any, ...]:
        """The only one, if any. DuckDB takes no next query until a result is read to its end."""
        return next(iter(self.rows(query)), ())

    def scan(self, side: Side, kind: str) -> str:
        """A subquery of the rows that are "kept" or "out", which can be run once."""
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
            self.database.register(f"spool{self._streams}", side.pa.ipc.open_stream(side.pa.OSFile(path)))
            parts.append(f"SELECT * REPLACE ({keys}) FROM spool{self._streams}")
        return f"({' UNION ALL BY NAME '.join(parts)})"


class Queries:
    def __init__(self, spools: Spools, sources: Sequence[Source]) -> None:
        self._spools = spools
        self._sources = sources
        self._sides = spools.sides
        self._scan = spools.scan
        self._keys = spools.keys
        self._using = spools.using
        self._choosing = [0, *map(self._choosing_filters, self._sides[1:])]
        has_shared_files = self._sides[-1].files == self._sides[1].files
        self._distinct = range(2 if has_shared_files else len(self._sides))  # the sides whose rows are their own

    def _choosing_filters(self, side: Side) -> int:
        """The bits of the conditions that pick one of several answers to a key, as model=v2 does.

        A row that fails one of them answers nothing. A row that fails only others takes its partners with it.
        """
        if not side.left_out["filtered"]:
            return 0
        filtered = f"(FROM {self._scan(side, 'out')} WHERE reason = {FILTERED})"
        query = f"SELECT DISTINCT failed FROM {filtered} f SEMI JOIN {self._scan(side, 'kept')} k {self._using}"
        rivals = [failed for (failed,) in self._spools.rows(query)]
        ranges = {each.column for each in side.reading.options.filters if each.bounds}
        on_ranges = sum(bit for index, bit in side.filter_bits.items() if side.reading.wanted[index].name in ranges)
        # Another model's answer may be slow as well, so the fewest conditions that rule out every rival are taken.
        choosing = 0
        for failed in sorted(rivals, key=lambda failed: (failed.bit_count(), failed)):
            if not failed & choosing:
                choosing |= (failed & ~on_ranges) or failed
        return choosing

    def _out(self, number: int) -> str:
        """A side's rows that are left out, and take their partners with them."""
        return f"(FROM {self._scan(self._sides[number], 'out')} WHERE (failed & {self._choosing[number]}) = 0)"

    def filtered_keys(self) -> str:
        """Those that a condition on the first model's rows has left out."""
        filtered = f"(FROM {self._out(1)} WHERE reason = {FILTERED})"
        return f"(SELECT {self._keys} FROM {filtered} ANTI JOIN {self._scan(self._sides[1], 'kept')} {self._using})"

    def _joined(self) -> str:
        """Source `i` is the column `v<i>`. The limit ends the flood that a repeated key brings."""
        sides = self._sides
        tables = [f"{self._scan(side, 'kept')} s{number}" for number, side in enumerate(sides)]
        joined = tables[0] + "".join(f" FULL JOIN {table} {self._using}" for table in tables[1:])
        columns = [f"{source.sql} AS v{number}" for number, source in enumerate(self._sources)]
        reason = first_side = "NULL"
        if any(kind == "out" for side in sides for kind, _ in side.spools):
            reason = "o.reason"
            first_side = "o.side"
            out = " UNION ALL ".join(
                f"SELECT {self._keys}, reason, {number} AS side FROM {self._out(number)}"
                for number in range(len(sides))
            )
            by_key = f"SELECT {self._keys}, min(reason) AS reason, min(side) AS side FROM ({out}) GROUP BY ALL"
            joined += f" LEFT JOIN ({by_key}) o {self._using}"
        columns.append(f"coalesce({reason}, {KEPT})::UTINYINT AS reason")
        columns.append(f"coalesce({first_side} = 0, false)::UTINYINT AS is_truth_out")
        columns += [f"coalesce(s{number}.missed, 0)::UTINYINT AS missed{number}" for number in range(1, len(sides))]
        return f"(SELECT {self._keys}, {', '.join(columns)} FROM {joined} LIMIT {1 + sum(side.rows for side in sides)})"

    def batches(self) -> Iterator[Any]:
        """Each source, the reason, whether the truth's row is out, each model's miss, and the number of such rows.

        Equal rows come as one, unless they hold numbers, which seldom repeat.
        """
        names = f"* EXCLUDE ({self._keys})"
        if any(source.wanted.role in NUMBERS or source.wanted.is_raw for source in self._sources):
            query = f"SELECT {names}, 1::BIGINT FROM {self._joined()}"
        else:
            query = f"SELECT {names}, count(*) FROM {self._joined()} GROUP BY ALL"
        yield from self._spools.database.sql(query).to_arrow_reader(2**17)

    def first_key(self, side: Side) -> tuple[Any, ...]:
        return self._spools.row(f"SELECT {self._keys} FROM {self._scan(side, 'kept')} ORDER BY ALL LIMIT 1")

    def first_repeated_key(self, side: Side) -> tuple[Any, ...]:
        repeated = f"SELECT {self._keys} FROM {self._scan(side, 'kept')} GROUP BY ALL HAVING count(*) > 1"
        return self._spools.row(f"{repeated} ORDER BY ALL LIMIT 1")

    def first_unanswered_key(self) -> tuple[Any, ...]:
        """One with a row in the truth, if there is any."""
        lacking = " OR ".join(f"v{number} IS NULL" for number in range(1, len(self._sides)))
        rows = f"FROM {self._joined()} WHERE reason = {KEPT} AND ({lacking})"
        return self._spools.row(f"SELECT {self._keys} {rows} ORDER BY v0 IS NULL, {self._keys} LIMIT 1")

    def left_out(self) -> Counter[str]:
        """By reason, the rows that the sides have left out themselves."""
        found = Counter[str]()
        for number in self._distinct:
            found.update(self._sides[number].left_out)
        for corrections in self._corrections():
            for reason, amount in self._spools.rows(f"SELECT reason, sum(amount) FROM {corrections} GROUP BY ALL"):
                found[REASONS[reason]] += amount
        return found

    def _corrections(self) -> list[str]:
        """A key is one row, though several sides may have left it out; its other rows count apart.

        The subquery, if one is needed, has the amounts to add to the sides' own, by key and reason.
        """
        if sum(bool(+side.left_out) for side in self._sides) < 2:
            return []
        keys = self._keys
        own = " UNION ALL ".join(
            f"SELECT {keys}, {number} AS side, min(reason) AS reason, arg_min(amount, reason) AS amount "
            f"FROM {self._scan(side, 'out')} o ANTI JOIN {self._scan(side, 'kept')} k {self._using} GROUP BY ALL"
            for number, side in enumerate(self._sides)
        )
        ranked = f"SELECT *, row_number() OVER (PARTITION BY {keys} ORDER BY reason, -amount) = 1 AS holds FROM ({own})"
        was_added = f"(side < {len(self._distinct)})::BIGINT"
        return [f"(SELECT {keys}, reason, amount * (holds::BIGINT - {was_added}) AS amount FROM ({ranked}))"]

    def gaps(self) -> list[tuple[Any, ...]]:
        """Of `left_out`, the unlabelled and unanswered: a reason, an amount, and a code or None for each slicing."""
        slicings = [source.sql for source in self._sources if source.wanted.is_sliced_by]
        if not slicings or not any(side.left_out["unlabelled"] or side.left_out["unanswered"] for side in self._sides):
            return []
        parts = [self._scan(self._sides[number], "out") for number in self._distinct] + self._corrections()
        gaps = " UNION ALL ".join(f"SELECT {self._keys}, reason, amount FROM {part} WHERE {_IS_GAP}" for part in parts)
        joined = "gaps"
        for number, side in enumerate(self._sides):
            rows = f"(FROM {self._scan(side, 'kept')} UNION ALL BY NAME FROM {self._scan(side, 'out')} WHERE {_IS_GAP})"
            order = ", ".join(f"c{index}" for index in range(len(side.reading.wanted)))
            one_a_key = f"SELECT DISTINCT ON ({self._keys}) * FROM {rows} SEMI JOIN gaps {self._using} ORDER BY {order}"
            joined += f" LEFT JOIN ({one_a_key}) s{number} {self._using}"
        selected = f"SELECT gaps.reason, sum(gaps.amount), {', '.join(slicings)} FROM {joined} GROUP BY ALL"
        return self._spools.rows(f"WITH gaps AS MATERIALIZED ({gaps}) {selected}")
