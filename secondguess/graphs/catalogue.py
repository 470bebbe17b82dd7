"""The strategies by name."""

from collections.abc import Callable, Mapping

from secondguess.core import registry, spec
from secondguess.graphs.strategy import Strategy
from secondguess.models.model import Model


def make_strategy(text: str, models: Callable[[str], Model] = Model) -> Strategy:
    """The strategy that text such as `cot` names. `models` reads the name of a model."""
    return build_strategy(*spec.parse(text), models)


def build_strategy(name: str, options: Mapping[str, str], models: Callable[[str], Model]) -> Strategy:
    readers: spec.Readers = {Strategy: lambda text: make_strategy(text, models), Model: models}
    return Strategy.of(spec.build(name, registry.find("strategies", name), options, readers))
