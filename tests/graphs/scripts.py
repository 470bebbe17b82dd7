"""Scripted minds and a single decision, for the tests of strategies."""

import re

from secondguess import Agent, Observation
from secondguess.core.actions import Number
from secondguess.core.protocols import seat_names
from secondguess.core.sync import wait
from secondguess.runtime.budget import Ledger
from secondguess.runtime.gateway import Gateway
from secondguess.runtime.scope import Scope
from secondguess.store.sqlite import Store


def table(players, **options):
    options = {"action": Number(0, 1000), "others": seat_names(players)[1:]} | options
    return Observation.of("Choose a number.", **options)


def decide(strategy, model, seen, memory=None, **options):
    """The decision, the memory and the spans."""
    scope = Scope(Gateway(Store()), Ledger(), ())
    decision, memory = wait(Agent("me", model, strategy=strategy, **options).act(seen, memory or {}, scope))
    return decision, memory, scope.trail.spans


def speaker(prompt):
    named = re.search(r"You are Player (\d+)\.", prompt)
    return int(named[1]) if named else 1


def predicted(prompt):
    return {int(seat): int(move) for seat, move in re.findall(r"^- Player (\d+): (\d+)$", prompt, re.M)}
