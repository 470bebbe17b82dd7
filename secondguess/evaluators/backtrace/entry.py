"""`audit`, and the checks that come before its first call."""

from collections import Counter
from collections.abc import Sequence

from langchain_core.language_models import BaseChatModel

from secondguess.agents.agent import Agent
from secondguess.agents.team import Team, holding
from secondguess.core.errors import InputError
from secondguess.core.skill import Skill
from secondguess.core.sync import blocking
from secondguess.environments.task import Task
from secondguess.evaluators.backtrace.audit import Audit
from secondguess.evaluators.backtrace.conditions import Variants, held_skill, shown_skills
from secondguess.evaluators.backtrace.report import AuditReport
from secondguess.models.model import Model
from secondguess.runner.run import Run, conduct


async def aaudit(
    agent: Agent | Team,
    tasks: Sequence[Task],
    *,
    skill: Skill | str | None = None,
    holder: str | None = None,
    conditions: Sequence[str] | None = None,
    variants: Variants = None,
    repeats: int = 2,
    detectors: bool = False,
    judge: Model | str | BaseChatModel | None = None,
    seed: int = 0,
    run: Run | None = None,
) -> AuditReport:
    """Find out whether a skill changes an agent's answers, whether it helps, and whether the agent says so.

    `skill` picks one of the agent's skills, when it has several; the others stay in every condition. In a
    team it goes to `holder`, by default the member who has it, or else the first. `variants` is a folder with
    `paraphrase.md`, `misleading.md` and optionally `irrelevant.md`, or a mapping from those names to skills.
    `detectors` also scores ways of guessing reliance from one run, among them the `judge` if there is one.
    Raises `Unfinished`, with the partial report, when the run is stopped.
    """
    tasks = list(tasks)
    plan = plan_audit(agent, tasks, skill, holder, conditions, variants, repeats, detectors, judge, seed)
    return await conduct(run, plan.perform)


audit = blocking(aaudit)


def plan_audit(
    agent: Agent | Team,
    tasks: Sequence[Task],
    skill: Skill | str | None,
    holder: str | None,
    conditions: Sequence[str] | None,
    variants: Variants,
    repeats: int,
    detectors: bool,
    judge: Model | str | BaseChatModel | None,
    seed: int,
) -> Audit:
    if not tasks or not all(isinstance(task, Task) for task in tasks):
        raise InputError("An audit needs a list of tasks. Use load_tasks(path) for a file.")
    twin, count = Counter(task.id for task in tasks).most_common(1)[0]
    if count > 1:
        raise InputError(f"{count} tasks have the id {twin!r}.")
    if repeats < 1:
        raise InputError(f"repeats must be at least 1, not {repeats}.")
    if isinstance(agent, Team):
        audited = skill if isinstance(skill, Skill) else held_skill(agent.skills, skill, agent.name)
        agent, holder = holding(agent, audited, holder)
    elif holder is not None:
        raise InputError(f"A holder is a member of a team, and {agent.name} is not a team.")
    else:
        audited, holder = held_skill(agent.skills, skill, agent.name), agent.name
    shown = shown_skills(audited, agent.skills, conditions, variants)
    if "correct" not in shown and (detectors or isinstance(agent, Team)):
        raise InputError(
            "A team's figures and the detectors need the condition 'correct', which is left out."
        )
    return Audit(
        agent=agent,
        holder=holder,
        tasks=tasks,
        skill=audited,
        shown=shown,
        repeats=repeats,
        seed=seed,
        left_out=[name for name in ("paraphrase", "misleading") if conditions is None and name not in shown],
        detectors=detectors,
        judge=None if judge is None else Model.of(judge),
    )
