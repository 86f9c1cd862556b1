"""Data frames, whose columns are matched by name."""

from collections.abc import Sequence
from typing import Any

from classtally._inputs.arrays import library_of
from classtally._state.axis import as_list
from classtally._state.settings import Settings
from classtally._support.errors import InputError, quote_some
from classtally._support.labels import Invalid, Label, to_labels


def names_of(frame: Any) -> tuple[Label, ...] | None:
    """None for what is no frame, and for columns that pandas has only numbered."""
    if library_of(frame) not in ("pandas", "polars", "pyarrow") or not hasattr(frame, "columns"):
        return None
    columns = frame.column_names if library_of(frame) == "pyarrow" else frame.columns
    names: list[Any] = to_labels(list(columns))
    is_named = type(columns).__name__ != "RangeIndex" and Invalid not in map(type, names)
    return tuple(names) if is_named and len(set(names)) == len(names) > 1 else None


def in_order(frame: Any, wanted: Sequence[Label]) -> Any:
    """The frame with the columns of these names, which a frame may spell as text; None if it has others."""
    places = {str(name): place for place, name in enumerate(names_of(frame) or ())}
    if places.keys() != set(map(str, wanted)):
        return None
    order = [places[str(name)] for name in wanted]
    if library_of(frame) == "pandas":
        return frame.iloc[:, order]
    return frame[:, order] if library_of(frame) == "polars" else frame.select(order)


def as_declared(frame: Any, argument: str, settings: Settings) -> Any:
    """With its columns in the order of the labels, if it names them. Undeclared labels are the columns' numbers."""
    if (names := names_of(frame)) is None:
        return frame
    labels = list(range(len(names))) if settings.labels is None else as_list(settings.labels)
    display_names = [settings.names[label] for label in labels] if settings.names else []
    for wanted in (labels, display_names):
        if (ordered := in_order(frame, wanted)) is not None:
            return ordered
        texts = [label if isinstance(label, str) else None for label in wanted]  # a number may be a mere position
        if _is_any_misplaced(names, texts):
            raise InputError(
                f"{argument} has the columns {quote_some(names)}, but the labels are {quote_some(wanted)}. "
                "Pass one column for each label, under its name."
            )
    return frame


def _is_any_misplaced(names: Sequence[Label], wanted: Sequence[Label | None]) -> bool:
    return any(name in wanted and wanted.index(name) != place for place, name in enumerate(names))


def alike(frames: Sequence[Any], arguments: Sequence[str], settings: Settings) -> tuple[list[Any], Any]:
    """The frames with their columns in one order, and the names of those if the labels don't say them."""
    frames = [as_declared(frame, argument, settings) for frame, argument in zip(frames, arguments, strict=True)]
    names = next(filter(None, map(names_of, frames)), None)
    for place, frame in enumerate(frames):
        if names is None or (own := names_of(frame)) is None:
            continue
        if (ordered := in_order(frame, names)) is not None:
            frames[place] = ordered
        elif _is_any_misplaced(own, names):
            raise InputError(
                f"{arguments[place]} has the columns {quote_some(own)}, but {arguments[0]} has {quote_some(names)}. "
                "Give both the same columns."
            )
    return frames, names if settings.labels is None else None
