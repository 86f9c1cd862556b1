"""The names that a log's files take as they are rotated and compressed."""

import os
import re
from collections.abc import Iterator

_COMPRESSED = (".gz", ".zst", ".zstd")
_MARK_AFTER = re.compile(r"(.+?)[.-]\d[\d._T-]*")  # app.log.1, app.log-20260301
_MARK_INSIDE = re.compile(r"(.+?)(?:\.\d{1,4}|[._-]\d{4}-?\d\d-?\d\d[\d._T-]*)(\.[A-Za-z]+)")  # app.20260301.log
_DATE = re.compile(r"\d{4}-?\d\d-?\d\d")


def uncompressed(path: str) -> str:
    return path.rpartition(".")[0] if path.endswith(_COMPRESSED) else path


def live_names(name: str) -> Iterator[str]:
    """The names of the logs that a file of this name may have been rotated from."""
    name = uncompressed(name)
    if match := _MARK_AFTER.fullmatch(name):
        yield match[1]
    if match := _MARK_INSIDE.fullmatch(name):
        yield match[1] + match[2]


def lies_beside_its_log(path: str) -> bool:
    folder, name = os.path.split(path)
    return any(os.path.exists(os.path.join(folder, live)) for live in live_names(name))


def is_being_compressed(path: str) -> bool:
    """Whether the original still lies beside a compressed file."""
    return path != uncompressed(path) and os.path.exists(uncompressed(path))


def is_dated(path: str) -> bool:
    """Rotation uses a numbered name again and again, and a dated one once."""
    return bool(_DATE.search(os.path.basename(path)))


def shape(name: str) -> str:
    """The same for names that differ only in their numbers and their compression."""
    return re.sub(r"\d+", "0", uncompressed(name))
