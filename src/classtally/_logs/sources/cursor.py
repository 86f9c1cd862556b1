"""How far a file has been counted, with the checksums by which that part is known again."""

import zlib
from dataclasses import dataclass

HEAD_BYTES = 4096  # saved states depend on it
_TAIL_BYTES = 256


@dataclass
class Cursor:
    """Text is measured after decompressing and decoding, and only in whole records."""

    length: int = 0
    crc: int = 0
    head: int = 0  # the checksum of the first `HEAD_BYTES`
    tail_size: int = 0  # 0 until something beyond a header has been counted
    tail: int = 0  # the checksum of the last `tail_size` bytes
    line: int = 1  # the number of the next
    header: str = ""  # of a CSV, or of the log before it, for a file that starts without one
    is_waiting: bool = False  # for the end of a last line
    has_more: bool = False  # a watcher has left whole lines for its next round

    def advance(self, data: bytes | bytearray | memoryview) -> None:
        if self.length < HEAD_BYTES:
            self.head = zlib.crc32(data[: HEAD_BYTES - self.length], self.head)
        self.length += len(data)
        self.crc = zlib.crc32(data, self.crc)
        tail = data[-_TAIL_BYTES:]
        self.tail_size = len(tail)
        self.tail = zlib.crc32(tail)


def line_end_of(start: bytes) -> bytes:
    """What ends the lines of a text that starts so. A last carriage return may yet be followed by a line feed."""
    return b"\r" if b"\r" in start[:-1] and b"\n" not in start else b"\n"
