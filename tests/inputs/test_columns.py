import enum

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import classtally as ct
from tests.support import counted_by_hand, predictions, refused, result, run_python, table

WORDS = np.array(["", "cat", "고양이", "a" * 8, "a" * 17 + "x" + "a" * 17, "a" * 17 + "y" + "a" * 17, "NA"])


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def two_chunks(array):
    return pa.chunked_array([array[:3], array[3:]])


ANY_LABELS = {
    "list": np.ndarray.tolist,
    "tuple": lambda a: tuple(a.tolist()),
    "list of NumPy scalars": list,
    "generator": lambda a: iter(a.tolist()),
    "strided": lambda a: np.repeat(a, 2)[::2],
    "reversed": lambda a: a[::-1].copy()[::-1],
    "read-only": read_only,
    "big-endian": lambda a: a.astype(a.dtype.newbyteorder(">")),
    "column": lambda a: a[:, None],
    "object": lambda a: a.astype(object),
    "masked": np.ma.array,
    "pandas": pd.Series,
    "pandas object": lambda a: pd.Series(a.tolist(), dtype=object),
    "pandas nullable": lambda a: pd.Series(a).convert_dtypes(),
    "pandas on Arrow": lambda a: pd.Series(a).convert_dtypes(dtype_backend="pyarrow"),
    "pandas categorical": lambda a: pd.Series(a).astype("category"),
    "pandas frame": lambda a: pd.DataFrame({"y": a}),
    "Polars": lambda a: pl.Series(a.tolist()),
    "Arrow": lambda a: pa.array(a.tolist()),
    "Arrow slice": lambda a: pa.array([None, *a.tolist()])[1:],
    "Arrow chunks": lambda a: two_chunks(a.tolist()),
    "Arrow dictionary": lambda a: pa.array(a.tolist()).dictionary_encode(),
    "Arrow dictionaries": lambda a: pa.chunked_array([c.dictionary_encode() for c in two_chunks(a.tolist()).chunks]),
}
INTEGERS = ANY_LABELS | {code: lambda a, code=code: a.astype(code) for code in "i1 u1 i2 u2 i4 u4 u8 f2 f4 f8".split()}
STRINGS = ANY_LABELS | {
    "StringDType": lambda a: a.astype(np.dtypes.StringDType()),
    "bytes": lambda a: np.char.encode(a, "utf-8"),
    "Polars categorical": lambda a: pl.Series(a.tolist(), dtype=pl.Categorical),
    "Polars enum": lambda a: pl.Series(a.tolist(), dtype=pl.Enum([*WORDS.tolist()[::-1], "unused"])),
    "Arrow large": lambda a: pa.array(a.tolist(), pa.large_string()),
    "Arrow view": lambda a: pa.array(a.tolist(), pa.string_view()),
}


@pytest.mark.parametrize("form", INTEGERS)
def test_integers_in_any_form(form):
    true, pred = predictions(200, 7)
    assert table(result(INTEGERS[form](true), pred)) == counted_by_hand(true, pred)
    assert table(result(INTEGERS[form](true), INTEGERS[form](pred), labels=7)) == counted_by_hand(true, pred)


@pytest.mark.parametrize("form", STRINGS)
def test_strings_in_any_form(form):
    true, pred = (WORDS[codes] for codes in predictions(200, len(WORDS)))
    assert table(result(STRINGS[form](true), pred.tolist())) == counted_by_hand(true, pred)
    assert table(result(true, STRINGS[form](pred), labels=WORDS)) == counted_by_hand(true, pred)


@pytest.mark.parametrize("form", [list, np.array, pd.Series, pl.Series, pa.array])
def test_booleans_are_integers(form):
    r = result(form([True, False, True]), [1, 0, 0])
    assert table(r) == {0: (1, 1, 0), 1: (1, 0, 1)}
    assert [type(label) for label in r.labels] == [int, int]


@pytest.mark.parametrize(
    "column",
    [
        [1, None],
        [1.0, float("nan")],
        np.array([1.0, np.nan]),
        np.array(["a", None], np.dtypes.StringDType(na_object=None)),
        pd.Series([1, None], dtype="Int64"),
        pd.Series([True, None], dtype="boolean"),
        pd.Series(["a", None]),
        pd.Series(["a", None], dtype="category"),
        pl.Series([1, None]),
        pl.Series(["a", None]),
        pl.Series(["a", None], dtype=pl.Categorical),
        pa.array([1, None]),
        pa.array([True, None]),
        pa.array(["", None]),
        pa.array(["a", None]).dictionary_encode(),
    ],
    ids=lambda column: type(column).__name__,
)
def test_a_missing_label_is_refused_unless_masked(column):
    accumulator = ct.Accumulator()
    with refused(accumulator, r"y_true\[1\] is .*missing value.*mask="):
        accumulator.update(column, column)
    assert accumulator.update(column, column, mask=[True, False]).result().n == 1


def test_a_null_does_not_stand_for_the_empty_string():
    assert table(result(*[pa.array([None, "", "a"])] * 2, mask=[0, 1, 1])) == {"": (1, 0, 0), "a": (1, 0, 0)}


def test_extreme_integers_stay_distinct():
    true = np.array([2**64 - 1, 2**63, 2**53 + 1], np.uint64)
    pred = np.array([-1, -(2**63), 2**53])
    assert result(true, pred).labels == (-(2**63), -1, 2**53, 2**53 + 1, 2**63, 2**64 - 1)
    nullable = pd.Series([2**53 + 1, None], dtype="Int64")
    assert result(nullable, nullable, mask=[1, 0]).labels == (2**53 + 1,)
    assert result(*[np.array([2**63 - 1, 2**63 - 2] * 20_000)] * 2).tp.tolist() == [20_000, 20_000]


def test_enums_are_their_values():
    pet, size = enum.StrEnum("Pet", ["cat"]), enum.IntEnum("Size", ["small"])
    assert table(result([pet.cat], ["cat"])) == {"cat": (1, 0, 0)}
    assert table(result([size.small], [1])) == {1: (1, 0, 0)}


def test_masks_of_masked_arrays_are_honoured():
    true, pred = np.ma.array([0, 1, 99, 1], mask=[0, 0, 1, 0]), np.ma.array([0, 77, 1, 0], mask=[0, 1, 0, 0])
    accumulator = ct.Accumulator(2).update([0], [0]).update(true, pred)
    assert table(accumulator.result()) == {0: (2, 1, 0), 1: (0, 0, 1)}


def test_labels_of_any_shape_and_order():
    true, pred = (side.reshape(70, 90, 50) for side in predictions(315_000, 3))
    expected = counted_by_hand(true, pred)
    assert table(result(np.asfortranarray(true), pred)) == expected
    assert table(result(true[:2, :2].tolist(), pred[:2, :2])) == counted_by_hand(true[:2, :2], pred[:2, :2])
    assert table(result("cat", "cat")) == {"cat": (1, 0, 0)}


@pytest.mark.parametrize(
    ("true", "pred", "keywords", "message"),
    [
        ([0, 1], [0.5, 1], {}, r"y_pred\[0\] is 0.5.*update_proba"),
        ([0, 1], np.array([0, np.inf]), {}, r"y_pred\[1\] is inf"),
        ([0, 1, 0.5], [0, 0.25, 0], {}, r"y_pred\[1\] is 0.25"),
        ([[0, 1], [1, None]], [[0, 1], [1, 1]], {}, r"y_true\[1, 1\] is None"),
        ([1, "a"], [1, "a"], {}, r"y_true\[1\] is 'a'"),
        (["a", "7"], ["a", "a"], {}, r"y_true\[1\]: The label '7' meets the label 7"),
        ([0, 1], [[0.1, 0.9], [0.8, 0.2]], {}, "update_proba"),
        ([0, 1], [0], {}, "shape"),
        ([0, 1], [[0, 1]], {}, "shape"),
        ([[0], [1, 2]], [[0], [1, 2]], {}, "multilabel=True"),
        ([{0}], [{0}], {}, "integers or strings"),
        ({0, 1}, [0, 1], {}, "is a set"),
        (["x" * 4097], ["x"], {}, "4 KiB"),
        (np.array(["2026-01-01"], "M8[ns]"), [0], {}, "a time"),
        ([0, 1], [0, 1], {"sample_weight": [1, np.nan]}, r"sample_weight\[1\] is nan"),
        ([0, 1], [0, 1], {"sample_weight": [1, np.inf]}, r"sample_weight\[1\] is inf"),
        ([0, 1], [0, 1], {"sample_weight": ["1", "2"]}, "Pass a number"),
        ([0, 1], [0, 1], {"sample_weight": 2.0}, "shape"),
        ([0, 0], [0, 0], {"sample_weight": [1e308, 1e308]}, "float64"),
        ([0, 1], [0, 1], {"counts": [1, 1.5]}, r"counts\[1\] is 1.5"),
        ([0, 1], [0, 1], {"counts": [2**62, 2**62]}, "int64"),
        ([0], [0], {"counts": [2**63 - 1]}, "int64"),
        ([0, 1], [0, 1], {"mask": [0, 2]}, r"mask\[1\] is 2"),
        ([0, 1], [0, 1], {"groups": [1, 0.5]}, r"groups\[1\] is 0.5"),
        ([0, 1], [0, 1], {"groups": ["a"]}, "shape"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(true, pred, keywords, message):
    accumulator = ct.Accumulator(confusion=True).update([7], [7])
    with refused(accumulator, message):
        accumulator.update(true, pred, **keywords)


@pytest.mark.parametrize("empty", [[], np.array([]), np.array([], "U1"), pa.array([], pa.string()), pl.Series([])])
def test_an_empty_batch_changes_nothing(empty):
    accumulator = ct.Accumulator().update(empty, empty, sample_weight=[], groups=[])
    assert accumulator.update([1], [2], mask=[False]).to_bytes() == ct.Accumulator().to_bytes()
    assert accumulator.update([1], [2], sample_weight=[0.0]).result().labels == ()


@pytest.mark.parametrize("form", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_groups_of_several_columns(form):
    r = result([0, 1, 1], [0, 1, 0], groups=form({"region": ["eu", "eu", "us"], "tier": [1, 1, 2]}))
    assert {key: part.n for key, part in r.groups.items()} == {("eu", 1): 2, ("us", 2): 1}


def test_groups_as_tuples():
    assert list(result([0, 1], [0, 1], groups=[("eu", 1), ("us", 2)]).groups) == [("eu", 1), ("us", 2)]


def test_other_libraries_are_not_imported():
    code = """
import sys, classtally as ct
print("numba" in sys.modules)
str(ct.Accumulator().update(["a"], ["b"]).result())
print(sorted({"pandas", "polars", "pyarrow", "torch", "matplotlib", "rich"} & set(sys.modules)))
"""
    assert run_python(code).split() == ["False", "[]"]


@pytest.mark.parametrize("odd", ["", "cat", "new", "cat\0", "\0", "c\0at"])
@pytest.mark.parametrize("place", [0, 5000, -1])
def test_a_long_list_of_strings_counts_as_its_short_parts_do(odd, place):
    true, pred = (WORDS[codes].tolist() for codes in predictions(10_000, len(WORDS)))
    true[place] = odd
    halves = ct.Accumulator().update(true[:5000], pred[:5000]).update(true[5000:], pred[5000:])
    assert table(result(true, pred)) == table(halves.result())


def test_a_missing_value_in_a_long_list_of_strings_is_placed():
    with refused(accumulator := ct.Accumulator(), r"y_true\[9999\]"):
        accumulator.update(["cat"] * 9999 + [None], ["cat"] * 10_000)


@pytest.mark.parametrize("step", [-(2**17), -7, -1, 1, 7, 2**17])
@pytest.mark.filterwarnings("ignore:y_true holds -100")
def test_integer_labels_may_drift_either_way(step):
    true, pred = (side + 500 + step * (np.arange(800) // 8) for side in predictions(800, 3))
    accumulator = ct.Accumulator()
    for start in range(0, 800, 4):
        accumulator.update(true[start : start + 4], pred[start : start + 4])
    assert table(accumulator.result()) == counted_by_hand(true, pred)


@pytest.mark.skipif(not hasattr(np.dtypes, "StringDType"), reason="needs NumPy 2")
def test_a_transposed_array_of_long_strings():
    labels = np.array([["a label of over 15 bytes", "b"], ["b", "b"]], np.dtypes.StringDType()).T
    assert ct.score(labels, labels[::-1], groups=labels).tp.tolist() == [0, 2]


@pytest.mark.parametrize("names", [["", "a", "twelve bytes"], ["thirteen byte", "é" * 40], ["a", "b" * 13, "c" * 3000]])
def test_string_views_are_read_wherever_their_text_lies(names):
    rng = np.random.default_rng(0)
    true, pred = np.array([*names, None], object)[rng.integers(0, len(names) + 1, (2, 20_000))]
    is_kept = (true != None) & (pred != None)  # noqa: E711
    order = rng.permutation(len(true))[:15_000]
    expected = ct.Accumulator().update(true[order][7:], pred[order][7:], mask=is_kept[order][7:]).to_bytes()
    columns = [pl.Series(side.tolist(), dtype=pl.String).gather(order)[7:] for side in (true, pred)]
    views = [column.to_arrow(compat_level=pl.CompatLevel.newest()) for column in columns]
    for sides in (columns, views, [pa.chunked_array([view[:99], view[99:]]) for view in views]):
        assert ct.Accumulator().update(*sides, mask=is_kept[order][7:]).to_bytes() == expected


def test_a_code_with_no_category_is_refused():
    column = pd.Categorical.from_codes([0, 2], ["a", "b"], validate=False)
    accumulator = ct.Accumulator()
    with refused(accumulator, "code with no category"):
        accumulator.update(column, ["a", "b"])
