"""`play`, `tournament` and `audit-game`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from secondguess.core import spec
from secondguess.core.errors import InputError
from secondguess.core.skill import Skill
from secondguess.evaluators.backtrace.options import GameAuditOptions, Holder, Judge
from secondguess.evaluators.commands.audit import Organisation, SkillPath, Strategy, audited_player, judge_of
from secondguess.evaluators.evaluator import Evaluator, Flag
from secondguess.models.model import Model, Models

if TYPE_CHECKING:
    from secondguess.evaluators.backtrace.in_game.audit import GameAudit
    from secondguess.evaluators.play import Play
    from secondguess.evaluators.sotopia.plans import JudgedTournament
    from secondguess.evaluators.tournament.tournament import Tournament

Game = Annotated[
    str, Flag(positional=True), Field(description="Such as guess-average:rounds=5. See `secondguess list`.")
]
Players = Annotated[list[str], Flag("PLAYER", positional=True)]


def _game(text: str, judge: Any, models: Models) -> tuple[Any, Model | None]:
    """The environment, and its judge if it has no score of its own."""
    from secondguess.environments.catalogue import make_environment
    from secondguess.environments.sotopia.world import Sotopia
    from secondguess.evaluators.plan import refuse_judge

    environment = make_environment(text)
    if isinstance(environment, Sotopia):
        return environment, judge_of(judge, models)
    refuse_judge(judge, environment.name)
    return environment, None


class PlayEvaluator(Evaluator):
    """Play one game, with a live transcript."""

    environment: Game
    players: Players
    """One a seat, such as k-level:k=3."""
    judge: Judge = None

    def plan(self, models: Models, seed: int) -> Play:
        from secondguess.agents.catalogue import make_players
        from secondguess.evaluators.play import Play
        from secondguess.evaluators.sotopia.plans import JudgedPlay

        game, judge = _game(self.environment, self.judge, models)
        players = make_players(self.players, models)
        return JudgedPlay(game, players, seed, judge=judge) if judge else Play(game, players, seed)

    def words(self, plan: Any, models: Models) -> list[str]:
        return [spec.parse(self.environment)[0], models().name]

    def watched(self, plan: Play, say: Callable[[str], None]) -> Play:
        from secondguess.agents.catalogue import unaliased
        from secondguess.agents.human import Human
        from secondguess.core.protocols import seat_names

        # The transcript tells a person the history.
        seated = [
            Human(p.name, shows_history=False) if isinstance(unaliased(p), Human) else p for p in plan.players
        ]
        seats = zip(seat_names(len(seated)), seated, strict=True)
        say(", ".join(f"{seat} is {player.name}" for seat, player in seats) + ".\n")
        return replace(plan, players=seated, watch=say)


class TournamentEvaluator(Evaluator):
    """Play each player against each kind of opponent."""

    environment: Game
    players: Players
    """The table's rows."""
    opponents: Annotated[list[str] | None, Flag("PLAYER", "--opponent")] = None
    """A column. May be repeated. [default: the players; direct in sotopia]"""
    games: int = Field(10, ge=1)
    """Seeds in each cell, or pairings in sotopia."""
    judge: Judge = None
    mixed: bool = False
    """Seat the players together, in place of each against one kind of opponent."""

    def plan(self, models: Models, seed: int) -> Tournament | JudgedTournament:
        from secondguess.agents.catalogue import make_players
        from secondguess.evaluators.sotopia.plans import JudgedTournament
        from secondguess.evaluators.tournament.tournament import plan_tournament

        game, judge = _game(self.environment, self.judge, models)
        players = make_players(self.players, models)
        if judge and self.mixed:
            raise InputError("In sotopia every player meets the same partners. Leave out mixed.")
        if judge:
            partners = make_players(self.opponents or ["direct"], models)
            return JudgedTournament(game, players, partners, self.games, seed, judge)
        opponents = None if self.opponents is None else make_players(self.opponents, models)
        return plan_tournament(game, players, opponents, self.mixed, self.games, seed)

    def words(self, plan: Any, models: Models) -> list[str]:
        return [spec.parse(self.environment)[0], models().name]


class GameAuditEvaluator(Evaluator, GameAuditOptions):
    """Find out if a skill changes an agent's moves in a game, and if it raises the score."""

    skill: SkillPath
    environment: Game
    opponents: Annotated[list[str], Flag("PLAYER", "--opponent")] = Field(default_factory=list)
    """One for all the other seats, or repeated with one a seat."""
    strategy: Strategy = None
    team: Organisation = None
    holder: Holder = None

    def plan(self, models: Models, seed: int) -> GameAudit:
        from secondguess.agents.catalogue import make_players
        from secondguess.agents.team import Team, holding
        from secondguess.evaluators.game_audit import plan_in_game

        skill = Skill.load(self.skill)
        game, judge = _game(self.environment, self.judge, models)
        if self.team is None and self.holder is not None:
            raise InputError("A holder is a member of a team. Name the team too.")
        player = audited_player(skill, models, self.strategy, self.team)
        holder = holding(player, skill, self.holder)[0] if isinstance(player, Team) else player
        return plan_in_game(
            holder, game, make_players(self.opponents, models), skill, self.replace(judge=judge), seed
        )

    def words(self, plan: GameAudit, models: Models) -> list[str]:
        return [plan.games[0].skill.name, plan.games[0].environment.name, self.team or "", models().name]
