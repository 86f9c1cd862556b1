"""Every metric, one row each, and finding one by its name.

Averages, statistics over slices, intervals, gates and what reports show all follow from the row. `kinds.py` explains
its fields.
"""

import math
import re
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, NamedTuple

from classtally._metrics import curves, formulas, ordinal, shares
from classtally._metrics.kinds import Area, FScore, Loss, Metric, Overall, PerClass, Reported, Share, Whole
from classtally._support.errors import InputError, quote

AVERAGES = ("macro", "micro", "weighted", "binary", "samples")

_NO_INTERVAL = Reported.IN_DATA | Reported.IN_TABLES
_NO_CHANGES = Reported.IN_DATA | Reported.IN_TABLES | Reported.WITH_INTERVAL


def f_score(beta: Any) -> FScore:
    if isinstance(beta, str) or not hasattr(beta, "__float__") or not 0 <= beta < 1e100:
        raise InputError(f"beta is {quote(beta)}. Pass a number, 0 or more: above 1 favours recall.")
    return FScore(f"F{float(beta):g}", partial(formulas.fbeta, beta=float(beta)))


def top_k(k: int) -> Share:
    return Share(f"top-{k} accuracy", partial(shares.top_k, k=k), ("ranks",) if k > 1 else ("classes",))


_error_rate = Overall(
    "error rate",
    formulas.ratio_of_sums(formulas.miss_rate, math.nan),
    higher_is_better=False,
    is_proportion=True,
    reported=_NO_INTERVAL,
)

# Reports keep this order.
METRICS: dict[str, Metric] = {
    "accuracy": Overall(
        "accuracy",
        formulas.ratio_of_sums(formulas.recall, math.nan),
        is_proportion=True,
        variants={
            "multilabel": Share("subset accuracy", shares.exact_rows, ("samples",)),
            "spans": Share("token accuracy", partial(shares.matching_tokens, is_right=True), ("matches",)),
        },
    ),
    "error_rate": replace(
        _error_rate,
        variants={
            "multilabel": Share("error rate", shares.inexact_rows, ("samples",), higher_is_better=False),
            "spans": Share(
                "token error rate",
                partial(shares.matching_tokens, is_right=False),
                ("matches",),
                higher_is_better=False,
            ),
        },
    ),
    "balanced_accuracy": Overall(
        "balanced accuracy",
        formulas.mean(formulas.recall, 0.0, formulas.has_support),
        is_class_mean=True,
        reported=_NO_CHANGES,
    ),
    "mcc": Overall("MCC", formulas.mcc, lowest=-1.0, needs_tn=True),
    "kappa": Overall("kappa", formulas.kappa, lowest=-1.0, needs_tn=True, reported=_NO_CHANGES),
    "hamming_loss": replace(
        _error_rate,
        title="Hamming loss",
        variants={
            "multilabel": Overall(
                "Hamming loss",
                formulas.ratio_of_sums(formulas.cell_error_rate, math.nan),
                higher_is_better=False,
                needs_tn=True,
                is_class_mean=True,
            )
        },
    ),
    "precision": PerClass("precision", formulas.precision, is_proportion=True),
    "recall": PerClass("recall", formulas.recall, is_proportion=True),
    "f1": f_score(1),
    "jaccard": PerClass("Jaccard index", formulas.jaccard, is_proportion=True, reported=Reported.IN_DATA),
    "specificity": PerClass(
        "specificity", formulas.specificity, needs_tn=True, is_proportion=True, reported=Reported.IN_DATA
    ),
    "npv": PerClass("NPV", formulas.npv, needs_tn=True, is_proportion=True, reported=Reported.IN_DATA),
    "iou": PerClass("IoU", formulas.jaccard, is_proportion=True, reported=Reported.NOWHERE),
    "dice": replace(f_score(1), title="Dice", reported=Reported.NOWHERE),
    "fpr": PerClass(
        "false positive rate",
        formulas.false_alarm_rate,
        higher_is_better=False,
        needs_tn=True,
        is_proportion=True,
        reported=Reported.NOWHERE,
    ),
    "fnr": PerClass(
        "false negative rate", formulas.miss_rate, higher_is_better=False, is_proportion=True, reported=Reported.NOWHERE
    ),
    "selection_rate": PerClass(
        "selection rate",
        formulas.selection_rate,
        is_quality=False,
        needs_tn=True,
        is_proportion=True,
        reported=Reported.NOWHERE,
    ),
    "support": PerClass("support", formulas.class_size, highest=math.inf, is_quality=False, reported=Reported.NOWHERE),
    "linear_kappa": Whole(
        "linear kappa", partial(ordinal.weighted_kappa, power=1), ("pairs",), lowest=-1, reported=Reported.NOWHERE
    ),
    "quadratic_kappa": Whole(
        "quadratic kappa", partial(ordinal.weighted_kappa, power=2), ("pairs",), lowest=-1, reported=Reported.NOWHERE
    ),
    "roc_auc": Area("ROC AUC", curves.roc_auc),
    "average_precision": Area("average precision", curves.average_precision),
    "log_loss": Loss("log loss", curves.log_loss, ("losses",), highest=math.inf),
    "perplexity": Loss(
        "perplexity",
        curves.perplexity,
        ("losses",),
        lowest=1.0,
        highest=math.inf,
        reported=_NO_INTERVAL,
        reported_with="loss",
    ),
    "brier": Loss("Brier score", curves.brier, ("losses",), highest=2.0, reported=_NO_CHANGES),
    "calibration_error": Loss(
        "calibration error", curves.calibration_error, ("bins", "bin_sums"), takes_label=True, reported=_NO_INTERVAL
    ),
}
_ALIASES = {"subset_accuracy": "accuracy"}
# The ratio to make highest, the one that is held to a limit, and whether that limit is a floor.
_OPERATING_POINTS = {
    "precision_at_recall": (formulas.precision, formulas.recall, True),
    "recall_at_precision": (formulas.recall, formulas.precision, True),
    "recall_at_fpr": (formulas.recall, formulas.false_alarm_rate, False),
}


def names_of(*kinds: type[Metric], reported: Reported = Reported.IN_DATA) -> list[str]:
    """The metrics of these kinds whose rows say that they are reported there."""
    return [name for name, metric in METRICS.items() if isinstance(metric, kinds) and reported in metric.reported]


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

    def for_task(self, task: str) -> "Name":
        return Name(self.base, self.metric.variants[task]) if task in self.metric.variants else self


@lru_cache(maxsize=256)
def parse(name: str) -> Name:
    """Names are `accuracy`, `top5_accuracy`, `macro_f1`, `weighted_f0.5`, or `recall` for one class."""
    text = _ALIASES.get(name, str(name))
    if top := re.fullmatch(r"top([1-9][0-9]*)_accuracy", text):
        return Name(text, top_k(int(top[1])))
    first, _, rest = text.partition("_")
    average = first if first in AVERAGES else None
    base = rest if average else text
    metric = _find(base)
    if metric is None or not _has_average(metric, average):
        raise _unknown_name(name, text)
    return Name(base, metric, average)


def _find(base: str) -> Metric | None:
    """A row, or a metric whose name holds a number."""
    if re.fullmatch(r"f[0-9]+(\.[0-9]+)?", base):
        return f_score(float(base[1:]))
    point = re.fullmatch(r"(\w+)_(0(?:\.[0-9]+)?|1(?:\.0+)?)", base)
    if point and point[1] in _OPERATING_POINTS:
        wanted, limited, is_floor = _OPERATING_POINTS[point[1]]
        formula = partial(curves.best_at, wanted=wanted, limited=limited, limit=float(point[2]), is_floor=is_floor)
        return Area(base.replace("_", " ").replace("fpr", "FPR"), formula)
    return METRICS.get(base)


def _has_average(metric: Metric, average: str | None) -> bool:
    if average == "samples":
        return isinstance(metric, PerClass)
    return average is None or isinstance(metric, PerClass | Area)


def _unknown_name(name: str, text: str) -> InputError:
    from classtally._metrics.suggestions import suggestion

    averaged = [base for base, metric in METRICS.items() if isinstance(metric, PerClass | Area)]
    others = [base for base in METRICS if base not in averaged]
    close = suggestion(text.lower(), AVERAGES, averaged, others)
    question = f" Did you mean {close}?" if close else ""
    return InputError(
        f"No metric is named {quote(name)}.{question} Names are "
        f"{', '.join(others)}, top5_accuracy, or an average ({', '.join(AVERAGES)}), an underscore and one "
        f"of {', '.join(averaged)}, f2, recall_at_fpr_0.01 and the like."
    )
