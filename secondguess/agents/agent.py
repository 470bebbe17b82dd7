"""An agent: a model, a strategy, and what it was given to work with."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from langchain_core.language_models import BaseChatModel

from secondguess.core.decision import Decision, Memory
from secondguess.core.errors import InputError
from secondguess.core.observation import Observation
from secondguess.core.skill import Skill
from secondguess.graphs.direct import Direct
from secondguess.graphs.mind import Mind
from secondguess.graphs.strategy import Compiled, Graph, Strategy
from secondguess.models.model import Model, default_model
from secondguess.models.scope import Scope

_DIRECT = Direct()


@dataclass(frozen=True, init=False)
class Agent:
    """A frozen value. Its memory is passed in and out, so a changed copy can take over at any turn."""

    name: str
    model: Model
    strategy: Strategy
    instructions: str
    skills: tuple[Skill, ...]

    def __init__(
        self,
        name: str,
        model: Model | str | BaseChatModel | None = None,
        *,
        strategy: Strategy | Graph | Compiled = _DIRECT,
        instructions: str = "",
        skills: Sequence[Skill] = (),
    ) -> None:
        if not all(isinstance(skill, Skill) for skill in skills):
            raise InputError("`skills` is a list of Skill objects. Use Skill.load(path) for a file.")
        for twin, count in Counter(skill.name for skill in skills).items():
            if count > 1:
                raise InputError(f"{name} has two skills named {twin!r}.")
        vars(self).update(
            name=name,
            model=Model.of(default_model() if model is None else model),
            strategy=Strategy.of(strategy),
            instructions=instructions,
            skills=tuple(skills),
        )

    def swapping(self, skill: Skill, shown: Skill | None) -> Agent:
        """A copy with `shown` in the place of `skill`, or with nothing there."""
        skills = [shown if held.name == skill.name else held for held in self.skills]
        return replace(self, skills=tuple(held for held in skills if held))

    def calls(self, players: int) -> int | None:
        """The most model calls in one decision, with every reply repaired. None when that is unknown."""
        calls = self.strategy.calls(players)
        return None if calls is None else 2 * calls

    async def act(self, observation: Observation, memory: Memory, scope: Scope) -> tuple[Decision, Memory]:
        if self.skills:
            scope.note({"secondguess.skills": [f"{skill.name}@{skill.digest}" for skill in self.skills]})
        mind = Mind(self.model, scope, self.instructions, self.skills)
        decision, memory = await self.strategy.decide(observation, memory, mind)
        return decision.replace(author=self.name), memory
