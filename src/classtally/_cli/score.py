"""`classtally score` and `classtally compare`."""

import hashlib
import os
from argparse import Namespace
from collections.abc import Sequence
from functools import partial

from classtally._api.base import holding
from classtally._cli.counted import Counted, title_of
from classtally._cli.output import refuse_overwriting
from classtally._logs.options import LogOptions
from classtally._logs.score import class_for, score_logs
from classtally._logs.sources.find import LogFile
from classtally._state.merge import check_shard
from classtally._support.errors import InputError
from classtally._support.files import is_url


def run(arguments: Namespace, options: LogOptions) -> Counted:
    if arguments.command == "compare" and len(options.models) < 2:
        raise InputError("compare needs two models. Pass --pred, --score or --pred-file twice, or more often.")
    kind = class_for(options)
    shard = check_shard(arguments.shard)
    state, files, warnings = score_logs(options, partial(refuse_overwriting, arguments))
    notes = list(map(str, warnings))
    if arguments.save:
        if shard is None and not state.shards:
            shard = _shard_id(holding(kind, state).to_bytes(), files)
        holding(kind, state, shard).save(arguments.save)  # first, so that no later error costs the counting
    elif shard is not None and not options.update:
        notes.append("--shard is not used: it names the state that --save writes.")
    return Counted(holding(kind, state).result(), title_of(files), notes)


def _shard_id(saved: bytes, files: Sequence[LogFile]) -> str:
    """The same job gives the same id, so a merge refuses a job that ran twice."""
    digest = hashlib.sha256(saved)
    for name, size in sorted((_full_name(file), file.size or 0) for file in files):
        digest.update(os.fsencode(f"{name}\0{size}\0"))
    return digest.hexdigest()[:20]


def _full_name(file: LogFile) -> str:
    if file.size is None:  # a pipe
        return "-"
    return file.path if is_url(file.path) else os.path.realpath(file.path)
