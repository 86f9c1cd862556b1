"""Every metric. A row here makes it known to results, reports, gates, callbacks and intervals."""

import difflib
import functools
import math
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from classtally._metrics import curves, formulas, shares
from classtally._metrics.formulas import Formula, Ratio, Statistic
from classtally._metrics.tables import ResultTables
from classtally._support.errors import InputError, quote

AVERAGES = ("macro", "micro", "weighted", "binary", "samples")


@dataclass(frozen=True)
class Metric:
    title: str  # as it stands inside a sentence
    formula: Any
    tables: tuple[str, ...] = ("classes",)
    lowest: float = 0.0
    highest: float = 1.0
    higher_is_better: bool = True
    needs_tn: bool = False
    is_proportion: bool = False  # a share of rows, each of which is a success or not
    multilabel: "Metric | None" = None  # what it is when rows have any number of labels


@dataclass(frozen=True)
class PerClass(Metric):
    """A ratio of one class's counts. It takes an average."""

    formula: Formula


@dataclass(frozen=True)
class Area(Metric):
    """A number from one class's score histograms. It takes an average."""

    formula: Callable[[Any], Any]
    tables: tuple[str, ...] = ("bins",)


@dataclass(frozen=True)
class Overall(Metric):
    """A statistic of all classes' counts."""

    formula: Statistic
    is_class_mean: bool = False  # so `labels` and `exclude` apply


@dataclass(frozen=True)
class Share(Metric):
    """A share of whole rows, which have a table of their own."""

    formula: Callable[[ResultTables], Ratio]
    is_proportion: bool = True


@dataclass(frozen=True)
class Loss(Metric):
    """A cost of the probabilities. Its formula takes a label too, or None."""

    formula: Callable[[ResultTables, Any], Any]
    higher_is_better: bool = False


def f_score(beta: Any) -> PerClass:
    if isinstance(beta, str) or not hasattr(beta, "__float__") or not 0 <= beta < 1e100:
        raise InputError(f"beta is {quote(beta)}. Pass a number, 0 or more: above 1 favours recall.")
    return PerClass(f"F{float(beta):g}", functools.partial(formulas.fbeta, beta=float(beta)))


def top_k(k: int) -> Share:
    return Share(f"top-{k} accuracy", functools.partial(shares.top_k, k=k), ("ranks",) if k > 1 else ("classes",))


_error_rate = Overall(
    "error rate", formulas.micro(formulas.miss_rate, math.nan), higher_is_better=False, is_proportion=True
)

METRICS: dict[str, Metric] = {
    "accuracy": Overall(
        "accuracy",
        formulas.micro(formulas.recall, math.nan),
        is_proportion=True,
        multilabel=Share("subset accuracy", shares.exact_rows, ("samples",)),
    ),
    "error_rate": replace(
        _error_rate, multilabel=Share("error rate", shares.inexact_rows, ("samples",), higher_is_better=False)
    ),
    "balanced_accuracy": Overall(
        "balanced accuracy", formulas.mean(formulas.recall, 0.0, formulas.has_support), is_class_mean=True
    ),
    "mcc": Overall("MCC", formulas.mcc, lowest=-1.0, needs_tn=True),
    "kappa": Overall("kappa", formulas.kappa, lowest=-1.0, needs_tn=True),
    "hamming_loss": replace(
        _error_rate,
        title="Hamming loss",
        multilabel=Overall(
            "Hamming loss",
            formulas.micro(formulas.cell_error_rate, math.nan),
            higher_is_better=False,
            needs_tn=True,
            is_class_mean=True,
        ),
    ),
    "precision": PerClass("precision", formulas.precision, is_proportion=True),
    "recall": PerClass("recall", formulas.recall, is_proportion=True),
    "f1": f_score(1),
    "jaccard": PerClass("Jaccard index", formulas.jaccard, is_proportion=True),
    "specificity": PerClass("specificity", formulas.specificity, needs_tn=True, is_proportion=True),
    "npv": PerClass("NPV", formulas.npv, needs_tn=True, is_proportion=True),
    "roc_auc": Area("ROC AUC", curves.roc_auc),
    "average_precision": Area("average precision", curves.average_precision),
    "log_loss": Loss("log loss", curves.log_loss, ("losses",), highest=math.inf),
    "brier": Loss("Brier score", curves.brier, ("losses",), highest=2.0),
    "calibration_error": Loss("calibration error", curves.calibration_error, ("bins", "bin_sums")),
}
_ALIASES = {"subset_accuracy": "accuracy"}


def names_of(*kinds: type) -> list[str]:
    return [name for name, metric in METRICS.items() if isinstance(metric, kinds)]


class Name(NamedTuple):
    """A metric's name, taken apart."""

    base: str
    metric: Metric
    average: str | None = None

    @property
    def takes_average(self) -> bool:
        return isinstance(self.metric, PerClass | Area)

    @property
    def title(self) -> str:
        return " ".join(filter(None, [self.average, self.metric.title]))

    def for_task(self, has_one_label: bool) -> "Name":
        return self if has_one_label or self.metric.multilabel is None else Name(self.base, self.metric.multilabel)


@functools.lru_cache(maxsize=256)
def parse(name: str) -> Name:
    """Names are `accuracy`, `top5_accuracy`, `macro_f1`, `weighted_f0.5`, or `recall` for one class."""
    text = _ALIASES.get(name, str(name))
    if top := re.fullmatch(r"top([1-9][0-9]*)_accuracy", text):
        return Name(text, top_k(int(top[1])))
    first, _, rest = text.partition("_")
    average, base = (first, rest) if first in AVERAGES else (None, text)
    metric = f_score(float(base[1:])) if re.fullmatch(r"f[0-9]+(\.[0-9]+)?", base) else METRICS.get(base)
    if metric and (average is None or isinstance(metric, PerClass if average == "samples" else PerClass | Area)):
        return Name(base, metric, average)
    known = [*names_of(Overall, Loss), *(f"{a}_{b}" for a in AVERAGES for b in names_of(PerClass, Area))]
    swapped = "_".join(reversed(text.rsplit("_", 1)))
    close = [swapped] if swapped in known else difflib.get_close_matches(text.lower(), known, 1)
    raise InputError(
        f"No metric is named {quote(name)}.{f' Did you mean {close[0]!r}?' if close else ''} Names are "
        f"{', '.join(names_of(Overall))}, top5_accuracy, or an average ({', '.join(AVERAGES)}), an underscore and one "
        f"of {', '.join(names_of(PerClass))}, f2 and the like."
    )
