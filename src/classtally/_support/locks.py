"""Locks that a fork waits for, so that a child never inherits a half-changed state or a half-imported Numba."""

# Fork hooks run last registered first. logging's takes a lock that compiling needs, so it must come before ours.
import logging  # noqa: F401
import os
import threading
import weakref
from collections.abc import Callable, Iterable
from operator import methodcaller
from typing import Any

Lock = Any

_locks: set[weakref.ref[Lock]] = set()
_forking = threading.local()


def new_lock() -> Lock:
    lock = threading.RLock()
    _locks.add(weakref.ref(lock, _locks.discard))
    return lock


def run_holding(locks: Iterable[Lock], work: Callable[[], object]) -> None:
    """The locks are always taken in the same order, so that two merges can't wait for each other.

    Python lets an interrupt in between two of its own steps, and a context manager has several. So all locks are taken
    and noted in one call into C, and given back in another.
    """
    held: list[Lock] = []
    releasing = map(methodcaller("release"), held)
    try:
        held.extend(filter(methodcaller("acquire"), sorted(locks, key=id)))
        work()
    finally:
        list(releasing)


def _before_fork() -> None:
    # A busy lock's holder may need one that was taken here already, so all are given back before waiting for it.
    while True:
        locks = [lock for reference in _locks.copy() if (lock := reference()) is not None]
        _forking.held = [lock for lock in locks if lock.acquire(blocking=False)]
        if len(_forking.held) == len(locks):
            return
        busy = next(iter(set(locks).difference(_forking.held)))
        _after_fork_in_parent()
        with busy:
            pass


def _after_fork_in_parent() -> None:
    while _forking.held:
        _forking.held.pop().release()


def _after_fork_in_child() -> None:
    while _forking.held:
        _forking.held.pop()._at_fork_reinit()  # noqa: SLF001  # as `logging` does; no public call forgets a waiter


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork_in_parent, after_in_child=_after_fork_in_child)
