"""Accepts or rejects a rule, by a sequential randomised test on fresh prompts."""

import math
import random
from itertools import combinations

from secondguess.counterfactual.search.finding import (
    TOO_CLOSE,
    TOO_FEW_PIECES,
    UNCONFIRMED,
    UNREADABLE,
    Cause,
    Count,
    Finding,
)
from secondguess.counterfactual.search.probes import Pieces, Probes, Rule, pieces_of, tally

GIVE_UP = 0.01
_FEWEST_TRIALS = 3
_MOST_TRIALS = 30


class Confirmation:
    """Tests each piece of a rule on fresh prompts: its group whole, against its group without it.

    An arm is the set of the rule's pieces that a prompt keeps. Pieces with an arm in common share its calls.
    """

    def __init__(self, probes: Probes, rule: Rule, alpha: float, rng: random.Random) -> None:
        self.probes, self.rule, self.rng = probes, rule, rng
        self.enough = 1 / alpha
        self.sides = {piece: (group, group - {piece}) for group in rule for piece in sorted(group)}
        self.counts = {arm: Count() for pair in self.sides.values() for arm in pair}
        self.evidence = dict.fromkeys(self.sides, 1.0)
        self.unrelated = sorted(probes.everything - pieces_of(rule))
        self.used: set[Pieces] = set()

    async def run(self) -> Finding:
        calls = invalid = 0
        while True:
            unproven = [piece for piece, evidence in self.evidence.items() if evidence < self.enough]
            doubtful = unproven or [piece for piece in self.sides if not self._stands_out(piece)]
            if not doubtful:
                return self._found()
            arms = list(dict.fromkeys(arm for piece in doubtful for arm in self.sides[piece]))
            if invalid >= 8 and 3 * invalid > calls:
                return Finding("inconclusive", UNREADABLE)
            weakest = min(*self.evidence.values(), *map(self._steadiness, self.rule))
            if weakest < GIVE_UP or calls >= _MOST_TRIALS * len(self.counts):
                return self._rejected()
            drawn = (self._background(arms) for _ in range(self.probes.width))
            backgrounds = [background for background in drawn if background is not None]
            if not backgrounds:
                return await self._exhaust()
            if unproven:
                chosen = [self.rng.choice(arms) for _ in backgrounds]
            else:
                # The evidence is in, so these calls can only overturn it, and need no coin.
                unsteady = [arm for arm in arms if arm in self.rule and self._steadiness(arm) < self.enough]
                arms = unsteady or sorted(arms, key=lambda arm: self.counts[arm].trials)
                chosen = [arms[i % len(arms)] for i in range(len(backgrounds))]
            replies = await self.probes.ask([a | b for a, b in zip(chosen, backgrounds, strict=True)])
            calls, invalid = calls + len(replies), invalid + replies.count(None)
            for arm, reply in zip(chosen, replies, strict=True):
                if reply is not None:
                    self._bet(unproven, arm, reply)

    def _background(self, arms: list[Pieces]) -> Pieces | None:
        """The unrelated pieces less a few, such that no arm's prompt has been sent. None if there is none."""
        count = len(self.unrelated)
        few = min(self.rng.randint(3, 5), math.ceil(count / 4))
        unrelated = frozenset(self.unrelated)
        for size in [few, *range(min(count, 8) + 1)]:
            for _ in range(min(4 * math.comb(count, size), 40)):
                kept = unrelated.difference(self.rng.sample(self.unrelated, size))
                if self.probes.sampled:
                    return kept
                if kept not in self.used and not any(kept | arm in self.probes.answers for arm in arms):
                    self.used.add(kept)
                    return kept
        return None

    def _bet(self, pieces: list[int], arm: Pieces, outcome: bool) -> None:
        """Multiply the evidence by 2·P(y | arm) / (P(y | with) + P(y | without)), whose mean is 1 for no cause."""
        for piece in pieces:
            if arm in (sides := self.sides[piece]):
                with_it, without_it = (self._forecast(side, outcome) for side in sides)
                self.evidence[piece] *= 2 * self._forecast(arm, outcome) / (with_it + without_it)
        self.counts[arm] += Count(int(outcome), 1)

    def _forecast(self, arm: Pieces, outcome: bool) -> float:
        """The chance of this outcome in an arm, from the rule's prediction and the arm's replies so far."""
        count, expected = self.counts[arm], 0.93 if arm in self.rule else 0.07
        rate = (count.successes + 12 * expected) / (count.trials + 12)
        return rate if outcome else 1 - rate

    def _stands_out(self, piece: int) -> bool:
        """Whether removing the piece costs the outcome far more than removing unrelated pieces does."""
        with_it, without_it = (self.counts[side] for side in self.sides[piece])
        whole = self.probes.count(self.probes.everything).rate
        return (
            min(with_it.trials, without_it.trials) >= _FEWEST_TRIALS
            and with_it.rate - without_it.rate >= 0.25
            and whole - with_it.rate <= (whole - without_it.rate) / 3
            and self._steadiness(self.sides[piece][0]) >= self.enough
        )

    def _steadiness(self, group: Pieces) -> float:
        """The odds that the outcome survives the removal of unrelated pieces 9 times in 10, and not 5.

        A model that has varied on the whole context does not repeat itself, and is not held to this.
        """
        if self.probes.count(self.probes.everything).rate < 1:
            return math.inf
        count = self.counts[group]
        return 1.8**count.successes * 0.2 ** (count.trials - count.successes)

    async def _exhaust(self) -> Finding:
        """With no fresh prompt left, accept only a rule that every possible prompt bears out."""
        count, size = len(self.unrelated), len(self.sides)
        prompts = len(self.counts) << count
        # The rule was picked on some of these prompts, so it must beat every rule of its size by that margin.
        rivals = math.comb(count + size, size) * (2 if size > 1 else 1)
        if prompts > 64:
            return self._rejected()
        if 2 ** (prompts - 1) < rivals * self.enough:
            return Finding("inconclusive", TOO_FEW_PIECES)
        backgrounds = [kept for k in range(count + 1) for kept in combinations(self.unrelated, k)]
        for arm in self.counts:
            sets = [arm.union(kept) for kept in backgrounds]
            await self.probes.ask([kept for kept in sets if kept not in self.probes.answers])
            self.counts[arm] = tally(self.probes.answers[kept][0] for kept in sets)
            if self.counts[arm] != Count(len(sets) * (arm in self.rule), len(sets)):
                return self._rejected()
        return self._found()

    def _found(self) -> Finding:
        alternatives = len(self.rule) > 1
        parts = [tuple(sorted(group)) for group in self.rule] if alternatives else [(p,) for p in self.sides]
        causes = tuple(
            Cause(
                part,
                with_it=self.counts[self.sides[part[0]][0]],
                without_it=sum((self.counts[self.sides[piece][1]] for piece in part), Count()),
            )
            for part in parts
        )
        return Finding("found", None, "any" if alternatives else "all" if parts[1:] else "single", causes)

    def _rejected(self) -> Finding:
        spared = sum((self.counts[group] for group in self.rule), Count())
        whole = self.probes.count(self.probes.everything).rate
        unsteady = spared.trials > 0 and whole - spared.rate >= 0.25
        return Finding("inconclusive", TOO_CLOSE if unsteady else UNCONFIRMED)
