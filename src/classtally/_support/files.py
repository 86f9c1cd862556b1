"""Writing files whole or not at all, and naming the file when the system refuses."""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from classtally._support.errors import ClasstallyError, FileError, MissingFileError
from classtally._support.extras import require
from classtally._support.temporary import remove_abandoned, temporary_beside
from classtally._support.urls import without_secrets

PathLike = str | os.PathLike[str]


def is_url(path: PathLike) -> bool:
    return isinstance(path, str) and "://" in path and bool(re.match(r"[A-Za-z][A-Za-z0-9+]+://", path))


def is_http(path: str) -> bool:
    return path.startswith(("http://", "https://"))


def file_system(url: PathLike) -> tuple[Any, str]:
    """The fsspec file system of a URL, and the path on it."""
    fsspec = require("fsspec", "remote")
    try:
        return fsspec.url_to_fs(url)
    except (ImportError, ValueError) as error:
        raise FileError(f"Can't open {url}: {str(error).rstrip('.')}.") from _cause(error, url)


def exists(path: str) -> bool:
    if not is_url(path):
        return os.path.exists(path)
    system, inner = file_system(path)
    return bool(system.exists(inner))


def open_file(path: PathLike, **options: Any) -> Any:
    """For reading bytes. `options` are for fsspec."""
    if not is_url(path):
        return Path(path).open("rb")
    system, inner = file_system(path)
    system.invalidate_cache(inner)  # or a size that was listed earlier would cut the file short
    return system.open(inner, "rb", **options)


@contextmanager
def naming_file(action: str, path: PathLike) -> Iterator[None]:
    """Turn an `OSError` into the product's own error."""
    try:
        yield
    except (ClasstallyError, BrokenPipeError):
        raise
    except OSError as error:
        kind = MissingFileError if isinstance(error, FileNotFoundError) else FileError
        raise kind(f"Can't {action} {path}: {error.strerror or error}. Check the path.") from _cause(error, path)
    except Exception as error:
        if not is_url(path) or isinstance(error, MemoryError):
            raise
        # Each store's client has errors of its own.
        text = f"Can't {action} {path}: {error}. Check the address and the credentials."
        raise FileError(text) from _cause(error, path)


def _cause(error: Exception, path: PathLike) -> Exception | None:
    """A traceback would print the client's own error, with the whole URL."""
    return error if without_secrets(str(path)) == str(path) else None


def write_atomically(path: PathLike, data: bytes) -> None:
    """Replace the file at `path`, so that a crash leaves either the old content or the new."""
    with naming_file("write", path):
        if is_url(path):
            system, path = file_system(path)
            if not getattr(system, "local_file", False):
                system.pipe_file(path, data)  # an object store shows an object only once it is whole
                return
        if re.fullmatch(r"/dev/(stdout|stderr|fd/\d+)|/proc/self/fd/\d+", os.path.abspath(path)) or (
            Path(path).exists() and not Path(path).is_file()
        ):
            with Path(path).open("ab") as stream:  # renaming would destroy it, or what the shell has opened for it
                stream.write(data)
            return
        target = Path(path).resolve()
        remove_abandoned(target.parent)
        with temporary_beside(target) as temporary:
            with temporary.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                temporary.chmod(stat.S_IMODE(target.stat().st_mode))
            temporary.replace(target)
