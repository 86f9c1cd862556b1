"""Writing to the standard streams, whatever state they are in."""

import contextlib
import os
import sys
from typing import TextIO

from classtally._support.text import visible


def write_all(stream: TextIO, data: bytes) -> None:
    """Past Python's buffer, which under PYTHONUNBUFFERED takes a short write for a whole one."""
    stream.flush()
    try:
        descriptor = stream.fileno()
    except OSError:  # a caller has put its own stream there
        stream.write(data.decode(stream.encoding or "utf-8"))
        return
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(descriptor, rest) :]


def say(message: str) -> None:
    """A message that can't be delivered changes nothing, least of all the exit status."""
    with contextlib.suppress(OSError, ValueError, AttributeError):
        write_all(
            sys.stderr, f"classtally: {visible(message)}\n".encode(sys.stderr.encoding or "utf-8", "backslashreplace")
        )
