"""The arguments of an update in one record, with their shapes checked. Values are checked as they are counted."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from classtally._inputs.arrays import (
    Array,
    Shape,
    flat,
    position_of,
    widened,
)
from classtally._inputs.coded import Coded, Judged, LazyColumn
from classtally._inputs.columns import read_array
from classtally._kernels.records import Decisions, RowOptions
from classtally._state.origin import LABELS, UNKNOWN, Origin
from classtally._state.settings import Settings
from classtally._support.errors import Position
from classtally._support.labels import Invalid, Label, judge_all

NO_OPTIONS = RowOptions()
PLAIN_GROUPS = ("group",)


@dataclass(slots=True)
class Batch:
    """A column is an array that kernels can read; or unless `is_plain`, anything that a task's `read` turns into one.

    A chunk is a batch whose other columns have been read, as `Coded` or as arrays that end with the chunk.
    """

    true: Any
    pred: Any  # labels; or scores or indicators, with the class axis last
    shape: Shape  # of the rows
    size: int
    width: int = 0  # of `pred`'s class axis; 1 for one score a row
    is_logits: bool | None = None  # None unless `pred` holds scores
    class_axis: int | None = None  # where the user has it
    is_plain: bool = True
    options: RowOptions = NO_OPTIONS  # unless `is_plain`, its `groups` may be a list of columns
    group_names: tuple[str, ...] = ()
    other: Any = None  # a second model's labels
    hidden: Any = None  # multilabel cells that a mask leaves out
    decided: Decisions | None = None
    members: Any = None  # the `LabelSets` of a chunk's cells, if rows don't all have the same
    sentences: Any = None  # if the rows are `Sentences`; `true`, `pred` and `hidden` then hold their tokens
    tokens: Any = None  # and those as a batch of their own
    frame: tuple[Label, ...] | None = None  # the names of the columns, if the labels are only their numbers
    pred_name: str = "y_pred"  # the argument behind `pred`, if that holds labels
    unused: str = ""  # what the user should hear about an argument
    allows_mixed: bool = False  # in a log, each value is judged alone

    @property
    def names(self) -> tuple[str, ...]:
        """The arguments behind `true`, `pred` and `other`."""
        if self.other is not None:
            return "y_true", "pred_a", "pred_b"
        return "y_true", {None: self.pred_name, True: "logits", False: "probabilities"}[self.is_logits]

    def position(self, row: int, column: int | None = None) -> Position:
        index = list(position_of(row, self.shape))
        if column is not None and self.class_axis is not None:
            index = [] if self.shape == () else index
            index.insert(self.class_axis, column)
        return tuple(index)

    def chunk(self, start: int, stop: int, cells_a_row: int = 1) -> "Batch":
        """A copy with the groups of some rows as codes, and with only their decisions."""
        chunk = replace(self)
        if isinstance(self.options.groups, list):
            chunk.options = self.options._replace(groups=read_groups(self.options.groups, start, stop))
        if self.decided is not None:
            cells = slice(start * cells_a_row, stop * cells_a_row)
            pred, hits, _, _, losses = self.decided
            own = None if losses is None else np.ascontiguousarray(losses[:, cells])
            chunk.decided = Decisions(pred.reshape(-1)[cells], None if hits is None else hits[cells], None, None, own)
        return chunk

    def origin(self, settings: Settings) -> Origin:
        """What a state records of the containers. Declared labels are spelled as declared."""
        groups = self.options.groups
        columns = dict(zip(self.group_names, groups if type(groups) is list else [groups], strict=False))
        booleans = frozenset(
            name
            for name, column in (
                columns | ({} if self.width or settings.labels is not None else {LABELS: self.true})
            ).items()
            if getattr(column, "is_boolean", False) or str(getattr(column, "dtype", "")).endswith("bool")
        )
        return Origin(booleans=booleans, frame=self.frame) if booleans or self.frame else UNKNOWN

    def with_options(self, **options: Any) -> "Batch":
        return replace(self, options=self.options._replace(**options))


def as_mask(values: Array, first: int = 0, shape: Shape | None = None) -> Array:
    """Booleans from booleans, or from the zeros and ones of an attention mask. `first` is the first one's place."""
    if values.dtype.kind == "b":
        return values
    values = widened(values)
    if not (valid := (values == 1) | (values == 0)).all():
        row = int(valid.argmin())
        invalid = Invalid(values.flat[row].item(), "", "Pass True or 1 to keep a row, and False or 0 to drop it")
        raise invalid.error("mask", position_of(first + row, shape or values.shape))
    return np.asarray(values == 1)


def group_argument(batch: Batch, place: int) -> str:
    return "groups" if batch.group_names == PLAIN_GROUPS else f"groups[{batch.group_names[place]!r}]"


def rows_of(column: Any, first: int, last: int, stop: int) -> Any:
    """Rows `first:last` of an array or a `Coded` that covers the whole batch, or a chunk that ends at `stop`."""
    if isinstance(column, Coded):
        return Coded(rows_of(column.codes, first, last, stop), column.values)
    origin = max(0, stop - column.size)
    return flat(column, first - origin, last - origin)


def coded_rows(column: Any, first: int, last: int, stop: int) -> Coded:
    """`rows_of` for labels in any form."""
    if isinstance(column, LazyColumn):
        return column.read(first, last)
    rows = rows_of(column, first, last, stop)
    return rows if isinstance(rows, Coded) else read_array(rows)


def read_labels(column: Any, start: int, stop: int) -> Any:
    """A chunk's column: an array of integers, or `Coded` with its values judged."""
    if not isinstance(column, LazyColumn):
        return column
    codes, values = coded = column.read(start, stop)
    if isinstance(values, Judged):
        return coded
    if values is not None and len(values) > 2 * len(codes):
        codes, values = coded.used()
    return codes if values is None else Coded(codes, judge_all(values))


def read_groups(columns: list[Any], first: int, last: int) -> Coded:
    """The keys of some rows, as tuples. A part that can't be one of a key is `Invalid`."""
    codes, keys = np.zeros(0, np.int64), list[tuple[Any, ...]]()
    for column in columns:
        coded = coded_rows(column, first, last, last)
        part, values = coded.used() if coded.values is None or len(columns) > 1 else coded
        parts = [key_part(value) if isinstance(value, Invalid) else value for value in judge_all(values or ())]
        if not keys:
            codes, keys = part, [(value,) for value in parts]
        else:
            codes, pairs = Coded(codes.astype(np.int64) * len(parts) + part).used()
            keys = [(*keys[pair // len(parts)], parts[pair % len(parts)]) for pair in pairs]
    return Coded(codes, keys)


def key_part(invalid: Invalid) -> Invalid | None:
    if invalid.kind == "missing":
        return None  # rows without a key are a slice worth seeing
    if isinstance(invalid.value, str):
        return invalid
    return Invalid(invalid.value, "but group keys are integers or strings", "Round it, or convert it to text")
