"""The options of each command."""

import argparse
from collections.abc import Mapping
from typing import Any, NamedTuple, NoReturn

from classtally import __version__
from classtally._cli.reading_flags import add_limit_flags, add_reading_flags
from classtally._reports.formats import FORMATS
from classtally._reports.wording import capitalized
from classtally._support.errors import InputError


class _Command(NamedTuple):
    summary: str
    example: str
    most_used: str  # the flags that its help lists first


_FOR_GATES = "--metric --require --output"
REPORTING_COMMANDS = {
    "score": _Command(
        "report the metrics of prediction logs",
        "log.csv --true label --pred prediction --by region --require 'macro_f1>=0.8'",
        f"--true --pred --score --pos-label --by {_FOR_GATES}",
    ),
    "merge": _Command(
        "report on saved states, one or many",
        "'days/*.tally' --by region --output report.html",
        f"--by --where --save {_FOR_GATES}",
    ),
    "compare": _Command(
        "test whether models differ on the same rows",
        "log.csv --pred old --pred new --require 'macro_f1.low>0'",
        f"--true --pred --score --cluster --by {_FOR_GATES}",
    ),
    "diff": _Command(
        "say how and why the metrics moved between two sets of rows",
        "last_week.csv this_week.csv --by region --metric 'recall[fraud]'",
        f"--true --pred --score --by --cluster {_FOR_GATES}",
    ),
    "watch": _Command(
        "follow growing logs, and report as they grow",
        "log.jsonl --last 15m --by region",
        "--true --pred --by --last --listen --metric",
    ),
    "find": _Command(
        "search all columns for the slices in which the model is weak",
        "log.csv --metric macro_f1 --examples 3",
        "--true --pred --by --baseline --metric --examples --output",
    ),
}


class _Store(argparse.Action):
    """Keeps the last value, as argparse does, and lists in `overridden` the flags that had another before."""

    def __call__(self, parser: Any, namespace: argparse.Namespace, values: Any, option_string: Any = None) -> None:
        if option_string is not None:
            first_values = vars(namespace).setdefault("first_values", {})
            if first_values.setdefault(option_string, values) != values:
                vars(namespace).setdefault("overridden", []).append(option_string)
        setattr(namespace, self.dest, values)


def override_warnings(arguments: argparse.Namespace) -> list[str]:
    """They name no value, since that may be a URL with a password."""
    flags = dict.fromkeys(getattr(arguments, "overridden", ()))
    return [f"{flag} takes one value, and is given several. Only the last is used." for flag in flags]


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # An abbreviation that works today would break when a later option shares its start.
        super().__init__(**options, allow_abbrev=False)
        self.register("action", None, _Store)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See: {self.prog} --help")


class _Flags:
    """Takes flags as a parser or one of its groups does, and moves the most used to a group that comes first."""

    def __init__(self, parser: Any, most_used: Mapping[str, Any], group: Any) -> None:
        self._parser = parser
        self._most_used = most_used  # from each such flag to that group
        self._group = group

    def add_argument_group(self, title: str, description: str | None = None) -> "_Flags":
        return _Flags(self._parser, self._most_used, self._parser.add_argument_group(title, description))

    def add_argument(self, name: str, **options: Any) -> None:
        is_flag = name.startswith("-")
        (self._most_used.get(name, self._group) if is_flag else self._parser).add_argument(name, **options)


def _add_command(commands: Any, name: str, command: _Command) -> Any:
    parser = commands.add_parser(
        name,
        help=command.summary,
        usage=f"classtally {name} FILE... [options]",
        description=f"{capitalized(command.summary)}. For example:\n\n  classtally {name} {command.example}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    most_used = dict.fromkeys(command.most_used.split(), parser.add_argument_group("most used"))
    return _Flags(parser, most_used, parser.add_argument_group("general"))


def make_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="classtally",
        description="Exact classification metrics from prediction logs of any size.",
        epilog="Exit status: 0; 1 if a --require fails; 2 for bad input or usage.",
    )
    parser.add_argument("--version", action="version", version=f"classtally {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    parsers = {name: _add_command(commands, name, command) for name, command in REPORTING_COMMANDS.items()}
    score, merge, compare, diff, watch, find = parsers.values()

    logs = "CSV, TSV, JSON Lines, Parquet or Arrow files, globs, folders or URLs; - is standard input"
    for each in (score, compare, watch, find):
        each.add_argument("paths", nargs="*", metavar="FILE", help=logs)
    diff.add_argument("paths", nargs="*", metavar="SIDE", help="before, then after: each saved states, or logs")

    merge.add_argument("paths", nargs="+", metavar="STATE", help=".tally files, globs, folders or URLs")
    merge.add_argument("--skip-duplicates", action="store_true", help="leave out states whose shards are in already")

    for name, each in parsers.items():
        add_reading_flags(each, name)

    watch.add_argument("--last", metavar="SPAN", help="show a sliding window, such as 15m")
    watch.add_argument(
        "--listen", metavar="[HOST:]PORT", help="serve the counts to Prometheus (default host: 127.0.0.1)"
    )
    watch.add_argument(
        "--max-series", type=int, metavar="N", help="the most series that --listen gives slices (default: 10,000)"
    )
    watch.add_argument("--refresh", default="1s", metavar="SPAN", help="between reports (default: 1s)")

    for name, each in parsers.items():
        add_limit_flags(each, name)
        if each is find:
            _add_finding(each)
        else:
            _add_reporting(each, with_intervals=each not in (compare, diff), with_state=each is not diff)
        each.add_argument("--config", metavar="FILE", help="a TOML file whose keys are these flags; flags win")

    summary = "compile every kernel now, for an image or a CI cache"
    commands.add_parser("compile", help=summary, description=f"{capitalized(summary)}.")
    return parser


def _add_many(group: Any, flag: str, metavar: str, summary: str) -> None:
    group.add_argument(flag, action="append", default=[], metavar=metavar, help=f"{summary}; may be repeated")


def _add_output(group: Any, formats: list[str]) -> None:
    group.add_argument("--format", choices=formats, help="default: by the suffix of --output, or text")
    _add_many(group, "--output", "PATH", "write the report here instead of standard output, which is -")
    group.add_argument("--title", metavar="TEXT", help="of the report (default: the names of the inputs)")


def _add_finding(parser: Any) -> None:
    search = parser.add_argument_group("search")
    _add_many(search, "--baseline", "LOG", "find what got worse since these logs")
    search.add_argument("--metric", default="accuracy", metavar="NAME", help="of the counts (default: accuracy)")
    _add_many(search, "--exclude", "LABEL", "leave a class out of the metric's average")
    search.add_argument("--top", type=int, default=10, metavar="N", help="the most findings (default: 10)")
    search.add_argument("--min-rows", type=int, default=30, metavar="N", help="of a finding (default: 30)")
    report = parser.add_argument_group("report")
    report.add_argument("--examples", type=int, default=0, metavar="N", help="show wrong rows of each finding")
    _add_many(report, "--show", "COL", "a column of those rows")
    _add_output(report, ["text", "json", "markdown", "html"])


def _add_reporting(parser: Any, with_intervals: bool, with_state: bool) -> None:
    report = parser.add_argument_group("report")
    _add_many(
        report, "--metric", "NAME", "lead with this metric, as in 'recall[fraud]'; slices are sorted by the first"
    )
    report.add_argument(
        "--exclude",
        action="append",
        default=[],
        metavar="LABEL",
        help="leave a class out of the averages; may be repeated",
    )
    if with_intervals:
        report.add_argument("--intervals", action="store_true", help="add 95%% confidence intervals")
    _add_output(report, list(FORMATS))
    report.add_argument(
        "--min-rows", type=int, default=0, metavar="N", help="leave smaller slices out of reports and gates"
    )
    if with_state:
        report.add_argument("--save", metavar="STATE", help="save the counts, for classtally merge")
    report.add_argument(
        "--require",
        action="append",
        default=[],
        metavar="GATE",
        help="exit with 1 unless it holds, as in 'macro_f1>=0.8' or 'macro_f1.low>=0.8'",
    )
    report.add_argument("--require-each", action="append", default=[], metavar="GATE", help="likewise, for every slice")
