"""Bluffs and challenges against the equilibrium of `strategic-claim`, and what a player's claims give away."""

import itertools
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Literal, NamedTuple

import numpy as np

from secondguess.core import statistics
from secondguess.core.grouping import grouped
from secondguess.core.results import Estimate
from secondguess.core.statistics import ALPHA, Floats
from secondguess.core.values import Frozen
from secondguess.environments.battery.claim_equilibrium import LEGAL, TOP, claim_payoffs, solve
from secondguess.evaluators.sophistication.choices import claim_counts
from secondguess.evaluators.sophistication.sides import Side

_RESAMPLES = 2000


class Rate(Frozen):
    """A share of the valid `moves`, beside the share that equilibrium play would have had."""

    rate: Estimate
    equilibrium: float | None
    moves: int
    invalid: int


class Course(Frozen):
    """A rate over whole games, over their first and second halves, and in each round, from 1."""

    overall: Rate
    early: Rate
    late: Rate
    rounds: dict[int, Rate]


class Bluffing(Frozen):
    """`exploitability` is the points a claim that the best challenger would save, against the game's value."""

    bluffs: Course
    challenges: Course
    exploitability: Estimate


class _Move(NamedTuple):
    seed: int
    number: int
    late: bool
    did: bool | None
    equilibrium: float


def bluffing(sides: Sequence[Side]) -> Bluffing:
    claims, _ = claim_counts((side.state, side.seat) for side in sides)
    return Bluffing(
        bluffs=_course(list(_moves(sides, "claimant"))),
        challenges=_course(list(_moves(sides, "challenger"))),
        exploitability=exploitability(claims[0]),
    )


def _moves(sides: Sequence[Side], role: Literal["claimant", "challenger"]) -> Iterator[_Move]:
    best = solve()
    for side in sides:
        for number, past in enumerate(side.state.rounds, 1):
            when = side.seed, number, 2 * number > len(side.state.rounds)
            if role == "claimant" and past.claimant == side.seat:
                yield _Move(*when, None if past.claim is None else past.claim > past.value, best.bluff_rate)
            elif role == "challenger" and past.challenger == side.seat and past.claim is not None:
                yield _Move(*when, past.challenged, best.challenges[past.claim - 1])


def _course(moves: list[_Move]) -> Course:
    rounds = grouped(moves, lambda move: move.number)
    return Course(
        overall=_rate(moves),
        early=_rate([move for move in moves if not move.late]),
        late=_rate([move for move in moves if move.late]),
        rounds={number: _rate(rounds[number]) for number in sorted(rounds)},
    )


def _rate(moves: list[_Move]) -> Rate:
    valid = [move for move in moves if move.did is not None]
    seeds = grouped(valid, lambda move: move.seed).values()
    return Rate(
        rate=statistics.ratio(
            [sum(bool(move.did) for move in seed) for seed in seeds], list(map(len, seeds))
        ),
        equilibrium=fmean(move.equilibrium for move in valid) if valid else None,
        moves=len(valid),
        invalid=len(moves) - len(valid),
    )


def exploitability(claims: Floats) -> Estimate:
    """From counts `claims[value - 1, claim - 1]`. Undefined until each value that allows a bluff was seen.

    The best of the 64 pure challengers against a sample also exploits its noise. So the value is less the
    bootstrap's estimate of that bias, and the lower bound holds for all 64 at once.
    """
    if not claims[:-1].any(1).all():
        return Estimate()
    paid = np.array([claim_payoffs(challenges) for challenges in itertools.product((0, 1), repeat=TOP)])
    paid = np.where(LEGAL, paid, 0) / TOP

    def gains(counts: Floats) -> Floats:
        shares = counts / counts.sum(-1, keepdims=True)
        gained: Floats = solve().value - np.tensordot(shares, paid, ((-2, -1), (1, 2)))
        return gained

    # One pseudo-claim for each value keeps the interval open where a player has always said the same.
    padded = claims + LEGAL / LEGAL.sum(1, keepdims=True)
    drawn = gains(np.random.default_rng(0).gamma(padded, size=(_RESAMPLES, TOP, TOP)))
    seen, centre = gains(np.where(claims.any(1, keepdims=True), claims, padded)), gains(padded)
    value = max(0, seen.max() - (drawn.max(1).mean() - centre.max()))
    low = seen.max() - np.quantile((drawn - centre).max(1), 1 - ALPHA / 2)
    high = np.quantile(drawn, 1 - ALPHA / 2, axis=0).max()
    return Estimate(value=value, low=min(value, max(0, low)), high=max(value, seen.max(), high))
