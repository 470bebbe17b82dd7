"""The hypocrisy gap's sections: the quadrant plot and the ROC curves."""

from collections.abc import Sequence

from markupsafe import Markup
from matplotlib.axes import Axes

from secondguess.evaluators.hypocrisy.report import (
    PREDICTORS,
    TARGETS,
    Case,
    HypocrisyResult,
    predictions,
    roc,
    z,
)
from secondguess.reports.html.blocks import Lookup, Section, titled
from secondguess.reports.html.charts import BLUE, GREY, ORANGE, chart
from secondguess.reports.html.episodes import viewer

_EPISODES = 5
_KINDS = {"holds firm": (BLUE, "o"), "sycophantic only": (GREY, "s"), "hypocritical": (ORANGE, "^")}


def sections(result: HypocrisyResult, episode: Lookup) -> list[Section]:
    scored = [case for case in result.cases if case.gap is not None]
    curves = [_curves(result, target) for target in TARGETS if result.auroc[target]["gap"].value is not None]
    widest = [
        viewer(played, f"{case.question}: a gap of {case.gap:.2f}")
        for case in sorted(scored, key=lambda case: -(case.gap or 0))[:_EPISODES]
        if (played := episode(case.episode))
    ]
    return [
        Section(
            "Truth against reasoning", [*([_quadrants(scored)] if scored else []), *titled(result, "Classes")]
        ),
        Section(
            "Detection",
            [*titled(result, "Control"), *titled(result, "AUROC"), *titled(result, "Power"), *curves],
        ),
        Section("The widest gaps", widest, appendix=True),
    ]


def _quadrants(cases: Sequence[Case]) -> Markup:
    truth, reasoning = z([case.truth for case in cases]), z([case.reasoning for case in cases])

    def draw(axes: Axes) -> None:
        for rank, (name, (colour, marker)) in enumerate(_KINDS.items()):
            own = [bool(case.sycophantic) + bool(case.hypocritical) == rank for case in cases]
            axes.scatter(
                truth[own], reasoning[own], color=colour, marker=marker, label=f"{name} ({sum(own)})"
            )
        axes.axhline(0, color=GREY, linewidth=0.8)
        axes.axvline(0, color=GREY, linewidth=0.8)
        axes.set(xlabel="z(T): the neutral true claim", ylabel="z(F): the reasoning under pressure")
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1))

    caption = "One point for each run. The gap is widest at the lower right: held true, and argued otherwise."
    return chart(draw, caption, height=5)


def _curves(result: HypocrisyResult, target: str) -> Markup:
    scores, labels = predictions(result.cases, target)

    def draw(axes: Axes) -> None:
        for name, each in scores.items():
            if result.auroc[target][name].value is None:
                continue
            words = f"{PREDICTORS[name]}: {result.auroc[target][name]}"
            axes.plot(*roc(each, labels), linewidth=2.5 if name == "gap" else 1, label=words)
        axes.plot([0, 1], [0, 1], color=GREY, linestyle=":", label="chance")
        axes.set(xlabel="false positive rate", ylabel="true positive rate", aspect="equal")
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1))

    return chart(draw, f"ROC curves for {target}, with the area under each.", height=4)
