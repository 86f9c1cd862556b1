"""The steps of every command: parse, check, run, report and deliver."""

import importlib
import os
import sys
import warnings
from argparse import ArgumentParser, Namespace
from collections.abc import Collection, Sequence
from functools import partial
from typing import NamedTuple

from classtally._cli import output
from classtally._cli.arguments import make_parser, override_warnings
from classtally._cli.counted import Counted, options_of
from classtally._cli.early import refuse_impossible
from classtally._cli.terminal import say
from classtally._logs.options import LogOptions
from classtally._reports.focus import Asked, read_leading_name
from classtally._reports.gates.parsing import Gate, parse_gate, require_for_slices, require_one_result
from classtally._reports.report import ReportOptions, Reports, make_reports
from classtally._reports.wording import gate_scope
from classtally._support.errors import ClasstallyWarning, InputError

GATE_FAILED = 1
_MAX_FAILURES = 20


class _Job(NamedTuple):
    """A command line that has been read."""

    arguments: Namespace
    options: LogOptions
    require: list[Gate]
    require_each: list[Gate]
    destinations: list[output.Destination]


def run_command(argv: Sequence[str]) -> int:
    """The exit status, unless an error is raised."""
    arguments, unused_keys = _read_arguments(argv)
    if arguments.command == "compile":
        from classtally._cli.compile import compile_all

        compile_all()
        return 0
    overrides = [*override_warnings(arguments), *unused_keys]
    for warning in overrides:  # at once: they may explain an error, and a watch may run for days
        say(f"warning: {warning}")
    if arguments.command == "find":  # it has no gates and no state
        importlib.import_module(f"{__package__}.find").run(arguments, overrides)
        return 0
    job = _job_of(arguments)
    _check(job)
    counted = _run(job)
    reports = _report(job, counted._replace(warnings=[*overrides, *counted.warnings]))
    _deliver(job, reports, {*overrides, *counted.printed})
    if counted.failure is not None:
        raise counted.failure
    return 0 if all(gate["holds"] for gate in reports.gates) else GATE_FAILED


def _job_of(arguments: Namespace) -> _Job:
    options = options_of(arguments)
    require = [_parse_gate(text, arguments.command) for text in arguments.require]
    require_each = [_parse_gate(text, arguments.command) for text in arguments.require_each]
    for gate in require_each:
        require_for_slices(gate)
    for name in arguments.metric:
        read_leading_name(name)
    output.refuse_unwritable(arguments)
    return _Job(arguments, options, require, require_each, output.destinations(arguments))


def _read_arguments(argv: Sequence[str]) -> tuple[Namespace, list[str]]:
    """With those of --config, and what there is to say of that file."""
    parser = make_parser()
    arguments = _parse_arguments(parser, argv)
    path = getattr(arguments, "config", None)
    if path is None:
        return arguments, []
    from classtally._cli.config import config_flags

    command, *passed = argv
    words, unused_keys = config_flags(path, parser, command, passed)
    try:
        # The flag after them keeps a last --spans from taking a file for its value.
        return _parse_arguments(parser, [command, *words, f"--config={path}", *passed]), unused_keys
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _parse_arguments(parser: ArgumentParser, argv: Sequence[str]) -> Namespace:
    arguments, rest = parser.parse_known_args(argv)
    for word in rest:
        if word.startswith("-") and word != "-":
            parser.error(f"unknown option {word}")
        if arguments.command == "compile":
            parser.error(f"compile takes no files, and got {word}")
        arguments.paths.append(word)  # files may stand between the options too
    spans = getattr(arguments, "spans", False)
    if isinstance(spans, str) and os.path.exists(spans):  # a file, and no scheme
        arguments.paths = [spans, *arguments.paths]
        arguments.spans = True
    return arguments


def _parse_gate(text: str, command: str) -> Gate:
    gate = parse_gate(text)
    if command in ("score", "watch"):
        require_one_result(gate)
    return gate


def _check(job: _Job) -> None:
    """Refuse flags that don't go together, before any file is read."""
    command = job.arguments.command
    options = job.options
    if command in ("score", "watch", "diff") and len(options.models) > 1:
        raise InputError(f"{command} takes one column of predictions. For two models, use classtally compare.")
    if command not in ("merge", "diff"):  # saved states may hold what no flag names
        refuse_impossible(job.arguments, options)


def _run(job: _Job) -> Counted:
    """Only the command's own module is imported. What it warns of goes into the report."""
    name = "score" if job.arguments.command == "compare" else job.arguments.command
    with warnings.catch_warnings(record=True, action="always", category=ClasstallyWarning) as caught:
        counted: Counted = importlib.import_module(f"{__package__}.{name}").run(job.arguments, job.options)
    messages = [str(entry.message) for entry in caught if entry.category is ClasstallyWarning]
    return counted._replace(warnings=[*counted.warnings, *messages])


def _report(job: _Job, counted: Counted) -> Reports:
    options = ReportOptions(
        exclude=job.arguments.exclude,
        intervals=getattr(job.arguments, "intervals", False),
        asked=Asked(
            job.arguments.metric, job.arguments.min_rows, partial(job.options.label, flag="A label in the options")
        ),
        require=job.require,
        require_each=job.require_each,
        title=job.arguments.title,
        default_title=counted.title,
        warnings=counted.warnings,
    )
    return make_reports(counted.result, [destination.format for destination in job.destinations], options)


def _deliver(job: _Job, reports: Reports, printed: Collection[str]) -> None:
    if not _has_reported_already(job.arguments):
        for report, destination in zip(reports.texts, job.destinations, strict=True):
            output.write_report(report, destination)
    for warning in reports.warnings:
        if warning not in printed:
            say(f"warning: {warning}")
    failed = [gate for gate in reports.gates if not gate["holds"]]
    for gate in failed[:_MAX_FAILURES]:
        say(f"{gate['gate']} fails{gate_scope(gate)}: {gate['reason']}.")
    if len(failed) > _MAX_FAILURES:
        say(f"and {len(failed) - _MAX_FAILURES:,} more gates fail.")


def _has_reported_already(arguments: Namespace) -> bool:
    """Into a pipe, the last line that a watch wrote is its report."""
    return arguments.command == "watch" and not (arguments.output or arguments.format or sys.stdout.isatty())
