"""What a reading option declares about itself. The rows themselves are the fields of `LogOptions`."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeVar

if TYPE_CHECKING:
    from classtally._logs.options.log_options import LogOptions

Value = TypeVar("Value")

_LAST = 1000


class Meaning(Enum):
    """Whether an option changes what a row means, and if so, how a state remembers it."""

    RECORDED = auto()
    """It does, and the state's origin records it. `--update` refuses another value, and a merge warns of one."""

    IN_STATE = auto()
    """It does, through the state's settings or the names of its slices, which are compared anyway."""

    FILE_LAYOUT = auto()
    """It says how the files are written. Shards that differ in it can hold the same kind of rows.

    With `recorded_as`, `--update` refuses another value, since it would read the rest of a file in another way.
    """

    UNCHANGED = auto()
    """Every row that is counted without it is counted in the same way with it."""


class Section(NamedTuple):
    """Flags that the same commands take, and the heading under which the help lists them."""

    commands: tuple[str, ...]
    title: str | None = None  # None for a command's general options
    description: str | None = None


@dataclass(frozen=True)
class Flag:
    """An option on the command line. Its name is that of the keyword, with dashes."""

    section: Section
    metavar: str | None
    help: str
    takes: Literal["text", "texts", "optional text", "number", "size", "nothing"] = "text"
    choices: Sequence[str] | None = None
    help_in: Mapping[str, str] = field(default_factory=dict)  # by command. A command named here takes the flag too.
    order: int = _LAST  # within its section
    repeats_in: tuple[str, ...] = ()  # the commands that take several of its "text"; the others keep the last

    def is_taken_by(self, command: str) -> bool:
        return command in self.section.commands or command in self.help_in


class Conflict(NamedTuple):
    """A reason to refuse the options, before any file is opened."""

    message: "str | Callable[[LogOptions], str]"
    when: "Callable[[LogOptions], object]"
    order: int = _LAST  # of several that hold, the lowest is reported


class Unused(NamedTuple):
    """When an option that is set had nothing to act on."""

    reason: str
    when: "Callable[[LogOptions, Set[str]], object]"  # also gets what the input held, as `Notes.met` lists it
    needs_all_rows: bool = False  # a part of a stream can't show it
    order: int = _LAST  # among the warnings


@dataclass(frozen=True)
class Option:
    name: str
    default: Any
    flag: Flag | None
    meaning: Meaning
    recorded_as: "Callable[[LogOptions], Any] | None"
    conflicts: Sequence[Conflict]
    unused: Unused | None

    @property
    def flag_name(self) -> str:
        return f"--{self.name.replace('_', '-')}"

    def is_set(self, options: "LogOptions") -> bool:
        value = getattr(options, self.name)
        return bool(value) and value != self.default

    def record(self, options: "LogOptions") -> Any:
        """What a state's origin keeps of it, as JSON has it. Nothing is kept of an empty value."""
        if self.meaning is not Meaning.RECORDED:
            return None
        if self.recorded_as is not None:
            return self.recorded_as(options)
        if not self.is_set(options):  # so that a new option leaves the states made without it as they were
            return None
        value = getattr(options, self.name)
        if self.flag is not None and self.flag.takes == "texts":
            return [value] if isinstance(value, str) else list(value)
        return value


def option(
    default: Value,
    flag: Flag | None,
    *,
    meaning: Meaning,
    recorded_as: "Callable[[LogOptions], Any] | None" = None,
    conflicts: Sequence[Conflict] = (),
    unused: Unused | None = None,
) -> Value:
    """A field of `LogOptions`. Without a flag, only Python has the option.

    `recorded_as` gives one spelling to the values that mean the same, such as 60m and 1h.
    """
    if recorded_as is not None and meaning not in (Meaning.RECORDED, Meaning.FILE_LAYOUT):
        raise TypeError("recorded_as is for an option whose meaning is RECORDED or FILE_LAYOUT")
    return field(default=default, metadata={Option: Option("", default, flag, meaning, recorded_as, conflicts, unused)})


def rows_of(record: type) -> tuple[Option, ...]:
    """The options that are the fields of a dataclass."""
    rows = []
    for each in dataclasses.fields(record):
        if Option not in each.metadata:
            raise TypeError(f"Declare {each.name} with option(), which asks whether it changes what a row means")
        rows.append(dataclasses.replace(each.metadata[Option], name=each.name))
    return tuple(rows)
