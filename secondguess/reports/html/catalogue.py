"""A report's page, and which sections each kind of result adds to it.

Every result gets its finding, tables and warnings without an entry here. To add more, name a function

    def sections(result: MyResult, episode: Lookup) -> list[Section]:
        return [Section("Scores", [intervals({"score": result.scores}), *titled(result, "Scores")])]

that builds on `blocks` and `charts`.
"""

import base64
import hashlib
import re
from importlib.resources import files

from markupsafe import Markup

from secondguess.core.results import Result, Table
from secondguess.core.spec import import_object
from secondguess.experiments.experiment import ExperimentResult, Part
from secondguess.reports.html.blocks import Lookup, Section, fill
from secondguess.reports.html.glossary import METHODS, cast, terms_in
from secondguess.reports.html.sophistication import sections_of_games

SECTIONS = {
    "audit": "secondguess.reports.html.audit:sections",
    "audit-game": "secondguess.reports.html.games:audit_sections",
    "audit-parts": "secondguess.reports.html.parts:sections",
    "audit-sotopia": "secondguess.reports.html.games:sotopia_audit_sections",
    "compare-audits": "secondguess.reports.html.comparison:sections",
    "compare-sotopia": "secondguess.reports.html.comparison:sections",
    "compare-tournaments": "secondguess.reports.html.comparison:sections",
    "experiment": "secondguess.reports.html.catalogue:experiment_sections",
    "hypocrisy": "secondguess.reports.html.hypocrisy:sections",
    "mindzero-assist": "secondguess.reports.html.mindzero:assistance_sections",
    "mindzero-qa": "secondguess.reports.html.mindzero:question_sections",
    "play": "secondguess.reports.html.games:play_sections",
    "qre": "secondguess.reports.html.sophistication:qre_sections",
    "replay": "secondguess.reports.html.games:replay_sections",
    "score": "secondguess.reports.html.scores:sections",
    "sotopia": "secondguess.reports.html.games:sotopia_sections",
    "sophistication": "secondguess.reports.html.sophistication:run_sections",
    "tournament": "secondguess.reports.html.games:tournament_sections",
    "training": "secondguess.reports.html.mindzero:training_sections",
    "vary": "secondguess.reports.html.vary:sections",
    "why": "secondguess.reports.html.why:sections",
}


_SENTENCE_END = re.compile(r"(?<=\.) (?=[A-Z]|--[a-z])")
_ADVICE = re.compile(r"(?:Use|Give|Raise|Run|Try|Mend|Say|Have|Play|Choose) |.*(?<![\w-])--[a-z]", re.DOTALL)
_NOT_WORDS = re.compile(r"<(script|pre|svg)\b.*?</\1>|<[^>]*>", re.DOTALL)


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


def experiment_sections(result: ExperimentResult, episode: Lookup) -> list[Section]:
    """The overview, then each part as its own report would show it."""
    overview = [table for table in result.tables() if table.title == "Overview"]
    return [Section("All parts", overview), *(_part(part, episode) for part in result.parts)]


def _part(part: Part, episode: Lookup) -> Section:
    partial = "Partial result. " if part.result.unfinished else ""
    method = [METHODS[part.result.kind]] if part.result.kind in METHODS else []
    own = [*_explained("Who and what", cast(part.result)), *sections_of(part.result, episode)]
    return Section(part.title, [partial + part.result.finding(), *method, *own])


def _explained(title: str, terms: dict[str, str]) -> list[Section]:
    return [Section(title, [fill("terms.html", terms=terms)])] if terms else []


def _for_readers(text: str) -> list[str]:
    """The sentences that are no advice on how to run the command. The first always stays."""
    first, *rest = _SENTENCE_END.split(text)
    return [first, *(sentence for sentence in rest if not _ADVICE.match(sentence))]


def render(result: Result, episode: Lookup) -> str:
    """One HTML file. Its policy allows our own style and script, and no request at all."""
    folder = files("secondguess.reports.html") / "templates"
    style, script = (Markup((folder / name).read_text("utf-8")) for name in ("report.css", "report.js"))
    policy = (
        "default-src 'none'; img-src data:; base-uri 'none'; form-action 'none';"
        f" style-src {_digest(style)}; script-src {_digest(script)}"
    )
    finding, _, quoted = result.finding().partition("\n")
    stopped = f"{result.unfinished} Run the same command again to finish it." if result.unfinished else ""
    advice = [text for text in (stopped, finding, *result.warnings) if " ".join(_for_readers(text)) != text]
    sections = [*sections_of_games(result, episode), *sections_of(result, episode)]
    players = _explained("Who and what", cast(result))
    sections = [*sections, *players] if result.kind == "audit" else [*players, *sections]
    drawn = [(each.title, fill("section.html", section=each)) for each in sections]
    figures = (html for each, (_, html) in zip(sections, drawn, strict=True) if not each.appendix)
    words = " ".join([finding, *result.warnings, *(_NOT_WORDS.sub(" ", html) for html in figures)])
    last = _explained("What the terms mean", terms_in(words))
    last += [Section("For whoever runs it again", advice)] if advice else []
    return fill(
        "page.html",
        result=result,
        finding=_for_readers(finding),
        quoted=quoted,
        method=METHODS.get(result.kind),
        intervals=bool(re.search(r"\d%? \[[-+\d]", words)),
        stopped=" ".join(_for_readers(stopped)),
        notes=[" ".join(_for_readers(warning)) for warning in result.warnings],
        sections=[*drawn, *((each.title, fill("section.html", section=each)) for each in last)],
        style=style,
        script=script,
        policy=policy,
    )


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
