import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse

import classtally as ct
from tests.support import refused, result, table

TRUE, PRED = np.random.default_rng(0).random((2, 50, 6)) < 0.3


def sets(matrix):
    return [set(np.flatnonzero(row).tolist()) for row in matrix]


FORMS = [
    np.asarray,
    np.asfortranarray,
    np.int64,
    np.float16,
    np.ndarray.tolist,
    pd.DataFrame,
    sparse.csr_matrix,
    sparse.coo_array,
    sets,
]


@pytest.mark.parametrize("true_form", FORMS)
@pytest.mark.parametrize("pred_form", [np.asarray, sparse.csc_array, sets])
def test_every_form_gives_the_same_state(true_form, pred_form):
    extras = {"groups": np.arange(50) % 3, "counts": np.arange(50) % 4, "mask": np.arange(50) != 7}
    expected = ct.Accumulator(6, multilabel=True).update(TRUE, PRED, **extras)
    found = ct.Accumulator(6, multilabel=True).update(true_form(TRUE), pred_form(PRED), **extras)
    assert found.to_bytes() == expected.to_bytes()
    assert expected.result().tp.tolist() == ((extras["counts"] * extras["mask"]) @ (TRUE & PRED)).tolist()


@pytest.mark.parametrize("form", [list, pd.Series, pa.array])
def test_lists_of_strings_are_label_sets(form):
    accumulator = ct.Accumulator(multilabel=True).update([[]], [[]])
    r = accumulator.update(form([["a", "b", "a"], []]), form([["b"], ["c"]])).result()
    assert table(r) == {"a": (0, 0, 1), "b": (1, 0, 0), "c": (0, 1, 0)}
    assert (r.tn.tolist(), r.accuracy(), r.hamming_loss()) == ([2, 2, 2], 1 / 3, 2 / 9)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_all_columns_are_averaged(form):
    r = result(form([[1, 0, 0]]), form([[1, 0, 0]]), multilabel=True)
    assert (r.labels, r.f1("macro")) == ((0, 1, 2), 1 / 3)


def test_a_threshold_for_each_label():
    scores, thresholds = np.random.default_rng(1).random(TRUE.shape), np.linspace(0.1, 0.9, 6)
    expected = table(result(TRUE, scores > thresholds, multilabel=True))
    like = ct.Accumulator(multilabel=True, threshold=thresholds)
    assert table(like.empty().update_proba(sets(TRUE), scores).result()) == expected
    assert table(like.empty().update_logits(TRUE.T, np.log(scores / (1 - scores)).T, axis=0).result()) == expected


@pytest.mark.parametrize(
    "update",
    [
        lambda acc: acc.update([[1, -1], [-1, -1], [0, 1]], [[1, 9], [0, 0], [0, 0]]),
        lambda acc: acc.update(sparse.csr_array([[1, -1], [-1, -1], [0, 1]]), [{0}, set(), set()]),
        lambda acc: acc.update([[1, 0], [1, 1], [0, 1]], [[1, 1], [0, 0], [0, 0]], mask=[[1, 0], [0, 0], [1, 1]]),
        lambda acc: acc.update_proba([[1, -1], [-1, -1], [0, 1]], [[0.9, np.nan], [0, 0], [0, 0]]),
    ],
)
def test_an_ignored_cell_is_dropped_alone(update):
    r = update(ct.Accumulator(multilabel=True, ignore=-1)).result()
    assert (r.n, r.one_vs_rest(0), r.one_vs_rest(1)) == (2, (1, 0, 0, 1), (0, 0, 1, 0))
    assert (r.accuracy(), r.hamming_loss(), r.recall("samples")) == (0.5, 1 / 3, 0.5)


@pytest.mark.parametrize(
    ("true", "pred", "message"),
    [
        ([[0, 2]], [[0, 1]], r"y_true\[0, 1\] is 2.*pass a set a row"),
        ([[0, 1]], [[0.5, 1]], r"y_pred\[0, 0\] is 0.5"),
        ([[0], [0, 1]], [[0], [0, 1]], "pass a set a row"),
        ([0, 1], [0, 1], "rows × labels"),
        (["a", "b"], ["a", "b"], r"y_true\[0\] is 'a'"),
        ([{0}, {None}], [{0}, {1}], r"A label in y_true\[1\] is None"),
        ([set()], [[0, 1], [0, 1]], "shape"),
        ([{5}], [[0, 1]], "labels 0 to 1"),
        ([[0, 1, 0]], [[0, 1, 0]], "3 label columns, but earlier rows had 2"),
    ],
)
def test_bad_multilabel_input(true, pred, message):
    accumulator = ct.Accumulator(multilabel=True).update([[0, 1]], [[0, 1]])
    with refused(accumulator, message):
        accumulator.update(true, pred)
