"""Laws that hold for every row of the log formats. A new row needs a writer here, and no test."""

import gzip
import inspect
import json
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import classtally as ct
from classtally._api.one_state import state_of
from classtally._logs.options import OPTIONS
from classtally._logs.options.row import Meaning
from classtally._logs.readers.dispatch import imported
from classtally._logs.sources.formats import FORMATS, binary_format
from tests.laws.reading_examples import EXAMPLES, TASKS, counted, counts_of, make_rows, run, write_csv, write_jsonl
from tests.logs.writers import TABLES

SINGLE_LABEL, _, SPANS, _, _ = TASKS


def write_arrow(open_writer):
    def write(rows, path):
        table = pa.Table.from_pylist(rows)
        with open_writer(path, table.schema) as writer:
            writer.write_table(table, max_chunksize=10)

    return write


def write_conll(rows, path):
    sentences = (zip(row["true"], row["pred"], strict=True) for row in rows)
    Path(path).write_text("".join("".join(f"word {true} {pred}\n" for true, pred in each) + "\n" for each in sentences))


def write_npy(rows, path):
    for name, side in ((path, "pred"), ("truth.npy", "true")):
        with open(name, "wb") as file:
            np.save(file, np.array([row[side] for row in rows]))


WRITERS = {
    "csv": write_csv,
    "jsonl": write_jsonl,
    "parquet": lambda rows, path: pq.write_table(pa.Table.from_pylist(rows), path, row_group_size=10),
    "arrow": write_arrow(pa.ipc.new_file),
    "arrows": write_arrow(pa.ipc.new_stream),
    "conll": write_conll,
    "npy": write_npy,
}
# The formats that hold less than a table, with the one task that each can serve.
ONLY_FOR = {"conll": SPANS, "npy": SINGLE_LABEL}

every_format = pytest.mark.parametrize("log_format", FORMATS, ids=lambda each: each.name)
every_format_and_task = pytest.mark.parametrize(
    ("log_format", "task"),
    [
        pytest.param(each, task, id=f"{each.name}-{task.name}")
        for each in FORMATS
        for task in TASKS
        if ONLY_FOR.get(each.name, task) is task
    ],
)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(log_format, rows, path="log"):
    """The options that read what it wrote. The usual name has no suffix, so only the content can tell the format."""
    if log_format.name not in WRITERS:
        pytest.fail(
            f"The log format {log_format.name} has no writer. In tests/laws/test_log_formats.py, add to WRITERS "
            f'"{log_format.name}": a function of a list of dicts and a path.'
        )
    WRITERS[log_format.name](rows, path)
    return {"paths": [], "true_file": "truth.npy", "pred_file": path} if log_format.name == "npy" else {"paths": [path]}


def task_of(log_format):
    return ONLY_FOR.get(log_format.name, SINGLE_LABEL)


def accumulated(task, rows):
    true, pred, rival, scores = ([row[name] for row in rows] for name in ("true", "pred", "rival", "p"))
    if task.name == "comparison":
        return ct.Comparison().update(true, pred, rival)
    if task.name == "scores":
        positive = [int(label == "a") for label in true]
        return ct.Accumulator({0: "not a", 1: "a"}, confusion=True, bins=True).update_proba(positive, scores)
    if task.name == "multilabel":
        return ct.Accumulator(multilabel=True).update(list(map(set, true)), list(map(set, pred)))
    return ct.Accumulator(**task.options, confusion=True).update(true, pred)


@every_format
def test_a_row_names_what_exists(log_format):
    for name in filter(None, [log_format.reader, log_format.recognizer, log_format.splitter]):
        assert callable(imported(name))
    assert log_format.is_text or not log_format.can_resume, "Only text is read from the middle."
    assert bool(log_format.why_not_resumed) == (log_format.is_text and not log_format.can_resume)


@every_format
def test_a_format_is_known_by_its_first_bytes(log_format):
    write(log_format, make_rows(task_of(log_format)))
    assert binary_format(Path("log").read_bytes()[:16]) is (None if log_format.is_text else log_format)


@every_format_and_task
def test_a_log_equals_an_accumulator_given_its_rows(log_format, task):
    rows = make_rows(task)
    expected = counts_of(json.loads(json.dumps(accumulated(task, rows).result().to_dict())))
    found = counted(task, write(log_format, rows))
    assert {key: found[key] for key in expected} == expected


@every_format_and_task
def test_the_same_rows_give_the_same_state(log_format, task):
    rows = make_rows(task)
    options = {} if log_format.name in ONLY_FOR else {"by": "k", "count": "c", "time": "t", "every": "1d"}
    write_csv(rows)
    assert counted(task, options | write(log_format, rows)) == counted(task, options)


@every_format
def test_a_folder_is_read_by_the_suffixes(log_format):
    rows, task = make_rows(task_of(log_format)), task_of(log_format)
    Path("logs").mkdir()
    for suffix in log_format.suffixes:
        write(log_format, rows, f"logs/log{suffix}")
    if log_format.suffixes:
        assert counted(task, {"paths": ["logs"]})["n"] == len(rows) * len(log_format.suffixes)
    else:
        write(log_format, rows, f"logs/log.{log_format.name}")
        assert "holds no file of a kind" in run(task, {"paths": ["logs"]}).messages


@every_format
def test_only_a_format_that_needs_random_access_refuses_compression(log_format):
    task = task_of(log_format)
    options = write(log_format, make_rows(task))
    expected = counted(task, options)
    Path("log").write_bytes(gzip.compress(Path("log").read_bytes()))
    if log_format.needs_random_access:
        assert "compressed whole" in run(task, task.options | options).messages
    else:
        assert counted(task, options) == expected


@pytest.mark.parametrize("log_format", [each for each in FORMATS if each.name != "npy"], ids=lambda each: each.name)
def test_update_in_parts_equals_counting_afresh(log_format):
    """A file that can be resumed grows, and the others come one by one."""
    task = task_of(log_format)
    rows, update = make_rows(task), {"paths": ["part*"], "update": "s.tally"}
    write(log_format, rows[:10], "part1")
    if log_format.why_not_resumed:
        assert log_format.why_not_resumed in run(task, task.options | update).messages
        return
    counted(task, update)
    if log_format.can_resume:
        write(log_format, rows, "part1")
    else:
        write(log_format, rows[10:], "part2")
    assert counted(task, update) == counted(task, write(log_format, rows))


@pytest.mark.parametrize(
    "log_format", [each for each in FORMATS if each.name not in ONLY_FOR], ids=lambda each: each.name
)
def test_a_key_is_the_same_in_every_format(log_format):
    rows = make_rows(SINGLE_LABEL)
    write_csv(rows)
    write(log_format, [{"id": float(row["id"]), "true": row["true"]} for row in rows], "truth")
    assert counted(SINGLE_LABEL, {"true_file": "truth", "on": "id"}) == counted(SINGLE_LABEL, {})


# Every option, in every format and kind of table

ON_ROWS = [
    row.name
    for row in OPTIONS
    if row.name in EXAMPLES and not EXAMPLES[row.name].tested_in and EXAMPLES[row.name].retype is str
    if row.meaning is not Meaning.FILE_LAYOUT and row.name not in ("paths", "max_bytes")
]


def scored(function, *arguments, **options):
    """The report, and the gaps and answers that the origin holds. None for a refusal."""
    with warnings.catch_warnings(action="ignore"):
        try:
            holder = function(*arguments, **options)
        except ct.ClasstallyError:
            return None
    origin = replace(state_of(holder).origin, columns={})
    return counts_of(holder.result().to_dict()), origin


@pytest.mark.parametrize("name", ON_ROWS)
def test_an_option_acts_alike_in_every_format_and_table(name):
    example = EXAMPLES[name]
    for task in [task for task in TASKS if task.command == "score"]:
        rows = example.write(task)
        _, options = example.options(name, task)
        options = {key: value for key, value in options.items() if key not in ("paths", "pred_file")}
        if expected := scored(ct.score_files, "log.jsonl", **options):
            break
    assert expected, "Under no task can the example be read."
    for log_format in ("csv", "parquet", "arrow"):
        WRITERS[log_format](rows, "log")
        assert scored(ct.score_files, "log", **options) == expected, log_format
    if "true_file" in options:
        options["true_table"] = pyarrow.csv.read_csv(options.pop("true_file"))
    for kind, make in TABLES.items():
        assert scored(ct.score_table, make(pa.Table.from_pylist(rows)), **options) == expected, kind


@pytest.mark.parametrize("task", [task for task in TASKS if task.command == "score"], ids=lambda task: task.name)
def test_a_table_equals_its_log(task):
    rows = make_rows(task)
    write_csv(rows)
    options = task.options | {"by": "k", "count": "c", "time": "t", "every": "1d", "where": "q>0.2"}
    expected = ct.score_files("log.csv", **options).to_bytes()
    for kind, make in TABLES.items():
        assert ct.score_table(make(pa.Table.from_pylist(rows)), **options).to_bytes() == expected, kind


def test_score_table_has_every_keyword_of_score_files():
    table, files = (list(inspect.signature(each).parameters.values()) for each in (ct.score_table, ct.score_files))
    assert table[2:] == files[1:]
