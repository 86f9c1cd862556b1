"""Importing optional dependencies."""

import importlib
from typing import Any

from classtally._support.errors import MissingExtraError


def require(module: str, extra: str) -> Any:
    """Import `module`, or say which extra installs it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"This needs {error.name}, which is not installed. In your clone of classtally, run: "
            f'pip install ".[{extra}]"'
        ) from error
