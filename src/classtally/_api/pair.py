"""What a comparison and a diff share: two results, and the changes from the first to the second."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from classtally._api.result import Result, wrap
from classtally._metrics.choice import Options
from classtally._metrics.evaluate import evaluate, is_available, per_class
from classtally._metrics.intervals import Difference, has_interval
from classtally._metrics.names import one_metric, options_used
from classtally._metrics.registry import METRICS, parse
from classtally._metrics.tables import ResultTables
from classtally._reports.scores import number
from classtally._reports.warnings import few_rows_warnings, label_warnings, option_warnings
from classtally._state.settings import whole_number
from classtally._support.errors import warn
from classtally._support.labels import Label
from classtally._support.public import public


@public
class Change(NamedTuple):
    """A class's F1 on each side; `change` is `b - a`."""

    label: Label
    a: float
    b: float
    change: float


class Pair:
    _a: ResultTables
    _b: ResultTables

    @property
    def a(self) -> Result:
        """The first result: model A's, or that of before."""
        return wrap(self._a)

    @property
    def b(self) -> Result:
        return wrap(self._b)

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
        """The second value of a metric minus the first, with fields `estimate`, `low`, `high` and `p_value`.

        The test is two-sided. The arguments are those of `Result.interval`.
        """
        passed = Options(labels, exclude, pos_label, zero_division, label)
        sides = (self._a, self._b)
        request, options = one_metric(self._b, name, passed, "difference")
        found = self._difference(request.name, level, options)
        used = options_used(request, self._a.settings.task.name, label is not None)
        a, b = ([*option_warnings(side, used, passed), *label_warnings(side, options.label)] for side in sides)
        few_rows = (each for side in sides for each in few_rows_warnings(side, request.name, options))
        for warning in dict.fromkeys([*filter(b.__contains__, a), *few_rows]):  # a label may be on one side only
            warn(warning)
        return found

    def gains(self, limit: int = 10) -> list[Change]:
        """The classes whose F1 rose most, with fields `label`, `a`, `b` and `change`."""
        return [change for change in reversed(self._changes()) if change.change > 0][: whole_number(limit, "limit")]

    def losses(self, limit: int = 10) -> list[Change]:
        """The classes whose F1 fell most. See `gains`."""
        return [change for change in self._changes() if change.change < 0][: whole_number(limit, "limit")]

    def _difference(self, name: str, level: float, options: Options) -> Difference:
        raise NotImplementedError

    def _changes(self, zero_division: float = 0.0) -> list[Change]:
        a, b = (
            dict(
                zip(
                    side.labels,
                    per_class(side, METRICS["f1"], None, Options(zero_division=zero_division)).tolist(),
                    strict=True,
                )
            )
            for side in (self._a, self._b)
        )
        pairs = ((label, a.get(label, zero_division), b.get(label, zero_division)) for label in a | b)
        changes = (Change(label, first, second, second - first) for label, first, second in pairs)
        return sorted(changes, key=lambda entry: 0 if math.isnan(entry.change) else entry.change)

    def _class_entries(self) -> list[dict[str, Any]]:
        support = dict(zip(self._b.labels, self.b.support.tolist(), strict=True))
        return [
            {
                "label": label,
                "support": support.get(label, 0),
                "f1_a": number(a),
                "f1_b": number(b),
                "change": number(change),
            }
            for label, a, b, change in self._changes()
        ]

    def _differences(self, names: Sequence[str], options: Options) -> dict[str, Any]:
        """Intervals and p-values are None where the states can't give them."""
        sides = (self._a, self._b)
        found = {}
        for name in names:
            if all(is_available(side, parse(name).for_task(side.settings.task.name)) for side in sides):
                a, b = (evaluate(side, name, options) for side in sides)
                change = Difference(b - a, math.nan, math.nan, math.nan)
                if all(has_interval(side, name, options) for side in sides):
                    change = self._difference(name, 0.95, options)
                found[name] = {key: number(value) for key, value in {"a": a, "b": b, **change._asdict()}.items()}
        return found
