"""What the wording of the rules changes, with the deal, the seat and the opponent held the same."""

from collections.abc import Iterator, Sequence

from secondguess.core import statistics
from secondguess.core.grouping import group_means, grouped
from secondguess.core.results import Estimate
from secondguess.core.values import Frozen
from secondguess.environments.battery.framing import FRAMINGS
from secondguess.evaluators.sophistication.sides import GAMES, Side

_Place = tuple[int, str, str]


class Effect(Frozen):
    """The `measure` in `framing` less that in `baseline`, over `seeds`.

    `undefined` counts the pairs of episodes in which one lacked the measure, and `invalid` the player's
    invalid moves in both framings.
    """

    game: str
    player: str
    measure: str
    framing: str
    baseline: str
    difference: Estimate
    seeds: int
    undefined: int
    invalid: int


def effects(sides: Sequence[Side]) -> Iterator[Effect]:
    """For one player in one game. The baseline is the first of story, formal and minimal that it played."""
    framed = grouped(sides, lambda side: side.state.framing)
    baseline, *others = sorted(framed, key=FRAMINGS.index)
    for framing in others:
        for measure in ["score", *sides[0].measures]:
            before, after = (_by_place(framed[each], measure) for each in (baseline, framing))
            pairs = [(place[0], before[place], after[place]) for place in before if place in after]
            changes = [(seed, b - a) for seed, a, b in pairs if a is not None and b is not None]
            seeds = list(group_means(changes).values())
            values = [value for value in [*before.values(), *after.values()] if value is not None]
            low, high = GAMES[sides[0].game].bounds if measure == "score" else (0, 1)
            bounded = all(low <= value <= high for value in values)
            if pairs:
                yield Effect(
                    game=sides[0].game,
                    player=sides[0].player,
                    measure=measure,
                    framing=framing,
                    baseline=baseline,
                    difference=statistics.mean(seeds, (low - high, high - low) if bounded else None),
                    seeds=len(seeds),
                    undefined=len(pairs) - len(changes),
                    invalid=sum(side.invalid for side in [*framed[baseline], *framed[framing]]),
                )


def _by_place(sides: Sequence[Side], measure: str) -> dict[_Place, float | None]:
    values = [
        (
            (side.seed, side.seat, side.opponent),
            side.score if measure == "score" else side.measures.get(measure),
        )
        for side in sides
    ]
    means = group_means(values)
    return {place: means.get(place) for place, _ in values}
