"""The sections on strategic sophistication: λ, bluffing by round, and the profile."""

from secondguess.core.grouping import grouped
from secondguess.core.results import Estimate, Result
from secondguess.evaluators.sophistication.bluffing import Course
from secondguess.evaluators.sophistication.report import SophisticationResult
from secondguess.evaluators.sophistication.sides import read_sides
from secondguess.evaluators.sophistication.stored import measure
from secondguess.reports.html.blocks import Block, Lookup, Section, titled
from secondguess.reports.html.charts import intervals, lines
from secondguess.reports.html.qre import posterior_chart


def sections_of_games(result: Result, episode: Lookup) -> list[Section]:
    """What a tournament or an experiment adds to its report, if it played the theory-of-mind games."""
    if not (sides := read_sides(result, episode)):
        return []
    found = measure(sides)
    notes = [f"Note: {warning}" for warning in found.warnings]
    return [Section("Strategic sophistication", [found.finding(), *notes, *sections(found, episode)])]


def sections(result: SophisticationResult, episode: Lookup) -> list[Section]:
    posteriors: list[Block] = [
        Section(game, [posterior_chart(fits)])
        for game, players in grouped(result.lambdas, lambda each: each.game).items()
        if (fits := {each.player: each.fit for each in players if each.fit})
    ]
    profile = [
        intervals({name: ratings}, f"{name}, from {axis.game}. Lines are 95% intervals.", axis=axis.unit)
        for name, axis in result.profile.items()
        if (ratings := {p: each.rating for p, each in axis.players.items() if each.rating.value is not None})
    ]
    found = [
        Section("The posterior of λ", [*posteriors, *titled(result, "λ")]),
        Section("Bluffing by round", _bluffing(result)),
        Section("The profile", [*profile, *titled(result, "Profile", "Correlations")]),
        Section("Framing", titled(result, "Effect of framing")),
    ]
    return [section for section in found if section.blocks]


def _bluffing(result: SophisticationResult) -> list[Block]:
    if not result.bluffing:
        return []
    bluffs = {name: _rates(each.bluffs) for name, each in result.bluffing.items()}
    equilibrium = {
        number: Estimate(value=rate.equilibrium)
        for each in result.bluffing.values()
        for number, rate in each.bluffs.rounds.items()
        if rate.moves
    }
    caption = "The share of each player's valid claims that were bluffs, in the band of its 95% interval."
    return [
        lines({**bluffs, "equilibrium rate": equilibrium}, caption, x="round", y="bluff rate"),
        *titled(result, "Bluffing"),
        *titled(result, "Convergence"),
    ]


def _rates(course: Course) -> dict[int, Estimate]:
    return {number: each.rate for number, each in course.rounds.items()}
