"""The slice search's loops, against NumPy."""

import numpy as np
import pytest

from classtally import _kernels


@pytest.mark.parametrize("count", [0, 1, 2, 7, 64, 201])
def test_a_number_on_an_edge_is_in_the_bin_above(count):
    rng = np.random.default_rng(count)
    edges = np.sort(rng.normal(size=count))
    numbers = np.concatenate([rng.normal(size=500), edges, np.nextafter(edges, -np.inf), [-np.inf, np.inf]])
    bins = np.empty(len(numbers), np.uint8)
    _kernels.bin_numbers(numbers, edges, bins)
    assert bins.tolist() == np.searchsorted(edges, numbers, "right").tolist()


@pytest.mark.parametrize("share", [0, 0.3, 1])
def test_rows_are_kept_by_their_bins(share):
    rng = np.random.default_rng(0)
    column = rng.integers(0, 256, 1000).astype(np.uint8)
    is_admitted = rng.random(256) < share
    rows = np.arange(0, 1000, 3, dtype=np.int32)
    kept = np.empty_like(rows)
    size = _kernels.keep_rows(column, is_admitted.view(np.uint8), rows, kept)
    assert kept[:size].tolist() == rows[is_admitted[column[rows]]].tolist()


def test_amounts_reach_their_cell_in_each_table():
    rng = np.random.default_rng(0)
    bins = np.array([rng.integers(0, 256, 5000), rng.integers(0, 200, 5000)], np.uint8)
    kinds = rng.integers(0, 9, 5000).astype(np.int32)
    rows = np.arange(1, 5000, 2, dtype=np.int32)
    amounts = rng.integers(-5, 5, (9, 4)).astype(float)
    layout = np.array([[0, 1, 200, 256 * 200], [1, 1, 0, 200]], np.int32)
    cells = np.zeros((256 * 200 + 200, 4))
    _kernels.add_to_cells(bins, kinds, rows, amounts, layout, cells)
    pair = np.zeros((256, 200, 4))
    np.add.at(pair, tuple(bins[:, rows]), amounts[kinds[rows]])
    assert (cells == np.concatenate([pair.reshape(-1, 4), pair.sum(axis=0)])).all()
