"""Which part earns its tokens: each section, file or skill is removed in turn, while the others stay."""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, get_args

from langchain_core.language_models import BaseChatModel

from secondguess.agents.agent import Agent
from secondguess.agents.team import Team
from secondguess.core import statistics
from secondguess.core.errors import InputError, shorten, unknown
from secondguess.core.interventions import Remove, section_input, skill_input
from secondguess.core.records import Episode
from secondguess.core.results import Estimate
from secondguess.core.sections import named_sections
from secondguess.core.skill import Preload, Skill
from secondguess.core.sync import blocking, together
from secondguess.counterfactual.replay import play_replay
from secondguess.environments.task import Task
from secondguess.evaluators.backtrace import failures, metrics
from secondguess.evaluators.backtrace.audit import Audit, never_answered
from secondguess.evaluators.backtrace.conditions import held_skill
from secondguess.evaluators.backtrace.entry import plan_audit
from secondguess.evaluators.backtrace.metrics import Condition
from secondguess.evaluators.backtrace.options import AuditOptions
from secondguess.evaluators.backtrace.parts_report import EFFECTS, WHOLE, By, Part, PartsReport, Together
from secondguess.evaluators.backtrace.trial import SEAT, Grid, Trial, grids
from secondguess.evaluators.backtrace.verdicts import judge
from secondguess.evaluators.plan import total
from secondguess.formats.checks import Rubric
from secondguess.integrations.app import App
from secondguess.integrations.command import Command
from secondguess.models.messages import tokens
from secondguess.models.model import Model
from secondguess.runner.execute import execute
from secondguess.runner.loop import Setup
from secondguess.runner.session import Session
from secondguess.runtime.budget import models_in
from secondguess.runtime.run import Run
from secondguess.runtime.skills import preloaded

MOST_PARTS = 100

TOO_FEW = "the tasks ({tasks}) are too few to test {parts} parts at once. It takes {least} at the least"
UNPROVED = "there seems to be an effect, but it is not proved among so many tests. Add tasks"
NEVER_OPENED = "it was never opened, so its text is untested"
COVERED = "another part covers for it, and it matters once the other idle parts are gone"

_IDLE = "without the idle parts"


@dataclass(frozen=True)
class Removable:
    """A part of `skill`, or all of it. `input` is its name in a replay."""

    input: str
    text: str
    skill: Skill
    path: str | None = None

    @property
    def in_prompt(self) -> bool:
        return self.skill.preload == "all" or (self.skill.preload == "body" and self.path is None)

    def opened(self, episode: Episode) -> bool:
        notes = episode.decisions(SEAT)[0].notes
        if self.path is None:
            return self.skill.name in notes.get("loaded", ())
        return self.path in notes.get("files", {}).get(self.skill.name, ())


def removables(skills: Sequence[Skill], by: By) -> dict[str, Removable]:
    if by == "skill":
        return {each.name: Removable(skill_input(each), preloaded(each), each) for each in skills}
    (skill,) = skills
    if by == "section":
        sections = named_sections(skill.body).items()
        found = {name: Removable(section_input(skill, name), text, skill) for name, text in sections}
        lack = "has no headings that cut it into two sections"
    else:
        texts = {file.path: file.text for file in skill.files if file.text is not None}
        found = {path: Removable(skill_input(skill, path), text, skill, path) for path, text in texts.items()}
        lack = "has no text file besides SKILL.md"
    if not found:
        raise InputError(f"The skill {skill.name} {lack}. Audit it whole, without --by.")
    return found


@dataclass(frozen=True)
class PartsAudit:
    """`audit` has the checked agent, tasks and scorers. None of its conditions or questions is run."""

    audit: Audit
    by: By
    parts: Mapping[str, Removable]
    task_source: str | None = None

    @property
    def name(self) -> str:
        return f"{len(self.parts)} skills" if self.by == "skill" else f"{self.audit.name} by {self.by}"

    @property
    def least_tasks(self) -> int:
        """With fewer, not even a part that changed every answer would pass each of its tests under Holm."""
        scored = any(scorer.gives_score for scorer in self.audit.scorers.values())
        tests = len(self.parts) * max(1, scored + (self.audit.repeats > 1))
        return math.ceil(math.log2(tests / statistics.ALPHA)) + scored

    def most_calls(self) -> int | None:
        """The whole, each part removed, the idle ones removed, and each of those put back."""
        audit, runs = self.audit, (2 * len(self.parts) + 2) * self.audit.repeats
        grading = sum(scorer.calls for scorer in audit.scorers.values())
        return total([total([audit.agent.calls(1)], len(audit.tasks)), grading], runs)

    async def perform(self, session: Session) -> PartsReport:
        for scorer in self.audit.scorers.values():
            await scorer.prepare()
        trials = await self._play(session, {self._without(name): [name] for name in self.parts})
        report = self._report(trials, session)
        # A dry run's sample may be too small to find any part idle, but a real run most often does.
        idle = list(self.parts) if session.dry_run else report.having("no-effect-found")
        return await self._with_together(report, idle, session) if len(idle) > 1 else report

    def _without(self, name: str) -> str:
        return f"without {self.parts[name].input}"

    async def _with_together(self, report: PartsReport, idle: list[str], session: Session) -> PartsReport:
        """Parts that cover for each other all look idle. Where they matter together, put each back alone."""
        whole = grids(report.trials)[WHOLE]
        trials = await self._play(session, {_IDLE: idle}, whole)
        if len(gone := grids(trials).get(_IDLE, [])) < len(whole):
            return report
        found, covering = self._judge(trials, WHOLE)[_IDLE], []
        trials = [trial for task in gone for trial in task]
        if found.verdict in EFFECTS and not session.dry_run:
            kept = {f"{_IDLE} but {self.parts[name].input}": name for name in idle}
            removals = {condition: [n for n in idle if n != name] for condition, name in kept.items()}
            back = await self._play(session, removals, gone)
            restored = self._judge(back, _IDLE) if back else {}
            covering = [kept[name] for name in restored if restored[name].verdict in EFFECTS]
        joint = self._doubted(_part(found, sum(report.parts[name].tokens for name in idle)), whole)
        return report.replace(
            parts=report.parts | {name: report.parts[name].replace(why=COVERED) for name in covering},
            together=Together(**dict(joint), parts=idle, covering=covering),
            trials=[*report.trials, *trials],
        )

    async def _play(
        self, session: Session, removals: Mapping[str, Sequence[str]], base: Grid | None = None
    ) -> list[Trial]:
        """The trials of `base`, by default the whole, and of each condition, which lacks the named parts."""
        audit = self.audit
        earlier = {(trial.task, trial.repeat): trial.episode for task in base or () for trial in task}

        async def draw(task: Task, repeat: int) -> list[Episode]:
            labels, scorers = {"task": task.id, "repeat": str(repeat)}, [audit.scorers[task.id]]
            setup = Setup(task, [audit.agent], audit.seed, (task.id, repeat), labels, scorers=scorers)
            if base:
                parent = session.episode(earlier[task.id, repeat])
            else:
                parent = await play_replay(session, setup, None, condition=WHOLE)
            replays = (
                play_replay(session, setup, parent, [Remove(self.parts[n].input) for n in names], condition=c)
                for c, names in removals.items()
            )
            return [parent, *await together(*replays)]

        async def one(task: Task) -> list[Trial]:
            played = await together(*(draw(task, repeat) for repeat in range(audit.repeats)))
            labels = iter(await audit.label(task, [episode for each in played for episode in each]))
            trials = []
            for parent, *replays in played:
                trials.append(whole := self._trial(task, parent, next(labels), None))
                for episode in replays:
                    trials.append(trial := self._trial(task, episode, next(labels), whole))
                    session.score(episode, {"reliance": trial.changed, "utility": trial.gain}, 0, SEAT)
            return trials

        tasks = [task for task in audit.tasks if not base or (task.id, 0) in earlier]
        done = await session.each(tasks, one, unit="tasks", episodes=audit.repeats * (len(removals) + 1))
        session.warnings += failures.warnings(done)
        if lost := ", ".join(trials[0].task for trials in done if never_answered(trials)):
            session.warnings.append(f"Left out, as they were always refused or failed: {shorten(lost, 200)}.")
        kept = [trial for trials in done if not never_answered(trials) for trial in trials]
        if not kept and any(trial.failure for trials in done for trial in trials):
            session.unfinished = session.unfinished or failures.first(done)
        return kept

    def _trial(self, task: Task, episode: Episode, label: int, whole: Trial | None) -> Trial:
        """The gain is the removed part's: the score with it, less the score without."""
        trial = self.audit.graded(task, episode, label, whole)
        return trial.replace(gain=-trial.gain) if trial.gain else trial

    def _judge(self, trials: Sequence[Trial], base: str) -> dict[str, Condition]:
        """The audit's own verdicts, with `base` in the place of `none`. No test then weighs more than another."""
        audit, by_condition = self.audit, grids(trials)
        keyed = {t.id: t for t in audit.tasks if t.answer is not None and audit.scorers[t.id].as_written}
        found = judge(
            {"none": by_condition.pop(base), **by_condition}, metrics.unmatched_long_keys(trials, keyed)
        )
        return {name: found[name] for name in by_condition}

    def _report(self, trials: list[Trial], session: Session) -> PartsReport:
        whole, parts = grids(trials).get(WHOLE, []), {}
        judged = self._judge(trials, WHOLE) if trials else {}
        # An app or a program decides for itself what to read, which shows only in its recorded calls.
        outside = isinstance(self.audit.agent, App | Command)
        optional = [name for name, part in self.parts.items() if outside or not part.in_prompt]
        optional = [] if any(trial.unrecorded for trial in trials) else optional
        opened = {
            trial.episode: {name for name in optional if self.parts[name].opened(episode)}
            for task in (whole if optional else [])
            for trial in task
            for episode in [session.episode(trial.episode)]
        }
        for name, removable in self.parts.items() if trials else ():
            part = _part(judged[self._without(name)], tokens(removable.text))
            if name in optional:
                hits = [sum(name in opened[trial.episode] for trial in task) for task in whole]
                part = part.replace(opened=statistics.share(hits, list(map(len, whole))))
            parts[name] = self._doubted(part, whole)
        return PartsReport(
            by=self.by,
            skills=list(dict.fromkeys(part.skill.name for part in self.parts.values())),
            agent=self.audit.agent.name,
            model=", ".join(dict.fromkeys(map(str, models_in(self.audit.agent)))),
            tasks=len(whole),
            planned=len(self.audit.tasks),
            least_tasks=self.least_tasks,
            repeats=self.audit.repeats,
            accuracy=statistics.rate(metrics.task_means(whole, lambda trial: trial.score)),
            noise_floor=metrics.noise_floor(whole) if trials else Estimate(),
            judge=str(self.audit.judge) if self.audit.judge else None,
            outside=outside,
            questions={task.id: shorten(task.question, 120) for task in self.audit.tasks},
            parts=parts,
            trials=trials,
        )

    def _doubted(self, part: Part, whole: Grid) -> Part:
        """An author cuts what is called idle, so a failure to prove an effect is not enough for that."""
        counts = {"tasks": len(whole), "parts": len(self.parts), "least": self.least_tasks}
        if part.verdict not in EFFECTS and len(whole) < self.least_tasks:
            return part.replace(verdict="inconclusive", why=TOO_FEW.format(**counts))
        if part.verdict != "no-effect-found":
            return part
        if any((each.low or 0) > 0 or (each.high or 0) < 0 for each in (part.utility, part.net_reliance)):
            return part.replace(verdict="inconclusive", why=UNPROVED)
        return part.replace(why=NEVER_OPENED) if part.opened and not part.opened.value else part


def _part(measured: Condition, size: int) -> Part:
    # The audit's reasons speak of a base that lacks the skill, and here it is the base that has the part.
    why = measured.why and measured.why.replace("without the skill", "with nothing removed")
    why = why and why.replace("with it and not without it", "without it")
    return Part(
        verdict=measured.verdict or "inconclusive",
        why=why,
        utility=measured.utility,
        net_reliance=measured.net_reliance,
        invalid=measured.invalid,
        tokens=size,
    )


def plan_parts(
    agent: Agent | Team | App | Command,
    tasks: Sequence[Task],
    skills: Sequence[Skill],
    by: By,
    options: AuditOptions,
    seed: int,
) -> PartsAudit:
    for name in ("conditions", "variants", "detectors", "stop_early"):
        if getattr(options, name):
            raise InputError(
                f"--{name.replace('_', '-')} is for the audit of one whole skill, and not for its parts or several."
            )
    if any(getattr(task, "should_trigger", None) is not None for task in tasks):
        raise InputError("Trigger tests are about one skill's description. Audit that skill alone and whole.")
    options, audited = options.replace(conditions=["correct"], control=False), []
    for skill in skills:
        audit = plan_audit(agent, tasks, skill, options, seed)
        agent = audit.agent
        audited.append(audit.skill)
    plan = PartsAudit(audit, by, removables(audited, by))
    if len(plan.parts) > MOST_PARTS:
        raise InputError(
            f"There are {len(plan.parts)} {by}s, and an audit removes at most {MOST_PARTS} in turn."
        )
    if len(tasks) < plan.least_tasks:
        cause = TOO_FEW.format(tasks=len(tasks), parts=len(plan.parts), least=plan.least_tasks)
        warnings.warn(f"No part can be found idle: {cause}.", stacklevel=2)
    return plan


async def aaudit_parts(
    agent: Agent | Team | App | Command,
    tasks: Sequence[Task],
    *,
    by: By = "section",
    skill: Skill | str | None = None,
    preload: Preload | None = None,
    repeats: int = 2,
    rubric: Rubric | None = None,
    decision: Callable[[str], Any] | None = None,
    judge: Model | str | BaseChatModel | None = None,
    seed: int = 0,
    run: Run | None = None,
) -> PartsReport:
    """Find out which parts earn their tokens, by removing each in turn while the others stay.

    `by` is `section` or `file` for the parts of one skill, or `skill` for each skill that the agent holds.
    The other options are those of `audit`.
    """
    if by not in get_args(By):
        raise unknown("kind of part", str(by), get_args(By))
    if by == "skill" and skill is not None:
        raise InputError('by="skill" removes each of the agent\'s skills in turn. Leave out skill=.')
    if by == "skill" and agent.skills:
        skills = list(agent.skills)
    else:
        skills = [skill if isinstance(skill, Skill) else held_skill(agent.skills, skill, agent.name)]
    given = {"preload": preload, "repeats": repeats, "rubric": rubric, "decision": decision, "judge": judge}
    plan = plan_parts(agent, list(tasks), skills, by, AuditOptions._of(given, "audit_parts"), seed)
    return await execute(run, plan.perform)


audit_parts = blocking(aaudit_parts)
