"""Plays one episode, from its start or from a turn of a stored one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from pydantic import Field

from secondguess.core.errors import InputError
from secondguess.core.protocols import Environment
from secondguess.core.records import Episode
from secondguess.core.results import Cell, Result, Table
from secondguess.core.sync import blocking
from secondguess.counterfactual.replay import check_fork, play_replay
from secondguess.environments.catalogue import checked
from secondguess.environments.game import traits
from secondguess.evaluators.plan import (
    check_players,
    episode_calls,
    game_scores,
    invalid_moves,
    refused_moves,
)
from secondguess.runner.execute import execute
from secondguess.runner.loop import Setup, seat
from secondguess.runner.session import Session
from secondguess.runtime.player import Player
from secondguess.runtime.run import Run


class PlayResult(Result):
    """`scores` and the counts of `invalid` moves are by player name, in seat order.

    `refused` counts those of the invalid moves that the provider refused, for each player with any.
    """

    kind: Literal["play"] = "play"
    environment: str
    unit: str
    scores: dict[str, float]
    invalid: dict[str, int]
    refused: dict[str, int] = Field(default_factory=dict)
    episode: Episode = Field(repr=False)

    details = ("episode",)

    def finding(self) -> str:
        if not self.scores:
            return f"The episode of {self.environment} is over. It has no score until a judge gives one."
        best = max(self.scores.values())
        leaders = [name for name, score in self.scores.items() if score == best]
        who = "Every player" if len(leaders) == len(self.scores) > 1 else " and ".join(leaders)
        return f"{who} had the top score in {self.environment}: {best:g} ({self.unit})."

    def tables(self) -> list[Table]:
        rows: list[list[Cell]] = [
            [name, seat, self.scores.get(name), self.invalid[name]]
            for seat, name in self.episode.players.items()
        ]
        return [Table(title="Scores", columns=["player", "seat", "score", "invalid"], rows=rows)]


async def aplay(
    environment: Environment[Any],
    players: Sequence[Player],
    *,
    seed: int | None = None,
    fork: Episode | None = None,
    turn: int | None = None,
    run: Run | None = None,
) -> PlayResult:
    """Play one episode, with one player for each seat. The `seed` is 0 by default.

    With `fork`, the turns of that episode before `turn` (counted from 0) stand, and the players take over
    there with its seed and their seats' memories. In the run that holds it, only changed calls are made.
    """
    if fork is None and turn is not None:
        raise InputError("turn says where to play on from, and needs fork=EPISODE.")
    if isinstance(fork, Episode) and seed not in (None, fork.seed):
        raise InputError(f"A fork keeps its episode's seed, {fork.seed}. Leave seed out.")
    plan = Play(environment, players, seed or 0, fork=fork, turn=0 if turn is None else turn)
    return await execute(run, plan.perform)


play = blocking(aplay)


@dataclass(frozen=True)
class Play:
    environment: Environment[Any]
    players: Sequence[Player]
    seed: int
    watch: Callable[[str], None] | None = None
    fork: Episode | None = None
    turn: int = 0

    def __post_init__(self) -> None:
        check_players(self.players)
        if self.fork is not None:
            check_fork(checked(self.environment), len(self.players), self.fork, self.turn)
        seat(checked(self.environment), self.players, self.seed)

    def most_calls(self) -> int | None:
        return episode_calls(self.environment, list(self.players))

    def setup(self, session: Session) -> Setup:
        session.progress.shown &= self.watch is None
        return Setup(self.environment, self.players, self.seed, [self.environment.name], watch=self.watch)

    async def perform(self, session: Session) -> PlayResult:
        setup = replace(self.setup(session), scorers=[game_scores])
        episode = await play_replay(session, setup, self.fork, turn=self.turn)
        return PlayResult(
            environment=episode.environment,
            unit=traits(self.environment).unit,
            scores=episode.scores,
            invalid={
                name: invalid_moves(episode, seat, self.environment) for seat, name in episode.players.items()
            },
            refused={
                name: count
                for seat, name in episode.players.items()
                if (count := refused_moves(episode, seat))
            },
            episode=episode,
        )
