"""The compiled loops: arrays in, arrays out.

Numba takes a third of a second to import, so a kernel module is loaded when it is first used, as in
`_kernels.counting.count_cells(...)`.

Numba checks no bounds and its cache doesn't notice changes in other files. So every kernel checks the
indices that it takes from data, and keeps its helpers in its own file.
"""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from classtally._lock import LOCK

__all__ = ["INVALID", "UNJUDGED", "argmax", "counting", "hashing", "histogram", "lane", "multilabel", "text"]

# A multilabel cell or a thresholded score is 0, 1 or one of these. Cached kernels hold the values: never change them.
UNJUDGED, INVALID = 2, 3

if TYPE_CHECKING:
    from classtally._kernels import argmax, counting, hashing, histogram, lane, multilabel, text
else:

    def __getattr__(name: str) -> ModuleType:
        if name not in __all__:
            raise AttributeError(name)
        with LOCK:  # a fork must not copy a half-imported Numba
            return importlib.import_module(f"{__name__}.{name}")
