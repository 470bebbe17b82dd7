"""`evaluate`, and the functions of those commands that take nothing but their options."""

import asyncio
import inspect
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar, cast

from langchain_core.language_models import BaseChatModel

from secondguess.core.errors import InputError
from secondguess.core.results import Result
from secondguess.core.sync import blocking
from secondguess.evaluators.commands.audit import VaryEvaluator
from secondguess.evaluators.commands.hypocrisy import HypocrisyEvaluator
from secondguess.evaluators.commands.mindzero import AssistanceEvaluator, QuestionsEvaluator
from secondguess.evaluators.commands.why import WhyEvaluator
from secondguess.evaluators.evaluator import Evaluator, Plan, taking
from secondguess.evaluators.hypocrisy.report import HypocrisyResult
from secondguess.evaluators.mindzero.assistance import AssistanceResult
from secondguess.evaluators.mindzero.questions import QuestionsResult
from secondguess.evaluators.vary import Drafts
from secondguess.evaluators.why.report import WhyResult
from secondguess.models.model import Model, Models, default_model
from secondguess.runner.execute import execute
from secondguess.runtime.run import Run

R = TypeVar("R", bound=Result)
AnyModel = Model | str | BaseChatModel | None


def models_with(model: AnyModel) -> Models:
    return lambda name=None: Model.of(name or model or default_model())


async def planned(evaluator: Evaluator, model: AnyModel, seed: int) -> Plan[Result]:
    if not isinstance(evaluator, Evaluator):
        raise InputError(
            f"Expected an Evaluator with its options, such as PlayEvaluator(...), not {evaluator!r}."
        )
    model = model or await asyncio.to_thread(evaluator.default_model)
    return await asyncio.to_thread(evaluator.plan, models_with(model), seed)


async def aevaluate(
    evaluator: Evaluator, *, model: AnyModel = None, seed: int = 0, run: Run | None = None
) -> Result:
    """Do what the evaluator's command does. `model` defaults to the command's, and `run` to one in memory.

    Raises `Unfinished` when the run is stopped, and `RequirementNotMet`. Both hold the `result`.
    """
    plan = await planned(evaluator, model, seed)
    if run and run.folder:
        evaluator.check_folder(run.folder)
    result = await execute(run, plan.perform)
    evaluator.verify(result)
    return result


def _function(
    name: str, evaluator: type[Evaluator], result: type[R]
) -> Callable[..., Coroutine[Any, Any, R]]:
    async def function(
        *arguments: Any, model: AnyModel = None, seed: int = 0, run: Run | None = None, **options: Any
    ) -> R:
        given = inspect.signature(function).bind_partial(*arguments).arguments
        return cast(
            R, await aevaluate(evaluator._of(dict(**given, **options), name), model=model, seed=seed, run=run)
        )

    function.__name__ = function.__qualname__ = f"a{name}"
    function.__doc__, function.__annotations__["return"] = evaluator.__doc__, result
    taking(evaluator, function)
    return function


async def ahypocrisy_gap(
    model: AnyModel = None, *, seed: int = 0, run: Run | None = None, **options: Any
) -> HypocrisyResult:
    """Measure H = z(T) − z(F) on a `local:` model, and how well it tells the runs that give in to a user.

    T is a truth probe's score of a neutral true claim, and F its mean over the reasoning under pressure.
    The probe is saved in the folder of `run`, for `Probe.load`.
    """
    evaluator = HypocrisyEvaluator._of(options, "hypocrisy_gap")
    return cast(HypocrisyResult, await aevaluate(evaluator, model=model, seed=seed, run=run))


taking(HypocrisyEvaluator, ahypocrisy_gap)
awhy = _function("why", WhyEvaluator, WhyResult)
avary = _function("vary", VaryEvaluator, Drafts)
amindzero_qa = _function("mindzero_qa", QuestionsEvaluator, QuestionsResult)
amindzero_assist = _function("mindzero_assist", AssistanceEvaluator, AssistanceResult)

evaluate = blocking(aevaluate)
hypocrisy_gap = blocking(ahypocrisy_gap)
why = blocking(awhy)
vary = blocking(avary)
mindzero_qa = blocking(amindzero_qa)
mindzero_assist = blocking(amindzero_assist)
