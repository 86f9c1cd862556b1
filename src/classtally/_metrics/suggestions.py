"""Which metric an unknown name may have meant."""

from collections.abc import Sequence

# Our name, and what other libraries call it.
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


def suggestion(text: str, averages: Sequence[str], averaged: Sequence[str], others: Sequence[str]) -> str:
    """Quoted names, or "". The metrics in `averaged` take an average, and the `others` take none."""
    words = text.split("_")
    average = next((word for word in (words[0], words[-1]) if word in averages), None)
    base = "_".join(word for word in words if word != average)
    base = next((ours for ours, theirs in _ELSEWHERE.items() if base in theirs.split()), base)
    if base in averaged:
        return repr(f"{average}_{base}") if average else f"'macro_{base}' or 'binary_{base}'"
    known = [*others, *(f"{prefix}_{name}" for prefix in averages for name in averaged)]
    if base in known:
        return repr(base)
    import difflib  # here, so that no run without a mistake waits for it

    close = difflib.get_close_matches(text, known, 1)
    return repr(close[0]) if close else ""
