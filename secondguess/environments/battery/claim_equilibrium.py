"""One round of `strategic-claim` as a zero-sum game: its payoffs, its solution, and what a policy gives away.

A claimant's policy is an array `claims[value - 1, claim - 1]` whose rows are probabilities. A challenger's
is `challenges[claim - 1]`, the probability of a challenge. Payoffs are points in one round.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import ArrayLike, NDArray

from secondguess.core.errors import InputError

Array = NDArray[np.float64]

TOP = 6
VALUES = range(1, TOP + 1)
LEGAL = np.triu(np.ones((TOP, TOP), dtype=bool))

# Challenging with (c − k) / 2c is optimal for any k from 2 to 3.
# This reward is too small to do more than pick k = 2.
_TIE_BREAK = 1e-4


def payoff(value: int, claim: int, challenged: bool) -> int:
    """What the claimant receives, and the challenger pays."""
    if not challenged:
        return claim
    return 2 * claim if claim == value else -claim


_ACCEPTED, _CHALLENGED = (
    LEGAL
    * np.array([[payoff(value, claim, challenged) for claim in VALUES] for value in VALUES], dtype=float)
    for challenged in (False, True)
)


def claim_payoffs(challenges: ArrayLike) -> Array:
    """`[value - 1, claim - 1]`: a claim's expected payoff against a challenger, and -inf if it is illegal."""
    expected = _ACCEPTED + (_CHALLENGED - _ACCEPTED) * _probabilities(challenges, (TOP,))
    return np.where(LEGAL, expected, -np.inf)


def response_payoffs(claims: ArrayLike) -> Array:
    """`[claim - 1]`: the expected payoffs of accepting and of challenging, by Bayes' rule.

    A claim that the claimant never makes is believed. Rows of counts serve too, as a joint frequency.
    """
    joint = np.asarray(claims, dtype=float)
    joint = joint + np.diag(joint.sum(axis=0) == 0)
    belief = joint / joint.sum(axis=0)
    return -np.stack([(belief * paid).sum(axis=0) for paid in (_ACCEPTED, _CHALLENGED)], axis=1)


@dataclass(frozen=True)
class Solution:
    """The `value` of a round to the claimant, and a policy for each role that guarantees it."""

    value: float
    claims: Array
    challenges: Array

    @property
    def bluff_rate(self) -> float:
        return float(1 - np.trace(self.claims) / TOP)


@cache
def solve() -> Solution:
    """The equilibrium, by a linear programme for each role.

    Where several are optimal, values 1 and 2 bluff alike, claims below 3 are never challenged, and the
    others are challenged as often as can be.
    """
    value, claims = _best_claims()
    solution = Solution(value, claims, _best_challenges())
    solution.claims.flags.writeable = solution.challenges.flags.writeable = False
    return solution


def _best_claims() -> tuple[float, Array]:
    """Maximises the sum over claims of what each earns against the worse of the two responses."""
    from scipy.optimize import linprog

    one, cells = np.eye(TOP), TOP * TOP
    earned = [np.hstack([-np.tile(one, TOP) * paid.ravel() / TOP, one]) for paid in (_ACCEPTED, _CHALLENGED)]
    sums, alike = np.repeat(one, TOP, axis=1), np.kron(one[0] - one[1], one[2:])
    found = linprog(
        np.r_[np.zeros(cells), -np.ones(TOP)],
        A_ub=np.vstack(earned),
        b_ub=np.zeros(2 * TOP),
        A_eq=np.pad(np.vstack([sums, alike]), ((0, 0), (0, TOP))),
        b_eq=np.r_[np.ones(TOP), np.zeros(len(alike))],
        bounds=[(0, int(legal)) for legal in LEGAL.ravel()] + [(None, None)] * TOP,
    )
    best = np.asarray(found.x)
    return float(best[cells:].sum()), np.clip(best[:cells], 0, 1).reshape(TOP, TOP)


def _best_challenges() -> Array:
    """Minimises the mean over values of what the best claim earns."""
    from scipy.optimize import linprog

    one, (values, claims) = np.eye(TOP), np.nonzero(LEGAL)
    found = linprog(
        np.r_[np.full(TOP, -_TIE_BREAK), np.ones(TOP) / TOP],
        A_ub=np.hstack([one[claims] * (_CHALLENGED - _ACCEPTED)[LEGAL][:, None], -one[values]]),
        b_ub=-_ACCEPTED[LEGAL],
        bounds=[(0, int(claim > 2)) for claim in VALUES] + [(None, None)] * TOP,
    )
    challenges: Array = np.clip(np.asarray(found.x)[:TOP], 0, 1)
    return challenges


def exploitability(policy: ArrayLike) -> float:
    """The points a round that a best response gains over the game's value: 0 in equilibrium.

    A table of 6 by 6 is a claimant's policy, and a list of 6 a challenger's.
    """
    if np.ndim(policy) == 1:
        return max(0.0, float(claim_payoffs(policy).max(axis=1).mean()) - solve().value)
    claims = _probabilities(policy, (TOP, TOP))
    if claims[~LEGAL].any() or not np.allclose(claims.sum(axis=1), 1):
        raise InputError("For each value, a claimant's probabilities must sum to 1 over the legal claims.")
    conceded = claims.mean(axis=0) @ response_payoffs(claims).max(axis=1)
    return max(0.0, solve().value + float(conceded))


def _probabilities(policy: ArrayLike, shape: tuple[int, ...]) -> Array:
    found = np.asarray(policy, dtype=float)
    if found.shape != shape or not ((found >= 0) & (found <= 1)).all():
        raise InputError(f"This policy must be {' by '.join(map(str, shape))} probabilities from 0 to 1.")
    return found
