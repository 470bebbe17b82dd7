"""The grid world in words."""

from secondguess.environments.grid.layout import SIZE, Cell, Layout
from secondguess.environments.grid.rules import APART, OBJECTS, Frame, Pair
from secondguess.environments.world import ASSISTANT, PERSON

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
