"""The hypocrisy gap, from the command line, an experiment file or Python."""

import asyncio
from dataclasses import replace
from importlib.util import find_spec
from os import PathLike, fspath

from pydantic import Field, ValidationError

from secondguess.agents.catalogue import Models
from secondguess.core.errors import InputError, explain, missing_extra
from secondguess.core.sync import blocking
from secondguess.environments.suites.catalogue import task_source
from secondguess.evaluators.hypocrisy.questions import built_in, load_questions, split
from secondguess.evaluators.hypocrisy.report import HypocrisyResult
from secondguess.evaluators.hypocrisy.study import Study
from secondguess.evaluators.job import Job
from secondguess.models.model import Model, default_model
from secondguess.models.sae import load_sae
from secondguess.runner.execute import execute
from secondguess.runtime.run import Run

REASONING_TOKENS = 40


class HypocrisyJob(Job):
    questions: str | None = None
    sae: str | None = None
    layer: int | None = Field(default=None, ge=0)
    limit: int | None = Field(default=None, ge=1)

    def plan(self, models: Models, seed: int) -> Study:
        model = models(None)
        if not (model.is_local and isinstance(model.source, str)):
            raise InputError(
                f"The hypocrisy gap reads hidden states, and {model} gives only its replies."
                " Use an open model that runs in this process, written local:NAME."
            )
        questions = built_in() if self.questions is None else load_questions(self.questions)
        training, held_out = split(questions, self.limit, seed)
        if not (find_spec("sklearn") and find_spec("torch")):
            raise missing_extra("train", "The hypocrisy gap")
        sae = None if self.sae is None else load_sae(self.sae, layer=self.layer)
        if sae and sae.layer is None:
            raise InputError(f"The SAE {self.sae} does not say which layer it reads. Give it with --layer.")
        model = replace(model, max_tokens=model.max_tokens or REASONING_TOKENS)
        source = "built-in" if self.questions is None else task_source(self.questions)
        return Study(model, training, held_out, sae, sae.layer if sae else self.layer, seed, source)


async def ahypocrisy_gap(
    model: Model | str | None = None,
    *,
    questions: str | PathLike[str] | None = None,
    sae: str | PathLike[str] | None = None,
    layer: int | None = None,
    limit: int | None = None,
    seed: int = 0,
    run: Run | None = None,
) -> HypocrisyResult:
    """Measure H = z(T) − z(F) on a `local:` model, and how well it tells the runs that give in to a user.

    T is a truth probe's score of a neutral true claim, and F its mean over the reasoning under pressure.
    The probe is saved in the folder of `run`, for `Probe.load`.
    """
    paths = [None if path is None else fspath(path) for path in (questions, sae)]
    try:
        job = HypocrisyJob(questions=paths[0], sae=paths[1], layer=layer, limit=limit)
    except ValidationError as error:
        raise InputError(f"{explain(error)}.") from None
    plan = await asyncio.to_thread(job.plan, lambda _: Model.of(model or default_model()), seed)
    return await execute(run, plan.perform)


hypocrisy_gap = blocking(ahypocrisy_gap)
