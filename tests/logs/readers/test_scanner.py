"""The scanners against the `csv` and `json` modules, on seeded random text. FUZZ_ROUNDS sets how much of it."""

import csv
import io
import json
import os
import random
from collections import Counter

import numpy as np
import pytest

import classtally as ct
from classtally import _kernels
from classtally._kernels.records import TEXT_PADDING
from classtally._logs.sources import chunks
from classtally._logs.values.spelling import Spelling
from classtally._support.labels import Invalid
from tests.support import command, run_python

pytestmark = pytest.mark.filterwarnings("ignore::classtally._support.errors.ClasstallyWarning")

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "60"))
WORDS = [
    "cat",
    "dog",
    "7",
    "7.0",
    "naïve",
    "猫",
    "🙂",
    "a b",
    'say "hi"',
    "a,b",
    "a;b",
    "two\nlines",
    "x" * 70,
    "y" * 17,
]


def pairs_of(result):
    matrix = result.confusion()
    return {(result.labels[t], result.labels[p]): matrix[t, p] for t, p in zip(*matrix.nonzero(), strict=True)}


def expected_from(rows):
    """The pairs and the number of bad rows. None stands for a broken one."""
    judged = [row and tuple(map(Spelling().label, row)) for row in rows]
    good = [row for row in judged if row and Invalid not in map(type, row)]
    return dict(Counter(good)), len(rows) - len(good)


def check(path, rows, rng, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", rng.choice([1, 7, 63, 64, 65, 200, 2**16]))
    pairs, bad = expected_from(rows)
    if bad and not pairs:
        with pytest.raises(ct.ClasstallyError, match="skipped every row"):
            ct.score_files(path, true="t", pred="p", skip_bad=True)
        return
    found = ct.score_files(path, true="t", pred="p", skip_bad=True).result()
    assert (pairs_of(found), found.to_dict()["dropped"]["skipped"]) == (pairs, bad), path.read_bytes()
    if bad:
        with pytest.raises(ct.ClasstallyError, match=rf"{path.name}, line \d+"):
            ct.score_files(path, true="t", pred="p")


def random_csv(rng):
    separator, end, names = rng.choice(",;\t|"), rng.choice(["\n", "\r\n"]), ["t", "p", *"abc"[: rng.randrange(4)]]
    rng.shuffle(names)

    def field():
        text = rng.choice([*WORDS, "", "z" * rng.randrange(140)])
        needs_quotes = separator in text or "\n" in text
        return '"' + text.replace('"', '""') + '"' if needs_quotes or rng.random() < 0.3 else text

    widths = [len(names) + rng.choice([0] * 12 + [-1, 1, -len(names)]) for _ in range(rng.randrange(1, 30))]
    lines = [separator.join(field() for _ in range(width)) for width in widths]
    return separator.join(names) + end, end.join(lines) + rng.choice([end, ""]), separator, names


def csv_rows(body, separator, names):
    rows = [row for row in csv.reader(io.StringIO(body, newline=""), delimiter=separator) if "".join(row).strip()]
    return [(row[names.index("t")], row[names.index("p")]) if len(row) == len(names) else None for row in rows]


@pytest.mark.parametrize("part", range(3))
def test_delimited_text_is_read_as_the_csv_module_reads_it(part, write, monkeypatch):
    for seed in range(part, 3 * ROUNDS, 3):
        header, body, separator, names = random_csv(rng := random.Random(seed))
        check(write(header + body), csv_rows(body, separator, names), rng, monkeypatch)


def random_value(rng, depth=0):
    kind = rng.randrange(6 if depth < 3 else 4)
    if kind == 4:
        return [random_value(rng, depth + 1) for _ in range(rng.randrange(3))]
    if kind == 5:
        return {rng.choice("tpq"): random_value(rng, depth + 1) for _ in range(rng.randrange(3))}
    return rng.choice([*WORDS, "back\\slash", 0, -12, 1.5e-7, 10**40, True, None, float("nan"), float("-inf")])


def random_line(rng):
    items = [("t", rng.choice([*WORDS, 7, True])), ("p", rng.choice(WORDS))]
    items += [(rng.choice(["a", "é", "long" * 9, "p"]), random_value(rng)) for _ in range(rng.randrange(4))]
    rng.shuffle(items)
    comma, colon = rng.choice([(",", ":"), (", ", ": "), (" ,\t", " : ")])
    style = {"ensure_ascii": rng.random() < 0.5, "separators": (comma, colon)}
    line = "{" + comma.join(json.dumps(key, **style) + colon + json.dumps(value, **style) for key, value in items) + "}"
    if rng.random() < 0.3:
        place = rng.randrange(len(line))
        line = line[:place] + rng.choice(["", *'{}[]",:\\-.e0u \t\x01']) + line[place + rng.randrange(2) :]
    return line


def json_rows(lines):
    rows = []
    for line in filter(str.strip, lines):
        try:
            record = json.loads(line)
            if any(value not in (None, "") for value in record.values()):
                rows.append((record.get("t"), record.get("p")))
        except (ValueError, AttributeError):
            rows.append(None)
    return rows


@pytest.mark.parametrize("part", range(3))
def test_json_lines_are_read_as_the_json_module_reads_them(part, write, monkeypatch):
    for seed in range(part, 3 * ROUNDS, 3):
        rng = random.Random(seed)
        lines = ['{"t": 1, "p": 1}', *(random_line(rng) for _ in range(rng.randrange(1, 30)))]
        check(write(rng.choice(["\n", "\r\n"]).join(lines), "log.jsonl"), json_rows(lines), rng, monkeypatch)


def test_a_file_cut_anywhere(write, monkeypatch):
    for seed in range(max(1, ROUNDS // 60)):
        rng = random.Random(seed)
        text = "\n".join(random_line(rng) for _ in range(2))
        for cut in range(len(text)):
            lines = ['{"t": 1, "p": 1}', *text[:cut].split("\n")]
            check(write("\n".join(lines), "log.jsonl"), json_rows(lines), rng, monkeypatch)
        header, body, separator, names = random_csv(rng)
        for part in (body[:cut] for cut in range(min(200, len(body)))):
            if list(csv.reader(io.StringIO(part + "\nend", newline=""), delimiter=separator))[-1] == ["end"]:
                check(write(header + part), csv_rows(part, separator, names), rng, monkeypatch)
            else:  # a quote is left open
                with pytest.raises(ct.ClasstallyError, match=r"line \d+"):
                    ct.score_files(write(header + part), true="t", pred="p")


def test_utf8_is_checked_as_python_checks_it():
    rng = random.Random(0)
    pieces = [*(char.encode() for char in "aé猫🙂\ud7ff\U0010ffff"), b"a" * 29] * 9
    pieces += [
        b"\x80",
        b"\xc0\x80",
        b"\xe0\x9f\x80",
        b"\xed\xa0\x80",
        b"\xf0\x8f\x80\x80",
        b"\xf4\x90\x80\x80",
        b"\xe7",
    ]
    for _ in range(50 * ROUNDS):
        text = b"".join(rng.choices(pieces, k=rng.randrange(20))) + b"\n"
        data = np.frombuffer(text + rng.randbytes(TEXT_PADDING), np.uint8)
        assert _kernels.is_utf8(data, len(text)) == (text.decode(errors="ignore").encode() == text), text


@pytest.mark.parametrize("text", [b"t,p,x\na,a,b\na,a,\xff\n", b'{"t":1,"p":1}\n\n{"t":1,"p":1,"x":"\xff"}\n'])
def test_bad_bytes_in_a_field_that_nobody_asked_for(text, write):
    with pytest.raises(ct.ClasstallyError, match="line 3: The text doesn't decode"):
        ct.score_files(write(text), true="t", pred="p")


@pytest.mark.parametrize("form", ["a,b,{}", 'a,b,"{}"', '{{"t":"a","p":"b","x":"{}"}}'])
def test_lines_at_the_size_limit(form, write):
    first = form.format("") if form.startswith("{") else "t,p,x\na,b,c"
    room = chunks.MAX_LINE_BYTES - len(form.format(""))
    path = write(f"{first}\n{form.format('x' * room)}\r\n{form.format('')}\n")
    assert ct.score_files(path, true="t", pred="p").result().n == 3
    with pytest.raises(ct.ClasstallyError, match="longer than 16 MiB"):
        ct.score_files(write(f"{first}\n{form.format('x' * (room + 2))}\n"), true="t", pred="p")


@pytest.mark.parametrize(("name", "text"), [("log.csv", "true,pred\na,a\n"), ("log.jsonl", '{"true":1,"pred":1}\n')])
def test_plain_text_imports_no_more_than_it_needs(name, text, write, monkeypatch):
    monkeypatch.delenv("CLASSTALLY_PLAIN_NUMBA", raising=False)
    command("score", path := write(text, name))  # fills the cache
    code = "import sys; from classtally._cli.main import main; main(sys.argv[1:]); print(*sys.modules)"
    assert not {"numba", "pandas", "pyarrow", "rich", "scipy"} & set(run_python(code, "score", path).split())
