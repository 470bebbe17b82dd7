"""The strategies by name."""

from collections.abc import Callable, Mapping

from secondguess.core import spec
from secondguess.graphs.strategy import Strategy
from secondguess.models.model import Model

STRATEGIES = {
    "direct": "secondguess.graphs.direct:Direct",
    "cot": "secondguess.graphs.cot:ChainOfThought",
    "persona": "secondguess.graphs.persona:Persona",
    "pcot": "secondguess.graphs.pcot:PredictiveChainOfThought",
    "reflect": "secondguess.graphs.reflect:Reflect",
    "refine": "secondguess.graphs.refine:Refine",
    "k-level": "secondguess.graphs.k_level:KLevel",
    "mindzero": "secondguess.graphs.mindzero.strategy:MindZero",
}


def make_strategy(text: str, models: Callable[[str], Model] = Model) -> Strategy:
    """The strategy that text such as `cot` names. `models` reads the name of a model."""
    return build_strategy(*spec.parse(text), models)


def build_strategy(name: str, options: Mapping[str, str], models: Callable[[str], Model]) -> Strategy:
    readers: spec.Readers = {Strategy: lambda text: make_strategy(text, models), Model: models}
    return Strategy.of(spec.build(name, spec.find("strategy", name, STRATEGIES), options, readers))
