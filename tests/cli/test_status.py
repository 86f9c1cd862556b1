"""No output is lost, no input is overwritten, and the exit status tells the truth."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import classtally as ct
from tests.cli.running import call, refusal
from tests.support import HANG_TIMEOUT, run_python

LOG = "true,pred,id / a,a,1 / b,a,2"


def shell(line, **environment):
    script = f'classtally() {{ "$PYTHON" -m classtally "$@"; }}; set -o pipefail; {line}'
    environment |= {"PYTHON": sys.executable}
    return subprocess.run(
        ["bash", "-c", script], capture_output=True, text=True, env=os.environ | environment, timeout=HANG_TIMEOUT
    )


@pytest.mark.parametrize("flag", ["--output", "--save", "--update"])
@pytest.mark.parametrize(
    ("line", "target"),
    [
        ("score logs", "logs/a.csv"),
        ("score logs/*.csv", "link.csv"),
        ("score logs --map names.json", "names.json"),
        ("score logs --true-file truth.csv --on id", "truth.csv"),
        ("score --true-file a.txt --pred-file b.txt", "b.txt"),
        ("compare logs --pred pred --pred id", "logs/a.csv"),
        ("merge states", "states/a.tally"),
        ("diff states logs", "states/a.tally"),
        ("diff states logs", "logs/a.csv"),
        ("watch logs", "logs/a.csv"),
    ],
)
def test_no_command_writes_over_an_input(files, flag, line, target):
    files({"logs/a.csv": LOG, "truth.csv": LOG, "a.txt": "a", "b.txt": "a", "names.json": '{"a": "c"}'})
    files({"states/a.tally": ct.Accumulator(confusion=True).update(["a"], ["a"]).to_bytes()})
    os.link("logs/a.csv", "link.csv")
    before = Path(target).read_bytes()
    message = refusal(*line.split(), flag, target)
    assert "would overwrite" in message or flag == "--update" or "unknown option" in message
    assert Path(target).read_bytes() == before


def test_a_running_total_may_be_saved_over_itself(files):
    for name in ("total", "new"):
        ct.Accumulator().update(["a"], ["a"]).save(f"{name}.tally")
    call("merge", "total.tally", "new.tally", "--save", "total.tally")
    assert ct.load("total.tally").result().n == 2


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
@pytest.mark.parametrize(
    ("redirection", "status"),
    [
        ("> /dev/full", 2),
        (">&-", 2),
        ("2>&-", 0),
        ("2> /dev/full", 0),
        ("2>&1 | head -1", 0),
        ("- --output log.csv < log.csv", 2),
    ],
)
def test_the_status_whatever_becomes_of_the_streams(files, redirection, status):
    files({"log.csv": LOG, "other.csv": LOG})
    done = shell(
        f"classtally score other.csv --shard unused --require 'accuracy>0' {redirection}", PYTHONUNBUFFERED="1"
    )
    assert (done.returncode, "Traceback" in done.stderr) == (status, False)


def test_a_report_to_dev_stdout_is_appended(files):
    files({"log.csv": LOG, "notes.md": "Notes"})
    shell("classtally score log.csv --output /dev/stdout >> notes.md")
    assert Path("notes.md").read_text().startswith("Notes\n2 rows")


@pytest.mark.parametrize(("error", "status"), [("KeyboardInterrupt", 130), ("MemoryError", 2)])
def test_an_end_during_imports_gets_one_line(error, status):
    code = f"""
import sys
class Finder:
    def find_spec(name, *rest):
        if name == "numpy":
            raise {error}
sys.meta_path.insert(0, Finder)
sys.stderr = sys.stdout
from classtally._cli.main import main
print(main(["score", "-"]))
"""
    assert run_python(code).splitlines()[1:] == [str(status)]


@pytest.mark.parametrize("cell", ["[" * 10_000 + "'a'" + "]" * 10_000, "['a'," + "-" * 10_000 + "1]"], ids=["[", "-"])
def test_a_deeply_nested_cell_is_a_broken_row(cell):
    assert "line 2" in refusal("score", "-", "--multilabel", stdin=f"true;pred\n{cell};a\n".encode())
