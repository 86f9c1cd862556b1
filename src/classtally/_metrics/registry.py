"""Every metric. A row here makes it known to results, reports, gates, callbacks and intervals."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import Any, NamedTuple

from classtally._metrics import curves, formulas, ordinal, shares
from classtally._metrics.formulas import Formula, Ratio, Statistic
from classtally._metrics.tables import ResultTables
from classtally._support.errors import InputError, quote

AVERAGES = ("macro", "micro", "weighted", "binary", "samples")


@dataclass(frozen=True, eq=False, repr=False)
class Metric:
    title: str  # as it stands inside a sentence
    formula: Any
    tables: tuple[str, ...] = ("classes",)
    lowest: float = 0.0
    highest: float = 1.0
    higher_is_better: bool = True
    needs_tn: bool = False
    is_proportion: bool = False  # a share of rows, each of which is a success or not
    is_reported: bool = True  # in every summary that has its tables
    variants: "Mapping[str, Metric]" = field(default_factory=dict)  # what it is for other tasks than one label a row


@dataclass(frozen=True, eq=False, repr=False)
class PerClass(Metric):
    """A ratio of one class's counts. It takes an average."""

    formula: Formula


@dataclass(frozen=True, eq=False, repr=False)
class Area(Metric):
    """A number from one class's score histograms. It takes an average."""

    formula: Callable[[Any], Any]
    tables: tuple[str, ...] = ("bins",)


@dataclass(frozen=True, eq=False, repr=False)
class Overall(Metric):
    """A statistic of all classes' counts."""

    formula: Statistic
    is_class_mean: bool = False  # so `labels` and `exclude` apply


@dataclass(frozen=True, eq=False, repr=False)
class Share(Metric):
    """A share of whole rows, which have a table of their own."""

    formula: Callable[[ResultTables], Ratio]
    is_proportion: bool = True


@dataclass(frozen=True, eq=False, repr=False)
class Whole(Metric):
    """A number from other tables than the classes' counts. Its formula takes a label too, or None."""

    formula: Callable[[ResultTables, Any], Any]


@dataclass(frozen=True, eq=False, repr=False)
class Loss(Whole):
    """A cost of the probabilities."""

    higher_is_better: bool = False


def f_score(beta: Any) -> PerClass:
    if isinstance(beta, str) or not hasattr(beta, "__float__") or not 0 <= beta < 1e100:
        raise InputError(f"beta is {quote(beta)}. Pass a number, 0 or more: above 1 favours recall.")
    return PerClass(f"F{float(beta):g}", partial(formulas.fbeta, beta=float(beta)))


def top_k(k: int) -> Share:
    return Share(f"top-{k} accuracy", partial(shares.top_k, k=k), ("ranks",) if k > 1 else ("classes",))


_error_rate = Overall(
    "error rate", formulas.micro(formulas.miss_rate, math.nan), higher_is_better=False, is_proportion=True
)

_RATE: dict[str, Any] = {"higher_is_better": False, "is_proportion": True, "is_reported": False}

METRICS: dict[str, Metric] = {
    "accuracy": Overall(
        "accuracy",
        formulas.micro(formulas.recall, math.nan),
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
        "balanced accuracy", formulas.mean(formulas.recall, 0.0, formulas.has_support), is_class_mean=True
    ),
    "mcc": Overall("MCC", formulas.mcc, lowest=-1.0, needs_tn=True),
    "kappa": Overall("kappa", formulas.kappa, lowest=-1.0, needs_tn=True),
    "hamming_loss": replace(
        _error_rate,
        title="Hamming loss",
        variants={
            "multilabel": Overall(
                "Hamming loss",
                formulas.micro(formulas.cell_error_rate, math.nan),
                higher_is_better=False,
                needs_tn=True,
                is_class_mean=True,
            )
        },
    ),
    "precision": PerClass("precision", formulas.precision, is_proportion=True),
    "recall": PerClass("recall", formulas.recall, is_proportion=True),
    "f1": f_score(1),
    "jaccard": PerClass("Jaccard index", formulas.jaccard, is_proportion=True),
    "specificity": PerClass("specificity", formulas.specificity, needs_tn=True, is_proportion=True),
    "npv": PerClass("NPV", formulas.npv, needs_tn=True, is_proportion=True),
    "iou": PerClass("IoU", formulas.jaccard, is_proportion=True, is_reported=False),
    "dice": replace(f_score(1), title="Dice", is_reported=False),
    "fpr": PerClass("FPR", formulas.false_alarm_rate, needs_tn=True, **_RATE),
    "fnr": PerClass("FNR", formulas.miss_rate, **_RATE),
    "support": PerClass("support", formulas.class_size, highest=math.inf, is_reported=False),
    "linear_kappa": Whole("linear kappa", partial(ordinal.weighted_kappa, power=1), ("pairs",), -1, is_reported=False),
    "quadratic_kappa": Whole(
        "quadratic kappa", partial(ordinal.weighted_kappa, power=2), ("pairs",), -1, is_reported=False
    ),
    "roc_auc": Area("ROC AUC", curves.roc_auc),
    "average_precision": Area("average precision", curves.average_precision),
    "log_loss": Loss("log loss", curves.log_loss, ("losses",), highest=math.inf),
    "perplexity": Loss("perplexity", curves.perplexity, ("losses",), 1.0, math.inf, is_reported=False),
    "brier": Loss("Brier score", curves.brier, ("losses",), highest=2.0),
    "calibration_error": Loss("calibration error", curves.calibration_error, ("bins", "bin_sums")),
}
_ALIASES = {"subset_accuracy": "accuracy"}
# A ratio at its best, and the one that is held to a limit: at least that, or at most.
_AT_LIMIT = {
    "precision_at_recall": (formulas.precision, formulas.recall, True),
    "recall_at_precision": (formulas.recall, formulas.precision, True),
    "recall_at_fpr": (formulas.recall, formulas.false_alarm_rate, False),
}
_ELSEWHERE = {
    "roc_auc": "auc auroc rocauc roc",
    "average_precision": "ap auprc aupr pr_auc",
    "macro_average_precision": "map",
    "macro_iou": "miou mean_iou",
    "macro_dice": "mdice mean_dice",
    "dice": "dsc dice_score",
    "f1": "f1_score f1score fscore f_score",
    "recall": "sensitivity tpr",
    "precision": "ppv",
    "specificity": "tnr",
    "accuracy": "acc exact_match",
    "calibration_error": "ece",
    "perplexity": "ppl",
    "log_loss": "loss nll cross_entropy logloss",
    "quadratic_kappa": "qwk",
    "kappa": "cohen_kappa",
    "mcc": "matthews_corrcoef matthews_correlation",
}


def names_of(*kinds: type) -> list[str]:
    return [name for name, metric in METRICS.items() if isinstance(metric, kinds) and metric.is_reported]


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
    average, base = (first, rest) if first in AVERAGES else (None, text)
    metric = f_score(float(base[1:])) if re.fullmatch(r"f[0-9]+(\.[0-9]+)?", base) else METRICS.get(base)
    if (at := re.fullmatch(r"(\w+)_(0(?:\.[0-9]+)?|1(?:\.0+)?)", base)) and at[1] in _AT_LIMIT:
        wanted, given, is_floor = _AT_LIMIT[at[1]]
        formula = partial(curves.best_at, wanted=wanted, given=given, limit=float(at[2]), is_floor=is_floor)
        metric = Area(base.replace("_", " ").replace("fpr", "FPR"), formula)
    if metric and (average is None or isinstance(metric, PerClass if average == "samples" else PerClass | Area)):
        return Name(base, metric, average)
    averaged = [base for base, metric in METRICS.items() if isinstance(metric, PerClass | Area)]
    others = [base for base in METRICS if base not in averaged]
    close = _near(text.lower(), averaged, [*others, *(f"{a}_{b}" for a in AVERAGES for b in averaged)])
    raise InputError(
        f"No metric is named {quote(name)}.{f' Did you mean {close}?' if close else ''} Names are "
        f"{', '.join(others)}, top5_accuracy, or an average ({', '.join(AVERAGES)}), an underscore and one "
        f"of {', '.join(averaged)}, f2, recall_at_fpr_0.01 and the like."
    )


def _near(text: str, averaged: list[str], known: list[str]) -> str:
    words = text.split("_")
    average = next((word for word in (words[0], words[-1]) if word in AVERAGES), None)
    base = "_".join(word for word in words if word != average)
    base = next((ours for ours, theirs in _ELSEWHERE.items() if base in theirs.split()), base)
    if base in averaged:
        return repr(f"{average}_{base}") if average else f"'macro_{base}' or 'binary_{base}'"
    import difflib  # here, so that no run without a mistake waits for it

    close = [base] if base in known else difflib.get_close_matches(text, known, 1)
    return repr(close[0]) if close else ""
