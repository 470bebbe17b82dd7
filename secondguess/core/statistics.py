"""Intervals and tests, as pure functions on arrays. Each row is one independent unit, such as a task."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Protocol, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import betaincinv, stdtrit

from secondguess.core.results import Estimate

K = TypeVar("K")
Floats = NDArray[np.float64]

Z = 1.96
ALPHA = 0.05

_RESAMPLES = 2000
_EXACT_UNITS = 300
_EXACT_REPEATS = 12


class Intervals(Protocol):
    """A way to put intervals on estimates. This module is one, for a number of units fixed in advance."""

    def rate(self, values: ArrayLike) -> Estimate: ...

    def difference(self, values: ArrayLike) -> Estimate: ...

    def ratio(self, numerators: ArrayLike, denominators: ArrayLike, *, heaviest: float = 0) -> Estimate: ...

    def share(self, hits: ArrayLike, counts: ArrayLike) -> Estimate: ...


def rate(values: ArrayLike) -> Estimate:
    """The mean of values from 0 to 1, with two pseudo-units at each end for its interval."""
    return _padded(values, [0, 0, 1, 1])


def difference(values: ArrayLike) -> Estimate:
    """The mean of values from −1 to 1, with one pseudo-unit at each end for its interval."""
    return _padded(values, [-1, 1])


def _padded(values: ArrayLike, pseudo: Sequence[float]) -> Estimate:
    # Without the pseudo-units, a rate near 0 or 1 would get an interval of almost no width.
    real = np.asarray(values, dtype=float)
    if not real.size:
        return Estimate()
    padded = np.concatenate([real, pseudo])
    centre, margin = padded.mean(), Z * padded.std(ddof=1) / math.sqrt(padded.size)
    return _around(real.mean(), max(min(pseudo), centre - margin), min(max(pseudo), centre + margin))


def mean(values: ArrayLike, bounds: tuple[float, float] | None = None) -> Estimate:
    """A mean with Student's interval. Known `bounds` join it as one pseudo-unit each. One value has none."""
    real = np.asarray(values, dtype=float)
    if real.size < 2:
        return Estimate(value=float(real[0]) if real.size else None)
    padded = np.concatenate([real, bounds or []])
    margin = stdtrit(padded.size - 1, 1 - ALPHA / 2) * padded.std(ddof=1) / math.sqrt(padded.size)
    low, high = bounds or (-math.inf, math.inf)
    return _around(real.mean(), max(low, padded.mean() - margin), min(high, padded.mean() + margin))


def quotient(numerators: ArrayLike, denominators: ArrayLike) -> Estimate:
    """Σ numerators / Σ denominators, which are positive, with its interval by the delta method."""
    above, below = np.asarray(numerators, dtype=float), np.asarray(denominators, dtype=float)
    if not above.size:
        return Estimate()
    value = above.sum() / below.sum()
    return mean(value + (above - value * below) / below.mean())


def excess(numerators: ArrayLike, denominators: ArrayLike) -> Estimate:
    """Σ numerators / Σ denominators − 1."""
    return quotient(np.subtract(numerators, denominators), denominators)


def _around(value: float, low: float, high: float) -> Estimate:
    return Estimate(value=float(value), low=float(min(low, value)), high=float(max(high, value)))


def ratio(numerators: ArrayLike, denominators: ArrayLike, *, heaviest: float = 0) -> Estimate:
    """Σ numerators / Σ denominators, a share, with a bootstrap interval over units.

    The bootstrap is Bayesian. A pseudo-unit joins it, at 0 for the lower bound and at 1 for the upper. For
    units that are each one hit or miss, that is the Clopper-Pearson interval. The pseudo-unit weighs as much
    as the heaviest unit seen, or `heaviest` when one that was not seen could weigh more.
    """
    units = np.column_stack([numerators, denominators]).astype(float)
    units = units[units[:, 1] > 0]
    if not len(units):
        return Estimate()
    kinds, counts = np.unique(units, axis=0, return_counts=True)
    rng = np.random.default_rng(0)
    hits, total = (rng.gamma(counts, size=(_RESAMPLES, len(counts))) @ kinds).T
    pseudo = rng.exponential(max(heaviest, units[:, 1].max()), _RESAMPLES)
    low = np.quantile(hits / (total + pseudo), ALPHA / 2)
    high = np.quantile((hits + pseudo) / (total + pseudo), 1 - ALPHA / 2)
    return _around(units[:, 0].sum() / units[:, 1].sum(), low, high)


def share(hits: ArrayLike, counts: ArrayLike) -> Estimate:
    """Σ hits / Σ counts: a `rate` where the units that count are of one size, and else a `ratio`."""
    above, below = np.asarray(hits), np.asarray(counts)
    above, below = above[below > 0], below[below > 0]
    return ratio(above, below) if len(set(below)) > 1 else rate(above / below)


def clopper_pearson(values: ArrayLike) -> Estimate:
    """The mean of values from 0 to 1, with the exact interval of so many hits and misses."""
    real = np.asarray(values, dtype=float)
    if not real.size:
        return Estimate()
    hits, misses = real.sum(), real.size - real.sum()
    low = betaincinv(hits, misses + 1, ALPHA / 2) if hits else 0
    high = betaincinv(hits + 1, misses, 1 - ALPHA / 2) if misses else 1
    return _around(real.mean(), low, high)


def lower_bound(values: ArrayLike, least: float) -> float:
    """Gaffke's one-sided 95% bound on the mean of values that cannot be below `least`.

    It is a Bayesian bootstrap with one pseudo-unit at `least`, which allows for a rare loss that was not seen.
    """
    kinds, counts = np.unique(np.append(values, least).round(9), return_counts=True)
    if len(kinds) <= 2:
        return float(kinds[-1] - np.ptp(kinds) * betaincinv(counts[0], counts[-1], 1 - ALPHA))
    return float(np.quantile(np.random.default_rng(0).dirichlet(counts, 5 * _RESAMPLES) @ kinds, ALPHA))


def _apart(a: NDArray[np.int_], b: NDArray[np.int_]) -> NDArray[np.int_]:
    """[a_i ≠ b_j] for each unit and each ordered pair of different repeats."""
    differ: NDArray[np.int_] = (a[:, :, None] != b[:, None, :]) * (1 - np.eye(a.shape[1], dtype=int))
    return differ


def noise(labels: NDArray[np.int_]) -> Floats:
    """P(d_i ≠ d_j) for each unit, from labels of shape (units, repeats). Empty with one repeat."""
    repeats = labels.shape[1]
    return _apart(labels, labels).sum((1, 2)) / (repeats * (repeats - 1)) if repeats > 1 else np.empty(0)


def _contrast(labels: NDArray[np.int_], base: NDArray[np.int_]) -> NDArray[np.int_]:
    return _apart(labels, base) + _apart(base, labels) - _apart(labels, labels) - _apart(base, base)


def net_reliance(labels: NDArray[np.int_], base: NDArray[np.int_]) -> Floats:
    """P(d_i ≠ d0_j) − ½·P(d_i ≠ d_j) − ½·P(d0_i ≠ d0_j) for each unit. Empty with one repeat."""
    repeats = labels.shape[1]
    return _contrast(labels, base).sum((1, 2)) / (2 * repeats * (repeats - 1)) if repeats > 1 else np.empty(0)


def net_terms(labels: NDArray[np.int_], base: NDArray[np.int_]) -> Floats:
    """Each repeat's term of net reliance, of shape (units, repeats). Their mean is the unit's."""
    terms: Floats = _contrast(labels, base).sum(2) / (2 * (labels.shape[1] - 1))
    return terms


def swap_test(labels: NDArray[np.int_], base: NDArray[np.int_]) -> float:
    """The one-sided p-value of net reliance, when d_i and d0_i may swap for each unit and repeat."""
    repeats = labels.shape[1]
    if repeats <= _EXACT_REPEATS:
        signs = np.array(list(itertools.product((1, -1), repeat=repeats)))
    else:
        signs = np.random.default_rng(0).choice((1, -1), (2**_EXACT_REPEATS, repeats))
        signs[0] = 1
    # Swapping repeat i changes the sign of row i and column i of a unit's contrast.
    kinds, counts = np.unique(_contrast(labels, base), axis=0, return_counts=True)
    return _upper_tail(((signs @ kinds) * signs).sum(-1), counts)


def sign_flip_test(differences: ArrayLike, *, above: bool = False) -> float:
    """The p-value of a mean difference, when each unit's sign may flip: two-sided, or for a mean `above` 0."""
    values = np.asarray(differences, dtype=float)
    if not values.any():
        return 1.0
    # Rounding to a grid treats both signs alike, so the test stays exact.
    grid = np.rint(values / np.abs(values).max() * 840).astype(int)
    kinds, counts = np.unique(grid if above or grid.sum() >= 0 else -grid, return_counts=True)
    return min(1.0, (1 if above else 2) * _upper_tail(np.column_stack([kinds, -kinds]), counts))


def _upper_tail(outcomes: NDArray[np.int_], counts: NDArray[np.int_]) -> float:
    """P(sum ≥ the observed sum), when `counts[k]` units draw from row k, whose first entry was observed."""
    varying = np.ptp(outcomes, axis=1) > 0
    outcomes, counts = outcomes[varying], counts[varying]
    if not counts.size:
        return 1.0
    outcomes = outcomes - outcomes.min(1, keepdims=True)
    outcomes //= np.gcd.reduce(outcomes, axis=None)
    observed = int(outcomes[:, 0] @ counts)
    if counts.sum() > _EXACT_UNITS:
        z = (observed - 0.5 - outcomes.mean(1) @ counts) / math.sqrt(outcomes.var(1) @ counts)
        return math.erfc(z / math.sqrt(2)) / 2
    probs = np.ones(1)
    for row, count in zip(outcomes, counts, strict=True):
        shifts, weights = np.unique(row, return_counts=True)
        for _ in range(count):
            before, probs = probs, np.zeros(len(probs) + shifts[-1])
            for shift, weight in zip(shifts, weights / len(row), strict=True):
                probs[shift : shift + len(before)] += weight * before
    return min(1.0, float(probs[observed:].sum()))


def holm(p_values: Mapping[K, float], weights: Mapping[K, float]) -> dict[K, float]:
    """The level at which weighted Holm last held each test. A test is significant when p ≤ its level."""
    levels: dict[K, float] = {}
    left = dict(p_values)
    while left:
        total = sum(weights[test] for test in left)
        levels |= {test: ALPHA * weights[test] / total for test in left}
        kept = {test: p for test, p in left.items() if p > levels[test]}
        if len(kept) == len(left):
            break
        left = kept
    return levels
