"""The report of a user's scorer."""

from secondguess.core.results import cell_text
from secondguess.evaluators.rescore import ScoreResult
from secondguess.reports.html.blocks import Block, Lookup, Section, fill, titled
from secondguess.reports.html.charts import intervals
from secondguess.reports.html.episodes import viewer
from secondguess.reports.html.glossary import cast_of

_CHARTS, _EPISODES = 6, 10


def sections(result: ScoreResult, episode: Lookup) -> list[Section]:
    groups = {"all": result, **result.groups}
    charts = [
        intervals(
            {name: {labels: group.scores[name] for labels, group in groups.items()}},
            f"The mean of {name} in each group of episodes. Lines are 95% intervals.",
            axis=name,
        )
        for name in list(result.scores)[:_CHARTS]
    ]
    first = result.scored[:_EPISODES]
    shown: list[Block] = [f"The first {len(first)} of {len(result.scored)} episodes."]
    for each in first:
        if played := episode(each.episode):
            about = ", ".join([played.environment, *(f"{name} {v}" for name, v in each.labels.items())])
            values = ", ".join(f"{name} {cell_text(value)}" for name, value in each.values.items())
            shown.append(viewer(played, f"{about}: {values or 'no value'}", open=each is first[0]))
    cast = cast_of([played for each in first if (played := episode(each.episode))])
    return [
        Section("Who and what", [fill("terms.html", terms=cast)] if cast else []),
        Section("Scores", [*charts, *titled(result, "Scores")]),
        Section("Episodes", shown, appendix=True),
    ]
