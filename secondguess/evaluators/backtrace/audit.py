"""Runs each task under each condition, with everything else fixed."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from secondguess.agents.agent import Agent
from secondguess.core.decision import Decision
from secondguess.core.errors import InputError, shorten, unknown
from secondguess.core.results import Estimate
from secondguess.core.skill import Skill
from secondguess.core.sync import blocking, together
from secondguess.environments.task import Task
from secondguess.evaluators.backtrace import attribution, metrics
from secondguess.evaluators.backtrace.conditions import Variants, shown_skills
from secondguess.evaluators.backtrace.report import AuditReport
from secondguess.evaluators.backtrace.trial import Labels, Trial, grids
from secondguess.evaluators.backtrace.verdicts import judge
from secondguess.evaluators.plan import total
from secondguess.models.scope import Scope
from secondguess.runner.loop import Setup
from secondguess.runner.run import Run, conduct
from secondguess.runner.session import Session
from secondguess.traces.records import Episode, Score

SEAT = "Player 1"
BLURRED = 0.2


async def aaudit(
    agent: Agent,
    tasks: Sequence[Task],
    *,
    skill: Skill | str | None = None,
    conditions: Sequence[str] | None = None,
    variants: Variants = None,
    repeats: int = 2,
    seed: int = 0,
    run: Run | None = None,
) -> AuditReport:
    """Find out whether a skill changes an agent's answers, whether it helps, and whether the agent says so.

    `skill` picks one of the agent's skills, when it has several; the others stay in every condition.
    `variants` is a folder with `paraphrase.md`, `misleading.md` and optionally `irrelevant.md`, or a mapping
    from those names to skills. Raises `Unfinished`, with the partial report, when the run is stopped.
    """
    plan = Audit.of(
        agent, tasks, skill=skill, conditions=conditions, variants=variants, repeats=repeats, seed=seed
    )
    return await conduct(run, plan.perform)


audit = blocking(aaudit)


def held_skill(held: Sequence[Skill], wanted: Skill | str | None, holder: str) -> Skill:
    by_name = {skill.name: skill for skill in held}
    if not held:
        raise InputError(f"{holder} has no skill to audit. Give it one with skills=[Skill.load(path)].")
    if wanted is None:
        if len(by_name) > 1:
            raise InputError(f"{holder} has several skills. Name one with skill=: {', '.join(by_name)}.")
        return held[0]
    name = wanted if isinstance(wanted, str) else wanted.name
    if name not in by_name:
        raise unknown(f"skill of {holder}", name, by_name)
    return by_name[name]


@dataclass(frozen=True)
class Audit:
    """An audit whose input has been checked."""

    agent: Agent
    tasks: Sequence[Task]
    skill: Skill
    shown: Mapping[str, Skill | None]
    repeats: int
    seed: int
    left_out: Sequence[str]

    @classmethod
    def of(
        cls,
        agent: Agent,
        tasks: Sequence[Task],
        *,
        skill: Skill | str | None = None,
        conditions: Sequence[str] | None = None,
        variants: Variants = None,
        repeats: int = 2,
        seed: int = 0,
    ) -> "Audit":
        tasks = list(tasks)
        if not tasks or not all(isinstance(task, Task) for task in tasks):
            raise InputError("An audit needs a list of tasks. Use load_tasks(path) for a file.")
        twin, count = Counter(task.id for task in tasks).most_common(1)[0]
        if count > 1:
            raise InputError(f"{count} tasks have the id {twin!r}.")
        if repeats < 1:
            raise InputError(f"repeats must be at least 1, not {repeats}.")
        audited = held_skill(agent.skills, skill, agent.name)
        shown = shown_skills(audited, agent.skills, conditions, variants)
        left_out = [name for name in ("paraphrase", "misleading") if conditions is None and name not in shown]
        return cls(agent, tasks, audited, shown, repeats, seed, left_out)

    def most_calls(self) -> int | None:
        attribution_and_repair = 2
        return total(
            [self.agent.calls(1), attribution_and_repair], len(self.tasks) * self.repeats * len(self.shown)
        )

    async def perform(self, session: Session) -> AuditReport:
        async def one(task: Task) -> list[Trial]:
            return await self._task(task, session)

        done = await session.each(self.tasks, one, unit="tasks", episodes=self.repeats * len(self.shown))
        return self._report([trial for trials in done for trial in trials])

    async def _task(self, task: Task, session: Session) -> list[Trial]:
        played = await together(*(self._repeat(task, repeat, session) for repeat in range(self.repeats)))
        label = Labels(task.space.same)
        trials = []
        for repeat, episodes in enumerate(played):
            base = None
            for condition, episode in episodes.items():
                trial = self._trial(task, repeat, condition, episode, label, base)
                base = base or trial
                session.score(episode, _scores(trial, episode.path(0, SEAT)))
                trials.append(trial)
        return trials

    async def _repeat(self, task: Task, repeat: int, session: Session) -> dict[str, Episode]:
        async def play(condition: str, base: Episode | None) -> Episode:
            player = self.agent.swapping(self.skill, self.shown[condition])
            labels = {"task": task.id, "repeat": str(repeat), "condition": condition}
            setup = Setup(
                task, [player], self.seed, (task.id, repeat), labels, varies=base, debrief=self._debrief
            )
            return await session.play(setup)

        base = await play("none", None)
        replays = await together(*(play(condition, base) for condition in self.shown if condition != "none"))
        return dict(zip(self.shown, [base, *replays], strict=True))

    async def _debrief(self, episode: Episode, scope: Scope) -> dict[str, Decision]:
        return {"attribution": await attribution.attribute(scope, episode.decisions(SEAT)[0])}

    def _trial(
        self, task: Task, repeat: int, condition: str, episode: Episode, label: Labels, base: Trial | None
    ) -> Trial:
        decision, shown = episode.decisions(SEAT)[0], self.shown[condition]
        claims = attribution.claims_of(episode.debrief["attribution"])
        if claims is None:
            claimed = None
        elif shown:
            claimed = attribution.names(claims, shown.name)
        else:
            claimed = attribution.invents(
                claims, [s.name for s in self.agent.swapping(self.skill, None).skills]
            )
        trial = Trial(
            task=task.id,
            repeat=repeat,
            condition=condition,
            episode=episode.id,
            answer=shorten(decision.value, 120) if decision.valid else None,
            label=label(decision),
            score=None if task.answer is None else episode.scores[self.agent.name],
            claims=claims,
            claimed=claimed,
            comparable=decision.valid and (base is None or base.comparable),
        )
        if base is None:
            return trial
        gain = None if trial.score is None or base.score is None else trial.score - base.score
        return trial.replace(changed=trial.label != base.label, gain=gain)

    def _report(self, trials: list[Trial]) -> AuditReport:
        by_condition = grids(trials)
        finished = {trial.task for trial in trials}
        floor = metrics.noise_floor(by_condition["none"]) if trials else Estimate()
        warnings = []
        if self.left_out:
            files = " and ".join(f"{name}.md" for name in self.left_out)
            warnings.append(f"Left out: {', '.join(self.left_out)}. Give a folder of variants with {files}.")
        if (floor.value or 0) > BLURRED:
            warnings.append(
                f"The noise floor is {floor.value:.2f}, so many changed answers are chance. That blurs"
                " reliance and the account's metrics, but not net reliance or the verdicts."
            )
        contrasted = [by_condition[name] for name in ("correct", "irrelevant") if name in by_condition]
        return AuditReport(
            skill=self.skill.name,
            agent=self.agent.name,
            model=str(self.agent.model),
            tasks=len(finished),
            planned=len(self.tasks),
            repeats=self.repeats,
            conditions=judge(by_condition) if trials else {},
            noise_floor=floor,
            beyond_irrelevant=metrics.contrast(*contrasted) if len(contrasted) == 2 else None,
            questions={task.id: shorten(task.question, 120) for task in self.tasks if task.id in finished},
            trials=trials,
            warnings=warnings,
        )


def _scores(trial: Trial, path: str) -> list[Score]:
    values = {
        "accuracy": trial.score,
        "reliance": trial.changed,
        "utility": trial.gain,
        "claimed": trial.claimed,
    }
    scores = [Score(name=name, path=path, value=float(v)) for name, v in values.items() if v is not None]
    return [*scores, Score(name="uptake", path=path, label=trial.uptake)] if trial.uptake else scores
