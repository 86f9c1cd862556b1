import numpy as np
import pytest

import classtally as ct
from tests.support import counted_by_hand, refused, table


def awkward_scores(shape, dtype, seed=0):
    """Many ties, both zeros and both infinities."""
    values = np.array([-np.inf, -2, -0.0, 0.0, 1e-7, 1.5, np.inf], dtype)
    return np.random.default_rng(seed).choice(values, shape, p=[0.2, 0.2, 0.25, 0.3, 0.03, 0.019, 0.001])


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, ">f4"])
@pytest.mark.parametrize("classes", [2, 10, 16, 17, 32, 33, 100, 5000])
def test_argmax_and_ranks_match_numpy(dtype, classes):
    scores = awkward_scores((60, classes), dtype)
    true = np.random.default_rng(1).integers(0, min(classes, 9), 60)
    order = np.argsort(-scores.astype(float), axis=1, kind="stable")
    plain = ct.Accumulator(classes).update_logits(true, scores).update_logits(true, scores)
    assert table(plain.result()) == counted_by_hand(true, order[:, 0], [2] * 60)
    r = ct.Accumulator(top_k=(2, 5)).update_logits(true, scores).result()
    for k in (1, 2, 5):
        assert r.metric(f"top{k}_accuracy") == (order[:, :k] == true[:, None]).any(axis=1).mean()


@pytest.mark.parametrize(
    ("shape", "axis"), [((3, 7, 5), -1), ((2, 5, 40, 33), 1), ((4, 5, 3), 1), ((5, 700), 0), ((3, 3, 400, 300), 1)]
)
@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, lambda a: np.repeat(a, 2, 0)[::2]])
def test_any_class_axis_and_layout(shape, axis, layout):
    scores = awkward_scores(shape, np.float32)
    pred = scores.argmax(axis)
    true = np.random.default_rng(1).integers(0, 3, pred.shape)
    assert table(ct.Accumulator().update_logits(true, layout(scores), axis=axis).result()) == counted_by_hand(
        true, pred
    )


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("classes", [2, 3, 15, 16, 17, 31, 32, 33, 50])
def test_every_column_can_win_or_be_refused(dtype, classes):
    columns, accumulator = np.arange(classes), ct.Accumulator(classes)
    for scores in (np.eye(classes), np.eye(classes) - 2, np.triu(np.ones((classes, classes)))):
        assert accumulator.update_logits(columns, scores.astype(dtype)).result().accuracy() == 1
    for column in columns:
        scores = np.zeros((classes, classes), dtype)
        scores[column, column] = 1.5 if column % 2 else -0.5
        with refused(accumulator, rf"\[{column}, {column}\]"):
            accumulator.update_proba(columns, scores)


@pytest.mark.parametrize("nan", [np.nan, -np.nan])
@pytest.mark.parametrize(("shape", "axis"), [((4, 5), 1), ((4, 3000), 1), ((4, 5, 300), 1)])
def test_nan_is_found_and_placed(shape, axis, nan):
    scores, true = np.zeros(shape, np.float32), np.zeros(np.delete(shape, axis), np.int64)
    accumulator = ct.Accumulator(shape[axis]).update_logits(true, scores, axis=axis)
    scores[2, -1] = nan
    with refused(accumulator, rf"logits\[2, {shape[1] - 1}(, 0)?\] is nan"):
        accumulator.update_logits(true, scores, axis=axis)
    true[2] = -100
    assert ct.Accumulator(ignore=-100).update_logits(true, scores, axis=axis).result().n == true.size * 3 // 4


@pytest.mark.parametrize("scores", [[0.5, 1.01], [-1e-9, 0.5], [[0.5, 0.5], [2.0, 0.0]], [[0.5, 0.5], [-0.1, 1.0]]])
def test_probabilities_out_of_range_point_to_logits(scores):
    accumulator = ct.Accumulator(2).update([0], [0])
    with refused(accumulator, "update_logits"):
        accumulator.update_proba(np.array([0, 1]), np.array(scores))


def test_thresholds_are_strict_and_move_for_logits():
    assert ct.Accumulator().update_proba([0, 1], [0.5, np.nextafter(0.5, 1)]).result().accuracy() == 1
    assert ct.Accumulator().update_logits([0, 1], [0.0, 1e-30]).result().accuracy() == 1
    assert (
        ct.Accumulator(threshold=0.9).update_logits([0, 1, 0, 1], [2.19, 2.2, -np.inf, np.inf]).result().accuracy() == 1
    )
    assert (
        ct.Accumulator().update_logits([[0], [1]], [-1, 1]).update_logits([0, 1], [[-1], [1]]).result().accuracy() == 1
    )


@pytest.mark.parametrize("labels", [["dog", "cat"], [7, 3], [1, 0]])
def test_columns_follow_the_declared_order(labels):
    accumulator = ct.Accumulator(labels).update_logits(labels, [[1, 0], [0, 1]]).update_proba(labels, [0.1, 0.9])
    assert accumulator.update_logits(np.array(labels), np.eye(2)).result().accuracy() == 1
    assert ct.Accumulator(labels, top_k=2, bins=4).update_logits(labels, np.eye(2)).result().roc_auc("macro") == 1


@pytest.mark.parametrize(
    ("labels", "true", "shape", "message"),
    [
        (None, [0, 5], (2, 3), r"y_true\[1\] is 5, but the scores are for the labels 0 to 2"),
        (None, [0, -100], (2, 3), "pass ignore=-100"),
        (None, ["a", "b"], (2, 3), "declare labels"),
        (6, [0, 1], (2, 3), "3 classes, but 6 labels"),
        (6, [0, 1], (2,), "one-hot"),
        (None, [[0, 1]], (1, 3, 2), "Pass axis=1"),
        (None, [0, 1], (3, 3), "shape"),
    ],
)
def test_scores_that_do_not_fit_the_labels(labels, true, shape, message):
    accumulator = ct.Accumulator(labels).update([0, 5], [0, 5])
    with refused(accumulator, message):
        accumulator.update_logits(np.array(true), np.zeros(shape))


def test_labels_alone_cannot_feed_top_k():
    accumulator = ct.Accumulator(top_k=2)
    with refused(accumulator, "update_proba"):
        accumulator.update([0], [0])
