"""A posterior over each opponent's level, from how near each level's prediction came to its real move."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic_core import to_jsonable_python

from secondguess.core.actions import ActionSpace, Number
from secondguess.core.decision import Memory
from secondguess.core.errors import Unreadable
from secondguess.core.observation import Observation

SCALE = 0.05
"""A miss by this share of the action space makes a level e times less likely."""

DRIFT = 0.02
"""The chance in each turn that an opponent picks its level afresh. It keeps every level within reach."""


def posteriors(seen: Observation, memory: Memory, deepest: int) -> dict[str, list[float]]:
    """For each opponent, the probabilities of levels 1 to `deepest`, given its latest move."""
    since = seen.public.moves[memory.get("turn", 0) :]
    beliefs = {}
    for seat in seen.others:
        belief = memory.get("posterior", {}).get(seat, [])
        if len(belief) != deepest:
            belief = [1 / deepest] * deepest
        move = to_jsonable_python(next((turn[seat] for turn in since if seat in turn), None))
        predicted = [memory.get("levels", {}).get(str(level + 1), {}).get(seat) for level in range(deepest)]
        likelihoods = {
            index: math.exp(-_miss(seen.public.actions[seat], guess, move) / SCALE)
            for index, guess in enumerate(predicted)
            if guess is not None and move is not None
        }
        beliefs[seat] = _updated(belief, likelihoods) if likelihoods else belief
    return beliefs


def likeliest(belief: Sequence[float]) -> int:
    """The most probable level, and of equals the lowest."""
    return 1 + max(range(len(belief)), key=lambda index: round(belief[index], 12))


def _updated(belief: Sequence[float], likelihoods: Mapping[int, float]) -> list[float]:
    # A level whose prediction is unknown has met no evidence, and keeps its probability.
    evidence = sum(belief[i] * fit for i, fit in likelihoods.items()) / sum(belief[i] for i in likelihoods)
    bayes = [prior * likelihoods.get(i, evidence) / evidence for i, prior in enumerate(belief)]
    return [(1 - DRIFT) * chance + DRIFT / len(belief) for chance in bayes]


def _miss(space: ActionSpace, predicted: Any, actual: Any) -> float:
    try:
        return space.distance(space.read(predicted), space.read(actual))
    except Unreadable:
        # What was legal a turn ago may not be now, as when a budget has shrunk.
        if isinstance(space, Number) and all(isinstance(move, int | float) for move in (predicted, actual)):
            return space.distance(predicted, actual)
        return float(predicted != actual)
