"""The likelihood of choice counts along the principal branch.

Where the branch turns back, one λ has several equilibria, and its likelihood is that of the best of them.
"""

import itertools
from contextlib import suppress

import numpy as np

from secondguess.core.statistics import Floats
from secondguess.evaluators.qre.branch import Branch, Lost, Node
from secondguess.evaluators.qre.likelihood import Likelihood

_RELEVANT = 30
_SMOOTH = 2e-3
_DEEPEST = 14
_SHARES = np.linspace(0, 1, 65)[:, None]
_HERMITE = np.hstack(
    [
        (1 + 2 * _SHARES) * (1 - _SHARES) ** 2,
        _SHARES * (1 - _SHARES) ** 2,
        _SHARES**2 * (3 - 2 * _SHARES),
        _SHARES**2 * (_SHARES - 1),
    ]
)


class Trace:
    """A game's branch with counts. `nodes` include every peak, and lie closest where the fit is good."""

    def __init__(self, payoffs: list[Floats], counts: list[Floats]) -> None:
        self.branch = Branch(payoffs)
        self._counts = np.append(np.concatenate(counts), 0)
        self._noise = 1e-11 * self._counts.sum()
        self.nodes = list(self.branch.with_turns())
        floor = max(map(self._height, self.nodes)) - _RELEVANT
        pairs = list(itertools.pairwise(self.nodes))
        self.nodes[1:] = [node for left, right in pairs for node in self._refined(left, right, floor)]

    def _height(self, node: Node) -> float:
        return float(self._counts.dot(node.point))

    def _slope(self, node: Node) -> float:
        return float(self._counts.dot(node.tangent))

    def _refined(self, left: Node, right: Node, floor: float, depth: int = 0) -> list[Node]:
        """The nodes after `left`, up to `right`: any peak, and enough others for cubics to join them."""
        span = left.ahead(right)
        start, end = self._height(left), self._height(right)
        rise, fall = self._slope(left) * span, self._slope(right) * span / left.normal.dot(right.tangent)
        reach = abs(rise) + abs(fall) + abs(end - start)
        if max(start, end) + reach < floor or depth >= _DEEPEST:
            return [right]
        if reach > max(_SMOOTH, self._noise):
            with suppress(Lost):
                middle = self.branch.advance(left, span / 2)
                error = abs(self._height(middle) - (start + end) / 2 - (rise - fall) / 8)
                allowed = _SMOOTH * max(1, floor + _RELEVANT - max(start, end, self._height(middle)))
                if max(error, abs(rise - fall) / len(_SHARES) ** 2) > max(allowed, self._noise):
                    before = self._refined(left, middle, floor, depth + 1)
                    return before + self._refined(middle, right, floor, depth + 1)
        if rise > 0 > fall and rise - fall > self._noise:
            return [self.branch.root(left, right, self._slope), right]
        return [right]

    def _samples(self) -> tuple[Floats, Floats]:
        """Scaled λ and the log-likelihood at many points along the branch."""
        points, tangents, normals = (np.array([node[part] for node in self.nodes]) for part in range(3))
        spans = (normals[:-1] * np.diff(points, axis=0)).sum(1, keepdims=True)
        leaving = tangents[:-1] * spans
        arriving = tangents[1:] * spans / (normals[:-1] * tangents[1:]).sum(1, keepdims=True)
        ends = np.array([points[:-1], leaving, points[1:], arriving])
        scaled = np.append((_HERMITE[:-1] @ ends[..., -1]).T, points[-1, -1])
        heights = np.append((_HERMITE[:-1] @ (ends @ self._counts)).T, self._height(self.nodes[-1]))
        return scaled, heights

    def likelihood(self) -> Likelihood:
        first, last = self.nodes[0], self.nodes[-1]
        best = max(self.nodes, key=self._height)
        good = self._height(best) - self._noise
        if self._height(first) >= good:
            best = first
        unbounded = best is not first and self._height(last) >= good and self.branch.is_limit(last)
        height = min(self._height(best), 0)
        scaled, heights = self._samples()
        heights = np.minimum(heights, height)
        turns = np.flatnonzero(np.diff(np.diff(scaled) > 0)) + 1
        runs = [slice(start, stop + 1) for start, stop in itertools.pairwise([0, *turns, scaled.size - 1])]
        rising = [(scaled[run], heights[run], 1 if scaled[run][0] <= scaled[run][-1] else -1) for run in runs]
        # Past the end, actions that have died out lose log-probability in proportion to λ.
        dying = last.point[:-1] < -1000
        tail = self._counts[:-1][dying].dot(last.point[:-1][dying]) / max(last.point[-1], 1)

        def curve(values: Floats) -> Floats:
            within = np.minimum(values, scaled.max())
            each = [np.interp(within, x[::way], y[::way], -np.inf, -np.inf) for x, y, way in rising]
            highest: Floats = np.max(each, axis=0) + tail * (values - within)
            return highest

        return Likelihood(
            curve,
            np.unique([node.point[-1] for node in self.nodes]),
            self.branch.equations.scale,
            None if unbounded else float(best.point[-1]),
            height,
            self.branch.equations.profile(best.point),
        )

    def warnings(self) -> list[str]:
        scale, last = self.branch.equations.scale, self.nodes[-1]
        early = [node for node in self.nodes if not self.branch.is_limit(node)]
        back = next((node for node in early if node.tangent[-1] < 0), None)
        fork = next((node for node in early if node.orientation != self.nodes[0].orientation), None)
        warnings = []
        if back:
            warnings.append(
                f"The branch turns back near λ = {back.point[-1] / scale:.3g}. "
                "Where one λ has several equilibria, the one that fits best counts."
            )
        if fork:
            warnings.append(
                f"Other equilibria branch off near λ = {fork.point[-1] / scale:.3g}, as in symmetric games. "
                "They were not searched, and may fit better."
            )
        if not self.branch.is_limit(last):
            warnings.append(
                f"The branch is lost to rounding at λ = {last.point[-1] / scale:.3g}. Beyond it, nothing was searched."
            )
        return warnings
