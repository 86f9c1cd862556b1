"""Counting files on a Dask cluster. Only saved states travel."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import Any

from classtally._kernels.threads import thread_limit
from classtally._logs.options import LogOptions
from classtally._logs.pipeline.run import count_tasks, with_scores_settled
from classtally._logs.readers.dispatch import file_tasks, parts_of
from classtally._logs.readers.header import ColumnChoice
from classtally._logs.readers.notes import Notes
from classtally._logs.readers.reading import Reading
from classtally._logs.sources.find import LogFile
from classtally._state.container import pack, unpack
from classtally._state.encoding import decode, encode
from classtally._state.state import State
from classtally._support.errors import FileError, InputError
from classtally._support.extras import require
from classtally._support.files import is_url

Partial = tuple[bytes, Notes]

_FAN_IN = 8


def count_on_cluster(address: str, sources: Sequence[LogFile], reading: Reading) -> State:
    distributed = require("distributed", "dask")
    if piped := [source.name for source in sources if source.size is None]:
        raise InputError(f"Workers can't read {piped[0]}, which is a pipe. Save it to a file, or leave out --dask.")
    sources = [file if is_url(file.path) else file._replace(path=os.path.abspath(file.path)) for file in sources]
    first = Reading(reading.options)
    first.columns = reading.columns
    with closing(file_tasks(sources, first)) as tasks:  # settles the columns that are guessed, and the scores
        next(filter(None, (with_scores_settled(task, first) for task in tasks)), None)
    if first.score_width is not None:
        reading.settle_scores(first.score_width)
    options = replace(reading.options, paths=(), map=reading.options.renames)
    with _client(distributed, address) as client:
        parts = [part for source in sources for part in parts_of(source, reading)]
        found = _count_parts(distributed, client, parts, options, reading)
        data, notes = found or _count_parts(distributed, client, _whole_texts(parts), options, reading)
    reading.columns.found |= notes.found
    reading.columns.lacking |= notes.lacking
    reading.notes.add(notes)
    return _unpacked(data, options)


def _whole_texts(parts: Sequence[LogFile]) -> list[LogFile]:
    return list(dict.fromkeys(part._replace(span=None) for part in parts))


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
                if part.span is not None and isinstance(future.exception(), InputError):
                    return None
                future.result()
            reading.advance(part.size or 0 if part.span is None else len(part.span))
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
            ) as cluster,
            distributed.Client(cluster, set_as_default=False) as client,
        ):
            yield client
        return
    try:
        client = distributed.Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise FileError(f"Can't reach a Dask scheduler at {address} ({error}). Pass its address, or local.") from None
    with client:
        yield client


def _count(part: LogFile, options: LogOptions, columns: ColumnChoice) -> Partial:
    reading = Reading(options)
    reading.columns = columns
    state = count_tasks(file_tasks([part], reading), reading, threads=1)  # the cluster has its own threads
    reading.notes.found, reading.notes.lacking = columns.found, columns.lacking
    return _packed(state), reading.notes


def _merge(options: LogOptions, *partials: Partial) -> Partial:
    # Into a new state: a retried task must find its inputs as they were.
    total, all_notes = State(options.settings), Notes()
    for data, notes in partials:
        total.add(_unpacked(data, options).view())
        all_notes.add(notes)
    return _packed(total), all_notes


def _packed(state: State) -> bytes:
    return pack(*encode(state, ""))


def _unpacked(data: bytes, options: LogOptions) -> State:
    return decode(options.settings, *unpack(data, "A worker's state"), "")
