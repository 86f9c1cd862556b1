"""Counting a row at a time in plain Python: what every mix of options must give."""

import bisect
import math
from collections import Counter, defaultdict

import numpy as np

from classtally._state import container

EPSILON = 2.0**-52


def tables_of(state):
    """{table: {cell: amount}} of the saved form, with groups and labels in place of their slots."""
    header, arrays = container.unpack(state.to_bytes(), "")
    settings, entry, found = header["settings"], header["states"][-1], defaultdict(dict)
    labels = entry["labels"]
    if labels is None:
        labels = list(range(settings["labels"])) if isinstance(settings["labels"], int) else settings["labels"]
        if settings["ignore"] is not None and not settings["multilabel"]:
            labels = [*(label for label in labels if label != settings["ignore"]), settings["ignore"]]
    label_axes = {"classes": 1, "bins": 1, "bin_sums": 1, "pairs": 2, "joint": 3}
    for path, values in arrays.items():
        number, name = path.split("/")
        if name.endswith(".cells") or int(number) != len(header["states"]) - 1:
            continue
        cells = arrays[f"{path}.cells"].T if f"{path}.cells" in arrays else np.argwhere(values)
        for (group, *cell), amount in zip(cells.tolist(), values[values != 0].tolist(), strict=True):
            axes = label_axes.get(name, 0)
            found[name][tuple(entry["groups"][group]), *(labels[slot] for slot in cell[:axes]), *cell[axes:]] = amount
    return found


def softmax(logits):
    powers = [1.0 if logit == max(logits) else math.exp(logit - max(logits)) for logit in logits]
    return [power / sum(powers) for power in powers]


def sigmoid(logit):
    return 1 / (1 + math.exp(-logit))


def surprise(chance):
    return -math.log(min(max(chance, EPSILON), 1 - EPSILON))


def logit_loss(logits, true):
    logits = [0, *logits] if len(logits) == 1 else logits
    gap = 0 if logits[true] == max(logits) else max(logits) - logits[true]
    return surprise(0) if gap > 1e39 else gap + surprise(max(softmax(logits)))


class Reference:
    """A row is a truth, what was predicted, and its mask, weight, count and group."""

    def __init__(self, columns, *, ignore=None, confusion=False, top_k=(), bins=None, threshold=0.5):
        self.columns, self.ignore, self.confusion, self.top_k, self.threshold = (
            columns,
            ignore,
            confusion,
            top_k,
            threshold,
        )
        self.edges = None if bins is None else [edge / bins for edge in range(bins + 1)]
        self._tables = defaultdict(Counter)

    def tables(self):
        tables = {
            name: {cell: amount for cell, amount in table.items() if amount} for name, table in self._tables.items()
        }
        return {name: table for name, table in tables.items() if table}

    def begin(self, is_ignored, mask=1, sample_weight=1, counts=1, groups=None):
        """Whether the row counts."""
        self.group, self.amount = () if groups is None else (groups,), sample_weight * counts
        if mask and self.amount:
            self._tables["totals"][((), 1) if is_ignored else (self.group, 0)] += counts
        elif mask:
            self._tables["totals"][(), 3] += counts
        return bool(mask and self.amount and not is_ignored)

    def add(self, name, *cell, factor=1):
        self._tables[name][self.group, *cell] += self.amount * factor

    def labels(self, true, pred):
        self.add("classes", true, 0 if true == pred else 2)
        self.add("classes", pred, 1, factor=true != pred)
        self.add("pairs", true, pred, factor=self.confusion)

    def is_positive(self, score, is_logits):
        return score > (math.log(self.threshold / (1 - self.threshold)) if is_logits else self.threshold)

    def scores(self, true, scores, is_logits):
        if len(scores) == 1:
            chance = sigmoid(scores[0]) if is_logits else scores[0]
            chances, order = [1 - chance, chance], [1, 0] if self.is_positive(scores[0], is_logits) else [0, 1]
        else:
            chances = softmax(scores) if is_logits else scores
            order = sorted(range(len(scores)), key=lambda column: -scores[column])
            if len(scores) == 2 and self.threshold != 0.5:
                order = [1, 0] if chances[1] > self.threshold else [0, 1]
        own = self.columns.index(true)
        self.labels(true, self.columns[order[0]])
        if self.top_k:
            self.add("ranks", sum(order.index(own) >= k for k in self.top_k))
        if self.edges:
            for column, chance in enumerate(chances):
                self.binned(("bins", "bin_sums"), (self.columns[column],), chance, column == own)
                self.add("losses", 1, factor=(chance - (column == own)) ** 2)
            self.add("losses", 0, factor=logit_loss(scores, own) if is_logits else surprise(chances[own]))
            if len(chances) > 2:
                self.binned(("confidence", "confidence_sums"), (), max(chances), order[0] == own)

    def cells(self, truth, said, is_logits):
        fields = Counter()
        for label, true, value in zip(self.columns, truth, said, strict=True):
            is_said = value == 1 if is_logits is None else self.is_positive(value, is_logits)
            field = 3 if true == self.ignore else {(1, True): 0, (0, True): 1, (1, False): 2}.get((true, is_said))
            fields[field] += 1
            if field is not None:
                self.add("classes", label, field)
            if self.edges and field != 3:
                chance = sigmoid(value) if is_logits else value
                self.binned(("bins", "bin_sums"), (label,), chance, true == 1)
                loss = logit_loss([value], int(true)) if is_logits else surprise(chance if true else 1 - chance)
                self.add("losses", 0, factor=loss)
                self.add("losses", 1, factor=(chance - true) ** 2)
        self.add("samples", fields[0], fields[1], fields[2])

    def binned(self, names, label, chance, is_true):
        place = bisect.bisect_left(self.edges, chance)
        self.add(names[0], *label, place, int(is_true))
        self.add(names[1], *label, place, factor=chance)
