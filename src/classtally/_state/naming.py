"""Giving a tally the names that a state has for the same things, since names beat positions."""

from dataclasses import replace
from typing import Any

from classtally._state.axis import as_list
from classtally._state.origin import LABELS, Origin
from classtally._state.settings import Settings
from classtally._state.tally import Tally
from classtally._support.errors import ClasstallyWarning, quote_some

_BOOLEANS: dict[Any, int] = {"false": 0, "true": 1}


def named_like(tally: Tally, group_names: tuple[str, ...], origin: Origin) -> Tally:
    if tally.group_names != group_names and sorted(tally.group_names) == sorted(group_names):
        order = [tally.group_names.index(name) for name in group_names]
        keys = [key and tuple(key[part] for part in order) for key in tally.groups]
        tally = replace(tally, groups=keys, group_names=group_names)
    mine = origin.frame
    theirs = tally.origin.frame
    if mine and theirs and mine != theirs and set(mine) == set(theirs):
        places = {name: place for place, name in enumerate(mine)}
        moved: dict[Any, int] = {place: places[name] for place, name in enumerate(theirs)}
        tally = replace(tally, labels=[moved.get(label, label) for label in as_list(tally.labels)])
    return with_booleans(tally, origin.booleans)


def with_booleans(tally: Tally, axes: frozenset[str]) -> Tally:
    """With 0 and 1 on these axes for "false" and "true", as a log spells them. The same tally, if it has none."""
    if LABELS in axes and _has_only_words(tally.labels):
        tally = replace(tally, labels=[_BOOLEANS.get(label, label) for label in tally.labels])
    for part, name in enumerate(tally.group_names):
        if name in axes and _has_only_words([key[part] for key in tally.groups[1:]]):
            keys = [
                key and (*key[:part], _BOOLEANS.get(key[part], key[part]), *key[part + 1 :]) for key in tally.groups
            ]
            tally = replace(tally, groups=keys)
    return tally


def _has_only_words(keys: Any) -> bool:
    return isinstance(keys, list | tuple) and ("true" in keys or "false" in keys) and not (0 in keys or 1 in keys)


def frame_warnings(settings: Settings, mine: Origin, theirs: Origin) -> list[ClasstallyWarning]:
    if not (mine.frame and theirs.frame) or mine.frame == theirs.frame:
        return []
    columns = quote_some(theirs.frame)
    earlier = quote_some(mine.frame)
    if set(mine.frame) != set(theirs.frame):
        text = (
            f"The columns {columns} are counted by position, with the earlier {earlier}. "
            "If they are other labels, declare labels=[...]."
        )
    elif settings.task.has_one_label or isinstance(settings.threshold, tuple):
        text = (
            f"The columns {columns} are the earlier {earlier} in another order, and "
            f"{'y_true' if settings.task.has_one_label else 'threshold'} goes by their positions. "
            "Give every batch the same order."
        )
    else:
        return []
    return [ClasstallyWarning("other columns", text)]
