"""What every command does around its counting: check, report, and judge the gates."""

import importlib
import os
import sys
import warnings
from collections.abc import Sequence

from classtally._cli import output
from classtally._cli.arguments import make_parser
from classtally._cli.counted import options_of
from classtally._cli.gates import Judge, read_gate
from classtally._cli.terminal import say
from classtally._reports.outline import gate_name
from classtally._support.errors import ClasstallyWarning, InputError

GATE_FAILED = 1
_MAX_FAILURES = 20


def run_command(argv: Sequence[str]) -> int:
    parser = make_parser()
    arguments, rest = parser.parse_known_args(argv)
    if unknown := [word for word in rest if word.startswith("-") and word != "-"]:
        parser.error(f"unknown option {unknown[0]}")
    arguments.paths += rest  # files may stand between the options too
    if getattr(arguments, "spans", False) not in (True, False) and os.path.exists(arguments.spans):
        arguments.paths, arguments.spans = [arguments.spans, *arguments.paths], True  # a file, and no scheme
    command, options = arguments.command, options_of(arguments)
    overall, each = (
        [read_gate(text, command) for text in texts] for texts in (arguments.require, arguments.require_each)
    )
    destinations = output.destinations(arguments)
    if command in ("score", "watch", "diff") and len(options.models) > 1:
        raise InputError(f"{command} takes one column of predictions. For two models, use classtally compare.")
    if command not in ("merge", "diff"):
        if each and not (options.by or options.time):
            raise InputError("--require-each needs slices. Pass --by or --time.")
        needs_intervals = arguments.intervals or any(gate.needs_interval for gate in overall + each)
        if needs_intervals and options.weight and not options.cluster:
            raise InputError(
                "Weights give intervals only with --cluster. If they count identical rows, pass them as --count."
            )
        if needs_intervals and options.spans and not options.cluster:
            raise InputError("Entities give intervals only with --cluster. For CoNLL, pass --cluster sentence.")

    with warnings.catch_warnings(record=True, action="always", category=ClasstallyWarning) as caught:
        module = importlib.import_module(f"{__package__}.{'score' if command == 'compare' else command}")
        result, title, notes, failure, printed = module.run(arguments, options)
        judge = Judge(result, options, arguments.exclude, arguments.min_rows)
        gates = judge.outcomes(overall, each)
    notes += [*(str(entry.message) for entry in caught if entry.category is ClasstallyWarning), *judge.notes]
    reports = output.Reports(result, arguments, judge.exclude, gates, notes, arguments.title or title)
    if arguments.title and not any(kind in ("html", "junit", "text", "markdown") for _, kind in destinations):
        notes.append("--title is not used: JSON and CSV have none.")
    if command == "watch" and not (arguments.output or arguments.format or sys.stdout.isatty()):
        destinations = []  # its last line is the report
    for path, kind, report in [(path, kind, reports.render(kind)) for path, kind in destinations]:
        output.deliver(report, kind, path)
    for warning in reports.summary(destinations[0][1] if destinations else "text")["warnings"]:
        if warning not in printed:
            say(f"warning: {warning}")
    failed = [gate for gate in gates if not gate["holds"]]
    for gate in failed[:_MAX_FAILURES]:
        say(f"{gate['gate']} fails{gate_name(gate).removeprefix(gate['gate'])}: {gate['reason']}.")
    if len(failed) > _MAX_FAILURES:
        say(f"and {len(failed) - _MAX_FAILURES:,} more gates fail.")
    if failure is not None:
        raise failure
    return GATE_FAILED if failed else 0
