"""CSV and JSON Lines, as people save them and as they break."""

import csv
import gzip
import io

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import classtally as ct
from classtally._logs.sources import chunks
from tests.support import counted_by_hand, table

CLEAN = "id,label,pred\n1,cat,cat\n2,7,cat\n3,7,7\n"
EXPECTED = {7: (1, 0, 1), "cat": (1, 1, 0)}
JSON = '{"label": "cat", "pred": "cat"}\n{"label": 7, "pred": "cat"}\n{"label": 7, "pred": 7}\n'

SAVED_AS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "BOM": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "title rows": 'sep=,\n"Results, by label\n\nlabel\n# pred\n' + CLEAN,
    "empty rows": CLEAN.replace("\n2", "\n\n,,\n  \n,\n2") + "\n\n",
    "header case": CLEAN.replace("id,label,pred", "ID, Label ,PRED"),
    "usual names": CLEAN.replace("id,label,pred", ",True Label,y_pred"),
    "spaces": CLEAN.replace(",", " , "),
    "quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "quoted after a space": CLEAN.replace(",cat", ', "cat"'),
    "quoted newlines": CLEAN.replace("\n2,", '\n"two\n9,dog,dog\n""quoted""\n",'),
    "stray quotes": CLEAN.replace("\n2,", '\n5" disk,').replace("\n3,", '\n"big" disk,'),
    "floats": CLEAN.replace("3,7,7", "3,7.0,7.000000000000000000e+00"),
    "two files joined": CLEAN.replace("\n2", "\n\ufeffid,label,pred\n2"),
    "two quoted files joined": CLEAN.replace("\n2", '\n\ufeff"id","label","pred"\n2'),
    "gzip": gzip.compress(CLEAN[:20].encode(), mtime=0) + gzip.compress(CLEAN[20:].encode(), mtime=0),
    "zstd": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "JSON": JSON,
    "JSON with NaN": JSON.replace("}", ', "loss": NaN}'),
    "JSON with BOM, CRLF and gaps": "\ufeff" + JSON.replace("\n", "\r\n\r\n{}\r\n"),
    "JSON floats and strings": JSON.replace('7, "pred": 7', '7.0, "pred": " 7"'),
    "JSON key case": JSON.replace('"label": 7', '"Label": 7'),
}


@pytest.mark.parametrize("form", SAVED_AS)
@pytest.mark.filterwarnings("ignore:.*header")
def test_files_as_people_save_them(write, form, any_chunk_size):
    r = ct.score_files(write(SAVED_AS[form], "log")).result()
    assert (table(r), r.to_dict()["dropped"]["skipped"]) == (EXPECTED, 0)


@pytest.mark.parametrize(
    ("content", "message", "skipped"),
    [
        (CLEAN + "4,cat\n", "line 5: The row has 2 fields, but the header has 3", 1),
        (CLEAN + "4,a,b,c\n", "line 5: The row has 4 fields", 1),
        (CLEAN + "4,ca", "line 5: .*cut short", 1),
        (
            "Title\n\n" + CLEAN.replace("\n2,", '\n"a\nb",') + "4,,cat\n5,,\n",
            "line 8: 'label' is '', which is a missing",
            2,
        ),
        (CLEAN.replace("\n2", '\n9,cat,"cat\n2'), "line 3: A quote opens here", 1),
        (CLEAN.replace("\n2,7", '\n9,"cat,cat\n2,"7"'), "line 3: A quote opens here", 1),
        (CLEAN + "4," + "x" * 5000 + ",a\n", "line 5: .*4 KiB", 1),
        (JSON + '{"label": 7, "pr', "line 4: .*not valid JSON.*cut short", 1),
        (JSON + '\n{"label": null, "pred": 7}\n{"id": 1}\n', "line 5: 'label' is None", 2),
        (JSON + '{"label": NaN, "pred": 7}\n', "line 4: 'label' is nan", 1),
        (JSON + "[1]\n", "line 4: The line is not a JSON object", 1),
    ],
)
def test_a_broken_row_is_named_or_skipped_and_counted(write, content, message, skipped, any_chunk_size):
    path = write(content)
    with pytest.raises(ct.ClasstallyError, match=f"log.csv, {message}.*skip_bad=True"):
        ct.score_files(path)
    r = ct.score_files(path, skip_bad=True).result()
    assert (table(r), r.to_dict()["dropped"]["skipped"]) == (EXPECTED, skipped)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (gzip.compress(CLEAN.encode(), mtime=0)[:-6], {}, "cut short or damaged"),  # the bytes are in the test's id
        (pa.compress(CLEAN.encode(), "zstd", asbytes=True)[:-3], {}, "cut short or damaged"),
        (b"PAR1" + bytes(40), {}, "cut short or damaged"),
        (CLEAN.replace("cat", "chât").encode("cp1252"), {}, "line 2: .*encoding="),
        (CLEAN.encode("utf-16"), {}, "encoding="),
        (CLEAN.encode("utf-16-le"), {}, "encoding="),
        (CLEAN.replace("cat", "chât"), {"encoding": "ascii"}, "encoding="),
        (CLEAN, {"encoding": "latin-99"}, "encoding is"),
        (b"PK\x03\x04" + bytes(40), {}, "xlsx.*Export"),
        ('[\n {"label": 1, "pred": 1}]', {}, "JSON array.*jq"),
        ('{\n "label": [1]\n}', {}, "several lines"),
        ("", {}, "is empty"),
        (CLEAN, {"true": "gold"}, "No column fits 'gold'. The columns are 'id', 'label', 'pred'"),
        ("Title\na;b\n1;2\n", {}, "line 2: No column fits the true labels. The columns are 'a', 'b'"),
        ("label,target,pred\n", {}, "Both 'label' and 'target' fit"),
        ("label,pred,pred\n", {"pred": "pred"}, "Both 'pred' and 'pred' fit"),
        (CLEAN, {"true": "pred", "pred": "pred"}, "same column"),
        (JSON + '{"label": [7], "pred": 7}\n', {}, "line 4: .*spans=True.*multilabel=True"),
        (JSON, {"by": "region"}, "No column fits 'region'"),
        (CLEAN + "x" * (2**24 + 9), {}, "line 5: The line is longer than 16 MiB"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_file_that_cannot_be_read_says_why(write, content, options, message):
    with pytest.raises(ct.ClasstallyError, match=message):
        ct.score_files(write(content), **options)


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_a_stated_encoding(write, encoding):
    path = write(CLEAN.replace("cat", "chât").encode(encoding))
    assert ct.score_files(path, encoding=encoding).result().labels == (7, "chât")


def test_a_last_label_that_may_be_cut_draws_a_warning(write):
    with pytest.warns(UserWarning, match="line 5: The file ends in 'ca'"):
        ct.score_files(write(CLEAN + "4,cat,ca"))


def test_quotes_can_be_ordinary_characters(write):
    path = write('text\tlabel\tpred\n"Hello\ta\ta\nbye"\tb\ta\n')
    assert ct.score_files(path, no_quotes=True).result().n == 2
    with pytest.warns(UserWarning, match="no_quotes=True"):
        assert ct.score_files(path).result().n == 1


@given(
    rows=st.lists(
        st.tuples(st.text('a",\n\r ', max_size=6), st.sampled_from("xy"), st.sampled_from(["x", 'y,"y'])),
        min_size=1,
        max_size=8,
    ),
    size=st.integers(1, 40),
)
@pytest.mark.filterwarnings("ignore:.*Quoted text")
def test_a_chunk_is_never_cut_inside_quotes(tmp_path_factory, rows, size):
    text = io.StringIO()
    csv.writer(text).writerows([("text", "label", "pred"), *rows])
    path = tmp_path_factory.mktemp("quoted") / "log.csv"
    path.write_bytes(text.getvalue().encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(chunks, "CHUNK_BYTES", size)
        assert table(ct.score_files(path).result()) == counted_by_hand(*list(zip(*rows, strict=True))[1:])


def test_json_integers_beside_floats_stay_exact(write):
    path = write('{"y": 1.0, "pred": true}\n{"y": 9007199254740993, "pred": 1}\n', "log.jsonl")
    assert ct.score_files(path).result().labels == (1, 9007199254740993, "true")


@pytest.mark.filterwarnings("ignore:.*header")
def test_a_repeated_header_whose_bom_hides_its_quotes(write):
    assert table(ct.score_files(write('\ufeff"label","pred"\n"a","a"\n' * 2)).result()) == {"a": (2, 0, 0)}
