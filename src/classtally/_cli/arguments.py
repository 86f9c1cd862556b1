"""The options of each command."""

import argparse
from typing import Any, NoReturn

from classtally import __version__
from classtally._logs.times import UNITS
from classtally._support.errors import InputError

FORMATS = {".txt": "text", ".json": "json", ".csv": "csv", ".md": "markdown", ".html": "html"}


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # An abbreviation that works today would break when a later option shares its start.
        super().__init__(**options, allow_abbrev=False)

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
    columns = _add_reading(score, "the predictions (default: a usual name, such as y_pred)")
    columns.add_argument("--score", metavar="COL", help="a probability of the positive label, in place of --pred")
    columns.add_argument("--pos-label", metavar="LABEL", help="the label that --score is for (default: 1 or true)")
    columns.add_argument(
        "--threshold", type=float, default=0.5, metavar="P", help="scores above it are positive (default: 0.5)"
    )
    columns.add_argument("--multilabel", action="store_true", help="each cell holds a list of labels")
    columns.add_argument("--label-separator", metavar="TEXT", help="between a cell's labels (default: any of , ; |)")

    merge = command("merge", "report on saved states, one or many")
    merge.add_argument("paths", nargs="+", metavar="STATE", help=".tally files, globs or folders")
    merge.add_argument("--skip-duplicates", action="store_true", help="leave out states whose shards are in already")

    compare = command("compare", "test whether two models differ on the same rows")
    _add_reading(compare, "give it twice: model A, then model B")

    for each in (score, merge, compare):
        _add_reporting(each, with_intervals=each is not compare)
    return parser


def _add_reading(parser: Any, pred_help: str) -> Any:
    parser.add_argument(
        "paths",
        nargs="*",
        metavar="FILE",
        help="CSV, TSV, JSON Lines, Parquet or Arrow files, globs or folders; - is standard input",
    )
    columns = parser.add_argument_group("columns", "Names match in any case. A nested field is a.b.")
    columns.add_argument("--true", metavar="COL", help="the true labels (default: a usual name, such as y_true)")
    columns.add_argument("--pred", action="append", default=[], metavar="COL", help=pred_help)
    columns.add_argument("--weight", metavar="COL", help="a weight for each row")
    columns.add_argument("--count", metavar="COL", help="how many identical rows each row stands for")
    columns.add_argument("--true-file", metavar="FILE", help="one true label a line, or .npy, in place of a log")
    columns.add_argument(
        "--pred-file",
        action="append",
        default=[],
        metavar="FILE",
        help="likewise, in place of --pred",
    )

    slices = parser.add_argument_group("slices")
    slices.add_argument(
        "--by", action="append", default=[], metavar="COL", help="a column or key=value folder; may be repeated"
    )
    slices.add_argument("--time", metavar="COL", help="slice by this column's time, in UTC")
    slices.add_argument("--every", metavar="SPAN", help="the length of a time slice: 30s, 15m, 1h, 1d, 1w")
    slices.add_argument("--time-unit", choices=UNITS, help="for times that are numbers since 1970")
    slices.add_argument("--time-format", metavar="FORMAT", help="for times that aren't ISO 8601, as in %%d/%%m/%%Y")

    reading = parser.add_argument_group("reading")
    reading.add_argument("--ignore", metavar="LABEL", help="drop rows with this true label")
    reading.add_argument("--ignore-case", action="store_true", help="labels that differ only in case are the same")
    reading.add_argument("--literal", action="store_true", help="keep 1, 1.0 and True apart, as text")
    reading.add_argument("--skip-bad", action="store_true", help="drop and count broken rows, instead of stopping")
    reading.add_argument("--no-quotes", action="store_true", help="quotes are ordinary characters, as in some TSV")
    reading.add_argument("--encoding", default="utf-8", metavar="NAME", help="of text files (default: utf-8)")
    reading.add_argument("--dask", metavar="local|ADDRESS", help="count on a Dask cluster")
    reading.add_argument("--shard", metavar="NAME", help="the saved state's id (default: a digest of the inputs)")
    return columns


def _add_reporting(parser: Any, with_intervals: bool) -> None:
    report = parser.add_argument_group("report")
    report.add_argument(
        "--exclude",
        action="append",
        default=[],
        metavar="LABEL",
        help="leave a class out of the averages; may be repeated",
    )
    if with_intervals:
        report.add_argument("--intervals", action="store_true", help="add 95%% confidence intervals")
    report.add_argument("--format", choices=FORMATS.values(), help="default: by the suffix of --output, or text")
    report.add_argument("--output", metavar="PATH", help="write the report here instead of standard output")
    report.add_argument("--save", metavar="STATE", help="save the counts, for classtally merge")
    report.add_argument(
        "--require",
        action="append",
        default=[],
        metavar="GATE",
        help="exit with 1 unless it holds, as in 'macro_f1>=0.8' or 'macro_f1.low>=0.8'",
    )
    report.add_argument("--require-each", action="append", default=[], metavar="GATE", help="likewise, for every slice")
