"""The walking assistant: the move with the least expected time to the goal, over the whole belief."""

from collections.abc import Mapping

from secondguess.environments.grid.habits import NOISE, action_probs
from secondguess.environments.grid.layout import Layout
from secondguess.environments.grid.rules import Frame, Pair, advance, is_met

WALK = 1.2
"""The steps that the person takes to gain one cell, slips included."""
CARRY = 2 * WALK
NEGLIGIBLE = 0.01
"""A goal with less than this share of the likeliest goal's weight is left out."""
DETOUR = 1.5
"""What it costs to stand on one object while holding another, which cannot be put there."""
HEDGE = 0.01
"""The cost of each step between the assistant and an object that it would reach too late."""


def best_move(layout: Layout, frame: Frame, belief: Mapping[Pair, float]) -> str:
    """The move that minimises Σ belief(goal) · P(person's action | goal) · time_left(next frame, goal)."""
    belief = {goal: weight for goal, weight in belief.items() if not is_met(frame, goal)}
    least = NEGLIGIBLE * max(belief.values(), default=0)
    futures: dict[str, list[tuple[Pair, float]]] = {}
    for goal, weight in belief.items():
        if weight > least:
            for action, chance in action_probs(layout, frame, goal).items():
                if chance > NOISE:
                    futures.setdefault(action, []).append((goal, weight * chance))

    def expected(move: str) -> float:
        total = 0.0
        for action, goals in futures.items():
            after = advance(layout, frame, action, move)
            total += sum(weight * time_left(layout, after, goal) for goal, weight in goals)
        return round(total, 9)

    idle = advance(layout, frame, None, None)
    moves = ["put", "pick", *layout.exits[frame.assistant]]
    moves = [move for move in moves if advance(layout, frame, None, move) != idle]
    if "put" in moves and any(_shut_in(layout, advance(layout, frame, None, "put"), goal) for goal in belief):
        moves.remove("put")
    # A person who waits for the object in our hands would wait for ever if we stayed too.
    awaited = list(futures) == ["stay"] and not frame.resting and frame.assistant_holds is not None
    return min(moves if awaited else ["stay", *moves], key=expected)


def _shut_in(layout: Layout, frame: Frame, goal: Pair) -> bool:
    """Whether an unmet goal has an object with no free cell beside it."""
    ground = frame.ground()
    beside = (layout.exits[frame.objects[thing]].values() for thing in goal)
    return not is_met(frame, goal) and any(all(cell in ground for cell in cells) for cells in beside)


def time_left(layout: Layout, frame: Frame, goal: Pair) -> float:
    """An estimate of the steps to `goal`, were the assistant to know it from now on."""
    if is_met(frame, goal):
        return 0
    person, assistant = layout.distances(frame.person), layout.distances(frame.assistant)
    holds = frame.assistant_holds
    detour = DETOUR * (holds is not None and frame.assistant in frame.ground())
    unload = 0 if holds is None else 1 + detour

    if frame.person_holds is not None and frame.person_holds in goal:
        other = sum(goal) - frame.person_holds
        cell = frame.objects[other]
        if holds == other:
            return _meet(person[cell]) + detour * (person[cell] <= 2)
        return _fetch(person[cell], assistant[cell] + unload, frame.resting)

    if holds is not None and holds in goal:
        cell = frame.objects[sum(goal) - holds]
        return _deliver(assistant[cell], WALK * person[cell]) + detour * (assistant[cell] <= 1)

    near, far = sorted((frame.objects[thing] for thing in goal), key=person.__getitem__)
    gap, picked = layout.distances(near)[far], WALK * person[near] + 1
    lift_near, lift_far = unload + assistant[near] + 1, unload + assistant[far] + 1
    if lift_far <= picked:
        best = lift_far + _deliver(gap, picked - 1 - lift_far)
    else:
        best = picked + _fetch(gap, lift_far - 1 - picked, resting=False)
    if lift_near >= picked:
        return best
    # To lift the near object first sends the person on to the far one, with no load and so no rests.
    onward = person[far] + (gap - person[far]) * lift_near / picked
    return min(best, lift_near + _deliver(gap, WALK * onward))


def _meet(gap: float) -> float:
    """Each carries one object, `gap` cells apart: they close in, and then put down in turn."""
    return 3 - gap if gap <= 1 else 2.3 + (gap - 1) / (1 + 1 / CARRY)


def _fetch(gap: float, reach: float, resting: bool) -> float:
    """The person carries one object toward the other, `gap` cells off, which we reach in `reach` steps."""
    unassisted = resting + CARRY * abs(gap - 1) + 1
    left = gap - (reach + 1 - resting) / CARRY
    return min(unassisted + HEDGE * reach, reach + 1 + _meet(max(left, 1)))


def _deliver(gap: float, arrival: float) -> float:
    """We carry one object toward the other, `gap` cells off, which the person reaches in `arrival` steps."""
    if gap == 0:
        return 2
    return gap if gap <= arrival else arrival + 1 + _meet(max(gap - arrival - 1, 1))
