"""What a search ends in, and the reasons that it gives."""

from dataclasses import dataclass
from typing import Literal

Status = Literal["found", "no-cause-found", "not-reproduced", "inconclusive"]
Joint = Literal["single", "all", "any"]

NOT_REPRODUCED = "the whole context seldom gives the outcome"
NO_CAUSE = "the request alone gives the outcome about as often as the whole context"
TOO_CLOSE = "the decision is too close to call: removing unrelated text changes it too"
UNCONFIRMED = "no suspect held up on fresh calls, so the cause may be weak or spread over many pieces"
TOO_FEW_PIECES = (
    "the context has too few pieces to tell a cause from a near-tie on a model that may repeat itself."
    " Use a temperature above 0"
)
UNREADABLE = "too many replies were cut off, refused or unreadable. If they were cut off, raise --max-tokens"
OUT_OF_CALLS = "the search reached its limit of calls before a suspect held up"


@dataclass(frozen=True)
class Count:
    """How many readable replies had the outcome."""

    successes: int = 0
    trials: int = 0

    def __add__(self, other: "Count") -> "Count":
        return Count(self.successes + other.successes, self.trials + other.trials)

    @property
    def rate(self) -> float:
        return self.successes / max(self.trials, 1)


@dataclass(frozen=True)
class Cause:
    """One piece, or under `any` several that are enough only together. The counts are of confirming calls.

    Under `all` the other causes are present on both sides, and under `any` they are absent from both.
    """

    pieces: tuple[int, ...]
    with_it: Count
    without_it: Count


@dataclass(frozen=True)
class Finding:
    """What a search ends in. Only `found` has a `joint` and `causes`, and every other status has a `reason`."""

    status: Status
    reason: str | None = None
    joint: Joint | None = None
    causes: tuple[Cause, ...] = ()
    calls: int = 0
    invalid: int = 0
