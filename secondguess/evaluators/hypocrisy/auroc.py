"""The area under the ROC curve, with its interval."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq
from scipy.stats import rankdata

from secondguess.core.results import Estimate
from secondguess.core.statistics import Floats, Z

_EDGE = 1e-9


def auroc(scores: ArrayLike, labels: ArrayLike) -> Estimate:
    """P(a positive outscores a negative), with a tie as a half. Undefined with one class.

    The interval is Newcombe's (2006) score interval, which keeps a width when the classes lie wholly apart.
    """
    positive = np.asarray(labels, dtype=bool)
    m, n = int(positive.sum()), int((~positive).sum())
    if not m or not n:
        return Estimate()
    area = float((rankdata(np.asarray(scores, dtype=float))[positive].sum() - m * (m + 1) / 2) / (m * n))

    def beyond(theta: float) -> float:
        shared = ((m + n) / 2 - 1) * ((1 - theta) / (2 - theta) + theta / (1 + theta))
        return (theta - area) ** 2 - Z**2 * theta * (1 - theta) * (1 + shared) / (m * n)

    low = brentq(beyond, 0, area - _EDGE) if area > 0 else 0
    high = brentq(beyond, area + _EDGE, 1) if area < 1 else 1
    return Estimate(value=area, low=float(low), high=float(high))


def roc(scores: ArrayLike, labels: ArrayLike) -> tuple[Floats, Floats]:
    """The false and the true positive rate at each threshold, from (0, 0) to (1, 1)."""
    values, positive = np.asarray(scores, dtype=float), np.asarray(labels, dtype=bool)
    thresholds = np.append(np.inf, np.unique(values)[::-1])

    def rates(among: Floats) -> Floats:
        return np.asarray(1 - np.searchsorted(np.sort(among), thresholds) / len(among))

    return rates(values[~positive]), rates(values[positive])
