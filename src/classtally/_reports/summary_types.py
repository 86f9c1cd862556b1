"""The shape of a summary: what `to_dict` returns, JSON holds, and every report is made from.

A number that is undefined or infinite is None. The modules that every command loads import these types only for
the type checker, since making them takes a share of the start-up time.
"""

from typing import Any, Generic, Literal, NotRequired, TypedDict, TypeVar

from classtally._support.labels import Label

TaskName = Literal["single-label", "multilabel", "spans", "separate"]
Key = dict[str, Any]  # a slice's value in each column
# "label", the counts, a key for each per-class metric whose row asks for it, and with intervals "f1_low" and "f1_high".
ClassEntry = dict[str, Any]
SliceT = TypeVar("SliceT")


class Bounds(TypedDict):
    low: float | None
    high: float | None


class SliceValue(TypedDict):
    key: Key
    value: float | None


class Extremes(TypedDict):
    lowest: SliceValue
    highest: SliceValue


class GateOutcome(TypedDict):
    gate: str
    value: float | None
    holds: bool
    reason: str
    slice: NotRequired[Key]  # the one in which it fails
    scope: NotRequired[str]  # " in every slice"
    model: NotRequired[str]  # of three or more
    extremes: NotRequired[Extremes]  # for a statistic over slices


class AnswerEntry(TypedDict):
    answer: str
    rows: int


class Source(TypedDict):
    """How the rows were read."""

    columns: dict[str, str | list[str]]  # by role
    options: dict[str, Any]
    clustered: bool
    answered: float | None
    absent: int  # rows that had no truth, and were counted under the label for that
    outside: list[AnswerEntry]  # the commonest answers that were no label
    files_filtered: int


class ByColumn(TypedDict, Generic[SliceT]):
    column: str
    count: int
    groups: list[SliceT]


class Slices(TypedDict, Generic[SliceT]):
    """The counts are of all slices, of which the lists may hold only some."""

    groups_by: list[ByColumn[SliceT]]  # if there are several columns
    group_count: int
    groups: list[SliceT]  # by all columns at once


class CoverageEntry(TypedDict):
    key: Key
    n: int  # the rows counted
    unlabelled: int
    unanswered: int


class ColumnCoverage(TypedDict):
    column: str
    coverage: list[CoverageEntry]


class Covered(TypedDict):
    coverage: list[CoverageEntry] | None  # with the slices that have no counted row; None if it is unknown
    coverage_by: list[ColumnCoverage]  # if there are several columns


class _Remarks(Covered):
    leading: list[str]  # the metrics that lead the report; empty if they are the usual ones
    source: Source
    gates: list[GateOutcome]  # the failed ones first
    warnings: list[str]


class Scores(TypedDict):
    """What a result and each of its slices have alike."""

    n: int
    classes_averaged: int
    metrics: dict[str, float | None]
    intervals: dict[str, Bounds]
    classes: list[ClassEntry]
    lacks_class: list[str]  # the leading metrics that are 0/0, since their class has no rows


class ResultSlice(Scores):
    key: Key


class DisplayName(TypedDict):
    label: Label
    name: str


class ConfusionEntry(TypedDict):
    true: Label
    predicted: Label | None
    count: float


class TypeErrors(TypedDict):
    label: Label
    errors: dict[str, float]


class SpanErrors(TypedDict):
    """Entities by their kind of error."""

    all: dict[str, float]
    types: list[TypeErrors]


class Positive(TypedDict):
    label: Label
    threshold: float | None  # if scores made the predictions


class ResultSummary(Scores, Slices[ResultSlice], _Remarks):
    task: TaskName
    total_weight: float | None
    dropped: dict[str, int]  # by reason
    excluded: list[Label]
    majority_baseline: float | None
    interval_level: float | None
    names: list[DisplayName]
    top_confusions: list[ConfusionEntry]
    span_errors: SpanErrors | None
    own_names: list[DisplayName]  # what the log calls the classes that scores know as 0 and 1
    positive: Positive | None  # of two classes
    extremes: dict[str, Extremes]  # for each leading statistic over slices


class DifferenceEntry(Bounds):
    a: float | None
    b: float | None
    estimate: float | None
    p_value: float | None


class ClassChange(TypedDict):
    label: Label
    support: float
    f1_a: float | None
    f1_b: float | None
    change: float | None


class McNemarEntry(TypedDict):
    only_a: int | None  # None where the rows aren't independent
    only_b: int | None
    p_value: float | None


class Tests(TypedDict):
    """What a comparison and each of its slices have alike."""

    n: int
    differences: dict[str, DifferenceEntry]
    mcnemar: McNemarEntry


class ComparisonSlice(Tests):
    key: Key
    lacks_class: list[str]


class _Pair(_Remarks):
    verdict: str
    interval_level: float
    classes: list[ClassChange]  # the worst change first
    a: ResultSummary
    b: ResultSummary


class ComparisonSummary(Tests, Slices[ComparisonSlice], _Pair):
    task: Literal["comparison"]
    answered: list[float | None]  # each model's own share


class ModelEntry(TypedDict):
    name: str
    answered: float | None
    rank: int  # by the first leading metric, from 1. Ties share one.
    metrics: dict[str, float | None]
    differences: dict[str, DifferenceEntry]  # from the first model, which has none; p-values are corrected
    classes: list[ClassChange]  # likewise
    span_errors: SpanErrors | None


class RankingSlice(TypedDict):
    key: Key
    n: int
    metrics: dict[str, list[float | None]]  # a value for each model


class RankingSummary(Slices[RankingSlice], _Remarks):
    task: Literal["ranking"]
    n: int
    verdict: str
    interval_level: float
    models: list[ModelEntry]  # in the order given
    a: ResultSummary  # of the first


class SliceEffect(TypedDict):
    """A slice's own values of a metric, and its part in that metric's change, if the parts add up."""

    a: float | None
    b: float | None
    change: float | None
    rate: float | None
    mix: float | None
    effect: float | None
    p_value: float | None
    significant: bool | None


class Explanation(TypedDict):
    adds_up: bool  # if so, the other three add up to the change
    rate: float | None
    mix: float | None
    classes: float | None  # from classes that only one side has


class DiffSlice(TypedDict):
    key: Key | None  # None for the rows without one
    n_a: int
    n_b: int
    accuracy_a: float | None
    accuracy_b: float | None
    rate: float
    mix: float
    effect: float
    p_value: float | None
    significant: bool | None
    presence: Literal["appeared", "vanished"] | None
    explained: dict[str, SliceEffect]


class ConfusionChange(TypedDict):
    true: Label
    predicted: Label | None
    a: float
    b: float
    change: float


class DiffSummary(Slices[DiffSlice], _Pair):
    task: Literal["diff"]
    differences: dict[str, DifferenceEntry]
    rate: float | None
    mix: float | None
    explained: dict[str, Explanation]
    confusions: list[ConfusionChange]


PairSummary = ComparisonSummary | DiffSummary
Summary = ResultSummary | ComparisonSummary | RankingSummary | DiffSummary
