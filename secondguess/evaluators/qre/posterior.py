"""The posterior of λ under a Gamma prior, by quadrature in log λ. Nothing is sampled."""

import math
from collections.abc import Callable

import numpy as np

from secondguess.core.errors import InputError
from secondguess.core.results import Estimate
from secondguess.core.statistics import ALPHA, Floats

Prior = tuple[float, float]
"""The shape and the rate of a Gamma distribution."""

_NEGLIGIBLE = 25
_SEARCH_POINTS = 513
_FINE_POINTS = 8001
_PLOT_POINTS = 81


def check_prior(prior: Prior) -> None:
    shape, rate = prior
    if not (1e-6 <= shape <= 1e6 and 1e-100 <= rate <= 1e100):
        raise InputError(
            f"The prior needs a shape from 1e-6 to 1e6 and a rate from 1e-100 to 1e100, not {shape:g},{rate:g}."
        )


def posterior(
    log_likelihood: Callable[[Floats], Floats], landmarks: Floats, prior: Prior
) -> tuple[Estimate, list[tuple[float, float]]]:
    """The mean with its 95% highest-density interval, and points of the density, scaled to a peak of 1.

    The likelihood takes log λ. `landmarks` are values of log λ that span its features and include its peak.
    """
    shape, rate = prior

    def log_mass(logs: Floats) -> Floats:
        return shape * logs - np.exp(np.minimum(logs + math.log(rate), 600)) + log_likelihood(logs)

    centre = math.log(shape / rate)
    start, stop = min(centre, landmarks.min()) - _NEGLIGIBLE, math.log((shape + 1e12) / rate)
    logs = np.union1d(np.linspace(start, stop, _SEARCH_POINTS), [*landmarks[landmarks < stop], centre])
    heights = log_mass(logs)
    for _ in range(12):
        kept = np.flatnonzero(heights >= heights.max() - _NEGLIGIBLE)
        start, stop = logs[max(kept[0] - 1, 0)], logs[min(kept[-1] + 1, logs.size - 1)]
        settled = stop - start > (logs[-1] - logs[0]) / 2
        logs = np.union1d(np.linspace(start, stop, _SEARCH_POINTS), logs[kept])
        heights = log_mass(logs)
        if settled:
            break

    fine, width = np.linspace(start, stop, _FINE_POINTS, retstep=True)
    heights = np.interp(fine, logs, heights - heights.max())
    mass = np.exp(heights)
    # All that lies below the grid, which is much when the shape is small.
    mass[0] /= -math.expm1(-shape * width)
    mass /= mass.sum()
    values, log_density = np.exp(fine), heights - fine
    order = np.argsort(-log_density)
    cumulative = np.cumsum(mass[order])
    inside, shown = (order[: np.searchsorted(cumulative, share) + 1] for share in (1 - ALPHA, 0.999))
    low = 0.0 if shape <= 1 and inside.min() == 0 else values[inside.min()]
    points = np.linspace(values[shown.min()], values[shown.max()], _PLOT_POINTS)
    density = np.interp(
        np.log(np.maximum(points, math.ulp(0))), fine, np.exp(log_density - log_density.max())
    )
    estimate = Estimate(value=float(mass @ values), low=float(low), high=float(values[inside.max()]))
    return estimate, list(zip(points.tolist(), density.tolist(), strict=True))
