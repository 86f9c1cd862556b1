"""Counting files on Dask's workers. Only saved states travel."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

from classtally._kernels.threads import thread_limit
from classtally._logs.options import LogOptions
from classtally._logs.options.wanted import Wanted
from classtally._logs.pipeline.run import count_logs, with_score_width_known
from classtally._logs.readers.dispatch import file_jobs, parts_of
from classtally._logs.readers.header import ColumnChoice, Lack
from classtally._logs.readers.notes import Notes
from classtally._logs.readers.reading import Reading
from classtally._logs.sources.find import LogFile
from classtally._state.container import pack, unpack
from classtally._state.encoding import decode, encode
from classtally._state.settings import NEWEST_FORMAT_VERSION
from classtally._state.state import State
from classtally._support.errors import FileError, InputError
from classtally._support.extras import require
from classtally._support.files import is_url

_FAN_IN = 8


class _Partial(NamedTuple):
    """What a worker sends back."""

    state: bytes
    notes: Notes
    found: set[Wanted]
    lacking: dict[Wanted, Lack]


def count_with_dask(address: str, files: Sequence[LogFile], reading: Reading) -> State:
    distributed = require("distributed", "dask")
    if piped := [file.name for file in files if file.size is None]:
        raise InputError(f"Workers can't read {piped[0]}, which is a pipe. Save it to a file, or leave out --dask.")
    files = [file if is_url(file.path) else file._replace(path=os.path.abspath(file.path)) for file in files]
    _read_start(files, reading)
    options = replace(reading.options, paths=(), map=reading.options.renames)
    with _client(distributed, address) as client:
        parts = [part for file in files for part in parts_of(file, reading)]
        total = _count_parts(distributed, client, parts, options, reading)
        if total is None:
            whole_texts = list(dict.fromkeys(part._replace(byte_range=None) for part in parts))
            total = _count_parts(distributed, client, whole_texts, options, reading)
    reading.columns.found |= total.found
    reading.columns.lacking |= total.lacking
    reading.notes.add(total.notes)
    return _unpacked(total.state, options)


def _read_start(files: Sequence[LogFile], reading: Reading) -> None:
    """Guess the columns and the width of the scores here, so that all workers agree on them."""
    first = Reading(reading.options)
    first.columns = reading.columns
    with closing(file_jobs(files, first)) as jobs:
        job = next(jobs, None)
        if job is not None:
            with_score_width_known(job, first)
    if first.score_width is not None:
        reading.set_score_width(first.score_width)


def _count_parts(distributed: Any, client: Any, parts: Sequence[LogFile], options: LogOptions, reading: Reading) -> Any:
    """None if a part of a text file failed: only from the file's start are its quotes and line numbers known."""
    level = counted = [client.submit(_count, part, options, reading.columns, pure=False) for part in parts]
    by_key = {future.key: part for future, part in zip(counted, parts, strict=True)}
    while len(level) > 1:
        level = [
            client.submit(_merge, options, *level[first : first + _FAN_IN]) for first in range(0, len(level), _FAN_IN)
        ]
    # Once nothing here refers to a part's state, its worker can drop it after the merge.
    finished = distributed.as_completed(counted, loop=client.loop)
    del counted
    try:
        for future in finished:
            part = by_key[future.key]
            if future.status == "error":
                if part.byte_range is not None and isinstance(future.exception(), InputError):
                    return None
                future.result()
            reading.advance((part.size or 0) if part.byte_range is None else len(part.byte_range))
        return level[0].result()
    except distributed.KilledWorker as error:
        raise FileError(f"Dask workers kept dying ({error}). Check their memory and their logs.") from None


@contextmanager
def _client(distributed: Any, address: str) -> Iterator[Any]:
    if address == "local":
        options = {"n_workers": thread_limit(), "threads_per_worker": 1, "silence_logs": logging.CRITICAL}
        with (
            distributed.LocalCluster(
                host="127.0.0.1",
                dashboard_address=None,
                scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
                **options,
            ) as workers,
            distributed.Client(workers, set_as_default=False) as client,
        ):
            yield client
        return
    try:
        client = distributed.Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise FileError(f"Can't reach a Dask scheduler at {address} ({error}). Pass its address, or local.") from None
    with client:
        yield client


def _count(part: LogFile, options: LogOptions, columns: ColumnChoice) -> _Partial:
    reading = Reading(options)
    reading.columns = columns
    state = count_logs([part], reading, threads=1)  # the worker has its own threads
    return _Partial(_packed(state), reading.notes, columns.found, columns.lacking)


def _merge(options: LogOptions, *partials: _Partial) -> _Partial:
    # Into new objects: if Dask calls this again, it must find its inputs as they were.
    total = State(options.settings)
    notes = Notes()
    found: set[Wanted] = set()
    lacking: dict[Wanted, Lack] = {}
    for each in partials:
        total.add(_unpacked(each.state, options).view())
        notes.add(each.notes)
        found |= each.found
        lacking |= each.lacking
    return _Partial(_packed(total), notes, found, lacking)


def _packed(state: State) -> bytes:
    entry, arrays = encode(state, "")
    return pack({"version": NEWEST_FORMAT_VERSION, **entry}, arrays)


def _unpacked(data: bytes, options: LogOptions) -> State:
    return decode(options.settings, *unpack(data, "A worker's state"), "")
