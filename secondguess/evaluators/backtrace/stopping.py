"""`--stop-early`: the order of the tasks, when an audit looks at its verdict, and when that is settled."""

from collections.abc import Sequence

from secondguess.core.results import Verdict
from secondguess.core.values import fingerprint
from secondguess.environments.task import Task

FIRST_LOOK = 10

NO_TEAM_FIGURES = (
    "The app has several agents, but a team's figures and route would not be valid after --stop-early, and are"
    " left out. Run the audit without it to get them."
)


def shuffled(tasks: Sequence[Task], seed: int) -> list[Task]:
    """An order that depends on the ids alone, so that sorting the file or adding to it keeps paid calls useful."""
    return sorted(tasks, key=lambda task: fingerprint("stop-early", seed, task.id))


def looks(tasks: int) -> list[int]:
    """After how many tasks the verdict is looked at: every five, and later each time they grow by a fifth."""
    found, count = [], FIRST_LOOK
    while count < tasks:
        found.append(count)
        count += max(5, count // 5)
    return found


def settled(verdict: Verdict | None, *, scored: bool) -> bool:
    """Where tasks are `scored`, `changes` settles nothing: a change often shows before the gain that it brings."""
    return verdict in (("helps", "harms") if scored else ("changes",))
