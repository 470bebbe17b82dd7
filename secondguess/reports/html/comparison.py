"""The report of a comparison: which two runs it read, and a task on which they differ."""

from secondguess.evaluators.comparison_report import AuditComparison, Comparison
from secondguess.reports.html.blocks import Block, Lookup, Section


def sections(result: Comparison, episode: Lookup) -> list[Section]:
    case: list[Block] = ["This page holds no whole episode. Each run's own report has its episodes."]
    if result.example:
        case.insert(0, result.example)
    elif isinstance(result, AuditComparison):
        case.insert(0, "No task is recorded on which the runs differ under the condition in the headline.")
    return [
        Section("The two runs", [f"First: {result.first}.", f"Second: {result.second}."]),
        Section("Figures", result.tables()),
        Section("Where they differ" if result.example else "Episodes", case, appendix=True),
    ]
