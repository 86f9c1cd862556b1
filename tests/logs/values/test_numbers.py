"""Weights, counts and scores."""

from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import classtally as ct
from tests.support import table


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("true;pred;x\na;a;1,5\na;b; 0,5\n", {"weight": "x"}, 0.75),
        ("true;pred;x\na;a;3,000\na;b;1\n", {"weight": "x"}, 0.75),
        ("true;pred;x\na;a;1.500,75\na;a;1,499.25\na;b;1\u00a0000\n", {"weight": "x"}, 0.75),
        ("true,pred,x\na,a,3.0\na,b,1e0\n", {"count": "x"}, 0.75),
        ('true,pred,x\na,a,"3,000"\n', {"weight": "x"}, "decimals or for thousands"),
        ("true;pred;x\na;a;3.000\n", {"count": "x"}, "decimals or for thousands"),
        ("true,pred,x\na,a,1\na,a,-1\n", {"weight": "x"}, "line 3: 'x' is '-1'"),
        ("true,pred,x\na,a,nan\n", {"weight": "x"}, "finite number"),
        ("true,pred,x\na,a,1.5\n", {"count": "x"}, "whole number"),
    ],
)
def test_weights_and_counts(write, content, options, expected):
    if isinstance(expected, str):
        with pytest.raises(ct.ClasstallyError, match=expected):
            ct.score_files(write(content), **options)
    else:
        assert ct.score_files(write(content), **options).result().accuracy() == expected


@pytest.mark.parametrize(("no", "yes", "pos_label"), [(0, 1, None), ("False", "True", None), ("ham", "spam", "spam")])
def test_a_column_of_scores(write, no, yes, pos_label):
    path = write(f"label,p\n{no},0.1\n{no},0.4\n{yes},0.35\n{yes},0.8\n")
    r = ct.score_files(path, score="p", pos_label=pos_label).result()
    assert (r.roc_auc("binary"), r.recall("binary")) == (0.75, 0.5)


@pytest.mark.parametrize(("row", "message"), [("spam,0.5", "pos_label="), ("1,1.5", "probability from 0 to 1")])
def test_scores_that_cannot_be_used(write, row, message):
    with pytest.raises(ct.ClasstallyError, match=f"line 2: .*{message}"):
        ct.score_files(write(f"label,p\n{row}\n"), score="p")


@pytest.mark.parametrize("classes", [2, 4])
def test_a_list_of_probabilities(nested, classes):
    rng = np.random.default_rng(0)
    true, scores = rng.integers(0, classes, 300), rng.dirichlet(np.ones(classes), 300)
    path = nested([{"y": y, "p": p} for y, p in zip(true.tolist(), scores.tolist(), strict=True)])
    r, expected = (
        ct.score_files(path, score="p").result(),
        ct.Accumulator(bins=True).update_proba(true, scores).result(),
    )
    assert table(r) == table(expected)
    assert (r.roc_auc("macro"), r.log_loss()) == pytest.approx((expected.roc_auc("macro"), expected.log_loss()))


def test_a_list_of_another_length_is_an_error(nested):
    with pytest.raises(ct.ClasstallyError, match=r"(line|row) 2: .*list of 3 probabilities"):
        ct.score_files(nested([{"y": 0, "p": [0.5, 0.25, 0.25]}, {"y": 0, "p": [0.5, 0.5]}]), score="p")


@pytest.mark.parametrize("rows", [1, 3000])
def test_a_point_that_may_mark_thousands(write, rows, any_chunk_size):
    with pytest.raises(ct.ClasstallyError, match=r"line 2: The weight is '1.000'.*thousands"):
        ct.score_files(write("true;pred;w\na;a;1.000\n" + "a;b;999\n" * rows + "a;b;0,5\n"), weight="w")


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
