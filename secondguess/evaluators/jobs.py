"""Commands as data, in the words of the command line. An experiment file holds the same."""

from abc import abstractmethod
from collections.abc import Callable

from pydantic import Field

from secondguess.agents.catalogue import Models, make_players
from secondguess.core.results import Result
from secondguess.core.values import Frozen
from secondguess.environments.catalogue import make_environment
from secondguess.evaluators.plan import Plan
from secondguess.evaluators.play import Play
from secondguess.evaluators.tournament.schedule import Schedule
from secondguess.evaluators.tournament.tournament import Tournament


class Job(Frozen):
    @abstractmethod
    def plan(self, models: Models, seed: int) -> Plan[Result]:
        """Read the files and check everything that can be checked without a call."""


class PlayJob(Job):
    environment: str
    players: list[str]

    def plan(self, models: Models, seed: int, watch: Callable[[str], None] | None = None) -> Play:
        return Play(make_environment(self.environment), make_players(self.players, models), seed, watch)


class TournamentJob(Job):
    environment: str
    players: list[str]
    opponents: list[str] | None = None
    games: int = Field(10, ge=1)

    def plan(self, models: Models, seed: int) -> Plan[Result]:
        environment, players = make_environment(self.environment), make_players(self.players, models)
        opponents = players if self.opponents is None else make_players(self.opponents, models)
        return Tournament(Schedule(environment, players, opponents, self.games, seed))
