"""Argmax, ranks and thresholds of scores.

A loop over floats doesn't vectorise, because of NaN. So scores come as their bits, in signed integers of
the same width, and are mapped to keys in the same order. That serves float16 and bfloat16 too, which
Numba lacks. NaN maps beyond infinity, so one range check finds both it and improper probabilities.
"""

from typing import Any

from classtally._kernels.compiling import Array, helper, i32, kernel, u64

INVALID = 3  # in place of a thresholded 0 or 1
_SHORT_ROW = 24
_BLOCK = 2048


@helper
def _key(like: Array, bits: Any) -> Any:
    """An integer that sorts as the float does, and is the same for 0.0 and -0.0."""
    narrow = like.dtype.type  # Numba would widen to 64 bits, and fit fewer in a vector
    magnitude = narrow(bits & narrow(u64(-1) >> u64(65 - 8 * like.itemsize)))
    return narrow(-magnitude) if bits < 0 else magnitude


@kernel("out")
def argmax_rows(bits: Array, lowest: int, highest: int, out: Array) -> int:
    """The first highest column of each row, or -1 if a key is out of range. Returns how many got -1."""
    width, invalid = bits.shape[1], 0
    for row in range(len(out)):
        best = least = _key(bits, bits[row, 0])
        found = 0
        if width <= _SHORT_ROW:
            for column in range(1, width):
                key = _key(bits, bits[row, column])
                found = column if key > best else found
                best, least = max(best, key), min(least, key)
        else:
            # The maximum first and its place afterwards: each of the two loops vectorises.
            for start in range(0, width, _BLOCK):
                top = best
                for i in range(min(_BLOCK, width - start)):
                    key = _key(bits, bits[row, u64(start + i)])
                    top, least = max(top, key), min(least, key)
                found = start if top > best else found
                best = top
            place = i32(_BLOCK)
            for i in range(min(_BLOCK, width - found)):
                place = min(place, i32(i) if _key(bits, bits[row, u64(found + i)]) == best else i32(_BLOCK))
            found += place
        valid = (least >= lowest) & (best <= highest)
        out[row] = found if valid else -1
        invalid += not valid
    return invalid


@kernel("out", "best", "least", "found")
def argmax_planes(
    bits: Array, first: int, lowest: int, highest: int, out: Array, best: Array, least: Array, found: Array
) -> None:
    """`argmax_rows` for class × position, from position `first` on. The last three arrays are scratch."""
    for start in range(0, len(out), len(best)):
        size = min(len(best), len(out) - start)
        for i in range(size):
            best[i] = least[i] = _key(bits, bits[0, u64(first + start + i)])
            found[i] = 0
        for column in range(1, len(bits)):
            for i in range(size):
                key = _key(bits, bits[column, u64(first + start + i)])
                found[i] = max(found[i], i32(column) if key > best[i] else i32(0))
                best[i], least[i] = max(best[i], key), min(least[i], key)
        for i in range(size):
            out[u64(start + i)] = found[i] if (least[i] >= lowest) & (best[i] <= highest) else -1


@kernel("out")
def rank_rows(bits: Array, columns: Array, out: Array) -> None:
    """How many columns of each row come before the given one. Of tied columns the lowest comes first."""
    for row in range(len(out)):
        column = min(max(columns[row], 0), bits.shape[1] - 1)
        own = _key(bits, bits[row, column])
        ahead = i32(0)
        for other in range(column):
            ahead = i32(ahead + (_key(bits, bits[row, other]) >= own))
        for other in range(bits.shape[1] - column):
            ahead = i32(ahead + (_key(bits, bits[row, u64(column + other)]) > own))
        out[row] = ahead


@kernel("out")
def exceed(scores: Array, cuts: Array, lowest: float, highest: float, out: Array) -> None:
    """1 where a float is above its column's cut and 0 elsewhere, or `INVALID` if it is out of range."""
    if len(cuts) == 1:
        cut = cuts[0]
        for i in range(len(scores)):
            out[i] = i32(scores[i] > cut) if (scores[i] >= lowest) & (scores[i] <= highest) else INVALID
        return
    for start in range(0, len(scores), len(cuts)):
        for column in range(len(cuts)):
            score = scores[u64(start + column)]
            out[u64(start + column)] = i32(score > cuts[column]) if (score >= lowest) & (score <= highest) else INVALID
