"""The options of each command."""

import argparse
import re
from typing import Any, NoReturn

from classtally import __version__
from classtally._logs.values.times import UNITS
from classtally._support.errors import InputError

FORMATS = {".txt": "text", ".json": "json", ".csv": "csv", ".md": "markdown", ".html": "html", ".xml": "junit"}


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
    merge = command("merge", "report on saved states, one or many")
    compare = command("compare", "test whether two models differ on the same rows")
    diff = command("diff", "say how and why the metrics moved between two sets of rows")
    watch = command("watch", "follow growing logs, and report as they grow")

    logs = "CSV, TSV, JSON Lines, Parquet or Arrow files, globs, folders or URLs; - is standard input"
    for each in (score, compare, watch):
        each.add_argument("paths", nargs="*", metavar="FILE", help=logs)
        each.add_argument("--update", metavar="STATE", help="count only what this state hasn't seen, and save it")
        each.add_argument("--shard", metavar="NAME", help="the saved state's id (default: a digest of the inputs)")
    diff.add_argument("paths", nargs="*", metavar="SIDE", help="before, then after: each saved states, or logs")
    _add_reading(compare, "give it twice: model A, then model B")
    for each in (score, diff, watch):
        _add_scores(_add_reading(each, "the predictions (default: a usual name, such as y_pred)"))
    for each in (score, compare, diff):
        _add_truth_file(each)
        each.add_argument("--dask", metavar="local|ADDRESS", help="count on a Dask cluster")

    merge.add_argument("paths", nargs="+", metavar="STATE", help=".tally files, globs, folders or URLs")
    merge.add_argument("--skip-duplicates", action="store_true", help="leave out states whose shards are in already")
    _add_many(merge, "--by", "COL", "keep only this column's slices")
    merge.add_argument("--every", metavar="SPAN", help="roll slices in time up into longer ones, such as 1d")
    _add_many(merge, "--where", "CONDITION", "keep only these slices, as in 'region=eu'")

    watch.add_argument("--last", metavar="SPAN", help="show a sliding window, such as 15m")
    watch.add_argument(
        "--listen", metavar="[HOST:]PORT", help="serve the counts to Prometheus (default host: 127.0.0.1)"
    )
    watch.add_argument("--refresh", default="1s", metavar="SPAN", help="between reports (default: 1s)")

    for each in (score, merge, compare, diff, watch):
        each.add_argument("--max-bytes", type=_size, metavar="N", help="the most that a state may take (default: 2G)")
        _add_reporting(each, with_intervals=each not in (compare, diff), with_state=each is not diff)
    return parser


def _size(text: str) -> int:
    if (
        size := re.fullmatch(r"([0-9]+(?:\.[0-9]+)?(?:e[0-9]{1,2})?) ?(?:([kmgt])i?)?b?", text.lower().replace("_", ""))
    ) is None:
        raise argparse.ArgumentTypeError("pass a number of bytes, such as 500M or 8G")
    return max(1, int(float(size[1]) * 1024 ** " kmgt".index(size[2] or " ")))


def _add_many(group: Any, flag: str, metavar: str, summary: str) -> None:
    group.add_argument(flag, action="append", default=[], metavar=metavar, help=f"{summary}; may be repeated")


def _add_scores(columns: Any) -> None:
    columns.add_argument("--score", metavar="COL", help="in place of --pred: a probability, or a list with one a class")
    columns.add_argument("--pos-label", metavar="LABEL", help="the label that --score is for (default: 1 or true)")
    columns.add_argument(
        "--threshold", type=float, default=0.5, metavar="P", help="scores above it are positive (default: 0.5)"
    )
    columns.add_argument("--multilabel", action="store_true", help="each cell holds a list of labels")


def _add_truth_file(parser: Any) -> None:
    files = parser.add_argument_group("the truth in another file")
    files.add_argument(
        "--true-file", metavar="FILE", help="a table, a label a line, or .npy; row for row, or joined by --on"
    )
    files.add_argument("--pred-file", action="append", default=[], metavar="FILE", help="likewise, in place of logs")
    _add_many(files, "--on", "COL", "join by this key, in any order")


def _add_reading(parser: Any, pred_help: str) -> Any:
    columns = parser.add_argument_group("columns", "Names match in any case. A nested field is a.b, and an item a[0].")
    columns.add_argument("--true", metavar="COL", help="the true labels (default: a usual name, such as y_true)")
    columns.add_argument("--pred", action="append", default=[], metavar="COL", help=pred_help)
    columns.add_argument("--weight", metavar="COL", help="a weight for each row")
    columns.add_argument("--count", metavar="COL", help="how many identical rows each row stands for")
    columns.add_argument("--cluster", metavar="COL", help="rows that belong together, such as a user's, for intervals")
    columns.add_argument(
        "--spans",
        nargs="?",
        const=True,
        default=False,
        metavar="SCHEME",
        help="score entities, in lists of tags or CoNLL; strictly under iob2, iobes or bilou",
    )
    columns.add_argument("--label-separator", metavar="TEXT", help="between a cell's labels (default: any of , ; |)")

    slices = parser.add_argument_group("slices")
    slices.add_argument(
        "--by", action="append", default=[], metavar="COL", help="a column or key=value folder; may be repeated"
    )
    slices.add_argument("--time", metavar="COL", help="slice by this column's time, in UTC")
    slices.add_argument("--every", metavar="SPAN", help="the length of a time slice: 30s, 15m, 1h, 1d, 1w")
    slices.add_argument("--time-unit", choices=UNITS, help="for times that are numbers since 1970")
    slices.add_argument("--time-format", metavar="FORMAT", help="for times that aren't ISO 8601, as in %%d/%%m/%%Y")

    reading = parser.add_argument_group("reading")
    _add_many(reading, "--where", "CONDITION", "score only these rows, as in 'model=v2' or 'latency<200'")
    _add_many(reading, "--map", "OLD=NEW|FILE", "rename a label on both sides, or many from a JSON file")
    _add_many(reading, "--ignore", "LABEL", "drop rows with this true label")
    reading.add_argument(
        "--unanswered", choices=("miss", "skip"), help="what to do with a truth that has no prediction"
    )
    reading.add_argument("--skip-unlabelled", action="store_true", help="drop and count rows that have no truth yet")
    reading.add_argument("--no-header", action="store_true", help="columns are numbers from 1, and -1 is the last")
    reading.add_argument("--delimiter", metavar="D", help="between fields: a character, tab or space (default: found)")
    reading.add_argument("--ignore-case", action="store_true", help="labels that differ only in case are the same")
    reading.add_argument("--literal", action="store_true", help="keep 1, 1.0 and True apart, as text")
    reading.add_argument("--skip-bad", action="store_true", help="drop and count broken rows, instead of stopping")
    reading.add_argument("--no-quotes", action="store_true", help="quotes are ordinary characters, as in some TSV")
    reading.add_argument("--encoding", default="utf-8", metavar="NAME", help="of text files (default: utf-8)")
    return columns


def _add_reporting(parser: Any, with_intervals: bool, with_state: bool) -> None:
    parser.set_defaults(intervals=False, save=None)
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
