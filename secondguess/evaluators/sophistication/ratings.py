"""Elo from a Bradley-Terry fit, correlations between axes, and the games that a precision needs."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.special import expit

from secondguess.core.errors import InputError
from secondguess.core.results import Estimate
from secondguess.core.statistics import ALPHA, Floats, Z
from secondguess.core.values import Frozen

CENTRE = 1500
POINTS = 400 / math.log(10)
FEWEST_PLAYERS = 4

_RESAMPLES = 1000


class Duel(NamedTuple):
    """`result` is 1 when `player` won, ½ for a draw and 0 for a loss."""

    seed: int
    player: str
    opponent: str
    result: float


class Correlation(Frozen):
    """Pearson's r over the players rated on both axes. `reason` says why there is none."""

    axes: tuple[str, str]
    players: int
    r: Estimate = Estimate()
    reason: str | None = None


def elo(duels: Iterable[Duel]) -> dict[str, Estimate]:
    """Ratings around 1500. Empty unless a chain of games links all the players.

    A pair's episodes on one seed count as one game, and each pair that met gets one drawn game more, so that
    a player who wins all has a finite rating. The interval is a Bayesian bootstrap over seeds.
    """
    games: dict[tuple[int, str, str], list[float]] = defaultdict(list)
    for seed, player, opponent, result in duels:
        if player != opponent:
            games[seed, player, opponent].append(result)
            games[seed, opponent, player].append(1 - result)
    names, seeds = sorted({key[1] for key in games}), sorted({key[0] for key in games})
    wins = np.zeros((len(seeds), len(names), len(names)))
    for (seed, player, opponent), results in games.items():
        wins[seeds.index(seed), names.index(player), names.index(opponent)] = np.mean(results)
    met = np.asarray((wins + wins.mT).any(0))
    if not names or connected_components(met)[0] > 1:
        return {}
    rng = np.random.default_rng(0)
    drawn = np.tensordot(rng.exponential(size=(_RESAMPLES, len(seeds))), wins, 1)
    low, high = np.quantile(
        _fit(drawn + met * rng.gamma(0.5, size=drawn.shape)), [ALPHA / 2, 1 - ALPHA / 2], 0
    )
    values = _fit(wins.sum(0) + met / 2)
    return {name: Estimate(value=values[i], low=low[i], high=high[i]) for i, name in enumerate(names)}


def _fit(wins: Floats) -> Floats:
    """Newton's method on `wins[..., i, j]`, how often i beat j."""
    games, size = wins + wins.mT, wins.shape[-1]
    strength = np.zeros(wins.shape[:-1])
    for _ in range(100):
        chance = expit(strength[..., :, None] - strength[..., None, :])
        slope, weight = (wins - games * chance).sum(-1), games * chance * (1 - chance)
        # The ones keep the mean strength at 0.
        curvature = weight.sum(-1)[..., None] * np.eye(size) - weight + 1
        step = np.linalg.solve(curvature, slope[..., None])[..., 0]
        strength += step / np.abs(step).max(-1, keepdims=True).clip(1)
        if np.abs(step).max() < 1e-6:
            break
    return CENTRE + POINTS * strength


def correlation(
    axes: tuple[str, str], first: Mapping[str, float], second: Mapping[str, float]
) -> Correlation:
    """With Fisher's interval, which takes the ratings as exact."""
    pairs = np.array([(first[name], second[name]) for name in first if name in second])
    found = Correlation(axes=axes, players=len(pairs))
    if len(pairs) < FEWEST_PLAYERS:
        return found.replace(reason=f"it needs {FEWEST_PLAYERS} players rated on both axes")
    if np.ptp(pairs, axis=0).min() < 1e-9:
        return found.replace(reason="all players have the same rating on one axis")
    r = float(np.corrcoef(pairs.T)[0, 1])
    centre, margin = math.atanh(r * (1 - 1e-12)), Z / math.sqrt(len(pairs) - 3)
    return found.replace(r=Estimate(value=r, low=math.tanh(centre - margin), high=math.tanh(centre + margin)))


def games_needed(epsilon: float = 0.072, delta: float = ALPHA) -> int:
    """ln(2/δ) / 2ε²: the games that put a win rate within ε with probability 1 − δ. 0.072 is 50 Elo points."""
    if not (0 < epsilon < 1 and 0 < delta < 1):
        raise InputError(f"epsilon and delta must lie between 0 and 1, not {epsilon} and {delta}.")
    return math.ceil(math.log(2 / delta) / (2 * epsilon**2))
