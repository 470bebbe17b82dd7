"""Episodes to learn from. Only what is public leaves this file."""

import random
from collections import deque
from itertools import islice
from typing import Any

from secondguess.core.decision import Decision
from secondguess.core.observation import Observation, Public
from secondguess.environments.grid.world import GridWorld
from secondguess.environments.world import ASSISTANT, PERSON


def unassisted(world: GridWorld, seed: int, steps: int) -> Public:
    """The first steps of a person who acts alone."""
    return deque(islice(world.watch(seed), steps), maxlen=1)[0]


async def assisted(world: GridWorld, seed: int, steps: int) -> Public:
    """The first steps of a person whose assistant pursues a goal drawn from the prior, right or wrong.

    A proposer that is to assist must have seen how a person acts when objects are moved.
    """
    state = world.start([PERSON, ASSISTANT], seed)
    person: Any = world.person()  # It calls no model, so it needs no scope.
    public = world.public(state)
    planner = public.planner
    assert planner is not None
    guess = {random.Random(f"guess {seed}").choice(planner.hypotheses(public)): 1.0}
    while world.movers(state) and len(public.history) < steps:
        own, helping = (
            Observation(seat, public, world.private(state, seat), world.action(state, seat))
            for seat in (PERSON, ASSISTANT)
        )
        decision, _ = await person.act(own, {}, None)
        state = world.step(
            state, {PERSON: decision, ASSISTANT: Decision(value=planner.respond(helping, guess))}
        )
        public = world.public(state)
    return public
