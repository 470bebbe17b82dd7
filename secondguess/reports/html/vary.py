"""The report of a skill's drafted variants."""

from secondguess.evaluators.vary import Drafts
from secondguess.reports.html.blocks import Block, Lookup, Section, titled


def sections(result: Drafts, episode: Lookup) -> list[Section]:
    key = "A line after - was taken out of the skill, and a line after + was put in."
    changes: list[Block] = [key, *titled(result, "What the misleading")] if result.changes else []
    where = (
        "No task was run, so there is no episode. The whole drafts are in their files, and not on this page."
    )
    return [
        Section("The drafts", [*titled(result, "Drafts"), where]),
        Section("The changed lines", changes),
    ]
