"""The smallest effect that an audit can detect, found by running its own tests on simulated answers."""

import bisect
import functools
import math
from typing import Literal

import numpy as np
from scipy.optimize import brentq
from scipy.special import bdtrc

from secondguess.core import sequential, statistics
from secondguess.evaluators.backtrace.verdicts import OWN_WEIGHT, REST_WEIGHT

Metric = Literal["utility", "net"]

POWER = 0.8
SLIP = 0.1

_AUDITS = 100
_MOST_TASKS = 400
_MOST_REPEATS = 5


def smallest_effect(
    metric: Metric,
    tasks: int,
    repeats: int,
    slip: float,
    *,
    scored: bool,
    correct: bool,
    others: int,
    anytime: bool = False,
) -> float | None:
    """The true utility or net reliance that is found with a chance of `POWER`. None if there is none.

    The skill turns a share of tasks from wrong to right, and each answer then slips to the opposite with the
    chance `slip`. The `others` are the conditions besides `correct`, and show no effect.
    With `anytime`, the tests are those of an audit that may stop early, taken once all tasks have run.
    """
    run: dict[Metric, bool] = {"utility": scored, "net": repeats > 1}
    tests = tuple(test for test in run if run[test])
    if metric not in tests or not tasks:
        return None
    own = OWN_WEIGHT if correct else REST_WEIGHT / (others * len(tests))
    rest = REST_WEIGHT * bool(others) if correct else own * len(tests) * (others - 1)
    simulated = min(tasks, _MOST_TASKS) if slip else tasks
    needed = np.array(
        _needed(tests, own, rest, simulated, min(repeats, _MOST_REPEATS), slip, anytime)[metric]
    )

    def surplus(share: float) -> float:
        return float(bdtrc(needed - 1, simulated, share).mean()) - POWER

    if (needed <= simulated).mean() <= POWER:
        return None
    # Against noise, the effect that shows falls with the root of the number of tasks.
    share: float = brentq(surplus, 0, 1) * math.sqrt(simulated / tasks)
    return share * (1 - 2 * slip) ** (1 if metric == "utility" else 2)


@functools.cache
def _needed(
    tests: tuple[Metric, ...], own: float, rest: float, tasks: int, repeats: int, slip: float, anytime: bool
) -> dict[Metric, list[int]]:
    """For each simulated audit, how many tasks the skill must turn for each test to be significant."""
    weights: dict[str, float] = dict.fromkeys(tests, own)
    weights |= {"rest": rest} if rest else {}
    rng = np.random.default_rng(0)

    def audit() -> list[int]:
        base, slips = (rng.random((2, tasks, repeats)) < slip).astype(int)

        @functools.cache
        def significant(turned: int) -> set[str]:
            answers = slips ^ (np.arange(tasks) < turned)[:, None]
            gains = (answers - base).mean(1)
            p_values = dict.fromkeys(weights, 1.0)
            if "utility" in tests and gains.sum() > 0:
                p_values["utility"] = float(
                    (sequential.betting_test if anytime else statistics.sign_flip_test)(gains)
                )
            if "net" in tests and anytime:
                changes = statistics.net_reliance(answers, base)
                p_values["net"] = float(sequential.betting_test(changes, above=True))
            elif "net" in tests:
                p_values["net"] = statistics.swap_test(answers, base)
            levels = statistics.holm(p_values, weights)
            return {test for test in tests if p_values[test] <= levels[test]}

        def least(test: Metric) -> int:
            return bisect.bisect_left(range(tasks + 1), True, lo=1, key=lambda k: test in significant(k))

        return list(map(least, tests))

    found = [audit() for _ in range(_AUDITS if slip else 1)]
    return {test: [each[place] for each in found] for place, test in enumerate(tests)}
