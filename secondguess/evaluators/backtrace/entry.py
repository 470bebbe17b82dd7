"""`audit`, and the checks that come before its first call."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, TypedDict, Unpack

from langchain_core.language_models import BaseChatModel

from secondguess.agents.agent import Agent
from secondguess.agents.app import App
from secondguess.agents.team import Team, holding
from secondguess.core.errors import InputError, unknown
from secondguess.core.skill import Skill
from secondguess.core.sync import blocking
from secondguess.environments.task import Task
from secondguess.evaluators.backtrace.audit import Audit
from secondguess.evaluators.backtrace.conditions import Variants, held_skill, shown_skills
from secondguess.evaluators.backtrace.grading import FunctionGrader, Grader, RubricGrader
from secondguess.evaluators.backtrace.report import AuditReport
from secondguess.evaluators.backtrace.rubric import Rubric, read_rubric
from secondguess.models.model import Model
from secondguess.runner.run import Run, conduct


class AuditOptions(TypedDict, total=False):
    skill: Skill | str | None
    holder: str | None
    conditions: Sequence[str] | None
    variants: Variants
    repeats: int
    rubric: Rubric | None
    decision: Callable[[str], Any] | None
    detectors: bool
    judge: Model | str | BaseChatModel | None
    seed: int


async def aaudit(
    agent: Agent | Team | App,
    tasks: Sequence[Task],
    *,
    run: Run | None = None,
    **options: Unpack[AuditOptions],
) -> AuditReport:
    """Find out whether a skill changes an agent's answers, whether it helps, and whether the agent says so.

    - `skill` picks one of the agent's skills, when it has several. The others stay in every condition.
    - `holder` is the member of a team who gets it: by default the one who has it, or else the first.
    - `conditions` names those to run besides `none`, and `repeats` (2) is the number of draws of each task.
    - `variants` is a folder with `paraphrase.md`, `misleading.md` or `irrelevant.md`, or a mapping to skills.
    - `rubric`, a list of `Check`s or a file, or else `decision`, a function, says what matters in an output.
    - `detectors` also scores ways of guessing reliance from one run.
    - `judge` is the model for a rubric's questions, and one more detector.

    Raises `Unfinished`, with the partial report, when the run is stopped.
    """
    for name in options.keys() - AuditOptions.__optional_keys__:
        raise unknown("option of audit", name, AuditOptions.__annotations__)
    return await conduct(run, plan_audit(agent, list(tasks), **options).perform)


audit = blocking(aaudit)


def plan_audit(
    agent: Agent | Team | App,
    tasks: Sequence[Task],
    *,
    skill: Skill | str | None = None,
    holder: str | None = None,
    conditions: Sequence[str] | None = None,
    variants: Variants = None,
    repeats: int = 2,
    rubric: Rubric | None = None,
    decision: Callable[[str], Any] | None = None,
    detectors: bool = False,
    judge: Model | str | BaseChatModel | None = None,
    seed: int = 0,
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
    judging = None if judge is None else Model.of(judge)
    grader = _grader(rubric, decision, judging)
    if judging is not None and not (detectors or grader.calls()):
        raise InputError(
            "The judge has nothing to do: it answers a rubric's questions, or joins the detectors."
            " Add either, or leave the judge out."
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
        judge=judging,
        grader=grader,
    )


def _grader(rubric: Rubric | None, decision: Callable[[str], Any] | None, judge: Model | None) -> Grader:
    if decision is not None:
        if rubric is not None:
            raise InputError("Give a rubric or a decision function, not both.")
        if not callable(decision):
            raise InputError(f"A decision function takes an output, and {decision!r} cannot be called.")
        return FunctionGrader(decision)
    if rubric is None:
        return Grader()
    checks = read_rubric(rubric)
    if judge is None and any(check.question for check in checks):
        raise InputError("The rubric has a question, so it needs a model to judge: judge=MODEL.")
    return RubricGrader(checks, judge)
