"""The flags of the reading options, made from their rows."""

import argparse
import re
from collections.abc import Sequence
from typing import Any

from classtally._logs.options import OPTIONS
from classtally._logs.options.row import Flag, Section
from classtally._logs.options.table import LIMITS, SECTIONS

_SIZE = re.compile(r"([0-9]+(?:\.[0-9]+)?(?:e[0-9]{1,2})?) ?(?:([kmgt])i?)?b?")


def add_reading_flags(parser: argparse.ArgumentParser, command: str) -> None:
    _add_sections(parser, command, [section for section in SECTIONS if section is not LIMITS])


def add_limit_flags(parser: argparse.ArgumentParser, command: str) -> None:
    """These follow a command's own flags in its help."""
    _add_sections(parser, command, [LIMITS])


def _add_sections(parser: argparse.ArgumentParser, command: str, sections: Sequence[Section]) -> None:
    groups: dict[str | None, Any] = {None: parser}
    for section in sections:
        title = section.title if command in section.commands else None
        if title not in groups:
            groups[title] = parser.add_argument_group(title, section.description)
        flags = [(row, row.flag) for row in OPTIONS if row.flag is not None and row.flag.section is section]
        for row, flag in sorted(flags, key=lambda pair: pair[1].order):
            if flag.is_taken_by(command):
                text = flag.help_in.get(command, flag.help).replace("%", "%%")
                groups[title].add_argument(row.flag_name, help=text, **_parsing(flag, row.default, command))


def _parsing(flag: Flag, default: Any, command: str) -> dict[str, Any]:
    """The arguments that tell argparse how to read a flag's value."""
    if flag.takes == "nothing":
        return {"action": "store_true"}
    by_kind: dict[str, dict[str, Any]] = {
        "text": {},
        "texts": {"action": "append", "default": []},
        "optional text": {"nargs": "?", "const": True},
        "number": {"type": float},
        "size": {"type": _size},
    }
    kind = "texts" if command in flag.repeats_in else flag.takes
    return {"metavar": flag.metavar, "choices": flag.choices, "default": default} | by_kind[kind]


def _size(text: str) -> int:
    size = _SIZE.fullmatch(text.lower().replace("_", ""))
    if size is None:
        raise argparse.ArgumentTypeError("pass a number of bytes, such as 500M or 8G")
    number, prefix = size.groups()
    return max(1, int(float(number) * 1024 ** " kmgt".index(prefix or " ")))
