"""`classtally compile`: filling the kernels' cache ahead of time."""

import sys

from classtally import _kernels
from classtally._cli.terminal import write_all
from classtally._kernels.runtime import cache
from classtally._kernels.runtime.loading import is_plain, load
from classtally._support.errors import FileError


def compile_all() -> None:
    for name in _kernels.__all__:
        load(name)
    if is_plain():
        place = "Numba's own cache"
    else:
        folders = {cache.folder_of(name) for name in _kernels.__all__}
        if None in folders:
            raise FileError(f"Can't write to {cache.folders()[0]}. Set NUMBA_CACHE_DIR to a folder that is writable.")
        place = " and ".join(sorted(map(str, folders)))
    write_all(sys.stdout, f"{len(_kernels.__all__)} kernels are ready in {place}\n".encode(errors="backslashreplace"))
