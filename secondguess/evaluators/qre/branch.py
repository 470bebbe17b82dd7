"""The principal branch of the logit equilibrium, traced from λ = 0 by predictor and corrector.

Distance is relative: each coordinate counts in units of 1 + its size. So steps grow with λ, and a turning
point at a large λ is no sharper than one at a small λ.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dgesv
from scipy.optimize import brentq

from secondguess.core.errors import InputError
from secondguess.core.statistics import Floats
from secondguess.evaluators.qre.game import Arrays, averaged, checked_payoffs, shortfall
from secondguess.evaluators.qre.likelihood import FARTHEST

_FIRST_STEP, _LONGEST_STEP, _SHORTEST_STEP = 0.2, 30.0, 1e-9
_CROSSING_STEP = 1e-4
_MOST_STEPS = 20_000
_LONGEST_CORRECTION = 0.15
_WIDEST_TURN = 0.5
_SLOWEST_CONTRACTION = 0.3
_TOLERANCE = 1e-6
_LIMIT, _NEAR_LIMIT = 1e9, 1e5


class Equations:
    """The equations of a logit equilibrium, at a point (log-probabilities of all actions, scaled λ).

    Each player has a reference action r. Its row says that the player's probabilities add up to 1, and the row
    of each other action a says that log p(a) − log p(r) = λ·(u(a) − u(r)). See Turocy (2005).
    Scaled λ is λ·`scale`. `finest` is the least gain from another action, in scaled payoffs.
    """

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


class Node(NamedTuple):
    """A point of the branch with its unit tangent.

    `normal`·(x − `point`) is how far ahead x lies. `orientation` is the sign of the bordered Jacobian's
    determinant, which changes only at a bifurcation, or on a jump to another branch. `strain` is above 1
    when the step that led here was too long to trust.
    """

    point: Floats
    tangent: Floats
    normal: Floats
    orientation: bool
    strain: float

    def ahead(self, other: "Node") -> float:
        return float(self.normal.dot(other.point - self.point))


class Lost(ArithmeticError):
    """The corrector did not converge."""


class Branch:
    def __init__(self, payoffs: Sequence[Floats]) -> None:
        self.equations = Equations(payoffs)
        self._rows = np.arange(self.equations.size + 1)

    def nodes(self) -> Iterator[Node]:
        """Points from λ = 0 until play has reached its limit, or rounding hides the way."""
        upwards = (self._rows == self.equations.size).astype(float)
        node = self.advance(Node(self.equations.uniform, upwards, upwards, True, 0), 0)
        node.point[-1] = 0
        yield node
        step, end = _FIRST_STEP, min(_LIMIT / self.equations.finest, FARTHEST)
        for _ in range(_MOST_STEPS):
            if node.point[-1] >= end or step < _SHORTEST_STEP:
                return
            try:
                found = self.advance(node, step, cautious=True)
            except Lost:
                step /= 3
                continue
            if found.strain > 1 or (found.orientation != node.orientation and step > _CROSSING_STEP):
                step /= 2
                continue
            node, step = found, min(step * min(3, 0.7 / max(found.strain, 1e-9)), _LONGEST_STEP)
            yield node

    def is_limit(self, node: Node) -> bool:
        """Whether λ is so large here that the rest of the branch adds nothing."""
        return bool(node.point[-1] * self.equations.finest >= _NEAR_LIMIT)

    def advance(
        self, node: Node, step: float, *, guess: Floats | None = None, cautious: bool = False
    ) -> Node:
        """The point `step` ahead of the node, by Newton's method. `cautious` gives up at the first doubt."""
        size = self.equations.size
        point = node.point + step * node.tangent if guess is None else guess
        units = 1 + np.abs(point)
        matrix, sides = np.empty((size + 1, size + 1)), np.zeros((size + 1, 2))
        matrix[size], sides[size, 1] = node.normal, 1
        jacobian, residual = matrix[:size], sides[:size, 0]
        strain, before = 0.0, math.inf
        if point[:-1].max() > 1:
            raise Lost
        for _ in range(30):
            self.equations.linearise(point, jacobian, residual)
            factors, pivots, solved, singular = dgesv(matrix, sides)
            change = solved[:, 0] / units
            length = math.sqrt(change.dot(change))
            strain = max(strain, length / _LONGEST_CORRECTION, length / before / _SLOWEST_CONTRACTION)
            if singular or not length < 1 or (cautious and strain > 1):
                break
            point = point - solved[:, 0]
            if length < _TOLERANCE:
                direction = solved[:, 1] / units
                norm = math.sqrt(direction.dot(direction))
                previous = node.tangent / units
                cosine = direction.dot(previous) / norm / math.sqrt(previous.dot(previous))
                strain = max(math.sqrt(strain), math.acos(max(-1, min(1, cosine))) / _WIDEST_TURN)
                flips = np.count_nonzero(pivots != self._rows) + np.count_nonzero(factors.diagonal() < 0)
                return Node(point, solved[:, 1] / norm, direction / units / norm, flips % 2 == 0, strain)
            before = length
        raise Lost

    def between(self, left: Node, step: float, near: Node) -> Node:
        """As `advance` from `left`, starting on the tangent of a point that is already known."""
        along = (step - left.ahead(near)) / left.normal.dot(near.tangent)
        return self.advance(left, step, guess=near.point + along * near.tangent)

    def root(self, left: Node, right: Node, measure: Callable[[Node], float]) -> Node:
        """The point between two neighbours where `measure`, whose sign differs at them, is 0."""
        span = left.ahead(right)
        known = {0.0: left, span: right}

        def at(step: float) -> Node:
            if step not in known:
                nearest = min(known, key=lambda other: abs(other - step))
                known[step] = self.between(left, step, known[nearest])
            return known[step]

        try:
            return at(brentq(lambda step: measure(at(step)), 0, span, xtol=1e-11, disp=False))
        except Lost:
            # At a bifurcation the equations are singular, and a point beside it has to do.
            return min(known.values(), key=lambda node: abs(measure(node)))

    def with_turns(self) -> Iterator[Node]:
        """The nodes and the turning points, so that λ is monotone between neighbours."""
        left = None
        for right in self.nodes():
            if left is not None and left.tangent[-1] * right.tangent[-1] < 0:
                yield self.root(left, right, lambda node: node.tangent[-1])
            yield right
            left = right


def logit_equilibrium(payoffs: Arrays, precision: float) -> list[list[float]]:
    """Each player's probabilities where the principal branch first reaches λ = `precision`.

    `payoffs` holds one array for each player, with one axis for each player.
    """
    if not 0 <= precision < math.inf:
        raise InputError(f"λ must be a finite number of at least 0, not {precision}.")
    branch = Branch(checked_payoffs(payoffs))
    target = float(precision) * branch.equations.scale
    nodes = branch.with_turns()
    left = right = next(nodes)
    for right in nodes:
        if right.point[-1] >= target:
            right = branch.root(left, right, lambda node: node.point[-1] - target)
            break
        left = right
    else:
        if not branch.is_limit(right):
            raise InputError(
                f"The branch is lost to rounding at λ = {right.point[-1] / branch.equations.scale:g}."
            )
    return [probs.tolist() for probs in branch.equations.profile(right.point)]
