"""The sections of a quantal response fit."""

from collections.abc import Mapping

from markupsafe import Markup
from matplotlib.axes import Axes

from secondguess.evaluators.qre.likelihood import Fit
from secondguess.evaluators.qre.report import QreResult
from secondguess.reports.html.blocks import Lookup, Section, titled
from secondguess.reports.html.charts import chart, label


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


def sections(result: QreResult, episode: Lookup) -> list[Section]:
    return [Section("Precision", [posterior_chart({"all players": result.fit}), *titled(result, "λ")])]
