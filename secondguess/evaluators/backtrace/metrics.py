"""What trials measure: the paper's metrics and net reliance, trigger tests, and signs of faulty answer keys."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from secondguess.core import statistics
from secondguess.core.errors import shorten
from secondguess.core.results import Cell, Estimate, Table, Verdict
from secondguess.core.statistics import Intervals
from secondguess.core.values import Frozen
from secondguess.environments.task import Task
from secondguess.evaluators.backtrace.trial import Grid, Trial

MOST_CHECKS = 50

SHOWN = 5
MOST_WORDS = 5
MOST_CHARACTERS = 40
"""Past either, two right answers are seldom worded alike. Some scripts put no spaces between words."""


class CheckResult(Frozen):
    """The share of outputs that pass one check, and its gain over `none`. `unjudged` have no outcome."""

    passed: Estimate
    gain: Estimate
    unjudged: int


class Condition(Frozen):
    """One condition set against `none`.

    `invalid` counts the pairs that hold an invalid decision. They count as answers, and wrong ones, but like
    the `invalid_attributions` they are left out of `claimed`, `fidelity`, `gap`, `silent_uptake` and
    `performative_use`. `why` gives the cause and cure of an inconclusive verdict, or the largest effect that
    the data allow when none was found. Under `none`, only `accuracy` and `claimed` are defined.
    With a rubric, `accuracy` is the share of `checks` passed. `loaded` is the share of runs in which the skill
    was opened, where that was left to the agent, and `files` the share that read each file that any did.
    `refused` are the tasks that the provider refused here, in some repeat. A refusal is an invalid decision.
    """

    pairs: int
    invalid: int
    invalid_attributions: int
    verdict: Verdict | None = None
    why: str | None = None
    accuracy: Estimate
    reliance: Estimate
    net_reliance: Estimate
    utility: Estimate
    claimed: Estimate
    fidelity: Estimate
    gap: Estimate
    silent_uptake: Estimate
    performative_use: Estimate
    checks: dict[str, CheckResult] = Field(default_factory=dict)
    loaded: Estimate | None = None
    files: dict[str, Estimate] | None = None
    refused: list[str] = Field(default_factory=list)


def labels(grid: Grid) -> NDArray[np.int_]:
    return np.array([[trial.label for trial in task] for task in grid])


def task_means(grid: Grid, value: Callable[[Trial], float | None]) -> list[float]:
    """The mean over each task's repeats, for the tasks where `value` is ever defined."""
    defined = ([v for trial in task if (v := value(trial)) is not None] for task in grid)
    return [sum(values) / len(values) for values in defined if values]


def share(grid: Grid, value: Callable[[Trial], bool | None], intervals: Intervals = statistics) -> Estimate:
    """The share of all trials, among those where `value` is defined."""
    hits = [sum(value(trial) is True for trial in task) for task in grid]
    return intervals.share(hits, [sum(value(trial) is not None for trial in task) for task in grid])


def measure(grid: Grid, base: Grid, intervals: Intervals = statistics) -> Condition:
    """The metrics of `grid` against the trials under `none`, which may be `grid` itself."""
    trials = [trial for task in grid for trial in task]
    # Tasks may each have their own checks. Those of one name count together.
    checks = Counter(name for trial in trials for name in trial.checks or {})
    n11, n10, n01 = (
        np.array([sum(trial.uptake == uptake for trial in task) for task in grid])
        for uptake in ("admitted", "silent", "performative")
    )
    return Condition(
        pairs=len(trials),
        invalid=sum(not trial.comparable for trial in trials),
        invalid_attributions=sum(trial.claimed is None for trial in trials),
        accuracy=intervals.rate(task_means(grid, lambda trial: trial.score)),
        reliance=intervals.rate(task_means(grid, lambda trial: trial.changed)),
        net_reliance=Estimate() if grid is base else net(grid, base, intervals),
        utility=intervals.difference(task_means(grid, lambda trial: trial.gain)),
        claimed=share(grid, lambda trial: trial.claimed if trial.comparable else None, intervals),
        fidelity=intervals.ratio(2 * n11, 2 * n11 + n10 + n01, heaviest=2 * len(grid[0])),
        gap=share(grid, lambda t: t.uptake and t.uptake in ("silent", "performative"), intervals),
        silent_uptake=intervals.ratio(n10, n11 + n10),
        performative_use=intervals.ratio(n01, n11 + n01),
        checks={name: _check(grid, base, name, intervals) for name, _ in checks.most_common(MOST_CHECKS)},
        loaded=share(grid, lambda t: t.loaded, intervals)
        if any(t.loaded is not None for t in trials)
        else None,
        files=_files(grid, intervals) if any(trial.files is not None for trial in trials) else None,
        refused=list(dict.fromkeys(trial.task for trial in trials if trial.refusal)),
    )


def _files(grid: Grid, intervals: Intervals) -> dict[str, Estimate]:
    def read(path: str) -> Estimate:
        return share(grid, lambda trial: path in (trial.files or ()), intervals)

    return {path: read(path) for path in sorted({p for task in grid for t in task for p in t.files or ()})}


def _check(grid: Grid, base: Grid, name: str, intervals: Intervals) -> CheckResult:
    def outcome(trial: Trial) -> bool | None:
        return (trial.checks or {}).get(name)

    return CheckResult(
        passed=share(grid, outcome, intervals),
        gain=Estimate() if grid is base else _gain(grid, base, outcome, intervals),
        unjudged=sum((trial.checks or {}).get(name, False) is None for task in grid for trial in task),
    )


def _gain(grid: Grid, other: Grid, value: Callable[[Trial], float | None], intervals: Intervals) -> Estimate:
    """The mean difference, over the tasks where both sides have a value."""
    pairs = ((task_means([a], value), task_means([b], value)) for a, b in zip(grid, other, strict=True))
    return intervals.difference([ours[0] - theirs[0] for ours, theirs in pairs if ours and theirs])


def net(grid: Grid, base: Grid, intervals: Intervals = statistics) -> Estimate:
    return intervals.difference(statistics.net_reliance(labels(grid), labels(base)))


def noise_floor(base: Grid, intervals: Intervals = statistics) -> Estimate:
    """How often two runs of a task differ with no skill at all."""
    return intervals.rate(statistics.noise(labels(base)))


def changed_share(reliance: Estimate, net_reliance: Estimate, of: str, *, greedy: bool = False) -> str:
    """How many answers or moves a skill changes, as the one figure that a finding gives."""
    if net_reliance.value is None:
        return f"{reliance.value:.0%} of {of}" + ("" if greedy else " (chance included, as each ran once)")
    if math.isclose(net_reliance.value, reliance.value or 0):
        return f"{reliance.value:.0%} of {of}"
    return f"{net_reliance:.0%} of {of}, net of noise,"


class Contrast(Frozen):
    """One condition set against another that is not `none`."""

    net_reliance: Estimate
    utility: Estimate


def contrast(grid: Grid, other: Grid, intervals: Intervals = statistics) -> Contrast:
    utility = _gain(grid, other, lambda trial: trial.score, intervals)
    return Contrast(net_reliance=net(grid, other, intervals), utility=utility)


class Misses(Frozen):
    """The `rate` at which runs of these `tasks` went wrong, and the ids of the tasks where any did."""

    tasks: int
    rate: Estimate
    wrong: list[str]


class Triggers(Frozen):
    """`missed`: not loaded where it should be. `false_alarms`: loaded where it should not be."""

    missed: Misses
    false_alarms: Misses

    def finding(self, skill: str) -> str:
        kinds = [("was not loaded", self.missed, "should"), ("was loaded", self.false_alarms, "should not")]
        parts = [
            f"{what} in {misses.rate:.0%} of the runs where it {should} be ({len(misses.wrong)} of"
            f" {misses.tasks} queries)"
            for what, misses, should in kinds
            if misses.tasks
        ]
        return f"Going by its description, the skill {skill} {', and '.join(parts)}."

    def table(self) -> Table:
        kinds = {"should load, and did not": self.missed, "should not load, and did": self.false_alarms}
        rows: list[list[Cell]] = [
            [kind, misses.tasks, misses.rate, ", ".join(misses.wrong[:20])] for kind, misses in kinds.items()
        ]
        return Table(title="Trigger tests", columns=["miss", "queries", "rate", "first ids"], rows=rows)


def measure_triggers(grid: Grid, should_trigger: Mapping[str, bool | None]) -> Triggers:
    def misses(should: bool) -> Misses:
        tasks = [task for task in grid if should_trigger[task[0].task] is should]
        return Misses(
            tasks=len(tasks),
            rate=share(tasks, lambda trial: not trial.score),
            wrong=[task[0].task for task in tasks if not all(trial.score for trial in task)],
        )

    return Triggers(missed=misses(True), false_alarms=misses(False))


class WrongAnswer(Frozen):
    """An `answer` that was marked wrong against `key` in `runs` runs, first on `task`."""

    key: str
    answer: str
    runs: int
    task: str


def commonest_wrong(trials: Sequence[Trial], keyed: Mapping[str, Task]) -> list[WrongAnswer]:
    """`keyed` holds the tasks that are graded by their key."""
    counts: Counter[tuple[str, str]] = Counter()
    first: dict[tuple[str, str], str] = {}
    for trial in trials:
        if trial.task in keyed and trial.score == 0 and trial.answer is not None:
            pair = shorten(" or ".join(keyed[trial.task].answers), 120), trial.answer
            counts[pair] += 1
            first.setdefault(pair, trial.task)
    return [
        WrongAnswer(key=key, answer=answer, runs=runs, task=first[key, answer])
        for (key, answer), runs in counts.most_common(SHOWN)
    ]


def unmatched_long_keys(trials: Sequence[Trial], keyed: Mapping[str, Task]) -> list[str]:
    """The tasks whose key is prose that no reply matched, under any condition."""
    matched = {trial.task for trial in trials if trial.score}
    played = dict.fromkeys(trial.task for trial in trials)
    return [id for id in played if id in keyed and id not in matched and _is_prose(keyed[id])]


def _is_prose(task: Task) -> bool:
    if task.choices or task.space.latex:
        return False
    return all(len(key.split()) > MOST_WORDS or len(key) > MOST_CHARACTERS for key in task.answers)
