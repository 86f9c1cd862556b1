"""The saved container: an uncompressed `.npz` with a JSON header, sealed by a digest.

docs/format.md describes the bytes.
"""

import hashlib
import io
import json
import math
import zipfile
from collections.abc import Mapping
from typing import Any

import numpy as np

from classtally._state.settings import NEWEST_FORMAT_VERSION
from classtally._state.sparse import Array
from classtally._support.errors import InputError
from classtally._support.terms import or_flag

_HEADER = "header.json"
_SEAL = b"classtally sha256 "
_DIGEST_LENGTH = 64


def pack(header: Mapping[str, Any], arrays: Mapping[str, Array]) -> bytes:
    """Bytes that depend on nothing but the arguments. The header starts with the format's `version`."""
    text = json.dumps(header, separators=(",", ":"), ensure_ascii=False)
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(_entry(_HEADER), text.encode(errors="surrogatepass"))
        for name, array in arrays.items():
            stored = np.ascontiguousarray(array, narrowest_type(array))
            with archive.open(_entry(f"{name}.npy"), "w", force_zip64=stored.nbytes > 2**30) as member:
                np.lib.format.write_array_header_1_0(member, np.lib.format.header_data_from_array_1_0(stored))
                member.write(stored.reshape(-1).view(np.uint8).data)
        archive.comment = _SEAL + bytes(_DIGEST_LENGTH)
    with buffer.getbuffer() as data:
        data[-_DIGEST_LENGTH:] = _digest(data)
    return buffer.getvalue()


def unpack(data: bytes, source: str) -> tuple[dict[str, Any], dict[str, Array]]:
    """The header and the arrays, which are no larger than `data`."""
    if not data[:-_DIGEST_LENGTH].endswith(_SEAL):
        if data.startswith(b"PK") and _HEADER.encode() in data[:64]:
            raise InputError(f"{source} is cut short or damaged. Save or copy it again.")
        raise InputError(f"{source} is not a classtally state. Pass a file written by save(){or_flag('--save')}.")
    if _digest(memoryview(data)) != data[-_DIGEST_LENGTH:]:
        raise InputError(f"{source} was altered or damaged: its digest doesn't match. Save or copy it again.")
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        entries = archive.infolist()
        if any(entry.compress_type != zipfile.ZIP_STORED for entry in entries):
            raise ValueError("a member is compressed")
        if sum(entry.file_size for entry in entries) > len(data):
            raise ValueError("members overlap")
        header = json.loads(archive.read(_HEADER))
        if header["version"] > NEWEST_FORMAT_VERSION:
            raise InputError(
                f"{source} has format version {header['version']}, and this classtally reads up to "
                f"{NEWEST_FORMAT_VERSION}. Upgrade classtally."
            )
        names = (name for name in archive.namelist() if name != _HEADER)
        return header, {name.removesuffix(".npy"): _read_array(archive.read(name)) for name in names}


def _entry(name: str) -> zipfile.ZipInfo:
    entry = zipfile.ZipInfo(name)  # dated 1980, so the time of saving leaves no trace
    entry.create_system = 3  # the default differs on Windows
    entry.external_attr = 0o644 << 16
    return entry


def _digest(data: memoryview) -> bytes:
    return hashlib.sha256(data[:-_DIGEST_LENGTH]).hexdigest().encode()


def narrowest_type(array: Array) -> np.dtype[Any]:
    return (array.dtype if array.dtype.kind == "f" else np.min_scalar_type(array.max(initial=0))).newbyteorder("<")


def _read_array(member: bytes) -> Array:
    # np.load would allocate whatever shape the member claims to have.
    stream = io.BytesIO(member)
    np.lib.format.read_magic(stream)
    shape, fortran_order, dtype = np.lib.format.read_array_header_1_0(stream)
    if fortran_order or dtype.kind not in "uf":
        raise ValueError(f"an array has the type {dtype}")
    return np.frombuffer(member, dtype, math.prod(shape), stream.tell()).reshape(shape)
