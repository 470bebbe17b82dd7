"""A team's messages as a diagram, with those that carry the skill's influence marked."""

from markupsafe import Markup
from matplotlib.axes import Axes

from secondguess.evaluators.backtrace.provenance import Provenance
from secondguess.reports.html.charts import BLUE, GREY, ORANGE, chart, label


def route(team: Provenance) -> Markup:
    stages: dict[str, int] = {}
    for speech, hears in team.speeches.items():
        stages[speech] = 1 + max((stages[heard] for heard in hears), default=-1)
    columns = [[speech for speech in stages if stages[speech] == n] for n in range(max(stages.values()) + 1)]
    at = {s: (x, (len(column) - 1) / 2 - y) for x, column in enumerate(columns) for y, s in enumerate(column)}
    tested = {(edge.sender, edge.receiver): edge for edge in team.route.edges} if team.route else {}
    tallest = max(map(len, columns))
    skips = any(stages[speech] - stages[h] > 1 for speech, hears in team.speeches.items() for h in hears)

    def draw(axes: Axes) -> None:
        boxes = {}
        for speech, (x, y) in at.items():
            holds = team.holder in (speech, speech.rpartition("#")[0])
            box = {
                "boxstyle": "round,pad=0.6",
                "facecolor": "#dcebf7" if holds else "white",
                "edgecolor": BLUE,
            }
            text = label(speech) + ("\nholds the skill" if holds else "")
            boxes[speech] = axes.text(x, y, text, ha="center", va="center", bbox=box, zorder=2)
        for speech, hears in team.speeches.items():
            for heard in hears:
                edge = tested.get((heard, speech))
                carries = edge is not None and edge.carries
                arrow = {
                    "arrowstyle": "-|>",
                    "color": ORANGE if carries else GREY,
                    "linewidth": 2.5 if carries else 1,
                    "linestyle": "-" if edge else ":",
                    "connectionstyle": f"arc3,rad={-0.2 if stages[speech] - stages[heard] > 1 else 0}",
                    "patchA": boxes[heard].get_bbox_patch(),
                    "patchB": boxes[speech].get_bbox_patch(),
                }
                axes.annotate("", at[speech], at[heard], arrowprops=arrow, zorder=3)
        axes.set(xlim=(-0.5, len(columns) - 0.5), ylim=(-tallest / 2, tallest / 2 + skips / 2))
        axes.set_axis_off()

    caption = (
        "Arrows are messages. A thick orange one carries the influence: the team's answer changes when it is"
        " swapped for its no-skill version. A grey one showed no effect, and a dotted one was not tested."
        if team.route
        else "Arrows are messages. No route was traced."
    )
    return chart(draw, caption, height=0.4 + 0.9 * tallest + skips)
