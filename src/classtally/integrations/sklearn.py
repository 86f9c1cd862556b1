"""A scorer for scikit-learn's cross-validation and searches.

    cross_validate(model, X, y, scoring=scorer(["macro_f1", "recall[*]", "log_loss"]))

As everywhere in scikit-learn, higher is better: that log loss comes negated, as "test_neg_log_loss".
"""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

import classtally as ct
from classtally._api.base import settings_of
from classtally._metrics.names import Request, read_name
from classtally._metrics.registry import parse
from classtally._support.errors import InputError, quote_some
from classtally._support.extras import require
from classtally.integrations._training import (
    Scoring,
    check_accumulator,
    check_names,
    is_higher_better,
    is_one_number,
    needs_slices,
)

__all__ = ["scorer"]

_routing = require("sklearn.utils.metadata_routing", "sklearn")

_SCORE_TABLES = {"bins", "losses", "ranks"}
_FOR_LABELS = {"top_k": (), "bins": None, "loss": False}
_METADATA = ("sample_weight", "groups", "clusters")


def scorer(
    names: str | Sequence[str],
    acc: ct.Accumulator | None = None,
    *,
    exclude: Any = None,
    pos_label: Any = 1,
    zero_division: float = 0.0,
) -> "Scorer":
    """What `scoring=` takes in `cross_validate`, `cross_val_score`, `GridSearchCV` and the like.

    Metrics of labels score `predict`. Those of scores, such as "macro_roc_auc", score `predict_proba`, whose
    columns are the estimator's `classes_`. A metric for which lower is better is negated.

    Parameters
    ----------
    names
        A name that `Result.metrics` takes, which scores a float. A list of names, or one with `[*]`, scores a
        dict, in which a negated metric's name starts with "neg_".
    acc
        An accumulator whose settings to count under. The `bins`, `loss`, `top_k` and `confusion` that the names
        need are added. With a `threshold`, every metric scores `predict_proba`.
    exclude, pos_label, zero_division
        As in `Result.precision`.

    Examples
    --------
    >>> from sklearn.dummy import DummyClassifier
    >>> X, y = [[0]] * 4, ["cat", "cat", "cat", "dog"]
    >>> scorer(["recall[dog]", "error_rate"])(DummyClassifier().fit(X, y), X, y)
    {'recall[dog]': 0.0, 'neg_error_rate': -0.25}
    """
    return Scorer(names, acc, exclude, pos_label, zero_division)


class Scorer:
    """Made by `scorer`. It keeps no rows, so folds may share it."""

    def __init__(
        self, names: str | Sequence[str], acc: ct.Accumulator | None, exclude: Any, pos_label: Any, zero_division: float
    ) -> None:
        requests = [read_name(name) for name in check_names(names, "names")]
        self._settings = _settings_for(requests, check_accumulator(acc))
        self._scoring = Scoring(names, ct.Accumulator(**self._settings), exclude, pos_label, zero_division)
        self._is_one_number = is_one_number(names)
        # None makes scikit-learn ask what to do with weights, as for its own scorers.
        self._routes: dict[str, Any] = {"sample_weight": None}
        if any(map(needs_slices, requests)):
            self._routes["groups"] = True

    def __call__(
        self, estimator: Any, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, clusters: Any = None
    ) -> float | dict[str, float]:
        if groups is None and (sliced := list(filter(needs_slices, self._scoring.requests))):
            raise InputError(
                f"{sliced[0]} needs slices. Call sklearn.set_config(enable_metadata_routing=True), "
                'and pass params={"groups": keys}.'
            )
        rows = {"sample_weight": sample_weight, "groups": groups, "clusters": clusters}
        has_threshold = self._settings["threshold"] != 0.5
        results: dict[bool, ct.Result] = {}
        values: dict[str, float] = {}
        for request in self._scoring.requests:
            # An estimator's predictions need not be its likeliest classes, so the two are counted apart.
            of_scores = has_threshold or bool(_SCORE_TABLES.intersection(parse(request.name).metric.tables))
            if of_scores not in results:
                count = self._count_scores if of_scores else self._count_labels
                results[of_scores] = count(estimator, X, y, rows).result()
            found = results[of_scores].metrics(str(request), **self._scoring.options_of(request))
            is_kept = is_higher_better(request.name)
            values |= found if is_kept else {f"neg_{name}": -value for name, value in found.items()}
        return values.popitem()[1] if self._is_one_number else values

    def _count_labels(self, estimator: Any, X: Any, y: Any, rows: dict[str, Any]) -> ct.Accumulator:
        settings: dict[str, Any] = self._settings | _FOR_LABELS
        if any(request.label is not None for request in self._scoring.requests) and self._has_classes(estimator):
            # A fold without some class then still has its key, and a misspelt class is refused.
            settings["labels"] = self._labels(estimator, y)
        return ct.Accumulator(**settings).update(y, estimator.predict(X), **rows)

    def _count_scores(self, estimator: Any, X: Any, y: Any, rows: dict[str, Any]) -> ct.Accumulator:
        if not hasattr(estimator, "predict_proba"):
            raise InputError(
                f"{self!r} needs probabilities, and this {type(estimator).__name__} has no predict_proba. "
                "Wrap it in CalibratedClassifierCV, or score its labels, as macro_f1 does."
            )
        probabilities, settings = estimator.predict_proba(X), dict(self._settings)
        if self._scoring.is_multilabel and isinstance(probabilities, list):  # a matrix for each label
            pairs = zip(probabilities, estimator.classes_, strict=True)
            probabilities = np.stack([matrix[:, classes == 1].sum(1) for matrix, classes in pairs], 1)
        elif self._has_classes(estimator):
            settings["labels"] = labels = self._labels(estimator, y)
            probabilities = _in_order(np.asarray(probabilities), np.asarray(estimator.classes_).tolist(), list(labels))
        return ct.Accumulator(**settings).update_proba(y, probabilities, **rows)

    def _has_classes(self, estimator: Any) -> bool:
        return hasattr(estimator, "classes_") and not (self._scoring.is_multilabel or self._scoring.is_spans)

    def _labels(self, estimator: Any, y: Any) -> Any:
        """The declared labels, or else the estimator's and any that its training fold lacked."""
        if self._settings["labels"] is not None:
            return self._settings["labels"]
        ignored = set(np.array(self._settings["ignore"], object).ravel().tolist())
        return sorted({*np.asarray(estimator.classes_).tolist(), *(set(np.ravel(y).tolist()) - ignored)})

    def set_score_request(self, **requests: bool | str | None) -> Self:
        """Under metadata routing, ask for `sample_weight`, `groups` or `clusters`: True, False or an alias."""
        if unknown := [name for name in requests if name not in _METADATA]:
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

    def __repr__(self) -> str:
        return f"scorer({self._scoring.names[0] if self._is_one_number else list(self._scoring.names)!r})"


def _settings_for(requests: list[Request], acc: ct.Accumulator) -> dict[str, Any]:
    """The keywords of an accumulator like `acc` that also counts what these names need."""
    settings = settings_of(acc).arguments()
    labels, names = settings["labels"], settings["names"]
    labels = range(labels) if isinstance(labels, int) else labels
    parsed = [parse(request.name) for request in requests]
    tables = {table for name in parsed for table in name.metric.tables}
    ks = {int(name.base.removeprefix("top").partition("_")[0]) for name in parsed if "ranks" in name.metric.tables}
    has_bounds = settings_of(acc).task.has_one_label and any(each.statistic in ("low", "high") for each in requests)
    return {name: settings[name] for name in ("multilabel", "spans", "ignore", "threshold")} | {
        "labels": labels if names is None else dict(zip(labels, names, strict=True)),
        "confusion": "pairs" in tables or has_bounds,
        "top_k": sorted(ks),
        "bins": (settings["bins"] or True) if "bins" in tables else None,
        "loss": "losses" in tables,
        "max_bytes": settings_of(acc).max_bytes,
    }


def _in_order(probabilities: Any, classes: list[Any], labels: list[Any]) -> Any:
    """A column for each label. One that the estimator never met has the probability 0."""
    if classes == labels:
        return probabilities
    places = {label: place for place, label in enumerate(labels)}
    if unknown := [label for label in classes if label not in places]:
        raise InputError(f"The estimator has the classes {quote_some(unknown)}, which acc doesn't declare. Add them.")
    ordered = np.zeros((len(probabilities), len(labels)), probabilities.dtype)
    ordered[:, [places[label] for label in classes]] = probabilities
    return ordered
