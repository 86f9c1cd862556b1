"""JSON Lines."""

import json

import pytest

import classtally as ct
from classtally._logs.readers import jsonl
from tests.cli.running import report


@pytest.mark.parametrize(
    ("line", "options"),
    [
        ('{"y": "a", "pred": "a", "Region": "us"}', {"by": "region"}),
        ('{"y": "a", "pred": "a", "m.r": "us"}', {"by": "m.r"}),
        ('{"y": "a", "pred": "a"} {"y": "b", "pred": "b"}', {"skip_bad": True}),
        ('{"y": 1.0, "pred": 1}', {"literal": True}),
        ('{"y": "\ufeffa", "pred": "a"}', {}),
    ],
)
def test_a_lines_verdict_does_not_depend_on_its_neighbours(write, line, options):
    plain = json.dumps({"y": "z", "pred": "z", "region": "eu", "m": {"r": "eu"}})
    odd = '{"y": "z", "pred": "z", "region": "eu", "m": {"r": "eu"}, "loss": NaN}'
    states = [
        ct.score_files(write("\n".join(lines), "log.jsonl"), **options).to_bytes()
        for lines in ([plain, line, plain], [odd, line, odd], [plain, odd, line])
    ]
    assert states[0] == states[1] == states[2]


ROW = '{"event": "answer", "label": "a", "pred": "a"}\n'


@pytest.mark.parametrize("first", ["Starting the server", 'l": "a", "pred": "b"}', '{"label": "a", "pr'])
def test_text_before_the_first_object_is_skipped_and_reported(write, first, any_chunk_size):
    text = f"{first}\n{ROW}{ROW}"
    assert report("score", "-", stdin=text.encode())["n"] == 2
    with pytest.warns(UserWarning, match="starts with text"):
        assert ct.score_files(write(text, "app.log")).result().n == 2
    with pytest.raises(ct.ClasstallyError, match="line 4"):
        ct.score_files(write(f"{text}broken\n", "app.log"))


def test_a_stated_format_settles_doubt(write):
    path = write(f"label,pred\n{ROW}", "app.log")
    assert ct.score_files(path, input_format="jsonl", skip_bad=True).result().accuracy() == 1
    with pytest.raises(ct.ClasstallyError, match="is not Parquet"):
        ct.score_files(path, input_format="parquet")


@pytest.mark.parametrize("name", ["0.jsonl", "2.jsonl"])
def test_a_file_of_other_events_alone(write, tmp_path, name):
    write(ROW, "1.jsonl")
    other = write('{"event": "start"}\n{"event": "stop"}\n', name)
    found = report("score", tmp_path, "--where", "event=answer")
    assert (found["n"], found["dropped"]["filtered"]) == (1, 2)
    with pytest.raises(ct.ClasstallyError, match="No column fits"):
        ct.score_files(other, where="event=start")


@pytest.mark.parametrize("event", ['{"ms": 3}', '{"path": "/", "user": null}'])
def test_other_events_are_not_parsed_one_by_one(write, monkeypatch, event):
    parse = jsonl._parse
    lines = []
    monkeypatch.setattr(jsonl, "_parse", lambda line: lines.append(line) or parse(line))
    path = write(ROW + f"{event}\n" * 500 + '{}\n{"label": null, "x": ""}\n', "log.jsonl")
    assert report("score", path, "--where", "event=answer")["dropped"]["filtered"] == 500
    assert len(lines) < 10


def test_a_line_of_many_keys_is_scanned_a_few_times(write, monkeypatch):
    learn = jsonl._KeyPaths.learn
    calls = []
    monkeypatch.setattr(jsonl._KeyPaths, "learn", lambda *arguments: calls.append(learn(*arguments)))
    line = json.dumps({f'k"{number}': 'a": "b' for number in range(2000)} | {"label": "a", "pred": "b"})
    assert ct.score_files(write(f"{line}\n" * 3, "log.jsonl")).result().n == 3
    assert len(calls) < 20
