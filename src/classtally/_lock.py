"""The one lock under which states change, snapshots are taken and kernels are compiled.

Accumulators count large batches outside it, so it is mostly held only briefly. With a single lock, a merge has no
lock order to get wrong, and a fork can wait until no state is half-changed.
"""

# Fork hooks run last registered first. logging's takes a lock that compiling needs, so it must come before ours.
import logging  # noqa: F401
import os
import threading

LOCK = threading.RLock()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=LOCK.acquire,
        after_in_parent=LOCK.release,
        after_in_child=LOCK._at_fork_reinit,  # type: ignore[attr-defined]
    )


def holds_lock() -> bool:
    """Whether the calling thread has the lock."""
    return LOCK._is_owned()  # type: ignore[attr-defined]
