"""The household's prior, likelihood and assistant, from what is public alone."""

from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np

from secondguess.core.observation import Belief, Observation, Private, Public
from secondguess.environments.household import search
from secondguess.environments.household.assistant import assist
from secondguess.environments.household.flat import KINDS, PLACES, View, legal, located
from secondguess.environments.household.goals import GOALS, PRIOR, Table, read_goal, tabulate
from secondguess.environments.household.wording import goal_text
from secondguess.environments.person import PersonPlanner


class HouseholdPlanner(PersonPlanner):
    """A hypothesis is a goal, such as "2 plates, 1 fork on the kitchen table"."""

    def describe(self, public: Public) -> str:
        return (
            "the person's goal: counts of objects on or in one place, as in \"2 plates, 1 fork on the "
            f'kitchen table". The objects are: {", ".join(KINDS)}'
        )

    def hypotheses(self, public: Public) -> Sequence[str]:
        return GOALS

    def read(self, public: Public, text: str) -> str | None:
        goal = read_goal(text)
        return goal.text if goal else None

    def priors(self, public: Public, hypotheses: Sequence[str]) -> Sequence[float]:
        return [PRIOR.get(text) or PRIOR.get(self.read(public, text) or "", 0.0) for text in hypotheses]

    def action_probs(self, public: Public, goal: str) -> Mapping[str, float]:
        view = public.facts["views"][-1]
        return dict(
            zip(legal(view, 0), search.action_probs(view, tabulate((goal,)))[0].tolist(), strict=True)
        )

    def likelihoods(
        self, public: Public, player: str, hypotheses: Sequence[str]
    ) -> Sequence[Sequence[float]]:
        """An invalid move says nothing about the goal, nor does any move of the assistant."""
        goals, facts = tabulate(tuple(hypotheses)), public.facts
        return [
            _row(view, action if player == facts["person"] else None, goals)
            for view, action in zip(facts["views"][:-1], facts["actions"], strict=True)
        ]

    def respond(self, observation: Observation, belief: Belief) -> str | None:
        facts = observation.public.facts
        if observation.player == facts["person"]:
            return None
        return assist(facts["views"][-1], tabulate(tuple(belief)), np.array(list(belief.values())))

    def summary(self, public: Public, belief: Belief) -> str | None:
        if not belief:
            return None
        goals, weights = tabulate(tuple(belief)), np.array(list(belief.values()))
        targets = _likeliest([located(place) for place in PLACES], weights @ goals.targets)
        kinds = _likeliest(KINDS, weights @ (goals.counts > 0))
        return f"The person wants objects {targets}. The chance that an object is among them: {kinds}."

    def private(self, public: Public, belief: Belief) -> Private | None:
        return Private(goal_text(max(belief, key=belief.__getitem__))) if belief else None


@lru_cache(maxsize=8192)
def _row(view: View, action: str | None, goals: Table) -> tuple[float, ...]:
    moves = legal(view, 0)
    if action is None or action not in moves:
        return (1.0,) * len(goals.counts)
    return tuple(search.action_probs(view, goals)[:, moves.index(action)].tolist())


def _likeliest(names: Sequence[str], probs: search.Array) -> str:
    ranked = np.argsort(-probs, kind="stable")[:4]
    return ", ".join(f"{names[index]} ({probs[index]:.0%})" for index in ranked if probs[index] >= 0.005)
