"""The real command, in a subprocess."""

import csv
import gzip
import io
import os
import select
import signal
import subprocess
import sys
import time

import pandas as pd
import pytest

import classtally as ct
from tests.cli.running import call, report
from tests.support import HANG_TIMEOUT, ROOT, command, run_python

DIGITS = ROOT / "examples/digits.csv"
MODELS = ["--pred", "naive_bayes", "--pred", "prediction"]
MAIN = "from classtally._cli.main import main; status = main(sys.argv[1:])"
SCORE = [sys.executable, "-m", "classtally", "score"]


def test_the_json_is_to_dict_from_a_file_or_a_pipe():
    frame = pd.read_csv(DIGITS)
    accumulator = ct.Accumulator(confusion=True).update(frame.label, frame.prediction, groups=frame[["ink"]])
    expected = accumulator.result().to_dict(exclude=["one"], intervals=True)
    options = ["--by", "ink", "--exclude", "one", "--intervals"]
    found = report("score", DIGITS, *options)
    expected["source"] |= {"columns": {"true": "label", "pred": "prediction"}}
    assert found == expected
    assert report("score", *options, "-", stdin=gzip.compress(DIGITS.read_bytes())) == expected


def test_the_text_lists_confusions_and_slices_worst_first(tmp_path):
    (tmp_path / "log.csv").write_text("true,pred,region\na,a,eu\na,b,us\nb,b,us\nb\n")
    output, messages = call("score", tmp_path / "log.csv", "--by", "region", "--skip-bad")
    lines = [line.split() for line in output.splitlines()]
    assert output.startswith("3 rows, 2 classes averaged; not counted: 1 row skipped as bad")
    assert ["a", "b", "1"] in lines
    assert [line[:3] for line in lines[-2:]] == [["us", "2", "2"], ["eu", "1", "1"]]
    assert not messages


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--require", "macro_f1>=0.8", "--require", "macro_f0.5.low > .8", "--require", "n==1797"], 0, ""),
        (["--require", "macro_f1.low>=0.9"], 1, "macro_f1.low>=0.9 fails: the value is 0.89"),
        (["--require", "recall[eight]>0.9"], 1, "recall[eight]>0.9 fails"),
        (["--require", "recall[ate]<=1"], 1, "no row has the label 'ate'"),
        (["--by", "ink", "--require-each", "accuracy>=0.8"], 0, ""),
        (["--by", "label", "--require-each", "accuracy>=0.85"], 1, "in the slice eight"),
        (["--require-each", "accuracy>=0.8"], 2, "needs slices"),
        (["--require", "macro_f1"], 2, "in quotes"),
        (["--require", "f1_macro>1"], 2, "Did you mean"),
    ],
)
def test_gates(arguments, status, message):
    output, messages = call("score", DIGITS, *arguments, status=status)
    assert message in messages
    assert bool(output) == (status != 2)


@pytest.mark.parametrize(
    "gate", [["--require", "macro_f1>=0.8"], ["--require", "error_rate<=1"], ["--by", "x", "--require-each", "n>=0"]]
)
def test_a_gate_on_nothing_fails(gate):
    assert "no rows" in call("score", "-", *gate, stdin=b"true,pred,x\n", status=1)[1]


def test_compare_and_gates_on_the_difference(tmp_path):
    gates = ["--require", "macro_f1.low>0", "--require", "accuracy.p_value<0.01", "--require", "b.accuracy>0.9"]
    found = report("compare", DIGITS, *MODELS, "--by", "ink", *gates, "--save", tmp_path / "pair.tally")
    frame = pd.read_csv(DIGITS)
    expected = ct.Comparison().update(frame.label, frame.naive_bayes, frame.prediction, groups=frame[["ink"]])
    assert found | {"gates": []} == report("merge", tmp_path / "pair.tally")
    for name in ("n", "differences", "mcnemar", "classes", "groups"):
        assert found[name] == expected.result().to_dict()[name]
    output, _ = command("compare", DIGITS, *MODELS[2:], *MODELS[:2], "--require", "macro_f1.high>=0", status=1)
    assert "A is prediction, B is naive_bayes" in output
    assert "Classes that lost most" in output


def test_shards_merge_and_a_job_that_ran_twice_is_refused(tmp_path):
    header, *rows = DIGITS.read_text().splitlines(keepends=True)
    (states := tmp_path / "states").mkdir()
    for name, part in {"a": rows[:700], "b": rows[700:]}.items():
        (tmp_path / f"{name}.csv").write_text("".join([header, *part]))
        call("score", tmp_path / f"{name}.csv", "--save", states / f"{name}.tally")
    whole = report("score", DIGITS)
    assert report("merge", states) == whole
    command("score", "a.csv", "--save", "states/retry.tally", cwd=tmp_path)
    assert "retry.tally: The shard" in command("merge", states, "--save", tmp_path / "total.tally", status=2)[1]
    assert not (tmp_path / "total.tally").exists()
    skipping = report("merge", states, "--skip-duplicates")
    assert (skipping["metrics"], skipping["warnings"]) == (
        whole["metrics"],
        ["1 of 3 states were in already, and were left out."],
    )


def test_merging_never_imports_numba_or_pyarrow(tmp_path):
    for name in "ab":
        ct.Accumulator(confusion=True).update([name], ["a"]).save(tmp_path / f"{name}.tally")
    code = f"import sys; {MAIN}; print(status, set(sys.modules).intersection(['numba', 'pyarrow']))"
    assert run_python(code, "merge", tmp_path, "--intervals").splitlines()[-1] == "0 set()"


@pytest.mark.parametrize("verb", [["score"], ["compare", "--pred", "pred", "--pred", "=by"]])
def test_labels_stay_text(verb, tmp_path):
    labels = ["=1+1", "@cmd", "\x1b[2J", "<script>x</script>", "a|b", "[x](https://x.y)", "*b*"]
    text = io.StringIO()
    csv.writer(text).writerows([["true", "pred", "=by"], *([label, "-x", label] for label in labels)])
    formats = {
        kind: call(*verb, "-", "--by", "=by", "--format", kind, stdin=text.getvalue().encode())
        for kind in ("text", "csv", "markdown", "html")
    }
    assert not any("\x1b" in "".join(streams) for streams in formats.values())
    cells = {cell for row in csv.reader(io.StringIO(formats["csv"][0])) for cell in row}
    assert {"'=1+1", "'@cmd", "'-x", "'=by"} <= cells
    assert not any(cell.startswith(("=", "@", "+")) for cell in cells)
    assert all(text in formats["markdown"][0] for text in (r"\<script\>", r"a\|b", r"\[x\](https\://x.y)", r"\*b\*"))
    assert "<script>x" not in formats["html"][0]


def test_the_output_file_chooses_the_format(tmp_path):
    assert command("score", DIGITS, "--by", "ink", "--output", tmp_path / "report.csv") == ("", "")
    rows = pd.read_csv(tmp_path / "report.csv").set_index(["scope", "kind"]).sort_index()
    assert rows.loc[("all", "class"), "support"].sum() == rows.loc[("slice", "macro"), "rows"].sum() == 1797


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "required"),
        (["score"], "No file"),
        (["score", "missing.csv"], "No file matches"),
        (["score", DIGITS, "--frobnicate"], "unknown option"),
        (["score", DIGITS, "--true", "nope"], "The columns are"),
        (["score", DIGITS, "--time", "id"], "--every"),
        (["score", DIGITS, "--weight", "id", "--intervals"], "--count"),
        (["score", DIGITS, "--output", DIGITS], "would overwrite"),
        (["score", DIGITS, "--save", "no/such/folder.tally"], "folder that exists"),
        (["score", DIGITS, *MODELS], "classtally compare"),
        (["compare", DIGITS], "twice"),
        (["merge", DIGITS], "not a classtally state"),
    ],
)
def test_bad_usage_gets_one_line(arguments, message):
    output, messages = call(*arguments, status=2)
    assert not output
    assert message in messages
    assert messages.count("\n") == 1


def test_an_error_halfway_writes_nothing(tmp_path):
    rows = b"true,pred\n" + b"a,b\n" * 3_000_000 + b"a\n" + b"a,b\n" * 3_000_000
    _, messages = command("score", "-", "--save", "s.tally", "--output", "r.json", stdin=rows, status=2, cwd=tmp_path)
    assert "standard input, line 3000002" in messages
    assert not list(tmp_path.iterdir())


def heed_ctrl_c():
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a background job inherits an ignored one


def test_ctrl_c_in_a_stalled_pipe(tmp_path):
    with subprocess.Popen(
        [*SCORE, "-", "--save", "s.tally"],
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        cwd=tmp_path,
        preexec_fn=heed_ctrl_c,
    ) as child:
        child.stdin.write(b"true,pred\n" + b"a,b\n" * 3_000_000)  # returns once the command has read most of it
        child.stdin.flush()
        child.send_signal(signal.SIGINT)
        assert child.wait(HANG_TIMEOUT) == 130
        assert child.stderr.read() == b"classtally: interrupted\n"
    assert not list(tmp_path.iterdir())


def test_a_closed_pipe_is_no_error():
    reader, writer = os.pipe()
    os.close(reader)  # before the command starts, so that it can't write first
    with open(writer, "wb") as pipe:
        done = subprocess.run([*SCORE, DIGITS], stdout=pipe, stderr=subprocess.PIPE, timeout=HANG_TIMEOUT)
    assert (done.stderr, done.returncode) == (b"", 0)


def test_progress_shows_on_a_terminal_once_the_run_takes_a_while():
    terminal, childs_end = pytest.importorskip("pty").openpty()
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "stderr": childs_end}
    with subprocess.Popen([*SCORE, "-"], env=os.environ | {"TERM": "xterm"}, **streams) as child:
        child.stdin.write(b"true,pred\n")
        shown, deadline = b"", time.monotonic() + HANG_TIMEOUT
        while b"B/s" not in shown and time.monotonic() < deadline:
            child.stdin.write(b"a,b\n" * 1000)
            child.stdin.flush()
            shown += os.read(terminal, 2**16) if select.select([terminal], [], [], 0.05)[0] else b""
    os.close(terminal)
    os.close(childs_end)
    assert b"B/s" in shown


def test_a_missing_extra_gives_the_install_command():
    code = f"import sys; sys.modules['pyarrow'] = None; sys.stderr = sys.stdout; {MAIN}"
    assert 'pip install ".[logs]"' in run_python(code, "score", DIGITS)


def test_options_find_a_class_by_its_name_or_its_literal_text(tmp_path):
    scores = ["-", "--score", "p", "--pos-label", "spam", "--require", "recall[spam]==1", "--exclude", "not spam"]
    assert report("score", *scores, stdin=b"label,p\nspam,0.9\nham,0.6\n")["excluded"] == [0]
    ct.Accumulator().update(["1", "2"], ["1", "1"]).save(tmp_path / "text.tally")
    assert report("merge", tmp_path, "--require", "recall[1]==1", "--exclude", "2")["excluded"] == ["2"]


@pytest.mark.parametrize(("flag", "first", "last"), [("--true", "a", "b"), ("--min-rows", 1, 2), ("--title", "x", "y")])
def test_a_flag_of_one_value_that_is_given_two_draws_one_warning(tmp_path, flag, first, last):
    path = tmp_path / "log.csv"
    path.write_text("a,b,label,pred\n0,1,1,1\n")
    warning = f"{flag} takes one value"
    output, messages = call("score", path, flag, first, f"{flag}={last}", "--format", "json")
    assert messages.count(warning) == output.count(warning) == 1
    assert warning not in call("score", path, flag, last, flag, last)[1]
