"""The household in words, for models and people."""

from functools import lru_cache

from secondguess.environments.household import flat
from secondguess.environments.household.flat import COPIES, KINDS, ROOMS, View, counted, located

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
        return f"{_WHO[seat]} {'waited' if move == flat.WAIT else 'did nothing'}"
    if move == flat.OPEN:
        return f"{_WHO[seat]} opened the {spot} ({counted(after.inside(spot) or ())})"
    if move == flat.PUT:
        return f"{_WHO[seat]} put 1 {before.holds[seat]} {located(spot)}"
    if move.startswith(flat.TAKE):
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
