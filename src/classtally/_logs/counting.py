"""From a log's screened rows to a batch, and into a state."""

from collections import defaultdict
from typing import Any

import numpy as np

from classtally._inputs.batch import Batch
from classtally._inputs.coded import Coded
from classtally._logs.options import LogOptions
from classtally._logs.screening import Screened
from classtally._state.state import State
from classtally._state.tally import Tally
from classtally._state.task import SKIPPED
from classtally._tasks.counting import count_into
from classtally._tasks.paired import prepare_models


def count_rows(state: State, rows: Screened, options: LogOptions) -> None:
    dropped = np.zeros((1, 4), np.int64)
    dropped[0, SKIPPED] = rows.skipped
    if rows.fields:
        for batch in _batches(rows, options):
            count_into(state, batch, 0, batch.size)
    if dropped.any():
        state.absorb(Tally((), {"totals": dropped}), None)


def _batches(rows: Screened, options: LogOptions) -> list[Batch]:
    by_role: dict[str, list[Any]] = defaultdict(list)
    for wanted, (data, *_) in zip(options.wanted, rows.fields, strict=True):
        if isinstance(data, Coded):
            data = data.codes if data.values is None else data.as_column()
        by_role["by" if wanted.role == "time" else wanted.role].append(data)
    groups = dict(zip(options.group_names, by_role["by"], strict=True)) or None
    row_options: Any = (
        next(iter(by_role["weight"]), None),
        next(iter(by_role["count"]), None),
        rows.kept,
        groups,
        None,
    )
    settings, labels = options.settings, by_role["true"] + by_role["pred"]
    task: Any = settings.task
    if by_role["score"]:
        return [task.prepare_scores(settings, labels[0], by_role["score"][0], False, -1, row_options)]
    if len(labels) == 3:
        batches = prepare_models(settings, labels[0], labels[1], labels[2], row_options)
    else:
        batches = [task.prepare_labels(settings, *labels, -1, row_options)]
    for batch in batches:
        batch.allows_mixed = True
    return batches
