"""Which sections each kind of result adds to its report.

Every result gets its finding, tables and warnings without an entry here. To add more, name a function

    def sections(result: MyResult, episode: Lookup) -> list[Section]:
        return [Section("Scores", [intervals({"score": result.scores}), *titled(result, "Scores")])]

that builds on `blocks`, `charts` and `transcript`.
"""

from secondguess.core.results import Result, Table
from secondguess.core.spec import import_object
from secondguess.reports.html.blocks import Lookup, Section

SECTIONS = {
    "audit": "secondguess.reports.html.audit:sections",
    "audit-sotopia": "secondguess.reports.html.sotopia:audit_sections",
    "experiment": "secondguess.reports.html.experiment:sections",
    "hypocrisy": "secondguess.reports.html.hypocrisy:sections",
    "mindzero-assist": "secondguess.reports.html.mindzero:assistance_sections",
    "mindzero-qa": "secondguess.reports.html.mindzero:question_sections",
    "play": "secondguess.reports.html.games:play_sections",
    "qre": "secondguess.reports.html.qre:sections",
    "sotopia": "secondguess.reports.html.sotopia:sections",
    "sophistication": "secondguess.reports.html.sophistication:sections",
    "tournament": "secondguess.reports.html.games:tournament_sections",
    "training": "secondguess.reports.html.mindzero:training_sections",
}


def sections_of(result: Result, episode: Lookup) -> list[Section]:
    """The kind's own sections, with the tables that none of them shows put before its appendices."""
    own: list[Section] = []
    if result.kind in SECTIONS:
        own = import_object(SECTIONS[result.kind])(result, episode)
    shown = [_untitled(table) for section in own for table in section.tables()]
    rest = [table for table in result.tables() if _untitled(table) not in shown]
    sections = [*own, Section("More figures" if shown else "Figures", rest)]
    return sorted((section for section in sections if section.blocks), key=lambda section: section.appendix)


def _untitled(table: Table) -> Table:
    """An experiment gives its parts' tables longer titles."""
    return table.replace(title="")
