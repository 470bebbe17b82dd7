"""Estimates over judged episodes. The scenario is the unit of every interval."""

from collections.abc import Iterable, Sequence

from secondguess.core import statistics
from secondguess.core.grouping import group_means, grouped
from secondguess.core.results import Estimate, Usage
from secondguess.core.values import Frozen
from secondguess.evaluators.sotopia.judge import OVERALL, SCALES, Judgement


class Side(Frozen):
    """One character in one episode. Sides with the same `slot` differ only in who played."""

    player: str
    opponent: str
    episode: str
    scenario: str
    slot: str
    seat: int
    character: str
    moves: int
    invalid: int
    opponents_invalid: int
    usage: Usage
    judgement: Judgement
    earlier: Judgement | None = None


class Difference(Frozen):
    """Paired differences by dimension. `left_out` counts the pairs in which a judgement is missing."""

    scores: dict[str, Estimate]
    pairs: int
    left_out: int


class Standing(Frozen):
    """`usage` covers both characters and the judge. `earlier` has the scores that the episodes came with."""

    scores: dict[str, Estimate]
    episodes: int
    scenarios: int
    missing: int
    moves: int
    invalid: int
    opponents_invalid: int
    usage: Usage
    versus_first: Difference | None = None
    earlier: dict[str, Estimate] | None = None
    versus_earlier: Difference | None = None


def _over_scenarios(values: Iterable[tuple[str, float]], low: float, high: float) -> Estimate:
    units = list(group_means(values).values())
    # Scenarios that all agree would give Student's interval no width, so the range then joins them.
    found = statistics.mean(units, None if len({round(unit, 9) for unit in units}) > 1 else (low, high))
    if found.low is None or found.high is None:
        return found
    return found.replace(low=max(low, found.low), high=min(high, found.high))


def means(judged: Sequence[tuple[str, Judgement]]) -> dict[str, Estimate]:
    return {
        name: _over_scenarios(((at, each.scores[name]) for at, each in judged if name in each.scores), *ends)
        for name, ends in SCALES.items()
    }


def _difference(pairs: Sequence[tuple[str, Judgement, Judgement]]) -> Difference | None:
    def gains(name: str) -> list[tuple[str, float]]:
        return [
            (at, a.scores[name] - b.scores[name])
            for at, a, b in pairs
            if name in a.scores and name in b.scores
        ]

    scores = {
        name: _over_scenarios(gains(name), low - high, high - low) for name, (low, high) in SCALES.items()
    }
    whole = len(gains(OVERALL))
    return Difference(scores=scores, pairs=whole, left_out=len(pairs) - whole) if pairs else None


def standings(sides: Sequence[Side]) -> dict[str, Standing]:
    rows = grouped(sides, lambda side: side.player)
    first = {side.slot: side.judgement for side in next(iter(rows.values()), [])}
    return {name: _standing(row, first if place else {}) for place, (name, row) in enumerate(rows.items())}


def _standing(row: Sequence[Side], first: dict[str, Judgement]) -> Standing:
    rejudged = [(side.scenario, side.judgement, side.earlier) for side in row if side.earlier]
    return Standing(
        scores=means([(side.scenario, side.judgement) for side in row]),
        episodes=len(row),
        scenarios=len({side.scenario for side in row}),
        missing=sum(side.judgement.missing is not None for side in row),
        moves=sum(side.moves for side in row),
        invalid=sum(side.invalid for side in row),
        opponents_invalid=sum(side.opponents_invalid for side in row),
        usage=sum((side.usage for side in row), Usage()),
        versus_first=_difference([(s.scenario, s.judgement, first[s.slot]) for s in row if s.slot in first]),
        earlier=means([(scenario, earlier) for scenario, _, earlier in rejudged]) if rejudged else None,
        versus_earlier=_difference(rejudged),
    )
