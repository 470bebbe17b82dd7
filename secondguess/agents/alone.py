"""One decision in the user's own program, with no environment around it."""

from __future__ import annotations

import secrets
from typing import TYPE_CHECKING

from pydantic_core import PydanticSerializationError, to_jsonable_python

from secondguess.agents.turn import take_turn
from secondguess.core.decision import Decision, Memory
from secondguess.core.errors import InputError
from secondguess.core.observation import Observation
from secondguess.core.protocols import Player
from secondguess.core.values import fingerprint
from secondguess.models.access import Access
from secondguess.models.budget import Ledger
from secondguess.models.scope import Scope

if TYPE_CHECKING:
    from secondguess.runner.run import Run


def access_to(run: Run | None) -> Access:
    access = Access() if run is None else getattr(run, "_access", None)
    if not isinstance(access, Access):
        raise InputError(f"`run` is a Run, such as Run('runs/first'), not {run!r}.")
    return access


async def decide_alone(
    player: Player, observation: Observation, memory: Memory | None, run: Run | None, seed: int | None
) -> tuple[Decision, Memory]:
    if not isinstance(observation, Observation):
        raise InputError(f"{player.name} decides on an Observation. Make one with Observation.of(text).")
    memory = _copy({} if memory is None else memory, player)
    draw = secrets.token_hex(8) if seed is None else seed
    # With no turn to count, what is seen tells decisions apart. Else one seed would freeze a tool's result.
    moment = fingerprint(observation.text(), observation.public.moves, observation.action.schema(), memory)
    async with access_to(run).open() as gateway:
        scope = Scope(gateway, Ledger(), ()).at(draw, "decide", player.name, moment)
        decision, memory = await take_turn(player, observation, memory, scope)
    return decision, _copy(memory, player)


def _copy(memory: Memory, player: Player) -> Memory:
    if not isinstance(memory, dict):
        raise InputError(f"The memory of {player.name} is a dict, not {type(memory).__name__}.")
    try:
        return dict(to_jsonable_python(memory))
    except PydanticSerializationError as error:
        raise InputError(f"The memory of {player.name} must be JSON: {error}") from None
