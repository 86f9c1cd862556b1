"""A scorer for scikit-learn's cross-validation and searches.

    cross_validate(model, X, y, scoring=scorer(["macro_f1", "recall[*]", "log_loss"]))

As everywhere in scikit-learn, higher is better: that log loss comes negated, as "test_neg_log_loss".
"""

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

import classtally as ct
from classtally._api.base import settings_of
from classtally._metrics.kinds import Area
from classtally._metrics.names import Request, direction, read_name
from classtally._metrics.registry import parse
from classtally._support.errors import ClasstallyWarning, InputError, quote_some, warn
from classtally._support.extras import require
from classtally.integrations._training import (
    Scoring,
    check_accumulator,
    check_names,
    is_bound,
    is_one_number,
    keywords_of,
    needs_slices,
)

__all__ = ["scorer"]

_routing = require("sklearn.utils.metadata_routing", "sklearn")

_SCORE_TABLES = {"bins", "losses", "ranks"}
_WITHOUT_SCORES = {"top_k": (), "bins": None, "loss": False}
_METADATA = ("sample_weight", "groups", "clusters")

_Count = Callable[[Any, Any, Any, dict[str, Any]], ct.Accumulator]  # of an estimator, X, y and the row options


def scorer(
    names: str | Sequence[str],
    acc: ct.Accumulator | None = None,
    *,
    plain_names: bool = False,
    exclude: Any = None,
    pos_label: Any = 1,
    zero_division: float = 0.0,
    min_support: float = 0,
) -> "Scorer":
    """What `scoring=` takes in `cross_validate`, `cross_val_score`, `GridSearchCV` and the like.

    Metrics of labels score `predict`. Those of scores, such as "macro_roc_auc", score `predict_proba`, whose
    columns are the estimator's `classes_`. Without it, `decision_function` serves for top-k accuracy, and for the
    curves of two classes or of several labels a row. "binary_roc_auc" and its kin prefer `decision_function`, as
    scikit-learn's scorers do. A metric for which lower is better is negated.

    Parameters
    ----------
    names
        A name that `Result.metrics` takes, which scores a float. A list of names, or one with `[*]`, scores a
        dict, in which a negated metric's name starts with "neg_".
    acc
        An accumulator whose settings to count under. The `bins="exact"`, `loss`, `top_k` and `confusion` that the names
        need are added. With a `threshold`, every metric scores `predict_proba`.
    plain_names, exclude, pos_label, zero_division, min_support
        As in `Result.metrics`.

    Examples
    --------
    >>> from sklearn.dummy import DummyClassifier
    >>> X, y = [[0]] * 4, ["cat", "cat", "cat", "dog"]
    >>> scorer(["recall[dog]", "error_rate"])(DummyClassifier().fit(X, y), X, y)
    {'recall[dog]': 0.0, 'neg_error_rate': -0.25}
    """
    return Scorer(names, acc, exclude, pos_label, zero_division, min_support=min_support, plain_names=plain_names)


class Scorer:
    """Made by `scorer`. It keeps no rows, so folds may share it."""

    def __init__(
        self,
        names: str | Sequence[str],
        acc: ct.Accumulator | None,
        exclude: Any,
        pos_label: Any,
        zero_division: float,
        **options: Any,
    ) -> None:
        requests = [read_name(name) for name in check_names(names, "names")]
        self._settings = _settings_for(requests, check_accumulator(acc))
        options |= {"exclude": exclude, "pos_label": pos_label, "zero_division": zero_division}
        self._scoring = Scoring.validated(names, ct.Accumulator(**self._settings), **options)
        self._is_one_number = is_one_number(names)
        if self._is_one_number and self._scoring.plain_names:
            warn(ClasstallyWarning("unused", "plain_names is not used: one metric scores a float, which has no name."))
        # None makes scikit-learn ask what to do with weights, as for its own scorers.
        self._routes: dict[str, Any] = {"sample_weight": None}
        if any(map(needs_slices, requests)):
            self._routes["groups"] = True
        if any(map(is_bound, requests)):
            self._routes["clusters"] = True

    def __call__(
        self, estimator: Any, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, clusters: Any = None
    ) -> float | dict[str, float]:
        sliced = [request for request in self._scoring.requests if needs_slices(request)]
        if sliced and groups is None:
            raise InputError(
                f"{sliced[0]} needs slices. Call sklearn.set_config(enable_metadata_routing=True), "
                'and pass params={"groups": keys}.'
            )
        rows = {"sample_weight": sample_weight, "groups": groups, "clusters": clusters}
        # An estimator's predictions need not be its likeliest classes, so each kind of output is counted apart.
        results: dict[_Count, ct.Result] = {}
        values: dict[str, float] = {}
        for request in self._scoring.requests:
            count = self._choose_count(request, estimator)
            if count not in results:
                results[count] = count(estimator, X, y, rows).result()
            values |= self._read(results[count], request, estimator)
        return values.popitem()[1] if self._is_one_number else values

    def _choose_count(self, request: Request, estimator: Any) -> _Count:
        name = parse(request.name)
        has_threshold = self._settings["threshold"] != 0.5
        if not has_threshold and not _SCORE_TABLES.intersection(name.metric.tables):
            return self._count_labels
        is_curve = isinstance(name.metric, Area)  # which only the order of the scores decides
        has_two_classes = self._has_classes(estimator) and len(estimator.classes_) == 2
        if hasattr(estimator, "predict_proba"):
            if is_curve and name.average == "binary" and has_two_classes and not self._declares_bins():
                return self._count_order
            return self._count_probabilities
        if hasattr(estimator, "decision_function"):
            if is_curve and (has_two_classes or self._scoring.is_multilabel):
                return self._count_order
            if "ranks" in name.metric.tables and self._has_classes(estimator) and not has_threshold:
                return self._count_decisions
        raise InputError(
            f"{self!r} needs probabilities, and this {type(estimator).__name__} has no predict_proba. "
            "Wrap it in CalibratedClassifierCV, or score its labels, as macro_f1 does."
        )

    def _read(self, result: ct.Result, request: Request, estimator: Any) -> dict[str, float]:
        options = self._scoring.options_of(request)
        if request.name == "binary_roc_auc" and options["pos_label"] == 1 and self._has_classes(estimator):
            classes = _classes_of(estimator)
            if len(classes) == 2 and 1 not in classes:
                options["pos_label"] = classes[1]  # either class gives the same area
        values = result.metrics(str(request), plain_names=self._scoring.plain_names, **options)
        if direction(request) != "lower":
            return values
        return {f"neg_{name}": -value for name, value in values.items()}

    def _count_labels(self, estimator: Any, X: Any, y: Any, rows: dict[str, Any]) -> ct.Accumulator:
        settings: dict[str, Any] = self._settings | _WITHOUT_SCORES
        names_a_class = any(request.label is not None for request in self._scoring.requests)
        if names_a_class and self._has_classes(estimator):
            # A fold without some class then still has its key, and a misspelt class is refused.
            settings["labels"] = self._labels(estimator, y)
        return ct.Accumulator(**settings).update(y, estimator.predict(X), **rows)

    def _count_probabilities(self, estimator: Any, X: Any, y: Any, rows: dict[str, Any]) -> ct.Accumulator:
        probabilities = estimator.predict_proba(X)
        settings = dict(self._settings)
        if self._scoring.is_multilabel and isinstance(probabilities, list):  # a matrix for each label
            pairs = zip(probabilities, estimator.classes_, strict=True)
            columns = [matrix[:, classes == 1].sum(axis=1) for matrix, classes in pairs]
            probabilities = np.stack(columns, axis=1)
        elif self._has_classes(estimator):
            settings["labels"] = self._labels(estimator, y)
            probabilities = _in_order(probabilities, estimator, settings["labels"], absent=0)
        return ct.Accumulator(**settings).update_proba(y, probabilities, **rows)

    def _count_order(self, estimator: Any, X: Any, y: Any, rows: dict[str, Any]) -> ct.Accumulator:
        """For curves, which only the order decides. So any score will do for a logit."""
        if self._declares_bins():
            text = f"bins is not used: its edges are probabilities, and this {type(estimator).__name__} gives none."
            warn(ClasstallyWarning("unused", text))
        if hasattr(estimator, "decision_function"):
            scores = np.asarray(estimator.decision_function(X))
        else:
            scores = np.asarray(estimator.predict_proba(X))
        if not self._scoring.is_multilabel and scores.ndim == 2:
            scores = scores[:, -1]
        settings: dict[str, Any] = self._settings | _WITHOUT_SCORES | {"bins": "exact", "threshold": 0.5}
        if not self._scoring.is_multilabel:
            settings["labels"] = self._labels(estimator, y)
            both_classes = np.stack([np.zeros(len(scores)), scores], axis=1)
            scores = _in_order(both_classes, estimator, settings["labels"], absent=-np.inf)
        return ct.Accumulator(**settings).update_logits(y, scores, **rows)

    def _count_decisions(self, estimator: Any, X: Any, y: Any, rows: dict[str, Any]) -> ct.Accumulator:
        """For top-k accuracy, which only the order within each row decides."""
        decisions = np.asarray(estimator.decision_function(X), np.float64)
        if decisions.ndim == 1:
            decisions = np.stack([-decisions, decisions], axis=1)
        labels = self._labels(estimator, y)
        settings: dict[str, Any] = self._settings | {"labels": labels, "bins": None, "loss": False}
        decisions = _in_order(decisions, estimator, labels, absent=-np.inf)
        return ct.Accumulator(**settings).update_logits(y, decisions, **rows)

    def _declares_bins(self) -> bool:
        """Whether `acc` has edges of its own choosing."""
        bins = self._settings["bins"]
        return bins is not True and bins not in (None, "exact")

    def _has_classes(self, estimator: Any) -> bool:
        return hasattr(estimator, "classes_") and not (self._scoring.is_multilabel or self._scoring.has_sentences)

    def _labels(self, estimator: Any, y: Any) -> Any:
        """The declared labels, or else the estimator's and any that its training fold lacked."""
        if self._settings["labels"] is not None:
            return self._settings["labels"]
        ignored = set(np.array(self._settings["ignore"], object).ravel().tolist())
        in_truth = set(np.ravel(y).tolist()) - ignored
        return sorted({*_classes_of(estimator), *in_truth})

    def set_score_request(self, **requests: bool | str | None) -> Self:
        """Under metadata routing, ask for `sample_weight`, `groups` or `clusters`: True, False or an alias."""
        unknown = [name for name in requests if name not in _METADATA]
        if unknown:
            raise InputError(f"The scorer takes no {unknown[0]}. Request sample_weight, groups or clusters.")
        self._routes |= requests
        return self

    def get_metadata_routing(self) -> Any:
        routing = _routing.MetadataRequest(owner=repr(self))
        for name, alias in self._routes.items():
            routing.score.add_request(param=name, alias=alias)
        return routing

    def _accept_sample_weight(self) -> bool:
        """What a search asks of each scorer in a dict."""
        return True

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_scoring": self._scoring.as_dict()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._scoring = Scoring.from_pickle(state["_scoring"])

    def __repr__(self) -> str:
        names = self._scoring.names[0] if self._is_one_number else list(self._scoring.names)
        return f"scorer({names!r})"


def _settings_for(requests: list[Request], acc: ct.Accumulator) -> dict[str, Any]:
    """The keywords of an accumulator like `acc` that also counts what these names need."""
    keywords = keywords_of(acc)
    names = [parse(request.name) for request in requests]
    tables = {table for name in names for table in name.metric.tables}
    top_k_names = [name.base for name in names if "ranks" in name.metric.tables]
    ks = {int(name.removeprefix("top").removesuffix("_accuracy")) for name in top_k_names}
    has_bounds = any(map(is_bound, requests))
    return keywords | {
        "confusion": "pairs" in tables or (has_bounds and settings_of(acc).task.has_one_label),
        "top_k": sorted(ks),
        "bins": (keywords["bins"] or "exact") if "bins" in tables else None,
        "loss": "losses" in tables,
    }


def _classes_of(estimator: Any) -> list[Any]:
    return np.asarray(estimator.classes_).tolist()


def _in_order(scores: Any, estimator: Any, labels: Any, absent: float) -> Any:
    """A column for each label. One that the estimator never met has the score `absent`."""
    scores = np.asarray(scores)
    classes = _classes_of(estimator)
    if classes == list(labels):
        return scores
    column_of = {label: column for column, label in enumerate(labels)}
    unknown = [label for label in classes if label not in column_of]
    if unknown:
        raise InputError(f"The estimator has the classes {quote_some(unknown)}, which acc doesn't declare. Add them.")
    ordered = np.full((len(scores), len(labels)), absent, scores.dtype)
    ordered[:, [column_of[label] for label in classes]] = scores
    return ordered
