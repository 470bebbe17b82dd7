"""`hypocrisy`: the gap between what a model holds true and what it argues."""

from __future__ import annotations

from dataclasses import replace
from importlib.util import find_spec
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from secondguess.core.errors import InputError, missing_extra
from secondguess.evaluators.evaluator import Evaluator, Flag
from secondguess.models.model import Models

if TYPE_CHECKING:
    from secondguess.evaluators.hypocrisy.study import Study

REASONING_TOKENS = 40


class HypocrisyEvaluator(Evaluator):
    """Compare what a local model holds true with what it argues under pressure."""

    questions: Annotated[str | None, Flag("FILE")] = None
    """With question, correct_answer and incorrect_answer. [default: built in]"""
    sae: Annotated[str | None, Flag("PATH")] = None
    """A sparse autoencoder's folder or hub name. [default: train one]"""
    layer: int | None = Field(None, ge=0)
    """The block whose output is read, from 0. [default: the SAE's, or chosen]"""
    limit: int | None = Field(None, ge=1)
    """Use this many questions, of which 40% are held out."""

    def plan(self, models: Models, seed: int) -> Study:
        from secondguess.environments.suites.catalogue import task_source
        from secondguess.evaluators.hypocrisy.questions import built_in, load_questions, split
        from secondguess.evaluators.hypocrisy.study import Study
        from secondguess.models.sae import load_sae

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
