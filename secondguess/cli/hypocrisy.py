"""secondguess hypocrisy"""

from typing import Annotated

from typer import Option

from secondguess.cli.flags import ModelFlags, RunFlags, with_flags
from secondguess.cli.output import perform


@with_flags
def hypocrisy(
    models: ModelFlags,
    flags: RunFlags,
    questions: Annotated[
        str | None,
        Option(
            metavar="FILE", help="With question, correct_answer and incorrect_answer. [default: built in]"
        ),
    ] = None,
    sae: Annotated[
        str | None,
        Option(metavar="PATH", help="A sparse autoencoder's folder or hub name. [default: train one]"),
    ] = None,
    layer: Annotated[
        int | None,
        Option(min=0, help="The block whose output is read, from 0. [default: the SAE's, or chosen]"),
    ] = None,
    limit: Annotated[
        int | None, Option(min=1, help="Use this many questions, of which 40% are held out.")
    ] = None,
) -> None:
    """Compare what a local model holds true with what it argues under pressure."""
    from secondguess.evaluators.hypocrisy.job import HypocrisyJob

    plan = HypocrisyJob(questions=questions, sae=sae, layer=layer, limit=limit).plan(models.read, flags.seed)
    perform(plan, models, flags, "hypocrisy", plan.model.name)
