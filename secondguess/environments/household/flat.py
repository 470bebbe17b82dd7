"""The flat: its rooms, furniture and objects, what can be seen of them, and what a move does."""

import random
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

ROOMS = {
    "kitchen": ("kitchen table", "stove", "counter", "fridge", "dishwasher", "cupboard", "pantry"),
    "living room": ("coffee table", "sofa", "sideboard"),
    "bedroom": ("desk", "wardrobe"),
    "study": ("shelf", "cabinet"),
}
PLACES = tuple(place for places in ROOMS.values() for place in places)
CONTAINERS = ("fridge", "dishwasher", "cupboard", "pantry", "sideboard", "wardrobe", "cabinet")
ROOM_OF = {spot: room for room, places in ROOMS.items() for spot in (room, *places)}

TABLEWARE = ("plate", "fork", "glass")
FOOD = ("apple", "cupcake", "pudding", "salmon")
SNACKS = ("bag of chips", "remote", "condiment")
KINDS = (*TABLEWARE, *FOOD, *SNACKS)
COPIES = 3

_ANYWHERE = dict.fromkeys(
    ["counter", "cupboard", "pantry", "sofa", "sideboard", "desk", "wardrobe", "shelf", "cabinet"], 1
)
HABITS = {
    **dict.fromkeys(TABLEWARE, _ANYWHERE | {"cupboard": 4, "sideboard": 4}),
    **dict.fromkeys(FOOD, _ANYWHERE | {"pantry": 4, "cabinet": 4}),
    **dict.fromkeys(SNACKS, _ANYWHERE | {"sideboard": 4, "wardrobe": 4}),
}
"""The odds of where an object starts, which both players know. No goal's target starts with anything."""

WAIT, OPEN, PUT, WALK, TAKE = "wait", "open", "put", "walk to ", "take "
_PLURALS = {"glass": "glasses", "salmon": "salmon", "bag of chips": "bags of chips"}

Stock = tuple[tuple[str, ...], ...]
"""The objects at each of `PLACES`, before anyone moves."""


class View(NamedTuple):
    """What both players know at one moment. Pairs hold the person first, and then the assistant.

    `rooms` stand in a row. `contents` follows `PLACES`, with None for a container that is still closed.
    A player is `at` a place, or at a room when just inside its door.
    """

    rooms: tuple[str, ...]
    contents: tuple[tuple[str, ...] | None, ...]
    at: tuple[str, ...]
    holds: tuple[str | None, ...]

    def inside(self, place: str) -> tuple[str, ...] | None:
        return self.contents[PLACES.index(place)]


def furnish(rng: random.Random) -> tuple[View, Stock]:
    """A flat at random, as it is seen and as it is."""
    stock: dict[str, list[str]] = {place: [] for place in PLACES}
    for kind, odds in HABITS.items():
        for place in rng.choices(list(odds), list(odds.values()), k=COPIES):
            stock[place].append(kind)
    rooms = tuple(rng.sample(list(ROOMS), len(ROOMS)))
    contents = tuple(None if place in CONTAINERS else tuple(stock[place]) for place in PLACES)
    view = View(rooms, contents, (rng.choice(rooms), rng.choice(rooms)), (None, None))
    return view, tuple(map(tuple, stock.values()))


def distance(rooms: tuple[str, ...], spot: str, place: str) -> int:
    """A step for each door, and one more to reach the furniture."""
    return 0 if spot == place else 1 + abs(rooms.index(ROOM_OF[spot]) - rooms.index(ROOM_OF[place]))


def toward(rooms: tuple[str, ...], spot: str, place: str) -> str:
    """The first move of the shortest way to a place."""
    here, there = rooms.index(ROOM_OF[spot]), rooms.index(ROOM_OF[place])
    return WALK + (place if here == there else rooms[here + (1 if there > here else -1)])


@cache
def _walks(rooms: tuple[str, ...], spot: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(toward(rooms, spot, place) for place in PLACES if place != spot))


def legal(view: View, seat: int) -> tuple[str, ...]:
    spot = view.at[seat]
    moves = (WAIT, *_walks(view.rooms, spot))
    if spot in ROOMS:
        return moves
    here = view.inside(spot)
    if here is None:
        return (*moves, OPEN)
    return (*moves, PUT) if view.holds[seat] else (*moves, *(TAKE + kind for kind in dict.fromkeys(here)))


def after(view: View, stock: Stock, seat: int, move: str | None) -> View:
    """The view after one player's move. A move that is not legal, or no longer is, does nothing."""
    if move is None or move == WAIT or move not in legal(view, seat):
        return view
    at, holds, contents = list(view.at), list(view.holds), list(view.contents)
    if move.startswith(WALK):
        at[seat] = move.removeprefix(WALK)
        return view._replace(at=tuple(at))
    index = PLACES.index(at[seat])
    here = list(stock[index] if move == OPEN else contents[index] or ())
    if held := holds[seat] if move == PUT else None:
        here.append(held)
        holds[seat] = None
    elif move != OPEN:
        holds[seat] = kind = move.removeprefix(TAKE)
        here.remove(kind)
    contents[index] = tuple(sorted(here, key=KINDS.index))
    return view._replace(contents=tuple(contents), holds=tuple(holds))


def plural(kind: str) -> str:
    return _PLURALS.get(kind, kind + "s")


def counted(objects: Iterable[str]) -> str:
    """As in "2 plates, 1 fork"."""
    found = list(objects)
    counts = {kind: found.count(kind) for kind in KINDS if kind in found}
    return ", ".join(f"{n} {kind if n == 1 else plural(kind)}" for kind, n in counts.items()) or "nothing"


def located(place: str) -> str:
    """As in "in the fridge"."""
    return f"{'in' if place in CONTAINERS else 'on'} the {place}"
