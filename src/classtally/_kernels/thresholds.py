"""Yes-or-no decisions: one score a row, or a score or an indicator for each row and label."""

from typing import Any

from classtally._kernels.blocks import field_of, first_hit
from classtally._kernels.reading import read, read_slots
from classtally._kernels.records import BLOCK, INVALID, UNSCORED, Bytes, Column, Floats, Int32s, Lookup
from classtally._kernels.runtime.language import f64, i32, inlined, is_present, kernel, part, stack, subroutine, u32


@kernel
def pass_threshold(
    cut: float,
    lowest: float,
    highest: float,
    width: int,
    scores: Column,
    true: Column,
    columns: Lookup,
    top_k: Int32s,
    first: int,
    last: int,
    stop: int,
    pred: Int32s,
    hits: Int32s,
) -> int:
    """As `argmax`, for two classes. With two scores a row, the second probability counts, or the logits' gap."""
    start = stop - len(pred)
    values = stack(f64, BLOCK)
    true_columns = stack(i32, BLOCK)
    for row in range(first, last, BLOCK // width):
        count = min(BLOCK // width, last - row)
        read(scores, row * width, count * width, stop * width, values)
        if width == 2:
            _to_one_score(values, count, lowest, highest)
        found = part(pred, row - start, count)
        for i in range(count):
            found[i] = i32(values[i] > cut) if (values[i] >= lowest) & (values[i] <= highest) else i32(-1)
        if len(hits):
            read_slots(true, columns, row, count, stop, true_columns)
            for i in range(count):
                hits[row - start + i] = first_hit(top_k, i32(true_columns[i] != found[i]))
    return 0


@subroutine
def _to_one_score(values: Floats, count: int, lowest: float, highest: float) -> None:
    are_logits = lowest < 0
    for i in range(count):
        other = values[2 * i]
        own = values[2 * i + 1]
        gap = 0.0 if own == other else own - other  # equal infinities are a tie
        probability = own if (other >= lowest) & (other <= highest) else -1.0
        values[i] = gap if are_logits else probability


@inlined
def _pass_cut(score: float, cut: float, lowest: float, highest: float) -> Any:
    """1 or 0, or -1 for a bad score."""
    return i32(score > cut) if (score >= lowest) & (score <= highest) else i32(-1)


@subroutine
def _pass_cuts(scores: Floats, cuts: Floats, column: int, lowest: float, highest: float, said: Int32s) -> None:
    """The cuts repeat, and the first score has that of `column`."""
    if len(cuts) == 1:
        cut = cuts[0]
        for i in range(len(scores)):
            said[i] = _pass_cut(scores[i], cut, lowest, highest)
        return
    done = 0
    while done < len(scores):
        run = min(len(scores) - done, len(cuts) - column)
        for i in range(run):
            said[done + i] = _pass_cut(scores[done + i], cuts[column + i], lowest, highest)
        done += run
        column = 0


@kernel
def compare_cells(
    cuts: Floats,
    lowest: float,
    highest: float,
    ignored: Int32s,
    true: Column,
    pred: Column,
    hidden: Column,
    start: int,
    stop: int,
    fields: Bytes,
) -> int:
    """The field of each of the cells `start:stop`. With `cuts`, `pred` holds scores; they repeat along a row."""
    truth = stack(i32, BLOCK)
    said = stack(i32, BLOCK)
    flags = stack(i32, BLOCK)
    scores = stack(f64, BLOCK)
    for cell in range(start, stop, BLOCK):
        count = min(BLOCK, stop - cell)
        read(true, cell, count, stop, truth)
        if len(cuts):
            read(pred, cell, count, stop, scores)
            _pass_cuts(part(scores, 0, count), cuts, cell % len(cuts), lowest, highest, said)
        else:
            read(pred, cell, count, stop, said)
        found = part(fields, cell - start, count)
        for i in range(count):
            found[i] = i32(INVALID) if u32(truth[i] | said[i]) > u32(1) else field_of(truth[i] == 1, said[i] == 1)
        for place in range(len(ignored)):
            value = ignored[place]
            for i in range(count):
                found[i] = UNSCORED if truth[i] == value else found[i]
        if is_present(hidden):
            read(hidden, cell, count, stop, flags)
            for i in range(count):
                found[i] = UNSCORED if flags[i] else found[i]
    return 0
