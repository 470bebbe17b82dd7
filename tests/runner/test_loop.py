from dataclasses import dataclass

import pytest
from pydantic import BaseModel

from secondguess import Decision, InputError
from secondguess.core.actions import Number
from secondguess.core.observation import Private, Public
from secondguess.core.sync import wait
from secondguess.runner.execute import execute
from secondguess.runner.loop import Setup
from tests.support.quiz import Quiz


class Pot(BaseModel):
    totals: dict[str, int]
    history: list[str] = []


class Saving:
    """For three turns, everyone adds a number to their own total."""

    name = "saving"

    def start(self, players, seed):
        return Pot(totals=dict.fromkeys(players, 0))

    def movers(self, state):
        return list(state.totals) if len(state.history) < 3 else []

    def public(self, state):
        return Public("Save.", dict.fromkeys(state.totals, Number()), state.history)

    def private(self, state, player):
        return Private()

    def action(self, state, player):
        return Number()

    def step(self, state, decisions):
        totals = {seat: total + decisions[seat].value for seat, total in state.totals.items()}
        return Pot(totals=totals, history=[*state.history, f"Saved: {sum(totals.values())}"])

    def scores(self, state):
        return state.totals


@dataclass
class Counter:
    """Plays `step` more than it did last, and changes its memory in place."""

    name: str
    step: int

    async def act(self, observation, memory, scope):
        memory["last"] = memory.get("last", 0) + self.step
        return Decision(value=memory["last"]), memory


def play(*players, **options):
    async def work(session):
        return Quiz(episodes=[await session.play(Setup(Saving(), players, 0, **options))])

    return wait(execute(None, work)).episodes[0]


def test_each_turn_records_the_memory_that_it_began_with():
    told = []
    episode = play(Counter("a", 1), Counter("b", 10), watch=told.append)
    assert episode.scores == {"a": 6, "b": 60}
    assert [turn.memories["Player 1"] for turn in episode.turns] == [{}, {"last": 1}, {"last": 2}]
    assert told == episode.transcript == ["Saved: 11", "Saved: 33", "Saved: 66"]


def test_a_changed_player_takes_over_at_the_fork():
    base = play(Counter("a", 1))
    fork = play(Counter("a", 100), varies=base, fork=2)
    assert [decision.value for decision in fork.decisions("Player 1")] == [1, 2, 102]
    assert (base.scores, fork.scores) == ({"a": 6}, {"a": 105})


def test_twin_names_are_refused():
    with pytest.raises(InputError, match="Two players are named 'a'"):
        play(Counter("a", 1), Counter("a", 2))
