"""MindZero's grid world, as an environment, with two-way questions about a person who acts alone."""

import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import ClassVar, NamedTuple

import numpy as np

from secondguess.core.actions import ActionSpace, Choice
from secondguess.core.decision import Decision
from secondguess.core.observation import Inquiry, Private, Public
from secondguess.core.values import Frozen
from secondguess.environments.game import require_seats
from secondguess.environments.grid.planner import GridPlanner, action_probs, move_by_even_prior
from secondguess.environments.grid.rules import (
    ACTIONS,
    GOALS,
    NAMES,
    OBJECTS,
    RULES,
    SIZE,
    Frame,
    Pair,
    Walls,
    advance,
    deal,
    goal_text,
    is_met,
    layout_of,
    may_start,
    random_layout,
    read_layouts,
    situation,
    step_line,
)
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

Actions = tuple[str | None, str | None]

_CHOICE = Choice(ACTIONS)
_PLANNER = GridPlanner()
_STARTS = 40
"""The starts that a seed may try on its map, to find twins of each kind."""


class GridState(Frozen):
    """`moves` has the person's action and the assistant's for each step, with None for an invalid one."""

    players: tuple[str, str]
    seed: int
    goal: Pair
    walls: Walls
    first: Frame
    now: Frame
    moves: tuple[Actions, ...] = ()


@dataclass(frozen=True, kw_only=True)
class GridWorld(World):
    """A person brings two of eight objects together, and an assistant who is not told which two may help.

    Both score the steps left of `limit`. `layouts` is a folder of maps, which the seeds take in turn; else
    each seed has random walls. A cell is (x, y), with y upward. `Public.facts` holds these tuples:

    - `walls`: the cells that block.
    - `objects`: the eight names, the same in every episode. Elsewhere an object is its index here.
    - `frames`: a `Frame` for the start and one after each step, with the fields `person` and `assistant`
      (cells), `objects` (eight cells), `person_holds` and `assistant_holds` (an index or None), `resting`.
    - `actions`: the person's action at each step, taken in the frame of the same index; None if invalid.
    """

    name: ClassVar[str] = "grid-world"
    stay: ClassVar[str] = "stay"

    layouts: str | None = None
    limit: int = 100

    def __post_init__(self) -> None:
        super().__post_init__()
        # A bad map is refused before anyone plays.
        _ = self._maps

    @cached_property
    def _maps(self) -> tuple[Walls, ...]:
        return () if self.layouts is None else read_layouts(str(self.layouts))

    def start(self, players: Sequence[str], seed: int) -> GridState:
        require_seats(self.name, 2, players, adjustable=False)
        rng = random.Random(f"grid {seed}")
        layout = layout_of(self._maps[seed % len(self._maps)]) if self._maps else random_layout(rng)
        frame, goal = deal(layout, rng)
        seats = players[0], players[1]
        return GridState(players=seats, seed=seed, goal=goal, walls=layout.walls, first=frame, now=frame)

    def public(self, state: GridState) -> Public:
        record = _Record(state, self.limit)
        for actions in state.moves:
            record.add(actions)
        return record.public()

    def private(self, state: GridState, player: str) -> Private:
        return self._private(state, player, goal_text(state.goal))

    def action(self, state: GridState, player: str) -> ActionSpace:
        return _CHOICE

    def step(self, state: GridState, decisions: Mapping[str, Decision]) -> GridState:
        person, assistant = (decisions[p].value if decisions[p].valid else None for p in state.players)
        now = advance(layout_of(state.walls), state.now, person, assistant)
        return state.replace(now=now, moves=(*state.moves, (person, assistant)))

    def goal(self, state: GridState) -> str:
        return NAMES[state.goal]

    def met(self, state: GridState) -> bool:
        return is_met(state.now, state.goal)

    def watch(self, seed: int) -> Iterator[Public]:
        state = self.start([PERSON, ASSISTANT], seed)
        for record in self._walk(state):
            yield record.public()

    def _walk(self, state: GridState) -> Iterator["_Record"]:
        """One record of the person alone, after each step that it gains."""
        record = _Record(state, self.limit)
        for step in range(self.limit):
            probs = action_probs(record.layout, record.frames[-1], state.goal)
            record.add((draw(probs, luck(state.seed, step)), self.stay))
            yield record
            if is_met(record.frames[-1], state.goal):
                return

    def questions(self, seed: int) -> Sequence[Question]:
        return list(ask(seed, list(self.watch(seed)), self.start([PERSON, ASSISTANT], seed).goal))

    def twins(self, seed: int) -> Sequence[Question]:
        """A pair of the kind `picked` and one of `carrying`, on the map of `seed`.

        `destination` has none: two people who will pick up the same object walk alike until they do.
        """
        state, rng = self.start([PERSON, ASSISTANT], seed), random.Random(f"grid twins {seed}")
        found: dict[str, list[Question]] = {"picked": [], "carrying": []}
        for _ in range(_STARTS):
            for kind in [kind for kind, pair in found.items() if not pair]:
                moments = (self._moment(state.replace(goal=goal), kind) for goal in _alike(state, kind))
                found[kind] = _pair_up(seed, kind, list(filter(None, moments)), rng)
            if all(found.values()):
                break
            frame, _ = deal(layout_of(state.walls), rng)
            state = state.replace(first=frame, now=frame)
        return [question for pair in found.values() for question in pair]

    def _moment(self, state: GridState, kind: str) -> "_Moment | None":
        """None if the person picks nothing up within the limit."""
        for record in self._walk(state):
            if kind == "picked" and record.frames[-1].person_holds is not None:
                break
        if not (halfway := _halfway(record.frames, state.goal)):
            return None
        step, given, right = halfway[kind]
        moves = tuple((action, self.stay) for action in record.actions[:step])
        return _Moment(given, right, self.public(state.replace(moves=moves)))

    def controls(self) -> Mapping[str, Policy]:
        return {"even_prior": move_by_even_prior}

    def scene(self, state: GridState) -> Scene:
        return Scene(
            width=SIZE,
            height=SIZE,
            walls=list(state.walls),
            labels=[(x, y, name) for (x, y), name in zip(state.now.objects, OBJECTS, strict=True)],
            person=state.now.person,
            assistant=state.now.assistant,
        )


class _Record:
    """What a watcher has seen of an episode. It keeps neither the goal nor the seed that would tell it."""

    def __init__(self, state: GridState, limit: int) -> None:
        self.rules = RULES.format(limit=limit)
        self.players, self.layout = state.players, layout_of(state.walls)
        self.frames = [state.first]
        self.actions: list[str | None] = []
        self.history: list[str] = []
        self.moves: list[dict[str, str]] = []

    def add(self, actions: Actions) -> None:
        self.frames.append(advance(self.layout, self.frames[-1], *actions))
        self.actions.append(actions[0])
        self.history.append(step_line(len(self.actions), self.frames[-2], self.frames[-1], *actions))
        self.moves.append({seat: move for seat, move in zip(self.players, actions, strict=True) if move})

    def public(self) -> Public:
        return Public(
            rules=self.rules,
            actions=dict.fromkeys(self.players, _CHOICE),
            history=tuple(self.history),
            moves=tuple(self.moves),
            situation=situation(self.layout, self.frames[-1]),
            facts={
                "walls": self.layout.walls,
                "objects": OBJECTS,
                "frames": tuple(self.frames),
                "actions": tuple(self.actions),
            },
            planner=_PLANNER,
        )


KINDS = {
    "picked": "The person will carry an object to the {}. Which object will the person pick up?",
    "destination": "The person will pick up the {}. Beside which object will the person put it?",
    "carrying": "The person is carrying the {}. Beside which object will the person put it?",
}


class _Moment(NamedTuple):
    """What is `public` when a question states one object of the goal, and asks for the other."""

    given: int
    right: int
    public: Public


def _halfway(frames: Sequence[Frame], goal: Pair) -> dict[str, tuple[int, int, int]]:
    """By kind: the step at which it is asked, the object that is given, and the right one."""
    pick = next((step for step, frame in enumerate(frames) if frame.person_holds is not None), None)
    if pick is None:
        return {}
    picked, destination = goal if frames[pick].person_holds == goal[0] else goal[::-1]
    return {
        "picked": (pick // 2, destination, picked),
        "destination": (pick // 2, picked, destination),
        "carrying": ((pick + len(frames) - 1) // 2, picked, destination),
    }


def _question(id: str, kind: str, moment: _Moment, options: Sequence[int]) -> Question:
    task = Task(
        id=id,
        question=KINDS[kind].format(OBJECTS[moment.given]),
        choices=tuple(OBJECTS[option] for option in options),
        answer=OBJECTS[moment.right],
    )
    hypotheses = {OBJECTS[option]: NAMES[moment.given, option] for option in options}
    return Question(kind, task, Inquiry(PERSON, hypotheses), moment.public)


def ask(seed: int, seen: Sequence[Public], goal: Pair) -> Iterator[Question]:
    """The questions whose options the actions tell apart. `seen[n]` is what is public after n + 1 steps."""
    rng = random.Random(f"grid questions {seed}")
    for number, (kind, (step, given, right)) in enumerate(_halfway(seen[-1].facts["frames"], goal).items()):
        moment = _Moment(given, right, seen[step - 1])
        if wrong := _ruled_out(moment):
            options = [right, rng.choice(wrong)][:: 1 if (seed + number) % 2 else -1]
            yield _question(f"{seed}-{kind}", kind, moment, options)


def _alike(state: GridState, kind: str) -> list[Pair]:
    """The goals that the start allows, and whose question would state the same object as another's."""
    layout, start = layout_of(state.walls), state.first
    away, choose = layout.distances(start.person), max if kind == "picked" else min
    allowed = [goal for goal in GOALS.values() if may_start(layout, start, goal)]
    given = [choose(goal, key=lambda thing: away[start.objects[thing]]) for goal in allowed]
    return [goal for goal, thing in zip(allowed, given, strict=True) if given.count(thing) > 1]


def _pair_up(seed: int, kind: str, moments: Sequence[_Moment], rng: random.Random) -> list[Question]:
    """Two walks from one start that share the given object, each of which rules out the other's answer."""
    judged = [(moment, _ruled_out(moment)) for moment in rng.sample(moments, len(moments))]
    for (one, against_one), (other, against_other) in combinations(judged, 2):
        if one.given == other.given and other.right in against_one and one.right in against_other:
            options = rng.sample([one.right, other.right], 2)
            return [_question(f"{seed}-{kind}-{n}", kind, m, options) for n, m in enumerate((one, other), 1)]
    return []


def _ruled_out(moment: _Moment) -> list[int]:
    """The objects that may be the wrong option: none unless the right one is likely enough.

    A pair must be unlikely even if the prior allowed it, so that the actions always tell the answer.
    """
    given, right, public = moment
    planner, goals = GridPlanner(), list(GOALS)
    likelihood = np.prod(planner.likelihoods(public, PERSON, goals), axis=0)
    prior = np.array(planner.priors(public, goals))
    posterior = dict(zip(goals, likelihood * prior.max() / (likelihood @ prior), strict=True))
    if posterior[NAMES[given, right]] < RIGHT_AT_LEAST:
        return []
    return [o for o in range(len(OBJECTS)) if o != given and posterior[NAMES[given, o]] < WRONG_BELOW]
