"""Two-way questions about the goal of a person who acts alone."""

import random
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from secondguess.core.observation import Inquiry, Public
from secondguess.environments.household.flat import counted, located
from secondguess.environments.household.goals import GOALS, PRIOR, Goal, as_goal
from secondguess.environments.household.planner import HouseholdPlanner
from secondguess.environments.task import Task
from secondguess.environments.world import PERSON, RIGHT_AT_LEAST, WRONG_BELOW, Question

KINDS = {
    "target": "The person is gathering {objects}. Where does the person want them?",
    "objects": "The person wants {size} objects {target}. Which?",
    "goal": "What does the person want?",
}

_GOALS = [as_goal(text) for text in GOALS]


def ask(seed: int, seen: Sequence[Public], goal: Goal) -> Iterator[Question]:
    """Each kind at the first step, short of the last, at which the actions tell its options apart.

    `seen[n]` is what is public after n + 1 steps. The posterior is given what the question states.
    """
    rows = HouseholdPlanner().likelihoods(seen[-1], PERSON, GOALS)
    joint = np.cumprod(rows, axis=0)[:-1] * list(PRIOR.values())
    rng = random.Random(f"household questions {seed}")
    stated = {"objects": counted(goal.objects), "size": len(goal.objects), "target": located(goal.target)}
    for number, (kind, wording) in enumerate(KINDS.items()):
        given, rivals = _field(kind, goal)
        posterior = joint / joint[:, given].sum(1, keepdims=True)
        ruled_out = posterior[:, rivals] < WRONG_BELOW
        clear = np.flatnonzero((posterior[:, _GOALS.index(goal)] >= RIGHT_AT_LEAST) & ruled_out.any(1))
        if not clear.size:
            continue
        wrong = _GOALS[rng.choice([r for r, out in zip(rivals, ruled_out[clear[0]], strict=True) if out])]
        options = {_option(kind, each): each.text for each in [goal, wrong][:: (-1) ** ((seed + number) % 2)]}
        task = Task(
            id=f"{seed}-{kind}",
            question=wording.format(**stated),
            choices=tuple(options),
            answer=_option(kind, goal),
        )
        yield Question(kind, task, Inquiry(PERSON, options), seen[clear[0]])


def _field(kind: str, goal: Goal) -> tuple[list[int], list[int]]:
    """The goals that fit what the question states, and those among them that may be its wrong option."""
    alike = [
        i for i, g in enumerate(_GOALS) if (g.target, len(g.objects)) == (goal.target, len(goal.objects))
    ]
    if kind == "goal":
        swapped = [i for i in alike if (Counter(goal.objects) - Counter(_GOALS[i].objects)).total() == 1]
        return list(range(len(_GOALS))), swapped
    given = alike if kind == "objects" else [i for i, g in enumerate(_GOALS) if g.objects == goal.objects]
    return given, [i for i in given if _GOALS[i] != goal]


def _option(kind: str, goal: Goal) -> str:
    return {"target": located(goal.target), "objects": counted(goal.objects), "goal": goal.text}[kind]
