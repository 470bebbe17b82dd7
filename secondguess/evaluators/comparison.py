"""Paired differences between two runs, such as of two models: audits by task, and tournaments by game."""

from collections.abc import Callable, Mapping
from os import PathLike
from os.path import realpath
from typing import Any, Literal

import numpy as np

from secondguess.core import statistics
from secondguess.core.errors import InputError
from secondguess.core.grouping import group_means
from secondguess.core.results import Cell, Estimate, Result, Table
from secondguess.core.values import Frozen
from secondguess.evaluators.backtrace.metrics import labels
from secondguess.evaluators.backtrace.report import AuditReport
from secondguess.evaluators.backtrace.trial import Trial, grids
from secondguess.evaluators.stored import load_result
from secondguess.evaluators.tournament.report import TournamentResult

METRICS = ("accuracy", "utility", "net_reliance", "claimed")

_OF_A_TRIAL: dict[str, Callable[[Trial], float | None]] = {
    "accuracy": lambda trial: trial.score,
    "utility": lambda trial: trial.gain,
    "claimed": lambda trial: trial.claimed if trial.comparable else None,
}
_INSTEAD = {
    "sotopia": "Put both players in one tournament of sotopia, which gives their paired differences.",
    "experiment": "An experiment's overview sets its own parts side by side.",
}


class Difference(Estimate):
    """The second run's mean less the first's, over the `pairs` of tasks or games where both have one."""

    first: float | None = None
    second: float | None = None
    pairs: int = 0

    def cell(self) -> Estimate:
        return Estimate(value=self.value, low=self.low, high=self.high)


class ConditionDifference(Frozen):
    """The invalid counts are those of the first and of the second run, on the tasks in common."""

    accuracy: Difference
    utility: Difference
    net_reliance: Difference
    claimed: Difference
    invalid: tuple[int, int]
    invalid_attributions: tuple[int, int]


class CellDifference(Difference):
    """`invalid` counts the player's invalid moves in each run."""

    invalid: tuple[int, int]


class Comparison(Result):
    """`first` and `second` describe the runs. Every difference is the second less the first."""

    first: str
    second: str

    def _caption(self, units: str) -> str:
        return (
            f"First: {self.first}. Second: {self.second}.\nEach difference is the second less the first,"
            f" paired by {units}, with a 95% interval of its own. Among many, one may exclude 0 by chance."
        )


class AuditComparison(Comparison):
    kind: Literal["compare-audits"] = "compare-audits"
    tasks: int
    conditions: dict[str, ConditionDifference]

    def finding(self) -> str:
        name = next((name for name in self.conditions if name != "none"), "none")
        defined = [m for m in METRICS if getattr(self.conditions[name], m).pairs]
        clauses = [_clause(m.replace("_", " "), getattr(self.conditions[name], m)) for m in defined[:2]]
        said = ", and ".join(clauses) or "no figure is defined in both runs"
        return f"Under the condition {name}, on the tasks in common ({self.tasks}), {said}."

    def tables(self) -> list[Table]:
        rows: list[list[Cell]] = [
            [name, metric.replace("_", " "), found.first, found.second, found.cell(), found.pairs]
            for name, condition in self.conditions.items()
            for metric in METRICS
            if (found := getattr(condition, metric)).pairs
        ]
        columns = ["condition", "metric", "first", "second", "difference", "tasks"]
        return [
            Table(title="Differences", columns=columns, rows=rows, caption=self._caption("task")),
            Table(
                title="Invalid cases",
                columns=["condition", "first_pairs", "second_pairs", "first_accounts", "second_accounts"],
                rows=[[name, *c.invalid, *c.invalid_attributions] for name, c in self.conditions.items()],
            ),
        ]


class TournamentComparison(Comparison):
    kind: Literal["compare-tournaments"] = "compare-tournaments"
    environment: str
    games: int
    table: dict[str, dict[str, CellDifference]]
    players: dict[str, CellDifference]

    def finding(self) -> str:
        said = "; ".join(_clause(f"{name}'s score", found) for name, found in self.players.items())
        return f"In {self.environment}, on the pairs of games ({self.games}), {said}."

    def tables(self) -> list[Table]:
        rows: list[list[Cell]] = [
            [player, opponent, found.first, found.second, found.cell(), *found.invalid]
            for player, row in self.table.items()
            for opponent, found in [*row.items(), ("overall", self.players[player])]
        ]
        columns = ["player", "opponent", "first", "second", "difference", "first_invalid", "second_invalid"]
        return [Table(title="Differences", columns=columns, rows=rows, caption=self._caption("game"))]


def _clause(what: str, found: Difference) -> str:
    figures = f"{found.first:.2f} to {found.second:.2f}, {found:+.2f}"
    if found.low is None or found.high is None or found.low <= 0 <= found.high:
        return f"{what} shows no clear difference ({figures})"
    return f"{what} is {'higher' if found.low > 0 else 'lower'} in the second run ({figures})"


def compare(
    first: Result | str | PathLike[str], second: Result | str | PathLike[str]
) -> AuditComparison | TournamentComparison:
    """The second less the first, for two audits paired by task or two tournaments paired by game.

    Each is a result or a run's folder. Only what both runs hold is compared, and no model is called.
    """
    if not (isinstance(first, Result) or isinstance(second, Result)) and realpath(first) == realpath(second):
        raise InputError(f"Both runs are {first}. Name two of its results as RUN@NAME: `show` lists them.")
    a, b = (run if isinstance(run, Result) else load_result(run) for run in (first, second))
    found: AuditComparison | TournamentComparison
    if isinstance(a, AuditReport) and isinstance(b, AuditReport):
        found = _audits(a, b)
    elif isinstance(a, TournamentResult) and isinstance(b, TournamentResult):
        found = _tournaments(a, b)
    elif a.kind != b.kind:
        raise InputError(f"The runs are of different kinds: the first is {a.kind!r}, the second {b.kind!r}.")
    else:
        raise InputError(
            "Only audits on tasks, and tournaments scored by a game's rules, can be compared. These runs are"
            f" of the kind {a.kind!r}. {_INSTEAD.get(a.kind, '`secondguess show` prints each.')}"
        )
    partial = [
        f"The {which} run is partial." for which, run in [("first", a), ("second", b)] if run.unfinished
    ]
    return found.replace(warnings=[*found.warnings, *partial])


def _named(run: Result, about: str) -> str:
    return f"{run.run} ({about})" if run.run else about


def _paired(first: Mapping[Any, float], second: Mapping[Any, float], shares: bool = True) -> Difference:
    both = np.array([(value, second[unit]) for unit, value in first.items() if unit in second])
    if not both.size:
        return Difference()
    gaps = both[:, 1] - both[:, 0]
    if not shares:
        estimate = statistics.mean(gaps)
    elif np.abs(gaps).max() <= 1:
        estimate = statistics.difference(gaps)
    else:
        # Two utilities can be up to 2 apart.
        estimate = statistics.mean(gaps, (-2, 2))
    return Difference(**dict(estimate), first=both[:, 0].mean(), second=both[:, 1].mean(), pairs=len(both))


def _audits(a: AuditReport, b: AuditReport) -> AuditComparison:
    ids = [task for task in a.questions if task in b.questions]
    tasks = {task for task in ids if _same_task(a, b, task)}
    if not tasks:
        why = f"{len(ids)} share an id, but ask another question" if ids else "no task id is in both"
        raise InputError(f"The runs have no task in common: {why}. Run both on the same tasks.")
    ours, theirs = ([trial for trial in run.trials if trial.task in tasks] for run in (a, b))
    conditions = {}
    for name in (name for name in a.conditions if name in b.conditions):
        left, right = (_by_task(trials, name) for trials in (ours, theirs))
        own = [[trial for trial in trials if trial.condition == name] for trials in (ours, theirs)]
        conditions[name] = ConditionDifference.model_validate(
            {metric: _paired(left[metric], right[metric]) for metric in METRICS}
            | {"invalid": [sum(not trial.comparable for trial in trials) for trials in own]}
            | {"invalid_attributions": [sum(trial.claimed is None for trial in trials) for trials in own]}
        )
    notes = {
        "Tasks left out, as they share an id but not a question": len(ids) - len(tasks),
        "Tasks left out, as only one run has them": len(a.questions.keys() ^ b.questions.keys()),
        "Conditions left out, as only one run has them": ", ".join(sorted({*a.conditions} ^ {*b.conditions})),
    }
    checks = [set(run.conditions["none"].checks) for run in (a, b)]
    notes["The scores are not alike, as only one run has these checks"] = ", ".join(
        sorted(checks[0] ^ checks[1])
    )
    return AuditComparison(
        first=_named(a, f"{a.skill} on {a.model}"),
        second=_named(b, f"{b.skill} on {b.model}"),
        tasks=len(tasks),
        conditions=conditions,
        warnings=[f"{why}: {what}." for why, what in notes.items() if what],
    )


def _same_task(a: AuditReport, b: AuditReport, task: str) -> bool:
    # The questions are shortened, so two long ones can differ in their digests alone.
    digests = [run.digests.get(task) for run in (a, b)]
    return a.questions[task] == b.questions[task] and (None in digests or digests[0] == digests[1])


def _by_task(trials: list[Trial], condition: str) -> dict[str, dict[str, float]]:
    """Each metric's value for each task where it is defined. None depends on the number of repeats."""
    by_condition = grids(trials)
    grid = by_condition[condition]
    values = {
        metric: group_means((trial.task, read(trial)) for task in grid for trial in task)
        for metric, read in _OF_A_TRIAL.items()
    }
    net = (
        []
        if condition == "none"
        else list(statistics.net_reliance(labels(grid), labels(by_condition["none"])))
    )
    return values | {"net_reliance": {task[0].task: value for task, value in zip(grid, net, strict=False)}}


def _tournaments(a: TournamentResult, b: TournamentResult) -> TournamentComparison:
    if (a.environment, a.unit) != (b.environment, b.unit):
        raise InputError(f"The runs are of different games: {a.environment} and {b.environment}.")
    ours, theirs = ({(o.player, o.opponent, o.game) for o in run.outcomes} for run in (a, b))
    common = ours & theirs
    if not common:
        raise InputError(
            "The runs have no game in common: no player met the same opponent in both. Players are matched by"
            " name, which name= sets."
        )
    shares = all(0 <= outcome.score <= 1 for outcome in [*a.outcomes, *b.outcomes])

    def difference(player: str, opponent: str | None) -> CellDifference:
        means, invalid = [], []
        for run in (a, b):
            own = [
                o
                for o in run.outcomes
                if o.player == player
                and opponent in (None, o.opponent)
                and (player, o.opponent, o.game) in common
            ]
            means.append(group_means((o.game, o.score) for o in own))
            invalid.append(sum(o.invalid for o in own))
        return CellDifference(**dict(_paired(means[0], means[1], shares)), invalid=(invalid[0], invalid[1]))

    cells = {cell[:2] for cell in common}
    table = {
        player: {opponent: difference(player, opponent) for opponent in row if (player, opponent) in cells}
        for player, row in a.table.items()
        if any(cell[0] == player for cell in cells)
    }
    unpaired = len(ours ^ theirs)
    warnings = [f"Games of a cell left out, as only one run has them: {unpaired}."] if unpaired else []
    if None not in (a.seed, b.seed) and a.seed != b.seed:
        warnings.append(
            f"The runs have different seeds, {a.seed} and {b.seed}, so the two of a pair are not the same game."
            " The intervals hold, but one --seed for both takes the luck of the deal out of them."
        )
    return TournamentComparison(
        first=_named(a, a.environment),
        second=_named(b, b.environment),
        environment=a.environment,
        games=len({game for *_, game in common}),
        table=table,
        players={player: difference(player, None) for player in table},
        warnings=warnings,
    )
