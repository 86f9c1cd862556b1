"""The arguments of an update in one record, with their shapes checked. Values are checked as they are counted."""

import functools
import operator
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Self

import numpy as np

from classtally._inputs.arrays import (
    Array,
    Shape,
    flat,
    position_of,
    widened,
)
from classtally._inputs.coded import CheckedLabels, Coded, LazyColumn
from classtally._inputs.columns import read_array
from classtally._inputs.group_keys import key_parts
from classtally._inputs.taking import take_cells, take_values
from classtally._kernels.records import Decisions, RowOptions
from classtally._state.origin import LABELS, UNKNOWN, Origin
from classtally._state.settings import Settings
from classtally._support.errors import InputError, Position
from classtally._support.labels import Invalid, Label, to_labels

NO_OPTIONS = RowOptions()
PLAIN_GROUPS = ("group",)


@dataclass(slots=True)
class Batch:
    """What every task's batch has.

    A column is an array that kernels can read; or unless `is_plain`, anything that the task's `read` turns into one.
    A chunk is a batch whose other columns have been read, as `Coded` or as arrays that end with the chunk.
    """

    COLUMNS: ClassVar[tuple[str, ...]] = ("true", "pred")  # the fields that may hold tensors, beside the options
    DECIDED_COLUMNS: ClassVar[tuple[str, ...]] = ("pred",)  # those of no more use once it is `decided`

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
    decided: Decisions | None = None  # on a device, before the batch was fetched
    frame: tuple[Label, ...] | None = None  # the names of the columns, if the labels are only their numbers
    pred_name: str = ""  # the argument behind `pred`, in a comparison
    unused: str = ""  # what the user should hear about an argument
    allows_mixed: bool = False  # in a log, integers and strings may meet

    @property
    def names(self) -> tuple[str, ...]:
        """The arguments behind the truth and the predictions."""
        return "y_true", self.pred_name or ("y_pred" if self.is_logits is None else scores_name(self.is_logits))

    @property
    def label_columns(self) -> list[Any]:
        """The columns that hold a label a row, in the order of `names`."""
        return [self.true] if self.width else [self.true, self.pred]

    @property
    def group_columns(self) -> list[Any]:
        return group_columns(self.options.groups)

    @property
    def may_drop_rows(self) -> bool:
        """Whether any entry may stand for more or less than one row, whatever the settings."""
        return self.options is not NO_OPTIONS

    @property
    def has_samples(self) -> bool:
        """Whether several rows belong to one entry of the first axis, as pixels do to an image."""
        return len(self.shape) > 1 and self.size > self.shape[0]

    def position(self, row: int, column: int | None = None) -> Position:
        index = list(position_of(row, self.shape))
        if column is not None and self.class_axis is not None:
            index = [] if self.shape == () else index
            index.insert(self.class_axis, column)
        return tuple(index)

    def chunk(self, start: int, stop: int) -> Self:
        """A copy with the groups of some rows as codes, and with only their decisions."""
        chunk = _copier(type(self))(self)  # type: ignore[arg-type]
        if isinstance(self.options.groups, list):
            chunk.options = self.options._replace(groups=read_groups(self.options.groups, start, stop))
        if self.decided is not None:
            chunk.decided = self.decisions_of(self.decided, start, stop)
        return chunk

    def decisions_of(self, decided: Decisions, start: int, stop: int) -> Decisions:
        hits = None if decided.hits is None else decided.hits[start:stop]
        losses = None if decided.losses is None else np.ascontiguousarray(decided.losses[:, start:stop])
        return Decisions(decided.pred.reshape(-1)[start:stop], hits, losses=losses)

    def moved(self, columns: dict[str, Any], options: RowOptions, decided: Decisions | None) -> Self:
        """A copy whose columns lie elsewhere."""
        return replace(self, options=options, decided=decided, **columns)

    def take(self, rows: Array) -> Self:
        """A flat copy of these rows, for a batch in host memory. Its errors would name the wrong positions."""
        unused = () if self.decided is None else self.DECIDED_COLUMNS
        columns = {name: None if name in unused else self.take_column(name, rows) for name in self.COLUMNS}
        taken = self.moved(columns, self.take_options(rows), self.take_decisions(rows))
        taken.shape = (len(rows),)
        taken.size = len(rows)
        taken.class_axis = None if self.class_axis is None else 1
        return taken

    def take_column(self, name: str, rows: Array) -> Any:
        if name == "pred" and self.class_axis is not None:
            return take_cells(self.pred, self.width, rows)
        return take_values(getattr(self, name), rows)

    def take_options(self, rows: Array) -> RowOptions:
        return RowOptions(*(take_values(option, rows) for option in self.options))

    def take_decisions(self, rows: Array) -> Decisions | None:
        if self.decided is None:
            return None
        pred = self.decided.pred.reshape(self.size, -1)[rows].reshape(-1)
        losses = None if self.decided.losses is None else self.decided.losses[:, rows]
        return Decisions(pred, take_values(self.decided.hits, rows), losses=losses)

    def origin(self, settings: Settings) -> Origin:
        """What a state records of the containers. Declared labels are spelled as declared."""
        columns = dict(zip(self.group_names, self.group_columns, strict=False))
        if not self.width and settings.labels is None:
            columns[LABELS] = self.true
        booleans = frozenset(name for name, column in columns.items() if _is_boolean(column))
        if booleans or self.frame or self.has_samples:
            return Origin(booleans=booleans, frame=self.frame, has_samples=self.has_samples)
        return UNKNOWN

    def with_options(self, **options: Any) -> Self:
        return replace(self, options=self.options._replace(**options))


@functools.cache
def _copier(kind: type[Batch]) -> Callable[[Any], Any]:
    """`dataclasses.replace` would take as long as all the rest of a small update."""
    if any(each.kw_only for each in fields(kind)):
        return replace
    values_of = operator.attrgetter(*(each.name for each in fields(kind)))
    return lambda batch: kind(*values_of(batch))


def _is_boolean(column: Any) -> bool:
    return getattr(column, "is_boolean", False) or str(getattr(column, "dtype", "")).endswith("bool")


def group_columns(groups: Any) -> list[Any]:
    """The `groups` of `RowOptions`, which are None, one column or a list of them."""
    if groups is None:
        return []
    return groups if type(groups) is list else [groups]


def scores_name(is_logits: bool) -> str:
    return "logits" if is_logits else "probabilities"


def needs_scores_error() -> InputError:
    return InputError(
        "top_k, bins and loss need scores, and update() takes predicted labels. Use update_proba or update_logits."
    )


def axis_error() -> InputError:
    return InputError("axis is for the labels of multilabel masks. For scores, use update_logits or update_proba.")


def require_width(settings: Settings, name: str, width: int) -> None:
    if settings.labels is not None and len(settings.labels) != width:
        raise InputError(
            f"{name} has {width:,} classes, but {len(settings.labels):,} labels are declared. "
            "Declare one label for each, in order, or check axis=."
        )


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
    """A chunk's column: an array of integers, or `Coded` with its values as labels."""
    if not isinstance(column, LazyColumn):
        return column
    coded = column.read(start, stop)
    if coded.values is None:
        return coded.codes
    if isinstance(coded.values, CheckedLabels):
        return coded
    codes, values = coded.used() if len(coded.values) > 2 * len(coded.codes) else coded
    return Coded(codes, to_labels(values or ()))


def read_groups(columns: list[Any], first: int, last: int) -> Coded:
    """The keys of some rows, as tuples. A part that can't be one of a key is `Invalid`."""
    codes = np.zeros(0, np.int64)
    keys: list[tuple[Any, ...]] = []
    for column in columns:
        coded = coded_rows(column, first, last, last)
        part_codes, values = coded.used() if coded.values is None or len(columns) > 1 else coded
        parts = key_parts(values or ())
        if not keys:
            codes = part_codes
            keys = [(part,) for part in parts]
        else:
            codes, pairs = Coded(codes.astype(np.int64) * len(parts) + part_codes).used()
            keys = [(*keys[pair // len(parts)], parts[pair % len(parts)]) for pair in pairs]
    return Coded(codes, keys)
