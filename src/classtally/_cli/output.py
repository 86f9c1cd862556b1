"""Making the reports in the formats asked for, and sending them where they go."""

import json
import os
import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from classtally._cli.arguments import FORMATS
from classtally._cli.terminal import write_all
from classtally._logs.sources.find import STDIN, LogFile, identity
from classtally._reports.outline import MAX_ROWS, Section, Summary, outline
from classtally._reports.summary import summarize
from classtally._reports.text import lay_out
from classtally._api.result import Result
from classtally._support.errors import FileError, InputError
from classtally._support.files import is_url, naming_file, write_atomically
from classtally._support.labels import Label

_MOST_SLICES = {"json": None, "csv": None, "html": 1000}


def _written(arguments: Namespace) -> list[tuple[str, str]]:
    paths = [("--save", arguments.save), ("--update", getattr(arguments, "update", None))]
    paths += [("--output", path) for path in arguments.output if path != STDIN]
    return [(flag, path) for flag, path in paths if path is not None]


def destinations(arguments: Namespace) -> list[tuple[str, str]]:
    """Each report's path and format. Refuse before an hour of reading what would fail after it."""
    taken = set()
    for flag, path in _written(arguments):
        if not is_url(path) and (Path(path).is_dir() or not Path(path).absolute().parent.is_dir()):
            raise FileError(f"{flag} is {path}. Pass a file's name, in a folder that exists.")
        if identity(path) in taken and not path.startswith("/dev/"):
            raise InputError(f"{flag} would overwrite {path}, which this command also writes. Pass another path.")
        taken.add(identity(path))
    paths = arguments.output or [STDIN]
    suffixed = [FORMATS.get(Path(path).suffix.lower()) for path in paths]
    if len(paths) == 1:
        return [(paths[0], arguments.format or suffixed[0] or "text")]
    if arguments.format and all(suffixed):
        raise InputError("With several --output, each suffix says its format. Leave out --format, or add --output -.")
    return [(path, kind or arguments.format or "text") for path, kind in zip(paths, suffixed, strict=True)]


def refuse_overwriting(arguments: Namespace, files: Sequence[LogFile]) -> None:
    """A merge may save its total over a state that it was given by name, as a running total does."""
    if not (written := _written(arguments)):
        return
    paths = [
        *(file.path for file in files if file.size is not None),
        *filter(os.path.isfile, getattr(arguments, "map", ())),
    ]
    inputs = set(map(identity, paths)) | ({identity("/dev/stdin")} if os.path.isfile("/dev/stdin") else set())
    is_whole_merge = arguments.command == "merge" and not (arguments.by or arguments.every or arguments.where)
    for flag, path in written:
        is_total = flag == "--save" and is_whole_merge and path in arguments.paths
        if identity(path) in inputs and not is_total:
            raise InputError(f"{flag} would overwrite {path}, which this command also reads. Pass another path.")


class Reports:
    """One result in any format. A summary is made once for the formats that need the same of it."""

    def __init__(
        self,
        result: Any,
        arguments: Namespace,
        exclude: Sequence[Label],
        gates: list[Any],
        notes: list[str],
        title: str,
    ) -> None:
        self._result, self._arguments, self._exclude = result, arguments, exclude
        self._gates, self._notes, self._title = gates, notes, title
        self._summaries: dict[Any, Summary] = {}

    def summary(self, kind: str) -> Summary:
        most = _MOST_SLICES.get(kind, MAX_ROWS)
        if most not in self._summaries:
            summary = self._summarized(None if self._arguments.min_rows else most, kind == "html")
            notes = [*self._notes, *summary["warnings"]]
            if self._arguments.min_rows:
                notes += _drop_small_slices(summary, self._arguments.min_rows)
            self._summaries[most] = summary | {"gates": self._gates, "warnings": list(dict.fromkeys(notes))}
        return self._summaries[most]

    def _summarized(self, most: int | None, is_page: bool) -> Summary:
        result = self._result
        if not isinstance(result, Result):
            return (
                result._summary(self._exclude, most)
                if hasattr(result, "mcnemar")
                else result.to_dict(exclude=self._exclude)
            )
        tables, settings = result._tables, result._tables.settings
        has_intervals = not tables.weighted and (settings.confusion or "samples" in settings.tables)
        is_wanted = self._arguments.intervals or tables.has_clusters or (is_page and has_intervals)
        return summarize(tables, self._exclude, 0.95 if is_wanted else None, most=most)

    def render(self, kind: str) -> str:
        """A format's module is imported only if it is wanted."""
        summary = self.summary(kind)
        if kind == "json":
            return json.dumps(summary, indent=2, allow_nan=False)
        if kind == "csv":
            from classtally._reports.spreadsheet import render_csv

            return render_csv(summary)
        if kind == "html":
            return self._page(summary)
        sections = [*filter(None, [self._arguments.title]), *_outline(summary)]
        if kind == "markdown":
            from classtally._reports.markdown import render_markdown

            return render_markdown([*sections, *(f"Warning: {warning}" for warning in summary["warnings"])])
        if kind == "junit":
            from classtally._reports.junit import render_junit

            return render_junit(summary, lay_out(sections), self._title)
        return lay_out(sections)

    def _page(self, summary: Summary) -> str:
        from classtally._reports.figures import page_data
        from classtally._reports.html import render_html
        from classtally._reports.html_changes import render_comparison_html, render_diff_html

        if summary["task"] == "comparison":
            return render_comparison_html(summary, _models(summary), title=self._title)
        if summary["task"] == "diff":
            return render_diff_html(summary, title=self._title)
        return render_html(summary, page_data(self._result._tables, summary["excluded"] or None), title=self._title)


def _models(summary: Summary) -> Sequence[str]:
    models = summary["source"]["columns"].get("pred")
    return models if isinstance(models, list) else ("A", "B")


def _outline(summary: Summary) -> list[Section]:
    if summary["task"] not in ("comparison", "diff"):
        return outline(summary)
    from classtally._reports.changes import comparison_outline, diff_outline

    return diff_outline(summary) if summary["task"] == "diff" else comparison_outline(summary, _models(summary))


def _drop_small_slices(summary: Summary, least: int) -> list[str]:
    def large(groups: list[Summary]) -> list[Summary]:
        return [group for group in groups if max(group.get(size, 0) for size in ("n", "n_a", "n_b")) >= least]

    if not (count := summary["group_count"]):
        return ["--min-rows is not used: there are no slices."]
    own = [each | {"groups": (groups := large(each["groups"])), "count": len(groups)} for each in summary["groups_by"]]
    summary["groups_by"], summary["groups"] = [each for each in own if each["groups"]], large(summary["groups"])
    summary["group_count"] = len(summary["groups"])
    small = count - len(summary["groups"])
    return [f"{small:,} of {count:,} slices have fewer than {least:,} rows, and are neither shown nor gated."] * bool(
        small
    )


def deliver(report: str, kind: str, path: str) -> None:
    # Only text is for the terminal's own encoding. The other formats are files, wherever they are sent.
    encoding = ((kind, path) == ("text", STDIN) and getattr(sys.stdout, "encoding", None)) or "utf-8"
    data = f"{report}\n".encode(encoding, "backslashreplace")
    try:
        if path != STDIN:
            write_atomically(path, data)
        elif sys.stdout is None:
            raise FileError("Standard output is closed. Pass --output.")
        else:
            with naming_file("write", "standard output"):
                write_all(sys.stdout, data)
    except BrokenPipeError:
        pass  # the reader has seen enough, as `head` does; the gates still decide the status
