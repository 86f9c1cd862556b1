"""What a kernel is written in: Numba's Python, less its arrays, and the few words here. See docs/kernels.md.

Numba's own arrays would do, but take several times as long to pass and to compile.
"""

from typing import Any, cast

import numpy as np

from classtally._kernels.runtime.buffers import address_of, at, bits_as, part, require, size_of, stack, stack_record
from classtally._kernels.runtime.functions import inlined, kernel, subroutine
from classtally._kernels.runtime.objects import is_present

__all__ = [
    "address_of",
    "at",
    "bits_as",
    "inlined",
    "is_present",
    "kernel",
    "part",
    "require",
    "size_of",
    "stack",
    "stack_record",
    "subroutine",
]

# Typed loosely, because inside a kernel these are casts between machine types.
u8 = cast(Any, np.uint8)
u32 = cast(Any, np.uint32)
u64 = cast(Any, np.uint64)
i16 = cast(Any, np.int16)
i32 = cast(Any, np.int32)
i64 = cast(Any, np.int64)
f64 = cast(Any, np.float64)
