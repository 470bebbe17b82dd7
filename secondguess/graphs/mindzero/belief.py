"""Beliefs as numbers and as words."""

import heapq
from collections.abc import Mapping, Sequence

import numpy as np

from secondguess.core.observation import LEAST_CHANCE, Belief, Planner, Private, Public


def planner_of(public: Public, other: str) -> Planner | None:
    return public.planner if public.planner and public.planner.explains(other) else None


def log_weights(planner: Planner, public: Public, other: str, hypotheses: Sequence[str]) -> dict[str, float]:
    """log P(hypothesis) + log P(actions | hypothesis), for those that the prior allows."""
    priors = np.asarray(planner.priors(public, hypotheses), dtype=float)
    steps = np.asarray(planner.likelihoods(public, other, hypotheses), dtype=float).reshape(
        -1, len(hypotheses)
    )
    # fmax also floors a NaN.
    logs = np.log(np.fmax(steps, LEAST_CHANCE)).sum(0) + np.log(np.fmax(priors, 1e-300))
    return {h: log for h, log, prior in zip(hypotheses, logs.tolist(), priors, strict=True) if prior > 0}


def normalise(logs: Mapping[str, float]) -> dict[str, float]:
    if not logs:
        return {}
    weights = np.exp(np.subtract(list(logs.values()), max(logs.values())))
    return dict(zip(logs, (weights / weights.sum()).tolist(), strict=True))


def likeliest(belief: Belief, count: int) -> dict[str, float]:
    return {h: round(belief[h], 4) for h in heapq.nlargest(count, belief, key=belief.__getitem__)}


def in_words(public: Public, other: str, belief: Belief, count: int) -> str:
    planner = planner_of(public, other)
    summary = planner.summary(public, belief) if planner else None
    return summary or "; ".join(f"{h} ({p:.0%})" for h, p in likeliest(belief, count).items())


def as_private(public: Public, other: str, belief: Belief, count: int) -> Private:
    """What `other` would know of itself, if the belief were right."""
    planner = planner_of(public, other)
    known = planner.private(public, belief) if planner else None
    return known or Private(
        f"What you want is likely one of these: {in_words(public, other, belief, count)}."
    )
