"""Logs that would give a plausible wrong number, if nothing guarded against them."""

import json
import os
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import classtally as ct
from tests.logs.test_values import arrow_stream
from tests.support import table


def warned(path, **options):
    return " ".join(ct.score_files(path, **options).result().to_dict()["warnings"])


@pytest.mark.parametrize("lines", ["1,a\n2,b\n3,a\n", "1\ta\n2\tb\n", "The O\nAda B-PER\nran O\nfar O\n"])
def test_label_files_with_more_than_a_label_on_a_line(write, lines):
    with pytest.warns(UserWarning, match="--spans.*--on"):
        ct.score_files(true_file=write(lines, "t.txt"), pred_file=write(lines, "p.txt"))


@pytest.mark.parametrize("options", [{}, {"skip_bad": True}, {"unanswered": "skip", "skip_unlabelled": True}])
def test_label_files_whose_sentences_differ(write, options):
    with pytest.raises(ct.ClasstallyError, match="out of step"):
        ct.score_files(true_file=write("B\nO\nB\n\nO\nO\n", "t"), pred_file=write("B\nO\n\nO\nO\nO\n", "p"), **options)


@pytest.mark.parametrize("missing", ["nan", "NA", "None"])
def test_a_spelled_missing_value_among_integers(write, missing):
    path = write(f"true,pred\n0,0\n1,1\n{missing},1\n")
    assert missing in warned(path)
    assert ct.score_files(path, map=f"{missing}=", skip_unlabelled=True).result().accuracy() == 1


def test_cells_as_numpy_prints_them(write):
    assert table(ct.score_files(write("true,pred\n[np.int64(3)],[3]\n"), multilabel=True).result()) == {3: (1, 0, 0)}
    assert table(ct.score_files(write("true,pred\nnp.str_('a'),a\n")).result()) == {"a": (1, 0, 0)}


@pytest.mark.parametrize("rows", [1, 3000])
def test_a_point_that_may_mark_thousands(write, rows, any_chunk_size):
    with pytest.raises(ct.ClasstallyError, match=r"line 2: The weight is '1.000'.*thousands"):
        ct.score_files(write("true;pred;w\na;a;1.000\n" + "a;b;999\n" * rows + "a;b;0,5\n"), weight="w")


def test_seconds_among_milliseconds(write):
    with pytest.warns(UserWarning, match="1970"):
        ct.score_files(write("true,pred,t\na,a,1774433700000\na,a,1774433700\n"), time="t", every="1h", time_unit="ms")


@pytest.mark.parametrize("option", [{"count": "x"}, {"weight": "x"}, {"time": "x", "every": "1s", "time_unit": "s"}])
def test_hexadecimal_is_no_number(write, option):
    with pytest.raises(ct.ClasstallyError, match="0x10"):
        ct.score_files(write("true,pred,x\n" + "a,a,0x10\n" * 3000), **option)


@pytest.mark.parametrize("kind", [pa.float32(), pa.decimal128(5, 2)])
@pytest.mark.parametrize("threshold", ["0.3", "0.7"])
def test_a_score_at_the_threshold_is_negative_in_every_format(write, tmp_path, kind, threshold):
    pq.write_table(pa.table({"y": [1], "p": pa.array([Decimal(threshold)]).cast(kind)}), tmp_path / "log.parquet")
    for path in (write(f"y,p\n1,{threshold}\n"), tmp_path / "log.parquet"):
        assert ct.score_files(path, score="p", threshold=float(threshold)).result().accuracy() == 0


def test_attempts_and_backups_are_passed_over(write, tmp_path):
    for name in ("01.csv", "01.csv.bak", "_temporary/0/part-0.csv", "sub/.01.csv"):
        write("true,pred\na,a\n", f"out/{name}")
    assert ct.score_files(f"{tmp_path}/out/**/*.csv").result().n == 1
    for paths in (tmp_path / "out", f"{tmp_path}/out/*"):
        with pytest.warns(UserWarning, match="01.csv.bak"):
            assert ct.score_files(paths).result().n == 1


def test_links_to_a_parent_are_followed_once(write, tmp_path):
    write("true,pred\na,a\n", "logs/sub/a.csv")
    for name in "xy":
        os.symlink(tmp_path / "logs", tmp_path / "logs/sub" / name)
    assert [ct.score_files(paths).result().n for paths in (tmp_path / "logs", f"{tmp_path}/logs/**/*.csv")] == [1, 1]


def test_a_guessed_column_holds_for_the_whole_run(write, tmp_path):
    write("label,pred\na,a\n", "y=2026/1.csv")
    assert ct.score_files(tmp_path).result().to_dict()["source"]["columns"] == {"true": "label", "pred": "pred"}
    write("target,pred\na,a\n", "y=2026/2.csv")
    with pytest.raises(ct.ClasstallyError, match="an earlier file has in 'label'"):
        ct.score_files(tmp_path)
    with pytest.raises(ct.ClasstallyError, match="No column fits the true labels"):
        ct.score_files(write("id,pred\n1,a\n", "y=2026/3.csv"))


def test_a_second_header_in_another_order(write, any_chunk_size):
    with pytest.raises(ct.ClasstallyError, match="line 3: Another header"):
        ct.score_files(write("label,pred\ncat,dog\npred,label\ndog,cat\n"), skip_bad=True)


def test_quotes_that_swallow_rows(write):
    path = write('true,pred,text\ncat,cat,"5 inch\ndog,cat,x\ncat,cat,6 inch"\n')
    with pytest.warns(UserWarning, match="--no-quotes"):
        ct.score_files(path)
    assert ct.score_files(path, no_quotes=True).result().n == 3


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


def test_an_arrow_stream_cut_between_batches(tmp_path):
    arrow_stream(pd.DataFrame({"y": [1] * 200, "pred": [1] * 200}), path := tmp_path / "log.arrows")
    path.write_bytes(path.read_bytes()[:-8])
    with pytest.warns(UserWarning, match="cut short"):
        ct.score_files(path)


def test_what_spark_and_pzstd_write(write, tmp_path):
    assert ct.score_files(write('text,y,pred\n"say \\"a, b\\" twice",a,a\n')).result().accuracy() == 1
    skippable = b"\x50\x2a\x4d\x18\x04\0\0\0\0\0\0\0"
    assert ct.score_files(write(skippable + pa.compress(b"y,pred\na,a\n", "zstd", asbytes=True))).result().n == 1
    times = pa.array([10**16 * 2], pa.timestamp("us"))
    pq.write_table(
        pa.table({"y": [1], "pred": [1], "t": times}), tmp_path / "t.parquet", use_deprecated_int96_timestamps=True
    )
    assert list(ct.score_files(tmp_path / "t.parquet", time="t", every="1d").result().groups) == [
        "2603-10-11T00:00:00Z"
    ]


def test_ids_as_slices_are_refused_at_a_limit_that_can_be_raised(write):
    path = write("y,pred,id\n" + "".join(f"a,a,{number}\n" for number in range(3000)))
    with pytest.raises(ct.ClasstallyError, match=r"'id' makes more than 1,024 slices.*--max-bytes"):
        ct.score_files(path, by="id", max_bytes=2**23)
    assert len(ct.score_files(path, by="id", max_bytes=2**25).result().groups) == 3000
