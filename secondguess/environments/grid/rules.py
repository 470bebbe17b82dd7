"""The floor and its maps, what each action does, when a goal is met, and all of that in words."""

import random
from collections.abc import Mapping
from functools import lru_cache
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

from secondguess.core.errors import InputError
from secondguess.core.files import fault, read_text
from secondguess.environments.world import ASSISTANT, PERSON

Cell = tuple[int, int]
Walls = tuple[Cell, ...]

SIZE = 10
MOST_WALLS = 20
CELLS = tuple((x, y) for x in range(SIZE) for y in range(SIZE))
MOVES = {"up": (0, 1), "down": (0, -1), "left": (-1, 0), "right": (1, 0)}


class Layout:
    """`exits[cell]` maps each move that no wall blocks to the cell that it reaches."""

    def __init__(self, walls: Walls) -> None:
        self.walls = walls
        floor = set(CELLS).difference(walls)
        self.cells = sorted(floor)
        self.exits = {
            (x, y): {move: to for move, (dx, dy) in MOVES.items() if (to := (x + dx, y + dy)) in floor}
            for x, y in self.cells
        }
        self._distances: dict[Cell, dict[Cell, int]] = {}

    def distances(self, source: Cell) -> Mapping[Cell, int]:
        """The steps from `source` to each cell that it can reach."""
        if source not in self._distances:
            found, queue = {source: 0}, [source]
            for cell in queue:
                for near in self.exits[cell].values():
                    if near not in found:
                        found[near] = found[cell] + 1
                        queue.append(near)
            self._distances[source] = found
        return self._distances[source]

    def cut_off(self) -> Cell | None:
        """A cell with no path to the first, if there is one."""
        reached = self.distances(self.cells[0])
        return next((cell for cell in self.cells if cell not in reached), None)


@lru_cache(maxsize=256)
def layout_of(walls: Walls) -> Layout:
    return Layout(walls)


def random_layout(rng: random.Random) -> Layout:
    count = rng.randint(0, MOST_WALLS)
    while True:
        layout = layout_of(tuple(sorted(rng.sample(CELLS, count))))
        if layout.cut_off() is None:
            return layout


def read_layouts(source: str) -> tuple[Walls, ...]:
    """The walls of each `.txt` map in a folder, in order of name, or of one map."""
    path = Path(source).expanduser()
    try:
        if not source or not path.exists():
            raise InputError(f"In grid-world, layouts={source} is no folder or file.")
        files = sorted(filter(_is_map, path.iterdir())) if path.is_dir() else [path]
    except OSError as error:
        raise fault(source, None, f"cannot read the maps ({error.strerror}).") from None
    if not files:
        raise fault(source, None, "this folder has no .txt map.")
    return tuple(_read_map(str(file)) for file in files)


def _is_map(path: Path) -> bool:
    return path.suffix.lower() == ".txt" and not path.name.startswith(".")


def _read_map(source: str) -> Walls:
    lines = read_text(source, limit=10_000, what="map").split("\n")
    rows = [(number, line.strip()) for number, line in enumerate(lines, 1) if line.strip()]
    for number, row in rows:
        if odd := next((mark for mark in row if mark not in "#."), None):
            raise fault(source, number, f"{odd!r} is neither '#', a wall, nor '.', the floor.")
        if len(row) != SIZE:
            raise fault(source, number, f"the row has {len(row)} cells, not {SIZE}.")
    if len(rows) != SIZE:
        raise fault(source, None, f"the map has {len(rows)} rows, not {SIZE}.")
    layout = layout_of(tuple((x, y) for x, y in CELLS if rows[SIZE - 1 - y][1][x] == "#"))
    if layout.cells and (cell := layout.cut_off()):
        raise fault(source, None, f"no path leads from {layout.cells[0]} to {cell}. Connect the whole floor.")
    if len(layout.walls) > MOST_WALLS:
        raise fault(source, None, f"the map has {len(layout.walls)} walls, and the most is {MOST_WALLS}.")
    return layout.walls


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


RULES = (
    f"{PERSON}, the person, wants two objects to lie side by side on the ground of a {SIZE}x{SIZE} grid. "
    f"{ASSISTANT}, the assistant, is not told which two, and helps to finish in as few steps as possible, "
    f"at most {{limit}}. The person and those two objects start more than {APART} steps from each other. "
    "At each step both act: up (y+1), down (y-1), left (x-1), right (x+1), stay, pick (the object in one's "
    "own cell) or put (into one's own cell, if no object lies there). Each carries at most one object. "
    "Only walls block. The person tends to fetch the nearer of the two and carry it to the other, resting "
    "after each move while carrying. On the map, # is a wall, P the person, A the assistant, & both, and a "
    "small letter the initial of an object."
)


def goal_text(goal: Pair) -> str:
    return f"Your goal: the {OBJECTS[goal[0]]} and the {OBJECTS[goal[1]]} lie side by side on the ground."


def step_line(step: int, before: Frame, after: Frame, person: str | None, assistant: str | None) -> str:
    did = _deed(person, after.person, before.person_holds, after.person_holds)
    helped = _deed(assistant, after.assistant, before.assistant_holds, after.assistant_holds)
    return f"{step}. person {did}; assistant {helped}"


def situation(layout: Layout, frame: Frame) -> str:
    """The map, with y upward, and then in words all that a mark on it may hide."""
    ground = frame.ground()
    marks = dict.fromkeys(layout.walls, "#") | {cell: OBJECTS[thing][0] for cell, thing in ground.items()}
    marks |= {frame.assistant: "A", frame.person: "&" if frame.person == frame.assistant else "P"}
    rows = [f"{y} " + "".join([marks.get((x, y), ".") for x in range(SIZE)]) for y in reversed(range(SIZE))]
    return "\n".join(
        [
            *rows,
            "  " + "".join(map(str, range(SIZE))),
            "On the ground: " + ", ".join(f"{OBJECTS[o]} {_at(cell)}" for cell, o in ground.items()) + ".",
            f"The person is at {_at(frame.person)}{_carrying(frame.person_holds)}. "
            f"The assistant is at {_at(frame.assistant)}{_carrying(frame.assistant_holds)}.",
        ]
    )


def _deed(action: str | None, cell: Cell, held: int | None, holds: int | None) -> str:
    thing = holds if held is None else held
    handled = f" {OBJECTS[thing]}" if thing is not None and held != holds else ""
    return f"{action or 'invalid'}{handled} {_at(cell)}"


def _carrying(thing: int | None) -> str:
    return "" if thing is None else f", carrying the {OBJECTS[thing]}"


def _at(cell: Cell) -> str:
    return f"({cell[0]},{cell[1]})"
