"""Telling a person who is waiting that kernels are being compiled."""

import functools
import sys
from contextlib import suppress


@functools.cache
def announce_compiling() -> None:
    """Once in a process, and only on a terminal or in a notebook."""
    with suppress(OSError, ValueError, AttributeError):  # there may be no standard error, or a closed one
        if sys.stderr.isatty() or "ipykernel" in sys.modules:
            print("classtally: compiling for first use, which takes some seconds.", file=sys.stderr, flush=True)
