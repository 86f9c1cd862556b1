"""`classtally merge`: saved states, added up and cut again."""

from argparse import Namespace

from classtally._cli.counted import Counted, title_of
from classtally._cli.output import refuse_overwriting
from classtally._cli.states import find_states, merged
from classtally._logs.options import LogOptions


def run(arguments: Namespace, options: LogOptions) -> Counted:
    notes: list[str] = []
    files = find_states(arguments.paths, notes)
    refuse_overwriting(arguments, files)
    total = merged(files, options, notes, arguments.skip_duplicates)
    if arguments.save:
        total.save(arguments.save)
    return Counted(total.result(), title_of(files), notes)
