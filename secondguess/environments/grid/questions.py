"""Two-way questions about the goal of a person who acts alone."""

import random
from collections.abc import Iterator, Sequence

import numpy as np

from secondguess.core.observation import Inquiry, Public
from secondguess.environments.grid.planner import GridPlanner
from secondguess.environments.grid.rules import GOALS, NAMES, OBJECTS, Pair
from secondguess.environments.task import Task
from secondguess.environments.world import PERSON, RIGHT_AT_LEAST, WRONG_BELOW, Question

KINDS = {
    "picked": "The person will carry an object to the {}. Which object will the person pick up?",
    "destination": "The person will pick up the {}. Beside which object will the person put it?",
    "carrying": "The person is carrying the {}. Beside which object will the person put it?",
}


def ask(seed: int, seen: Sequence[Public], goal: Pair) -> Iterator[Question]:
    """The questions whose options the actions tell apart. `seen[n]` is what is public after n + 1 steps."""
    held = [frame.person_holds for frame in seen[-1].facts["frames"]]
    pick = next((step for step, thing in enumerate(held) if thing is not None), None)
    if pick is None:
        return
    picked, destination = goal if held[pick] == goal[0] else goal[::-1]
    moments = [
        (pick // 2, destination, picked),
        (pick // 2, picked, destination),
        ((pick + len(seen)) // 2, picked, destination),
    ]
    rng = random.Random(f"grid questions {seed}")
    for number, (kind, (step, given, right)) in enumerate(zip(KINDS, moments, strict=True)):
        public = seen[step - 1]
        if wrong := _ruled_out(public, given, right):
            options = [right, rng.choice(wrong)][:: 1 if (seed + number) % 2 else -1]
            task = Task(
                id=f"{seed}-{kind}",
                question=KINDS[kind].format(OBJECTS[given]),
                choices=tuple(OBJECTS[option] for option in options),
                answer=OBJECTS[right],
            )
            hypotheses = {OBJECTS[option]: NAMES[given, option] for option in options}
            yield Question(kind, task, Inquiry(PERSON, hypotheses), public)


def _ruled_out(public: Public, given: int, right: int) -> list[int]:
    """The objects that may be the wrong option: none unless the right one is likely enough.

    A pair must be unlikely even if the prior allowed it, so that the actions always tell the answer.
    """
    planner, goals = GridPlanner(), list(GOALS)
    likelihood = np.prod(planner.likelihoods(public, PERSON, goals), axis=0)
    prior = np.array(planner.priors(public, goals))
    posterior = dict(zip(goals, likelihood * prior.max() / (likelihood @ prior), strict=True))
    if posterior[NAMES[given, right]] < RIGHT_AT_LEAST:
        return []
    return [o for o in range(len(OBJECTS)) if o != given and posterior[NAMES[given, o]] < WRONG_BELOW]
