"""Which players differ: every pair's difference over the same games, tested with one error rate for all."""

from collections.abc import Callable, Mapping, Sequence

from secondguess.core import statistics
from secondguess.core.results import Cell, Estimate, Table
from secondguess.core.values import Frozen
from secondguess.counterfactual.verdicts import corrected, gain_test

Differences = dict[str, dict[str, Estimate]]


class PairedTest(Frozen):
    """The sign-flip test of `player` less `other`, over so many independent `units`, such as games.

    It is `significant` when `p` is at most `level`, which is Holm's. It is `powerless` when no outcome of so
    few units could be.
    """

    player: str
    other: str
    units: int
    p: float
    level: float
    significant: bool
    powerless: bool


def mean_gain(gains: Sequence[float], bounds: tuple[float, float] | None) -> Estimate:
    """Student's interval, with a pseudo-game for each side, as large as the largest difference seen.

    Without them, a difference that few games show would get too narrow an interval. Where no game shows
    any, they are as large as the scores' `bounds` allow, and without bounds there is no interval.
    """
    span = bounds[1] - bounds[0] if bounds else None
    value, largest = statistics.mean(gains).value, max(map(abs, gains)) or span
    if len(gains) < 2 or not largest:
        return Estimate(value=value)
    padded = statistics.mean([*gains, -largest, largest])
    if span is None or padded.low is None or padded.high is None:
        return padded.replace(value=value)
    return Estimate(value=value, low=max(padded.low, -span), high=min(padded.high, span))


def paired_differences(
    gains: Mapping[tuple[str, str], Sequence[float]], estimate: Callable[[Sequence[float]], Estimate]
) -> tuple[Differences, list[PairedTest]]:
    """From each pair's gains, one for each unit: the differences in both directions, and one test a pair."""
    # Equal scores that were summed in another order must not pass for a steady gain.
    gains = {pair: [round(gain, 12) + 0.0 for gain in own] for pair, own in gains.items() if own}
    held = corrected(
        {pair: gain_test("score", estimate(own), own) for pair, own in gains.items()}, lambda _: 1
    )
    differences: Differences = {}
    tests = []
    for (player, other), test in held.items():
        own = gains[player, other]
        differences.setdefault(player, {})[other] = test.estimate
        differences.setdefault(other, {})[player] = estimate([0.0 - gain for gain in own])
        tests.append(
            PairedTest(
                player=player,
                other=other,
                units=len(own),
                p=test.p,
                level=test.level,
                significant=test.significant,
                powerless=test.powerless,
            )
        )
    return differences, tests


def differences_table(differences: Differences, tests: Sequence[PairedTest], units: str) -> Table:
    rows: list[list[Cell]] = [
        [
            *(test.player, test.other, differences[test.player][test.other], test.units),
            *(f"{test.p:.2g}", f"{test.level:.2g}"),
            "yes" if test.significant else f"too few {units}" if test.powerless else "no",
        ]
        for test in tests
    ]
    return Table(
        title="Paired differences",
        columns=["player", "other", "difference", units, "p", "level", "clear"],
        rows=rows,
        caption=f"The player's score less the other's, over the same {units}. A difference is clear when p is at"
        " most the level, which is corrected for the number of pairs. The 95% intervals are not.",
    )
