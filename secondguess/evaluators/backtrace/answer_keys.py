"""Signs that the answer keys are at fault, and not the agent."""

from collections import Counter
from collections.abc import Mapping, Sequence

from secondguess.core.errors import shorten
from secondguess.core.values import Frozen
from secondguess.environments.task import Task
from secondguess.evaluators.backtrace.trial import Trial

SHOWN = 5
MOST_WORDS = 5
MOST_CHARACTERS = 40
"""Past either, two right answers are seldom worded alike. Some scripts put no spaces between words."""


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
