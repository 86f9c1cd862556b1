"""What a comparison says: each model's result, and the differences between them."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from classtally._metrics import intervals
from classtally._metrics.binomial import mcnemar_p_value
from classtally._metrics.choice import Options
from classtally._metrics.formulas import margins
from classtally._metrics.intervals import Difference
from classtally._metrics.tables import ResultTables, cells_of
from classtally._reports import summary
from classtally._reports.outline import comparison_outline
from classtally._reports.text import lay_out
from classtally._reports.warnings import few_rows_warnings
from classtally._result import Groups, Result, wrap
from classtally._state.settings import whole_number
from classtally._state.snapshot import Snapshot
from classtally._state.sparse import Sparse, Table
from classtally._state.state import State
from classtally._state.tally import Tally
from classtally._support.errors import InputError, warn
from classtally._support.labels import Label
from classtally._tasks import task_for

_DIFFERENCES = ("accuracy", "macro_f1", "macro_precision", "macro_recall", "micro_f1", "weighted_f1", "mcc")
_SLICE_DIFFERENCES = ("accuracy", "macro_f1")


class McNemar(NamedTuple):
    """The rows that only one model got right, and the exact p-value of their split."""

    only_a: int
    only_b: int
    p_value: float


class Change(NamedTuple):
    """A class's F1 under each model; `change` is `b - a`."""

    label: Label
    a: float
    b: float
    change: float


class ComparisonResult:
    """Get one from `Comparison.result`."""

    def __init__(self, joint: Snapshot, models: tuple[Snapshot, Snapshot], groups: Any = None) -> None:
        self._snapshot, self._models, self._groups = joint, models, groups
        self._a, self._b = (ResultTables(model, groups) for model in models)

    @property
    def n(self) -> int:
        return self._a.n

    @property
    def a(self) -> Result:
        """Model A's result, with its confusion matrix. Its `labels` include those that only B predicted."""
        return wrap(self._a)

    @property
    def b(self) -> Result:
        return wrap(self._b)

    @property
    def groups(self) -> Mapping[Any, "ComparisonResult"]:
        """A comparison for each slice, as in `Result.groups`."""
        return Groups(self._a, lambda place: ComparisonResult(self._snapshot, self._models, [place]))

    @cached_property
    def _joint(self) -> Any:
        return cells_of(self._snapshot, "joint", self._groups)

    def difference(
        self,
        name: str,
        level: float = 0.95,
        *,
        label: Any = None,
        labels: Any = None,
        exclude: Any = None,
        pos_label: Any = 1,
        zero_division: float = 0.0,
    ) -> Difference:
        """B's value of a count-based metric minus A's, with fields `estimate`, `low`, `high` and `p_value`.

        The interval is paired, and the test two-sided. The arguments are those of `Result.interval`.
        """
        options = Options(labels, exclude, pos_label, zero_division, label)
        found = intervals.difference(self._a, self._b, self._joint, name, level, options)
        for warning in few_rows_warnings(self._a, name, options):
            warn(warning)
        return found

    def mcnemar(self) -> McNemar:
        """McNemar's exact test of equal accuracy, with fields `only_a`, `only_b` and `p_value`."""
        if self._a.weighted:
            raise InputError(
                "McNemar's test counts rows, so it can't use sample_weight. For repeated rows, pass counts=."
            )
        (true, a, b), amounts = self._joint
        only_a, only_b = int(amounts[(a == true) & (b != true)].sum()), int(amounts[(b == true) & (a != true)].sum())
        return McNemar(only_a, only_b, mcnemar_p_value(only_a, only_b) if self.n else math.nan)

    def gains(self, limit: int = 10) -> list[Change]:
        """The classes whose F1 rose most from A to B, with fields `label`, `a`, `b` and `change`."""
        return [change for change in reversed(self._changes()) if change.change > 0][: whole_number(limit, "limit")]

    def losses(self, limit: int = 10) -> list[Change]:
        """The classes whose F1 fell most. See `gains`."""
        return [change for change in self._changes() if change.change < 0][: whole_number(limit, "limit")]

    def _changes(self) -> list[Change]:
        scores = zip(self._a.labels, self.a.f1(None).tolist(), self.b.f1(None).tolist(), strict=True)
        return sorted((Change(label, a, b, b - a) for label, a, b in scores), key=lambda entry: entry.change)

    def to_dict(self, *, exclude: Any = None) -> dict[str, Any]:
        """Everything in a report, as JSON values. Under `sample_weight`, intervals and p-values are None."""
        a, b = (summary.summarize(tables, exclude, slices=False) for tables in (self._a, self._b))
        options = Options(exclude=a["excluded"] or None)
        parts = summary.named_slices(self._a)
        few_rows = (
            []
            if self._a.weighted
            else map(str, few_rows_warnings(self._a, "macro_f1", options, [part for _, part in parts]))
        )
        support = dict(zip(self._a.labels, self.a.support.tolist(), strict=True))
        return {
            "n": self.n,
            "task": "comparison",
            "interval_level": 0.95,
            **self._tests(_DIFFERENCES, options),
            "classes": [
                {
                    "label": label,
                    "support": support[label],
                    **dict(zip(("f1_a", "f1_b", "change"), map(summary.number, values), strict=True)),
                }
                for label, *values in self._changes()
            ],
            "groups": [
                {
                    "key": key,
                    "n": part.n,
                    **ComparisonResult(self._snapshot, self._models, part.groups)._tests(_SLICE_DIFFERENCES, options),
                }
                for key, part in parts
            ],
            "a": a,
            "b": b,
            "warnings": list(dict.fromkeys([*a["warnings"], *b["warnings"], *few_rows])),
        }

    def _tests(self, names: tuple[str, ...], options: Options) -> dict[str, Any]:
        differences = {}
        for name in names:
            a, b = (model.metric(name, exclude=options.exclude) for model in (self.a, self.b))
            found = Difference(b - a, math.nan, math.nan, math.nan)
            if not self._a.weighted:
                found = intervals.difference(self._a, self._b, self._joint, name, 0.95, options)
            differences[name] = {
                key: summary.number(value) for key, value in {"a": a, "b": b, **found._asdict()}.items()
            }
        test = [np.nan] * 3 if self._a.weighted else self.mcnemar()
        return {
            "differences": differences,
            "mcnemar": dict(zip(McNemar._fields, map(summary.number, test), strict=True)),
        }

    def __str__(self) -> str:
        return lay_out(comparison_outline(self.to_dict(), ("A", "B")))

    def __repr__(self) -> str:
        return f"<ComparisonResult: {self.n:,} rows>"


def comparison_result_of(state: State) -> ComparisonResult:
    joint = Snapshot(state)
    coords, amounts = joint.cells("joint")
    settings = replace(state.settings, task=task_for(), confusion=True)

    def model(axis: int) -> Snapshot:
        # Both models get the whole label axis, so that their places are those of the joint table.
        pairs, counts = coords[[0, 1, axis]], State(settings)
        shape = (len(joint.groups), len(joint.labels))
        classes = margins(
            pairs[1] + pairs[0] * shape[1], pairs[2] + pairs[0] * shape[1], amounts, shape[0] * shape[1]
        )  # each group's classes apart
        tables: dict[str, Table] = {
            "totals": joint.dense("totals"),
            "classes": np.stack(classes[:3], axis=-1).reshape(*shape, 3),
            "pairs": Sparse.of(pairs, amounts),
        }
        counts.add(Tally(joint.labels, tables, list(joint.groups), joint.group_names, joint.weighted))
        return Snapshot(counts)

    return ComparisonResult(joint, (model(2), model(3)))
