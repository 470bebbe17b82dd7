"""The reports of a tournament and of one play, scored by a game's rules or by SOTOPIA's judge."""

import math
from collections.abc import Sequence

from secondguess.core.grouping import grouped
from secondguess.core.interventions import Intervention, Remove, SetMove
from secondguess.core.results import Cell, Estimate, Table, cell_text
from secondguess.core.values import as_json
from secondguess.counterfactual.replay import ReplayResult
from secondguess.evaluators.backtrace.in_game.report import GameAuditReport
from secondguess.evaluators.play import PlayResult
from secondguess.evaluators.sotopia.judge import OVERALL, Conversation
from secondguess.evaluators.sotopia.plans import JudgedAuditReport
from secondguess.evaluators.sotopia.report import Side, SotopiaResult, labelled
from secondguess.evaluators.tournament.report import TournamentResult
from secondguess.reports.html.blocks import Block, Lookup, Section, fold, heat_map, titled
from secondguess.reports.html.charts import intervals, lines
from secondguess.reports.html.episodes import steps, viewer

MOST_TRANSCRIPTS = 100
_AUDITED_GAMES = 5


def tournament_sections(result: TournamentResult, episode: Lookup) -> list[Section]:
    if not result.games:
        return []
    cells = {
        player: {f"vs {name}": cell for name, cell in row.items()} for player, row in result.table.items()
    }
    scores = heat_map(cells, f"Mean {result.unit} of each row's player. Darker is higher.")
    choices = {
        name: {number: figure.mean for number, figure in standing.choices.items()}
        for name, standing in result.players.items()
    }
    return [
        Section("Who scores most", [scores, *titled(result, "Mean ", "Paired differences", "Ratings")]),
        _choices(choices, "Each player's mean choice, in the band of its 95% interval."),
        Section("Depth of reasoning", _depth(result)),
        Section("Transcripts", _transcripts(result, episode), appendix=True),
    ]


def play_sections(result: PlayResult, episode: Lookup) -> list[Section]:
    played = result.episode
    choices = {
        name: {
            number: Estimate(value=made.value)
            for number, turn in enumerate(played.turns, 1)
            if (made := turn.decisions.get(seat)) and isinstance(made.value, int | float | None)
        }
        for seat, name in played.players.items()
    }
    return [
        Section("Who scores most", titled(result, "Scores")),
        _choices(choices, "Each player's choice. An invalid move leaves a gap."),
        Section("Step by step", [steps(episode(played.id) or played)], appendix=True),
    ]


def replay_sections(result: ReplayResult, episode: Lookup) -> list[Section]:
    replayed, original = (episode(each.id) or each for each in (result.episode, result.original))
    both = [viewer(replayed, "The replay", open=True), viewer(original, "The original")]
    edits = result.episode.interventions[len(result.original.interventions) :]
    counting = "Turns are counted from 0, so turn 0 is step 1 of the episodes below."
    return [
        Section("What was changed", [*map(_edit, edits), counting]),
        Section("Step by step", both, appendix=True),
    ]


def _edit(edit: Intervention) -> str:
    if isinstance(edit, SetMove):
        return f"The move of {edit.seat} at turn {edit.turn} was set to {as_json(edit.value)}."
    whose = f" for {edit.player}" if edit.player else ""
    when = "" if edit.turn is None else f" at turn {edit.turn}"
    if isinstance(edit, Remove):
        return f"The input {edit.input} was taken away{whose}{when}."
    text = edit.text if isinstance(edit.text, str) else edit.text.body
    return f"The input {edit.input} was replaced{whose}{when} by: {text}"


def audit_sections(result: GameAuditReport, episode: Lookup) -> list[Section]:
    shown = [
        viewer(played, f"Game {game.game} {words}", open=ending is result.played[0].ending)
        for game in result.played[:_AUDITED_GAMES]
        for words, ending in zip(["with the skill", "without it"], [game.ending, *game.forks], strict=False)
        if (played := episode(ending.episode))
    ]
    return [Section("The first games", shown, appendix=True)]


def _choices(choices: dict[str, dict[int, Estimate]], caption: str) -> Section:
    numeric = {name: by for name, by in choices.items() if any(e.value is not None for e in by.values())}
    return Section("Choices by round", [lines(numeric, caption, x="round", y="choice")] if numeric else [])


def _depth(result: TournamentResult) -> list[Block]:
    blocks: list[Block] = []
    for table in titled(result, "Strategic depth"):
        players = {str(name): depth for name, depth in table.rows if isinstance(depth, Estimate)}
        people = {str(name): Estimate(value=depth) for name, depth in table.rows if isinstance(depth, float)}
        finite = {name: depth for name, depth in players.items() if math.isfinite(depth.value or 0)}
        caption = "Further right is deeper. Lines are 95% intervals; the people's are published means."
        blocks += [
            intervals({"players": finite, "people": people}, caption, axis="steps of reasoning"),
            table,
        ]
    return blocks


def _transcripts(result: TournamentResult, episode: Lookup) -> list[Block]:
    earliest = sorted(result.outcomes, key=lambda outcome: outcome.game)[:MOST_TRANSCRIPTS]
    ordered = sorted(earliest, key=lambda outcome: (outcome.player, outcome.opponent))
    blocks: list[Block] = [
        viewer(
            played,
            f"{o.player} as {o.seat} vs {o.opponent}, game {o.game}: scores {o.score:.2f}",
            open=o is ordered[0],
        )
        for o in ordered
        if (played := episode(o.episode))
    ]
    if len(earliest) < len(result.outcomes):
        blocks.insert(
            0, f"The first {len(earliest)} of {len(result.outcomes)} episodes. The run holds them all."
        )
    return blocks


def sotopia_sections(result: SotopiaResult, episode: Lookup) -> list[Section]:
    scores = {
        name: {dimension.replace("_", " "): score for dimension, score in each.scores.items()}
        for name, each in result.players.items()
    }
    blocks: list[Block] = list(titled(result, "Scores by", "Paired differences", "Ratings"))
    if any(score is not None for score in result.scores.values()):
        blocks.insert(0, intervals(scores, "Higher is better in every dimension. Lines are 95% intervals."))
    return [Section("What the judge found", blocks), _conversations(result.sides, episode)]


def sotopia_audit_sections(result: JudgedAuditReport, episode: Lookup) -> list[Section]:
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
            viewer(played, "Transcript", open=True),
            *map(_reasons, judged),
        ]
        scenario = talk.state.pairing.scenario
        blocks.append(
            fold(f"{scenario.codename or scenario.id}: {scores}", body, open=id == next(iter(episodes)))
        )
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
