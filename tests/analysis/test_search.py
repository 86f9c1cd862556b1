"""The slice search's arithmetic."""

import itertools
import math

import numpy as np
import pytest
from scipy import stats

from classtally._analysis.search import edges
from classtally._analysis.search.evidence import Kinds, Weakness, Worsening, log_chance
from classtally._analysis.search.slices import Axis, Condition, penalty_of


@pytest.mark.parametrize(("rows", "wrong"), [(1000, 150), (100, 30), (40, 40), (500_000, 51_000)])
def test_the_p_value_of_one_class_is_near_fishers(rows, wrong):
    kinds = Kinds(np.zeros(2, int), np.array([0.0, 1.0]), np.ones(2, bool), np.array([900_000.0, 100_000.0]))
    test = Weakness(kinds, 1)
    inside = np.array([rows - wrong, wrong], float)
    strength = test.exact_strength(inside)
    assert log_chance(strength) == pytest.approx(stats.hypergeom.logsf(wrong - 1, 10**6, 10**5, rows), rel=0.05)
    assert test.strengths(inside @ test.amounts) == pytest.approx(strength, rel=1e-3)


def test_a_worsening_is_a_binomial_test_of_the_two_sides_mistakes():
    is_current = np.array([True, True, False, False])
    kinds = Kinds(np.zeros(4, int), np.array([0.0, 1, 0, 1]), is_current, np.array([99e4, 1e4, 297e4, 3e4]))
    strength = Worsening(kinds, 1).exact_strength(np.array([9700.0, 300, 29_700, 300]))
    assert log_chance(strength) == pytest.approx(stats.binom.logsf(299, 600, 0.25), rel=0.03)


def test_the_shares_of_all_slices_add_up_to_at_most_the_level():
    axes = [Axis(3), Axis(5, 4, 4), Axis(4, 4, 0), Axis(2, 2, 2)]

    def conditions(column):
        axis = axes[column]
        every = (bins for size in range(1, axis.size + 1) for bins in itertools.combinations(range(axis.size), size))
        return [Condition(column, bins) for bins in every if axis.is_range(bins) or bins[0] >= axis.first_named]

    columns = (each for size in (1, 2, 3) for each in itertools.combinations(range(len(axes)), size))
    slices = (each for own in columns for each in itertools.product(*map(conditions, own)))
    assert 0.2 < sum(math.exp(-penalty_of(each, axes)) for each in slices) <= 1


@pytest.mark.parametrize(
    ("low", "high", "roundest"),
    [(487, 512, 500), (-3, 8, 0), (0, 0.013, 0.01), (0.3, 0.30000000000000004, 0.30000000000000004), (-17, -12, -15)],
)
def test_an_edge_is_the_roundest_number_between_two(low, high, roundest):
    assert edges.roundest_number(low, high) == roundest


@pytest.mark.parametrize("draw", ["normal", "lognormal", "standard_cauchy", "exponential"])
def test_edges_are_short_and_even_and_the_same_in_any_order(rng, draw):
    numbers = getattr(rng, draw)(size=100_000)
    whole, in_order = edges.Sketch(), edges.Sketch()
    whole.add(numbers)
    for part in np.array_split(np.sort(numbers), 20):
        in_order.add(part)
    found = whole.edges(edges.roundest_number)
    assert found == in_order.edges(edges.roundest_number)
    assert all(float(f"{edge:.3g}") == edge for edge in found)
    assert np.bincount(edges.bins_of(numbers, np.array(found))).max() < 0.05 * len(numbers)
