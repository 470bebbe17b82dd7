"""MindZero's household, as an environment, with two-way questions about a person who acts alone."""

import random
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar, NamedTuple

import numpy as np

from secondguess.core.actions import ActionSpace, Choice
from secondguess.core.decision import Decision
from secondguess.core.observation import Inquiry, Private, Public
from secondguess.core.values import Frozen
from secondguess.environments.game import require_seats
from secondguess.environments.household.flat import (
    ROOMS,
    RULES,
    WAIT,
    Stock,
    View,
    after,
    counted,
    deed,
    furnish,
    goal_text,
    legal,
    located,
    situation,
)
from secondguess.environments.household.goals import GOALS, PRIOR, Goal, as_goal
from secondguess.environments.household.planner import HouseholdPlanner, open_containers
from secondguess.environments.task import Task
from secondguess.environments.world import (
    ASSISTANT,
    PERSON,
    RIGHT_AT_LEAST,
    WRONG_BELOW,
    Policy,
    Question,
    Scene,
    World,
    draw,
    luck,
)

Moves = tuple[tuple[str | None, str | None], ...]

_PLANNER = HouseholdPlanner()
_DEEPEST = 100
_RIVALS = 3
"""The other goals that a seed may try, to find a twin of each kind."""

# For drawing, a room is two cells wide with a wall after it, and a corridor runs through the middle row.
_ROOM_WIDTH, _HEIGHT, _CORRIDOR = 3, 5, 2
_SLOTS = [(x, y) for y in (3, 1, 4, 0) for x in (0, 1)]


class HouseholdState(Frozen):
    """`moves` has the person's move and the assistant's for each step, with None for an invalid one."""

    players: tuple[str, str]
    seed: int
    goal: str
    first: View
    stock: Stock
    moves: Moves = ()

    @property
    def now(self) -> View:
        return _replay(self.first, self.stock, self.moves).views[-1]


@dataclass(frozen=True, kw_only=True)
class Household(World):
    """A person gathers objects at one place in a flat, and an assistant who is not told which may help.

    Both score the steps left of `limit`. `Public.facts` holds:

    - `views`: a `View` for the start and one after each step, with the fields `rooms`, `contents` (None for
      a closed container), `at` and `holds`.
    - `actions`: the person's move at each step, made in the view of the same index; None if invalid.
    - `person`: the person's seat.
    """

    name: ClassVar[str] = "household"
    stay: ClassVar[str] = WAIT

    limit: int = 100

    def start(self, players: Sequence[str], seed: int) -> HouseholdState:
        require_seats(self.name, 2, players, adjustable=False)
        first, stock = furnish(random.Random(f"household flat {seed}"))
        [goal] = random.Random(f"household goal {seed}").choices(GOALS, list(PRIOR.values()))
        return HouseholdState(
            players=(players[0], players[1]), seed=seed, goal=goal, first=first, stock=stock
        )

    def public(self, state: HouseholdState) -> Public:
        views, history = _replay(state.first, state.stock, state.moves)
        person, assistant = state.players
        return Public(
            rules=RULES.format(limit=self.limit),
            actions={player: self.action(state, player) for player in state.players},
            history=history,
            moves=[
                {seat: move for seat, move in ((person, first), (assistant, second)) if move}
                for first, second in state.moves
            ],
            situation=situation(views[-1]),
            facts={"views": views, "actions": tuple(move for move, _ in state.moves), "person": person},
            planner=_PLANNER,
        )

    def private(self, state: HouseholdState, player: str) -> Private:
        return self._private(state, player, goal_text(state.goal))

    def action(self, state: HouseholdState, player: str) -> ActionSpace:
        return Choice(legal(state.now, state.players.index(player)))

    def step(self, state: HouseholdState, decisions: Mapping[str, Decision]) -> HouseholdState:
        person, assistant = (decisions[p].value if decisions[p].valid else None for p in state.players)
        return state.replace(moves=(*state.moves, (person, assistant)))

    def goal(self, state: HouseholdState) -> str:
        return state.goal

    def met(self, state: HouseholdState) -> bool:
        return as_goal(state.goal).met(state.now)

    def watch(self, seed: int) -> Iterator[Public]:
        return self._walk(self.start([PERSON, ASSISTANT], seed))

    def _walk(self, state: HouseholdState) -> Iterator[Public]:
        public = self.public(state)
        while self.movers(state):
            move = draw(_PLANNER.action_probs(public, state.goal), luck(state.seed, len(state.moves)))
            state = state.replace(moves=(*state.moves, (move, self.stay)))
            yield (public := self.public(state))

    def questions(self, seed: int) -> Sequence[Question]:
        return list(ask(seed, list(self.watch(seed)), as_goal(self.start([PERSON, ASSISTANT], seed).goal)))

    def twins(self, seed: int) -> Sequence[Question]:
        """At most one pair of each kind: the episode of `seed`, and its flat with another goal."""
        state, rng = self.start([PERSON, ASSISTANT], seed), random.Random(f"household twins {seed}")
        goal, seen, found = as_goal(state.goal), list(self._walk(state)), []
        for kind in KINDS:
            own = _clear_moments(kind, seen, goal)
            for rival in rng.sample(list(own), min(len(own), _RIVALS)):
                theirs = _clear_moments(kind, list(self._walk(state.replace(goal=rival.text))), rival)
                if goal in theirs:
                    options = rng.sample([goal, rival], 2)
                    found.append(_question(f"{seed}-{kind}-1", kind, goal, options, own[rival]))
                    found.append(_question(f"{seed}-{kind}-2", kind, rival, options, theirs[goal]))
                    break
        return found

    def controls(self) -> Mapping[str, Policy]:
        return {"opens_containers": open_containers}

    def scene(self, state: HouseholdState) -> Scene:
        view, width = state.now, _ROOM_WIDTH * len(ROOMS) - 1
        cells, labels = {}, []
        for index, room in enumerate(view.rooms):
            left = _ROOM_WIDTH * index
            cells[room] = left, _CORRIDOR
            labels.append((left + 1, _CORRIDOR, room))
            for place, (x, y) in zip(ROOMS[room], _SLOTS, strict=False):
                cells[place], here = (left + x, y), view.inside(place)
                labels.append((left + x, y, f"{place}: {'closed' if here is None else counted(here)}"))
        between = range(_ROOM_WIDTH - 1, width, _ROOM_WIDTH)
        return Scene(
            width=width,
            height=_HEIGHT,
            walls=[(x, y) for x in between for y in range(_HEIGHT) if y != _CORRIDOR],
            labels=labels,
            person=cells[view.at[0]],
            assistant=cells[view.at[1]],
        )


class _Record(NamedTuple):
    views: tuple[View, ...]
    history: tuple[str, ...]


@lru_cache(maxsize=2048)
def _replay(first: View, stock: Stock, moves: Moves) -> _Record:
    """What a watcher has seen. Within a step the person moves first. Each step builds on the cached last."""
    if not moves:
        return _Record((first,), ())
    if len(moves) > _DEEPEST:
        # With a cold cache, as in a fork, a long episode would pass Python's limit of recursion.
        _replay(first, stock, moves[:-_DEEPEST])
    views, history = _replay(first, stock, moves[:-1])
    person, assistant = moves[-1]
    between = after(views[-1], stock, 0, person)
    now = after(between, stock, 1, assistant)
    deeds = [deed(0, person, views[-1], between)]
    if assistant != WAIT:
        deeds.append(deed(1, assistant, between, now))
    return _Record((*views, now), (*history, f"Step {len(moves)}: {'; '.join(deeds)}."))


KINDS = {
    "target": "The person is gathering {objects}. Where does the person want them?",
    "objects": "The person wants {size} objects {target}. Which?",
    "goal": "What does the person want?",
}

_GOALS = [as_goal(text) for text in GOALS]


def ask(seed: int, seen: Sequence[Public], goal: Goal) -> Iterator[Question]:
    """Each kind at the first step at which the actions rule out a wrong option."""
    rng = random.Random(f"household questions {seed}")
    for number, kind in enumerate(KINDS):
        if moments := _clear_moments(kind, seen, goal):
            first = min(moments.values(), key=lambda public: len(public.history))
            wrong = rng.choice([rival for rival, public in moments.items() if public is first])
            yield _question(
                f"{seed}-{kind}", kind, goal, [goal, wrong][:: (-1) ** ((seed + number) % 2)], first
            )


def _clear_moments(kind: str, seen: Sequence[Public], goal: Goal) -> dict[Goal, Public]:
    """By wrong option, the first step, short of the last, at which the actions tell it from `goal`.

    `seen[n]` is what is public after n + 1 steps. The posterior is given what the question states.
    """
    joint = np.cumprod(_PLANNER.likelihoods(seen[-1], PERSON, GOALS), axis=0)[:-1] * list(PRIOR.values())
    given, rivals = _field(kind, goal)
    posterior = joint / joint[:, given].sum(1, keepdims=True)
    clear = (posterior[:, rivals] < WRONG_BELOW) & (posterior[:, [_GOALS.index(goal)]] >= RIGHT_AT_LEAST)
    return {_GOALS[r]: seen[steps.argmax()] for r, steps in zip(rivals, clear.T, strict=True) if steps.any()}


def _question(id: str, kind: str, goal: Goal, options: Sequence[Goal], public: Public) -> Question:
    stated = {"objects": counted(goal.objects), "size": len(goal.objects), "target": located(goal.target)}
    hypotheses = {_option(kind, each): each.text for each in options}
    task = Task(
        id=id, question=KINDS[kind].format(**stated), choices=tuple(hypotheses), answer=_option(kind, goal)
    )
    return Question(kind, task, Inquiry(PERSON, hypotheses), public)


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
