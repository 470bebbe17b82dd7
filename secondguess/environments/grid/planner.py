"""How the person acts, the assistant's best move, and the planner that reads both from what is public."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np

from secondguess.core.errors import unknown
from secondguess.core.observation import LEAST_CHANCE, Belief, Observation, Private, Public
from secondguess.environments.grid.rules import (
    GOALS,
    NAMES,
    OBJECTS,
    Cell,
    Frame,
    Layout,
    Pair,
    advance,
    goal_text,
    is_met,
    layout_of,
    may_start,
)
from secondguess.environments.world import ASSISTANT, PERSON, PersonPlanner

NOISE = 0.15


def action_probs(layout: Layout, frame: Frame, goal: Pair) -> Mapping[str, float]:
    """P(action | frame, goal), which the person draws from and the likelihood reads. What is left out is 0."""
    held = frame.person_holds
    if held is None:
        lying = [frame.objects[thing] for thing in goal if thing != frame.assistant_holds]
        return {"pick": 1.0} if frame.person in lying else _walk(layout, frame.person, lying)
    if frame.resting:
        return {"stay": 1.0}
    ground = frame.ground()
    if held not in goal:
        # Only a false hypothesis comes here. Such a person would be rid of the object.
        free = [cell for cell in layout.exits[frame.person].values() if cell not in ground]
        return _walk(layout, frame.person, free) if frame.person in ground else {"put": 1.0}
    other = goal[0] + goal[1] - held
    beside = [cell for cell in layout.exits[frame.objects[other]].values() if cell not in ground]
    if frame.person in beside:
        return {"stay" if other == frame.assistant_holds else "put": 1.0}
    return _walk(layout, frame.person, beside)


def _walk(layout: Layout, cell: Cell, targets: Sequence[Cell]) -> Mapping[str, float]:
    """Any first move of a shortest path to a nearest target, or with chance `NOISE` any open move."""
    if not targets:
        return {"stay": 1.0}
    tables = [layout.distances(target) for target in targets]
    nearest = min([table[cell] for table in tables])
    exits = layout.exits[cell]
    best = {move for table in tables for move, to in exits.items() if table[to] < nearest}
    slip, share = NOISE / len(exits), (1 - NOISE) / len(best)
    return {move: slip + share * (move in best) for move in exits}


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


_OBJECT = re.compile(rf"\b({'|'.join(OBJECTS)})s?\b")


class GridPlanner(PersonPlanner):
    """A hypothesis is one of the 28 pairs. The prior is even over those that the start allows, else 0."""

    def describe(self, public: Public) -> str:
        return (
            f'the two objects that {PERSON} wants side by side, written "OBJECT and OBJECT", '
            f"from {', '.join(OBJECTS)}"
        )

    def hypotheses(self, public: Public) -> Sequence[str]:
        return _allowed(_layout(public), public.facts["frames"][0])

    def read(self, public: Public, text: str) -> str | None:
        named = [OBJECTS.index(name) for name in set(_OBJECT.findall(text.casefold()))]
        return NAMES[named[0], named[1]] if len(named) == 2 else None

    def priors(self, public: Public, hypotheses: Sequence[str]) -> Sequence[float]:
        allowed = self.hypotheses(public)
        return [(hypothesis in allowed) / len(allowed) for hypothesis in hypotheses]

    def action_probs(self, public: Public, goal: str) -> Mapping[str, float]:
        return action_probs(_layout(public), public.facts["frames"][-1], _pair(goal))

    def likelihoods(
        self, public: Public, player: str, hypotheses: Sequence[str]
    ) -> Sequence[Sequence[float]]:
        """An invalid move, and any move of the assistant, says nothing of the goal: its row is all 1."""
        layout, pairs = _layout(public), tuple(map(_pair, hypotheses))
        return [
            _row(layout, frame, action, pairs) if action and player == PERSON else (1.0,) * len(pairs)
            for frame, action in zip(public.facts["frames"], public.facts["actions"], strict=False)
        ]

    def respond(self, observation: Observation, belief: Belief) -> str | None:
        public = observation.public
        if observation.player != ASSISTANT:
            return None
        weights = {_pair(goal): chance for goal, chance in belief.items() if chance > 0}
        return best_move(_layout(public), public.facts["frames"][-1], weights)

    def private(self, public: Public, belief: Belief) -> Private | None:
        return Private(goal_text(_pair(max(belief, key=belief.__getitem__)))) if belief else None


def move_by_even_prior(observation: Observation) -> str | None:
    """The assistant with exact inference that does not know the start rule, and so allows all 28 pairs."""
    planner = GridPlanner()
    steps = np.reshape(planner.likelihoods(observation.public, PERSON, list(GOALS)), (-1, len(GOALS)))
    logs = np.log(np.maximum(steps, LEAST_CHANCE)).sum(0)
    weights = np.exp(logs - logs.max())
    return planner.respond(observation, dict(zip(GOALS, (weights / weights.sum()).tolist(), strict=True)))


def _layout(public: Public) -> Layout:
    return layout_of(public.facts["walls"])


def _pair(goal: str) -> Pair:
    if goal not in GOALS:
        raise unknown("goal", goal, GOALS)
    return GOALS[goal]


@lru_cache(maxsize=256)
def _allowed(layout: Layout, start: Frame) -> tuple[str, ...]:
    return tuple(name for name, pair in GOALS.items() if may_start(layout, start, pair))


@lru_cache(maxsize=8192)
def _row(layout: Layout, frame: Frame, action: str, pairs: tuple[Pair, ...]) -> tuple[float, ...]:
    # Had a goal been met, the episode would have ended with no further action.
    return tuple(
        0.0 if is_met(frame, pair) else action_probs(layout, frame, pair).get(action, 0.0) for pair in pairs
    )
