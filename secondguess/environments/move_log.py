"""Pure rules over a library's game object, which changes in place and does not serialise.

The state is the seed and the moves so far. The object is rebuilt from them whenever it is not at hand.
"""

import re
import threading
from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol, TypeVar

from secondguess.core.actions import ActionSpace, Text
from secondguess.core.decision import Decision
from secondguess.core.errors import InputError
from secondguess.core.observation import Private, Public
from secondguess.core.values import Frozen
from secondguess.environments.game import Game, require_seats

T = TypeVar("T")

FORFEIT = "A reply that gives no legal move forfeits the game."
NUMBERING = "The game's own text counts players from 0: it calls Player 1 P0, Player 2 P1, and so on."

_MOST_CACHED = 512


class MoveLogState(Frozen):
    """`moves` has the move of each mover in each turn. None is an invalid move, and ends the game."""

    players: tuple[str, ...]
    seed: int
    moves: tuple[dict[str, str | None], ...] = ()


@dataclass(frozen=True)
class UnlistedMove(Text):
    """A move in the game's own notation, where the legal ones cannot be listed."""

    def describe(self) -> str:
        return "a string with your move, written as the game asks"

    def same(self, a: str, b: str) -> bool:
        return a.strip("[]").casefold().split() == b.strip("[]").casefold().split()


@dataclass(frozen=True)
class Position:
    """All that can be asked of a game at one moment. `actions` has the movers, and is empty at the end."""

    public: Public
    privates: Mapping[str, Private]
    actions: Mapping[str, ActionSpace]
    scores: Mapping[str, float]
    measures: Mapping[str, Mapping[str, float]] = field(default_factory=dict)


class LiveGame(Protocol):
    """One game in progress in the other library."""

    def play(self, moves: Mapping[str, str]) -> None: ...

    def position(self) -> Position: ...

    def forfeit(self, offenders: Sequence[str]) -> Position:
        """The last position of a game that these seats have forfeited."""


_Key = tuple["MoveLogGame", str]
_positions: OrderedDict[_Key, Position] = OrderedDict()
_live: OrderedDict[_Key, LiveGame] = OrderedDict()
# Also guards what a library's games share, such as the global random generator.
LOCK = threading.RLock()


class MoveLogGame(Game, ABC):
    """A subclass is hashable, and two that are equal are the same game."""

    both_seats = True

    @property
    @abstractmethod
    def name(self) -> str: ...

    @abstractmethod
    def _begin(self, players: Sequence[str], seed: int) -> LiveGame: ...

    def start(self, players: Sequence[str], seed: int) -> MoveLogState:
        require_seats(self.name, self.seats, players, adjustable=False)
        state = MoveLogState(players=tuple(players), seed=seed)
        self._advance(state)
        return state

    def step(self, state: MoveLogState, decisions: Mapping[str, Decision]) -> MoveLogState:
        moves = {
            seat: decisions[seat].value if decisions[seat].valid else None for seat in self.movers(state)
        }
        after = state.replace(moves=(*state.moves, moves))
        self._advance(after, state)
        return after

    def _rebuilt(self, state: MoveLogState) -> LiveGame:
        """A game of its own at this state, to try a move on."""
        live = self._begin(state.players, state.seed)
        for turn in state.moves:
            live.play({seat: move for seat, move in turn.items() if move is not None})
        return live

    def movers(self, state: MoveLogState) -> Sequence[str]:
        return list(self._position(state).actions)

    def public(self, state: MoveLogState) -> Public:
        return self._position(state).public

    def private(self, state: MoveLogState, player: str) -> Private:
        return self._position(state).privates[player]

    def action(self, state: MoveLogState, player: str) -> ActionSpace:
        position = self._position(state)
        return position.actions.get(player) or position.public.actions[player]

    def scores(self, state: MoveLogState) -> Mapping[str, float]:
        return dict(self._position(state).scores)

    def measures(self, state: MoveLogState, player: str) -> Mapping[str, float | None]:
        return dict(self._position(state).measures.get(player, {}))

    def gauge(self, moves: Sequence[object]) -> None:
        """A move is text."""

    def _position(self, state: MoveLogState) -> Position:
        return _positions.get((self, state.model_dump_json())) or self._advance(state)

    def _advance(self, state: MoveLogState, before: MoveLogState | None = None) -> Position:
        """Never answers from the cache, so that a check which plays twice does test the library twice."""
        with LOCK:
            # Taken out, since it is about to change: another episode at the same point builds its own.
            live = _live.pop((self, before.model_dump_json()), None) if before else None
            todo = state.moves[-1:] if live else state.moves
            live = live or self._begin(state.players, state.seed)
            key = (self, state.model_dump_json())
            for turn in todo:
                if offenders := [seat for seat, move in turn.items() if move is None]:
                    return _keep(_positions, key, _forfeited(live.forfeit(offenders), offenders))
                live.play({seat: move for seat, move in turn.items() if move is not None})
            position = live.position()
            if position.actions:
                _keep(_live, key, live)
            return _keep(_positions, key, position)


def _keep(cache: OrderedDict[_Key, T], key: _Key, value: T) -> T:
    cache[key] = value
    cache.move_to_end(key)
    if len(cache) > _MOST_CACHED:
        cache.popitem(last=False)
    return value


def _forfeited(last: Position, offenders: Sequence[str]) -> Position:
    lines = [f"{seat} made no legal move, and forfeits the game." for seat in offenders]
    return replace(last, public=replace(last.public, history=(*last.public.history, *lines)), actions={})


def renumbered(text: str) -> str:
    """A game's "Player 0" as "P0", lest its "Player 1" pass for our seat of that name. Moves keep their form."""
    return re.sub(r"(?<!\[)\b[Pp]layer (\d+)\b", r"P\1", text)


def cannot_run(library: str, game: str, reason: str) -> InputError:
    return InputError(f"The {library} game {game!r} cannot be played here: {reason}.")
