"""What the readers of one run share."""

import threading
from collections import deque
from collections.abc import Callable, Hashable
from typing import TypeVar

from classtally._logs.columns import ColumnChoice
from classtally._logs.notes import Notes
from classtally._logs.options import LogOptions
from classtally._logs.sources.open import Advance

Kept = TypeVar("Kept")

_MAX_KEPT = 64


class Reading:
    def __init__(self, options: LogOptions, advance: Advance = lambda _: None) -> None:
        self.options, self.advance = options, advance
        self.columns, self.notes = ColumnChoice(options.wanted), Notes()
        self.spare_buffers: deque[bytearray] = deque()  # a new one costs a page fault for every 4 KiB
        self._local = threading.local()

    def of_thread(self, key: Hashable, make: Callable[[], Kept]) -> Kept:
        """This thread's own object for `key`. It is a cache, and may be made anew at any time."""
        kept = vars(self._local)
        if key not in kept:
            if len(kept) >= _MAX_KEPT:
                kept.clear()
            kept[key] = make()  # type: ignore[index]
        return kept[key]  # type: ignore[index]
