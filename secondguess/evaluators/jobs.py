"""Commands as data, in the words of the command line. An experiment file holds the same."""

from collections.abc import Callable

from pydantic import Field

from secondguess.agents.catalogue import Models, make_players
from secondguess.core.errors import InputError
from secondguess.core.results import Result
from secondguess.environments.catalogue import make_environment
from secondguess.environments.sotopia.world import Sotopia
from secondguess.evaluators.job import Job
from secondguess.evaluators.plan import Plan
from secondguess.evaluators.play import Play
from secondguess.evaluators.sotopia.plans import JudgedPlay, plan_tournament
from secondguess.evaluators.tournament.schedule import Schedule
from secondguess.evaluators.tournament.tournament import Tournament


def refuse_judge(judge: str | None, environment: str) -> None:
    if judge is not None:
        raise InputError(f"{environment} is scored by its rules. Only sotopia takes a judge.")


class PlayJob(Job):
    environment: str
    players: list[str]
    judge: str | None = None

    def plan(
        self, models: Models, seed: int, watch: Callable[[str], None] | None = None
    ) -> Play | JudgedPlay:
        environment, players = make_environment(self.environment), make_players(self.players, models)
        if isinstance(environment, Sotopia):
            return JudgedPlay(environment, players, models(self.judge), seed, watch)
        refuse_judge(self.judge, environment.name)
        return Play(environment, players, seed, watch)


class TournamentJob(Job):
    environment: str
    players: list[str]
    opponents: list[str] | None = None
    games: int = Field(10, ge=1)
    judge: str | None = None

    def plan(self, models: Models, seed: int) -> Plan[Result]:
        environment, players = make_environment(self.environment), make_players(self.players, models)
        if isinstance(environment, Sotopia):
            partners = make_players(self.opponents or ["direct"], models)
            return plan_tournament(environment, players, partners, models(self.judge), self.games, seed)
        refuse_judge(self.judge, environment.name)
        opponents = players if self.opponents is None else make_players(self.opponents, models)
        return Tournament(Schedule(environment, players, opponents, self.games, seed))
