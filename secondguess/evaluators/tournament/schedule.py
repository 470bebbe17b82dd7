"""Who meets whom, from which seat, on which seed."""

from collections import Counter
from collections.abc import Callable, Coroutine, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from secondguess.agents.catalogue import Alias, free_name
from secondguess.core.errors import InputError
from secondguess.core.protocols import Environment, seat_names
from secondguess.core.sync import together
from secondguess.environments.catalogue import checked
from secondguess.environments.game import traits
from secondguess.evaluators.plan import check_games, check_players, episode_calls, game_seed, total
from secondguess.runner.loop import Setup, seat
from secondguess.runner.session import Session
from secondguess.runtime.player import Player

T = TypeVar("T")


@dataclass(frozen=True)
class Match:
    """One episode of a cell. `seat` is the focal player's."""

    player: str
    opponent: str
    game: int
    seat: str
    setup: Setup


@dataclass(frozen=True)
class Schedule:
    """Every cell has the same seeds, and the focal player's seat rotates."""

    environment: Environment[Any]
    players: Sequence[Player]
    opponents: Sequence[Player]
    games: int
    seed: int

    def __post_init__(self) -> None:
        checked(self.environment)
        for side in (self.players, self.opponents):
            check_players(side)
            twin, count = Counter(player.name for player in side).most_common(1)[0]
            if count > 1:
                raise InputError(f"Two players are named {twin!r}. Give each its own name.")
        check_games(self.games)
        for game in range(min(self.games, traits(self.environment).seats)):
            for match in self.matches(game):
                seat(self.environment, match.setup.players, self.seed)

    def matches(self, game: int) -> list[Match]:
        """One game in every cell."""
        about = traits(self.environment)
        places = range(about.seats) if about.both_seats else [game % about.seats]
        return [
            self._match(player, opponent, game, place, about.seats)
            for player in self.players
            for opponent in self.opponents
            for place in places
        ]

    def _match(self, player: Player, opponent: Player, game: int, place: int, seats: int) -> Match:
        seated: list[Player] = []
        for _ in range(seats - 1):
            seated.append(Alias(free_name(opponent.name, {p.name for p in [player, *seated]}), opponent))
        seated.insert(place, player)
        own = seat_names(seats)[place]
        labels = {"player": player.name, "opponent": opponent.name, "game": str(game), "seat": own}
        address = [self.environment.name, player.name, opponent.name, place]
        setup = Setup(self.environment, seated, game_seed(self.seed, game), address, labels)
        return Match(player.name, opponent.name, game, own, setup)

    def most_calls(self) -> int | None:
        counts = (episode_calls(self.environment, list(match.setup.players)) for match in self.matches(0))
        return total(counts, self.games)

    async def play(self, session: Session, work: Callable[[Match], Coroutine[Any, Any, T]]) -> list[T]:
        """`work` for every match, game by game, so that a stopped run has the same games in each cell."""

        async def one(game: int) -> list[T]:
            return await together(*map(work, self.matches(game)))

        done = await session.each(range(self.games), one, unit="games", episodes=len(self.matches(0)))
        return [outcome for outcomes in done for outcome in outcomes]
