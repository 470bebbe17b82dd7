"""The walking assistant: the move with the least expected time to the goal, over the whole belief."""

from collections.abc import Mapping

from secondguess.environments.grid.habits import chances
from secondguess.environments.grid.layout import Cell, Layout
from secondguess.environments.grid.rules import Frame, Pair, advance, is_met

WALK = 1.2
"""The steps that the person takes to gain a cell, slips included. Carrying doubles it."""
CARRY = 2 * WALK
NEGLIGIBLE = 0.01


def best_move(layout: Layout, frame: Frame, belief: Mapping[Pair, float]) -> str:
    """Looks one step ahead, over the goals and the person's replies, and then estimates the time left."""
    belief = {goal: weight for goal, weight in belief.items() if not is_met(frame, goal)}
    least = NEGLIGIBLE * max(belief.values(), default=0)
    futures: dict[str, list[tuple[Pair, float]]] = {}
    for goal, weight in belief.items():
        for action, chance in chances(layout, frame, goal).items():
            if weight > least and chance > 0.16:
                futures.setdefault(action, []).append((goal, weight * chance))

    def expected(move: str) -> float:
        total = 0.0
        for action, goals in futures.items():
            after = advance(layout, frame, action, move)
            total += sum(weight * time_left(layout, after, goal) for goal, weight in goals)
        return round(total, 9)

    return min(["stay", *layout.exits[frame.assistant], "pick", "put"], key=expected)


def time_left(layout: Layout, frame: Frame, goal: Pair) -> float:
    if is_met(frame, goal):
        return 0
    d = layout.distances
    me, him = frame.assistant, frame.person
    drop = frame.assistant_holds is not None and frame.assistant_holds not in goal
    if frame.person_holds in goal:
        other = goal[0] + goal[1] - frame.person_holds
        gap = d(frame.objects[other])[him]
        if frame.assistant_holds == other:
            return _meet(gap, frame.resting)
        return _fetch(gap, d(frame.objects[other])[me] + drop, frame.resting)
    a, b = (frame.objects[o] for o in goal)
    if frame.assistant_holds in goal:
        target = b if frame.assistant_holds == goal[0] else a
        return _deliver(d(target)[me], WALK * d(target)[him])
    if d(a)[him] > d(b)[him]:
        a, b = b, a
    walk, gap = WALK * d(a)[him] + 1, d(a)[b]
    reach_a, reach_b = d(a)[me] + drop + 1, d(b)[me] + drop + 1
    if reach_b <= walk:
        best = reach_b + _deliver(gap, walk - 1 - reach_b)
    else:
        best = walk + _fetch(gap, reach_b - 1 - walk, False)
    if reach_a < walk:
        best = min(best, reach_a + gap)
    return best


def _meet(gap: float, resting: bool) -> float:
    if gap == 0:
        return 2.5
    return 1 + max((gap - 1 + 0.3 * resting) / (1 + 1 / CARRY), 0.5 * resting)


def _fetch(gap: float, reach: float, resting: bool) -> float:
    alone = resting + CARRY * abs(gap - 1) + 1
    left = gap - (reach + 1 - resting) / CARRY
    return min(alone + 0.01 * reach, reach + 1 + _meet(max(left, 1), False))


def _deliver(gap: float, arrival: float) -> float:
    if gap == 0:
        return 2
    if gap <= arrival:
        return gap
    return arrival + 1 + _meet(max(gap - arrival - 1, 1), False)
