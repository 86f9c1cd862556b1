"""No content of a log ends a watch. It counts the rows around the fault, and says what it skipped."""

import gzip
import json

import pytest

import classtally as ct
from classtally._logs.sources import chunks
from tests.logs.incremental.histories import Reader

ROW = '{"label": "a", "pred": "a", "t": "2026-01-01T00:00:00"}\n'
TAGS = '{"label": ["B-X", "O"], "pred": ["B-X", "O"]}\n'
HEADER = "id,label,pred\n"


@pytest.fixture
def watch(tmp_path):
    """Each call appends to the log, runs a round, and returns the rows counted and the rows skipped."""
    reader = Reader(tmp_path / "app.log", tmp_path / "s.tally", is_watching=True)

    def watch(data="", **options):
        reader.options |= options
        with (tmp_path / "app.log").open("ab") as file:
            file.write(data.encode() if isinstance(data, str) else data)
        reader.round()
        summary = ct.load(reader.state).result().to_dict()
        return summary["n"], summary["dropped"]["skipped"]

    watch.reader = reader
    watch.messages = lambda: " ".join(map(str, reader.warnings))
    yield watch
    reader.stop()


@pytest.mark.parametrize("first", ['{"event": "start"}\n', "Starting up, version 3\n", "[INFO] ready\n", '"a": 1}\n'])
def test_a_first_line_that_is_no_row(watch, first):
    assert watch(first) == (0, 0)
    assert "waits, uncounted" in watch.messages()
    assert watch(ROW) == (1, 1)
    assert watch(ROW) == (2, 1)


def test_megabytes_of_other_events_before_the_first_row(watch):
    other = json.dumps({"event": "x" * 1000}) + "\n"
    assert watch(other * 5000) == (0, 5000)
    assert "no line with the wanted keys" in watch.messages()
    assert watch(other + ROW) == (1, 5001)
    assert watch(ROW) == (2, 5001)


@pytest.mark.parametrize("hole", [0, 30, 3 * 2**20])
@pytest.mark.parametrize(("header", "row"), [(HEADER, "{},a,a\n"), ("", '{{"id": {}, "label": "a", "pred": "a"}}\n')])
def test_a_truncated_log_goes_on_with_no_new_header_and_after_any_hole(watch, tmp_path, header, row, hole):
    log = tmp_path / "app.log"
    assert watch(header + row.format(0)) == (1, 0)
    for number in (1, 2):
        log.with_name(f"app.log.{number}").write_bytes(log.read_bytes())
        with log.open("wb") as file:
            file.truncate(hole)
        assert watch(row.format(10 * number)) == (2 * number, 0)
        watch.reader.stop()
        assert watch(row.format(10 * number + 1)) == (2 * number + 1, 0)
    assert ("without a header" in watch.messages()) == bool(header)


@pytest.mark.parametrize("time", ["1767225600", '"01/02/2026"', '"noon"'])
def test_a_bad_time(watch, time):
    bad = ROW.replace('"2026-01-01T00:00:00"', time)
    assert watch(ROW + bad + ROW, time="t", every="1d") == (2, 1)


def test_tags_of_unequal_length(watch):
    assert watch(TAGS + TAGS.replace(', "O"]}', "]}") + TAGS, spans=True) == (4, 1)  # tokens, and sentences
    assert "2 true tags and 1 predicted" in watch.messages()


@pytest.mark.parametrize(("start", "row"), [("", ROW), (HEADER, "1,a,a\n")], ids=["jsonl", "csv"])
def test_a_line_that_is_too_long(watch, start, row):
    assert watch(start + row + "x" * (chunks.MAX_LINE_BYTES + 2**20)) == (1, 0)
    assert watch("x\n" + row) == (2, 1)
    watch.reader.stop()
    assert watch(row) == (3, 1)


def test_a_compressed_log_that_is_still_being_written(watch):
    data = gzip.compress((HEADER + "".join(f"{number},a,a\n" for number in range(50_000))).encode())
    assert watch(data[:1]) == watch(data[1:20]) == watch(data[20:60_000]) == (0, 0)
    assert not watch.messages()
    watch()
    assert "cut short" in watch.messages()
    assert watch(data[60_000:]) == (50_000, 0)


@pytest.mark.parametrize("bad", [b"PK\x03\x04" * 9, b"[{\n", b"x,y\n1,2\n", b"PAR1 no table PAR1", b"\xff\xfe\0\n\1\n"])
def test_a_file_that_cannot_be_read_holds_up_no_other(write, tmp_path, bad):
    for name in "ac":
        write(HEADER + f"1,{name},a\n", f"logs/{name}.csv")
    write(bad, "logs/b.csv")
    reader = Reader(tmp_path / "logs", tmp_path / "s.tally", is_watching=True)
    reader.round()
    assert reader.counts() == {"a": 1, "c": 1}
    write(HEADER + "1,b,a\n", "logs/b.csv")
    reader.round()
    reader.stop()
    assert reader.counts() == {"a": 1, "b": 1, "c": 1}
