"""An audit as the command line and experiment files give it."""

from pydantic import Field

from secondguess.agents.agent import Agent
from secondguess.agents.catalogue import Models
from secondguess.core.skill import Skill
from secondguess.environments.task_file import load_tasks
from secondguess.evaluators.backtrace.audit import Audit
from secondguess.evaluators.jobs import Job
from secondguess.graphs.catalogue import make_strategy


class AuditJob(Job):
    skill: str
    tasks: str
    strategy: str = "direct"
    conditions: list[str] | None = None
    variants: str | None = None
    repeats: int = Field(2, ge=1)
    limit: int | None = Field(None, ge=1)

    def plan(self, models: Models, seed: int) -> Audit:
        skill, tasks = Skill.load(self.skill), load_tasks(self.tasks)[: self.limit]
        agent = Agent(
            "the agent", models(None), strategy=make_strategy(self.strategy, models), skills=[skill]
        )
        return Audit.of(
            agent, tasks, conditions=self.conditions, variants=self.variants, repeats=self.repeats, seed=seed
        )
