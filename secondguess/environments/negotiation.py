"""Two players with private values divide a pool of items."""

import itertools
import math
import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from pydantic import JsonValue

from secondguess.core.actions import ActionSpace, Number, Schema, fold, object_schema
from secondguess.core.decision import Decision
from secondguess.core.errors import InputError, Unreadable, shorten
from secondguess.core.observation import Private, Public
from secondguess.core.values import Frozen, as_json
from secondguess.environments.game import Game, require_seats, require_whole
from secondguess.environments.negotiation_planner import NegotiationPlanner

ACCEPT = "accept"

_MESSAGE_LENGTH = 160  # stops a constrained model from rambling; a longer message is still legal


@dataclass(frozen=True)
class Offer(ActionSpace):
    """`{"keep": {item: count}, "message": text}`, or `"accept"` while the other's proposal stands.

    Two proposals that differ only in their message are the same decision.
    """

    pool: Mapping[str, int]
    can_accept: bool = False

    def describe(self) -> str:
        counts = ", ".join(f'"{item}": <0 to {count}>' for item, count in self.pool.items())
        proposal = f'a proposal of what you keep, {{"keep": {{{counts}}}, "message": "<one short sentence>"}}'
        return f'either "{ACCEPT}" or {proposal}' if self.can_accept else proposal

    def schema(self) -> Schema:
        keep = object_schema({item: Number(0, count).schema() for item, count in self.pool.items()})
        proposal = object_schema({"keep": keep, "message": {"type": "string", "maxLength": _MESSAGE_LENGTH}})
        return {"anyOf": [{"enum": [ACCEPT]}, proposal]} if self.can_accept else proposal

    def read(self, value: JsonValue) -> JsonValue:
        if isinstance(value, str) and fold(value).rstrip(".") == ACCEPT:
            if not self.can_accept:
                raise Unreadable("there is no proposal of the other player to accept")
            return ACCEPT
        if not isinstance(value, dict) or value.keys() - {"keep", "message"}:
            raise Unreadable(f"{shorten(as_json(value))} is not {self.describe()}")
        keep, message = value.get("keep"), value.get("message")
        if not isinstance(keep, dict) or keep.keys() != self.pool.keys():
            raise Unreadable(f'"keep" must give a count for each of {", ".join(self.pool)}')
        if not isinstance(message, str | None):
            raise Unreadable('"message" must be text')
        return {"keep": {item: self._count(item, keep[item]) for item in self.pool}, "message": message or ""}

    def _count(self, item: str, value: JsonValue) -> int:
        try:
            return int(Number(0, self.pool[item]).read(value))
        except Unreadable as error:
            raise Unreadable(f"{item}: {error}") from None

    def same(self, a: Any, b: Any) -> bool:
        return self.distance(a, b) == 0

    def distance(self, a: Any, b: Any) -> float:
        """The share of the pool on which two proposals differ. An acceptance is 1 away from any proposal."""
        if ACCEPT in (a, b):
            return float(a != b)
        moved: int = sum(abs(a["keep"][item] - b["keep"][item]) for item in self.pool)
        return moved / (sum(self.pool.values()) or 1)


ITEMS = ("peppers", "strawberries", "cherries")

Basket = Mapping[str, int]


def worth(basket: Basket, values: Basket) -> int:
    return sum(count * values[item] for item, count in basket.items())


def rest(pool: Basket, kept: Basket) -> dict[str, int]:
    return {item: count - kept[item] for item, count in pool.items()}


def baskets(pool: Basket) -> Iterator[dict[str, int]]:
    """Everything that one player could keep."""
    for counts in itertools.product(*(range(count + 1) for count in pool.values())):
        yield dict(zip(pool, counts, strict=True))


class Turn(Frozen):
    """A proposal has `keep`. A turn that neither proposes nor accepts was invalid."""

    player: str
    keep: dict[str, int] | None = None
    message: str = ""
    accepts: bool = False


class NegotiationState(Frozen):
    players: list[str]
    pool: dict[str, int]
    values: dict[str, dict[str, int]]
    limit: int
    turns: tuple[Turn, ...] = ()

    @property
    def deal(self) -> bool:
        return bool(self.turns) and self.turns[-1].accepts

    def other(self, player: str) -> str:
        return self.players[1 - self.players.index(player)]

    def standing(self) -> dict[str, dict[str, int]]:
        """What the latest proposal gives each player, its proposer first. Empty before any proposal."""
        for turn in reversed(self.turns):
            if turn.keep is not None:
                return {turn.player: turn.keep, self.other(turn.player): rest(self.pool, turn.keep)}
        return {}

    def offered(self, player: str) -> dict[str, int] | None:
        """What the player would get by accepting. None when no proposal of the other stands."""
        shares = self.standing()
        return shares[player] if list(shares)[1:] == [player] else None

    def payoff(self, player: str) -> int:
        return worth(self.standing()[player], self.values[player]) if self.deal else 0


@dataclass(frozen=True, kw_only=True)
class Negotiation(Game):
    """Players take turns to propose or accept, until a hidden limit. The higher payoff scores 1, a draw 0.5.

    The limit is Poisson with mean `mean_turns`, held within `min_turns` and `max_turns`. An invalid move
    uses up a turn.
    """

    name: ClassVar[str] = "negotiation"
    unit: ClassVar[str] = "share of games won"
    both_seats: ClassVar[bool] = True

    max_items: int = 5
    max_value: int = 10
    mean_turns: float = 7
    min_turns: int = 4
    max_turns: int = 10

    def __post_init__(self) -> None:
        require_whole(self.name, "max_items", self.max_items, 1, 20)
        require_whole(self.name, "max_value", self.max_value, 1)
        require_whole(self.name, "min_turns", self.min_turns, 2, 1000)
        require_whole(self.name, "max_turns", self.max_turns, self.min_turns, 1000)
        if not (isinstance(self.mean_turns, int | float) and 0 < self.mean_turns < math.inf):
            raise InputError(f"In {self.name}, mean_turns must be a number above 0, not {self.mean_turns!r}.")

    def _rules(self, state: NegotiationState) -> str:
        return (
            f"Two players divide a pool of {_listed(state.pool)}. Each has secret values for the items, from "
            f"0 to {self.max_value}. They take turns. On your turn, either propose what you keep, leaving "
            "the rest to the other, or accept the other's latest proposal. Messages bind nobody. After a "
            f"hidden number of turns, from {self.min_turns} to {self.max_turns}, the game ends with no deal "
            "and both get 0. In a deal, your payoff is the total of your values for the items you get. The "
            "higher payoff wins."
        )

    def start(self, players: Sequence[str], seed: int) -> NegotiationState:
        require_seats(self.name, self.seats, players, adjustable=False)
        rng = random.Random(f"{self.name} {seed}")
        return NegotiationState(
            players=list(players),
            pool=_not_all_zero(rng, self.max_items),
            values={player: _not_all_zero(rng, self.max_value) for player in players},
            limit=self._limit(rng),
        )

    def _limit(self, rng: random.Random) -> int:
        # The same law as drawing again until within the range, but it ends however unlikely the range is.
        limits = range(self.min_turns, self.max_turns + 1)
        logs = [limit * math.log(self.mean_turns) - math.lgamma(limit + 1) for limit in limits]
        peak = max(logs)
        return rng.choices(limits, [math.exp(log - peak) for log in logs])[0]

    def movers(self, state: NegotiationState) -> Sequence[str]:
        return [] if state.deal or len(state.turns) >= state.limit else [state.players[len(state.turns) % 2]]

    def public(self, state: NegotiationState) -> Public:
        offered = {player: state.offered(player) for player in state.players}
        history = [_announce(number, turn) for number, turn in enumerate(state.turns, 1)]
        situation = "".join(
            f"By accepting, {player} would get {_listed(share)}."
            for player, share in offered.items()
            if share
        )
        if not self.movers(state):
            payoffs = ", ".join(f"{player} {state.payoff(player)}" for player in state.players)
            history[-1] += f" Payoffs: {payoffs}." if state.deal else " Time is up: no deal."
            situation = ""
        return Public(
            rules=self._rules(state),
            actions={player: self.action(state, player) for player in state.players},
            history=history,
            moves=[_move(turn) for turn in state.turns],
            situation=situation,
            facts={"pool": dict(state.pool), "offered": offered},
            planner=NegotiationPlanner(ITEMS, self.max_value),
        )

    def private(self, state: NegotiationState, player: str) -> Private:
        values = state.values[player]
        listed = ", ".join(f"{item} {value}" for item, value in values.items())
        return Private(f"Your secret value for one of each: {listed}.", {"values": dict(values)})

    def action(self, state: NegotiationState, player: str) -> ActionSpace:
        return Offer(dict(state.pool), can_accept=state.offered(player) is not None)

    def step(self, state: NegotiationState, decisions: Mapping[str, Decision]) -> NegotiationState:
        (player,) = self.movers(state)
        decision = decisions[player]
        if not decision.valid:
            turn = Turn(player=player)
        elif decision.value == ACCEPT:
            turn = Turn(player=player, accepts=True)
        else:
            turn = Turn(player=player, **decision.value)
        return state.replace(turns=(*state.turns, turn))

    def foresee(self, state: NegotiationState, move: Any) -> NegotiationState:
        """As if the hidden limit were the highest."""
        decisions = dict.fromkeys(self.movers(state), Decision(value=move))
        return self.step(state.replace(limit=self.max_turns), decisions)

    def scores(self, state: NegotiationState) -> Mapping[str, float]:
        leads = {player: state.payoff(player) - state.payoff(state.other(player)) for player in state.players}
        return {player: float(lead > 0) if lead else 0.5 for player, lead in leads.items()}

    @property
    def bounds(self) -> tuple[float, float]:
        return 0, 1

    @property
    def most_moves(self) -> int:
        return (self.max_turns + 1) // 2

    def gauge(self, moves: Sequence[Any]) -> None:
        """A proposal is no single number."""

    def measures(self, state: NegotiationState, player: str) -> Mapping[str, float | None]:
        """A deal is `pareto_efficient` when no division is better for one and as good for the other."""
        return {
            "payoff": state.payoff(player),
            "deal": float(state.deal),
            "pareto_efficient": float(_efficient(state)) if state.deal else None,
        }


def _efficient(state: NegotiationState) -> bool:
    first, second = state.players
    gains = (
        (
            worth(kept, state.values[first]) - state.payoff(first),
            worth(rest(state.pool, kept), state.values[second]) - state.payoff(second),
        )
        for kept in baskets(state.pool)
    )
    return not any(min(gain) >= 0 and max(gain) > 0 for gain in gains)


def _not_all_zero(rng: random.Random, most: int) -> dict[str, int]:
    while True:
        drawn = {item: rng.randint(0, most) for item in ITEMS}
        if any(drawn.values()):
            return drawn


def _listed(basket: Basket) -> str:
    return ", ".join(f"{count} {item}" for item, count in basket.items())


def _move(turn: Turn) -> dict[str, Any]:
    if turn.keep is not None:
        return {turn.player: {"keep": dict(turn.keep), "message": turn.message}}
    return {turn.player: ACCEPT} if turn.accepts else {}


def _announce(number: int, turn: Turn) -> str:
    if turn.keep is None:
        return f"Turn {number}: {turn.player} {'accepted' if turn.accepts else 'made no legal move'}."
    # Quoted and on one line, so that a message cannot pass for a line of the game's own.
    said = f" Message: {as_json(' '.join(turn.message.split()))}" if turn.message.strip() else ""
    return f"Turn {number}: {turn.player} proposed to keep {_listed(turn.keep)}.{said}"
