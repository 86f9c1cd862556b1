"""Object files on disk. Each is named and sealed by everything that went into it, so none is ever stale."""

import functools
import hashlib
import importlib.util
import marshal
import os
import pkgutil
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import llvmlite
import llvmlite.binding as llvm
import numpy as np

import classtally
from classtally._support.files import write_atomically

_RUNTIME = os.path.dirname(__file__)
_KERNELS = os.path.dirname(_RUNTIME)
_NUMBA_SETTINGS = ("NUMBA_BOUNDSCHECK", "NUMBA_ENABLE_AVX", "NUMBA_OPT")
_SEAL_BYTES = 32


def _digest(*facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


@functools.cache
def code_key() -> str:
    """It changes with the kernels' source, and with the version of anything that compiles or calls them."""
    versions = sys.version, classtally.__version__, _numba_version(), llvmlite.__version__, np.__version__
    return _digest(*versions, hashlib.sha256(b"".join([*_sources(_KERNELS), *_sources(_RUNTIME)])).digest())


@functools.cache
def machine_key() -> str:
    """It changes with the processor that Numba compiles for, which `NUMBA_CPU_NAME` may set."""
    name = os.environ.get("NUMBA_CPU_NAME") or llvm.get_host_cpu_name()
    features = os.environ.get("NUMBA_CPU_FEATURES", "" if name.lower() == "generic" else None)
    if features is None:
        with suppress(RuntimeError):  # not every platform tells
            features = llvm.get_host_cpu_features().flatten()
    return _digest(llvm.get_process_triple(), name, features, *map(os.environ.get, _NUMBA_SETTINGS))


def _sources(folder: str) -> Iterator[bytes]:
    """Through the import system, since the folder may be in a zip file, or hold only bytecode."""
    for module in sorted(pkgutil.iter_modules([folder]), key=lambda module: module.name):
        spec: Any = module.module_finder.find_spec(module.name, None)
        yield spec.loader.get_data(spec.origin)


def _numba_version() -> bytes:
    """The file that holds it. Importing Numba, or even `importlib.metadata`, takes longer than loading a kernel."""
    spec: Any = importlib.util.find_spec("numba")
    return spec.loader.get_data(os.path.join(os.path.dirname(spec.origin), "_version.py"))


def folders() -> list[Path]:
    """Kernels are looked for in each, and written to the first that takes them."""
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(chosen)]
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return [Path(_KERNELS, "__pycache__"), Path(home, "classtally")]


def _file_name(name: str) -> str:
    return f"{name}-{code_key()}-{machine_key()}.kernel"


def _sealed(name: str, content: bytes) -> bytes:
    return hashlib.sha256(_file_name(name).encode() + content).digest() + content


def read(name: str) -> list[bytes] | None:
    for folder in folders():
        with suppress(OSError):
            data = (folder / _file_name(name)).read_bytes()
            if data == _sealed(name, data[_SEAL_BYTES:]):  # LLVM would crash on a damaged file
                return marshal.loads(data[_SEAL_BYTES:])
    return None


def folder_of(name: str) -> Path | None:
    return next((folder for folder in folders() if os.path.exists(folder / _file_name(name))), None)


def write(name: str, objects: list[bytes]) -> None:
    """Atomically, so that ranks which compile at once each see a whole file or none."""
    for folder in folders():
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            write_atomically(folder / _file_name(name), _sealed(name, marshal.dumps(objects)))
            clear_old_files(folder)
            return


def clear_old_files(folder: Path) -> None:
    """Remove what this install cached before it was upgraded. Other installs may share the folder, and keep theirs."""
    note = folder / f"classtally-{_digest(_KERNELS, sys.prefix)}.key"
    with suppress(OSError):
        earlier = note.read_text() if note.exists() else None
        if earlier == code_key():
            return
        write_atomically(note, code_key().encode())
        in_use = {other.read_text() for other in folder.glob("classtally-*.key")}
        for path in folder.iterdir():
            is_of_0_2 = re.fullmatch(r"\w+-[0-9a-f]{20}\.kernel", path.name)
            if is_of_0_2 or (earlier and earlier not in in_use and earlier in path.name):
                path.unlink(missing_ok=True)
