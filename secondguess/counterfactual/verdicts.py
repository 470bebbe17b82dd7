"""The one ladder from paired tests to a verdict."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from secondguess.core import sequential, statistics
from secondguess.core.results import Estimate, Verdict

K = TypeVar("K")

SATURATED = 0.9
"""The noise floor at which decisions match so seldom that no change could show."""

MOSTLY_INVALID = (
    "over half of the answers without the skill, or their judgements, were unreadable."
    " Raise --max-tokens, or use a stronger model"
)


@dataclass(frozen=True)
class Test:
    """An estimate and its test, held at `level`. No outcome of the test has a p-value below `smallest`."""

    name: str
    estimate: Estimate
    p: float
    smallest: float
    level: float = statistics.ALPHA

    @property
    def significant(self) -> bool:
        return self.p <= self.level

    @property
    def powerless(self) -> bool:
        return self.smallest > self.level


def gain_test(name: str, estimate: Estimate, gains: Sequence[float]) -> Test:
    """The sign-flip test of paired gains, one for each task or game."""
    return Test(name, estimate, statistics.sign_flip_test(gains), smallest=0.5 ** (len(gains) - 1))


def anytime_test(name: str, estimate: Estimate, values: ArrayLike, *, above: bool = False) -> Test:
    """The test of a mean of values from −1 to 1, where those values may have decided how many there are."""
    seen = np.asarray(values, dtype=float)
    p, smallest = sequential.betting_test([seen, np.ones_like(seen)], above=above)
    return Test(name, estimate, float(p), float(smallest))


def corrected(tests: Mapping[K, Test], weight: Callable[[K], float]) -> dict[K, Test]:
    """Each test at its level under weighted Holm, so that together they have one error rate."""
    levels = statistics.holm(
        {key: test.p for key, test in tests.items()}, {key: weight(key) for key in tests}
    )
    return {key: replace(test, level=levels[key]) for key, test in tests.items()}


def verdict(
    gain: Test | None,
    change: Test | None,
    noise_floor: Estimate,
    *,
    unusable: str | None,
    doubt: str | None = None,
    too_few: str,
    all_noise: str,
) -> tuple[Verdict, str | None]:
    """The verdict and its reason, from the test of a `gain` in score and that of a `change` in decisions.

    `unusable` is a reason to give no verdict at all, and `doubt` a reason not to say that nothing was found.
    `too_few` and `all_noise` word the other two causes of an inconclusive verdict, each with its cure.
    """
    if unusable:
        return "inconclusive", unusable
    if gain and gain.significant:
        return "helps" if (gain.estimate.value or 0) > 0 else "harms", None
    if change and change.significant:
        return "changes", too_few if gain and gain.powerless else None
    if (noise_floor.value or 0) >= SATURATED:
        return "inconclusive", all_noise
    if doubt or all(test.powerless for test in (gain, change) if test):
        return "inconclusive", doubt or too_few
    bounds = [f"{change.name} of up to {change.estimate.high:.2f}"] if change else []
    bounds += [f"{gain.name} from {gain.estimate.low:+.2f} to {gain.estimate.high:+.2f}"] if gain else []
    return "no-effect-found", "the data still allow " + " and ".join(bounds)
