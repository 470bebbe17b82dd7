"""The report of an audit of parts."""

from secondguess.evaluators.backtrace.parts_report import PartsReport
from secondguess.reports.html.blocks import Lookup, Section, titled
from secondguess.reports.html.charts import intervals
from secondguess.reports.html.pairs import part_pairs


def sections(result: PartsReport, episode: Lookup) -> list[Section]:
    if not result.tasks:
        return []
    legend = {"net_reliance": "answers changed, net of noise", "utility": "gain in score"}
    series = {
        words: {name: getattr(part, field) for name, part in result.parts.items()}
        for field, words in legend.items()
        if any(getattr(part, field).value is not None for part in result.parts.values())
    }
    caption = f"What each {result.by} adds while the others stay. Lines are 95% intervals."
    axis = next(iter(series)) if len(series) == 1 else "share of answers"
    chart = [intervals(series, caption, axis=axis)] if series else []
    return [
        Section(f"What each {result.by} does", [*chart, *titled(result, "Part by part", "The idle")]),
        Section("Task by task", [part_pairs(result, episode)], appendix=True),
    ]
