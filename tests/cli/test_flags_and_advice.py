"""Three rules, over the whole command: a flag is used or draws a word; advice is safe; every row is accounted for."""

import gzip
import itertools
import json
import re

import numpy as np
import pandas as pd
import pytest

from classtally._cli.arguments import make_parser
from tests.cli.running import call, refusal, report
from tests.support import command

ROWS = pd.DataFrame(
    {
        "id": [1, 2, 3, 4],
        "true": [0, 1, 1, 0],
        "pred": [0, 1, 0, 0],
        "other": [1, 1, 0, 1],
        "p": [0.1, 0.9, 0.4, 0.2],
        "k": ["x", "x", "y", "z"],
        "t": pd.to_datetime(["2026-01-01", "2026-01-02"] * 2),
    }
)
MODES = {
    "csv": "score log.csv",
    "parquet": "score log.parquet",
    "json lines": "score log.jsonl",
    "scores": "score log.csv --score p",
    "multilabel": "score log.csv --multilabel",
    "label files": "score --true-file true.txt --pred-file pred.txt",
    "join": "score log.parquet --true-file log.csv --on id",
    "spans": "score tags.conll --spans",
    "compare": "compare log.csv --pred pred --pred other",
    "merge": "merge s.tally",
    "diff of states": "diff s.tally t.tally",
    "diff of logs": "diff log.csv log.parquet",
}
VALUES = dict(
    pair.split("=", 1)
    for pair in (
        "true=other pred=other weight=id count=id cluster=k label-separator=1 by=k time=t every=1d time-unit=s "
        "time-format=%Y where=k=x map=0=7 ignore=1 unanswered=miss delimiter=; encoding=utf-16 score=p pos-label=0 "
        "threshold=0.3 true-file=true.txt pred-file=pred.txt on=k max-bytes=1 exclude=1 title=Title min-rows=2 "
        "require=n>9 require-each=n>9 shard=x"
    ).split()
)
# These act on files, which their own tests look at.
ELSEWHERE = {"help", "output", "format", "save", "update", "dask", "skip-duplicates"}
# These say what to do with rows that this clean input lacks, and `test_a_flag_for_odd_rows_acts` brings such rows.
IF_NEEDED = {
    "skip-bad": "0,",
    "skip-unlabelled": ",0",
    "ignore-case": "a,A",
    "no-quotes": '"a",a',
    "unanswered=miss": "0,",
    "unanswered=skip": "0,",
}


@pytest.fixture
def inputs(files):
    files({"true.txt": "0 / 1 / 1", "pred.txt": "0 / 1 / 0", "tags.conll": "Ada B-X B-X / ran O B-Y"})
    ROWS.to_csv("log.csv", index=False)
    ROWS.to_parquet("log.parquet")
    ROWS.to_json("log.jsonl", orient="records", lines=True, date_format="iso")
    call("score", "log.csv", "--save", "s.tally")
    call("score", "log.parquet", "--save", "t.tally")


@pytest.mark.parametrize("mode", MODES)
def test_every_flag_changes_the_report_or_draws_a_word(inputs, mode):
    line, values = MODES[mode].split(), VALUES | ({"ignore": "Y"} if mode == "spans" else {})
    (commands,) = (action.choices for action in make_parser()._actions if action.dest == "command")
    flags = {flag[2:] for action in commands[line[0]]._actions for flag in action.option_strings if flag[1] == "-"}

    def outcome(*more):
        output, messages = call(*line, *more, "--format", "json", status=None)
        summary = json.loads(output or "{}")
        return re.sub(r'"source": \{.*?"files_filtered": \d+\}', "", json.dumps(summary)), messages

    tried = flags - ELSEWHERE - {flag.partition("=")[0] for flag in IF_NEEDED} - {word[2:] for word in line}
    plain = outcome()
    silent = [
        flag
        for flag in sorted(tried)
        if outcome(f"--{flag}={values[flag]}" if flag in values else f"--{flag}") == plain
    ]
    # These files have no header to begin with, and no tag is a number.
    assert silent == (["literal", "no-header"] if mode == "spans" else ["no-header"] if mode == "label files" else [])


@pytest.mark.parametrize("flag", IF_NEEDED)
@pytest.mark.parametrize("line", ["score log.csv", "compare log.csv --pred pred --pred again", "diff log.csv log.csv"])
def test_a_flag_for_odd_rows_acts(files, flag, line):
    row = IF_NEEDED[flag]
    files({"log.csv": f"true,pred,again / 0,0,0 / {row},{row.split(',')[1]}"})
    assert call(*line.split(), f"--{flag}") != call(*line.split(), status=None)


@pytest.mark.parametrize(
    ("contents", "line", "remedy", "accuracy"),
    [
        ({"l": "a,a / b,a"}, "l", "--no-header", 1 / 2),
        ({"l": "true:pred / a:a"}, "l", "--delimiter=:", 1),
        ({"l": "gt,pred / a,a"}, "l", "--true=gt", 1),
        ({"l": "id,pred / 2,b / 1,b", "t": "id,label / 1,a / 2,b"}, "l", "--true-file=t --on=id", 1 / 2),
        ({"l": "Ada B-X B-X / ran O B-X"}, "l", "--spans", 1 / 2),
        ({"l": '{"y": ["B-X", "O"], "pred": ["O", "B-X"]}'}, "l", "--spans", 0),
        ({"l": '{"y": ["a", "b"], "pred": ["b", "a"]}'}, "l", "--multilabel", 1),
        ({"l": "true,pred / a,a / b,"}, "l", "--unanswered=miss", 1 / 2),
        ({"l": "true,pred / a,a / ,b"}, "l", "--skip-unlabelled", 1),
        ({"l": "true,pred,event / a,a,p / ,,ping"}, "l", "--where=event=p", 1),
        ({"l": "true,pred / a,a / b"}, "l", "--skip-bad", 1),
        ({"l": 'x\ttrue\tpred / "5\ta\ta / 6\tb\ta'}, "l", "--no-quotes", 1 / 2),
        ({"l": "true,pred\né,é\n".encode("cp1252")}, "l", "--encoding=cp1252", 1),
        ({"l": "true,pred / Cat,cat"}, "l", "--ignore-case", 1),
        ({"l": "true,pred / 1,True / 0,False"}, "l", "--map=true=1 --map=false=0", 1),
        ({"l": "true,pred / 1,0.9 / 0,0.2"}, "l", "--score=pred", 1),
        ({"l": "y,p / spam,0.9 / ham,0.2"}, "l --score p", "--pos-label=spam", 1),
        ({"l": "y,pred / spam,spam / ham,ham"}, "l --metric binary_recall", "--pos-label=spam", 1),
        ({"l": "y,pred,t / a,a,1774433700"}, "l --time t --every 1d", "--time-unit=s", 1),
        ({"l": "y,pred,t / a,a,03/04/2026"}, "l --time t --every 1d", "--time-format=%d/%m/%Y", 1),
        ({"t": "1\ta / 2\tb", "p": "2\tb / 1\ta"}, "--true-file t --pred-file p", "--no-header --on=1", 1),
        (
            {"t": "1\ta / 2\tb", "p": "2\tb"},
            "--true-file t --pred-file p --no-header --on 1",
            "--unanswered=miss",
            1 / 2,
        ),
        ({"t": "id,y / 1,a / 2,b", "p": "id,pred / 2,b / 1,a"}, "--true-file t --pred-file p", "--on=id", 1),
        (
            {"t": "id,y / 1,a / 2,b", "p": "id,pred / 2,b / 1,a"},
            "--true-file t --pred-file p --true y --pred pred",
            "--on=id",
            1,
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_message_names_the_flag_that_gives_the_right_number(files, contents, line, remedy, accuracy):
    files(contents)
    messages = call("score", *line.split(), status=None)[1]
    assert all(flag.partition("=")[0] in messages for flag in remedy.split()), messages
    assert report("score", *line.split(), *remedy.split())["metrics"]["accuracy"] == accuracy


@pytest.mark.parametrize("unanswered", ["miss", "skip"])
@pytest.mark.parametrize("mode", ["csv", "jsonl", "parquet", "join", "update", "compare", "joined compare"])
def test_every_row_is_counted_or_reported(files, mode, unanswered):
    rows = itertools.product(["a", "pad", None], ["a", "b", None], [1, 0, -1], ["x", "y"])
    frame = (
        pd.DataFrame(rows, columns=["true", "pred", "w", "k"]).assign(again=lambda f: f.pred).reset_index(names="id")
    )
    frame.to_csv("csv", index=False)
    frame.to_json("jsonl", orient="records", lines=True)
    frame.to_parquet("parquet")
    frame[["id", "true"]].to_csv("truth")
    line = {
        "join": "score parquet --true-file truth --on id",
        "update": "score csv --update s.tally",
        "compare": "compare csv --pred pred --pred again",
        "joined compare": "compare csv --pred pred --pred again --true-file truth --on id",
    }.get(mode, f"score {mode}")
    flags = f"--ignore pad --weight w --where k=x --skip-bad --skip-unlabelled --unanswered {unanswered}"
    if mode == "compare":
        flags = flags.replace("--weight", "--count")
        assert "line 2" in refusal(*line.split(), "--count", "k")
    flags = flags.replace("--weight w", "") if mode == "joined compare" else flags
    found = report(*line.split(), *flags.split())
    found = found.get("b", found)
    counted_too = found["dropped"]["unanswered"] * (unanswered == "miss")
    without_rows = 9 * (mode == "compare")  # a count of 0 stands for no row
    assert found["n"] + sum(found["dropped"].values()) - counted_too == len(frame) - without_rows


def test_ids_in_one_order_draw_no_warning(files):
    files({"t": "id,y / 1,a / 2,b", "p": '{"id": 1, "pred": "b"} / {"id": 2, "pred": "b"}'})
    assert report("score", "--true-file", "t", "--pred-file", "p", "--true", "y")["warnings"] == []


def test_a_bare_tag_among_prefixed_ones_draws_a_warning_in_a_log_too(files):
    files({"tags.conll": "Ann B-PER B-PER / ##e X X /  / Bob B-PER O"})
    assert "--ignore" in call("score", "tags.conll", "--spans")[1]
    assert call("score", "tags.conll", "--spans", "--ignore", "X")[1] == ""


def test_one_array_is_no_log(files):
    np.save("labels.npy", [0, 1])
    assert "Pass two of them as --true-file and --pred-file" in refusal("score", "labels.npy")


def test_watch_says_that_it_takes_no_compressed_pipe():
    assert "Decompress" in command("watch", "-", status=2, stdin=gzip.compress(b"y,pred\na,a\n"))[1]
