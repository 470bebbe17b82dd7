"""`mindzero qa` and `mindzero assist`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from secondguess.core import spec
from secondguess.core.errors import InputError
from secondguess.evaluators.evaluator import Evaluator, Flag
from secondguess.models.model import Models

if TYPE_CHECKING:
    from secondguess.agents.agent import Agent
    from secondguess.evaluators.mindzero.assistance import Assistance
    from secondguess.evaluators.mindzero.questions import Questioning

MMTOM = "mmtom-qa"
EPISODES = 100
SEEDS = 100_000
"""The episodes that one --seed may take."""


class _InWorld(Evaluator):
    world: Annotated[str, Flag(positional=True)]
    """grid-world or household; for qa also mmtom-qa:data=PATH."""
    episodes: int | None = Field(None, ge=1, le=SEEDS)
    """[default: 100, or all of MMToM-QA]"""
    proposer: str | None = None
    """exact, model, or a trained one's folder. [default: exact]"""
    strategy: str = "mindzero"
    """Another strategy to measure, such as direct."""

    def words(self, plan: Any, models: Models) -> list[str]:
        return [spec.parse(self.world)[0], self.proposer or self.strategy]

    def _agent(self, models: Models, has_planner: bool) -> Agent:
        from secondguess.agents.agent import Agent
        from secondguess.agents.catalogue import build_strategy
        from secondguess.graphs.mindzero.loading import load_proposer

        name, options = spec.parse(self.strategy)
        if name == "mindzero" and (self.proposer or (has_planner and not options)):
            options["proposer"] = self.proposer or "exact"
            if options["proposer"] not in ("auto", "exact", "model"):
                load_proposer(options["proposer"], self.world)
        elif self.proposer:
            raise InputError(f"--proposer is an option of mindzero, and not of {name}.")
        return Agent(name, models(None), strategy=build_strategy(name, options, models))

    def _seeds(self, seed: int) -> range:
        if not 0 <= seed < 10:
            raise InputError("Here --seed is from 0 to 9. Later seeds are kept for training.")
        return range(seed * SEEDS, seed * SEEDS + (self.episodes or EPISODES))


class QuestionsEvaluator(_InWorld):
    """Answer two-way questions about a person's goal or belief."""

    def plan(self, models: Models, seed: int) -> Questioning:
        from secondguess.environments.catalogue import make_world
        from secondguess.environments.mmtom import load_mmtom
        from secondguess.evaluators.mindzero.questions import Questioning, stratified

        name, options = spec.parse(self.world)
        if name != MMTOM:
            world = make_world(self.world, MMTOM)
            groups = [found for each in self._seeds(seed) if (found := world.questions(each))]
            return Questioning(world.name, groups, self._agent(models, has_planner=True), seed)
        if list(options) != ["data"]:
            raise InputError(f"Say where the questions are, and nothing else: {MMTOM}:data=PATH.")
        sample = stratified(load_mmtom(options["data"]), self.episodes, seed)
        return Questioning(MMTOM, [[each] for each in sample], self._agent(models, has_planner=False), seed)


class AssistanceEvaluator(_InWorld):
    """Help a simulated person whose goal is hidden, and measure the speedup."""

    def plan(self, models: Models, seed: int) -> Assistance:
        from secondguess.environments.catalogue import make_world
        from secondguess.evaluators.mindzero.assistance import Assistance

        world = make_world(self.world)
        return Assistance(world, world.person(), self._agent(models, has_planner=True), self._seeds(seed))
