"""What each metric should be, worked out without classtally. A new row of the registry needs an entry here."""

from functools import partial

import numpy as np
from sklearn import metrics as sk

# From one class's counts to a numerator and a denominator.
RATIOS = {
    "precision": lambda tp, fp, fn, tn: (tp, tp + fp),
    "recall": lambda tp, fp, fn, tn: (tp, tp + fn),
    "f1": lambda tp, fp, fn, tn: (2 * tp, 2 * tp + fp + fn),
    "f3": lambda tp, fp, fn, tn: (10 * tp, 10 * tp + fp + 9 * fn),
    "jaccard": lambda tp, fp, fn, tn: (tp, tp + fp + fn),
    "specificity": lambda tp, fp, fn, tn: (tn, tn + fp),
    "npv": lambda tp, fp, fn, tn: (tn, tn + fn),
    "iou": lambda tp, fp, fn, tn: (tp, tp + fp + fn),
    "dice": lambda tp, fp, fn, tn: (2 * tp, 2 * tp + fp + fn),
    "fpr": lambda tp, fp, fn, tn: (fp, fp + tn),
    "fnr": lambda tp, fp, fn, tn: (fn, tp + fn),
    "selection_rate": lambda tp, fp, fn, tn: (tp + fp, tp + fp + fn + tn),
    "support": lambda tp, fp, fn, tn: (tp + fn, 1),
}

# From the true labels and the predicted ones.
OF_LABELS = {
    "accuracy": sk.accuracy_score,
    "error_rate": sk.zero_one_loss,
    "balanced_accuracy": sk.balanced_accuracy_score,
    "mcc": sk.matthews_corrcoef,
    "kappa": sk.cohen_kappa_score,
    "hamming_loss": sk.hamming_loss,
    "linear_kappa": partial(sk.cohen_kappa_score, weights="linear"),
    "quadratic_kappa": partial(sk.cohen_kappa_score, weights="quadratic"),
}


def _recall_at_fpr(is_true, scores, limit):
    fpr, recall, _ = sk.roc_curve(is_true, scores, drop_intermediate=False)
    return recall[fpr <= limit].max()


# From whether each row is of one class, and its score for that class.
AREAS = {
    "roc_auc": sk.roc_auc_score,
    "average_precision": sk.average_precision_score,
    "recall_at_fpr_0.2": partial(_recall_at_fpr, limit=0.2),
}


def _calibration_error(true, probabilities):
    confidence = probabilities.max(axis=1)
    gaps = confidence - (probabilities.argmax(axis=1) == true)
    return np.abs(np.bincount(np.ceil(10 * confidence).astype(int), gaps)).sum() / len(true)


def _top_2(true, probabilities):
    best = np.argsort(-probabilities, axis=1, kind="stable")[:, :2]  # ties go to the lowest index
    return (best == true[:, None]).any(axis=1).mean()


# From the true labels, and a probability for each class.
OF_PROBABILITIES = {
    "log_loss": sk.log_loss,
    "perplexity": lambda true, probabilities: np.exp(sk.log_loss(true, probabilities)),
    "brier": sk.brier_score_loss,
    "calibration_error": _calibration_error,
    "top2_accuracy": _top_2,
}
