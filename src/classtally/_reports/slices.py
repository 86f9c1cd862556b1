"""The slices in a summary."""

from itertools import islice
from typing import Any

import numpy as np

from classtally._metrics.choice import Options
from classtally._metrics.evaluate import evaluate
from classtally._metrics.formulas import is_seen
from classtally._metrics.slicing import Slicing, time_column
from classtally._metrics.tables import ResultTables
from classtally._reports.scores import class_entries, intervals_of, scores_of
from classtally._state.sparse import Array

_INTERVALS = ("accuracy", "macro_f1")


def slicings(tables: ResultTables) -> list[Slicing]:
    """Each column's own slices if there are several, and last their cross product."""
    names = tables.snapshot.group_names if tables.groups is None else ()
    return [*(Slicing(tables, [name]) for name in names if len(names) > 1), Slicing(tables)]


def shown(slicing: Slicing, values: Any, most: int | None) -> Array:
    """The places of the slices that a report has room for: the latest times, or else the lowest `values()`."""
    places = np.arange(len(slicing))
    if most is None or len(slicing) <= most:
        return places
    if len(slicing.names) == 1 and time_column(slicing.names, slicing.keys):
        return places[-most:]
    return np.sort(np.argsort(values(), kind="stable")[:most])


def slice_entries(
    slicing: Slicing, options: Options, level: float | None, most: int | None
) -> tuple[list[dict[str, Any]], list[ResultTables]]:
    """With `level`, also the slices themselves."""
    chosen = shown(slicing, lambda: slicing.each(lambda stack: evaluate(stack, "macro_f1", options)), most)
    keys, entries = map(slicing.keys.__getitem__, chosen.tolist()), []
    for stack in slicing.stacks(chosen):
        seen = is_seen(stack.counts(False)) > 0
        rows = iter(class_entries(stack, np.nonzero(seen)))
        entries += [
            {
                "key": dict(zip(slicing.names, next(keys), strict=True)),
                "n": n,
                **scores,
                "intervals": {},
                "classes": list(islice(rows, classes)),
            }
            for n, scores, classes in zip(
                stack.n.tolist(), scores_of(stack, options), seen.sum(1).tolist(), strict=True
            )
        ]
    parts = [] if level is None else list(map(slicing.part, chosen.tolist()))
    for entry, part in zip(entries, parts, strict=False):
        entry["intervals"] = intervals_of(part, options, level, _INTERVALS)
    return entries, parts
