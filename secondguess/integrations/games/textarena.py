"""TextArena's games. What a game sends to everyone is public, and what it sends to one player is private."""

import contextlib
import difflib
import functools
import io
import numbers
import random
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, NamedTuple, NoReturn, cast
from unittest.mock import patch

import numpy as np

from secondguess.core.errors import InputError, missing_extra, shorten
from secondguess.core.observation import Private, Public
from secondguess.core.values import as_json
from secondguess.environments.game import FORFEITED, REJECTED, require_whole
from secondguess.environments.move_log import (
    FORFEIT,
    LOCK,
    NUMBERING,
    MoveLogGame,
    MoveLogState,
    Position,
    UnlistedMove,
    cannot_run,
    renumbered,
)
from secondguess.integrations.games.textarena_moves import always_listed, legal_moves, order_is_public

_MOST_SEATS = 15
_MOST_REJECTED = 10  # in a row, since some games would ask again for ever
_RULE_SAMPLES = 16
_TRIAL_MOVES = 4
_EVERYONE = _GAME = -1


@dataclass(frozen=True)
class TextArena(MoveLogGame):
    """A game of TextArena, such as TicTacToe-v0. `seats` is two if the game allows, and else its fewest.

    The scores are TextArena's rewards. An invalid move forfeits: the game ends, and the mover gets -1, a lone
    opponent 1, and several opponents 0. So does text that the game rejects more often in a row than it allows.
    """

    unit: ClassVar[str] = "reward"
    rejects_moves: ClassVar[bool] = True

    game: str
    _: KW_ONLY
    seats: int = None  # type: ignore[assignment]

    def __post_init__(self) -> None:
        if self.seats is not None:
            require_whole(self.name, "seats", self.seats, 1, _MOST_SEATS)
        object.__setattr__(self, "seats", _seats(self.game, self.seats))

    @property
    def name(self) -> str:
        return f"textarena:game={self.game}"

    @property
    def bounds(self) -> tuple[float, float] | None:
        return (-1, 1) if self.seats > 1 else None

    def is_answered(self, state: MoveLogState, move: str) -> bool:
        """Whether the game would show the move to everyone and, where that tells no secret, await a reply."""
        table = cast(_Live, self._rebuilt(state)).table
        before, mover = len(table.messages), table.env.state.current_player_id
        with contextlib.suppress(InputError):
            table.step(move)
        sent, after = table.messages[before:], table.env.state
        dealt_anew = any(m.kind == "GAME_MESSAGE" and m.receiver != _EVERYONE for m in sent)
        if order_is_public(table.env) and (after.done or after.current_player_id == mover or dealt_anew):
            return False
        return _shown(move, sent)

    def _begin(self, players: Sequence[str], seed: int) -> "_Live":
        return _Live(self.game, players, seed)


class _Message(NamedTuple):
    sender: int
    receiver: int
    kind: str
    text: str


def _shown(move: str, sent: Sequence[_Message]) -> bool:
    return any(m.kind == "PLAYER_ACTION" and m.receiver == _EVERYONE and move in m.text for m in sent)


class _NeedsModel(BaseException):
    """No `Exception`, which a game might catch and carry on."""


class _LastChanceUsed(BaseException):
    """Leaves a game's step, at a move that it rejects and will not ask for again."""


def _no_model(*args: object, **kwargs: object) -> NoReturn:
    raise _NeedsModel


def _textarena() -> Any:
    try:
        import textarena
    except ImportError:
        raise missing_extra("textarena", "A TextArena game") from None
    return textarena


class _Table:
    """One game object, with its own random generators and every message that it has sent."""

    def __init__(self, game: str, seats: int, seed: int) -> None:
        self.game, seed = game, seed % 2**32
        self.generators = random.Random(seed).getstate(), np.random.RandomState(seed).get_state()
        self.messages: list[_Message] = []
        self.forfeited = False
        with self._isolated():
            self.env = _textarena().make(game)
            self.env.reset(num_players=seats, seed=seed)

    def step(self, move: str) -> bool:
        """Whether the game took the move."""
        state, rejections = self.env.state, []
        reject = state.set_invalid_move

        def count(*args: object, **kwargs: object) -> object:
            rejections.append(move)
            if state.num_players > 1 and state.error_count >= state.error_allowance:
                # Left to itself, a game may now move for the player, pay wrong rewards or hang.
                raise _LastChanceUsed
            return reject(*args, **kwargs)

        try:
            with self._isolated(), patch.object(state, "set_invalid_move", count):
                self.env.step(move)
        except _LastChanceUsed:
            self.forfeited = True
        return not rejections

    def rewards(self) -> list[float]:
        state = self.env.state
        rewards: list[Any] = [(state.rewards or {}).get(player) for player in range(state.num_players)]
        if not all(isinstance(reward, numbers.Real) for reward in rewards):
            raise cannot_run(
                "TextArena", self.game, f"it ended with the rewards {shorten(str(state.rewards))}"
            )
        return [float(reward) for reward in rewards]

    @contextlib.contextmanager
    def _isolated(self) -> Iterator[None]:
        """The games draw from the global generators, print, download word lists and call models."""
        library = _textarena()
        send = library.State.add_observation

        def record(
            state: Any, message: str, observation_type: Any, from_id: int = _GAME, to_id: int = _EVERYONE
        ) -> None:
            send(state, message, observation_type, from_id, to_id)
            self.messages.append(_Message(from_id, to_id, observation_type.name, str(state.logs[-1][1])))

        with (
            LOCK,
            contextlib.redirect_stdout(io.StringIO()),
            patch("nltk.download", lambda *args, **kwargs: False),
            patch.object(library.agents, "OpenRouterAgent", _no_model),
            patch.object(library.State, "add_observation", record),
        ):
            outside = _swap(self.generators)
            try:
                yield
            except _NeedsModel:
                reason = "it asks a model of its own, whose calls could not be recorded or replayed"
                raise cannot_run("TextArena", self.game, reason) from None
            except Exception as error:
                raise cannot_run("TextArena", self.game, _reason(error)) from error
            finally:
                self.generators = _swap(outside)


def _swap(generators: tuple[Any, Any]) -> tuple[Any, Any]:
    before = random.getstate(), np.random.get_state()
    random.setstate(generators[0])
    np.random.set_state(generators[1])
    return before


def _reason(error: Exception) -> str:
    if isinstance(error, LookupError) and "nltk" in str(error):
        return (
            "it needs NLTK data, and secondguess downloads none. To fetch it yourself, run: "
            "python -m nltk.downloader words averaged_perceptron_tagger_eng"
        )
    if isinstance(error, SyntaxError):
        return f"this version of Python cannot read its code ({error})"
    return f"its own code raised {type(error).__name__}: {shorten(str(error), 200).rstrip('.')}"


@functools.lru_cache(maxsize=256)
def _seats(game: str, wanted: int | None) -> int:
    """A game tells how many may play only by refusing to start."""
    if game not in (known := _textarena().envs.registration.ENV_REGISTRY):
        nearest = "".join(f" Did you mean {n!r}?" for n in difflib.get_close_matches(game[:100], known, n=1))
        raise InputError(f"TextArena has no game {shorten(game)!r}.{nearest}")
    refusals = []
    for count in [wanted] if wanted else [2, 1, *range(3, _MOST_SEATS + 1)]:
        try:
            table = _Table(game, count, 0)
        except InputError as error:
            refusals.append(error)
            continue
        if (seated := table.env.state.num_players) == count:
            _try_out(table)
            return count
        refusals.append(cannot_run("TextArena", game, f"it takes {seated} players, not {count}"))
    raise refusals[0]


def _try_out(table: _Table) -> None:
    """Some games break at their first move, and it is better to learn so before a model is paid."""
    for _ in range(_TRIAL_MOVES):
        table.step("hello")
        if table.forfeited:
            return
        if table.env.state.done:
            table.rewards()
            return


def _briefing(table: _Table, player: int) -> list[str]:
    own = (m.text for m in table.messages if m.kind == "PROMPT" and m.receiver == player)
    return [line.rstrip() for line in renumbered("\n".join(own)).splitlines() if line.strip()]


@functools.lru_cache(maxsize=256)
def _rules(game: str, seats: int) -> tuple[str, ...]:
    """The lines that every seat is told on each of some fixed seeds.

    A game mixes its rules and a player's secrets in one briefing. These lines come from no episode, and so
    hold no episode's secret. A lone player keeps its briefing whole.
    """
    if seats == 1:
        return ()
    tables = [_Table(game, seats, seed) for seed in range(_RULE_SAMPLES)]
    first, *rest = [_briefing(table, player) for table in tables for player in range(seats)]
    return tuple(line for line in first if all(line in other for other in rest))


class _Live:
    def __init__(self, game: str, players: Sequence[str], seed: int) -> None:
        self.seats = list(players)
        self.table = _Table(game, len(players), seed)
        common = _rules(game, len(players))
        order = ["The players move one at a time.", NUMBERING] if len(players) > 1 else []
        self.rules = "\n".join([f"The game is {game}.", *common, " ".join([*order, FORFEIT])])
        self.told = [self._own_lines(player, common) for player in range(len(players))]
        self.history: list[str] = []
        self.hidden: list[str] = []
        self.moves: list[dict[str, str]] = []
        self.rejected: Counter[str] = Counter()
        self.in_a_row: Counter[str] = Counter()
        self.offender: str | None = None
        self.read = 0
        self._sort_messages()

    def _own_lines(self, player: int, common: Sequence[str]) -> list[str]:
        """What the rules lack of a briefing, with the headings that it stands under."""
        lines = _briefing(self.table, player)
        return [
            line
            for line, following in zip(lines, [*lines[1:], None], strict=False)
            if line not in common
            or (line.endswith(":") and following is not None and following not in common)
        ]

    def _sort_messages(self) -> list[_Message]:
        """Public messages are numbered, so that a private one can say when it came."""
        fresh = self.table.messages[self.read :]
        self.read += len(fresh)
        for message in fresh:
            if message.kind == "PROMPT" and message.receiver != _EVERYONE and not self.moves:
                continue
            # Quoted and on one line, so that a player's words cannot pass for the game's own.
            said = f"P{message.sender}: {as_json(message.text)}"
            said = renumbered(message.text.strip("\n")) if message.sender == _GAME else said
            if message.receiver == _EVERYONE:
                self.history.append(f"({len(self.history) + 1}) {said}")
                continue
            when = f"after ({len(self.history)})" if self.history else "at the start"
            self.told[message.receiver].append(f"To you, {when}: {said}")
            if message.kind != "GAME_BOARD":
                self.hidden.append(f"Hidden during play, to P{message.receiver} {when}: {said}")
        return fresh

    def play(self, moves: Mapping[str, str]) -> None:
        ((seat, move),) = moves.items()
        taken = self.table.step(move)
        self.rejected[seat] += not taken
        self.in_a_row[seat] = 0 if taken else self.in_a_row[seat] + 1
        if self.table.forfeited or self.in_a_row[seat] >= _MOST_REJECTED:
            self.offender = seat
        self.moves.append({})
        sent = self._sort_messages()
        if taken and _shown(move, sent):
            self.moves[-1] = {seat: move}

    def position(self) -> Position:
        state = self.table.env.state
        if self.offender:
            return self.forfeit([self.offender], f"{self.offender} forfeits, as the game rejected its moves.")
        if state.done:
            return self._end(self.table.rewards(), renumbered(str(state.game_info[0].get("reason", ""))))
        player = state.current_player_id
        seen = [
            m.text for m in self.table.messages if m.sender == _GAME and m.receiver in (player, _EVERYONE)
        ]
        space = legal_moves(self.table.env, seen)
        public = Public(
            rules=self.rules,
            actions=dict.fromkeys(self.seats, UnlistedMove()),
            history=tuple(self.history),
            moves=tuple(self.moves),
            facts={"moves_listed": always_listed(self.table.env, space)},
        )
        privates = {name: Private("\n".join(told)) for name, told in zip(self.seats, self.told, strict=True)}
        return Position(public, privates, {self.seats[player]: space}, {})

    def forfeit(self, offenders: Sequence[str], reason: str = "") -> Position:
        others = 1 if len(self.seats) == 2 else 0
        return self._end([-1 if seat in offenders else others for seat in self.seats], reason, forfeit=True)

    def _end(self, rewards: Sequence[float], reason: str, forfeit: bool = False) -> Position:
        """The end reveals what was hidden, so that the transcript is whole."""
        scores = {seat: float(reward) for seat, reward in zip(self.seats, rewards, strict=True)}
        paid = ", ".join(f"{seat} {value:g}" for seat, value in scores.items())
        history = (*self.history, *self.hidden, f"{reason} Rewards: {paid}.".strip())
        public = Public(self.rules, dict.fromkeys(self.seats, UnlistedMove()), history, tuple(self.moves))
        measures = {seat: {REJECTED: self.rejected[seat], FORFEITED: float(forfeit)} for seat in self.seats}
        return Position(public, dict.fromkeys(self.seats, Private()), {}, scores, measures)
