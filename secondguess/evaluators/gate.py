"""Whether the second of two runs is shown to be better than the first, or no worse: a gate for CI."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

import numpy as np

from secondguess.core import statistics
from secondguess.core.errors import InputError, unknown
from secondguess.core.values import Frozen

Requirement = Literal["better", "no-worse"]
Outcome = Literal["met", "not-met", "cannot-tell"]

MARGIN = 0.05
"""The default loss that `no-worse` allows, for a figure that is a share."""


@dataclass(frozen=True)
class Paired:
    """One figure of two runs, by unit. Two values of it can be at most `span` apart."""

    name: str
    first: Mapping[Any, float]
    second: Mapping[Any, float]
    span: float = 1
    lower_is_better: bool = False

    def both(self) -> statistics.Floats:
        """A row for each unit that both runs have."""
        rows = [(value, self.second[unit]) for unit, value in self.first.items() if unit in self.second]
        return np.array(rows, dtype=float).reshape(-1, 2)

    def without(self, units: Collection[Any]) -> "Paired":
        return replace(self, first={unit: value for unit, value in self.first.items() if unit not in units})


class Gate(Frozen):
    """`not-met` means that the runs show the requirement to be false, and `cannot-tell` that they show neither."""

    require: Requirement
    metric: str
    margin: float
    outcome: Outcome
    why: str

    def finding(self) -> str:
        verb = {"met": "is met", "not-met": "is not met", "cannot-tell": "cannot be confirmed"}[self.outcome]
        return f"The requirement {self.require}, with a margin of {self.margin:g}, {verb}: {self.why}."


def gate(
    figures: Mapping[str, Sequence[Paired]],
    require: Requirement,
    margin: float | None,
    metric: str | None,
    *,
    units: str,
    doubt: str | None,
) -> Gate:
    """Every figure of the `metric`, by default the first, must pass. With a `doubt`, none can."""
    if require not in get_args(Requirement):
        raise unknown("requirement", str(require), get_args(Requirement))
    metric = metric or next(iter(figures))
    if metric not in figures:
        raise unknown("metric of these runs:", metric, figures)
    span = figures[metric][0].span
    if margin is None and require == "no-worse" and span > 2:
        raise InputError(f"{metric} is not a share. Say how many points worse it may be, with --margin.")
    if margin is None:
        margin = MARGIN if require == "no-worse" else 0.0
    if not 0 <= margin < span:
        raise InputError(
            f"The margin of {metric} must be at least 0 and below {span:g}. Five percent is 0.05."
        )
    judged = [
        _judged(figure, margin if require == "better" else -margin, units) for figure in figures[metric]
    ]
    outcome: Outcome = next(o for o in ("not-met", "cannot-tell", "met") if o in dict(judged))
    why = "; ".join(why for each, why in judged if each == outcome)
    if doubt:
        outcome, why = "cannot-tell", doubt
    return Gate(require=require, metric=metric, margin=margin, outcome=outcome, why=why)


def _judged(figure: Paired, least: float, units: str) -> tuple[Outcome, str]:
    """Whether the second run's improvement is above `least`."""
    both = figure.both()
    if not len(both):
        return "cannot-tell", f"{figure.name} is not measured in both runs"
    gains = (both[:, 1] - both[:, 0]) * (-1 if figure.lower_is_better else 1)
    low, high = statistics.lower_bound(gains, -figure.span), -statistics.lower_bound(-gains, -figure.span)
    moved = f"{figure.name} went from {both[:, 0].mean():.2f} to {both[:, 1].mean():.2f}"
    if low > least:
        return "met", f"{moved}, and at worst it is {_side(low)}"
    if high <= least:
        return "not-met", f"{moved}, and at best it is {_side(high)}"
    why = f"{moved}, but the {units} ({len(gains)}) are too few to tell"
    why += f", as it may be from {_side(low)} to {_side(high)}"
    if least < 0 and len(gains) < (needed := math.log(statistics.ALPHA) / math.log1p(least / figure.span)):
        why += f". Even two identical runs need {math.ceil(needed)} for this margin"
    return "cannot-tell", why


def _side(gain: float) -> str:
    return f"{abs(gain):.3f} {'better' if gain > 0 else 'worse'}"
