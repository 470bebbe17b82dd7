"""Environments as the command line and experiment files name them."""

from typing import Any

from secondguess.core import registry, spec
from secondguess.core.errors import InputError, unknown
from secondguess.core.protocols import Environment
from secondguess.environments.world import World

_METHODS = ("name", "start", "movers", "public", "private", "action", "step", "scores")


def make_environment(text: str) -> Environment[Any]:
    """The environment that text such as `guess-average:rounds=5` names."""
    name, options = spec.parse(text)
    return checked(spec.build(name, registry.find("environments", name), options))


def worlds() -> dict[str, type[World]]:
    """The environments with a person and an assistant."""
    found = registry.loaded("environments")
    return {name: kind for name, kind in found if isinstance(kind, type) and issubclass(kind, World)}


def make_world(text: str, *also: str) -> World:
    """`also` has the names that the caller reads itself, for the message about one that is unknown."""
    name, options = spec.parse(text)
    if ":" in name or name in registry.names("environments"):
        world = spec.build(name, registry.find("environments", name), options)
        if isinstance(world, World):
            return world
    raise unknown("world", name, [*worlds(), *also])


def checked(environment: Any) -> Environment[Any]:
    if isinstance(environment, type):
        raise InputError(f"An environment is an instance: write {environment.__name__}().")
    if missing := [name for name in _METHODS if not hasattr(environment, name)]:
        raise InputError(
            f"{type(environment).__name__} is not an environment: it lacks {', '.join(missing)}."
        )
    found: Environment[Any] = environment
    return found
