"""The two sides of a diff, with the same label for the same class. One score a row renames the classes to 0 and 1."""

from dataclasses import replace

from classtally._metrics.tables import ResultTables
from classtally._state.naming import with_booleans
from classtally._state.origin import MIXED, Origin
from classtally._state.settings import Settings
from classtally._state.snapshot import snapshot_of
from classtally._state.state import State
from classtally._state.tally import Tally
from classtally._support.errors import InputError, quote
from classtally._support.terms import for_caller

_OF_LABELS = ("totals", "classes", "pairs")  # the tables that need no scores


def aligned(before: State, after: State) -> tuple[ResultTables, ResultTables]:
    classes = [_scored_class(state) for state in (before, after)]
    if None not in classes and classes[0] != classes[1]:
        raise InputError(
            f"One side's scores are of the class {quote(classes[0])}, and the other's of {quote(classes[1])}. "
            f"Score both with the same {for_caller(python='pos_label', command='--pos-label')}."
        )
    return _like(before, after), _like(after, before)


def _like(state: State, other: State) -> ResultTables:
    if other.origin.booleans - state.origin.booleans and state.settings.labels is None:
        with state.lock:
            state = _holding(state.settings, with_booleans(state.view(), state.origin.booleans | other.origin.booleans))
    if _scored_class(state) is not None and _scored_class(other) is None:
        state = _with_labels_of(state, other)
    origin = _completed(state, other)
    if origin != state.origin:
        with state.lock:
            state = _holding(state.settings, replace(state.view(), origin=origin))
    return ResultTables(snapshot_of(state))


def _holding(settings: Settings, tally: Tally) -> State:
    state = State(settings)
    state.add(tally)
    return state


def _scored_class(state: State) -> str | None:
    """What the log calls the class 1, if it was read with one score a row."""
    settings = state.settings
    if "score" not in state.origin.columns or settings.labels != range(2) or not settings.task.has_one_label:
        return None
    return (settings.names or {}).get(1, "1")


def _with_labels_of(scored: State, other: State) -> State:
    """Under the log's own names, if those are the other side's labels. The tables of scores go."""
    names = {"1": _scored_class(scored), **(scored.origin.class_names or {})}
    labels = {str(label): label for label in snapshot_of(other).labels}
    is_renamed = any(name not in (MIXED, label) for label, name in names.items())
    if not is_renamed or labels.keys().isdisjoint(names.values()):
        return scored
    others = labels.keys() - {names["1"]}
    if "0" not in names and len(others) == 1:  # a state of 0.2 doesn't say
        names["0"] = others.pop()
    if names.get("0", MIXED) == MIXED:
        raise InputError(
            f"One side was counted from scores, as {quote(names['1'])} against all other classes, and the other side "
            "by class. Count both from scores, or both from predictions."
        )
    settings = replace(scored.settings, labels=None, names=None, bins=None, loss=False, top_k=())
    with scored.lock:
        tally = scored.view()
        tally = replace(
            tally,
            labels=[labels.get(str(names[label]), names[label]) for label in "01"],
            tables={name: table for name, table in tally.tables.items() if name in _OF_LABELS},
            columns=None,
            origin=replace(tally.origin, class_names=None),
        )
        return _holding(settings, tally)


def _completed(state: State, other: State) -> Origin:
    """With what only the other side says of the classes: their names, and which is the positive one."""
    origin = state.origin
    if _scored_class(state) is not None and other.origin.class_names:
        origin = replace(origin, class_names={**other.origin.class_names, **(origin.class_names or {})})
    positive = (other.origin.options or {}).get("pos_label")
    if positive is not None and origin.options is not None:
        origin = replace(origin, options={"pos_label": positive, **origin.options})
    return origin
