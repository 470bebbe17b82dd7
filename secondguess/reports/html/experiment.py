"""An experiment's report: the overview, then each part as its own report would show it."""

from secondguess.experiments.experiment import ExperimentResult, Part
from secondguess.reports.html.blocks import Lookup, Section
from secondguess.reports.html.catalogue import sections_of


def sections(result: ExperimentResult, episode: Lookup) -> list[Section]:
    overview = [table for table in result.tables() if table.title == "Overview"]
    return [Section("All parts", overview), *(_part(part, episode) for part in result.parts)]


def _part(part: Part, episode: Lookup) -> Section:
    partial = "Partial result. " if part.result.unfinished else ""
    return Section(part.title, [partial + part.result.finding(), *sections_of(part.result, episode)])
