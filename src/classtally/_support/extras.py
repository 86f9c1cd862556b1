"""Importing optional dependencies."""

import importlib
import importlib.util
from typing import Any

from classtally._support.errors import MissingExtraError


def require(module: str, extra: str) -> Any:
    """Import `module`, or say which extra installs it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise _missing(error.name, extra) from error


def require_installed(package: str, extra: str) -> None:
    """Refuse now what `require` would refuse later, without the cost of an import."""
    if importlib.util.find_spec(package) is None:
        raise _missing(package, extra)


def _missing(name: str | None, extra: str) -> MissingExtraError:
    return MissingExtraError(
        f'This needs {name}, which is not installed. In your clone of classtally, run: pip install ".[{extra}]"'
    )
