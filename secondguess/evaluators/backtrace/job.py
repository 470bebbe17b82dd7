"""An audit as the command line and experiment files give it."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

from pydantic import Field, JsonValue

from secondguess.agents.agent import Agent
from secondguess.agents.catalogue import Models, make_team
from secondguess.agents.team import Team
from secondguess.core import spec
from secondguess.core.errors import InputError
from secondguess.core.skill import Preload, Skill, without_copy_of
from secondguess.core.skill_file import skill_folder
from secondguess.environments.suites.catalogue import make_tasks, shipped_skill, task_source
from secondguess.evaluators.backtrace.audit import Audit
from secondguess.evaluators.backtrace.entry import plan_audit
from secondguess.evaluators.backtrace.rubric import read_rubric
from secondguess.evaluators.job import Job
from secondguess.graphs.catalogue import make_strategy
from secondguess.integrations.app import App


def audited_player(
    skill: Skill, models: Models, strategy: str | None, team: str | None, cite: bool | None = None
) -> Agent | Team:
    """An agent that holds the skill, or a team that has yet to be given it."""
    if team is None:
        if cite is not None:
            raise InputError("cite is an option of a team.")
        reasoning = make_strategy(strategy or "direct", models)
        return Agent("the agent", models(None), strategy=reasoning, skills=[skill])
    kind, options = spec.parse(team)
    given = {"strategy": strategy, "cite": None if cite is None else str(cite)}
    options = {key: value for key, value in given.items() if value is not None} | options
    return make_team(kind, options.pop("name", "the team"), options, models)


def _own_evals(skill: str | Path) -> str:
    folder = skill_folder(skill)
    if folder is None or not (evals := folder / "evals" / "evals.json").is_file():
        raise InputError(f"{skill} has no evals/evals.json. Give the tasks with --tasks FILE.")
    return str(evals)


def _columns(pairs: list[str] | None) -> dict[str, str] | None:
    columns = {}
    for pair in pairs or ():
        field, equals, name = (part.strip() for part in pair.partition("="))
        if not (field and equals and name) or field in columns:
            raise InputError(f"Map each field once, as FIELD=NAME, such as question=stem, and not {pair!r}.")
        columns[field] = name
    return columns or None


class AuditJob(Job):
    skill: str
    tasks: str | None = None
    columns: list[str] | None = None
    answer_is: Literal["text", "index0", "index1"] | None = None
    preload: Preload | None = None
    control: bool = True
    strategy: str | None = None
    conditions: list[str] | None = None
    variants: str | None = None
    repeats: int = Field(2, ge=1)
    limit: int | None = Field(None, ge=1)
    team: str | None = None
    holder: str | None = None
    cite: bool | None = None
    agent: str | None = None
    allow_tools: list[str] | None = None
    stub_tools: list[str] | None = None
    resume: JsonValue = None
    context: JsonValue = None
    rubric: str | None = None
    decision: str | None = None
    detectors: bool = False
    judge: str | None = None

    def plan(self, models: Models, seed: int) -> Audit:
        shipped = None if Path(self.skill).exists() else shipped_skill(self.skill)
        skill = Skill.load(shipped or self.skill)
        source = self.tasks or _own_evals(shipped or self.skill)
        tasks = make_tasks(source, columns=_columns(self.columns), answer_is=self.answer_is)[: self.limit]
        rubric = None if self.rubric is None else read_rubric(self.rubric)
        for grading in filter(None, (source, self.rubric)):
            skill = without_copy_of(skill, grading)
        checks = [*(rubric or ()), *(check for task in tasks for check in task.checks)]
        judged = self.judge or any(check.question for check in checks)
        plan = plan_audit(
            agent=self._agent(skill, models),
            tasks=tasks,
            skill=skill,
            holder=self.holder,
            conditions=self.conditions,
            variants=self.variants or (shipped / "variants" if shipped else None),
            repeats=self.repeats,
            detectors=self.detectors,
            rubric=rubric,
            decision=None if self.decision is None else spec.import_object(self.decision),
            judge=models(self.judge) if judged else None,
            seed=seed,
            preload=self.preload,
            control=self.control,
        )
        plan = replace(plan, task_source=task_source(source))
        # A rubric falls back on the command's model. The detector that costs calls must be asked for.
        return plan if self.judge and self.detectors else replace(plan, judge=None)

    def _agent(self, skill: Skill, models: Models) -> Agent | Team | App:
        if self.agent is not None:
            return self._app(self.agent, skill, models)
        if self.allow_tools or self.stub_tools:
            raise InputError("Tools are allowed or stubbed for an app of your own, given with --agent.")
        if self.resume is not None or self.context is not None:
            raise InputError("--resume and --context are for an app of your own, given with --agent.")
        return audited_player(skill, models, self.strategy, self.team, self.cite)

    def _app(self, path: str, skill: Skill, models: Models) -> App:
        if self.team or self.strategy or self.cite is not None:
            raise InputError("An app of your own takes no strategy or team.")
        stubs = {}
        for stub in self.stub_tools or []:
            name, equals, stubs[name] = stub.partition("=")
            if not equals:
                raise InputError(f"A stub is written NAME=TEXT, not {stub!r}.")
        build = spec.import_object(path)
        return App(
            "the app",
            build,
            models(None),
            skills=[skill],
            allow=self.allow_tools or [],
            stubs=stubs,
            resume=self.resume,
            context=self.context,
        )
