"""Trigger tests: does a skill's description get it loaded when it should be, and only then?"""

from collections.abc import Mapping

from secondguess.core.results import Cell, Estimate, Table
from secondguess.core.values import Frozen
from secondguess.evaluators.backtrace.metrics import share
from secondguess.evaluators.backtrace.trial import Grid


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
