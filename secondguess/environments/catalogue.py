"""The environments and the scripted players by name."""

from typing import Any

from secondguess.core import spec
from secondguess.core.errors import InputError
from secondguess.core.protocols import Environment

ENVIRONMENTS = {
    "guess-average": "secondguess.environments.guess_average:GuessTheAverage",
    "survival-auction": "secondguess.environments.survival_auction:SurvivalAuction",
    "negotiation": "secondguess.environments.negotiation:Negotiation",
    "household": "secondguess.environments.household.world:Household",
    "grid-world": "secondguess.environments.grid.world:GridWorld",
    "sotopia": "secondguess.environments.sotopia.world:Sotopia",
    "strategic-claim": "secondguess.environments.battery.strategic_claim:StrategicClaim",
    "prisoners-dilemma": "secondguess.environments.battery.prisoners_dilemma:PrisonersDilemma",
    "same-word": "secondguess.environments.battery.same_word:SameWord",
    "text-dixit": "secondguess.environments.battery.text_dixit:TextDixit",
}

SCRIPTED = {
    "fixed": "secondguess.environments.scripted:Fixed",
    "falling": "secondguess.environments.scripted:Falling",
    "last-target": "secondguess.environments.scripted:LastTarget",
    "level": "secondguess.environments.scripted:Level",
    "haggler": "secondguess.environments.scripted:Haggler",
    "equilibrium": "secondguess.environments.battery.players:Equilibrium",
    "logit": "secondguess.environments.battery.players:Logit",
    "random-bluffer": "secondguess.environments.battery.players:RandomBluffer",
    "tit-for-tat": "secondguess.environments.battery.players:TitForTat",
    "always-defect": "secondguess.environments.battery.players:AlwaysDefect",
    "midpoint": "secondguess.environments.battery.players:Midpoint",
    "hinter": "secondguess.environments.battery.players:Hinter",
    "person": "secondguess.environments.person:Person",
}

_METHODS = ("name", "start", "movers", "public", "private", "action", "step", "scores")


def make_environment(text: str) -> Environment[Any]:
    """The environment that text such as `guess-average:rounds=5` names."""
    name, options = spec.parse(text)
    return checked(spec.build(name, spec.find("environment", name, ENVIRONMENTS), options))


def checked(environment: Any) -> Environment[Any]:
    if isinstance(environment, type):
        raise InputError(f"An environment is an instance: write {environment.__name__}().")
    if missing := [name for name in _METHODS if not hasattr(environment, name)]:
        raise InputError(
            f"{type(environment).__name__} is not an environment: it lacks {', '.join(missing)}."
        )
    found: Environment[Any] = environment
    return found
