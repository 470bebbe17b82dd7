"""The grid world's prior, likelihood and best response, from what is public."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache

from secondguess.core.errors import unknown
from secondguess.core.observation import Belief, Observation, Private, Public
from secondguess.environments.grid.assistant import best_move
from secondguess.environments.grid.habits import action_probs
from secondguess.environments.grid.layout import Layout, layout_of
from secondguess.environments.grid.rules import GOALS, NAMES, OBJECTS, Frame, Pair, is_met, may_start
from secondguess.environments.grid.wording import goal_text
from secondguess.environments.person import PersonPlanner
from secondguess.environments.world import ASSISTANT, PERSON

_OBJECT = re.compile(rf"\b({'|'.join(OBJECTS)})s?\b")


class GridPlanner(PersonPlanner):
    """A hypothesis is one of the 28 pairs. The prior is even over those that the start allows, else 0."""

    def describe(self, public: Public) -> str:
        return (
            f'the two objects that {PERSON} wants side by side, written "OBJECT and OBJECT", '
            f"from {', '.join(OBJECTS)}"
        )

    def hypotheses(self, public: Public) -> Sequence[str]:
        return _allowed(_layout(public), public.facts["frames"][0])

    def read(self, public: Public, text: str) -> str | None:
        named = [OBJECTS.index(name) for name in set(_OBJECT.findall(text.casefold()))]
        return NAMES[named[0], named[1]] if len(named) == 2 else None

    def priors(self, public: Public, hypotheses: Sequence[str]) -> Sequence[float]:
        allowed = self.hypotheses(public)
        return [(hypothesis in allowed) / len(allowed) for hypothesis in hypotheses]

    def action_probs(self, public: Public, goal: str) -> Mapping[str, float]:
        return action_probs(_layout(public), public.facts["frames"][-1], _pair(goal))

    def likelihoods(
        self, public: Public, player: str, hypotheses: Sequence[str]
    ) -> Sequence[Sequence[float]]:
        """An invalid move, and any move of the assistant, says nothing of the goal: its row is all 1."""
        layout, pairs = _layout(public), tuple(map(_pair, hypotheses))
        return [
            _row(layout, frame, action, pairs) if action and player == PERSON else (1.0,) * len(pairs)
            for frame, action in zip(public.facts["frames"], public.facts["actions"], strict=False)
        ]

    def respond(self, observation: Observation, belief: Belief) -> str | None:
        public = observation.public
        if observation.player != ASSISTANT:
            return None
        weights = {_pair(goal): chance for goal, chance in belief.items() if chance > 0}
        return best_move(_layout(public), public.facts["frames"][-1], weights)

    def private(self, public: Public, belief: Belief) -> Private | None:
        return Private(goal_text(_pair(max(belief, key=belief.__getitem__)))) if belief else None


def _layout(public: Public) -> Layout:
    return layout_of(public.facts["walls"])


def _pair(goal: str) -> Pair:
    if goal not in GOALS:
        raise unknown("goal", goal, GOALS)
    return GOALS[goal]


@lru_cache(maxsize=256)
def _allowed(layout: Layout, start: Frame) -> tuple[str, ...]:
    return tuple(name for name, pair in GOALS.items() if may_start(layout, start, pair))


@lru_cache(maxsize=8192)
def _row(layout: Layout, frame: Frame, action: str, pairs: tuple[Pair, ...]) -> tuple[float, ...]:
    # Had a goal been met, the episode would have ended with no further action.
    return tuple(
        0.0 if is_met(frame, pair) else action_probs(layout, frame, pair).get(action, 0.0) for pair in pairs
    )
