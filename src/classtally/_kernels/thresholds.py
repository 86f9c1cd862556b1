"""Yes-or-no decisions: one score a row, or a score or an indicator for each row and label."""

from classtally._kernels.columns import read
from classtally._kernels.objects import f64, given, i32, part, stack, u32
from classtally._kernels.records import BLOCK, INVALID, UNSCORED, Bytes, Column, Floats, Int32s, Lookup
from classtally._kernels.rows import field_of, first_hit, read_slots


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
    start, values, true_columns = stop - len(pred), stack(f64, BLOCK), stack(i32, BLOCK)
    for row in range(first, last, BLOCK // width):
        count = min(BLOCK // width, last - row)
        read(scores, row * width, count * width, stop * width, values)
        for i in range(count if width == 2 else 0):
            other, own = values[2 * i], values[2 * i + 1]
            gap = 0.0 if own == other else own - other
            values[i] = gap if lowest < 0 else own if (other >= lowest) & (other <= highest) else -1.0
        found = part(pred, row - start, count)
        for i in range(count):
            found[i] = i32(values[i] > cut) if (values[i] >= lowest) & (values[i] <= highest) else i32(-1)
        if len(hits):
            read_slots(true, columns, row, count, stop, true_columns)
            for i in range(count):
                hits[row - start + i] = first_hit(top_k, i32(true_columns[i] != found[i]))
    return 0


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
    truth, said, flags, scores = stack(i32, BLOCK), stack(i32, BLOCK), stack(i32, BLOCK), stack(f64, BLOCK)
    for cell in range(start, stop, BLOCK):
        count = min(BLOCK, stop - cell)
        read(true, cell, count, stop, truth)
        if len(cuts):
            read(pred, cell, count, stop, scores)
            done = 0
            while done < count:
                column = (cell + done) % len(cuts)
                run = count if len(cuts) == 1 else min(count - done, len(cuts) - column)
                run_cuts, run_scores, run_said = (
                    part(cuts, column, 1 if len(cuts) == 1 else run),
                    part(scores, done, run),
                    part(said, done, run),
                )
                for i in range(run):
                    score, cut = run_scores[i], run_cuts[0] if len(cuts) == 1 else run_cuts[i]
                    run_said[i] = i32(score > cut) if (score >= lowest) & (score <= highest) else i32(-1)
                done += run
        else:
            read(pred, cell, count, stop, said)
        found = part(fields, cell - start, count)
        for i in range(count):
            found[i] = i32(INVALID) if u32(truth[i] | said[i]) > u32(1) else field_of(truth[i] == 1, said[i] == 1)
        for place in range(len(ignored)):
            value = ignored[place]
            for i in range(count):
                found[i] = UNSCORED if truth[i] == value else found[i]
        if given(hidden):
            read(hidden, cell, count, stop, flags)
            for i in range(count):
                found[i] = UNSCORED if flags[i] else found[i]
    return 0
