"""Laws that hold for every row of the reading options, under every task. A new row needs an example, and no test."""

import inspect
import os
import warnings
from pathlib import Path

import pytest

import classtally as ct
from classtally._cli.arguments import make_parser
from classtally._cli.counted import options_of
from classtally._logs.options import OPTIONS, LogOptions
from classtally._logs.options.row import Meaning, option
from tests.cli.running import call
from tests.laws.reading_examples import (
    EXAMPLES,
    TASKS,
    counted,
    csv_text,
    example_of,
    make_rows,
    run,
    write_csv,
    write_jsonl,
)
from tests.support import ROOT

SINGLE_LABEL, _, _, SCORES, _ = TASKS
WAY_OUT = "Run it with the options that made it"
TRIED = [row for row in OPTIONS if row.name not in EXAMPLES or not EXAMPLES[row.name].tested_in]
LABEL_OPTIONS = [row for row in TRIED if row.name in EXAMPLES and EXAMPLES[row.name].respell]

# Under scores a label is only compared with the positive one, and CoNLL has no header to begin with.
NOTHING_TO_ACT_ON = {("literal", "scores"), ("encoding", "scores"), ("no_header", "spans")}

every_task = pytest.mark.parametrize("task", TASKS, ids=lambda task: task.name)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def each(rows):
    return pytest.mark.parametrize("row", rows, ids=lambda row: row.name)


def update_is_refused(task, without, with_it):
    Path("s.tally").unlink(missing_ok=True)
    made = run(task, without, "--update", "s.tally")
    assert made.counts is not None, made.messages
    return WAY_OUT in run(task, with_it, "--update", "s.tally").messages


# The rows themselves


@each(OPTIONS)
def test_every_option_has_an_example(row):
    example = example_of(row.name)
    if example.tested_in:
        assert (ROOT / example.tested_in).exists()
        assert row.flag is None or row.meaning is Meaning.UNCHANGED, "It changes the counts, so give it a value."


def test_every_example_has_an_option():
    assert set(EXAMPLES) <= {row.name for row in OPTIONS}


def test_a_row_must_say_whether_it_changes_what_a_row_means():
    with pytest.raises(TypeError, match="meaning"):
        option(None, None)


def test_the_keywords_are_the_rows():
    parameters = inspect.signature(ct.score_files).parameters.values()
    assert [(each.name, each.default) for each in parameters] == [(row.name, row.default) for row in OPTIONS]
    assert all(each.annotation is not each.empty for each in parameters)


@pytest.mark.parametrize("command", ["score", "compare", "diff", "watch", "merge"])
def test_a_command_without_flags_has_the_defaults_of_python(command):
    options = options_of(make_parser().parse_args([command, "log.csv"]))
    assert [row.name for row in OPTIONS if row.flag and row.is_set(options)] == []
    assert options.recorded() == LogOptions().recorded() == {}


# Every option, under every task


@each(TRIED)
@every_task
def test_an_option_acts_or_is_refused_or_warned_of(row, task):
    example = example_of(row.name)
    example.write(task)
    without, with_it = example.options(row.name, task)
    if without == with_it:  # it is what makes the task
        return
    before, after = run(task, without), run(task, with_it)
    is_excused = (row.name, task.name) in NOTHING_TO_ACT_ON
    assert (before == after) == is_excused, f"{row.flag_name} changes nothing, and draws no word: {after.messages}"


@each(TRIED)
def test_a_flag_and_its_keyword_agree(row):
    """They save the same bytes, or both refuse."""
    example = example_of(row.name)
    task = SCORES if row.name in ("score", "pos_label", "threshold", "bins", "logits") else SINGLE_LABEL
    example.write(task)
    _, options = example.options(row.name, task)
    outcome = run(task, options, "--save=s.tally", "--shard=a")
    with warnings.catch_warnings(action="ignore"):
        if outcome.counts is None:
            with pytest.raises(ct.ClasstallyError):
                ct.score_files(**{"paths": "log.csv"} | options)
        else:
            found = ct.score_files(**{"paths": "log.csv"} | options, shard="a")
            assert found.to_bytes() == ct.load("s.tally").to_bytes()


@each([row for row in TRIED if row.meaning in (Meaning.RECORDED, Meaning.IN_STATE)])
def test_a_state_remembers_what_changes_the_meaning_of_its_rows(row):
    """`--update` refuses a state that was made without the option, and a merge refuses it or warns."""
    example = example_of(row.name)
    for task in TASKS:
        example.write(task)
        write_csv(make_rows(task))  # which can be read with the option and without it
        write_csv(make_rows(task), "corrected.csv")
        write_jsonl(make_rows(task))
        without, with_it = example.options(row.name, task)
        saves = [(without, "--save=a.tally", "--shard=a"), (with_it, "--save=b.tally", "--shard=b")]
        if without == with_it or any(run(task, *save).counts is None for save in saves):
            continue
        output, messages = call("merge", "a.tally", "b.tally", status=None)
        assert not output or f"different {row.flag_name}" in messages, task.name
        if "true_file" not in with_it:  # which --update doesn't take
            assert update_is_refused(task, without, with_it), task.name
        return  # what a state records doesn't depend on its task
    pytest.fail("Under no task can the example be read both with the option and without it.")


@each([row for row in TRIED if row.flag is not None])
def test_update_refuses_an_option_that_reads_the_same_log_differently(row):
    """Whatever its row declares."""
    example = example_of(row.name)
    for task in TASKS:
        example.write(task)
        without, with_it = example.options(row.name, task)
        before, after = run(task, without).counts, run(task, with_it).counts
        if before and after and before != after and "true_file" not in with_it:
            remedy = f"{row.flag_name} changes the counts. Declare it with meaning=Meaning.RECORDED."
            assert update_is_refused(task, without, with_it), remedy
            return


# Options that act on labels


def as_json_lines(rows):
    write_jsonl(rows)
    return {"paths": ["log.jsonl"]}


def as_one_table(rows):
    write_csv(rows)
    return {}


def as_a_join(rows):
    write_csv([{"id": row["id"], "true": row["true"]} for row in reversed(rows)], "truth.csv")
    write_csv([{name: cell for name, cell in row.items() if name != "true"} for row in rows])
    return {"true_file": "truth.csv", "on": "id"}


def as_tables_side_by_side(rows):
    write_csv(rows, "truth.csv")
    write_csv(rows)
    return {"paths": [], "true_file": "truth.csv", "pred_file": "log.csv", "true": "true"}


@each(LABEL_OPTIONS)
@every_task
@pytest.mark.parametrize("write", [as_one_table, as_json_lines, as_a_join, as_tables_side_by_side])
def test_a_label_option_reaches_every_task_and_side(row, task, write):
    example = example_of(row.name)
    without, with_it = example.options(row.name, task)
    pred = {} if "pred" in task.options or "score" in task.options else {"pred": "pred"}
    expected = counted(task, without | pred | write(make_rows(task)))
    found = counted(task, with_it | pred | write(make_rows(task, example.respell)))
    assert found == expected, f"Apply {row.flag_name} in _rewrites, in _logs/pipeline/labels.py."


@each(LABEL_OPTIONS)
def test_a_label_option_reaches_files_of_one_label_a_line(row):
    example, task = example_of(row.name), SINGLE_LABEL
    without, with_it = example.options(row.name, task)
    write_csv(make_rows(task))
    for side in ("true", "pred"):
        Path(side).write_text("".join(f"{each[side]}\n" for each in make_rows(task, example.respell)))
    assert counted(task, with_it | {"paths": [], "true_file": "true", "pred_file": "pred"}) == counted(task, without)


@pytest.mark.parametrize("name", ["map", "ignore"])
@every_task
def test_an_option_names_a_label_in_any_case_under_ignore_case(name, task):
    write_csv(make_rows(task))
    first, second = task.labels[:2]
    option = {"map": f"{second}={first}"} if name == "map" else {"ignore": second}
    assert counted(task, option | {"ignore_case": True}) == counted(task, option)


# Two ways to the same rows


@every_task
def test_a_filter_equals_its_slice(task):
    rows = make_rows(task)
    write_csv(rows)
    write_csv([row for row in rows if row["k"] == "x"], "slice.csv")
    assert counted(task, {"where": "k=x"}, ["dropped"]) == counted(task, {"paths": ["slice.csv"]}, ["dropped"])


@every_task
@pytest.mark.parametrize("options", [{}, {"by": "k"}, {"count": "c"}, {"where": "k!=x"}, {"cluster": "k"}], ids=str)
def test_a_join_equals_the_table_joined_beforehand(task, options):
    rows = make_rows(task)
    assert counted(task, options | as_a_join(rows)) == counted(task, options | as_one_table(rows))


def test_a_filter_on_the_predictions_of_a_join_equals_its_slice():
    truth = [{"id": key, "true": "a"} for key in range(4)]
    answers = [
        row | {"pred": "a", "model": model, "region": "eu" if row["id"] < 2 else "us"}
        for row in truth
        for model in ("v1", "v2")
    ]
    write_csv(truth, "truth.csv")
    write_csv(answers)
    options = {"where": ["model=v2", "region=eu"], "unanswered": "miss"}
    joined = counted(SINGLE_LABEL, options | {"true_file": "truth.csv", "on": "id"})
    assert joined["n"] == counted(SINGLE_LABEL, options)["n"]


@every_task
@pytest.mark.parametrize("options", [{}, {"by": "k", "count": "c", "where": "k!=x"}], ids=str)
def test_update_in_parts_equals_counting_afresh(task, options):
    rows = make_rows(task)
    for stop in (5, 6, len(rows)):
        with open("log.csv", "a") as log:
            log.write(csv_text(rows[:stop])[os.path.getsize("log.csv") :])
        found = counted(task, options | {"update": "s.tally"})
    assert found == counted(task, options)


@every_task
def test_a_count_of_two_equals_two_rows(task):
    rows = make_rows(task)
    write_csv(rows)
    write_csv([row for row in rows for _ in range(row["c"])], "repeated.csv")
    assert counted(task, {"count": "c"}) == counted(task, {"paths": ["repeated.csv"]})
