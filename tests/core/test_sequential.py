import numpy as np
import pytest

from secondguess.core.results import Estimate
from secondguess.core.sequential import STAKES, ConfidenceSequences, betting_test


def test_the_p_value_is_one_over_the_gamblers_mean_wealth():
    up, down = ((1 + STAKES) ** 9 * (1 - STAKES / 2)).mean(), ((1 - STAKES) ** 9 * (1 + STAKES / 2)).mean()
    values = [1] * 9 + [0, -0.5]
    assert betting_test(values, above=True) == pytest.approx(1 / up)
    assert betting_test(values) == betting_test(np.negative(values)) == pytest.approx(2 / (up + down))
    assert betting_test(np.negative(values), above=True) == 1


def test_looking_after_every_unit_keeps_the_error_rate():
    coins = np.random.default_rng(0).choice([-1, 1], (500, 60))
    ever = np.min([betting_test(coins[:, :n]) for n in range(1, 61)], axis=0) <= 0.05
    assert 0 < ever.mean() <= 0.05


def test_an_interval_ends_where_the_gambler_has_won_fortyfold():
    found = ConfidenceSequences(2).rate([1] * 15 + [0] * 5)
    for edge, hits in [(found.low, 15), (1 - found.high, 5)]:
        wealth = (1 - STAKES + STAKES / edge) ** hits * (1 - STAKES) ** (20 - hits)
        assert wealth.mean() == pytest.approx(40, rel=1e-3)
    assert ConfidenceSequences(2).share([2] * 15 + [0] * 5, [2] * 20) == found
    doubled = ConfidenceSequences(2).difference([1] * 15 + [-1] * 5)
    assert (doubled.value, doubled.low, doubled.high) == (0.5, 2 * found.low - 1, 2 * found.high - 1)


def test_units_that_count_for_nothing_change_no_ratio():
    intervals = ConfidenceSequences(2)
    assert intervals.ratio([1, 2, 0, 0], [2, 2, 1, 0]) == intervals.ratio([1, 2, 0], [2, 2, 1])
    assert intervals.ratio([0], [0]) == intervals.rate([]) == intervals.difference([]) == Estimate()
    assert (intervals.rate([0] * 5).low, intervals.rate([1] * 5).high) == (0, 1)
