"""The one lock under which states change, snapshots are taken and kernels are compiled.

Large batches are counted outside it, so it is held only briefly. With a single lock, a merge has no
lock order to get wrong, and a fork can wait until no state is half-changed.
"""

import os
import threading

LOCK = threading.RLock()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=LOCK.acquire,
        after_in_parent=LOCK.release,
        after_in_child=LOCK._at_fork_reinit,  # type: ignore[attr-defined]
    )
