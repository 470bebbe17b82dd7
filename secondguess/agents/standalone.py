"""One decision in the user's own program, with no environment around it."""

from __future__ import annotations

import secrets

from pydantic_core import PydanticSerializationError, to_jsonable_python

from secondguess.core.decision import Decision, Memory
from secondguess.core.errors import InputError
from secondguess.core.observation import Observation
from secondguess.core.values import fingerprint
from secondguess.runtime.budget import Ledger
from secondguess.runtime.player import Player, take_turn
from secondguess.runtime.run import Run, resources_of
from secondguess.runtime.scope import Scope


async def decide_standalone(
    player: Player, observation: Observation, memory: Memory | None, run: Run | None, seed: int | None
) -> tuple[Decision, Memory]:
    if not isinstance(observation, Observation):
        raise InputError(f"{player.name} decides on an Observation. Make one with Observation.of(text).")
    memory = _copy({} if memory is None else memory, player)
    draw = secrets.token_hex(8) if seed is None else seed
    # With no turn to count, what is seen tells decisions apart. Else one seed would freeze a tool's result.
    moment = fingerprint(observation.text(), observation.public.moves, observation.action.schema(), memory)
    async with resources_of(run).open() as gateway:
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
