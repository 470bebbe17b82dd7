"""What plans share: checks of their input, and counts of their calls, moves and scores."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from secondguess.agents.catalogue import most_calls
from secondguess.core.errors import InputError
from secondguess.core.protocols import Environment, player_count
from secondguess.core.records import Episode
from secondguess.core.scorer import Scores
from secondguess.environments.game import REJECTED, traits
from secondguess.runtime.player import Player


def total(counts: Iterable[int | None], times: int | None = 1) -> int | None:
    """A sum that is unknown when any part is."""
    known = list(counts)
    if None in known or (times is None and any(known)):
        return None
    return sum(count or 0 for count in known) * (times or 0)


def episode_calls(environment: Environment[Any], players: list[Player]) -> int | None:
    count = player_count(environment, len(players))
    return total((most_calls(player, count) for player in players), traits(environment).most_moves)


def check_players(players: Sequence[Player]) -> None:
    if not isinstance(players, list | tuple) or not players:
        raise InputError("Give the players as a list, with one at the least.")
    for player in players:
        if isinstance(player, type) or not (hasattr(player, "act") and hasattr(player, "name")):
            raise InputError(f"A player is an Agent, or anything with `name` and `act`, not {player!r}.")


def check_games(games: int) -> None:
    if not isinstance(games, int) or games < 1:
        raise InputError(f"games must be a whole number, at least 1, not {games!r}.")


def refuse_judge(judge: object, environment: str) -> None:
    if judge is not None:
        raise InputError(f"{environment} is scored by its rules. Only sotopia takes a judge.")


def game_seed(seed: int, game: int) -> int:
    """Another seed must not replay the same games, shifted by one."""
    return seed * 1_000_000 + game


def game_measures(environment: Environment[Any], episode: Episode, seat: str) -> Mapping[str, float | None]:
    state = type(environment.start(list(episode.players), episode.seed)).model_validate(episode.state)
    return traits(environment).measures(state, seat)


def invalid_moves(episode: Episode, seat: str, environment: Environment[Any] | None = None) -> int:
    """The replies with no legal move and, given the `environment`, the moves that it rejected."""
    unreadable = sum(not decision.valid for decision in episode.decisions(seat))
    if environment is None or not traits(environment).rejects_moves:
        return unreadable
    return unreadable + int(game_measures(environment, episode, seat).get(REJECTED) or 0)


def refused_moves(episode: Episode, seat: str) -> int:
    return sum(decision.refused for decision in episode.decisions(seat))


def opponents_invalid(episode: Episode, seat: str, environment: Environment[Any]) -> int:
    return sum(invalid_moves(episode, other, environment) for other in episode.players if other != seat)


def game_scores(episode: Episode) -> Scores:
    """The scorer of a game's own rules."""
    return {f"score {name}": score for name, score in episode.scores.items()}
