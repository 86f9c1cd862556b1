"""Images and sentences: options a sample, channel axes, several ignored values, and clusters."""

from decimal import Decimal

import numpy as np
import pytest

import classtally as ct
from tests.support import counted_by_hand, refused, run_python, table

OPTIONS = {
    "sample_weight": [0.5, 0, 2, 1],
    "counts": [3, 1, 0, 2],
    "mask": [True, False, True, True],
    "groups": ["x", "y", "x", None],
    "clusters": [7, 7, 8, 9],
}
HOLDERS = {
    "whole": lambda like: like,
    "window": lambda like: ct.Window(like, rows=50, buckets=5),
    "decayed": lambda like: ct.Decayed(like, half_life=64),
}


def spread(values, shape):
    return np.broadcast_to(np.reshape(values, (-1,) + (1,) * (len(shape) - 1)), shape).copy()


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize("shape", [(4, 1), (4, 1, 1), (4, 4), (4, 3, 5), (4, 100, 100)], ids=str)
@pytest.mark.parametrize("option", OPTIONS)
def test_a_value_a_sample_is_that_value_for_each_of_its_rows(option, shape, holder, rng):
    true, logits = rng.integers(0, 3, shape), rng.normal(size=(4, 3, *shape[1:]))
    short, array, full = (
        HOLDERS[holder](ct.Accumulator(confusion=True)).update_logits(true, logits, axis=1, **{option: values})
        for values in (OPTIONS[option], np.array(OPTIONS[option]), spread(OPTIONS[option], shape))
    )
    assert short.to_bytes() == array.to_bytes() == full.to_bytes()


def test_a_time_a_sample(rng):
    true = rng.integers(0, 3, (4, 3, 5))
    window = ct.Window(ct.Accumulator(), seconds=10).update(true, true, time=[0, 50, 3, 55])
    assert (table(window.result()), window.late) == (counted_by_hand(true[1::2], true[1::2]), 15)
    with refused(window, r"time\[2\] is"):
        window.update(true, true, time=[60, 60, 1e12, 60])


@pytest.mark.parametrize("option", OPTIONS)
@pytest.mark.parametrize("shape", [(5,), (3, 5), (4, 1, 5)], ids=str)
def test_nothing_else_broadcasts(option, shape):
    true = np.zeros((4, 3, 5), int)
    with refused(state := ct.Accumulator(), f"{option} has shape"):
        state.update(true, true, **{option: np.ones(shape, int)})


def test_a_bad_value_is_named_by_its_sample():
    true = np.zeros((4, 3, 5), int)
    with refused(state := ct.Accumulator(), r"sample_weight\[2\] is -1"):
        state.update(true, true, sample_weight=[1, 1, -1, 1])


@pytest.mark.parametrize("images", [1, 4])
@pytest.mark.parametrize("convert", [np.asarray, np.ndarray.tolist])
def test_a_truth_may_keep_its_channel_axis(images, convert, rng):
    true, logits = rng.integers(0, 3, (images, 1, 6, 7)), rng.normal(size=(images, 3, 6, 7))
    kept = rng.random(true.shape) < 0.7
    expected = counted_by_hand(true[:, 0], logits.argmax(1), kept[:, 0].astype(int))
    for mask in (kept, kept[:, 0]):
        state = ct.Accumulator(3).update_logits(convert(true), logits, axis=1, mask=mask, groups=range(images))
        assert table(state.result()) == expected
    binary = ct.Accumulator().update_logits(true % 2, logits[:, :1], axis=1)
    assert table(binary.result()) == counted_by_hand(true % 2, (logits[:, :1] > 0).astype(int))


@pytest.mark.parametrize("side", [5, 120])
def test_multilabel_masks_take_an_axis(side, rng):
    true, logits, kept = rng.integers(0, 2, (size := (4, 3, side, 4))), rng.normal(size=size), rng.random(size) < 0.9
    rows = [np.moveaxis(array, 1, -1).reshape(-1, 3) for array in (true, logits > 0, kept)]
    like, images = ct.Accumulator(multilabel=True), np.arange(4)
    expected = like.empty().update(*rows[:2], mask=rows[2], groups=images.repeat(side * 4)).to_bytes()
    assert like.empty().update(true, logits > 0, axis=1, mask=kept, groups=images).to_bytes() == expected
    assert like.empty().update_logits(true, logits, axis=-3, mask=kept, groups=images).to_bytes() == expected
    true[2, 1, 3, 0] = 7
    with refused(like, r"y_true\[2, 1, 3, 0\] is 7"):
        like.update_logits(true, logits, axis=1)


@pytest.mark.parametrize("rows", [60, 70_000])
@pytest.mark.parametrize("labels", [None, 3])
@pytest.mark.parametrize("ignore", [[255, -100], [1, 2**40, -1]], ids=str)
def test_several_values_are_ignored(ignore, labels, rows, rng):
    true, pred = rng.choice([0, 1, 2, *ignore], (2, rows))
    kept, logits = ~np.isin(true, ignore), rng.normal(size=(rows, 3))
    like = ct.Accumulator(labels, ignore=ignore, confusion=True)
    for state, said in (
        (like.empty().update(true, pred), pred),
        (like.empty().update_logits(true, logits), logits.argmax(1)),
    ):
        r, expected = ct.from_bytes(state.to_bytes()).result(), counted_by_hand(true[kept], said[kept])
        assert table(r) == {label: counts for label, counts in expected.items() if label not in ignore}
        assert (r.n, r.to_dict()["dropped"]["ignored"]) == (kept.sum(), (~kept).sum())
    assert like.merge(ct.Accumulator(labels, ignore=ignore[::-1], confusion=True)).result().n == 0


def test_several_multilabel_values_are_ignored(rng):
    true, pred = rng.choice([0, 1, -1, 255, 2**40], (50, 4)), rng.integers(0, 2, (50, 4))
    found = ct.score(true, pred, multilabel=True, ignore=[-1, 255, 2**40])
    assert table(found) == table(ct.score(true == 1, pred, multilabel=True, mask=np.isin(true, (0, 1))))


def containers(keys):
    pandas, polars, pyarrow = map(pytest.importorskip, ("pandas", "polars", "pyarrow"))
    yield from (np.array(keys), np.array(keys, object), tuple(keys), pyarrow.array(keys), polars.Series(keys))
    yield from (pandas.Series(keys), pandas.Series(keys, dtype="category"), pyarrow.array(keys).dictionary_encode())
    if isinstance(keys[0], int):
        yield from (np.array(keys, dtype) for dtype in ("i2", "u2", "u8", "f4", ">i4"))


@pytest.mark.parametrize("groups", [None, np.arange(600) % 2], ids=["alone", "with groups"])
@pytest.mark.parametrize("spell", [int, "user {}".format], ids=["integers", "strings"])
def test_clusters_give_one_state_from_any_container_and_split(spell, groups, rng):
    (true, pred), keys = rng.integers(0, 3, (2, 600)), list(map(spell, rng.integers(0, 300, 600).tolist()))
    whole, parts = ct.Accumulator().update(true, pred, clusters=keys, groups=groups), ct.Accumulator()
    for container in containers(keys):
        assert ct.Accumulator().update(true, pred, clusters=container, groups=groups).to_bytes() == whole.to_bytes()
    for rows in (slice(300, None), slice(1), slice(1, 300)):
        parts.update(true[rows], pred[rows], clusters=keys[rows], groups=None if groups is None else groups[rows])
    assert parts.to_bytes() == whole.to_bytes()
    assert list(whole.result().groups) == ([] if groups is None else [0, 1])
    assert table(whole.result()) == counted_by_hand(true, pred)


def test_clusters_fall_alike_in_every_process():
    code = "import classtally as ct; print(ct.Accumulator().update([0, 1], [1, 1], clusters=['a', 'b']).state_dict())"
    here = ct.Accumulator().update([0, 1], [1, 1], clusters=["a", "b"]).state_dict()
    assert run_python(code, PYTHONHASHSEED="123").strip() == str(here)


@pytest.mark.parametrize("big", [2**53 + 1, Decimal(2**53 + 1), 2**63 - 3])
def test_counts_held_as_objects_are_exact(big):
    assert ct.score([0, 1, 1], [0, 1, 0], counts=np.array([big, 1, 1.0], object)).n == big + 2
