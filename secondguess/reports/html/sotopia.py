"""Judged conversations: the scores, and each transcript with the judge's reasons."""

from collections.abc import Sequence

from secondguess.core.grouping import grouped
from secondguess.core.results import Cell, Table, cell_text
from secondguess.evaluators.sotopia.audit import JudgedAuditReport
from secondguess.evaluators.sotopia.conversation import Conversation
from secondguess.evaluators.sotopia.judge import OVERALL
from secondguess.evaluators.sotopia.report import SotopiaResult, labelled
from secondguess.evaluators.sotopia.standings import Side
from secondguess.reports.html.blocks import Block, Lookup, Section, fold, titled
from secondguess.reports.html.charts import intervals
from secondguess.reports.html.games import MOST_TRANSCRIPTS
from secondguess.reports.html.transcript import transcript


def sections(result: SotopiaResult, episode: Lookup) -> list[Section]:
    scores = {name: each.scores for name, each in result.players.items()}
    blocks: list[Block] = list(titled(result, "Scores by"))
    if any(score is not None for score in result.scores.values()):
        blocks.insert(0, intervals(scores, "Higher is better in every dimension. Lines are 95% intervals."))
    return [Section("What the judge found", blocks), _conversations(result.sides, episode)]


def audit_sections(result: JudgedAuditReport, episode: Lookup) -> list[Section]:
    return [_conversations(result.sides, episode)]


def _conversations(sides: Sequence[Side], episode: Lookup) -> Section:
    episodes = grouped(sides, lambda side: side.episode)
    blocks: list[Block] = []
    if len(episodes) > MOST_TRANSCRIPTS:
        blocks.append(f"The first {MOST_TRANSCRIPTS} of {len(episodes)} episodes. The run holds them all.")
    for id, judged in list(episodes.items())[:MOST_TRANSCRIPTS]:
        if not (played := episode(id)):
            continue
        talk = Conversation.of(played)
        scores = ", ".join(
            f"{side.player} as {side.character} {cell_text(side.judgement.scores.get(OVERALL, 'missing'))}"
            for side in judged
        )
        body = [
            fold("What the judge saw", talk.dossier().split("\n\n")),
            transcript(played, "Transcript", open=True),
            *map(_reasons, judged),
        ]
        scenario = talk.state.pairing.scenario
        blocks.append(fold(f"{scenario.codename or scenario.id}: {scores}", body, open=len(episodes) == 1))
    return Section("Transcripts and reasons", blocks, appendix=True)


def _reasons(side: Side) -> Block:
    given, earlier = side.judgement, side.earlier
    if given.missing:
        return f"The judgement of {side.character} is missing: {given.missing}."
    rows: list[list[Cell]] = [
        [name, score, *([earlier.scores.get(name)] if earlier else []), given.reasons.get(name, "")]
        for name, score in given.scores.items()
    ]
    return Table(
        title=f"{side.character}, played by {side.player}",
        columns=["dimension", "score", *(["earlier"] if earlier else []), "reason"],
        rows=rows,
        caption=labelled(given.judge) if given.judge else "",
    )
