"""A planner for negotiation: what a player's proposals say about its private values. It is our choice."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from secondguess.core.observation import Belief, Planner, Private, Public

GREED = 8.0
"""How strongly a proposer prefers a basket that holds more of what the pool is worth to it."""

MODESTY = 6.0
"""How strongly it prefers a basket with fewer of the items, which the other is likelier to accept."""

_MOST_LEVELS = 11


@dataclass(frozen=True)
class NegotiationPlanner(Planner):
    """A hypothesis gives a value for each item. Acting on the belief is left to a model."""

    items: tuple[str, ...]
    max_value: int

    def describe(self, public: Public) -> str:
        return (
            f'a value from 0 to {self.max_value} for each item, as in "{self._text([1] * len(self.items))}"'
        )

    def _text(self, values: Sequence[float]) -> str:
        return ", ".join(f"{item} {value:g}" for item, value in zip(self.items, values, strict=True))

    def hypotheses(self, public: Public) -> Sequence[str]:
        levels = np.unique(np.linspace(0, self.max_value, _MOST_LEVELS).round()).tolist()
        return [self._text(v) for v in itertools.product(levels, repeat=len(self.items)) if any(v)]

    def read(self, public: Public, text: str) -> str | None:
        found = [re.search(rf"{item}\W{{1,4}}(\d{{1,9}})\b(?!\.\d)", text.casefold()) for item in self.items]
        values = [int(match[1]) for match in found if match]
        return (
            self._text(values)
            if len(values) == len(self.items) and 0 < max(values) <= self.max_value
            else None
        )

    def likelihoods(
        self, public: Public, player: str, hypotheses: Sequence[str]
    ) -> Sequence[Sequence[float]]:
        pool = np.array([public.facts["pool"][item] for item in self.items])
        values, baskets = _values(tuple(hypotheses)), np.array(list(np.ndindex(*pool + 1)))
        whole = np.maximum(values @ pool, 1)

        def appeal(kept: np.ndarray) -> np.ndarray:
            found: np.ndarray = np.exp(
                GREED * (kept @ values.T) / whole - MODESTY * kept.sum(1)[:, None] / pool.sum()
            )
            return found

        moves = [turn[player] for turn in public.moves if isinstance(turn.get(player), dict)]
        kept = np.array([[move["keep"][item] for item in self.items] for move in moves]).reshape(
            -1, len(pool)
        )
        rows: list[list[float]] = (appeal(kept) / appeal(baskets).sum(0)).tolist()
        return rows

    def expected(self, belief: Belief) -> list[float]:
        means: list[float] = np.average(_values(tuple(belief)), 0, list(belief.values())).round(1).tolist()
        return means

    def summary(self, public: Public, belief: Belief) -> str:
        return f"its expected value for one of each is {self._text(self.expected(belief))}"

    def private(self, public: Public, belief: Belief) -> Private:
        values = [round(value) for value in self.expected(belief)]
        text = f"Your secret value for one of each: {self._text(values)}."
        return Private(text, {"values": dict(zip(self.items, values, strict=True))})


@lru_cache(16)
def _values(hypotheses: tuple[str, ...]) -> np.ndarray:
    return np.array([[float(part.rpartition(" ")[2]) for part in text.split(", ")] for text in hypotheses])
