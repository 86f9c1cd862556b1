from collections.abc import Sequence

from classtally._cli import output
from classtally._cli.arguments import make_parser
from classtally._cli.commands import count_logs, merge_files, options_of
from classtally._cli.gates import failures, known_label, read_gate
from classtally._cli.terminal import say
from classtally._support.errors import InputError

GATE_FAILED = 1
_MAX_FAILURES = 20


def run_command(argv: Sequence[str]) -> int:
    parser = make_parser()
    arguments, rest = parser.parse_known_args(argv)
    if unknown := [word for word in rest if word.startswith("-") and word != "-"]:
        parser.error(f"unknown option {unknown[0]}")
    arguments.paths += rest  # files may stand between the options too
    options = options_of(arguments)
    overall, each = (
        [read_gate(text, options.label) for text in texts] for texts in (arguments.require, arguments.require_each)
    )
    exclude = [options.label(text, "--exclude") for text in arguments.exclude]
    output.check_destinations(arguments)
    if arguments.command != "merge":
        if each and not (options.by or options.time):
            raise InputError("--require-each needs slices. Pass --by or --time.")
        if options.weight and (getattr(arguments, "intervals", False) or any(gate.field for gate in overall + each)):
            raise InputError("Weights give no intervals. If they count identical rows, pass them as --count.")

    counted = merge_files(arguments) if arguments.command == "merge" else count_logs(arguments, options)
    if arguments.save:
        counted.state.save(arguments.save)  # first, so that no later error costs the counting
    result = counted.state.result()
    exclude = [known_label(result, text, label) for text, label in zip(arguments.exclude, exclude, strict=True)]

    summary = output.summarize(result, arguments, exclude)
    notes = [*counted.warnings, *summary["warnings"]]
    failed = failures(result, overall, each, exclude, notes.append)
    summary["warnings"] = list(dict.fromkeys(notes))
    kind = output.format_of(arguments)
    output.deliver(output.render(kind, summary, result, counted), kind, arguments.output)
    for warning in summary["warnings"]:
        say(f"warning: {warning}")
    for line in failed[:_MAX_FAILURES]:
        say(line)
    if len(failed) > _MAX_FAILURES:
        say(f"and {len(failed) - _MAX_FAILURES:,} more gates fail.")
    return GATE_FAILED if failed else 0
