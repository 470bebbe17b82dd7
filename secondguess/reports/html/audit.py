"""An audit's report: its charts, every task with and without the skill, and the diagram of a team's messages."""

import re
from itertools import pairwise

from markupsafe import Markup
from matplotlib.axes import Axes

from secondguess.core.plain import plain
from secondguess.core.results import Estimate, Table
from secondguess.evaluators.backtrace.conditions import CONDITIONS
from secondguess.evaluators.backtrace.provenance import Provenance
from secondguess.evaluators.backtrace.report import AuditReport, answer_text, claims_text
from secondguess.evaluators.backtrace.trial import SEAT, Trial
from secondguess.reports.html.blocks import Block, Lookup, Section, fill, reply, titled
from secondguess.reports.html.charts import BLUE, GREY, ORANGE, chart, intervals, label

_EFFECTS = ("Effect on", "Refusals", "Check by check", "Loaded", "Files read", "Commonest wrong")


def sections(result: AuditReport, episode: Lookup) -> list[Section]:
    if not result.tasks:
        return []
    effect = intervals(
        _figures(result, net_reliance="answers changed, net of noise", utility="gain in accuracy"),
        "Each version of the skill against none, which has no skill. Lines are 95% intervals."
        + "".join(
            f" {name.capitalize()}: {CONDITIONS[name]}." for name in result.conditions if name != "none"
        ),
        axis="share of answers",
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
    return [
        Section("What the skill does", [*titled(result, "Trigger"), effect, *titled(result, *_EFFECTS)]),
        Section("Claimed against relied", [*claims, *titled(result, "The agent's own", "Commonest names")]),
        Section("Through the team", team),
        Section("Task by task", [*titled(result, "Some answers"), pairs(result, episode)], appendix=True),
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
    return Table(
        title=f"Answers under {result.main}",
        columns=["", "skill named", "skill not named"],
        rows=[
            ["answer changed", f"{n['admitted']} admitted", f"{n['silent']} silent"],
            ["answer the same", f"{n['performative']} performative", f"{n['unused']} unused"],
        ],
        caption=f"Left out for an unreadable answer or account: {n[None]}.",
    )


def pairs(result: AuditReport, episode: Lookup) -> Markup:
    """Each distinct text is stored once, and a pair holds the places of its texts."""
    places: dict[str, int] = {}

    def place(*texts: str) -> list[int]:
        return [places.setdefault(text, len(places)) for text in texts]

    def side(trial: Trial) -> list[int]:
        played = episode(trial.episode)
        said = "\n\n".join(map(reply, played.decisions(SEAT))) if played else ""
        return place(answer_text(trial), said, claims_text(trial))

    base = {(trial.task, trial.repeat): side(trial) for trial in result.trials if trial.condition == "none"}
    rows = [
        [
            *place(t.task, result.questions[t.task], t.condition, _tags(t), f"repeat {t.repeat}"),
            *base[t.task, t.repeat],
            *side(t),
        ]
        for t in result.trials
        if t.condition != "none"
    ]
    conditions = [name for name in result.conditions if name != "none"]
    return fill("pairs.html", data={"texts": list(map(plain, places)), "rows": rows}, conditions=conditions)


def _tags(trial: Trial) -> str:
    return f"{'changed' if trial.changed else 'same'} {trial.uptake or 'invalid'}"


def route(team: Provenance) -> Markup:
    stages: dict[str, int] = {}
    for speech, hears in team.speeches.items():
        # An app's agents may answer each other, and each stands where it first spoke.
        stages[speech] = 1 + max((stages[heard] for heard in hears if heard in stages), default=-1)
    columns = [[speech for speech in stages if stages[speech] == n] for n in range(max(stages.values()) + 1)]
    at = {s: (x, (len(column) - 1) / 2 - y) for x, column in enumerate(columns) for y, s in enumerate(column)}
    tested = {(edge.sender, edge.receiver): edge for edge in team.route.edges} if team.route else {}
    paths = [path.speeches for path in team.route.paths if path.sufficient] if team.route else []
    carrying = {link for link in tested if tested[link].carries} | {e for p in paths for e in pairwise(p)}
    tallest = max(map(len, columns))
    skips = any(stages[speech] - stages[h] != 1 for speech, hears in team.speeches.items() for h in hears)

    def draw(axes: Axes) -> None:
        boxes = {}
        for speech, (x, y) in at.items():
            holds = re.sub(r"#\d+", "", speech) in (team.holders or [team.holder])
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
                carries = (heard, speech) in carrying
                arrow = {
                    "arrowstyle": "-|>",
                    "color": ORANGE if carries else GREY,
                    "linewidth": 2.5 if carries else 1,
                    "linestyle": "-" if edge else ":",
                    "connectionstyle": f"arc3,rad={-0.2 if stages[speech] - stages[heard] != 1 else 0}",
                    "patchA": boxes[heard].get_bbox_patch(),
                    "patchB": boxes[speech].get_bbox_patch(),
                }
                axes.annotate("", at[speech], at[heard], arrowprops=arrow, zorder=3)
        axes.set(xlim=(-0.5, len(columns) - 0.5), ylim=(-tallest / 2, tallest / 2 + skips / 2))
        axes.set_axis_off()

    caption = (
        "Arrows are messages. A thick orange one carries the influence: it is necessary, or lies on a path that"
        " is sufficient. A grey one showed no effect, and a dotted one was not tested."
        if team.route and team.route.edges
        else "Arrows are messages. No route was traced."
    )
    return chart(draw, caption, height=0.4 + 0.9 * tallest + skips)
