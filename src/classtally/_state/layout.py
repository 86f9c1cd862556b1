"""Which tables a state has, and what their axes mean. Every table starts with the group axis."""

from typing import Literal, NamedTuple

from classtally._state.settings import Settings

# Fields of "totals". Rows that are not counted are recorded under the first group, which has no key.
ROWS, IGNORED, SKIPPED, WEIGHTLESS = range(4)
# Fields of "classes". Only multilabel states have the last: cells left out by `ignore` or a mask.
TP, FP, FN, UNJUDGED = range(4)
# Fields of "losses".
LOG_LOSS, SQUARED_ERROR = range(2)


class Layout(NamedTuple):
    label_axes: int
    tail: tuple[int, ...] = ()
    # "rows" are always integers and "sums" always floats; "amounts" turn to floats under weights.
    holds: Literal["rows", "amounts", "sums"] = "amounts"
    sparse: bool = False

    def shape(self, groups: int, labels: int) -> tuple[int, ...]:
        return (groups, *(labels,) * self.label_axes, *self.tail)

    def is_float(self, weighted: bool) -> bool:
        return self.holds == "sums" or (weighted and self.holds == "amounts")


def layouts(settings: Settings) -> dict[str, Layout]:
    """The tables that these settings call for, by the names they are saved under."""
    tables = {"totals": Layout(0, (4,), "rows")}
    if settings.paired:
        return tables | {"joint": Layout(3, sparse=True)}  # truth × model A × model B
    tables["classes"] = Layout(1, (4 if settings.multilabel else 3,))
    if settings.confusion:
        tables["pairs"] = Layout(2, sparse=True)  # truth × prediction
    if settings.multilabel:
        tables["samples"] = Layout(0, (2**31,) * 3, sparse=True)  # a row's own TP × FP × FN
    if settings.top_k:
        tables["ranks"] = Layout(0, (len(settings.top_k) + 1,))  # the first k that a row hits, or none
    if settings.bins is not None:
        bins = len(settings.edges)
        tables["bins"] = Layout(1, (bins, 2))  # negative, positive
        tables["bin_sums"] = Layout(1, (bins,), "sums")  # the probabilities in each bin
        tables["losses"] = Layout(0, (2,), "sums")
        if not settings.multilabel:
            tables["confidence"] = Layout(0, (bins, 2))  # by the highest probability: wrong, right
            tables["confidence_sums"] = Layout(0, (bins,), "sums")
    return tables
