"""Advice in the caller's terms: keywords in Python, and flags on the command line."""

from collections.abc import Iterator
from contextlib import contextmanager

# One for the process and not a context variable, so that the command's threads see it too.
_commands_running: list[None] = []


@contextmanager
def as_command() -> Iterator[None]:
    """Messages that are made meanwhile are for a user of the command."""
    _commands_running.append(None)
    try:
        yield
    finally:
        _commands_running.pop()


def for_caller(*, python: str, command: str) -> str:
    return command if _commands_running else python


def or_flag(flag: str) -> str:
    """What follows a keyword in a message: its flag in brackets, and in Python nothing."""
    return for_caller(python="", command=f" ({flag})")
