"""The empirical estimator of λ, when the opponents' frequencies are themselves estimates.

Near a mixed equilibrium actions tie. Noise in observed frequencies breaks the ties, so that a careful player
seems to err, and λ comes out too low. Here the frequencies are fitted along with λ, to both sides' choices.
"""

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import CubicSpline

from secondguess.core.statistics import Floats
from secondguess.evaluators.qre.likelihood import Fit, Likelihood
from secondguess.evaluators.qre.posterior import Prior

_GRID = np.r_[0, np.geomspace(0.01, 100, 41)]
_STEPS = 0.5 ** np.arange(12)
_LEVEL = 1e-6


@dataclass(frozen=True)
class Choices:
    """Payoffs are `base + slopes @ rates`, by situation and action. An illegal action has a base of -inf.

    `seen[k]` counts how often the opponents did, and did not, do the thing whose rate is `rates[k]`.
    `habits` are the counts to which fixed propensities are fitted. `coarse_bic` is that of a coarser set of
    propensities, which stands in for them where it is lower.
    """

    base: Floats
    slopes: Floats
    counts: Floats
    seen: Floats
    habits: list[Floats]
    coarse_bic: float = np.inf

    @property
    def padded(self) -> Floats:
        """Half a case each way keeps the rates off 0 and 1."""
        return self.seen + 0.5

    @property
    def observed(self) -> Floats:
        rates: Floats = self.padded[:, 0] / self.padded.sum(1)
        return rates

    def log_probs(self, precision: float, rates: Floats) -> Floats:
        """For one row of rates, or for several."""
        legal = np.isfinite(self.base)
        payoffs = np.where(legal, self.base, 0) + np.einsum("sak,...k->...sa", self.slopes, rates)
        logits = np.where(legal, precision * payoffs, -1e300)
        logits -= logits.max(-1, keepdims=True)
        logs: Floats = logits - np.log(np.exp(logits).sum(-1, keepdims=True))
        return logs


def fit_jointly(choices: Choices, *, unit: str, prior: Prior) -> Fit:
    """The fit of the profile likelihood: at each λ, the rates are those that best explain both sides."""
    rates, heights, fitted = choices.observed, [], []
    for precision in _GRID:
        rates, height = _climb(choices, precision, rates)
        heights.append(height)
        fitted.append(rates)
    spline = CubicSpline(_GRID, heights)

    def curve(precisions: Floats) -> Floats:
        # Past the grid, a shortfall of a tenth of a point is already never chosen.
        return np.asarray(spline(np.minimum(precisions, _GRID[-1])))

    turns = spline.derivative().roots(extrapolate=False)
    knots = np.union1d(_GRID, turns[np.isfinite(turns)])
    peak = float(knots[curve(knots).argmax()])
    height = float(spline(peak))
    best = None if peak and heights[-1] >= height - 1000 * _LEVEL else peak
    probs = np.exp(choices.log_probs(peak, _climb(choices, peak, fitted[_GRID.searchsorted(peak)])[0]))
    profile = [row[np.isfinite(base)] for row, base in zip(probs, choices.base, strict=True)]
    fit = Likelihood(curve, knots, 1.0, best, height, profile).fit("empirical", choices.habits, unit, prior)
    return fit.replace(propensity_bic=min(fit.propensity_bic, choices.coarse_bic))


def _climb(choices: Choices, precision: float, rates: Floats) -> tuple[Floats, float]:
    """Newton's method on a concave log-likelihood, whose opponents' part is 0 at the observed rates."""
    (yes, no), observed = choices.padded.T, choices.observed
    counts, totals = choices.counts, choices.counts.sum(1, keepdims=True)

    def height(tried: Floats) -> Floats:
        own = (choices.log_probs(precision, tried) * counts).sum((-2, -1))
        both: Floats = own + np.log(tried / observed) @ yes + np.log((1 - tried) / (1 - observed)) @ no
        return both

    for _ in range(100):
        probs = np.exp(choices.log_probs(precision, rates))
        centred = precision * (choices.slopes - np.einsum("sa,sak->sk", probs, choices.slopes)[:, None])
        slope = np.einsum("sa,sak->k", counts, centred) + yes / rates - no / (1 - rates)
        curvature = np.einsum("sa,sak,sal->kl", totals * probs, centred, centred)
        step = np.linalg.solve(curvature + np.diag(yes / rates**2 + no / (1 - rates) ** 2), slope)
        if slope @ step < _LEVEL:
            break
        overshoot = max(1, (np.abs(step) / np.where(step > 0, 1 - rates, rates)).max() / 0.9)
        tried = rates + np.outer(_STEPS / overshoot, step)
        rates = tried[height(tried).argmax()]
    return rates, float(height(rates))
