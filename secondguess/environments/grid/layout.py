"""The floor: its walls and distances, made at random or read from maps."""

import random
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

from secondguess.core.errors import InputError
from secondguess.core.files import fault, read_text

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
