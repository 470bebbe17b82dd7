"""The flat, what can be done in it, and how it is put in words for models and people."""

import random
from collections.abc import Iterable
from functools import cache, lru_cache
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


RULES = (
    "A person (Player 1) and an assistant (Player 2) share a flat whose rooms stand in a row. The person "
    "wants one place to hold certain objects and no others: tableware on the kitchen table or in the "
    "dishwasher, food in the fridge or on the stove, or things for watching television on the coffee table. "
    f"The assistant is not told the goal. There are {COPIES} of each object: {', '.join(KINDS)}. In a step, "
    "each may wait, walk to the next room or to furniture in the same room, open the container there, take "
    "an object from there, or put one there. Each carries one object at most. A closed container hides what "
    "it holds from both. Meet the goal in as few steps as you can, and within {limit}."
)

_WHO = ("the person", "the assistant")


def goal_text(goal: str) -> str:
    return f"You are the person. Your goal is to have exactly {goal}, and nothing else there."


def deed(seat: int, move: str | None, before: View, after: View) -> str:
    """What one player did, as in "the person took 1 fork from the sofa"."""
    spot = after.at[seat]
    if move is None or before == after:
        return f"{_WHO[seat]} {'waited' if move == WAIT else 'did nothing'}"
    if move == OPEN:
        return f"{_WHO[seat]} opened the {spot} ({counted(after.inside(spot) or ())})"
    if move == PUT:
        return f"{_WHO[seat]} put 1 {before.holds[seat]} {located(spot)}"
    if move.startswith(TAKE):
        return f"{_WHO[seat]} took 1 {after.holds[seat]} from the {spot}"
    return f"{_WHO[seat]} walked to the {spot}"


@lru_cache(maxsize=256)
def situation(view: View) -> str:
    lines = [f"The rooms, in order: {', '.join(view.rooms)}."]
    for room in view.rooms:
        shown = [
            f"{place} ({'closed' if (here := view.inside(place)) is None else counted(here)})"
            for place in ROOMS[room]
        ]
        lines.append(f"In the {room}: {', '.join(shown)}.")
    for who, spot, held in zip(_WHO, view.at, view.holds, strict=True):
        where = f"in the {spot}" if spot in ROOMS else f"at the {spot}"
        lines.append(f"{who.capitalize()} is {where}, holding {counted([held] if held else [])}.")
    return "\n".join(lines)
