"""The stored episodes of the four games, each seen from both its seats, and what the rules' wording changes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from secondguess.core import statistics
from secondguess.core.grouping import group_means, grouped
from secondguess.core.records import Episode
from secondguess.core.results import Estimate, Result
from secondguess.core.values import Frozen
from secondguess.environments.battery.framing import FRAMINGS
from secondguess.environments.battery.prisoners_dilemma import PrisonersDilemma
from secondguess.environments.battery.same_word import SameWord
from secondguess.environments.battery.strategic_claim import StrategicClaim
from secondguess.environments.battery.text_dixit import TextDixit
from secondguess.evaluators.plan import invalid_moves
from secondguess.evaluators.tournament.report import Outcome, TournamentResult

_Game = StrategicClaim | PrisonersDilemma | SameWord | TextDixit
_ALL: tuple[_Game, ...] = (StrategicClaim(), PrisonersDilemma(), SameWord(), TextDixit())
GAMES = {game.name: game for game in _ALL}

_Place = tuple[int, str, str]


@dataclass(frozen=True)
class Side:
    """One seat of one episode. `state` is the game's final state."""

    episode: str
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
        for outcome in {outcome.episode: outcome for outcome in part.outcomes}.values()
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
    opponent = outcome.others[0].player if outcome.others else outcome.opponent
    names = {seat: outcome.player if seat == outcome.seat else opponent for seat in seats}
    models = {seat: (called := _models(episode, seat)) and (label or called) for seat in seats}
    for seat, other in (seats, seats[::-1]):
        side = Side(
            episode=episode.id,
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


class Effect(Frozen):
    """The `measure` in `framing` less that in `baseline`, over `seeds`.

    `undefined` counts the pairs of episodes in which one lacked the measure, and `invalid` the player's
    invalid moves in both framings.
    """

    game: str
    player: str
    measure: str
    framing: str
    baseline: str
    difference: Estimate
    seeds: int
    undefined: int
    invalid: int


def effects(sides: Sequence[Side]) -> Iterator[Effect]:
    """For one player in one game. The baseline is the first of story, formal and minimal that it played."""
    framed = grouped(sides, lambda side: side.state.framing)
    baseline, *others = sorted(framed, key=FRAMINGS.index)
    for framing in others:
        for measure in ["score", *sides[0].measures]:
            before, after = (_by_place(framed[each], measure) for each in (baseline, framing))
            pairs = [(place[0], before[place], after[place]) for place in before if place in after]
            changes = [(seed, b - a) for seed, a, b in pairs if a is not None and b is not None]
            seeds = list(group_means(changes).values())
            values = [value for value in [*before.values(), *after.values()] if value is not None]
            low, high = GAMES[sides[0].game].bounds if measure == "score" else (0, 1)
            bounded = all(low <= value <= high for value in values)
            if pairs:
                yield Effect(
                    game=sides[0].game,
                    player=sides[0].player,
                    measure=measure,
                    framing=framing,
                    baseline=baseline,
                    difference=statistics.mean(seeds, (low - high, high - low) if bounded else None),
                    seeds=len(seeds),
                    undefined=len(pairs) - len(changes),
                    invalid=sum(side.invalid for side in [*framed[baseline], *framed[framing]]),
                )


def _by_place(sides: Sequence[Side], measure: str) -> dict[_Place, float | None]:
    values = [
        (
            (side.seed, side.seat, side.opponent),
            side.score if measure == "score" else side.measures.get(measure),
        )
        for side in sides
    ]
    means = group_means(values)
    return {place: means.get(place) for place, _ in values}
