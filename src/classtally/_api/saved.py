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
            states = [decode(settings, entry, arrays, f"{number}/") for number, entry in enumerate(header["states"])]
        except ClasstallyError as error:
            raise InputError(f"{source}: {error}") from None
        yield Saved(header["kind"], settings, header["values"], states)
    except ClasstallyError:
        raise
    except (ValueError, LookupError, TypeError, zipfile.BadZipFile) as error:
        raise InputError(f"{source} is not a valid classtally state ({error}). Save it again.") from error


def settings_from(saved: Mapping[str, Any], max_bytes: int) -> Settings:
    """The inverse of `Settings.arguments`."""
    arguments = dict(saved)
    multilabel = arguments.pop("multilabel", False)
    paired = arguments.pop("paired", False)
    task = task_for(multilabel=multilabel, spans=arguments.get("spans"), paired=paired)
    return make_settings(task, **arguments, max_bytes=max_bytes)
