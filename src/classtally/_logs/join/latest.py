"""`--latest`: of a key's rows in the truth, only the last is joined."""

from collections.abc import Sequence
from typing import Any

from classtally._logs.join.queries import Spools
from classtally._logs.join.spooling import UNLABELLED, Side
from classtally._support.errors import InputError, quote_some


class LatestSpools(Spools):
    """Few keys have several rows, so only those are ranked. A row with no label takes part: it withdraws one."""

    def __init__(self, database: Any, sides: Sequence[Side]) -> None:
        super().__init__(database, sides)
        self._truth = sides[0]
        wanted = self._truth.reading.wanted
        time = f"c{len(wanted) - 1}"
        # DuckDB takes a stream for tiny, and would hash all of it instead of the few repeated keys.
        database.execute("SET disabled_optimizers = 'join_order,build_side_probe_side'")
        database.execute(
            f"CREATE TEMP TABLE repeated AS SELECT {self.keys}, count(*) - 1 AS superseded "
            f"FROM {self._rivals()} GROUP BY ALL HAVING count(*) > 1"
        )
        database.execute(f"CREATE TEMP TABLE rivals AS FROM {self._rivals()} SEMI JOIN repeated {self.using}")
        self._refuse(
            f"FROM rivals WHERE {time} IS NULL AND reason IS NULL", f"and one has no {wanted[-1]}. Give each a value"
        )
        compared = ", ".join(f"c{index}" for index, each in enumerate(wanted) if not each.is_raw)
        database.execute(
            f"CREATE TEMP TABLE winners AS SELECT DISTINCT ON ({self.keys}, {compared}) rivals.* FROM rivals "
            f"JOIN (SELECT {self.keys}, max({time}) AS latest FROM rivals GROUP BY ALL) {self.using} "
            f"WHERE {time} IS NOT DISTINCT FROM latest"
        )
        self._refuse(
            "FROM winners GROUP BY ALL HAVING count(*) > 1",
            f"and two that disagree have the latest {wanted[-1]}. Give --latest a finer time, or a serial number",
        )
        self._uncount_losers()

    def _rivals(self) -> str:
        kept = super().scan(self._truth, "kept")
        out = super().scan(self._truth, "out")
        return f"(FROM {kept} UNION ALL BY NAME FROM {out} WHERE reason = {UNLABELLED})"

    def _refuse(self, rows: str, problem: str) -> None:
        if key := self.row(f"SELECT {self.keys} {rows} ORDER BY ALL LIMIT 1"):
            raise InputError(f"{self._truth.name}: The key {quote_some(key)} has several rows, {problem}.")

    def _uncount_losers(self) -> None:
        sizes = "SELECT count(*) - count(reason), coalesce(sum(amount), 0) FROM"
        for table, sign in (("rivals", -1), ("winners", 1)):
            kept, unlabelled = self.row(f"{sizes} {table}")
            self._truth.rows += sign * kept
            self._truth.left_out["unlabelled"] += sign * unlabelled

    def superseded(self, among_keys: str | None = None) -> int:
        """How many rows are, in all or of a subquery's keys."""
        rows = "repeated" if among_keys is None else f"repeated SEMI JOIN {among_keys} {self.using}"
        return int(self.row(f"SELECT coalesce(sum(superseded), 0) FROM {rows}")[0])

    def scan(self, side: Side, kind: str) -> str:
        if side is not self._truth:
            return super().scan(side, kind)
        single = f"FROM {super().scan(side, kind)} ANTI JOIN repeated {self.using}"
        if kind == "kept":
            parts = [single, "FROM winners WHERE reason IS NULL"]
        else:
            others = f"FROM {super().scan(side, kind)} WHERE reason <> {UNLABELLED}"
            parts = [f"{single} WHERE reason = {UNLABELLED}", "FROM winners WHERE reason IS NOT NULL", others]
        return f"({' UNION ALL BY NAME '.join(parts)})"
