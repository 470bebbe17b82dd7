"""The simulated person of any `World`."""

from __future__ import annotations

import random
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from secondguess.core.decision import Decision, Memory
from secondguess.core.observation import Observation, Planner, Private, Public
from secondguess.core.protocols import seat_names
from secondguess.environments.scripted import Scripted

if TYPE_CHECKING:
    from secondguess.runtime.scope import Scope


class PersonPlanner(Planner):
    """A planner whose model of the person is also what the simulated person acts on."""

    def explains(self, player: str) -> bool:
        """The person has the first seat."""
        return [player] == seat_names(1)

    @abstractmethod
    def action_probs(self, public: Public, goal: str) -> Mapping[Any, float]:
        """P(the person's next action | goal). The chances sum to 1."""


def luck(seed: int, step: int) -> float:
    """The person's draw from [0, 1) at one step. It is the same whatever the assistant has done."""
    return random.Random(f"person {seed} {step}").random()


def pursuing(goal: str, text: str, seed: int, step: int) -> Private:
    """What the person alone knows: `text` for a model or a human, and the goal and the draw for `Person`."""
    return Private(text, {"goal": goal, "luck": luck(seed, step)})


def draw(probs: Mapping[Any, float], luck: float) -> Any:
    """The action on which a draw from [0, 1) falls."""
    possible = [action for action, chance in probs.items() if chance > 0]
    for action in possible[:-1]:
        luck -= probs[action]
        if luck < 0:
            return action
    return possible[-1]


@dataclass(frozen=True)
class Person(Scripted):
    """The simulated person, who pursues the hidden goal from the first seat of a world."""

    _plays: ClassVar[str] = "the first seat of grid-world or household"
    name: str = "person"

    def _fits(self, public: Public, seat: str) -> bool:
        return isinstance(public.planner, PersonPlanner) and public.planner.explains(seat)

    async def act(self, observation: Observation, memory: Memory, scope: Scope) -> tuple[Decision, Memory]:
        planner, known = observation.public.planner, observation.private.facts
        if not isinstance(planner, PersonPlanner) or not {"goal", "luck"} <= known.keys():
            raise self._misfit()
        return Decision(
            value=draw(planner.action_probs(observation.public, known["goal"]), known["luck"])
        ), memory
