"""The options of each command."""

import argparse
from typing import Any, NoReturn

from classtally import __version__
from classtally._cli.reading_flags import add_limit_flags, add_reading_flags
from classtally._reports.formats import FORMATS
from classtally._support.errors import InputError

REPORTING_COMMANDS = ("score", "merge", "compare", "diff", "watch")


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


def make_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="classtally",
        description="Exact classification metrics from prediction logs of any size.",
        epilog="Exit status: 0; 1 if a --require fails; 2 for bad input or usage.",
    )
    parser.add_argument("--version", action="version", version=f"classtally {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> Any:
        return commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")

    score = command("score", "report the metrics of prediction logs")
    merge = command("merge", "report on saved states, one or many")
    compare = command("compare", "test whether two models differ on the same rows")
    diff = command("diff", "say how and why the metrics moved between two sets of rows")
    watch = command("watch", "follow growing logs, and report as they grow")

    logs = "CSV, TSV, JSON Lines, Parquet or Arrow files, globs, folders or URLs; - is standard input"
    for each in (score, compare, watch):
        each.add_argument("paths", nargs="*", metavar="FILE", help=logs)
    diff.add_argument("paths", nargs="*", metavar="SIDE", help="before, then after: each saved states, or logs")

    merge.add_argument("paths", nargs="+", metavar="STATE", help=".tally files, globs, folders or URLs")
    merge.add_argument("--skip-duplicates", action="store_true", help="leave out states whose shards are in already")

    for name, each in commands.choices.items():
        add_reading_flags(each, name)

    watch.add_argument("--last", metavar="SPAN", help="show a sliding window, such as 15m")
    watch.add_argument(
        "--listen", metavar="[HOST:]PORT", help="serve the counts to Prometheus (default host: 127.0.0.1)"
    )
    watch.add_argument(
        "--max-series", type=int, metavar="N", help="the most series that --listen gives slices (default: 10,000)"
    )
    watch.add_argument("--refresh", default="1s", metavar="SPAN", help="between reports (default: 1s)")

    for name, each in commands.choices.items():
        add_limit_flags(each, name)
        _add_reporting(each, with_intervals=each not in (compare, diff), with_state=each is not diff)

    command("compile", "compile every kernel now, for an image or a CI cache")
    return parser


def _add_many(group: Any, flag: str, metavar: str, summary: str) -> None:
    group.add_argument(flag, action="append", default=[], metavar=metavar, help=f"{summary}; may be repeated")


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
    report.add_argument("--format", choices=list(FORMATS), help="default: by the suffix of --output, or text")
    _add_many(report, "--output", "PATH", "write the report here instead of standard output, which is -")
    report.add_argument("--title", metavar="TEXT", help="of the report (default: the names of the inputs)")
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
    report.add_argument("--config", metavar="FILE", help="a TOML file whose keys are these flags; flags win")
