"""The differences between two runs, in words and in tables."""

from typing import Literal

from secondguess.core.results import Cell, Estimate, Result, Table
from secondguess.core.values import Frozen

METRICS = ("accuracy", "utility", "net_reliance", "claimed")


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
