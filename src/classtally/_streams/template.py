"""The accumulator from which a stream takes its settings."""

from typing import Any

from classtally._accumulator import Accumulator
from classtally._state.state import State
from classtally._support.errors import InputError


def template_state(like: Any) -> State:
    """An empty state with the settings and shard id of an empty accumulator."""
    if not isinstance(like, Accumulator):
        raise InputError(
            f"The first argument is of type {type(like).__name__}. Pass an accumulator, as in acc.empty()."
        )
    if like._defers:
        raise InputError("A stream reads each batch to know where it falls, so it can't defer. Leave out defer=True.")
    template = like._state.copy()
    if template.rows_met:
        raise InputError("The accumulator holds rows, whose age is unknown. Pass acc.empty() instead.")
    return template
