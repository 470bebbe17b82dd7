"""The calls of one search, and the rules that are fitted to their answers."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from secondguess.counterfactual.search.finding import (
    OUT_OF_CALLS,
    UNREADABLE,
    Count,
)

Oracle = Callable[[frozenset[int], int], Awaitable[bool | None]]
"""From the pieces kept and the draw's number to whether the outcome occurred, or None for an unreadable reply."""

Flags = NDArray[np.bool_]
Pieces = frozenset[int]
Rule = tuple[Pieces, ...]
"""Groups of pieces. It predicts the outcome where every piece of some group is kept."""


def most_calls(n_pieces: int, *, deterministic: bool = False) -> int:
    """The number of calls that no search exceeds, at any width."""
    halvings = n_pieces.bit_length()
    return min(1 << min(n_pieces, 10), 30 + 8 * halvings) if deterministic else 160 + 30 * halvings


class Stop(Exception):
    """The search cannot go on, for the reason given."""


class Probes:
    """Asks the oracle within the limit of calls, and remembers every answer."""

    def __init__(self, size: int, oracle: Oracle, deterministic: bool, sampled: bool, width: int) -> None:
        self.oracle, self.deterministic, self.sampled, self.width = oracle, deterministic, sampled, width
        self.everything = frozenset(range(size))
        self.limit = most_calls(size, deterministic=deterministic)
        self.calls = self.invalid = 0
        self.answers: dict[Pieces, list[bool | None]] = {}
        self.kept = np.zeros((self.limit, size), dtype=bool)
        self.outcomes = np.zeros(self.limit, dtype=bool)

    async def ask(self, sets: Sequence[Pieces]) -> list[bool | None]:
        unasked = [kept for kept in dict.fromkeys(sets) if kept not in self.answers]
        new = unasked if self.deterministic else sets
        if self.calls + len(new) > self.limit:
            raise Stop(OUT_OF_CALLS)
        replies: list[bool | None] = []
        for start in range(0, len(new), self.width):
            batch = new[start : start + self.width]
            asked = [self.oracle(kept, self.calls + i) for i, kept in enumerate(batch)]
            done = await asyncio.gather(*asked, return_exceptions=True) if asked[1:] else [await asked[0]]
            for kept, reply in zip(batch, done, strict=True):
                if isinstance(reply, BaseException):
                    raise reply
                self._remember(kept, reply)
                replies.append(reply)
            if self.invalid >= 10 and 2 * self.invalid > self.calls:
                raise Stop(UNREADABLE)
        return [self.answers[kept][0] for kept in sets] if self.deterministic else replies

    def _remember(self, kept: Pieces, reply: bool | None) -> None:
        self.answers.setdefault(kept, []).append(reply)
        if reply is None:
            self.invalid += 1
        else:
            row = self.calls - self.invalid
            self.kept[row, np.fromiter(kept, int, len(kept))] = True
            self.outcomes[row] = reply
        self.calls += 1

    def record(self) -> tuple[Flags, Flags]:
        """For each readable reply, which pieces were kept and whether the outcome occurred."""
        rows = self.calls - self.invalid
        return self.kept[:rows], self.outcomes[:rows]

    def count(self, kept: Pieces) -> Count:
        return tally(self.answers.get(kept, []))

    def spent(self, kept: Pieces) -> bool:
        """Whether asking this set again is unlikely to tell anything."""
        answers = self.answers.get(kept, [])
        return bool(answers) if self.deterministic else answers[-2:] == [None, None]


def tally(replies: Iterable[bool | None]) -> Count:
    readable = [bool(reply) for reply in replies if reply is not None]
    return Count(sum(readable), len(readable))


def pieces_of(rule: Rule) -> Pieces:
    return frozenset[int]().union(*rule)
