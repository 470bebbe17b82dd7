from dataclasses import replace

import pytest
from pydantic import BaseModel

from secondguess import Agent, InputError, Run, play
from secondguess.core.actions import Structured
from secondguess.environments import GuessTheAverage, Negotiation, SurvivalAuction
from secondguess.environments.scripted import Fixed, Haggler
from secondguess.evaluators import load_episodes
from secondguess.testing import ScriptedModel
from tests.runner.test_loop import Counter, Saving

GAME = GuessTheAverage(seats=2, rounds=3)
PAIR = [Fixed("a", value=30), Fixed("b", value=40)]


@pytest.mark.parametrize("turn", [0, 1, 2])
def test_an_unchanged_replay_makes_no_call_and_links_to_the_original(tmp_path, turn):
    players = [Agent("a", ScriptedModel([10, 50, 20])), Fixed(noise=9)]
    play(GAME, players, seed=7, run=Run(tmp_path))
    (stored,) = load_episodes(tmp_path)
    rerun = play(GAME, players, fork=stored, turn=turn, run=Run(tmp_path))
    assert (rerun.calls.made, rerun.calls.reused) == (0, 3 - turn)
    (replay,) = load_episodes(tmp_path)
    for field in ("turns", "state", "transcript", "scores", "seed", "address"):
        assert getattr(replay, field) == getattr(stored, field)
    assert replay.spans[0].links == [stored.spans[0].id]


def test_a_changed_player_takes_over_with_the_stored_memory():
    episode = play(Saving(), [Counter("a", 1)]).episode
    assert play(Saving(), [Counter("b", 100)], fork=episode, turn=2).scores == {"b": 1 + 2 + 102}


class Deposit(BaseModel):
    amount: int


class Depositing(Saving):
    def action(self, state, player):
        return Structured(Deposit)

    def step(self, state, decisions):
        return super().step(state, {seat: d.replace(value=d.value.amount) for seat, d in decisions.items()})


@pytest.mark.parametrize(
    ("game", "players"),
    [
        (Negotiation(), [Haggler("a"), Haggler("b")]),
        (SurvivalAuction(seats=2), PAIR),
        (Depositing(), [Agent("a", ScriptedModel(lambda prompt: {"amount": 2}))]),
    ],
)
def test_every_kind_of_game_plays_on_to_the_same_end(game, players):
    episode = play(game, players, seed=3).episode
    assert play(game, players, fork=episode, turn=len(episode.turns) - 1).episode.state == episode.state


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"turn": 3}, "turns 0 to 2, and no turn 3"),
        ({"turn": -1}, "no turn -1"),
        ({"turn": 1.0}, "no turn 1.0"),
        ({"fork": None, "turn": 1}, "needs fork"),
        ({"fork": "runs/play"}, "fork is an episode"),
        ({"seed": 5}, "keeps its episode's seed"),
        ({"players": PAIR[:1]}, "has 2 players, not 1"),
        ({"environment": Negotiation()}, "of guess-average, not of negotiation"),
        ({"environment": replace(GAME, factor=0.5)}, "other options.*turn 1 begins"),
        ({"environment": replace(GAME, rounds=2)}, "other options.*turn 2 begins"),
        ({"environment": replace(GAME, rounds=4)}, "other options.*ends otherwise"),
    ],
)
def test_a_fork_that_does_not_fit_is_refused(change, cause):
    with pytest.raises(InputError, match=cause):
        play(**{"environment": GAME, "players": PAIR, "fork": play(GAME, PAIR).episode} | change)
