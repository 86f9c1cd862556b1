"""What a join refuses or warns of, each with its remedy."""

from collections.abc import Sequence
from typing import Any

from classtally._logs.join.queries import Source
from classtally._logs.join.spooling import NUMBERS, Side
from classtally._logs.pipeline.keys import FOLDED_KEY
from classtally._logs.readers.reading import Reading
from classtally._logs.values.ranks import LATEST_NUMBER, LATEST_TIME
from classtally._support.errors import InputError, quote, quote_some

Key = tuple[Any, ...]


def check_columns(sides: Sequence[Side], reading: Reading) -> None:
    """What shows once the sides are read."""
    if {LATEST_NUMBER, LATEST_TIME} <= reading.notes.met:
        raise InputError(
            f"{sides[0].name}: {quote(reading.options.latest)} holds both times and numbers, which have no order. "
            "Give --latest a column of one kind."
        )
    if reading.options.absent is None:
        return
    if all(file.name in reading.notes.empty for file in sides[0].files):
        raise InputError(f"{sides[0].name} is empty, without even a header. Check the job that wrote it.")
    for wanted in reading.wanted[len(sides) :]:
        if wanted.is_raw or any(side.reading.columns.has(wanted) for side in sides[1:]):
            continue
        problem = f"Only the truth has {wanted}, so the rows that --absent labels have no value there"
        if not wanted.is_sliced_by:
            raise InputError(f"{problem}. Give --{wanted.role} a column of the predictions.")
        text = f"{problem}, and the other slices lack their false alarms. Slice by a column of the predictions."
        reading.notes.warn("absent slices", str(wanted), text)


def require_amounts_in_truth(sources: Sequence[Source]) -> None:
    for wanted, indexes in sources:
        if wanted.role in NUMBERS and 0 not in indexes:
            raise InputError(
                f"A row with no prediction has no {wanted.role}, so it can't be a miss. Put {wanted} in the truth."
            )


def repeated_key(side: Side, key: Key) -> InputError:
    remedy = "Give --on every column that a row needs to be unique, or choose among the rows with --where."
    if side.reading.wanted[0].role == "true":
        remedy += " If labels get corrected, name the column of their times with --latest."
    if FOLDED_KEY in side.reading.notes.met:
        remedy += " If 1 and 1.0 are two keys, pass --literal."
    return InputError(f"{side.name}: The key {quote_some(key)} occurs more than once. {remedy}")


def disjoint(sides: Sequence[Side], keys: Sequence[Key]) -> InputError:
    shown = " and ".join(f"{side.name} has {quote_some(key)}" for side, key in zip(sides, keys, strict=True))
    remedy = "Check --on, and that both spell the keys alike."
    if _partition(sides[1]):
        remedy += f" {_for_a_part(sides[1])}"
    return InputError(f"The files have no key in common: {shown}. {remedy}")


def unanswered(sides: Sequence[Side], rows: int, key: Key) -> InputError:
    return InputError(
        f"{sides[0].name}: {rows:,} of its rows have no prediction, such as the key {quote_some(key)}. "
        f"{_for_a_part(sides[1])} If the model gave no answer, count them as wrong with --unanswered miss, "
        "or score only the others with --unanswered skip."
    )


def _for_a_part(predictions: Side) -> str:
    condition = _partition(predictions)
    if condition is None:
        return "If the predictions are a part, such as one day's, pass them all, and choose the part with --where."
    return (
        "If the truth holds the labels of other partitions too, pass the predictions of them all, "
        f"and choose this one with --where {quote(condition)}."
    )


def _partition(side: Side) -> str | None:
    """The innermost `key=value` folder that all of a side's files lie in, unless --where chose it."""
    first, *others = (file.folders for file in side.files)
    filtered = {each.column.casefold() for each in side.reading.options.filters}
    shared = [
        f"{key}={value or ''}"
        for key, value in first.items()
        if key.casefold() not in filtered and all(other.get(key) == value for other in others)
    ]
    return shared[-1] if shared else None


def warn_of_one_class(reading: Reading, truth: Side, label: Any, unlabelled: int) -> None:
    """Where only the positives are recorded, every false alarm is unlabelled, and precision is 1."""
    options = reading.options
    if not options.settings.task.has_one_label:
        return
    if options.is_one_against_rest:
        if not label:  # which may stand for many
            return
        label = options.positive
    text = (
        f"{truth.name} has only the label {quote(label)}, so the predictions with no row in it, {unlabelled:,} in all, "
        "are left out and no false alarm counts. If only that label is recorded, name the other with --absent."
    )
    reading.notes.warn("truth of one class", "", text)
