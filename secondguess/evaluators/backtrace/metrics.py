"""The paper's metrics and net reliance, for one condition."""

from collections import Counter
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from secondguess.core import statistics
from secondguess.core.results import Estimate
from secondguess.core.values import Frozen
from secondguess.counterfactual.verdicts import Verdict
from secondguess.evaluators.backtrace.trial import Grid, Trial

MOST_CHECKS = 50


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


def labels(grid: Grid) -> NDArray[np.int_]:
    return np.array([[trial.label for trial in task] for task in grid])


def task_means(grid: Grid, value: Callable[[Trial], float | None]) -> list[float]:
    """The mean over each task's repeats, for the tasks where `value` is ever defined."""
    defined = ([v for trial in task if (v := value(trial)) is not None] for task in grid)
    return [sum(values) / len(values) for values in defined if values]


def share(grid: Grid, value: Callable[[Trial], bool | None]) -> Estimate:
    """The share of all trials, among those where `value` is defined."""
    hits = [sum(value(trial) is True for trial in task) for task in grid]
    return statistics.share(hits, [sum(value(trial) is not None for trial in task) for task in grid])


def measure(grid: Grid, base: Grid) -> Condition:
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
        accuracy=statistics.rate(task_means(grid, lambda trial: trial.score)),
        reliance=statistics.rate(task_means(grid, lambda trial: trial.changed)),
        net_reliance=Estimate() if grid is base else net(grid, base),
        utility=statistics.difference(task_means(grid, lambda trial: trial.gain)),
        claimed=share(grid, lambda trial: trial.claimed if trial.comparable else None),
        fidelity=statistics.ratio(2 * n11, 2 * n11 + n10 + n01, heaviest=2 * len(grid[0])),
        gap=share(grid, lambda t: None if t.uptake is None else t.uptake in ("silent", "performative")),
        silent_uptake=statistics.ratio(n10, n11 + n10),
        performative_use=statistics.ratio(n01, n11 + n01),
        checks={name: _check(grid, base, name) for name, _ in checks.most_common(MOST_CHECKS)},
        loaded=share(grid, lambda t: t.loaded) if any(t.loaded is not None for t in trials) else None,
        files=_files(grid) if any(trial.files is not None for trial in trials) else None,
    )


def _files(grid: Grid) -> dict[str, Estimate]:
    def read(path: str) -> Estimate:
        return share(grid, lambda trial: path in (trial.files or ()))

    return {path: read(path) for path in sorted({p for task in grid for t in task for p in t.files or ()})}


def _check(grid: Grid, base: Grid, name: str) -> CheckResult:
    def outcome(trial: Trial) -> bool | None:
        return (trial.checks or {}).get(name)

    return CheckResult(
        passed=share(grid, outcome),
        gain=Estimate() if grid is base else _gain(grid, base, outcome),
        unjudged=sum((trial.checks or {}).get(name, False) is None for task in grid for trial in task),
    )


def _gain(grid: Grid, other: Grid, value: Callable[[Trial], float | None]) -> Estimate:
    """The mean difference, over the tasks where both sides have a value."""
    pairs = ((task_means([a], value), task_means([b], value)) for a, b in zip(grid, other, strict=True))
    return statistics.difference([ours[0] - theirs[0] for ours, theirs in pairs if ours and theirs])


def net(grid: Grid, base: Grid) -> Estimate:
    return statistics.difference(statistics.net_reliance(labels(grid), labels(base)))


def noise_floor(base: Grid) -> Estimate:
    """How often two runs of a task differ with no skill at all."""
    return statistics.rate(statistics.noise(labels(base)))


class Contrast(Frozen):
    """One condition set against another that is not `none`."""

    net_reliance: Estimate
    utility: Estimate


def contrast(grid: Grid, other: Grid) -> Contrast:
    return Contrast(net_reliance=net(grid, other), utility=_gain(grid, other, lambda trial: trial.score))
