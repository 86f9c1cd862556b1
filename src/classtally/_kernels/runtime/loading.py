"""Getting a kernel as a function: from the cache, compiled the fast way, or else compiled the plain way."""

import functools
import os
from collections.abc import Callable

from classtally._kernels.runtime import cache, linking
from classtally._kernels.runtime.notice import announce_compiling
from classtally._support.errors import ClasstallyWarning, warn
from classtally._support.locks import new_lock

_lock = new_lock()
_loaded: dict[str, Callable[..., int]] = {}
_failures: list[Exception] = []  # of the fast way, which isn't tried again after one


def load(name: str) -> Callable[..., int]:
    with _lock:
        if name not in _loaded:
            _loaded[name] = _fast_way(name) or _plain_way(name)
        return _loaded[name]


def is_plain() -> bool:
    return bool(_failures) or os.environ.get("CLASSTALLY_PLAIN_NUMBA", "0") not in ("", "0")


def _fast_way(name: str) -> Callable[..., int] | None:
    if is_plain():
        return None
    try:
        return linking.link(name, cache.read(name) or _compiled(name))
    except Exception as error:  # whatever a new Numba or LLVM has changed
        _failures.append(error)
    reason = f"{type(_failures[0]).__name__}: {str(_failures[0]).partition(chr(10))[0][:200]}"
    text = (
        f"classtally's own way of loading its kernels failed ({reason}), so they run under plain Numba. The results "
        "are the same, and starting is slower. Upgrade classtally, or set CLASSTALLY_PLAIN_NUMBA=1 to hear no more."
    )
    warn(ClasstallyWarning("plain numba", text))
    return None


def _compiled(name: str) -> list[bytes]:
    announce_compiling()
    from classtally._kernels.runtime import fast, functions

    _check_fast_way()
    code = fast.compile_kernel(functions.kernel_named(name))
    if not code.needs_numba:
        cache.write(name, code.objects)
    return code.objects


@functools.cache
def _check_fast_way() -> None:
    """Before anything is cached. The cache is keyed by the versions, so what it holds has passed too."""
    from classtally._kernels.runtime import fast, self_check

    self_check.run(linking.link("probe", fast.compile_kernel(self_check.probe).objects))


def _plain_way(name: str) -> Callable[..., int]:
    from classtally._kernels.runtime import functions, plain

    return plain.compile_kernel(functions.kernel_named(name))
