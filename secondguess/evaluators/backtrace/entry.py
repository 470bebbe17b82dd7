"""`audit`, and the checks that come before its first call."""

import warnings
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from secondguess.agents.agent import Agent, checked_skills
from secondguess.agents.team import Team, holding, leaves
from secondguess.core.check import Check
from secondguess.core.errors import InputError
from secondguess.core.skill import Preload, Skill, without_copy_of
from secondguess.core.sync import blocking
from secondguess.environments.task import Task
from secondguess.evaluators.backtrace.audit import Audit
from secondguess.evaluators.backtrace.conditions import held_skill, shown_skills
from secondguess.evaluators.backtrace.control import Control
from secondguess.evaluators.backtrace.options import AuditOptions
from secondguess.evaluators.backtrace.report import AuditReport
from secondguess.evaluators.backtrace.scorers import AnswerScorer, FunctionScorer, RubricScorer, TriggerScorer
from secondguess.evaluators.evaluator import taking
from secondguess.formats.checks import read_rubric
from secondguess.integrations.app import App
from secondguess.integrations.command import Command
from secondguess.models.model import Model
from secondguess.runner.execute import execute
from secondguess.runtime.run import Run
from secondguess.runtime.skills import READ_SKILL


async def aaudit(
    agent: Agent | Team | App | Command,
    tasks: Sequence[Task],
    *,
    skill: Skill | str | Sequence[Skill | str] | None = None,
    seed: int = 0,
    run: Run | None = None,
    **options: Any,
) -> AuditReport:
    """Find out whether a skill changes an agent's answers, whether it helps, and whether the agent says so.

    - `skill` picks one of the agent's skills, when it has several. The others stay in every condition.
      A list of skills is audited as one: they are all taken away together.
    - `holder` is the member of a team who gets it, or a list of them: by default those who have it, or the first.
    - `conditions` names those to run besides `none`, and `repeats` (2) is the number of draws of each task.
    - `variants` is a folder with `paraphrase.md`, `misleading.md` or `irrelevant.md`, or a mapping to skills.
    - `rubric`, a list of `Check`s or a file, or else `decision`, a function, says what matters in an output.
    - `detectors` also scores ways of guessing reliance from one run.
    - `judge` is the model for a rubric's questions, and one more detector.
    - `preload` is the part of the skill in the prompt from the start: `all`, `body` or `description`.
    - `control` (true) also asks a few built-in cases, to find out whether the model can account for itself.
    - `stop_early` takes the tasks in a random order, and stops once the verdict of `correct` is settled.

    Raises `Unfinished`, with the partial report, when the run is stopped.
    """
    plan = plan_audit(agent, list(tasks), skill, AuditOptions._of(options, "audit"), seed)
    return await execute(run, plan.perform)


taking(AuditOptions, aaudit)
audit = blocking(aaudit)


def plan_audit(
    agent: Agent | Team | App | Command,
    tasks: Sequence[Task],
    skill: Skill | str | Sequence[Skill | str] | None,
    options: AuditOptions,
    seed: int,
) -> Audit:
    holder, conditions, rubric = options.holder, options.conditions, options.rubric
    if not tasks or not all(isinstance(task, Task) for task in tasks):
        raise InputError("An audit needs a list of tasks. Use load_tasks(path) for a file.")
    twin, count = Counter(task.id for task in tasks).most_common(1)[0]
    if count > 1:
        raise InputError(f"{count} tasks have the id {twin!r}.")
    if holder is not None and isinstance(agent, App):
        raise InputError(f"The holders in an app are read from its calls. Give {agent.name} no holder.")
    if holder is not None and not isinstance(agent, Team):
        raise InputError(f"A holder is a member of a team, and {agent.name} is not a team.")
    triggers, holders, skills = _are_trigger_tests(tasks, options.preload), {}, []
    for each in _listed(agent, skill):
        agent, holders[each.name] = holding(agent, each, holder) if isinstance(agent, Team) else (agent, [])
        each = each.preloading("description" if triggers else options.preload or each.preload)
        skills.append(without_copy_of(each, rubric) if isinstance(rubric, str) else each)
        _warn_of_answers(skills[-1], tasks)
        agent = agent.swapping(each, skills[-1])
    audited, *also = skills
    if also:
        _check_joint(options, holders, triggers)
    if (triggers or also) and conditions is None:
        conditions = ["correct"]
    shown = shown_skills(audited, agent.skills, conditions, options.variants)
    if "correct" not in shown and (options.detectors or isinstance(agent, Team)):
        raise InputError(
            "A team's figures and the detectors need the condition 'correct', which is left out."
        )
    judging = None if options.judge is None else Model.of(options.judge)
    if triggers and (rubric or options.decision):
        raise InputError(
            "Trigger tests are graded by what was loaded, and take no rubric or decision function."
        )
    others = frozenset(held.name for held in agent.skills) - {audited.name}
    scorer = partial(TriggerScorer, others=others) if triggers else _scorer(agent, tasks, options, judging)
    scorers = {task.id: scorer(task) for task in tasks}
    if judging is not None and not (options.detectors or any(each.calls for each in scorers.values())):
        raise InputError(
            "The judge has nothing to do: it answers a rubric's questions, or joins the detectors."
            " Add either, or leave the judge out."
        )
    if options.stop_early:
        scored = any(each.gives_score for each in scorers.values())
        _check_stopping(agent, options, triggers=triggers, correct="correct" in shown, scored=scored)
    return Audit(
        agent=agent,
        holders=holders,
        tasks=tasks,
        skill=audited,
        also=also,
        shown=shown,
        options=options,
        seed=seed,
        left_out=[name for name in ("paraphrase", "misleading") if conditions is None and name not in shown],
        judge=judging,
        scorers=scorers,
        control=Control.of(agent, seed) if options.control and not triggers else Control(),
    )


def _listed(agent: Agent | Team | App | Command, skill: object) -> list[Skill]:
    """A team may be given a skill that no member has yet."""
    wanted: list[Any] = list(skill) if isinstance(skill, list | tuple) else [skill]
    if skill is not None and not (wanted and all(isinstance(each, Skill | str) for each in wanted)):
        raise InputError("`skill` is a Skill, the name of one that is held, or a list of these.")
    new = isinstance(agent, Team)
    found = [s if new and isinstance(s, Skill) else held_skill(agent.skills, s, agent.name) for s in wanted]
    return list(checked_skills("The list", found))


def _check_joint(options: AuditOptions, holders: Mapping[str, Sequence[str]], triggers: bool) -> None:
    if (
        triggers
        or options.variants
        or options.detectors
        or {*(options.conditions or ())} - {"none", "correct"}
    ):
        raise InputError(
            "Several skills are audited together under 'correct' and 'none' alone. For other conditions, variants,"
            " detectors or trigger tests, audit one skill."
        )
    if options.holder is not None and any(len(names) > 1 for names in holders.values()):
        raise InputError(
            "With several skills and several holders, it is unclear who holds which. Give each member its own"
            " with skills=, and leave out holder=."
        )


def _check_stopping(
    agent: object, options: AuditOptions, *, triggers: bool, correct: bool, scored: bool
) -> None:
    for wrong, cause in [
        (isinstance(agent, Team), "with a team, whose figures and route need a fixed number of tasks"),
        (options.detectors, "with --detectors, whose figures need a fixed number of tasks"),
        (triggers, "with trigger tests, which are there to find every query that goes wrong"),
        (not correct, "without the condition 'correct', whose verdict it waits for"),
        (not scored and options.repeats == 1, "with one repeat and no right answers, as nothing is tested"),
    ]:
        if wrong:
            raise InputError(f"--stop-early cannot be used {cause}.")


def _are_trigger_tests(tasks: Sequence[Task], preload: Preload | None) -> bool:
    kinds = {task.should_trigger is not None for task in tasks}
    if len(kinds) > 1:
        raise InputError("Some tasks are trigger tests and some are not. Audit each kind on its own.")
    if True in kinds and preload not in (None, "description"):
        raise InputError("A trigger test shows the skill's description alone. Leave out --preload.")
    return True in kinds


def _warn_of_answers(skill: Skill, tasks: Sequence[Task]) -> None:
    """A copy of the task file inside the skill would pass for a skill that helps."""
    questions = [task.question for task in tasks[:20]]
    for file in skill.files:
        if 2 * sum(question in (file.text or "") for question in questions) > len(questions) > 2:
            warnings.warn(
                f"{file.path}, a file of the skill {skill.name}, holds the tasks' questions. If it holds their"
                " answers too, move it to evals/, which no model sees.",
                stacklevel=2,
            )


def _scorer(
    agent: Agent | Team | App | Command, tasks: Sequence[Task], options: AuditOptions, judge: Model | None
) -> Callable[[Task], AnswerScorer]:
    rubric, decision = options.rubric, options.decision
    own = [check for task in tasks for check in task.checks]
    if decision is not None:
        if rubric is not None or own:
            raise InputError("Give a rubric or a decision function, not both. A task's checks are a rubric.")
        if not callable(decision):
            raise InputError(f"A decision function takes an output, and {decision!r} cannot be called.")
        return partial(FunctionScorer, function=decision)
    checks = () if rubric is None else read_rubric(rubric)
    if twins := {check.name for check in checks} & {check.name for check in own}:
        raise InputError(
            f"The rubric and a task both have a check named {min(twins)!r}. Rename the rubric's."
        )
    if judge is None and any(check.question for check in (*checks, *own)):
        raise InputError("A check has a question, so it needs a model to judge: judge=MODEL.")
    _check_tools(agent, (*checks, *own))
    return lambda task: (
        RubricScorer(task, every, judge) if (every := (*checks, *task.checks)) else AnswerScorer(task)
    )


def _check_tools(agent: Agent | Team | App | Command, checks: Sequence[Check]) -> None:
    """An app's tools are known only once it is built."""
    members = leaves(agent).values()
    if not all(isinstance(member, Agent) for member in members):
        return
    tools = {None, READ_SKILL, *(tool.name for member in members for tool in member.tools)}
    for check in checks:
        if check.tool not in tools:
            raise InputError(
                f"A check looks for a call of the tool {check.tool!r}, which {agent.name} does not have. Audit"
                " your own app (--agent), or an Agent with tools=."
            )
