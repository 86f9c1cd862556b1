"""Writing files whole or not at all, and naming the file when the system refuses."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from classtally._support.errors import ClasstallyError, FileError, MissingFileError

PathLike = str | os.PathLike[str]


@contextmanager
def naming_file(action: str, path: PathLike) -> Iterator[None]:
    """Turn an `OSError` into the product's own error."""
    try:
        yield
    except (ClasstallyError, BrokenPipeError):
        raise
    except OSError as error:
        kind = MissingFileError if isinstance(error, FileNotFoundError) else FileError
        raise kind(f"Can't {action} {path}: {error.strerror or error}. Check the path.") from error


def write_atomically(path: PathLike, data: bytes) -> None:
    """Replace the file at `path`, so that a crash leaves either the old content or the new."""
    with naming_file("write", path):
        if Path(path).exists() and not Path(path).is_file():
            Path(path).write_bytes(data)  # renaming over a device or a pipe would destroy it
            return
        target = Path(path).resolve()
        temporary = target.with_name(f".classtally-{os.urandom(8).hex()}.tmp")
        try:
            with temporary.open("xb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                temporary.chmod(stat.S_IMODE(target.stat().st_mode))
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)
