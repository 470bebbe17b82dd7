"""The equations of a logit equilibrium, at a point (log-probabilities of all actions, scaled λ).

Each player has a reference action r. Its row says that the player's probabilities add up to 1, and the row
of each other action a says that log p(a) − log p(r) = λ·(u(a) − u(r)). See Turocy (2005).
"""

import itertools
from collections.abc import Sequence

import numpy as np

from secondguess.core.statistics import Floats
from secondguess.evaluators.qre.game import averaged, shortfall


class Equations:
    """Scaled λ is λ·`scale`. `finest` is the least gain from another action, in scaled payoffs."""

    def __init__(self, payoffs: Sequence[Floats]) -> None:
        sizes = payoffs[0].shape
        ends = list(itertools.accumulate(sizes))
        self.size = ends[-1]
        self.seats = [slice(end - size, end) for size, end in zip(sizes, ends, strict=True)]
        self.uniform = np.append(-np.log(np.repeat(sizes, sizes)), 0)
        self._ratios = np.eye(self.size)
        self._sums = np.zeros((self.size, self.size))
        halves = []
        for player, (table, seat) in enumerate(zip(payoffs, self.seats, strict=True)):
            own_first = np.moveaxis(table, player, 0)
            # Measured from a ruinous action, the differences among the others would be lost to rounding.
            safest = int(own_first.reshape(sizes[player], -1).min(1).argmax())
            halves.append(-shortfall(own_first, own_first[safest]))
            self._ratios[seat, seat.start + safest] -= 1
            self._sums[seat.start + safest, seat] = 1
        self._ones = self._sums.any(1).astype(float)
        self.scale = max(float(np.abs(each).max()) for each in halves) or 1.0
        self._gains = [2 * (each / self.scale) for each in halves]
        self.finest = min(float(np.abs(each[each != 0]).min(initial=1)) for each in self._gains)
        self._pairs = [
            (player, other, np.ascontiguousarray(np.moveaxis(gains, other + (other < player), 1)))
            for player, gains in enumerate(self._gains)
            for other in range(len(sizes))
            if other != player
        ]
        self._fixed = self._effects(np.ones(self.size)) if len(sizes) <= 2 else None

    def _effects(self, probs: Floats) -> Floats:
        """The derivative of each action's expected gain by each probability."""
        profile = [probs[seat] for seat in self.seats]
        effects = np.zeros((self.size, self.size))
        for player, other, gains in self._pairs:
            rest = [each for third, each in enumerate(profile) if third not in (player, other)]
            effects[self.seats[player], self.seats[other]] = averaged(gains, rest)
        return effects

    def linearise(self, point: Floats, jacobian: Floats, residual: Floats) -> None:
        """Fill in the derivatives and the values of the equations at the point."""
        logs, scaled = point[:-1], point[-1]
        probs = np.exp(logs)
        effects = self._effects(probs) if self._fixed is None else self._fixed
        rivals = len(self.seats) - 1
        gains = effects.dot(probs) / rivals if rivals else self._gains[0]
        weights = self._sums - scaled * effects
        np.add(self._ratios, weights * probs, out=jacobian[:, :-1])
        jacobian[:, -1] = -gains
        residual[:] = self._ratios.dot(logs) + self._sums.dot(probs) - scaled * gains - self._ones

    def profile(self, point: Floats) -> list[Floats]:
        probs = np.exp(point[:-1])
        return [probs[seat] / probs[seat].sum() for seat in self.seats]
