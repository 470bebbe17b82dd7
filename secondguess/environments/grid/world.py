"""MindZero's grid world, as an environment."""

import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from secondguess.core.actions import ActionSpace, Choice
from secondguess.core.decision import Decision
from secondguess.core.observation import Private, Public
from secondguess.core.values import Frozen
from secondguess.environments.grid.habits import action_probs
from secondguess.environments.grid.layout import SIZE, Walls, layout_of, random_layout, read_layouts
from secondguess.environments.grid.planner import GridPlanner
from secondguess.environments.grid.questions import ask
from secondguess.environments.grid.rules import (
    ACTIONS,
    NAMES,
    OBJECTS,
    Frame,
    Pair,
    advance,
    deal,
    is_met,
)
from secondguess.environments.grid.wording import RULES, goal_text, situation, step_line
from secondguess.environments.limits import require_seats
from secondguess.environments.person import draw, luck, pursuing
from secondguess.environments.world import ASSISTANT, PERSON, Question, Scene, World

Actions = tuple[str | None, str | None]

_CHOICE = Choice(ACTIONS)
_PLANNER = GridPlanner()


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
        if player != state.players[0]:
            return Private()
        return pursuing(self.goal(state), goal_text(state.goal), state.seed, len(state.moves))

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
        record = _Record(state, self.limit)
        for step in range(self.limit):
            action = draw(action_probs(record.layout, record.frames[-1], state.goal), luck(seed, step))
            record.add((action, self.stay))
            yield record.public()
            if is_met(record.frames[-1], state.goal):
                return

    def questions(self, seed: int) -> Sequence[Question]:
        return list(ask(seed, list(self.watch(seed)), self.start([PERSON, ASSISTANT], seed).goal))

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
