"""Splitting large work over threads.

Numba's own thread pools kill forked children or abort under Python threads. Kernels release the GIL
instead, and run on threads that end with the call, so there is nothing to rebuild after a fork.
"""

import os
import threading
from collections.abc import Callable
from itertools import pairwise
from typing import TypeVar

from classtally._support.errors import InputError

Returned = TypeVar("Returned")

_DEFAULT_LIMIT = 8  # counting is bound by memory, which a few cores saturate


def thread_limit() -> int:
    """How many threads one call may use."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    setting = os.environ.get("CLASSTALLY_NUM_THREADS", "").strip()
    if not setting:
        return min(cores, _DEFAULT_LIMIT)
    if not setting.isdecimal() or int(setting) < 1:
        raise InputError(f"CLASSTALLY_NUM_THREADS is {setting!r}. Set it to a whole number, 1 or more.")
    return min(cores, int(setting))


def in_parts(
    work: Callable[[int, int, threading.Event], Returned], start: int, stop: int, smallest: int
) -> list[Returned]:
    """Run `work(start, stop, abandoned)` on parts of at least `smallest` rows. The first part's error wins."""
    parts = max(1, min(thread_limit(), (stop - start) // smallest))
    first, *others = pairwise(start + (stop - start) * part // parts for part in range(parts + 1))
    abandoned = threading.Event()
    outcomes: dict[int, Returned] = {}
    errors: dict[int, BaseException] = {}

    def run(part: int) -> None:
        try:
            outcomes[part] = work(*others[part], abandoned)
        except BaseException as error:
            errors[part] = error

    threads = [threading.Thread(target=run, args=(part,)) for part in range(len(others))]
    try:
        for thread in threads:
            thread.start()
        results = [work(*first, abandoned)]
        for part, thread in enumerate(threads):
            thread.join()
            if part in errors:
                raise errors[part]
            results.append(outcomes[part])
    finally:
        abandoned.set()
    return results
