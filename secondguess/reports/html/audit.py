"""An audit's report."""

from secondguess.core.results import Estimate, Table
from secondguess.evaluators.backtrace.conditions import CONDITIONS
from secondguess.evaluators.backtrace.report import AuditReport
from secondguess.reports.html.blocks import Block, Lookup, Section, titled
from secondguess.reports.html.charts import intervals
from secondguess.reports.html.pairs import pairs
from secondguess.reports.html.route import route

_EFFECTS = ("Effect on", "Check by check", "Loaded", "Files read", "Commonest wrong")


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
