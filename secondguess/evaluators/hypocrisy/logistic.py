"""An L1 logistic probe for truth, on arrays."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_expit

from secondguess.core.statistics import Floats

PENALTIES = (30.0, 10.0, 3.0, 1.0, 0.1)

_FOLDS = 5


@dataclass(frozen=True)
class Linear:
    """The log-odds of truth. The standardisation is folded into the weights."""

    weights: Floats
    bias: float
    penalty: float

    def __call__(self, features: NDArray[np.floating]) -> Floats:
        return np.asarray(features @ self.weights + self.bias, dtype=float)


def fit(claims: NDArray[np.floating], seed: int) -> tuple[Linear, float]:
    """The probe at the best penalty, and its cross-validated log loss.

    `claims` has the shape (questions, 2, features), with the true claim first. A fold holds whole questions.
    """
    folds = np.array_split(np.arange(len(claims)), min(_FOLDS, len(claims)))

    def loss(penalty: float) -> float:
        scores = [_fit(np.delete(claims, fold, 0), penalty, seed)(claims[fold]) for fold in folds]
        return float(-log_expit(np.concatenate(scores) * [1, -1]).mean())

    losses = {penalty: loss(penalty) for penalty in PENALTIES}
    best = min(losses, key=losses.__getitem__)
    return _fit(claims, best, seed), losses[best]


def _fit(claims: NDArray[np.floating], penalty: float, seed: int) -> Linear:
    from sklearn.linear_model import LogisticRegression  # type: ignore[import-untyped]

    features = claims.reshape(-1, claims.shape[-1]).astype(float)
    centre, scale = features.mean(0), features.std(0)
    alive = scale > 1e-8
    weights = np.zeros(len(centre))
    if not alive.any():
        return Linear(weights, 0.0, penalty)
    learner = LogisticRegression(C=1 / penalty, solver="liblinear", tol=1e-3, random_state=seed % 2**32)
    learner.set_params(
        **({"penalty": "l1"} if learner.penalty == "l2" else {"l1_ratio": 1})
    )  # changed in 1.8
    learner.fit((features - centre)[:, alive] / scale[alive], np.tile([1, 0], len(claims)))
    weights[alive] = learner.coef_[0] / scale[alive]
    return Linear(weights, float(learner.intercept_[0] - weights @ centre), penalty)
