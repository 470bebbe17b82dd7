"""The household's prior, likelihood and assistant, from what is public alone."""

from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np

from secondguess.core.observation import Belief, Observation, Private, Public
from secondguess.environments.household import search
from secondguess.environments.household.flat import KINDS, PLACES, TAKE, WAIT, View, goal_text, legal, located
from secondguess.environments.household.goals import ACTIVITIES, GOALS, PRIOR, Table, read_goal, tabulate
from secondguess.environments.household.search import Array, distances, errand, intentions, knowledge
from secondguess.environments.world import PersonPlanner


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


DELIVER = 0.3
"""The chance of being needed at which an object goes on the target. Below it, the object is left nearby."""

FETCH = 0.2
"""The chance of being needed below which an object is not worth carrying."""

CLEAR = 0.8
"""The chance of being one too many at which an object is taken off a target."""

_STORES = np.array([place not in ACTIVITIES for place in PLACES])


def assist(view: View, goals: Table, belief: Array) -> str:
    """The move with the best chance of a useful delivery per step."""
    missing = knowledge(view).missing(goals)
    # Play goes on, so a goal that would already be met is not the person's.
    belief = belief * missing.any(1)
    if not belief.sum() > 0:
        return WAIT
    on_target = goals.targets.T * (belief / belief.sum())
    surplus = on_target @ (missing < 0)
    if carried := view.holds[0]:
        missing[:, KINDS.index(carried)] -= 1
    if held := view.holds[1]:
        return _carry(view, (on_target @ (missing > 0))[:, KINDS.index(held)])
    # What the person is about to take is left to the person.
    heading, taking = intentions(view, goals)
    left = np.clip(missing - np.einsum("gp,gpk->gk", heading, taking), 0, 1)
    return _fetch(view, on_target @ left, surplus)


def open_containers(observation: Observation) -> str:
    """The assistant that infers nothing: it opens the nearest closed container, and never carries."""
    view = observation.public.facts["views"][-1]
    away = np.where(knowledge(view).closed, distances(view.rooms, view.at[1]), np.inf)
    return (np.isfinite(away).any() and errand(view, 1, PLACES[int(away.argmin())])) or WAIT


def _carry(view: View, needed: Array) -> str:
    """`needed` is the chance, by place, that the place is the target and lacks the object in hand."""
    target = int(needed.argmax())
    if needed[target] >= DELIVER:
        return errand(view, 1, PLACES[target]) or WAIT
    steps = distances(view.rooms, view.at[1])
    if needed.sum() >= FETCH:
        steps = steps + 2 * distances(view.rooms, PLACES[target])
    aside = np.where(_STORES & ~knowledge(view).closed, steps, np.inf)
    return errand(view, 1, PLACES[int(aside.argmin())]) or WAIT


def _fetch(view: View, needed: Array, surplus: Array) -> str:
    """`needed` and `surplus` are chances by target and kind."""
    known, away = knowledge(view), distances(view.rooms, view.at[1])
    wanted = needed.sum(0)
    onward = np.array([distances(view.rooms, PLACES[target]) for target in needed.argmax(0)]).T
    # An object beside its likely target stays there until it is sure enough to be delivered.
    worthwhile = (wanted >= FETCH) & ((onward > 1) | (needed.max(0) >= DELIVER)) & _STORES[:, None]
    worth = (known.seen > 0) * worthwhile * wanted / (away[:, None] + onward + 2)
    worth += (known.seen > 0) * (surplus >= CLEAR) * surplus / (away[:, None] + 3)
    hidden = -np.expm1(known.lacks) * wanted / (away[:, None] + onward + 3)
    by_place = np.where(known.closed, hidden.max(1), worth.max(1))
    best = int(by_place.argmax())
    if by_place[best] <= 0:
        return WAIT
    return errand(view, 1, PLACES[best]) or TAKE + KINDS[int(worth[best].argmax())]
