"""The sections on quantal response fits and strategic sophistication: λ, bluffing by round, and the profile."""

from collections.abc import Mapping

from markupsafe import Markup
from matplotlib.axes import Axes

from secondguess.core.grouping import grouped
from secondguess.core.results import Estimate, Result
from secondguess.evaluators.qre.estimate import QreResult
from secondguess.evaluators.qre.likelihood import Fit
from secondguess.evaluators.sophistication.bluffing import Course
from secondguess.evaluators.sophistication.report import SophisticationResult
from secondguess.evaluators.sophistication.sides import read_sides
from secondguess.evaluators.sophistication.stored import measure
from secondguess.reports.html.blocks import Block, Lookup, Section, titled
from secondguess.reports.html.charts import chart, intervals, label, lines
from secondguess.reports.html.episodes import viewer


def sections_of_games(result: Result, episode: Lookup) -> list[Section]:
    """What a tournament or an experiment adds to its report, if it played the theory-of-mind games."""
    if not (sides := read_sides(result, episode)):
        return []
    found = measure(sides)
    notes = [f"Note: {warning}" for warning in found.warnings]
    return [Section("Strategic sophistication", [found.finding(), *notes, *sections(found, episode)])]


def run_sections(result: SophisticationResult, episode: Lookup) -> list[Section]:
    source = f"the run {result.source}" if result.source else "another run"
    shown = [
        viewer(played, f"The first game of {played.environment}", open=played is result.examples[0])
        for played in result.examples
    ]
    where = f"These figures were worked out from {source}, whose own report has the transcripts."
    return [*sections(result, episode), Section("Episodes", [where, *shown], appendix=True)]


def sections(result: SophisticationResult, episode: Lookup) -> list[Section]:
    posteriors: list[Block] = [
        Section(game, [posterior_chart(fits)])
        for game, players in grouped(result.lambdas, lambda each: each.game).items()
        if (fits := {each.player: each.fit for each in players if each.fit and each.fit.has_posterior()})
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


def posterior_chart(fits: Mapping[str, Fit]) -> Markup:
    """The posterior of λ for each name. The fits should share their payoff unit."""
    units = " or ".join(dict.fromkeys(label(fit.unit) for fit in fits.values()))
    methods = " and ".join(dict.fromkeys(fit.method for fit in fits.values()))

    def draw(axes: Axes) -> None:
        for number, (name, fit) in enumerate(fits.items()):
            values, heights = zip(*fit.density, strict=True)
            inside = [(fit.posterior.low or 0) <= value <= (fit.posterior.high or 0) for value in values]
            axes.plot(values, heights, color=f"C{number}", label=f" {label(name)}")
            axes.fill_between(values, heights, where=inside, color=f"C{number}", alpha=0.15, linewidth=0)
        axes.set(
            xlabel=f"λ per {units}", ylabel="density, relative to its peak", xlim=(0, None), ylim=(0, 1.05)
        )
        if len(fits) > 1:
            axes.legend(loc="upper left", bbox_to_anchor=(1, 1))

    return chart(
        draw, f"The posterior of λ, by the {methods} method. The 95% highest-density interval is shaded."
    )


def qre_sections(result: QreResult, episode: Lookup) -> list[Section]:
    charts = [posterior_chart({"all players": result.fit})] if result.fit.has_posterior() else []
    actions = " and ".join(str(len(own)) for own in result.counts)
    game = (
        f"The players have {actions} actions. The fit read a file with the game's payoffs and with how often each"
        " action was chosen, so there is no episode to show. The payoffs are in that file, and not on this page."
        " Observed is an action's share of its player's choices, and fitted is the share that λ predicts."
    )
    return [
        Section("Precision", [*charts, *titled(result, "λ")]),
        Section("The game and its counts", [game, *titled(result, "Choices")]),
    ]
