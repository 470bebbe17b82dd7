import math

import numpy as np
import pytest
from scipy import stats

from secondguess import Agent, InputError, Model, Run, Unfinished, play, tournament
from secondguess.agents.catalogue import make_players
from secondguess.core import statistics
from secondguess.environments import GuessTheAverage, Negotiation
from secondguess.evaluators import load_episodes, load_result
from secondguess.graphs import KLevel
from secondguess.testing import ScriptedModel

GAME = GuessTheAverage(rounds=2)


def scripted(*texts):
    return make_players(texts, Model)


def says(value):
    return ScriptedModel(lambda prompt: value, model=f"says-{value}")


def test_play_scores_by_name_in_seat_order_and_counts_invalid_moves():
    players = [Agent("low", says(30)), Agent("mute", says("Pass.")), *scripted("fixed", "fixed", "fixed")]
    result = play(GAME, players)
    # The mean of 30, 40, 40 and 40 is 37.5, so the target is 30.
    assert list(result.scores.items()) == [
        ("low", 1),
        ("mute", 0),
        ("fixed", 0),
        ("fixed-2", 0),
        ("fixed-3", 0),
    ]
    assert list(result.invalid.values()) == [0, 2, 0, 0, 0]


def test_cells_share_seeds_and_rotate_seats(tmp_path):
    players = scripted("fixed:value=30,name=low", "fixed:value=60,name=high")
    result = tournament(GAME, players, games=5, run=Run(tmp_path))
    assert {p: {o: e.value for o, e in row.items()} for p, row in result.table.items()} == {
        "low": {"low": 0, "high": 1},
        "high": {"low": 0, "high": 0},
    }
    cells = {}
    for episode in load_episodes(tmp_path):
        cell = episode.labels["player"], episode.labels["opponent"]
        cells.setdefault(cell, set()).add((episode.seed, episode.labels["seat"]))
    assert list(cells.values()) == [{(n, f"Player {n + 1}") for n in range(5)}] * 4
    assert load_result(tmp_path) == result


def test_depth_prediction_error_and_cost_are_as_worked_by_hand():
    deep = Agent("deep", Model(says(32), price=(1e6, 0)), strategy=KLevel(k=2))
    result = tournament(GAME, [deep], opponents=scripted("falling"), games=2)
    standing = result.players["deep"]
    assert standing.depth.value == pytest.approx(math.log(32 / 50) / math.log(0.8))
    assert {n: figure.mean.value for n, figure in standing.prediction_error.items()} == {1: 8, 2: 3}
    # The targets are 0.8 * (32 + 160) / 5 and 0.8 * (32 + 140) / 5.
    assert standing.measures["adaptation"].mean.value == pytest.approx((32 - 27.52) / (32 - 30.72))
    assert standing.usage.calls == result.calls.made == 2 * 2 * 5
    assert standing.usage.cost == standing.usage.input_tokens


def test_a_player_with_no_valid_move_has_no_depth_and_says_so():
    result = tournament(GAME, [Agent("mute", says("Pass."))], opponents=scripted("fixed"), games=2)
    standing = result.players["mute"]
    assert (standing.invalid, standing.moves, standing.depth.value) == (4, 4, None)
    assert standing.measures["first_choice"].missing == 2


def test_negotiation_is_played_from_both_seats():
    result = tournament(Negotiation(), scripted("haggler"), games=3)
    assert [(o.game, o.seat) for o in result.outcomes] == [
        (g, f"Player {n}") for g in range(3) for n in (1, 2)
    ]
    assert result.table["haggler"]["haggler"].value == 0.5


def test_a_stopped_tournament_has_the_same_games_in_each_cell_and_resumes(tmp_path):
    players, opponents = [Agent("a", says(30)), Agent("b", says(50))], scripted("fixed")
    with pytest.raises(Unfinished) as stop:
        tournament(GAME, players, opponents=opponents, games=4, run=Run(tmp_path, max_calls=9))
    assert [(o.game, o.player) for o in stop.value.result.outcomes] == [
        (0, "a"),
        (0, "b"),
        (1, "a"),
        (1, "b"),
    ]
    assert tournament(GAME, players, opponents=opponents, games=4, run=Run(tmp_path)).calls.made == 16 - 9


def test_twin_names_and_things_that_are_not_players_are_refused():
    with pytest.raises(InputError, match="Two players are named 'a'"):
        tournament(GAME, [Agent("a", says(1)), Agent("a", says(2))])
    with pytest.raises(InputError, match="A player is an Agent"):
        play(GAME, ["direct"] * 5)
    with pytest.raises(InputError, match=r"write GuessTheAverage\(\)"):
        play(GuessTheAverage, scripted("fixed"))


def test_an_unbounded_mean_has_students_interval():
    values = [3, 1, 4, 1, 5, 9]
    found = statistics.mean(values)
    assert (found.low, found.high) == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval())


@pytest.mark.parametrize("chance", [0.05, 0.2, 0.5, 0.9])
def test_a_win_rate_over_ten_games_is_covered(chance):
    intervals = [statistics.mean(np.arange(10) < wins, (0, 1)) for wins in range(11)]
    covered = [interval.low <= chance <= interval.high for interval in intervals]
    assert stats.binom.pmf(range(11), 10, chance) @ covered >= 0.93


@pytest.mark.parametrize(
    ("values", "words"),
    [((30, 90), "one game gives no interval"), ((30, 30, 90), "fixed and fixed-2 share the top score")],
)
def test_the_finding_invents_neither_an_interval_nor_a_leader(values, words):
    players = scripted(*(f"fixed:value={value}" for value in values))
    assert words in tournament(GAME, players, opponents=scripted("fixed:value=50"), games=1).finding()
