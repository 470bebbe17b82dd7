"""Paired differences, ratings and mixed tables. `DIFFERENCE_TRIALS=2000 pytest -s` repeats the docs' figures."""

import json
import math
import os
from collections import Counter

import numpy as np
import pytest
from scipy import stats

from secondguess import Agent, InputError, Model, Run, tournament
from secondguess.agents.catalogue import make_players
from secondguess.core import statistics
from secondguess.core.results import Usage
from secondguess.environments import GuessTheAverage
from secondguess.evaluators import load_result
from secondguess.evaluators.stored import parse_result
from secondguess.evaluators.tournament.differences import mean_gain
from secondguess.evaluators.tournament.ratings import Duel, elo
from secondguess.evaluators.tournament.report import Outcome, compare_players
from secondguess.testing import ScriptedModel

TRIALS = int(os.environ.get("DIFFERENCE_TRIALS", "100"))
BLANK = Outcome(
    player="",
    opponent="",
    game=0,
    seat="",
    episode="",
    score=0,
    moves=1,
    invalid=0,
    opponents_invalid=0,
    usage=Usage(),
    measures={},
    choices={},
    errors={},
)


def compared(scores):
    outcomes = [
        BLANK.replace(player=str(player), game=game, score=score)
        for player, row in enumerate(scores)
        for game, score in enumerate(row)
    ]
    return compare_players(outcomes, (0, 1))


def dealt(rng, skills, games):
    """Scores that owe most to the seed's luck, which all players share."""
    luck = rng.uniform(0.2, 0.7, games)
    return (luck + np.array(skills)[:, None] + rng.normal(0, 0.08, (len(skills), games))).clip(0, 1)


def fixed(*values):
    return make_players([f"fixed:value={value},name=says-{value}" for value in values], Model)


@pytest.mark.parametrize(("players", "games"), [(2, 10), (2, 20), (4, 20)])
@pytest.mark.parametrize("kind", ["scores", "wins"])
def test_equal_players_are_seldom_told_apart(players, games, kind):
    rng, alarms = np.random.default_rng(0), 0
    for _ in range(TRIALS):
        scores = dealt(rng, [0] * players, games)
        tests = compared(scores if kind == "scores" else 1.0 * (rng.random(scores.shape) < scores))[1]
        alarms += any(test.significant for test in tests)
    print(f"{players} players, {games} games of {kind}: {alarms} false alarms in {TRIALS}")
    assert alarms <= stats.binom.ppf(0.99, TRIALS, 0.05)


def test_over_every_way_that_chance_can_fall_at_most_one_in_twenty_is_a_false_alarm():
    gaps = np.array([0.02, 0.05, 0.05, 0.1, 0.2, 0.25, 0.3, 0.45])
    signs = 1 - 2 * (np.arange(256)[:, None] >> np.arange(8) & 1)
    alarms = sum(compared([0.5 + gaps * each, [0.5] * 8])[1][0].significant for each in signs)
    assert alarms == 12  # the most that 256 equally likely outcomes allow


def test_pairing_finds_a_difference_that_overlapping_intervals_miss():
    rng, paired, apart, covered = np.random.default_rng(0), 0, 0, 0
    for _ in range(TRIALS):
        scores = dealt(rng, [0.1, 0], 20)
        differences, (test,) = compared(scores)
        gain = differences["0"]["1"]
        paired += test.significant and gain.value > 0
        covered += gain.low <= 0.1 <= gain.high
        apart += statistics.mean(scores[0], (0, 1)).low > statistics.mean(scores[1], (0, 1)).high
    print(f"paired {paired}, intervals apart {apart}, covered {covered}, of {TRIALS}")
    assert min(paired, covered) >= 0.9 * TRIALS and apart < 0.1 * TRIALS


def test_games_that_all_agree_do_not_give_certainty():
    assert mean_gain([0.0] * 10, (0, 1)).high > 0.2
    assert mean_gain([0.0] * 10, None).high is None
    assert 0 < mean_gain([0.1] * 10, (0, 1)).low < 0.1


def test_a_rating_s_interval_covers_the_true_strength():
    rng, strengths, covered, trials = np.random.default_rng(0), [0.7, 0, -0.7], 0, TRIALS // 4
    for _ in range(trials):
        found = elo(
            Duel(seed, str(a), str(b), float(rng.logistic() < strengths[a] - strengths[b]))
            for seed in range(20)
            for a, b in [(0, 1), (0, 2), (1, 2)]
        )["0"]
        covered += found.low <= 1500 + 0.7 * 400 / math.log(10) <= found.high
    print(f"ratings covered {covered} of {trials}")
    assert covered >= 0.85 * trials


def test_the_finding_names_whom_the_leader_is_clearly_ahead_of():
    game = GuessTheAverage(seats=2, rounds=1)
    result = tournament(game, fixed(10, 90), opponents=fixed(50), games=6)
    differences = result.summary()["differences"]
    assert (differences["says-10"]["says-90"]["value"], differences["says-90"]["says-10"]["value"]) == (1, -1)
    assert result.tests[0].p == 2 / 2**6 and "clear of all the others" in result.finding()
    # Six wins and the added draw are odds of 13 to 1.
    assert result.ratings["says-10"].value == pytest.approx(1500 + 400 * math.log10(13))

    earlier = json.loads(result.model_dump_json(exclude={"differences", "tests", "ratings"}))
    assert parse_result(earlier).tests == result.tests

    # With three pairs, the same six wins could not be enough.
    assert (
        "6 games are too few" in tournament(game, fixed(10, 80, 90), opponents=fixed(50), games=6).finding()
    )


def test_a_lead_over_a_player_that_cannot_answer_says_so():
    players = [*fixed(10), Agent("mute", ScriptedModel(lambda prompt: "Pass."))]
    result = tournament(GuessTheAverage(seats=2, rounds=1), players, opponents=fixed(50), games=1)
    assert "mute's score rests on invalid moves: 1 of 1" in result.finding()


@pytest.mark.parametrize(("opponent", "rated"), [("fixed:value=10", 2), ("fixed:value=50", 3)])
def test_an_opponent_shares_a_rating_only_with_the_same_player(opponent, rated):
    players, opponents = make_players(["fixed:value=10"], Model) + fixed(90), make_players([opponent], Model)
    result = tournament(GuessTheAverage(seats=2, rounds=1), players, opponents=opponents, games=1)
    assert len(result.ratings) == rated


@pytest.mark.parametrize(("values", "seats"), [((10, 50, 90), 2), ((10, 90), 3), ((10, 50, 90), 3)])
def test_at_mixed_tables_each_player_takes_each_seat_once_a_game(values, seats, tmp_path):
    game = GuessTheAverage(seats=seats, rounds=1)
    result = tournament(game, fixed(*values), mixed=True, games=2, run=Run(tmp_path))
    places = Counter((o.player, o.game, o.seat) for o in result.outcomes)
    assert list(places.values()) == [1] * (len(values) * 2 * seats)
    assert all(o.choices == {1: int(o.player[5:])} for o in result.outcomes)
    assert list(result.table) == sorted(result.ratings) and load_result(tmp_path) == result
    # Two who say 90 beat one who says 10, and lose to two who do.
    assert (result.ratings["says-90"].value < 1500) == (len(values) == 3)


def test_mixed_tables_from_the_command_line_take_no_opponent(cli):
    words = [
        "tournament",
        "guess-average:seats=2,rounds=1",
        "fixed",
        "fixed:value=9",
        "--mixed",
        "--games",
        "1",
    ]
    assert json.loads(cli(*words, "--json").stdout)["table"]["fixed-2"]["mixed"]["value"] == 1
    assert "no opponents" in cli(*words, "--opponent", "fixed").stderr
    with pytest.raises(InputError, match="two or more"):
        tournament(GuessTheAverage(), fixed(1), mixed=True)
