"""Goals: how they are written and read, and how likely each is before anyone moves."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from secondguess.core.errors import InputError, shorten
from secondguess.environments.household.flat import (
    FOOD,
    KINDS,
    PLACES,
    SNACKS,
    TABLEWARE,
    View,
    counted,
    located,
    plural,
)

ACTIVITIES = {
    "kitchen table": TABLEWARE,
    "dishwasher": TABLEWARE,
    "fridge": FOOD,
    "stove": FOOD,
    "coffee table": SNACKS,
}
"""What makes sense at each target."""

SIZES = (2, 3, 4)
MOST_OF_A_KIND = 2

_NAMES = {name: kind for kind in KINDS for name in (kind, plural(kind))} | {
    "chips": "bag of chips",
    "salmons": "salmon",
}
_NUMBERS = {"a": 1, "an": 1, "one": 1, "two": 2, "three": 3} | {str(n): n for n in range(1, 10)}
_GOAL = re.compile(rf"(?:put )?(.+) (?:on|in|onto|into|inside) (?:the )?({'|'.join(PLACES)})")


class Goal(NamedTuple):
    """The `target` is to hold exactly these `objects`, which are in the order of `KINDS`."""

    target: str
    objects: tuple[str, ...]

    @property
    def text(self) -> str:
        return f"{counted(self.objects)} {located(self.target)}"

    def met(self, view: View) -> bool:
        return view.inside(self.target) == self.objects


@lru_cache(maxsize=4096)
def read_goal(text: str) -> Goal | None:
    """The goal that a text states, sensible or not. None if it states none."""
    match = _GOAL.fullmatch(" ".join(text.lower().split()).strip("\"'. "))
    if not match:
        return None
    objects: list[str] = []
    for part in re.split(r" ?, ?(?:and )?| and ", match[1]):
        number, _, name = part.partition(" ")
        if number not in _NUMBERS or name not in _NAMES or _NAMES[name] in objects:
            return None
        objects += [_NAMES[name]] * _NUMBERS[number]
    return Goal(match[2], tuple(sorted(objects, key=KINDS.index)))


def as_goal(text: str) -> Goal:
    if goal := read_goal(text):
        return goal
    raise InputError(f"{shorten(text)!r} is not a household goal, such as '2 apples in the fridge'.")


def _sensible() -> Iterator[tuple[str, float]]:
    for target, kinds in ACTIVITIES.items():
        baskets = [basket for size in SIZES for basket in combinations_with_replacement(kinds, size)]
        baskets = [basket for basket in baskets if max(map(basket.count, kinds)) <= MOST_OF_A_KIND]
        for basket in baskets:
            yield Goal(target, basket).text, 1 / len(ACTIVITIES) / len(baskets)


PRIOR = dict(_sensible())
"""Each target is as likely as any other, and so is each of its goals. All else has probability 0."""

GOALS = tuple(PRIOR)


@dataclass(frozen=True, eq=False)
class Table:
    """Goals as arrays, a row each: `targets` marks one of `PLACES`, and `counts` follows `KINDS`."""

    targets: NDArray[np.bool_]
    counts: NDArray[np.int_]


@lru_cache(maxsize=512)
def tabulate(texts: tuple[str, ...]) -> Table:
    goals = [as_goal(text) for text in texts]
    targets = np.array([[place == goal.target for place in PLACES] for goal in goals], dtype=bool)
    counts = np.array([[goal.objects.count(kind) for kind in KINDS] for goal in goals], dtype=int)
    return Table(targets.reshape(-1, len(PLACES)), counts.reshape(-1, len(KINDS)))
