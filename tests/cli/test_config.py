"""`--config`: flags from a TOML file."""

import pytest

from tests.cli.running import call, refusal, report

LOG = "gt,guess,shop / a,a,x / a,b,y / B,b,y"
CONFIG = """true = "gt" / pred = "guess" / by = ["shop"] / ignore-case = true / skip-bad = false / min_rows = 1
metric = ["recall[a]"] / require = ["accuracy>=0.9", "n>=3"]"""
FLAGS = "--true gt --pred guess --by shop --ignore-case --min-rows 1 --metric recall[a] --require accuracy>=0.9"


@pytest.fixture(autouse=True)
def inputs(files):
    files({"log.csv": LOG, "team.toml": CONFIG})


def test_a_file_gives_what_its_flags_give():
    expected = call("score", "log.csv", *FLAGS.split(), "--require", "n>=3", status=1)
    assert call("score", "log.csv", "--config", "team.toml", status=1) == expected


def test_a_flag_replaces_the_files_value_without_a_word():
    found = report("score", "--config=team.toml", "log.csv", "--require", "n>1", "--min-rows=0", "--by=guess")
    assert [gate["gate"] for gate in found["gates"]] == ["n>1"]
    assert (found["groups"][0]["key"], found["warnings"]) == ({"guess": "a"}, [])


def test_an_emptied_file_does_not_drop_its_gates_in_silence(files):
    files({"team.toml": ""})
    assert "team.toml has no keys" in call("score", "log.csv", "--config=team.toml", "--true=gt", "--pred=guess")[1]


def test_commands_share_a_file():
    call("score", "log.csv", "--config", "team.toml", "--save", "a.tally", status=1)
    assert (
        "true in team.toml is not used: merge has no --true"
        in call("merge", "a.tally", "--config", "team.toml", status=1)[1]
    )


def test_a_last_switch_does_not_take_the_log_for_its_value(files):
    files({"tags.conll": "Ada B-X B-X", "spans.toml": "spans = true"})
    assert report("score", "*.conll", "--config", "spans.toml")["task"] == "spans"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('requires = ["n>1"]', "unknown key 'requires'. Did you mean 'require'?"),
        ('config = "other.toml"', "unknown key 'config'"),
        ('[gates] / require = ["n>1"]', "unknown key 'gates'"),
        ("require = n>1", "is not TOML"),
        ('title = ["a", "b"]', "takes one value"),
        ("map = {a = 1}", "as it would follow --map"),
        ('min-rows = "many"', "bad.toml: argument --min-rows"),
        ('intervals = "yes"', "bad.toml: argument --intervals"),
        ('metric = "macro_f"', "Did you mean 'macro_f1'"),
    ],
)
def test_a_bad_file_is_refused_before_any_log_is_opened(files, content, message):
    files({"bad.toml": content})
    assert message in refusal("score", "absent.csv", "--config", "bad.toml")


def test_the_file_is_an_input():
    assert "absent.toml" in refusal("score", "log.csv", "--config", "absent.toml")
    assert "also reads" in refusal("score", "log.csv", "--config", "team.toml", "--output", "team.toml")
