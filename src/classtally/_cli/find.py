"""`classtally find`."""

from argparse import Namespace
from collections.abc import Sequence

from classtally._analysis.findings import FORMATS
from classtally._cli import output
from classtally._cli.counted import options_of, title_of
from classtally._cli.terminal import say
from classtally._logs.find.request import Request
from classtally._logs.find.run import search_logs, with_baseline
from classtally._logs.sources.find import LogFile
from classtally._support.errors import ClasstallyWarning, InputError


def run(arguments: Namespace, said: Sequence[str]) -> None:
    """`said` are the warnings that have been printed already."""
    options = options_of(arguments)
    output.refuse_unwritable(arguments)
    destinations = output.destinations(arguments)
    for path, report_format in destinations:
        if report_format.name not in FORMATS:
            raise InputError(f"{path} would be {report_format.display_name}. find writes {', '.join(FORMATS)}.")
    warnings = [ClasstallyWarning("flags", text) for text in said]
    if arguments.title and not any(each.format.has_title for each in destinations):
        warnings.append(ClasstallyWarning("unused", "--title is not used: JSON has none."))
    titles = []

    def on_found(files: list[LogFile]) -> None:
        output.refuse_overwriting(arguments, files)
        titles.append(title_of(files))

    baseline = with_baseline(options, arguments.baseline) if arguments.baseline else None
    request = Request._make(getattr(arguments, name) for name in Request._fields)
    findings, warnings = search_logs(options, baseline, request, on_found, warnings=warnings)

    titles_by_format = {"json": None, "html": arguments.title or titles[0]}
    for destination in destinations:
        name = destination.format.name
        output.write_report(findings.report(name, title=titles_by_format.get(name, arguments.title)), destination)
    for warning in warnings[len(said) :]:
        say(f"warning: {warning}")
