"""Every metric's name. A row here makes it known to results, reports, gates, callbacks and intervals."""

import difflib
import functools
import math
import re
from typing import Any, Literal, NamedTuple

from classtally._errors import InputError
from classtally._labels import quote
from classtally._metrics import formulas
from classtally._metrics.formulas import Formula, Statistic


class PerClass(NamedTuple):
    formula: Formula
    needs_tn: bool = False
    is_proportion: bool = True  # a share of rows, each of which is a success or not


class Overall(NamedTuple):
    statistic: Statistic
    needs_tn: bool = False
    is_proportion: bool = False
    lowest: float = 0.0
    is_class_mean: bool = False  # so `labels` and `exclude` apply


def f_score(beta: Any) -> PerClass:
    if isinstance(beta, str) or not hasattr(beta, "__float__") or not 0 <= beta < 1e100:
        raise InputError(f"beta is {quote(beta)}. Pass a number, 0 or more: above 1 favours recall.")
    return PerClass(functools.partial(formulas.fbeta, beta=float(beta)), is_proportion=False)


PER_CLASS = {
    "precision": PerClass(formulas.precision),
    "recall": PerClass(formulas.recall),
    "f1": f_score(1),
    "jaccard": PerClass(formulas.jaccard),
    "specificity": PerClass(formulas.specificity, needs_tn=True),
    "npv": PerClass(formulas.npv, needs_tn=True),
}
_error_rate = Overall(formulas.micro(formulas.miss_rate, math.nan), is_proportion=True)
OVERALL = {
    "accuracy": Overall(formulas.micro(formulas.recall, math.nan), is_proportion=True),
    "error_rate": _error_rate,
    "balanced_accuracy": Overall(formulas.mean(formulas.recall, 0.0, formulas.has_support), is_class_mean=True),
    "mcc": Overall(formulas.mcc, needs_tn=True, lowest=-1.0),
    "kappa": Overall(formulas.kappa, needs_tn=True, lowest=-1.0),
    "hamming_loss": _error_rate,
}
PER_CURVE = ("roc_auc", "average_precision")
FROM_SCORES = ("log_loss", "brier", "calibration_error")
AVERAGES = ("macro", "micro", "weighted", "binary", "samples")


class Name(NamedTuple):
    """A metric's name, taken apart."""

    family: Literal["per_class", "overall", "top_k", "per_curve", "from_scores"]
    base: str
    average: str | None = None

    @property
    def per_class(self) -> PerClass:
        return PER_CLASS.get(self.base) or f_score(float(self.base[1:]))


@functools.lru_cache(maxsize=256)
def parse(name: str) -> Name:
    """Names are `accuracy`, `top5_accuracy`, `macro_f1`, `weighted_f0.5`, or `recall` for one class."""
    text = "accuracy" if name == "subset_accuracy" else str(name)
    if text in OVERALL:
        return Name("overall", text)
    if text in FROM_SCORES:
        return Name("from_scores", text)
    if top := re.fullmatch(r"top([1-9][0-9]*)_accuracy", text):
        return Name("top_k", top[1])
    first, _, rest = text.partition("_")
    average, base = (first, rest) if first in AVERAGES else (None, text)
    if base in PER_CLASS or re.fullmatch(r"f[0-9]+(\.[0-9]+)?", base):
        return Name("per_class", base, average)
    if base in PER_CURVE and average != "samples":
        return Name("per_curve", base, average)
    known = [*OVERALL, *FROM_SCORES, *(f"{a}_{b}" for a in AVERAGES for b in (*PER_CLASS, *PER_CURVE))]
    swapped = "_".join(reversed(text.rsplit("_", 1)))
    close = [swapped] if swapped in known else difflib.get_close_matches(text.lower(), known, 1)
    raise InputError(
        f"No metric is named {quote(name)}.{f' Did you mean {close[0]!r}?' if close else ''} Names are "
        f"{', '.join(OVERALL)}, top5_accuracy, or an average ({', '.join(AVERAGES)}), an underscore and one of "
        f"{', '.join(PER_CLASS)}, f2 and the like."
    )
