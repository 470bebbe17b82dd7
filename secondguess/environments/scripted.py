"""Players that follow a rule and call no model."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any

from secondguess.core.actions import Number
from secondguess.core.decision import Decision, Memory
from secondguess.core.errors import InputError
from secondguess.core.observation import Observation
from secondguess.environments.limits import require_whole
from secondguess.environments.negotiation import baskets, worth
from secondguess.environments.offers import ACCEPT, Offer

if TYPE_CHECKING:
    from secondguess.models.scope import Scope


@dataclass(frozen=True)
class Scripted:
    name: str

    def calls(self, players: int) -> int:
        """The model calls of one decision."""
        return 0

    def _require_within(self, low: float, high: float, *options: str) -> None:
        for option in options:
            value = getattr(self, option)
            if not (isinstance(value, int | float) and math.isfinite(value) and low <= value <= high):
                span = f" from {low} to {high}" if high < math.inf else f" of at least {low}"
                kind = "finite number" if math.isinf(low) else f"number{span}"
                raise InputError(f"In {self.name}, {option} must be a {kind}, not {value!r}.")


@dataclass(frozen=True)
class Aiming(Scripted, ABC):
    """Plays the legal number nearest its aim, after adding normal noise of deviation `noise`."""

    _: KW_ONLY
    noise: float = 0

    def __post_init__(self) -> None:
        self._require_within(0, math.inf, "noise")

    @abstractmethod
    def aim(self, observation: Observation) -> float: ...

    async def act(self, observation: Observation, memory: Memory, scope: Scope) -> tuple[Decision, Memory]:
        space = observation.action
        if not isinstance(space, Number):
            raise InputError(f"The scripted player {self.name!r} plays only games whose move is a number.")
        value = self.aim(observation) + scope.random().gauss(0, self.noise)
        value = value if space.low is None else max(value, space.low)
        value = value if space.high is None else min(value, space.high)
        return Decision(value=space.read(round(value) if space.whole else value)), memory

    def _fact(self, observation: Observation, key: str) -> Any:
        if key not in observation.public.facts:
            raise InputError(f"The scripted player {self.name!r} plays only guess-average.")
        return observation.public.facts[key]


@dataclass(frozen=True)
class Fixed(Aiming):
    """Always plays `value`."""

    name: str = "fixed"
    _: KW_ONLY
    value: float = 40

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_within(-math.inf, math.inf, "value")

    def aim(self, observation: Observation) -> float:
        return self.value


@dataclass(frozen=True)
class Falling(Aiming):
    """Plays `start`, and `step` less at each later turn."""

    name: str = "falling"
    _: KW_ONLY
    start: float = 40
    step: float = 5

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_within(-math.inf, math.inf, "start", "step")

    def aim(self, observation: Observation) -> float:
        return self.start - self.step * len(observation.public.history)


@dataclass(frozen=True)
class LastTarget(Aiming):
    """Plays `start`, and from then on the last target."""

    name: str = "last-target"
    _: KW_ONLY
    start: float = 40

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_within(-math.inf, math.inf, "start")

    def aim(self, observation: Observation) -> float:
        targets = [target for target in self._fact(observation, "targets") if target is not None]
        return float(targets[-1] if targets else self.start)


@dataclass(frozen=True)
class Level(Aiming):
    """Always plays 50·factor^k, with the middle of the range for 50: a strategic depth of `k`."""

    name: str = "level"
    _: KW_ONLY
    k: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        require_whole(self.name, "k", self.k, 0, 1000)

    def aim(self, observation: Observation) -> float:
        return float(self._fact(observation, "middle") * self._fact(observation, "factor") ** self.k)


@dataclass(frozen=True)
class Haggler(Scripted):
    """Wants the share `demand` of what the pool is worth to it, and `concession` less at each own turn.

    It accepts an offer that gives it that much, and otherwise asks for the fewest items that do.
    """

    name: str = "haggler"
    _: KW_ONLY
    demand: float = 0.8
    concession: float = 0.15

    def __post_init__(self) -> None:
        self._require_within(0, 1, "demand", "concession")

    async def act(self, observation: Observation, memory: Memory, scope: Scope) -> tuple[Decision, Memory]:
        space, values = observation.action, observation.private.facts.get("values")
        if not isinstance(space, Offer) or values is None:
            raise InputError(f"The scripted player {self.name!r} plays only negotiation.")
        share = self.demand - self.concession * (len(observation.public.history) // 2)
        wanted = round(share * worth(space.pool, values), 9)
        offered = observation.public.facts["offered"][observation.player]
        if offered is not None and worth(offered, values) >= wanted:
            return Decision(value=ACCEPT), memory
        enough = (basket for basket in baskets(space.pool) if worth(basket, values) >= wanted)
        keep = min(enough, key=lambda basket: (sum(basket.values()), -worth(basket, values)))
        return Decision(value={"keep": keep, "message": ""}), memory
