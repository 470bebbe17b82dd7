"""How the person acts, for many goals at once. The simulated person and the planner both use it."""

from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from secondguess.environments.household import flat
from secondguess.environments.household.flat import COPIES, HABITS, KINDS, PLACES, View
from secondguess.environments.household.goals import Table

NOISE = 0.15
"""The chance that a move is drawn evenly from the legal ones."""

Array = NDArray[np.float64]

_HABITS = np.array([[HABITS[kind].get(place, 0) for kind in KINDS] for place in PLACES], dtype=float)


class Knowledge(NamedTuple):
    """By place and kind: how many objects are `seen`, and the log chance that a closed place `lacks` one."""

    closed: NDArray[np.bool_]
    seen: Array
    lacks: Array

    def missing(self, goals: Table) -> Array:
        """By goal and kind, how many more the target needs. Negative where it holds too many."""
        return goals.counts - goals.targets @ self.seen

    def finds(self, wanted: NDArray[np.bool_]) -> Array:
        """By goal and place, the chance that opening it shows a wanted object."""
        chance: Array = -np.expm1(wanted @ self.lacks.T)
        return chance


@lru_cache(maxsize=512)
def knowledge(view: View) -> Knowledge:
    """Each object not yet seen is in one of the closed containers, at the odds of `HABITS`."""
    closed = np.array([here is None for here in view.contents])
    seen = np.zeros_like(_HABITS)
    for index, here in enumerate(view.contents):
        for kind in here or ():
            seen[index, KINDS.index(kind)] += 1
    unseen = COPIES - seen.sum(0) - [view.holds.count(kind) for kind in KINDS]
    share = _shares((_HABITS * closed[:, None]).T).T
    return Knowledge(closed, seen, unseen * np.log(np.maximum(1 - share, 1e-12)))


@cache
def distances(rooms: tuple[str, ...], spot: str) -> Array:
    return np.array([flat.distance(rooms, spot, place) for place in PLACES], dtype=float)


def intentions(view: View, goals: Table) -> tuple[Array, Array]:
    """Where the person is heading, by goal and place, and what it would take there, by goal, place and kind.

    With empty hands it picks the place with the fewest steps per chance of a useful object. What it holds
    goes to the target if that needs it, and else to the nearest other place that is open.
    """
    known, away = knowledge(view), distances(view.rooms, view.at[0])
    missing = known.missing(goals)
    if held := view.holds[0]:
        useful = np.zeros((len(missing), *known.seen.shape), dtype=bool)
        needed = missing[:, KINDS.index(held), None] > 0
        worth = np.where(needed, goals.targets, ~goals.targets & ~known.closed) / (away + 1)
    else:
        useful = np.where(goals.targets[..., None], missing[:, None] < 0, missing[:, None] > 0)
        useful &= known.seen > 0
        worth = np.where(known.closed, known.finds(missing > 0) / (away + 2), useful.any(2) / (away + 1))
    best = (worth > 0) & (worth >= worth.max(1, keepdims=True) - 1e-9)
    return _shares(best), _shares(useful)


def action_probs(view: View, goals: Table) -> Array:
    """P(move | view, goal), by goal and by move in the order of `flat.legal`."""
    moves, spot = flat.legal(view, 0), view.at[0]
    heading, taking = intentions(view, goals)
    meant = np.zeros((len(heading), len(moves)))
    for index in np.flatnonzero(heading.any(0)):
        if move := errand(view, 0, PLACES[index]):
            meant[:, moves.index(move)] += heading[:, index]
            continue
        for kind in set(view.inside(spot) or ()):
            share = taking[:, index, KINDS.index(kind)]
            meant[:, moves.index(flat.TAKE + kind)] += heading[:, index] * share
    meant[~heading.any(1), moves.index(flat.WAIT)] = 1
    return (1 - NOISE) * meant + NOISE / len(moves)


def errand(view: View, seat: int, place: str) -> str | None:
    """The next move of a visit: walk there, open it, put down what is held. None when it is time to take."""
    if view.at[seat] != place:
        return flat.toward(view.rooms, view.at[seat], place)
    if view.inside(place) is None:
        return flat.OPEN
    return flat.PUT if view.holds[seat] else None


def _shares(weights: Array | NDArray[np.bool_]) -> Array:
    """Each row divided by its sum. A row of zeros stays so."""
    totals = weights.sum(-1, keepdims=True)
    shares: Array = weights / np.where(totals > 0, totals, 1)
    return shares
