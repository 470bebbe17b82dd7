"""What a skill does to a player's moves and to its score."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from secondguess.agents.catalogue import Alias, free_name, most_calls
from secondguess.core.errors import InputError
from secondguess.core.protocols import Environment
from secondguess.core.skill import Skill
from secondguess.environments.catalogue import checked
from secondguess.environments.game import require_scores, traits
from secondguess.evaluators.backtrace.conditions import held_skill
from secondguess.evaluators.backtrace.control import Control
from secondguess.evaluators.backtrace.in_game import measures
from secondguess.evaluators.backtrace.in_game.records import Played
from secondguess.evaluators.backtrace.in_game.replays import Holder, Replays
from secondguess.evaluators.backtrace.in_game.report import GameAuditReport
from secondguess.evaluators.backtrace.in_game.scorer import HolderScorer
from secondguess.evaluators.backtrace.options import GameAuditOptions
from secondguess.evaluators.plan import check_players, game_seed, total
from secondguess.runner.loop import seat
from secondguess.runner.session import Session
from secondguess.runtime.player import Player

_TWO_ACCOUNTS_REPAIRED = 4


@dataclass(frozen=True)
class GameAudit:
    """An audit inside a game whose input has been checked."""

    games: Sequence[Replays]
    control: Control

    def most_calls(self) -> int | None:
        return total([*map(_most_calls, self.games), self.control.most_calls()])

    async def perform(self, session: Session) -> GameAuditReport:
        async def one(game: Replays) -> Played:
            return await game.play(session)

        first = self.games[0]
        done = await session.each(self.games, one, unit="games", episodes=2 * first.repeats)
        played = [game for game in done if game.moves]
        scores = measures.verdicts(played, first.scorer.scales) if played else {}
        unmoved = len(done) - len(played)
        report = GameAuditReport(
            skill=first.skill.name,
            agent=first.agent.name,
            environment=first.environment.name,
            games=len(played),
            planned=len(self.games),
            repeats=first.repeats,
            scores=scores,
            turns=measures.by_move(played, first.scorer.scales),
            with_skill=measures.side([game.ending for game in played]),
            without=measures.side([game.forks[0] for game in played]),
            played=played,
            warnings=[f"Games left out because {first.agent.name} never moved: {unmoved}."]
            if unmoved
            else [],
            **dict(measures.reliance([game.moves for game in played])),
        )
        if played:
            report = await self.control.added_to(report, session)
        if main := next(iter(scores.values()), None):
            return report.replace(verdict=main.verdict, why=main.why, effect=main.effect)
        return report


def plan_game_audit(
    agent: Holder,
    environments: Sequence[Environment[Any]],
    opponents: Sequence[Player],
    skill: Skill | str | None,
    options: GameAuditOptions,
    seed: int,
    scorer: HolderScorer | None = None,
) -> GameAudit:
    """One game in each of `environments`. A `scorer` takes the place of the game's own score."""
    if not all(hasattr(agent, part) for part in ("name", "act", "skills", "swapping")):
        raise InputError(f"The audited player is an Agent or a Team, not a {type(agent).__name__}.")
    if opponents not in ([], ()):
        check_players(opponents)
    audited = held_skill(agent.skills, skill, agent.name)
    games = []
    for game, environment in enumerate(map(checked, environments)):
        if scorer is None:
            require_scores(environment, "audit_game with judge=MODEL")
        others = _table(agent, opponents, traits(environment).seats)
        replays = Replays(
            game=game,
            seed=game_seed(seed, game),
            environment=environment,
            agent=agent,
            opponents=others,
            place=game % (len(others) + 1),
            skill=audited,
            repeats=options.repeats,
            every_turn=options.every_turn,
            scorer=scorer or HolderScorer({"score": traits(environment).bounds}),
        )
        seat(environment, replays.setup.players, replays.seed)
        games.append(replays)
    return GameAudit(games, Control.of(agent, seed) if options.control else Control())


def _table(agent: Holder, opponents: Sequence[Player], seats: int) -> list[Player]:
    """A lone opponent takes every other seat."""
    others = list(opponents)
    while len(opponents) == 1 and len(others) < seats - 1:
        others.append(Alias(free_name(others[0].name, {p.name for p in [agent, *others]}), others[0]))
    return others


def _most_calls(game: Replays) -> int | None:
    moves, players = traits(game.environment).most_moves, len(game.opponents) + 1
    if moves is None:
        return None
    forks = moves if game.every_turn else 1
    # A fork's first move is one of the draws.
    own = 2 * game.repeats * moves + sum(moves - 1 - earlier for earlier in range(forks))
    return total(
        [
            total([most_calls(game.agent, players)], own),
            total((most_calls(other, players) for other in game.opponents), moves * (1 + forks)),
            total([game.scorer.calls], 1 + forks),
            _TWO_ACCOUNTS_REPAIRED,
        ]
    )
