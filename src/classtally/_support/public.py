"""Giving a class or function its public name."""

from typing import TypeVar

Named = TypeVar("Named")


def public(defined: Named) -> Named:
    """Pickles then name it as `classtally.Name`, and so don't depend on where it is defined."""
    defined.__module__ = "classtally"
    return defined
