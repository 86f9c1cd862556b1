"""From the options to the settings of the state that a log is counted into."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from classtally._api.accumulator import Accumulator
from classtally._api.base import holding, settings_of
from classtally._logs.options.arguments import listed
from classtally._state.settings import DEFAULT_MAX_BYTES, Settings, make_settings, whole_number
from classtally._state.state import State
from classtally._support.errors import InputError
from classtally._support.labels import Label
from classtally._tasks import task_for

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
    if not options.score:
        task = task_for(multilabel=options.multilabel, spans=options.spans, paired=len(options.models) == 2)
        return make_settings(task, confusion=task is task_for(), spans=options.spans, **shared)
    names = None if options.positive is None else [f"not {options.positive}", options.positive]
    return make_settings(task_for(), 2, names=names, confusion=True, threshold=options.threshold, bins=True, **shared)


def _settings_like(options: "LogOptions", like: Settings, ignore: list[Label]) -> Settings:
    contradicts_like = (
        (ignore and set(ignore) != set(like.ignore))
        or (options.multilabel and like.task.name != "multilabel")
        or options.spans not in (False, like.spans)
        or options.is_for_two_classes
    )
    if contradicts_like:
        raise InputError(
            "like gives the settings. Set ignore, multilabel, spans, threshold and the order of the labels on it."
        )
    fits_the_log = like.task.has_one_label if options.score else not like.needs_scores
    if not fits_the_log:
        raise InputError("A log's scores are for one label a row, and top_k and bins need them. Check like and score.")
    if options.max_bytes is not None:
        like = replace(like, max_bytes=whole_number(options.max_bytes, "max_bytes"))
    if options.score and like.labels is None:
        like = replace(like, labels=range(2))
    return like


def with_score_width(options: "LogOptions", width: int) -> "LogOptions":
    """The options for rows with a list of this many probabilities, or with 0 for one alone."""
    settings = options.settings
    if width <= 2 and options.like is None and {0, 1}.intersection(settings.ignore):
        raise InputError("With --score the two classes are 0 and 1, so --ignore can't name either.")
    declared = None if options.like is None else settings_of(options.like).labels
    if declared is not None:
        if len(declared) != max(2, width):
            raise InputError(f"The log's scores are for {max(2, width)} classes. Check the labels of like.")
        return options
    if width <= 2:
        return options
    if options.is_for_two_classes:
        raise InputError(
            f"--pos-label and --threshold are for two classes, and the scores are for {width}. Leave them out."
        )
    wider = replace(settings, labels=range(width))
    if options.like is None:
        top_k = tuple(k for k in (2, 3, 5) if k < width)
        has_bins = width <= _MAX_BINNED_CLASSES
        wider = replace(wider, top_k=top_k, bins=settings.bins if has_bins else None, loss=not has_bins)
    return replace(options, like=holding(Accumulator, State(wider)), ignore=None)
