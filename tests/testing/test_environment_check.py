import itertools
import random
from dataclasses import replace
from typing import Any

import pytest
from pydantic import BaseModel

from secondguess import Task
from secondguess.core import registry
from secondguess.core.actions import Number
from secondguess.core.observation import Private, Public
from secondguess.environments import Negotiation
from secondguess.environments.catalogue import make_environment
from secondguess.testing import check_environment

LIMITS = {
    "sotopia": ":turns=3",
    "text-dixit": ":rounds=2",
    "grid-world": ":limit=12",
    "household": ":limit=12",
    "openspiel": ":game=kuhn_poker",
    "textarena": ":game=KuhnPoker-v0",
}


@pytest.mark.parametrize("name", registry.names("environments"))
def test_every_shipped_environment_passes(name):
    assert check_environment(make_environment(name + LIMITS.get(name, ""))) is None


@pytest.mark.parametrize("options", [{}, {"answer": "4"}, {"choices": ("3", "4"), "answer": "4"}])
def test_a_task_passes(options):
    assert check_environment(Task(id="sum", question="2 + 2?", **options)) is None


class Hand(BaseModel):
    cards: dict[str, int]
    turn: int = 0
    extra: Any = None


class Cards:
    """Sound rules, for the faulty ones to change."""

    name = "cards"

    def start(self, players, seed):
        rng = random.Random(seed)
        return Hand(cards={player: rng.randint(1, 99) for player in players})

    def movers(self, state):
        return list(state.cards) if state.turn < 2 else []

    def public(self, state):
        return Public("Bet.", dict.fromkeys(state.cards, Number(0, 9)), ["All bet."] * state.turn)

    def private(self, state, player):
        return Private(f"Your card is {state.cards[player]}.")

    def action(self, state, player):
        return Number(0, 9)

    def step(self, state, decisions):
        return state.model_copy(update={"turn": state.turn + 1})

    def scores(self, state):
        return state.cards


def faulty(**methods):
    return type("Faulty", (Cards,), methods)()


def telling(**parts):
    def public(self, state):
        return replace(Cards.public(self, state), **{name: part(state) for name, part in parts.items()})

    return public


def starting(extra):
    def start(self, players, seed):
        state = Cards.start(self, players, seed)
        return state.model_copy(update={"extra": extra(state)})

    return start


COUNTER = itertools.count()
LEAK = "cards.Player . is private to Player ., but changing it changes what Player . is shown"
FAULTS = {
    "unseeded": (faulty(start=starting(lambda _: next(COUNTER))), "different play"),
    "tuple": (faulty(start=starting(lambda _: (1, 2))), "JSON round trip"),
    "endless": (faulty(movers=lambda self, state: list(state.cards)), "has not ended"),
    "trusting": (
        faulty(step=lambda self, s, ds: Hand(cards=s.cards, turn=2, extra=sum(d.value for d in ds.values()))),
        "invalid moves: it raised TypeError",
    ),
    "mutating": (
        faulty(step=lambda self, s, _: setattr(s, "turn", s.turn + 1) or s),
        "step changed the state",
    ),
    "rewriting": (faulty(public=telling(history=lambda s: [f"Turn {s.turn}"])), "must only grow"),
    "scoreless": (faulty(scores=lambda self, state: {}), "finite score"),
    "leak in text": (faulty(public=telling(situation=lambda s: f"Total {sum(s.cards.values())}")), LEAK),
    "leak of one bit": (faulty(public=telling(facts=lambda s: {"high": s.cards["Player 1"] > 50})), LEAK),
    "leak in a space": (
        faulty(public=telling(actions=lambda s: {seat: Number(0, card) for seat, card in s.cards.items()})),
        LEAK,
    ),
    "leak in private": (faulty(private=lambda self, state, player: Private(str(state.cards))), LEAK),
    "leak copied at the start": (
        faulty(
            start=starting(lambda s: f"Your card is {s.cards['Player 2']}."),
            public=telling(situation=lambda s: s.extra),
        ),
        "private to Player 2",
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_named(fault):
    environment, cause = FAULTS[fault]
    with pytest.raises(AssertionError, match=cause):
        check_environment(environment)


def test_a_showdown_is_no_leak():
    showdown = faulty(public=telling(situation=lambda s: str(s.cards) if s.turn == 2 else ""))
    assert check_environment(showdown, players=3) is None


def test_a_leak_late_in_a_real_game_is_found():
    class Leaky(Negotiation):
        def public(self, state):
            hint = state.values["Player 2"]["cherries"] if state.turns else 0
            return replace(super().public(state), situation=f"Hint: {hint}")

    with pytest.raises(AssertionError, match=r"values\.Player 2\.cherries is private to Player 2"):
        check_environment(Leaky())
