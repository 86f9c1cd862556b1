"""Making the report in the format asked for, and sending it where it goes."""

import json
import os
import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from classtally._cli.arguments import FORMATS
from classtally._cli.commands import Counted
from classtally._reports.changes import comparison_outline
from classtally._reports.figures import page_data
from classtally._reports.html import render_html
from classtally._reports.html_changes import render_comparison_html
from classtally._reports.markdown import render_markdown
from classtally._reports.outline import Summary, outline
from classtally._reports.spreadsheet import render_csv
from classtally._reports.text import lay_out
from classtally._result import Result
from classtally._support.errors import FileError, InputError
from classtally._support.files import naming_file, write_atomically
from classtally._support.labels import Label


def check_destinations(arguments: Namespace) -> None:
    """Refuse before an hour of reading what would fail, or destroy a log, after it."""
    logs = [] if arguments.command == "merge" else [*arguments.paths, arguments.true_file, *arguments.pred_file]
    taken = {os.path.realpath(path) for path in filter(None, logs)}
    for flag, path in (("--save", arguments.save), ("--output", arguments.output)):
        if path is None or (flag, path) == ("--output", "-"):
            continue
        if Path(path).is_dir() or not Path(path).absolute().parent.is_dir():
            raise FileError(f"{flag} is {path}. Pass a file's name, in a folder that exists.")
        if os.path.realpath(path) in taken:
            raise InputError(f"{flag} would overwrite {path}, which this command also uses. Pass another path.")
        taken |= set(map(os.path.realpath, [path, *arguments.paths]))  # a merge may save over one of its states


def format_of(arguments: Namespace) -> str:
    return str(arguments.format or FORMATS.get(Path(arguments.output or "").suffix.lower(), "text"))


def summarize(result: Any, arguments: Namespace, exclude: Sequence[Label]) -> Summary:
    if not isinstance(result, Result):
        return result.to_dict(exclude=exclude)
    tables = result._tables
    has_intervals = not tables.weighted and (tables.settings.confusion or not tables.has_one_label)
    return result.to_dict(
        exclude=exclude, intervals=arguments.intervals or (format_of(arguments) == "html" and has_intervals)
    )


def render(kind: str, summary: Summary, result: Any, counted: Counted) -> str:
    is_comparison = summary["task"] == "comparison"
    if kind == "json":
        return json.dumps(summary, indent=2, allow_nan=False)
    if kind == "csv":
        return render_csv(summary)
    if kind == "html" and is_comparison:
        return render_comparison_html(summary, counted.models, title=counted.title)
    if kind == "html":
        return render_html(summary, page_data(result._tables, summary["excluded"] or None), title=counted.title)
    blocks = comparison_outline(summary, counted.models) if is_comparison else outline(summary)
    return (
        lay_out(blocks)
        if kind == "text"
        else render_markdown([*blocks, *(f"Warning: {w}" for w in summary["warnings"])])
    )


def deliver(report: str, kind: str, path: str | None) -> None:
    # Only text is for the terminal's own encoding. The other formats are files, wherever they are sent.
    to_terminal = kind == "text" and path in (None, "-")
    data = f"{report}\n".encode(sys.stdout.encoding if to_terminal else "utf-8", "backslashreplace")
    if path not in (None, "-"):
        write_atomically(str(path), data)
        return
    try:
        with naming_file("write", "standard output"):
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()
    except BrokenPipeError:
        pass  # the reader has seen enough, as `head` does; the gates still decide the status
