"""The command's entry point, and its exit status."""

import contextlib
import gc
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from classtally._cli.terminal import say
from classtally._support.errors import ClasstallyError
from classtally._support.terms import as_command

BAD_INPUT = 2
INTERRUPTED = 130


def run() -> NoReturn:
    """The console script."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads would spin on the cores that reading needs
    gc.set_threshold(100_000)  # imports make objects by the thousand, and none is garbage
    status = main(sys.argv[1:])
    if "distributed" in sys.modules and status != INTERRUPTED:
        sys.exit(status)  # Dask cleans up at exit
    # Everything is written. A normal exit would wait for threads still parsing, and then unload Numba.
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, ValueError, AttributeError):
            stream.flush()
    os._exit(status)


def main(argv: Sequence[str]) -> int:
    try:
        from classtally._cli.steps import run_command  # here, so that a Ctrl-C during imports is caught too

        with as_command():
            return run_command(argv)
    except ClasstallyError as error:
        say(f"error: {error}")
        return BAD_INPUT
    except MemoryError:
        say(
            "error: The memory ran out. Check that labels and --by hold no ids, or lower --max-bytes to be told sooner."
        )
        return BAD_INPUT
    except Exception as error:  # Python's own status, 1, would read as a failed gate
        if isinstance(error.__cause__ or error.__context__, KeyboardInterrupt):  # as an import turns it into another
            say("interrupted")
            return INTERRUPTED
        if os.environ.get("CLASSTALLY_DEBUG"):
            raise
        say(f"error: {type(error).__name__}: {str(error)[:300]}. For a traceback to report, set CLASSTALLY_DEBUG=1.")
        return BAD_INPUT
    except KeyboardInterrupt:
        say("interrupted")
        return INTERRUPTED
