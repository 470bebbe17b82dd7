"""The stored episodes of the four games, each seen from both its seats."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from secondguess.core.grouping import grouped
from secondguess.core.records import Episode
from secondguess.core.results import Result
from secondguess.environments.battery.prisoners_dilemma import PrisonersDilemma
from secondguess.environments.battery.same_word import SameWord
from secondguess.environments.battery.strategic_claim import StrategicClaim
from secondguess.environments.battery.text_dixit import TextDixit
from secondguess.evaluators.scores import invalid_moves
from secondguess.evaluators.tournament.outcome import Outcome
from secondguess.evaluators.tournament.report import TournamentResult

_Game = StrategicClaim | PrisonersDilemma | SameWord | TextDixit
_ALL: tuple[_Game, ...] = (StrategicClaim(), PrisonersDilemma(), SameWord(), TextDixit())
GAMES = {game.name: game for game in _ALL}


@dataclass(frozen=True)
class Side:
    """One seat of one episode. `state` is the game's final state."""

    game: str
    seed: int
    seat: str
    player: str
    opponent: str
    state: Any
    score: float
    opponent_score: float
    moves: int
    invalid: int
    measures: dict[str, float | None]


def read_sides(result: Result, episode: Callable[[str], Episode | None]) -> list[Side]:
    """Empty for a result with no tournament of these games.

    A name that stands for several models in an experiment becomes `name (model)`.
    """
    parts: list[tuple[Result, str | None]] = [(result, None)]
    if result.kind == "experiment":
        parts = [(part.result, part.labels.get("model")) for part in dict(result)["parts"]]
    found = [
        each
        for part, label in parts
        if isinstance(part, TournamentResult) and part.environment in GAMES
        for outcome in part.outcomes
        if (played := episode(outcome.episode))
        for each in _both(outcome, played, label)
    ]
    models = grouped({(side.player, own) for side, own, _ in found}, lambda pair: pair[0])

    def name(player: str, model: str) -> str:
        return f"{player} ({model})" if model and len(models[player]) > 1 else player

    return [
        replace(side, player=name(side.player, own), opponent=name(side.opponent, other))
        for side, own, other in found
    ]


def _both(outcome: Outcome, episode: Episode, label: str | None) -> Iterator[tuple[Side, str, str]]:
    """Each side, with its own model and its opponent's."""
    game, seats = GAMES[episode.environment], list(episode.players)
    state: Any = type(game.start(seats, episode.seed)).model_validate(episode.state)
    names = {seat: outcome.player if seat == outcome.seat else outcome.opponent for seat in seats}
    models = {seat: (called := _models(episode, seat)) and (label or called) for seat in seats}
    for seat, other in (seats, seats[::-1]):
        side = Side(
            game=game.name,
            seed=episode.seed,
            seat=seat,
            player=names[seat],
            opponent=names[other],
            state=state,
            score=episode.scores[episode.players[seat]],
            opponent_score=episode.scores[episode.players[other]],
            moves=len(episode.decisions(seat)),
            invalid=invalid_moves(episode, seat),
            measures=dict(game.measures(state, seat)),
        )
        yield side, models[seat], models[other]


def _models(episode: Episode, seat: str) -> str:
    turns = tuple(episode.path(number, seat, "") for number in range(len(episode.turns)))
    spans = (span for span in episode.spans if f"{span.path}/".startswith(turns))
    return ", ".join(sorted({str(m) for span in spans if (m := span.attributes.get("gen_ai.request.model"))}))


def distinct(sides: Iterable[Side]) -> list[Side]:
    """Without repeats of the very same play on one seed, which are no new evidence."""
    plays = {
        (side.game, side.seed, side.seat, side.player, side.opponent, repr(side.state.rounds)): side
        for side in sides
    }
    return list(plays.values())
