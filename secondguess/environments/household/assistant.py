"""The assistant's policy. It weighs each errand over the whole belief, and walks as the person does."""

import numpy as np

from secondguess.environments.household.flat import KINDS, PLACES, TAKE, WAIT, View
from secondguess.environments.household.goals import ACTIVITIES, Table
from secondguess.environments.household.search import Array, distances, errand, intentions, knowledge

DELIVER = 0.3
"""The chance of being needed at which an object goes on the target. Below it, the object is left nearby."""

FETCH = 0.2
"""The chance of being needed below which an object is not worth carrying."""

CLEAR = 0.8
"""The chance of being one too many at which an object is taken off a target."""

_STORES = np.array([place not in ACTIVITIES for place in PLACES])


def assist(view: View, goals: Table, belief: Array) -> str:
    """The move with the best chance of a useful delivery per step."""
    missing = knowledge(view).missing(goals)
    # Play goes on, so a goal that would already be met is not the person's.
    belief = belief * missing.any(1)
    if not belief.sum() > 0:
        return WAIT
    on_target = goals.targets.T * (belief / belief.sum())
    surplus = on_target @ (missing < 0)
    if carried := view.holds[0]:
        missing[:, KINDS.index(carried)] -= 1
    if held := view.holds[1]:
        return _carry(view, (on_target @ (missing > 0))[:, KINDS.index(held)])
    # What the person is about to take is left to the person.
    heading, taking = intentions(view, goals)
    left = np.clip(missing - np.einsum("gp,gpk->gk", heading, taking), 0, 1)
    return _fetch(view, on_target @ left, surplus)


def _carry(view: View, needed: Array) -> str:
    """`needed` is the chance, by place, that the place is the target and lacks the object in hand."""
    target = int(needed.argmax())
    if needed[target] >= DELIVER:
        return errand(view, 1, PLACES[target]) or WAIT
    steps = distances(view.rooms, view.at[1])
    if needed.sum() >= FETCH:
        steps = steps + 2 * distances(view.rooms, PLACES[target])
    aside = np.where(_STORES & ~knowledge(view).closed, steps, np.inf)
    return errand(view, 1, PLACES[int(aside.argmin())]) or WAIT


def _fetch(view: View, needed: Array, surplus: Array) -> str:
    """`needed` and `surplus` are chances by target and kind."""
    known, away = knowledge(view), distances(view.rooms, view.at[1])
    wanted = needed.sum(0)
    onward = np.array([distances(view.rooms, PLACES[target]) for target in needed.argmax(0)]).T
    # An object beside its likely target stays there until it is sure enough to be delivered.
    worthwhile = (wanted >= FETCH) & ((onward > 1) | (needed.max(0) >= DELIVER)) & _STORES[:, None]
    worth = (known.seen > 0) * worthwhile * wanted / (away[:, None] + onward + 2)
    worth += (known.seen > 0) * (surplus >= CLEAR) * surplus / (away[:, None] + 3)
    hidden = -np.expm1(known.lacks) * wanted / (away[:, None] + onward + 3)
    by_place = np.where(known.closed, hidden.max(1), worth.max(1))
    best = int(by_place.argmax())
    if by_place[best] <= 0:
        return WAIT
    return errand(view, 1, PLACES[best]) or TAKE + KINDS[int(worth[best].argmax())]
