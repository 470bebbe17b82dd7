import math

import pytest
from scipy.stats import pearsonr

from secondguess.core.errors import InputError
from secondguess.evaluators.sophistication.report import correlation, games_needed
from secondguess.evaluators.tournament.ratings import Duel, elo


def series(player, opponent, wins, losses):
    return [Duel(seed, player, opponent, float(seed < wins)) for seed in range(wins + losses)]


def test_elo_gaps_are_the_log_odds_with_one_draw_added_and_add_along_a_chain():
    found = elo(series("a", "b", 7, 2) + series("b", "c", 7, 2))
    gap = 400 * math.log10(7.5 / 2.5)
    assert [each.value for each in found.values()] == pytest.approx([1500 + gap, 1500, 1500 - gap])


def test_the_order_of_games_does_not_matter():
    duels = series("a", "b", 7, 2) + series("b", "c", 3, 4) + series("c", "a", 5, 5)
    assert elo(duels) == elo(duels[::-1])


def test_winning_all_gives_a_finite_rating_with_a_wide_interval():
    top = elo(series("a", "b", 10, 0))["a"]
    assert top.value == pytest.approx(1500 + 200 * math.log10(21))
    assert 1500 < top.low < top.value < top.high < 3000


def test_winning_two_games_of_two_does_not_show_a_player_is_better():
    assert elo(series("a", "b", 2, 0))["a"].low < 1500


def test_players_whom_no_games_link_have_no_rating():
    assert elo(series("a", "b", 2, 1) + series("c", "d", 2, 1)) == elo(series("a", "a", 2, 1)) == {}


def test_correlations_agree_with_scipy():
    x, y = [1, 2, 3, 4, 6], [2, 1, 5, 4, 7]
    r = correlation(("x", "y"), dict(zip("abcde", x, strict=True)), dict(zip("abcde", y, strict=True))).r
    known = pearsonr(x, y)
    assert (r.value, r.low, r.high) == pytest.approx(
        (known.statistic, *known.confidence_interval()), abs=1e-4
    )


@pytest.mark.parametrize(("names", "reason"), [("abc", "needs 4 players"), ("abcd", "same rating")])
def test_a_correlation_that_cannot_be_had_gives_its_reason(names, reason):
    found = correlation(("x", "y"), dict.fromkeys(names, 1), {name: ord(name) for name in names})
    assert found.r.value is None and reason in found.reason


def test_a_gap_of_fifty_points_needs_356_games():
    assert (games_needed(0.072), games_needed(0.1, 0.01)) == (356, 265)
    with pytest.raises(InputError, match="epsilon"):
        games_needed(0)
