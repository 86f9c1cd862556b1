"""`Result`: the public face of the metrics. The work is done in `_metrics` and `_reports`."""

import operator
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal, NamedTuple, Protocol, TypedDict, Unpack, cast, overload

import numpy as np

from classtally._api import pickling
from classtally._api.groups import Groups
from classtally._api.plotting import Plottable
from classtally._api.shown import Shown
from classtally._metrics import cases, curves, intervals, pairs, span_errors
from classtally._metrics.binning import bounding_areas
from classtally._metrics.choice import POSITIVE, Options, averaged, choose_one
from classtally._metrics.curves import Curve
from classtally._metrics.evaluate import best_threshold, check_average, evaluate, every_class, per_class
from classtally._metrics.formulas import divide
from classtally._metrics.intervals import Interval
from classtally._metrics.kinds import Area, Metric
from classtally._metrics.names import (
    EVERY_CLASS,
    Request,
    expanded,
    one_metric,
    options_used,
    plain_name,
    read_name,
    tested_metric,
    values_of,
)
from classtally._metrics.registry import METRICS, f_score
from classtally._metrics.tables import ResultTables, SeparateTables
from classtally._reports.misspellings import mask_warnings
from classtally._reports.subject import OneResult, subject_of
from classtally._reports.warnings import (
    area_warnings,
    coarse_bin_warnings,
    few_rows_warnings,
    label_warnings,
    option_warnings,
    tag_warnings,
)
from classtally._state.settings import check_flag, whole_number
from classtally._state.snapshot import snapshot_of
from classtally._state.sparse import Array
from classtally._state.state import State
from classtally._state.tables import FN, FP, SPAN_ERRORS, TP
from classtally._support.errors import ClasstallyWarning, InputError, quote, warn
from classtally._support.labels import Label
from classtally._support.public import public

Mean = Literal["macro", "micro", "weighted", "binary", "samples"]
Average = Mean | None
_PLAIN = Options()


class _AreaOptions(TypedDict, total=False):
    labels: Any
    exclude: Any
    pos_label: Any


class _ClassOptions(_AreaOptions, total=False):
    zero_division: float


@public
class TwoByTwo(NamedTuple):
    """Integers, or floats under weights."""

    tp: float
    fp: float
    fn: float
    tn: float


@public
class Confusion(NamedTuple):
    true: Label
    predicted: Label
    count: float  # type: ignore[assignment]


class _PerClassMethod(Protocol):
    """So that an editor knows a float from an array."""

    @overload
    def __call__(self, average: None, **options: Unpack[_ClassOptions]) -> Array: ...
    @overload
    def __call__(self, average: Mean, **options: Unpack[_ClassOptions]) -> float: ...


def _per_class_method(name: str, doc: str) -> _PerClassMethod:
    def method(
        self: "Result",
        average: Average,
        *,
        labels: Any = None,
        exclude: Any = None,
        pos_label: Any = POSITIVE,
        zero_division: float = 0.0,
    ) -> Array | float:
        options = Options(labels, exclude, pos_label, zero_division)
        return self._per_class(METRICS[name], average, options)

    method.__name__ = name
    method.__qualname__ = f"Result.{name}"
    method.__doc__ = doc
    return cast(_PerClassMethod, method)


@public
class Result(Plottable, Shown):
    """The metrics of the rows that an accumulator held at one moment. It never changes.

    Get one from `Accumulator.result` or `Result.from_counts`. With no rows, every metric is NaN.

    Examples
    --------
    >>> import classtally as ct
    >>> r = ct.Accumulator().update(["a", "a", "b"], ["a", "b", "b"]).result()
    >>> r.labels, r.tp.tolist(), r.recall("macro")
    (('a', 'b'), [1, 1], 0.75)
    """

    __slots__ = ("__weakref__", "_tables")
    _tables: ResultTables

    def __init__(self) -> None:
        raise TypeError("Get a Result from Accumulator.result() or Result.from_counts().")

    @staticmethod
    def from_counts(tp: Any, fp: Any, fn: Any, tn: Any = None, *, labels: Any = None) -> "Result":
        """The result for classes that were measured separately, so that their totals may differ.

        `n` is the largest class total. Metrics of whole rows, such as accuracy, are not available.

        Examples
        --------
        >>> import classtally as ct
        >>> ct.Result.from_counts(tp=[10, 20], fp=[5, 5], fn=[0, 0]).precision("micro")
        0.75
        """
        return wrap(SeparateTables(tp, fp, fn, tn, labels))

    @property
    def n(self) -> int:
        """The number of rows counted, whatever their weights."""
        return self._tables.n

    @property
    def labels(self) -> tuple[Label, ...]:
        """The classes: as declared, or else sorted, integers first. Arrays follow this order."""
        return self._tables.labels

    @property
    def tp(self) -> Array:
        """For each class, its rows that were found."""
        return _frozen(self._tables.classes[:, TP])

    @property
    def fp(self) -> Array:
        """For each class, the other rows that were taken for it."""
        return _frozen(self._tables.classes[:, FP])

    @property
    def fn(self) -> Array:
        """For each class, its rows that were missed."""
        return _frozen(self._tables.classes[:, FN])

    @property
    def tn(self) -> Array:
        """For each class, the other rows that were not taken for it."""
        return _frozen(self._tables.tn)

    @property
    def support(self) -> Array:
        """How many rows truly are of each class."""
        return _frozen(self.tp + self.fn)

    @property
    def groups(self) -> Mapping[Any, "Result"]:
        """A result for each key given as `groups`; with several columns, keys are tuples."""
        return Groups(self._tables, lambda place: wrap(ResultTables(self._tables.snapshot, [place])))

    precision = _per_class_method(
        "precision",
        """TP / (TP + FP): a float, or an array if `average` is None.

        Parameters
        ----------
        average
            "macro" is the mean over the classes seen in truth or prediction, "weighted" weighs them by
            support, and "micro" pools their counts. "binary" is the value of `pos_label`. "samples" is
            the mean over the rows of multilabel data.
        labels
            The classes to cover, seen or not, in the order wanted.
        exclude
            Classes to leave out. Their rows still count against the others.
        pos_label
            The positive class for "binary". If two classes were declared and neither is 1, it is the second by default.
        zero_division
            The value of 0/0: 0, 1 or NaN. Classes with NaN leave a mean.

        Examples
        --------
        >>> import classtally as ct
        >>> ct.Accumulator().update([0, 0, 1, 2], [1, 2, 1, 2]).result().precision("micro", exclude=[0])
        0.5
        """,
    )
    recall = _per_class_method("recall", "TP / (TP + FN). The arguments are those of `precision`.")
    f1 = _per_class_method("f1", "2 TP / (2 TP + FP + FN). The arguments are those of `precision`.")
    jaccard = _per_class_method("jaccard", "TP / (TP + FP + FN), or intersection over union. See `precision`.")
    specificity = _per_class_method("specificity", "TN / (TN + FP). The arguments are those of `precision`.")
    npv = _per_class_method("npv", "TN / (TN + FN), the negative predictive value. See `precision`.")

    @overload
    def fbeta(self, beta: float, average: None, **options: Unpack[_ClassOptions]) -> Array: ...
    @overload
    def fbeta(self, beta: float, average: Mean, **options: Unpack[_ClassOptions]) -> float: ...
    def fbeta(
        self,
        beta: float,
        average: Average,
        *,
        labels: Any = None,
        exclude: Any = None,
        pos_label: Any = POSITIVE,
        zero_division: float = 0.0,
    ) -> Array | float:
        """(1 + β²) TP / ((1 + β²) TP + β² FN + FP), so β > 1 favours recall. See `precision`."""
        options = Options(labels, exclude, pos_label, zero_division)
        return self._per_class(f_score(beta), average, options)

    def _per_class(self, metric: Metric, average: Average, options: Options) -> Any:
        tables = self._tables
        if check_average(average) is None:
            value = every_class(tables, metric, options)
        elif isinstance(metric, Area):
            value = curves.averaged(tables, metric.formula, average, options)
        else:
            value = per_class(tables, metric, average, options)
        if isinstance(metric, Area):
            _warn(coarse_bin_warnings(tables, [metric], average, options))
        used = {"pos_label"} if average == "binary" else {"labels", "exclude"}
        self._warn_about(used | {"zero_division"}, options)
        return value

    def _overall(self, name: str) -> float:
        value: float = evaluate(self._tables, name, _PLAIN)
        _warn(mask_warnings(self._tables))
        return value

    def _warn_about(self, used: set[str], options: Options) -> None:
        """`used` names the options that could change the value."""
        tables = self._tables
        if any(map(operator.is_not, options, _PLAIN)):
            _warn(option_warnings(tables, used, options))
        _warn(mask_warnings(tables))
        may_have_text_labels = tables.settings.names or isinstance(tables.snapshot.labels, tuple)
        if tables.settings.task.has_sentences or may_have_text_labels:
            _warn(tag_warnings(tables))

    def _values(self, names: Iterable[str], options: Options) -> dict[str, float]:
        tables = self._tables
        values = dict[str, float]()
        used = set[str]()
        warnings = list[ClasstallyWarning]()
        for request in map(read_name, names):
            values |= values_of(tables, request, options)
            used |= options_used(request, tables.settings.task.name, options.label is not None)
            warnings += self._request_warnings(request, options)
        _warn(dict.fromkeys(warnings))
        self._warn_about(used, options)
        return values

    def _request_warnings(self, request: Request, options: Options) -> Iterator[ClasstallyWarning]:
        tables = self._tables
        is_bound = request.statistic in ("low", "high")
        if request.label == EVERY_CLASS:
            yield from area_warnings(tables, request.name, options)
            if not is_bound:
                return
        for _, own in expanded(tables, request, options):
            yield from label_warnings(tables, own.label)
            if request.label != EVERY_CLASS:
                yield from area_warnings(tables, request.name, own)
            if is_bound:
                yield from few_rows_warnings(tables, request.name, own)

    def accuracy(self) -> float:
        """The share of rows that are right. A multilabel row is right if all its labels are."""
        return self._overall("accuracy")

    def error_rate(self) -> float:
        """The share of rows that are wrong."""
        return self._overall("error_rate")

    def balanced_accuracy(self) -> float:
        """The mean recall of the classes that have rows."""
        return self._overall("balanced_accuracy")

    def mcc(self) -> float:
        """Matthews' correlation coefficient; 0 if the truth or the prediction is constant."""
        return self._overall("mcc")

    def kappa(self, weights: Literal["linear", "quadratic"] | None = None) -> float:
        """Cohen's kappa; NaN if truth and prediction are the same constant.

        With `weights` and `confusion=True`, a mistake weighs by the distance between the grades: their places
        as declared, or else their values.
        """
        if weights not in (None, "linear", "quadratic"):
            raise InputError(f'weights is {quote(weights)}. Pass "linear", "quadratic" or None.')
        return self._overall(f"{weights}_kappa" if weights else "kappa")

    def hamming_loss(self) -> float:
        """The share of multilabel cells that are wrong. With one label a row, the error rate."""
        return self._overall("hamming_loss")

    def metric(
        self,
        name: str,
        *,
        label: Any = None,
        labels: Any = None,
        exclude: Any = None,
        pos_label: Any = POSITIVE,
        zero_division: float = 0.0,
        min_support: float = 0,
    ) -> float:
        """A metric by name, such as "accuracy", "weighted_f2", "recall[cat]" or "macro_dice.group_mean".

        A name is `NAME[label].statistic`, as docs/metrics.md lists them. `label` may name the class instead.
        A statistic over slices leaves out those with fewer than `min_support` true rows of the class.
        The other keywords are those of `precision`.

        Examples
        --------
        >>> import classtally as ct
        >>> r = ct.Accumulator().update(["a", "a", "b"], ["a", "b", "b"]).result()
        >>> r.metric("macro_precision"), r.metric("recall", label="a")
        (0.75, 0.5)
        """
        if read_name(name).label == EVERY_CLASS:
            raise InputError(f"{name} is a number for each class. Use metrics, which gives a dict.")
        options = Options(labels, exclude, pos_label, zero_division, label, min_support)
        (value,) = self._values([name], options).values()
        return value

    def metrics(
        self,
        names: str | Iterable[str],
        *,
        prefix: str = "",
        plain_names: bool = False,
        labels: Any = None,
        exclude: Any = None,
        pos_label: Any = POSITIVE,
        zero_division: float = 0.0,
        min_support: float = 0,
    ) -> dict[str, float]:
        """A flat dict to log. The names are those of `metric`, and `[*]` stands for each class.

        With `plain_names`, `f1[cat]` comes as `f1/cat`, in characters that every experiment tracker takes.

        Examples
        --------
        >>> import classtally as ct
        >>> ct.score(["a", "a", "b"], ["a", "b", "b"]).metrics(["macro_recall", "recall[*]"], prefix="val/")
        {'val/macro_recall': 0.75, 'val/recall[a]': 0.5, 'val/recall[b]': 1.0}
        """
        options = Options(labels, exclude, pos_label, zero_division, None, min_support)
        values = self._values([names] if isinstance(names, str) else names, options)
        if check_flag(plain_names, "plain_names"):
            values = {plain_name(name): value for name, value in values.items()}
        return {prefix + name: value for name, value in values.items()}

    def interval(
        self,
        name: str,
        level: float = 0.95,
        *,
        label: Any = None,
        labels: Any = None,
        exclude: Any = None,
        pos_label: Any = POSITIVE,
        zero_division: float = 0.0,
        min_support: float = 0,
        over: Literal["groups"] | None = None,
    ) -> Interval:
        """A confidence interval for a count-based `metric`, with fields `estimate`, `low` and `high`.

        Without `clusters` it assumes independent rows, and averages over classes need `confusion=True`.
        Too few rows or clusters draw a warning. With `over="groups"` each slice is one observation, as it always is
        for a `.group_mean`.

        Examples
        --------
        >>> import classtally as ct
        >>> r = ct.Accumulator.from_confusion([[45, 5], [10, 40]]).result()
        >>> [round(value, 2) for value in r.interval("macro_f1")]
        [0.85, 0.77, 0.91]
        """
        passed = Options(labels, exclude, pos_label, zero_division, label, min_support, over)
        request, options = tested_metric(self._tables, name, passed, "interval")
        if request.statistic:
            found = cases.interval_of_mean(self._tables, request.name, level, options)
        else:
            found = intervals.interval(self._tables, request.name, level, options)
            _warn(few_rows_warnings(self._tables, request.name, options))
        _warn(label_warnings(self._tables, options.label))
        _warn(area_warnings(self._tables, request.name, options))
        self._warn_about(options_used(request, self._tables.settings.task.name, label is not None), passed)
        return found

    def one_vs_rest(self, label: Any) -> TwoByTwo:
        """One class's 2×2 table, with fields `tp`, `fp`, `fn` and `tn`."""
        places = choose_one(self._tables, label, "label").places
        assert places is not None
        _warn(label_warnings(self._tables, label))
        return self._pooled(places) if places[0] >= 0 else TwoByTwo(0, 0, 0, self._tables.weight)

    def pooled(self) -> TwoByTwo:
        """The sum of the 2×2 tables of the classes that an average covers."""
        return self._pooled(averaged(self._tables, _PLAIN))

    def _pooled(self, places: Array) -> TwoByTwo:
        # Python's integers, as true negatives summed over classes can pass int64.
        return TwoByTwo(*(sum(field[places].tolist()) for field in (self.tp, self.fp, self.fn, self.tn)))

    def confusion(self, normalize: Literal["true", "pred", "predicted", "all"] | None = None) -> Array:
        """The matrix with a row for each true label and a column for each predicted one.

        It needs `confusion=True`. Predictions of the ignored label have no column. With `normalize`,
        cells are shares of their row ("true"), of their column ("pred"), or of "all".

        With `spans`, it has the types of the true entities that a predicted one overlaps.
        """
        if normalize not in (None, "true", "pred", "predicted", "all"):
            raise InputError(f'normalize is {quote(normalize)}. Pass "true", "pred", "all" or None.')
        tables = self._tables
        size = len(self._tables.classes)
        (true, pred), amounts = pairs.pairs_of(tables)
        if 8 * size * size > tables.settings.max_bytes:
            raise InputError(f"A matrix of {size:,} classes would pass max_bytes. Use top_confusions instead.")
        matrix = np.zeros((size, size), amounts.dtype)
        shown = pred < size
        matrix[true[shown], pred[shown]] = amounts[shown]
        if normalize is None:
            return matrix
        # The first two totals include the predictions of the ignored label, which the matrix lacks.
        if normalize == "all":
            return divide(matrix, np.asarray(amounts.sum()), 0.0)
        if normalize == "true":
            return divide(matrix, np.bincount(true, amounts, size)[:, None], 0.0)
        return divide(matrix, matrix.sum(axis=0), 0.0)

    def top_confusions(self, limit: int = 10) -> list[Confusion]:
        """The most frequent mistakes, with fields `true`, `predicted` and `count`. With `spans`, those of type."""
        return [Confusion(*cell) for cell in pairs.top_confusions(self._tables, whole_number(limit, "limit"))]

    def span_errors(self, label: Any = None) -> dict[str, float]:
        """How many entities had each kind of error: of all types, or of the type `label`.

        It needs `spans` and `confusion=True`. docs/spans.md explains the kinds.

        Examples
        --------
        >>> import classtally as ct
        >>> r = ct.score([["B-PER", "I-PER", "B-LOC"]], [["B-PER", "O", "B-ORG"]], spans=True, confusion=True)
        >>> r.span_errors()
        {'right': 0, 'type': 1, 'boundary': 1, 'both': 0, 'missed': 0, 'spurious': 0}
        """
        counts = span_errors.by_type(self._tables)
        if label is not None:
            places = choose_one(self._tables, label, "label").places
            assert places is not None
            _warn(label_warnings(self._tables, label))
            counts = counts[places[places >= 0]]
        return dict(zip(SPAN_ERRORS, counts.sum(axis=0).tolist(), strict=True))

    @overload
    def roc_auc(self, average: None, **options: Unpack[_AreaOptions]) -> Array: ...
    @overload
    def roc_auc(self, average: Mean, **options: Unpack[_AreaOptions]) -> float: ...
    def roc_auc(
        self, average: Average, *, labels: Any = None, exclude: Any = None, pos_label: Any = POSITIVE
    ) -> Array | float:
        """The area under each class's ROC curve against the rest. It needs `bins`; see `precision`.

        Examples
        --------
        >>> import classtally as ct
        >>> ct.Accumulator(bins=True).update_proba([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8]).result().roc_auc("binary")
        0.75
        """
        return self._per_class(METRICS["roc_auc"], average, Options(labels, exclude, pos_label))

    def roc_auc_bounds(
        self, average: Average, *, labels: Any = None, exclude: Any = None, pos_label: Any = POSITIVE
    ) -> Interval:
        """`roc_auc` as `estimate`, with the `low` and `high` that any order within the bins could give."""
        return self._bounds(curves.roc_auc, average, Options(labels, exclude, pos_label))

    def average_precision_bounds(
        self, average: Average, *, labels: Any = None, exclude: Any = None, pos_label: Any = POSITIVE
    ) -> Interval:
        """`average_precision` as `estimate`, with bounds that hold for any order within the bins."""
        return self._bounds(curves.average_precision, average, Options(labels, exclude, pos_label))

    def _bounds(self, area: Any, average: Average, options: Options) -> Interval:
        self._warn_about({"pos_label"} if average == "binary" else {"labels", "exclude"}, options)
        areas = bounding_areas(self._tables, area)
        return Interval(*(curves.averaged(self._tables, each, check_average(average), options) for each in areas))

    @overload
    def average_precision(self, average: None, **options: Unpack[_AreaOptions]) -> Array: ...
    @overload
    def average_precision(self, average: Mean, **options: Unpack[_AreaOptions]) -> float: ...
    def average_precision(
        self, average: Average, *, labels: Any = None, exclude: Any = None, pos_label: Any = POSITIVE
    ) -> Array | float:
        """The area under each class's precision-recall curve, by steps. See `roc_auc`."""
        return self._per_class(METRICS["average_precision"], average, Options(labels, exclude, pos_label))

    def curve(self, kind: Literal["roc", "pr", "reliability"], label: Any = None, *, bins: int = 10) -> Curve:
        """A curve of `label` against the rest, with fields `x`, `y`, `thresholds`, `tp`, `fp`, `fn`, `tn`.

        "roc" is recall against the false positive rate, and "pr" precision against recall, at every edge.
        "reliability" is the observed frequency against the mean probability, in `bins` equal ranges.

        `label` may be left out for the second of two classes. With more classes, reliability is then that
        of each row's highest probability.
        """
        if bins != 10 and kind in ("roc", "pr"):
            warn(
                ClasstallyWarning(
                    "unused", f"bins is not used. A {kind} curve has a point at each of the state's edges."
                )
            )
        return curves.curve(self._tables, kind, label, bins)

    def best_threshold(self, metric: str = "f1", label: Any = None) -> float:
        """The edge at which `metric` is highest for `label` against the rest. See `curve`."""
        request, options = one_metric(self._tables, metric, Options(label=label), "threshold")
        return best_threshold(self._tables, request.name, options.label)

    def calibration_error(self, label: Any = None, *, bins: int = 10) -> float:
        """The mean gap between probability and frequency along the reliability `curve`."""
        return curves.calibration_error(self._tables, label, bins)

    def log_loss(self) -> float:
        """The mean negative log-probability of the truth. It needs `loss` or `bins`, and is not binned."""
        return self._overall("log_loss")

    def brier(self) -> float:
        """The mean squared error of the probabilities. It needs `loss` or `bins`, and is not binned."""
        return self._overall("brier")

    def __repr__(self) -> str:
        return f"<Result: {self.n:,} rows, {len(self._tables.classes):,} classes>"

    def __getstate__(self) -> dict[str, Any]:
        tables = self._tables
        if tables.is_separate:
            return {"counts": pickling.separate_counts(tables)}
        if tables.groups is None:
            return {"saved": pickling.saved_bytes(tables.snapshot)}
        whole = pickling.shared_whole(tables.snapshot, lambda: wrap(ResultTables(tables.snapshot)))
        return {"whole": whole, "groups": tables.groups}

    def __setstate__(self, state: Any) -> None:
        if isinstance(state, tuple):  # the one slot of an earlier release's result
            (old,) = state[1].values()
            self._tables = pickling.from_old_tables(old)
        elif "counts" in state:
            self._tables = SeparateTables(**state["counts"])
        elif "saved" in state:
            self._tables = ResultTables(snapshot_of(pickling.saved_state(state["saved"])))
        else:
            self._tables = ResultTables(tables_of(state["whole"]).snapshot, state["groups"])


def wrap(tables: ResultTables) -> Result:
    result = object.__new__(Result)
    result._tables = tables
    return result


def result_of(state: State) -> Result:
    return wrap(ResultTables(snapshot_of(state)))


def tables_of(result: Result) -> ResultTables:
    return result._tables


@subject_of.register(Result)
def _subject(result: Result) -> OneResult:
    return OneResult(tables_of(result))


def _warn(warnings: Iterable[ClasstallyWarning]) -> None:
    for warning in warnings:
        warn(warning)


def _frozen(array: Array) -> Array:
    copied = array.copy()
    copied.flags.writeable = False
    return copied
