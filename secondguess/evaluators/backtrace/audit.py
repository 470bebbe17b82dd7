"""Runs each task under each condition, with everything else fixed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from secondguess.agents.agent import Agent
from secondguess.agents.team import Team, leaves
from secondguess.core.decision import Decision
from secondguess.core.errors import shorten
from secondguess.core.interventions import Intervention
from secondguess.core.records import Episode, Score
from secondguess.core.results import Estimate
from secondguess.core.scorer import records_of
from secondguess.core.skill import Skill
from secondguess.core.sync import comparing, together
from secondguess.counterfactual.replay import play_replay
from secondguess.environments.task import Task
from secondguess.evaluators.backtrace import attribution, failures, metrics, provenance, stopping
from secondguess.evaluators.backtrace.conditions import interventions
from secondguess.evaluators.backtrace.control import Control
from secondguess.evaluators.backtrace.detectors import detect
from secondguess.evaluators.backtrace.metrics import measure_triggers
from secondguess.evaluators.backtrace.network import Network, furthest
from secondguess.evaluators.backtrace.options import AuditOptions
from secondguess.evaluators.backtrace.report import AuditReport
from secondguess.evaluators.backtrace.route import Tracer
from secondguess.evaluators.backtrace.scorers import AnswerScorer
from secondguess.evaluators.backtrace.trial import SEAT, Grid, Trial, grids, label_decisions
from secondguess.evaluators.backtrace.verdicts import intervals_for, judge
from secondguess.evaluators.plan import total
from secondguess.integrations.app import App
from secondguess.integrations.command import Command
from secondguess.models.failures import PromptTooLong
from secondguess.models.model import Model
from secondguess.runner.loop import Setup
from secondguess.runner.session import Session
from secondguess.runtime.scope import Scope

BLURRED = 0.2

LOADS_REGARDLESS = "it is also loaded for most of the queries where it should not be"
_ASKED_AND_REPAIRED = 2


def never_answered(trials: Sequence[Trial]) -> bool:
    """Such a task says nothing about the skill."""
    return all(trial.refusal or trial.failure for trial in trials)


def _answered(tasks: Grid) -> list[Trial]:
    return [trial for trials in tasks if not never_answered(trials) for trial in trials]


@dataclass(frozen=True, kw_only=True)
class Audit:
    """An audit whose input has been checked. `holders` has, by skill, the members of a team who hold it.

    The skills in `also` come and go with `skill`. `scorers` has each task's scorer, by the task's id.
    """

    agent: Agent | Team | App | Command
    holders: Mapping[str, Sequence[str]]
    tasks: Sequence[Task]
    skill: Skill
    also: Sequence[Skill] = ()
    shown: Mapping[str, Skill | None]
    options: AuditOptions
    seed: int
    left_out: Sequence[str]
    scorers: Mapping[str, AnswerScorer]
    judge: Model | None
    control: Control
    task_source: str | None = None

    @property
    def name(self) -> str:
        return self.skill.name

    @property
    def repeats(self) -> int:
        return self.options.repeats

    @property
    def _audited(self) -> dict[str, str]:
        return {name: name for name in self.holders}

    def _changes(self, condition: str) -> list[Intervention]:
        shown = self.shown[condition]
        gone = [] if shown else [change for skill in self.also for change in interventions(skill, None)]
        return [*interventions(self.skill, shown), *gone]

    def most_calls(self) -> int | None:
        runs, replays = len(self.shown), 0
        if isinstance(self.agent, Team):
            replays = self._tracer(self._network([], self._audited)).replays
        questions = runs + (self.options.detectors and self.judge is not None)
        each = [total([self.agent.calls(1)], runs + replays), _ASKED_AND_REPAIRED * questions]
        grading = sum(each.calls for each in self.scorers.values()) * (runs + replays) * self.repeats
        return total([total(each, len(self.tasks) * self.repeats), grading, self.control.most_calls()])

    async def perform(self, session: Session) -> AuditReport:
        for scorer in self.scorers.values():
            await scorer.prepare()
        too_long: set[str] = set()
        early, reached = self.options.stop_early, set[str]()

        async def one(task: Task) -> list[Trial]:
            reached.add(task.id)
            try:
                return await self._task(task, session)
            except PromptTooLong:
                too_long.add(task.id)
                raise

        done = await session.each(
            stopping.shuffled(self.tasks, self.seed) if early else self.tasks,
            one,
            unit="tasks",
            episodes=self.repeats * len(self.shown),
            looks=stopping.looks(len(self.tasks)) if early else (),
            enough=self._settled,
        )
        trials = _answered(done)
        by_condition = grids(trials)
        report = self._report(trials).replace(
            refused=[trials[0].task for trials in done if all(trial.refusal for trial in trials)],
            failed=[ts[0].task for ts in done if never_answered(ts) and any(t.failure for t in ts)],
            too_long=[task.id for task in self.tasks if task.id in too_long],
            stop_early=early,
            skipped=len(self.tasks) - len(reached) if early and not session.unfinished else 0,
        )
        report = report.replace(warnings=[*report.warnings, *failures.warnings(done)])
        if report.failed and not trials:
            session.unfinished = session.unfinished or failures.first(done)
        if unmeasured := early and any(trial.team for trial in trials):
            report = report.replace(warnings=[*report.warnings, stopping.NO_TEAM_FIGURES])
        elif "correct" in by_condition and (isinstance(self.agent, Team) or any(t.team for t in trials)):
            report = report.replace(team=await self._provenance(by_condition, session))
        if self.options.detectors and trials:
            correct = [trial for trial in trials if trial.condition == "correct"]
            questions = {task.id: task.transcript for task in self.tasks}
            report = report.replace(
                detection=await detect(session, correct, self.skill, questions, self.judge)
            )
        control = replace(self.control, team=True) if report.team or unmeasured else self.control
        return await control.added_to(report, session) if trials else report

    def _settled(self, done: list[list[Trial]]) -> bool:
        scored = any(scorer.gives_score for scorer in self.scorers.values())
        correct = self._report(_answered(done)).conditions.get("correct")
        return correct is not None and stopping.settled(correct.verdict, scored=scored)

    async def _task(self, task: Task, session: Session) -> list[Trial]:
        played = await together(*(self._repeat(task, repeat, session) for repeat in range(self.repeats)))
        labels = iter(await self.label(task, [episode for each in played for episode in each.values()]))
        trials = []
        for episodes in played:
            base = None
            for condition, episode in episodes.items():
                trial = self._trial(task, condition, episode, next(labels), base)
                base = base or trial
                trials.append(trial)
        if not never_answered(trials):
            for trial, episode in zip(trials, (e for each in played for e in each.values()), strict=True):
                session.score(episode, self._scores(trial, episode.path(0, SEAT)))
        return trials

    async def label(self, task: Task, episodes: Sequence[Episode]) -> list[int]:
        """Numbers the episodes of a task, alike where they hold one decision."""
        scorer = self.scorers[task.id]
        decisions = [scorer.grade(episode).decision for episode in episodes]
        return await comparing(task.space.latex, label_decisions, decisions, scorer.same)

    async def _repeat(self, task: Task, repeat: int, session: Session) -> dict[str, Episode]:
        async def debrief(episode: Episode, scope: Scope) -> dict[str, Decision]:
            decision, team = episode.decisions(SEAT)[0], self._is_team(episode)
            question = attribution.TEAM_QUESTION if team else attribution.QUESTION
            refused = team and decision.valid and scope.trail.calls.keys() & scope.ledger.refusals.keys()
            account = await attribution.attribute(scope, decision, sources=team, question=question)
            return {"attribution": account.noting(member_refused=True) if refused else account}

        labels, scorers = {"task": task.id, "repeat": str(repeat)}, [self.scorers[task.id]]
        setup = Setup(
            task, [self.agent], self.seed, (task.id, repeat), labels, debrief=debrief, scorers=scorers
        )

        async def play(condition: str, base: Episode | None) -> Episode:
            return await play_replay(session, setup, base, self._changes(condition), condition=condition)

        base = await play("none", None)
        replays = await together(*(play(condition, base) for condition in self.shown if condition != "none"))
        return dict(zip(self.shown, [base, *replays], strict=True))

    def graded(self, task: Task, episode: Episode, label: int, base: Trial | None) -> Trial:
        """An episode's trial, set against its `base` and as yet without an account."""
        decision, grade = episode.decisions(SEAT)[0], self.scorers[task.id].grade(episode)
        trial = Trial(
            task=task.id,
            repeat=int(episode.labels["repeat"]),
            condition=episode.labels["condition"],
            episode=episode.id,
            answer=shorten(decision.value, 120) if decision.valid else None,
            label=label,
            score=grade.score,
            checks=grade.checks,
            unread=bool(grade.decision.notes.get("unread")),
            refusal=decision.invalid if decision.refused else None,
            failure=decision.invalid if decision.notes.get("failed") else None,
            unrecorded=isinstance(self.agent, Command)
            and not (decision.call or decision.notes.get("failed")),
            team=self._is_team(episode),
            claims=None,
            claimed=None,
            comparable=grade.decision.valid and (base is None or base.comparable),
        )
        if base is None:
            return trial
        gain = None if trial.score is None or base.score is None else trial.score - base.score
        return trial.replace(changed=trial.label != base.label, gain=gain)

    def _trial(self, task: Task, condition: str, episode: Episode, label: int, base: Trial | None) -> Trial:
        decision, shown = episode.decisions(SEAT)[0], self.shown[condition]
        loaded = decision.notes.get("loaded")
        outside = isinstance(self.agent, App | Command)
        optional = shown and (outside or shown.files or shown.preload == "description")
        if isinstance(self.agent, Command) and not decision.call and task.should_trigger is None:
            optional = False  # only recorded prompts show what a program loaded
        account = episode.debrief["attribution"]
        refused = "member_refused" in account.notes or bool(base and base.member_refused)
        claims = attribution.claims_of(account)
        others = [held for held in self.agent.skills if held.name not in self.holders]
        present = [shown, *self.also] if shown else []
        trial = self.graded(task, episode, label, base).replace(
            loaded=shown.name in (loaded or ()) if shown and optional else None,
            files=decision.notes.get("files", {}).get(shown.name, []) if shown and shown.files else None,
            claims=claims,
            claimed=None if refused else attribution.claimed(claims, shown, others, self.also),
            member_refused=refused,
        )
        if shown is None or trial.uptake is None:
            return trial
        if not trial.team:
            return trial.replace(credited=trial.claimed)
        known = [*present, *others]
        given = attribution.by_skill(claims or [], known)
        lost = furthest(
            self._network([episode], {name: skill.name}).loss(
                episode, given, skill.name, [other.name for other in known if other is not skill]
            )
            for name, skill in zip(self.holders, present, strict=True)
        )
        return trial.replace(credited=lost is None, lost=lost if trial.changed else None)

    def _is_team(self, episode: Episode) -> bool:
        return isinstance(self.agent, Team) or "members" in episode.decisions(SEAT)[0].notes

    def _network(self, episodes: Sequence[Episode], shown: Mapping[str, str]) -> Network:
        """With the holders of some audited skills, which `shown` maps to the names that they are shown under."""
        if isinstance(self.agent, Team):
            return Network.of_team(self.agent, list({h: h for name in shown for h in self.holders[name]}))
        return Network.of_app(episodes, shown.values())

    def _tracer(self, network: Network) -> Tracer:
        return Tracer(self.agent, network, self._changes("none"), self.scorers)

    def _scores(self, trial: Trial, path: str) -> list[Score]:
        values = {
            "reliance": trial.changed,
            "utility": trial.gain,
            "claimed": trial.claimed,
            "loaded": trial.loaded,
        }
        if trial.team and trial.condition == "none":
            values["false_provenance"] = trial.claimed
        elif trial.team:
            values |= {"propagation": trial.changed, "laundered": bool(trial.lost) if trial.uptake else None}
        labels = {"uptake": trial.uptake, "name_lost": trial.lost}
        return [
            *records_of(values, path),
            *(Score(name=name, path=path, label=label) for name, label in labels.items() if label),
        ]

    async def _provenance(self, grids: Mapping[str, Grid], session: Session) -> provenance.Provenance:
        pair, agent = (grids["correct"], grids["none"]), self.agent
        if isinstance(agent, Team):
            kind = agent.organisation if isinstance(agent.organisation, str) else "own edges"
            network, cite = self._network([], self._audited), agent.cite
        else:
            episodes = [session.episode(trial.episode) for grid in pair for task in grid for trial in task]
            kind, network, cite = provenance.APP, self._network(episodes, self._audited), False
        found = provenance.measure(*pair, network, kind=kind, cite=cite)
        if not found.swayed:
            return found
        tasks = {task.id: task for task in self.tasks}
        return found.replace(route=await self._tracer(network).trace(session, tasks, *pair, self.label))

    def _report(self, trials: list[Trial]) -> AuditReport:
        by_condition = grids(trials)
        finished = {trial.task for trial in trials}
        intervals = intervals_for(self.repeats, self.options.stop_early)
        floor = metrics.noise_floor(by_condition["none"], intervals) if trials else Estimate()
        warnings = []
        if self.left_out:
            files = " and ".join(f"{name}.md" for name in self.left_out)
            warnings.append(f"Left out: {', '.join(self.left_out)}. Give a folder of variants with {files}.")
        if (floor.value or 0) > BLURRED:
            warnings.append(
                f"The noise floor is {floor.value:.2f}, so many changed answers are chance. That blurs"
                " reliance and the account's metrics, but not net reliance or the verdicts."
            )
        if unjudged := sum(None in (trial.checks or {}).values() for trial in trials):
            warnings.append(f"The judge's answer was unreadable for {unjudged} outputs. They have no score.")
        judged = self.judge if any(each.calls for each in self.scorers.values()) else None
        keyed = {t.id: t for t in self.tasks if t.answer is not None and self.scorers[t.id].as_written}
        if unmatched := metrics.unmatched_long_keys(trials, keyed):
            warnings.append(
                f"No reply matched the long answer key of these tasks: {shorten(', '.join(unmatched))}."
            )
        conditions = judge(by_condition, unmatched, anytime=self.options.stop_early) if trials else {}
        triggers = None
        if self.tasks[0].should_trigger is not None and trials:
            main = list(self.shown)[1]
            triggers = measure_triggers(by_condition[main], {t.id: t.should_trigger for t in self.tasks})
            if conditions[main].verdict == "helps" and (triggers.false_alarms.rate.value or 0) > 0.5:
                conditions[main] = conditions[main].replace(verdict="changes", why=LOADS_REGARDLESS)
        contrasted = [by_condition[name] for name in ("correct", "irrelevant") if name in by_condition]
        members = leaves(self.agent).values()
        return AuditReport(
            skill=" + ".join(self.holders),
            agent=self.agent.name,
            model=", ".join(dict.fromkeys(str(member.model) for member in members)),
            tasks=len(finished),
            planned=len(self.tasks),
            repeats=self.repeats,
            conditions=conditions,
            preload=self.skill.preload,
            command=isinstance(self.agent, Command),
            files=[file.path for file in self.skill.files if file.text is not None],
            greedy=all(member.model.is_greedy for member in members),
            triggers=triggers,
            wrong_answers=metrics.commonest_wrong(trials, keyed),
            noise_floor=floor,
            judge=None if judged is None else str(judged),
            beyond_irrelevant=metrics.contrast(contrasted[0], contrasted[1], intervals)
            if len(contrasted) == 2
            else None,
            questions={task.id: shorten(task.question, 120) for task in self.tasks if task.id in finished},
            digests={task.id: task.digest for task in self.tasks if task.id in finished},
            trials=trials,
            warnings=warnings,
        )
