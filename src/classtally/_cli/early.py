"""Refusing the metrics and gates that a log's options can never give, before any row is read."""

from argparse import Namespace
from dataclasses import replace

from classtally._logs.options import LogOptions
from classtally._metrics.kinds import Area, Loss, Whole
from classtally._metrics.names import Request, read_name
from classtally._metrics.registry import parse
from classtally._metrics.tables import ResultTables
from classtally._reports.focus import Asked, Focus
from classtally._reports.gates.parsing import parse_gate
from classtally._state.snapshot import Snapshot
from classtally._state.state import State
from classtally._support.errors import InputError, quote
from classtally._tasks import settings_of_one


def refuse_impossible(arguments: Namespace, options: LogOptions) -> None:
    gates = [parse_gate(text) for text in (*arguments.require, *arguments.require_each)]
    requests = [*map(read_name, arguments.metric), *(gate.request for gate in gates if not gate.is_on_rows)]
    if arguments.require_each and not options.group_names:
        raise InputError("--require-each needs slices. Pass --by, --cut or --time.")
    tested = [gate for gate in gates if gate.tests_rows]
    if (getattr(arguments, "intervals", False) or tested) and not options.cluster:
        _refuse_without_clusters(options)
    if not requests:
        return
    options.check()
    for request in requests:
        _refuse_metric(request, options)
    for gate in tested:
        name = parse(gate.request.name)
        if isinstance(name.metric, Area | Whole) and not options.cluster:
            raise InputError(
                f"The gate {quote(gate.text)} needs an interval, which {name.title} has only with --cluster. "
                "Pass the column of each row's user or document, or else of the row's own id."
            )


def _refuse_without_clusters(options: LogOptions) -> None:
    if options.weight:
        raise InputError(
            "Weights give intervals only with --cluster. If they count identical rows, pass them as --count."
        )
    if options.spans:
        raise InputError("Entities give intervals only with --cluster. For CoNLL, pass --cluster sentence.")


def _refuse_metric(request: Request, options: LogOptions) -> None:
    if request.statistic and not options.group_names:
        raise InputError(f"{request} is a statistic over slices. Pass --by, --cut or --time.")
    settings = options.settings
    if settings.needs_scores:  # the classes and the tables then follow from the width of the first row's scores
        return
    metric = parse(request.name).metric
    if isinstance(metric, Area | Loss) or "ranks" in metric.tables:
        raise InputError(f"{request.name} needs scores. Pass their column as --score, in place of --pred.")
    if "paired" in settings.task.saved_as:
        settings = replace(settings_of_one(settings), confusion=settings.task.has_one_label)
    empty = ResultTables(Snapshot(State(settings)))
    asked = Asked(read_label=lambda text: options.label(text, "A label in the options"))
    for measure in Focus([empty], (), asked).expanded(request):
        measure.in_a_slice.value(empty)
