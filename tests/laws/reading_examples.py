"""What the laws of log reading run on: a small log for each task, and an example for each reading option."""

import csv
import io
import json
import random
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import pytest

from classtally._logs.options import OPTIONS, listed
from tests.cli.running import call

ROWS = 24


class Task(NamedTuple):
    name: str
    command: str
    options: dict[str, Any]
    labels: list[str]
    labels_a_cell: int = 0  # 0 for one label that is no list


TASKS = [
    Task("single label", "score", {}, ["a", "b", "c"]),
    Task("multilabel", "score", {"multilabel": True}, ["a", "b", "c"], 2),
    Task("spans", "score", {"spans": True}, ["B-X", "B-Y", "O"], 2),
    Task("scores", "score", {"score": "p", "pos_label": "a"}, ["a", "b", "c"]),
    Task("comparison", "compare", {"pred": ["pred", "rival"]}, ["a", "b", "c"]),
]
LABEL_COLUMNS = ("true", "pred", "rival", "other")


def make_rows(task, respell=None):
    """Seeded rows. `respell` rewrites the labels of every other row."""
    rng = random.Random(0)

    def cell(spell):
        if task.labels_a_cell:
            return [spell(label) for label in rng.sample(task.labels, task.labels_a_cell)]
        return spell(rng.choice(task.labels))

    rows = []
    for number in range(ROWS):
        spell = respell if respell and number % 2 else str
        row = {"id": number, "k": "xyz"[number % 3], "c": 1 + number % 4, "p": rng.random(), "q": rng.random()}
        row |= {"t": f"2026-01-0{1 + number % 3}", "u": "2026-02-01", "day": "03/04/2026", "epoch": 1774433700}
        rows.append(row | {column: cell(spell) for column in LABEL_COLUMNS})
    return rows


def csv_text(rows, **dialect):
    text = io.StringIO()
    writer = csv.DictWriter(text, rows[0], lineterminator="\n", **dialect)
    writer.writeheader()
    for row in rows:
        writer.writerow({name: "|".join(cell) if isinstance(cell, list) else cell for name, cell in row.items()})
    return text.getvalue()


def write_csv(rows, path="log.csv"):
    Path(path).write_text(csv_text(rows), encoding="utf-8")


def write_jsonl(rows, path="log.jsonl"):
    Path(path).write_text("".join(f"{json.dumps(row)}\n" for row in rows))


@dataclass(frozen=True)
class Example:
    """A value of an option, and what a log must hold for it to act."""

    value: Any = None  # or a function of the task
    besides: Mapping[str, Any] = field(default_factory=dict)  # the options of the runs with it and without it
    respell: Callable[[str], str] | None = None  # for a label option: a spelling of each label that it undoes
    last_row: Mapping[str, Any] = field(default_factory=dict)  # the cells of one more row
    retype: Callable[[str], str] = str  # changes the file's text
    encoding: str = "utf-8"
    tested_in: str = ""  # for an option that isn't meant to change the counts, the file that tests it

    def options(self, name, task):
        """Those of a run without the option, and with it."""
        without = task.options | dict(self.besides)
        return without, without | {name: self.value(task) if callable(self.value) else self.value}

    def write(self, task):
        rows = make_rows(task, self.respell)
        write_csv(rows, "same.csv")
        write_csv(rows[::-1], "reversed.csv")
        write_csv([*rows, rows[0] | {"c": 9, "true": rows[1]["true"]}], "corrected.csv")
        if self.last_row:
            rows.append(rows[0] | {"id": ROWS} | dict(self.last_row))
        write_jsonl(rows)
        Path("log.csv").write_text(self.retype(csv_text(rows)), encoding=self.encoding)
        return rows


_JSON = {"paths": ["log.jsonl"]}  # in CSV an empty cell is an empty set of labels, and not a missing one
_SIDES = {"paths": [], "true": "true", "true_file": "same.csv", "pred_file": "log.csv"}
_JOINED = _SIDES | {"on": "id"}

EXAMPLES = {
    "paths": Example(["log.csv", "same.csv"]),
    "true": Example("other"),
    "pred": Example(lambda task: ["pred", "other"] if task.command == "compare" else "other"),
    "by": Example("c", {"by": "k"}),
    "like": Example(tested_in="tests/logs/pipeline/test_labels.py"),
    "weight": Example("c"),
    "count": Example("c"),
    "score": Example("q"),
    "pos_label": Example("b"),
    "threshold": Example(0.3),
    "time": Example("u", {"time": "t", "every": "1d"}),
    "every": Example("1w", {"time": "t", "every": "1d"}),
    "time_unit": Example("ms", {"time": "epoch", "every": "1d", "time_unit": "s"}),
    "time_format": Example("%m/%d/%Y", {"time": "day", "every": "1d", "time_format": "%d/%m/%Y"}),
    "true_file": Example("reversed.csv", _SIDES),
    "pred_file": Example("reversed.csv", _SIDES),
    "on": Example("id", _SIDES | {"true_file": "reversed.csv"}),
    "unanswered": Example("skip", _JSON, last_row={"pred": None, "p": None}),
    "skip_unlabelled": Example(True, _JSON, last_row={"true": None}),
    "where": Example("k=x"),
    "map": Example(lambda task: [f"{label}2={label}" for label in task.labels], respell=lambda label: f"{label}2"),
    "no_header": Example(True, retype=lambda text: text.partition("\n")[2]),
    "delimiter": Example(":", retype=lambda text: text.replace(",", ":")),
    "spans": Example(lambda task: "iobes" if task.name == "spans" else True),
    "cluster": Example("k"),
    "update": Example(tested_in="tests/logs/incremental/test_update.py"),
    "max_bytes": Example(1),
    "ignore": Example(lambda task: task.labels[1]),
    "multilabel": Example(True),
    "label_separator": Example("+", retype=lambda text: text.replace("|", "+")),
    "ignore_case": Example(True, respell=str.swapcase),
    "literal": Example(True, last_row={"true": "True", "pred": "true"}),
    "skip_bad": Example(True, retype=lambda text: f"{text}broken\n"),
    "no_quotes": Example(True, retype=lambda text: re.sub(r",(a|a\|b|B-X\|O),", r',"\1",', text)),
    "encoding": Example("cp1252", {"encoding": "cp1251"}, last_row={"true": "é", "pred": "É"}, encoding="cp1252"),
    "shard": Example(tested_in="tests/cli/test_states.py"),
    "dask": Example(tested_in="tests/cli/test_dask_option.py"),
    "sentence": Example("u", retype=lambda text: text.replace("B-", "I-")),
    "input_format": Example("jsonl"),
    "latest": Example("c", _JOINED | {"true_file": "corrected.csv"}),
    "absent": Example(lambda task: task.labels[0], _JOINED, last_row={"k": "x"}),
    "cut": Example("q=0.3,0.6", {"by": "k"}),
    "bins": Example(3),
    "logits": Example("q", {"score": None}),
    "labels": Example(
        lambda task: ",".join(["unseen", *task.labels]), {"unanswered": "skip"}, last_row={"pred": "No."}
    ),
    "extract": Example(r"(\S+)$", last_row={"pred": "It is a"}),
    "progress": Example(tested_in="tests/cli/test_command.py"),
}


def example_of(name):
    if name not in EXAMPLES:
        pytest.fail(
            f"The reading option {name} has no example. In tests/laws/reading_examples.py, add to EXAMPLES "
            f'"{name}": Example(VALUE), with what a log must hold for it to act: respell= if it acts on labels.'
        )
    return EXAMPLES[name]


def flags_of(options):
    """The command line that stands for these keywords."""
    words = list(options.get("paths", ["log.csv"]))
    for row in OPTIONS:
        if row.flag is not None and row.name in options:
            for value in listed(options[row.name]):
                words.append(row.flag_name if value is True else f"{row.flag_name}={value}")
    return words


class Outcome(NamedTuple):
    counts: dict | None  # the report, without what says how it came about. None for a refusal.
    messages: str


_outcomes = {}  # many laws start from the same run


def run(task, options, *more):
    words = (task.command, *flags_of(options), *more, "--format", "json")
    if more or "update" in options:  # it may write a state
        return _outcome(words)
    key = words, frozenset((str(path), path.read_bytes()) for path in Path().rglob("*") if path.is_file())
    if key not in _outcomes:
        _outcomes[key] = _outcome(words)
    return _outcomes[key]


def _outcome(words):
    output, messages = call(*words, status=None)
    return Outcome(counts_of(json.loads(output)) if output else None, messages)


def counts_of(report, without=()):
    """Sums of floats depend on their order, so they are rounded."""
    if isinstance(report, dict):
        dropped = ("source", "warnings", "verdict", "own_names", "answered", *without)
        return {key: counts_of(value, without) for key, value in report.items() if key not in dropped}
    if isinstance(report, list):
        return [counts_of(value, without) for value in report]
    return round(report, 9) if isinstance(report, float) else report


def counted(task, options, without=()):
    """The counts of a run that must succeed."""
    outcome = run(task, task.options | options)
    assert outcome.counts is not None, outcome.messages
    return counts_of(outcome.counts, without)
