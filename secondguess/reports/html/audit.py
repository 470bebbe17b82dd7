"""An audit's report: its charts, every task with and without the skill, and the diagram of a team's messages."""

import textwrap

from markupsafe import Markup
from matplotlib.axes import Axes

from secondguess.core.results import Estimate, Table
from secondguess.evaluators.backtrace.conditions import CONDITIONS
from secondguess.evaluators.backtrace.provenance import Provenance
from secondguess.evaluators.backtrace.report import AuditReport
from secondguess.reports.html.blocks import Block, Lookup, Section, titled
from secondguess.reports.html.charts import BLUE, GREY, ORANGE, chart, intervals, is_narrow, label
from secondguess.reports.html.pairs import audit_pairs, carrying, holds

_EFFECTS = ("Effect on", "Refusals", "Check by check", "Loaded", "Files read", "Commonest wrong")


def sections(result: AuditReport, episode: Lookup) -> list[Section]:
    if not result.tasks:
        return []
    effects = _figures(result, net_reliance="answers changed, net of noise", utility="gain in accuracy")
    effect = intervals(
        effects,
        "Each version of the skill against none, which has no skill. Lines are 95% intervals."
        + "".join(
            f" {name.capitalize()}: {CONDITIONS[name]}." for name in result.conditions if name != "none"
        ),
        axis=next(iter(effects)) if len(effects) == 1 else "share of answers",
    )
    account = intervals(
        _figures(result, reliance="relied: the answer changed", claimed="claimed: the skill was named"),
        "Asked afterwards, an agent that knew its reasons would claim the skill as often as it relied on it.",
        axis="share of answers",
    )
    claims: list[Block] = [] if result.attribution_control is False else [account, _uptake(result)]
    team: list[Block] = []
    if result.team:
        team = [
            route(result.team),
            *titled(result, "The route"),
            *titled(result, "The team", "Where the name"),
        ]
    tasks: list[Block] = [*titled(result, "Some answers")]
    if any(
        len(result.counted(name)) < each.pairs for name, each in result.conditions.items() if name != "none"
    ):
        tasks.append("Where repeats can only agree, a task is listed and counted once.")
    if result.attribution_control is False:
        tasks.append(result.control_note())
    tasks.append(audit_pairs(result, episode))
    return [
        Section("What the skill does", [*titled(result, "Trigger"), effect, *titled(result, *_EFFECTS)]),
        Section("Claimed against relied", [*claims, *titled(result, "The agent's own", "Commonest names")]),
        Section("Through the team", team),
        Section("Task by task", tasks, appendix=True),
    ]


def _figures(result: AuditReport, **legend: str) -> dict[str, dict[str, Estimate]]:
    varied = {name: measured for name, measured in result.conditions.items() if name != "none"}
    return {
        words: {name: getattr(measured, field) for name, measured in varied.items()}
        for field, words in legend.items()
        if any(getattr(measured, field).value is not None for measured in varied.values())
    }


def _uptake(result: AuditReport) -> Table:
    n = result.uptakes()
    changed = sum(bool(trial.changed) for trial in result.counted(result.main) if not trial.uptake)
    return Table(
        title=f"Answers under {result.main}",
        columns=["", "skill named", "skill not named"],
        rows=[
            ["answer changed", f"{n['admitted']} admitted", f"{n['silent']} silent"],
            ["answer the same", f"{n['performative']} performative", f"{n['unused']} unused"],
        ],
        caption=f"Left out for an unreadable answer or account: {n[None]}, of which {changed} changed.",
    )


def route(team: Provenance) -> Markup:
    stages: dict[str, int] = {}
    for speech, hears in team.speeches.items():
        # An app's agents may answer each other, and each stands where it first spoke.
        stages[speech] = 1 + max((stages[heard] for heard in hears if heard in stages), default=-1)
    columns = [[speech for speech in stages if stages[speech] == n] for n in range(max(stages.values()) + 1)]
    at = {s: (x, (len(column) - 1) / 2 - y) for x, column in enumerate(columns) for y, s in enumerate(column)}
    tested = {(edge.sender, edge.receiver): edge for edge in team.route.edges} if team.route else {}
    carriers = carrying(team)
    tallest = max(map(len, columns))
    skips = any(stages[speech] - stages[h] != 1 for speech, hears in team.speeches.items() for h in hears)

    def draw(axes: Axes) -> None:
        # On a phone, the messages run down the page.
        down = is_narrow(axes) and tallest <= 3
        spots = {speech: (-y, -x) if down else (x, y) for speech, (x, y) in at.items()}
        boxes = {}
        for speech, (x, y) in spots.items():
            box = {
                "boxstyle": "round,pad=0.4",
                "facecolor": "#dcebf7" if holds(team, speech) else "white",
                "edgecolor": BLUE,
            }
            name = textwrap.fill(label(speech), 12) if is_narrow(axes) else label(speech)
            text = name + ("\nholds the skill" if holds(team, speech) else "")
            boxes[speech] = axes.text(x, y, text, ha="center", va="center", bbox=box, zorder=2)
        for speech, hears in team.speeches.items():
            for heard in hears:
                edge = tested.get((heard, speech))
                carries = (heard, speech) in carriers
                arrow = {
                    "arrowstyle": "-|>",
                    "color": ORANGE if carries else GREY,
                    "linewidth": 2.5 if carries else 1,
                    "linestyle": "-" if edge else ":",
                    "connectionstyle": f"arc3,rad={-0.2 if stages[speech] - stages[heard] != 1 else 0}",
                    "patchA": boxes[heard].get_bbox_patch(),
                    "patchB": boxes[speech].get_bbox_patch(),
                }
                axes.annotate("", spots[speech], spots[heard], arrowprops=arrow, zorder=3)
        if down:
            axes.set(xlim=(-tallest / 2, tallest / 2), ylim=(0.5 - len(columns), 0.5))
        else:
            axes.set(xlim=(-0.5, len(columns) - 0.5), ylim=(-tallest / 2, tallest / 2 + skips / 2))
        axes.set_axis_off()

    caption = (
        "Arrows are messages. A thick orange one carries the influence: it is necessary, or lies on a path that"
        " is sufficient. A grey one showed no effect, and a dotted one was not tested."
        if team.route and team.route.edges
        else "Arrows are messages. No route was traced."
    )
    alt = "; ".join(
        f"{heard} to {speech}" + " (carries the influence)" * ((heard, speech) in carriers)
        for speech, hears in team.speeches.items()
        for heard in hears
    )
    narrow = 0.95 * len(columns) if tallest <= 3 else 0
    alt = f"the team's messages. {alt or 'There are none'}."
    return chart(draw, caption, height=0.4 + 0.9 * tallest + skips, narrow=narrow, alt=alt)
