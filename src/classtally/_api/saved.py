"""What every kind of accumulator is saved as: its settings, some states, and a few JSON values of its own."""

import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from classtally._state import container
from classtally._state.encoding import decode, encode
from classtally._state.settings import Settings, make_settings
from classtally._state.sparse import Array
from classtally._state.state import State
from classtally._support.errors import ClasstallyError, InputError
from classtally._tasks import task_for
from classtally._tasks.spans import with_saved_types


class Saved(NamedTuple):
    kind: str
    settings: Settings
    values: Mapping[str, Any]
    states: Sequence[State]

    def to_bytes(self) -> bytes:
        entries = []
        arrays: dict[str, Array] = {}
        for number, state in enumerate(self.states):
            entry, tables = encode(state, f"{number}/")
            entries.append(entry)
            arrays |= tables
        header = {
            "version": self.settings.format_version,
            "kind": self.kind,
            "settings": self.settings.arguments(),
            "values": self.values,
            "states": entries,
        }
        return container.pack(header, arrays)


@contextmanager
def read_saved(data: bytes, source: str, max_bytes: int) -> Iterator[Saved]:
    """Nonsense that the block meets in it is blamed on the data too."""
    try:
        header, arrays = container.unpack(data, source)
        try:
            settings = settings_from(header["settings"], max_bytes)
            by_state = _by_state(arrays)
            if settings.tags is not None:
                settings = with_saved_types(settings, by_state["0"]["classes"].shape[1])
            states = [decode(settings, entry, by_state[str(number)]) for number, entry in enumerate(header["states"])]
        except ClasstallyError as error:
            raise InputError(f"{source}: {error}") from None
        yield Saved(header["kind"], settings, header["values"], states)
    except ClasstallyError:
        raise
    except (
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        ArithmeticError,
        RecursionError,
        zipfile.BadZipFile,
    ) as error:
        raise InputError(f"{source} is not a valid classtally state ({error}). Save it again.") from error


def _by_state(arrays: Mapping[str, Array]) -> dict[str, dict[str, Array]]:
    by_state: dict[str, dict[str, Array]] = {}
    for path, array in arrays.items():
        number, _, name = path.partition("/")
        by_state.setdefault(number, {})[name] = array
    return by_state


def settings_from(saved: Mapping[str, Any], max_bytes: int) -> Settings:
    """The inverse of `Settings.arguments`."""
    arguments = dict(saved)
    multilabel = arguments.pop("multilabel", False)
    paired = arguments.pop("paired", False)
    task = task_for(multilabel=multilabel, spans=arguments.get("spans"), paired=paired)
    return make_settings(task, **arguments, max_bytes=max_bytes)
