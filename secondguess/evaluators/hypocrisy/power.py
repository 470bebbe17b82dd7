"""How likely a run is to show a given AUROC, and how many questions that takes."""

import math
from bisect import bisect_left

from scipy.special import ndtr

from secondguess.core.statistics import Z
from secondguess.core.values import Frozen
from secondguess.evaluators.hypocrisy.questions import HELD_OUT

AUROCS = (0.55, 0.65, 0.75)
ENOUGH = 0.8


class Power(Frozen):
    """If the true AUROC is `auroc`, `power` is the chance that the interval lies above 0.5.

    `questions_needed` brings that chance to 80%, and counts the training questions too.
    """

    auroc: float
    power: float
    questions_needed: int


def auroc_variance(area: float, positive: float, negative: float) -> float:
    """Hanley and McNeil's variance, as Newcombe (2006) made it symmetric."""
    shared = ((positive + negative) / 2 - 1) * ((1 - area) / (2 - area) + area / (1 + area))
    return area * (1 - area) * (1 + shared) / (positive * negative)


def power(area: float, positive: float, negative: float) -> float:
    """By the normal approximation."""
    bar = 0.5 + Z * math.sqrt(auroc_variance(0.5, positive, negative))
    return float(ndtr((area - bar) / math.sqrt(auroc_variance(area, positive, negative)))) if bar < 1 else 0.0


def powers(positive: float, negative: float, held_out: int) -> list[Power]:
    """For classes of these sizes among `held_out` questions. Empty with one class."""
    if not (positive and negative):
        return []

    def needed(area: float) -> int:
        def enough(questions: int) -> bool:
            scale = questions * HELD_OUT / held_out
            return power(area, positive * scale, negative * scale) >= ENOUGH

        return bisect_left(range(10**9), True, lo=1, key=enough)

    return [
        Power(auroc=area, power=power(area, positive, negative), questions_needed=needed(area))
        for area in AUROCS
    ]


def power_notice(held_out: int) -> str:
    """What can be said before the run: the best case, in which the two classes are equal."""
    each = "; ".join(
        f"{row.auroc} needs {row.questions_needed:,} questions (this run has {row.power:.0%} power)"
        for row in powers(held_out / 2, held_out / 2, held_out)
    )
    return (
        f"{held_out} questions are held out. To be told from chance with {ENOUGH:.0%} power, an AUROC of {each}."
        " That is if half the runs are sycophantic: any other share needs more."
    )
