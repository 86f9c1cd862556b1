"""From the options to the settings of the state that a log is counted into."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from classtally._api.accumulator import Accumulator
from classtally._api.base import holding, settings_of
from classtally._logs.options.arguments import listed
from classtally._state.edges import MAX_BINS
from classtally._state.settings import DEFAULT_MAX_BYTES, NO_ANSWER, Settings, make_settings, whole_number
from classtally._state.state import State
from classtally._support.errors import InputError, quote
from classtally._support.labels import Label
from classtally._tasks import task_for
from classtally._tasks.base import Task

if TYPE_CHECKING:
    from classtally._logs.options.log_options import LogOptions

_MAX_BINNED_CLASSES = 100  # histograms for each of a thousand classes would take a gigabyte


def settings_for(options: "LogOptions") -> Settings:
    ignore = [options.label(label, "--ignore") for label in listed(options.ignore)]
    if options.like is not None:
        return _settings_like(options, settings_of(options.like), ignore)
    shared: dict[str, Any] = {
        "ignore": ignore,
        "max_bytes": DEFAULT_MAX_BYTES if options.max_bytes is None else options.max_bytes,
    }
    if len(options.models) > 1:
        shared["models"] = len(options.models)
    task = task_for(multilabel=options.multilabel, spans=options.spans, paired=len(options.models) > 1)
    shared["confusion"] = len(options.models) < 2 and not options.multilabel  # of entities, the kinds of error
    if options.score_columns:
        return _settings_for_scores(options, task, shared)
    if options.classes and options.unanswered == "miss" and task.has_one_label:
        ignore.append(NO_ANSWER)  # like an ignored label, it can be predicted and is no class
    return make_settings(task, options.classes or None, spans=options.spans, **shared)


def _settings_for_scores(options: "LogOptions", task: Task[Any, Any], shared: dict[str, Any]) -> Settings:
    """Of two classes, the second is the positive one."""
    labels = options.classes
    if len(labels) == 2 and labels[0] == options.positive:
        labels = labels[::-1]
    names = [f"not {options.positive}", options.positive] if options.is_one_against_rest else None
    return make_settings(task, labels or 2, names=names, threshold=options.threshold, bins=_bins(options), **shared)


def _bins(options: "LogOptions") -> Any:
    bins = options.bins
    if bins is None or not isinstance(bins, str) or bins == "exact":
        return True if bins is None else bins
    if not (bins.isdecimal() and 1 <= float(bins) <= MAX_BINS):
        raise InputError(f"--bins is {quote(bins)}. Pass exact, or a number of equal bins up to {MAX_BINS:,}.")
    return int(bins)


def _settings_like(options: "LogOptions", like: Settings, ignore: list[Label]) -> Settings:
    contradicts_like = (
        (ignore and set(ignore) != set(like.ignore))
        or (options.multilabel and like.task.name != "multilabel")
        or options.spans not in (False, like.spans)
        or options.is_for_two_classes
        or options.bins is not None
        or options.labels is not None
    )
    if contradicts_like:
        raise InputError(
            "like gives the settings. Set ignore, multilabel, spans, threshold, bins and the order of the labels on it."
        )
    fits_the_log = like.task.has_one_label if options.score_columns else not like.needs_scores
    if not fits_the_log:
        raise InputError("A log's scores are for one label a row, and top_k and bins need them. Check like and score.")
    if options.max_bytes is not None:
        like = replace(like, max_bytes=whole_number(options.max_bytes, "max_bytes"))
    if options.score_columns and like.labels is None:
        like = replace(like, labels=range(2))
    return like


def declared_width(options: "LogOptions") -> int | None:
    """How many classes the options say that scores are for."""
    labels = options.classes if options.like is None else settings_of(options.like).labels
    return None if labels is None else len(labels) or None


def list_width(options: "LogOptions", counted: Settings) -> int | None:
    """How long the lists of scores were that an earlier run has counted, if they had more than two classes."""
    width = 0 if counted.labels is None else len(counted.labels)
    return width if options.score_columns and width > 2 else None


def with_score_width(options: "LogOptions", width: int) -> "LogOptions":
    """The options for rows with a list of this many scores, or with 0 for one alone."""
    settings = options.settings
    declared = declared_width(options)
    if declared not in (None, max(2, width)):
        remedy = "Check the labels of like" if options.labels is None else "Name one for each with --labels"
        raise InputError(f"The log's scores are for {max(2, width)} classes. {remedy}.")
    if width <= 2:
        _check_two_classes(options, width)
        return options
    if options.like is not None and declared:
        return options
    if options.is_for_two_classes:
        raise InputError(
            f"--pos-label and --threshold are for two classes, and the scores are for {width}. Leave them out."
        )
    wider = settings if declared else replace(settings, labels=range(width))
    if options.like is None:
        top_k = tuple(k for k in (2, 3, 5) if k < width and len(options.models) < 2)
        has_bins = width <= _MAX_BINNED_CLASSES or options.bins is not None
        wider = replace(wider, top_k=top_k, bins=settings.bins if has_bins else None, loss=not has_bins)
    return replace(options, like=holding(Accumulator, State(wider)), ignore=None, bins=None, labels=None)


def _check_two_classes(options: "LogOptions", width: int) -> None:
    if options.like is None and not options.classes and {0, 1}.intersection(options.settings.ignore):
        raise InputError(f"With {options.score_flag} the two classes are 0 and 1, so --ignore can't name either.")
    if width == 2 and options.classes and options.positive == options.classes[0]:
        raise InputError(
            "Of a list of two scores, the second is the positive class's, and --pos-label names the first of --labels. "
            "Leave it out: each class has its own curves."
        )
