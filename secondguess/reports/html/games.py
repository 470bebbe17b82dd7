"""The reports of a tournament and of one play."""

import math

from secondguess.core.results import Estimate
from secondguess.evaluators.play import PlayResult
from secondguess.evaluators.tournament.report import TournamentResult
from secondguess.reports.html.blocks import Block, Lookup, Section, heat_map, titled
from secondguess.reports.html.charts import intervals, lines
from secondguess.reports.html.transcript import transcript

MOST_TRANSCRIPTS = 100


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
        Section("Who scores most", [scores, *titled(result, "Mean ")]),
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
        Section("Transcript", [transcript(played, result.environment, open=True)], appendix=True),
    ]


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
    blocks: list[Block] = [
        transcript(played, f"{o.player} as {o.seat} vs {o.opponent}, game {o.game}: scores {o.score:.2f}")
        for o in sorted(earliest, key=lambda outcome: (outcome.player, outcome.opponent))
        if (played := episode(o.episode))
    ]
    if len(earliest) < len(result.outcomes):
        blocks.insert(
            0, f"The first {len(earliest)} of {len(result.outcomes)} episodes. The run holds them all."
        )
    return blocks
