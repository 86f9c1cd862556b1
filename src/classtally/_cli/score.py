"""`classtally score` and `classtally compare`."""

import hashlib
import os
from argparse import Namespace
from functools import partial

from classtally._api.accumulator import Accumulator
from classtally._cli.counted import Counted, title_of
from classtally._cli.output import refuse_overwriting
from classtally._logs.options import LogOptions
from classtally._logs.score import score_logs
from classtally._state.merge import check_shard
from classtally._support.errors import InputError
from classtally._support.files import is_url


def run(arguments: Namespace, options: LogOptions) -> Counted:
    kind: type = Accumulator
    if arguments.command == "compare":
        from classtally._api.comparison import Comparison

        kind = Comparison
        if len(options.models) != 2:
            raise InputError("compare needs two models. Pass --pred twice, or --pred-file twice.")
    shard = check_shard(arguments.shard)
    state, files, warnings = score_logs(options, partial(refuse_overwriting, arguments))
    notes, holding = list(map(str, warnings)), kind._holding  # type: ignore[attr-defined]
    if arguments.save:
        if shard is None and not state.shards:
            # The same job gives the same id, so a merge refuses a job that ran twice.
            digest = hashlib.sha256(holding(state).to_bytes())
            names = (
                "-" if file.size is None else file.path if is_url(file.path) else os.path.realpath(file.path)
                for file in files
            )
            for name, size in sorted(zip(names, (file.size or 0 for file in files), strict=True)):
                digest.update(os.fsencode(f"{name}\0{size}\0"))
            shard = digest.hexdigest()[:20]
        holding(state, shard).save(arguments.save)  # first, so that no later error costs the counting
    elif shard is not None and not options.update:
        notes.append("--shard is not used: it names the state that --save writes.")
    return Counted(holding(state).result(), title_of(files), notes)
