"""The search for the pieces of a context that cause an outcome, over an oracle and with no model.

Bisection proposes a rule, and only a randomised test on prompts that were never sent before accepts it.
So a bad proposal costs calls, and does not make a false finding likelier. See docs/why-method.md.
"""

import asyncio
import math
import random
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaln

Oracle = Callable[[frozenset[int], int], Awaitable[bool | None]]
"""From the pieces kept and the draw's number to whether the outcome occurred, or None for an unreadable reply."""

Status = Literal["found", "no-cause-found", "not-reproduced", "inconclusive"]
Joint = Literal["single", "all", "any"]

Pieces = frozenset[int]
Rule = tuple[Pieces, ...]
"""Groups of pieces. It predicts the outcome where every piece of some group is kept."""

ALPHAS = (0.04, 0.007, 0.002, 0.001)
"""The chance of accepting each successive rule wrongly. They add up to 0.05."""
GIVE_UP = 0.01
MOST_CAUSES = 5

_SURE = (0.9, 0.98, 0.995)
_SURE_OF_NONE = 0.995
_GATE_CALLS = 20
_FEWEST_TRIALS = 3
_MOST_TRIALS = 30

NOT_REPRODUCED = "the whole context seldom gives the outcome"
NO_CAUSE = "the request alone gives the outcome about as often as the whole context"
TOO_CLOSE = "the decision is too close to call: removing unrelated text changes it too"
UNCONFIRMED = "no suspect held up on fresh calls, so the cause may be weak or spread over many pieces"
TOO_FEW_PIECES = (
    "the context has too few pieces to tell a cause from a near-tie on a model that may repeat itself."
    " Use a temperature above 0"
)
UNREADABLE = "too many replies were unreadable. Raise --max-tokens, or use a stronger model"
OUT_OF_CALLS = "the search reached its limit of calls before a suspect held up"


@dataclass(frozen=True)
class Count:
    """How many readable replies had the outcome."""

    successes: int = 0
    trials: int = 0

    def __add__(self, other: "Count") -> "Count":
        return Count(self.successes + other.successes, self.trials + other.trials)

    @property
    def rate(self) -> float:
        return self.successes / max(self.trials, 1)


@dataclass(frozen=True)
class Cause:
    """One piece, or under `any` several that are enough only together. The counts are of confirming calls.

    Under `all` the other causes are present on both sides, and under `any` they are absent from both.
    """

    pieces: tuple[int, ...]
    with_it: Count
    without_it: Count


@dataclass(frozen=True)
class Finding:
    """What a search ends in. Only `found` has a `joint` and `causes`, and every other status has a `reason`."""

    status: Status
    reason: str | None = None
    joint: Joint | None = None
    causes: tuple[Cause, ...] = ()
    calls: int = 0
    invalid: int = 0


def most_calls(n_pieces: int, *, deterministic: bool = False) -> int:
    """The number of calls that no search exceeds, at any width."""
    halvings = n_pieces.bit_length()
    return min(1 << min(n_pieces, 10), 30 + 8 * halvings) if deterministic else 160 + 30 * halvings


def typical_calls(n_pieces: int, *, deterministic: bool = False) -> int:
    """About how many calls it takes to find one cause, at a width of 1."""
    halvings = n_pieces.bit_length()
    return min(11 + halvings, 1 << min(n_pieces, 10)) if deterministic else 21 + 3 * halvings


async def search(
    messages: Sequence[int],
    oracle: Oracle,
    *,
    seed: int,
    deterministic: bool = False,
    sampled: bool = False,
    width: int = 1,
) -> Finding:
    """Find the pieces that cause the outcome. `messages[i]` is the message to which piece i belongs.

    Pass `deterministic` if the model is known to repeat itself: each distinct set is then asked once. Pass
    `sampled` if it is known to draw each reply afresh, as at a temperature above 0: a context of a few pieces
    may then be confirmed by repeating a prompt. With neither, a repeated prompt never confirms a cause.

    Up to `width` calls run at once. The same arguments and answers give the same draws, numbered from 0.
    An error of the oracle is raised as it is, once the calls beside it have returned.
    """
    if width < 1:
        raise ValueError(f"width must be at least 1, not {width}")
    if deterministic and sampled:
        raise ValueError("a model cannot be both deterministic and sampled")
    probes = _Probes(len(messages), oracle, deterministic, sampled, width)
    try:
        finding = await _search(probes, messages, random.Random(seed))
    except _Stop as stop:
        finding = Finding("inconclusive", str(stop))
    return replace(finding, calls=probes.calls, invalid=probes.invalid)


class _Stop(Exception):
    """The search cannot go on, for the reason given."""


class _Probes:
    """Asks the oracle within the limit of calls, and remembers every answer."""

    def __init__(self, size: int, oracle: Oracle, deterministic: bool, sampled: bool, width: int) -> None:
        self.oracle, self.deterministic, self.sampled, self.width = oracle, deterministic, sampled, width
        self.everything = frozenset(range(size))
        self.limit = most_calls(size, deterministic=deterministic)
        self.calls = self.invalid = 0
        self.answers: dict[Pieces, list[bool | None]] = {}
        # One row for each readable reply, in the order of the draws.
        self.kept = np.zeros((self.limit, size), dtype=bool)
        self.outcomes = np.zeros(self.limit, dtype=bool)

    async def ask(self, sets: Sequence[Pieces]) -> list[bool | None]:
        new = (
            [kept for kept in dict.fromkeys(sets) if kept not in self.answers] if self.deterministic else sets
        )
        if self.calls + len(new) > self.limit:
            raise _Stop(OUT_OF_CALLS)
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
                raise _Stop(UNREADABLE)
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

    def count(self, kept: Pieces) -> Count:
        return _count(self.answers.get(kept, []))

    def spent(self, kept: Pieces) -> bool:
        """Whether asking this set again is unlikely to tell anything."""
        answers = self.answers.get(kept, [])
        return bool(answers) if self.deterministic else answers[-2:] == [None, None]


def _count(replies: Iterable[bool | None]) -> Count:
    readable = [bool(reply) for reply in replies if reply is not None]
    return Count(sum(readable), len(readable))


async def _search(probes: _Probes, messages: Sequence[int], rng: random.Random) -> Finding:
    alphas = iter(ALPHAS)
    rule: Rule = ()
    idle: set[int] = set()
    rejected: list[Rule] = []
    finding = Finding("inconclusive", UNCONFIRMED)
    for attempt, sure in enumerate(_SURE):
        if closed := await _gate(probes, fewest=1 + 3 * attempt):
            if closed.status != "no-cause-found":
                return closed
            finding = closed
            break
        rule = await _propose(probes, rule, probes.everything, sure)
        # A piece that the others need may have a stand-in elsewhere, so that the whole context does without it.
        suspect = tuple(group - idle or group for group in rule)
        if not suspect or (probes.deterministic and suspect in rejected):
            break
        trial = _Confirmation(probes, suspect, rng)
        finding = await trial.run(next(alphas))
        if finding.status == "found" or finding.reason in (TOO_FEW_PIECES, UNREADABLE):
            return finding
        if finding.reason == TOO_CLOSE and probes.deterministic and attempt:
            return finding
        rejected.append(suspect)
        idle |= trial.idle()
    # Prefixes mislead where a piece only cancels an earlier one, as an injection overrides a policy.
    message = await _needed_message(probes, messages)
    if message and (suspect := await _propose(probes, (), message, _SURE[1])):
        last = await _Confirmation(probes, suspect, rng).run(next(alphas))
        if last.status == "found" or last.reason == TOO_CLOSE or probes.deterministic:
            return last
    return finding


async def _gate(probes: _Probes, fewest: int) -> Finding | None:
    """The finding, unless the whole context gives the outcome more often than the request alone."""
    everything, nothing = probes.everything, frozenset[int]()
    while True:
        whole, bare = probes.count(everything), probes.count(nothing)
        asked = len(probes.answers.get(nothing, []))
        gap = whole.rate - bare.rate
        if asked >= fewest and gap >= 0.5:
            return None
        if asked >= (1 if probes.deterministic else _GATE_CALLS) or (whole.trials >= 10 and gap <= 0.1):
            break
        await probes.ask([everything, nothing] * max(probes.width // 2, 1))
    if not whole.trials:
        return Finding("inconclusive", UNREADABLE)
    if whole.rate < 0.25:
        return Finding("not-reproduced", NOT_REPRODUCED)
    return None if gap >= 0.25 else Finding("no-cause-found", NO_CAUSE)


async def _needed_message(probes: _Probes, messages: Sequence[int]) -> Pieces | None:
    """The pieces of the last message without which the outcome fails four times in a row."""
    members: dict[int, list[int]] = {}
    for piece, message in enumerate(messages):
        members.setdefault(message, []).append(piece)
    # A long conversation is dropped in runs of messages, so that this step has a fixed cost.
    parts = list(members.values())
    step = math.ceil(len(parts) / 16) or 1
    runs = [frozenset[int]().union(*parts[start : start + step]) for start in range(0, len(parts), step)]
    for _ in range(4):
        replies = await probes.ask([probes.everything - run for run in runs])
        runs = [run for run, reply in zip(runs, replies, strict=True) if not reply]
    return next((run for run in runs[::-1] if probes.count(probes.everything - run).trials), None)


async def _propose(probes: _Probes, rule: Rule, pool: Pieces, sure: float) -> Rule:
    """Improve a rule over the pieces of `pool`, with all others kept, until no step changes it."""
    seen: set[frozenset[Pieces]] = set()
    while frozenset(rule) not in seen and len(seen) < 2 * MOST_CAUSES:
        seen.add(frozenset(rule))
        # Place each piece again, which costs no call where the answers so far already agree with it.
        for piece in sorted(_pieces(rule)):
            group = next(group for group in rule if piece in group)
            others = tuple(other for other in rule if other != group)
            rule = await _bisect(probes, others, group - {piece}, pool, sure)
        if len(_pieces(rule)) == MOST_CAUSES:
            break
        # Together: a piece that a group needs. Then instead: a piece that starts a group of its own.
        for group in (*rule, frozenset[int]()):
            grown = await _bisect(probes, tuple(other for other in rule if other != group), group, pool, sure)
            if set(grown) != set(rule):
                rule = grown
                break
    return tuple(sorted(rule, key=min))


def _pieces(rule: Rule) -> Pieces:
    return frozenset[int]().union(*rule)


async def _bisect(probes: _Probes, others: Rule, group: Pieces, pool: Pieces, sure: float) -> Rule:
    """The rule of `others` and `group`, with the one piece that the group lacks if it lacks one.

    Each probe holds the group, leaves the other groups out, and keeps the first k of the remaining pieces.
    """
    order = sorted(pool - group - _pieces(others))
    outside = probes.everything - pool
    held = outside | group
    # Threshold k says that the outcome needs order[k - 1]. "No piece" is threshold 0 for a group that may be
    # complete, and lies past the end for a group that is yet to start.
    none = 0 if group else len(order) + 1
    prior = np.r_[0.0, np.full(len(order), 1 / max(len(order), 1)), 0.0]
    prior[none] = 1 if group or others or not order else 0
    fit = _likelihood(probes, others, group, outside, order)
    for rounds_left in range(12 + 4 * len(order).bit_length(), -1, -1):
        posterior = prior * fit()
        posterior /= posterior.sum()
        best = int(posterior.argmax())
        if posterior[best] >= (_SURE_OF_NONE if best == none else sure) or not rounds_left:
            break
        below = posterior.cumsum()[:-1]
        sets = []
        for i in range(probes.width):
            nearest = np.abs(below - (i + 1) / (probes.width + 1)).argsort(kind="stable")
            useful = nearest[np.minimum(below, 1 - below)[nearest] > 1e-3][:3]
            prefixes = (held.union(order[:k]) for k in useful)
            if (kept := next((each for each in prefixes if not probes.spent(each)), None)) is not None:
                sets.append(kept)
        if not sets:
            break
        await probes.ask(sets)
    group = group if best == none else group | {order[best - 1]}
    return (*others, group) if group else others


def _likelihood(
    probes: _Probes, others: Rule, group: Pieces, outside: Pieces, order: list[int]
) -> Callable[[], NDArray[np.float64]]:
    """A function for the likelihood of all answers so far under each threshold of `_bisect`, up to a factor.

    The outcome has one unknown rate where the rule predicts it and another elsewhere. Both are integrated out.
    """
    right, wrong = (3, 0.003) if probes.deterministic else (3, 0.3)
    columns = np.array(order, dtype=int)

    def fit() -> NDArray[np.float64]:
        rows = probes.calls - probes.invalid
        kept, outcomes = probes.kept[:rows], probes.outcomes[:rows]
        if outside:
            relevant = kept[:, list(outside)].all(axis=1)
            kept, outcomes = kept[relevant], outcomes[relevant]
        predicted = np.zeros((len(kept), len(order) + 2), dtype=bool)
        predicted[:, 0] = True
        predicted[:, 1:-1] = kept[:, columns]
        predicted &= kept[:, list(group)].all(axis=1, keepdims=True)
        for other in others:
            predicted |= kept[:, list(other)].all(axis=1, keepdims=True)
        hits, misses = predicted[outcomes].sum(axis=0), predicted[~outcomes].sum(axis=0)
        log = betaln(right + hits, wrong + misses)
        log += betaln(wrong + outcomes.sum() - hits, right + (~outcomes).sum() - misses)
        likelihood: NDArray[np.float64] = np.exp(log - log.max())
        return likelihood

    return fit


class _Confirmation:
    """Tests each piece of a rule on fresh prompts: its group whole, against its group without it.

    An arm is the set of the rule's pieces that a prompt keeps. Pieces with an arm in common share its calls.
    """

    def __init__(self, probes: _Probes, rule: Rule, rng: random.Random) -> None:
        self.probes, self.rule, self.rng = probes, rule, rng
        self.sides = {piece: (group, group - {piece}) for group in rule for piece in sorted(group)}
        self.counts = {arm: Count() for pair in self.sides.values() for arm in pair}
        self.evidence = dict.fromkeys(self.sides, 1.0)
        self.unrelated = sorted(probes.everything - _pieces(rule))
        self.used: set[Pieces] = set()

    async def run(self, alpha: float) -> Finding:
        calls = invalid = 0
        while True:
            unproven = [piece for piece, evidence in self.evidence.items() if evidence < 1 / alpha]
            doubtful = unproven or [piece for piece in self.sides if not self._stands_out(piece)]
            if not doubtful:
                return self._found()
            arms = list(dict.fromkeys(arm for piece in doubtful for arm in self.sides[piece]))
            if invalid >= 8 and 3 * invalid > calls:
                return Finding("inconclusive", UNREADABLE)
            if min(self.evidence.values()) < GIVE_UP or calls >= _MOST_TRIALS * len(self.counts):
                return self._rejected()
            drawn = (self._background(arms) for _ in range(self.probes.width))
            backgrounds = [background for background in drawn if background is not None]
            if not backgrounds:
                return await self._exhaust()
            if unproven:
                chosen = [self.rng.choice(arms) for _ in backgrounds]
            else:
                # The evidence is in, so these calls can only overturn it, and need no coin.
                arms.sort(key=lambda arm: self.counts[arm].trials)
                chosen = [arms[i % len(arms)] for i in range(len(backgrounds))]
            replies = await self.probes.ask([a | b for a, b in zip(chosen, backgrounds, strict=True)])
            calls, invalid = calls + len(replies), invalid + replies.count(None)
            for arm, reply in zip(chosen, replies, strict=True):
                if reply is not None:
                    self._bet(unproven, arm, reply)

    def _background(self, arms: list[Pieces]) -> Pieces | None:
        """The unrelated pieces less a few, such that no arm's prompt has been sent. None if there is none."""
        count = len(self.unrelated)
        few = min(self.rng.randint(2, 4), math.ceil(count / 4))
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
                self.evidence[piece] *= (
                    2 * (with_it if arm == sides[0] else without_it) / (with_it + without_it)
                )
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
        )

    async def _exhaust(self) -> Finding:
        """With no fresh prompt left, accept only a rule that every possible prompt bears out."""
        count, size = len(self.unrelated), len(self.sides)
        prompts = len(self.counts) << count
        # The rule was picked on some of these prompts, so it must beat every rule of its size by that margin.
        rivals = math.comb(count + size, size) * (2 if size > 1 else 1)
        if prompts > 64 or 2 ** (prompts - 1) < rivals / ALPHAS[0]:
            return Finding("inconclusive", TOO_FEW_PIECES) if prompts <= 64 else self._rejected()
        backgrounds = [kept for k in range(count + 1) for kept in combinations(self.unrelated, k)]
        for arm in self.counts:
            sets = [arm.union(kept) for kept in backgrounds]
            await self.probes.ask([kept for kept in sets if kept not in self.probes.answers])
            self.counts[arm] = _count(self.probes.answers[kept][0] for kept in sets)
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

    def idle(self) -> set[int]:
        """The pieces without which the outcome nearly always went on."""
        without = {piece: self.counts[sides[1]] for piece, sides in self.sides.items()}
        return {piece for piece, count in without.items() if count.trials >= 2 and count.rate >= 0.75}
