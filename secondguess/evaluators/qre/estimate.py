"""The estimators of λ, for a player who picks action a with probability ∝ exp(λ·u(a))."""

import math
from collections.abc import Iterable
from typing import get_args

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq

from secondguess.core.errors import InputError, unknown
from secondguess.core.statistics import Floats
from secondguess.evaluators.qre.fixed_point import Trace
from secondguess.evaluators.qre.game import (
    ROUNDING,
    Arrays,
    averaged,
    checked_counts,
    checked_payoffs,
    numbers,
    shortfall,
)
from secondguess.evaluators.qre.likelihood import FARTHEST, Fit, Likelihood, Method
from secondguess.evaluators.qre.posterior import Prior

Situation = tuple[ArrayLike, ArrayLike]
"""The expected payoff of each action, and how often each was chosen."""


def fit_qre(
    payoffs: Arrays,
    counts: Arrays,
    *,
    method: str = "fixed-point",
    unit: str = "payoff unit",
    prior: Prior = (2, 1),
) -> Fit:
    """The one λ that best explains all players' choices in a normal-form game.

    `payoffs` holds one array for each player, with one axis for each player, and `counts` one list for each.
    The log-likelihood is Σ count·log probability. The probabilities are those of the logit equilibrium for
    "fixed-point", and logit responses to the others' observed frequencies for "empirical".
    """
    if method not in get_args(Method):
        raise unknown("method", method, get_args(Method))
    tables = checked_payoffs(payoffs)
    lists = checked_counts(counts, tables[0].shape)
    if method == "empirical":
        return fit_empirical(_situations(tables, lists), unit=unit, prior=prior)
    trace = Trace(tables, lists)
    fit = trace.likelihood().fit("fixed-point", lists, unit, prior)
    return fit.replace(warnings=[*fit.warnings, *trace.warnings()])


def _situations(payoffs: list[Floats], counts: list[Floats]) -> list[Situation]:
    for seat, each in enumerate(counts, 1):
        if not each.any():
            raise InputError(
                f"The counts of player {seat} are all zero. The empirical method needs everyone's."
            )
    shares = [each / each.sum() for each in counts]
    situations: list[Situation] = []
    for player, table in enumerate(payoffs):
        own_first, others = np.moveaxis(table, player, 0), shares[:player] + shares[player + 1 :]
        expected, sizes = averaged(own_first, others), averaged(np.abs(own_first), others)
        # At a mixed equilibrium the terms cancel, and what rounding leaves must not pass for a preference.
        tied = expected.max() / 2 - expected / 2 <= ROUNDING * sizes
        situations.append((np.where(tied, expected.max(), expected), counts[player]))
    return situations


def fit_empirical(situations: Iterable[Situation], *, unit: str, prior: Prior = (2, 1)) -> Fit:
    """One λ for choices among actions whose expected payoffs are known. Each situation has its own propensities."""
    pairs = list(situations)
    payoffs = [numbers(each, f"The payoffs of situation {n}") for n, (each, _) in enumerate(pairs, 1)]
    if any(each.ndim != 1 or not each.size for each in payoffs):
        raise InputError("Each situation needs a list of payoffs, one for each action.")
    counts = checked_counts([each for _, each in pairs], [each.size for each in payoffs], "situation")
    return _logit_likelihood(payoffs, counts).fit("empirical", counts, unit, prior)


def _logit_likelihood(payoffs: list[Floats], counts: list[Floats]) -> Likelihood:
    """It is concave in λ, so its peak is where the expected regret equals the observed regret."""
    sizes = [each.size for each in payoffs]
    starts = np.cumsum([0, *sizes[:-1]])
    halves = np.concatenate([shortfall(each, each.max()) for each in payoffs])
    scale = float(halves.max()) or 1.0
    regrets = 2 * (halves / scale)
    totals = np.array([each.sum() for each in counts])
    observed = float(np.concatenate(counts) @ regrets)

    def curve(scaled: Floats) -> Floats:
        sums = np.add.reduceat(np.exp(-np.outer(scaled, regrets)), starts, axis=1)
        heights: Floats = -scaled * observed - np.log(sums) @ totals
        return heights

    def probs(scaled: float) -> Floats:
        weights = np.exp(-scaled * regrets)
        shares: Floats = weights / np.repeat(np.add.reduceat(weights, starts), sizes)
        return shares

    def slope(log_scaled: float) -> float:
        return float(np.add.reduceat(probs(math.exp(log_scaled)) * regrets, starts) @ totals) - observed

    least, most = math.log(1e-12), math.log(FARTHEST)
    best: float | None = None
    if slope(least) <= 0:
        best = 0.0
    elif slope(most) < 0:
        best = math.exp(brentq(slope, least, most, xtol=1e-14, maxiter=500))
    peak = FARTHEST if best is None else best
    knots = np.union1d(np.geomspace(1e-3, FARTHEST, 104), [0, peak])
    height = float(curve(np.array([peak]))[0])
    return Likelihood(curve, knots, scale, best, height, np.split(probs(peak), starts[1:]))
