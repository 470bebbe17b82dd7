"""Tests and intervals that stay valid however the data decide when to stop, by betting against each mean.

A gambler stakes a fixed share of her wealth on each unit lying above a claimed mean. If the claim is true the game
is fair, and by Ville's inequality her wealth ever grows k-fold with a chance of at most 1/k. The wealth here is the
mean over several stakes, so it does not depend on the order of the units.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq

from secondguess.core.results import Estimate
from secondguess.core.statistics import ALPHA, Floats

STAKES = np.array([0.02, 0.05, 0.1, 0.2, 0.3, 0.45, 0.6, 0.75, 0.85, 0.95])
"""Small stakes find a small effect among many units, and large ones a large effect among few."""

_TINY = 1e-9


def _log_wealth(returns: Floats, counts: ArrayLike = 1) -> Floats:
    """The last axis has each unit's return on a stake, which is at least −1, and which `counts` units had."""
    each = np.stack([(np.log1p(stake * returns) * counts).sum(-1) for stake in STAKES])
    wealth: Floats = np.logaddexp.reduce(each) - np.log(len(STAKES))
    return wealth


def betting_test(values: ArrayLike, *, above: bool = False) -> Floats:
    """The p-value of a mean of 0, for values from −1 to 1 on the last axis: two-sided, or for a mean `above` 0."""
    real = np.asarray(values, dtype=float)
    wealth = _log_wealth(real) if above else np.logaddexp(_log_wealth(real), _log_wealth(-real)) - np.log(2)
    p: Floats = np.exp(-np.maximum(wealth, 0))
    return p


def _lowest(hits: Floats, sizes: Floats, counts: ArrayLike) -> float:
    """The least Σ hits / Σ sizes that betting has not ruled out, where 0 ≤ hits ≤ sizes ≤ 1."""

    def surplus(share: float) -> float:
        return float(_log_wealth(hits / share - sizes, counts) - np.log(2 / ALPHA))

    return float(brentq(surplus, _TINY, 1, xtol=1e-6)) if surplus(_TINY) > 0 else 0.0


def _share(hits: Floats, sizes: Floats) -> Estimate:
    if not sizes.any():
        return Estimate()
    kinds, counts = np.unique(np.column_stack([hits, sizes]), axis=0, return_counts=True)
    above, below = kinds.T
    return Estimate(
        value=float(hits.sum() / sizes.sum()),
        low=_lowest(above, below, counts),
        high=1 - _lowest(below - above, below, counts),
    )


@dataclass(frozen=True)
class ConfidenceSequences:
    """95% intervals that hold at all sample sizes at once. No unit counts for more than `repeats` cases."""

    repeats: int

    def rate(self, values: ArrayLike) -> Estimate:
        real = np.asarray(values, dtype=float)
        return _share(real, np.ones_like(real))

    def difference(self, values: ArrayLike) -> Estimate:
        real = np.asarray(values, dtype=float)
        half = self.rate((real + 1) / 2)
        if half.low is None or half.high is None:
            return half
        return Estimate(value=float(real.mean()), low=2 * half.low - 1, high=2 * half.high - 1)

    def ratio(self, numerators: ArrayLike, denominators: ArrayLike, *, heaviest: float = 0) -> Estimate:
        most = heaviest or self.repeats
        return _share(np.divide(numerators, most), np.divide(denominators, most))

    def share(self, hits: ArrayLike, counts: ArrayLike) -> Estimate:
        return self.ratio(hits, counts)
