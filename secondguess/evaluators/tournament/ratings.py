"""Elo ratings from a Bradley-Terry fit of who outscored whom."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.special import expit

from secondguess.core.results import Cell, Estimate, Table
from secondguess.core.statistics import ALPHA, Floats

CENTRE = 1500
POINTS = 400 / math.log(10)

_RESAMPLES = 1000


class Duel(NamedTuple):
    """`result` is 1 when `player` won, ½ for a draw and 0 for a loss. Duels of one `seed` are not independent."""

    seed: int | str
    player: str
    opponent: str
    result: float


def outscored(score: float, other: float) -> float:
    """A duel's result."""
    return 0.5 if math.isclose(score, other, abs_tol=1e-12) else float(score > other)


def elo(duels: Iterable[Duel]) -> dict[str, Estimate]:
    """Ratings around 1500, from a Bradley-Terry fit. Empty unless a chain of games links all the players.

    A pair's episodes on one seed count as one game, and each pair that met gets one drawn game more, so that
    a player who wins all has a finite rating. The interval is a Bayesian bootstrap over seeds.
    """
    games: dict[tuple[int | str, str, str], list[float]] = defaultdict(list)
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


def ratings_table(ratings: Mapping[str, Estimate], duel: str) -> Table:
    rows: list[list[Cell]] = [
        [name, ratings[name]] for name in sorted(ratings, key=lambda name: -(ratings[name].value or 0))
    ]
    return Table(
        title="Ratings",
        columns=["player", "Elo"],
        rows=rows,
        caption=f"From who outscored whom {duel}, by any margin. A lead of 400 points is odds of 10 to 1."
        " Where players can gain together, judge by the scores.",
    )
