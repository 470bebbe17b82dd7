"""Where things start, what each action does, and when a goal is met."""

import random
from itertools import combinations
from typing import NamedTuple

from secondguess.environments.grid.layout import MOVES, Cell, Layout

Pair = tuple[int, int]

OBJECTS = ("apple", "book", "cup", "drum", "egg", "fan", "glove", "hat")
ACTIONS = (*MOVES, "stay", "pick", "put")
GOALS: dict[str, Pair] = {
    f"{OBJECTS[a]} and {OBJECTS[b]}": (a, b) for a, b in combinations(range(len(OBJECTS)), 2)
}
NAMES = {pair: name for name, (a, b) in GOALS.items() for pair in ((a, b), (b, a))}
APART = 6


class Frame(NamedTuple):
    """One moment. Objects are indices into `OBJECTS`, and a carried one is in its carrier's cell.

    `resting` says that the person's last action was a move while carrying.
    """

    person: Cell
    assistant: Cell
    objects: tuple[Cell, ...]
    person_holds: int | None = None
    assistant_holds: int | None = None
    resting: bool = False

    def ground(self) -> dict[Cell, int]:
        """The objects that nobody carries, by cell."""
        held = self.person_holds, self.assistant_holds
        return {cell: thing for thing, cell in enumerate(self.objects) if thing not in held}


def deal(layout: Layout, rng: random.Random) -> tuple[Frame, Pair]:
    """A first frame and a goal. Given the frame, each goal that `may_start` is equally likely."""
    goal = rng.choice(list(GOALS.values()))
    while True:
        person, assistant, *objects = rng.sample(layout.cells, 2 + len(OBJECTS))
        taken = set(objects)
        if all(taken.isdisjoint(layout.exits[cell].values()) for cell in objects):
            frame = Frame(person, assistant, tuple(objects))
            if may_start(layout, frame, goal):
                return frame, goal


def may_start(layout: Layout, frame: Frame, goal: Pair) -> bool:
    """Whether the person and the two objects are more than `APART` steps from each other."""
    a, b = frame.objects[goal[0]], frame.objects[goal[1]]
    from_person = layout.distances(frame.person)
    return min(from_person[a], from_person[b]) > APART and layout.distances(a)[b] > APART


def is_met(frame: Frame, goal: Pair) -> bool:
    if frame.person_holds in goal or frame.assistant_holds in goal:
        return False
    (ax, ay), (bx, by) = frame.objects[goal[0]], frame.objects[goal[1]]
    return abs(ax - bx) + abs(ay - by) == 1


def advance(layout: Layout, frame: Frame, person: str | None, assistant: str | None) -> Frame:
    """The next frame. The person's action takes effect first, and an impossible one does nothing."""
    cells, held = [frame.person, frame.assistant], [frame.person_holds, frame.assistant_holds]
    objects = list(frame.objects)
    for who, action in enumerate((person, assistant)):
        if action in MOVES:
            cells[who] = layout.exits[cells[who]].get(action, cells[who])
            if (carried := held[who]) is not None:
                objects[carried] = cells[who]
        elif action in ("pick", "put"):
            here = next((o for o, cell in enumerate(objects) if cell == cells[who] and o not in held), None)
            if action == "pick" and held[who] is None:
                held[who] = here
            elif action == "put" and here is None:
                held[who] = None
    resting = held[0] is not None and person in MOVES
    return Frame(cells[0], cells[1], tuple(objects), held[0], held[1], resting)
