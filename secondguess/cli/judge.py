"""secondguess judge"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from secondguess.cli.flags import ModelFlags, RunFlags, with_flags
from secondguess.cli.output import perform


@with_flags
def judge(
    source: Annotated[Path, Argument(metavar="RUN|FILE", help="A run's folder, or SOTOPIA's episodes.")],
    models: ModelFlags,
    flags: RunFlags,
    judge: Annotated[
        str | None,
        Option(
            metavar="MODEL",
            help="The model that judges. [default: --model; with neither, show the stored scores]",
        ),
    ] = None,
    data: Annotated[
        Path | None, Option(metavar="DIR", help="SOTOPIA's profiles, for the ids in FILE.")
    ] = None,
) -> None:
    """Score stored or imported SOTOPIA episodes, without playing them again."""
    from secondguess.evaluators.sotopia.rejudge import plan_judging

    # The judge is the only model here, so --base-url and --price are meant for it.
    models = replace(models, model=judge or models.model)
    model = models.read() if models.model else None
    words = "judge", source.resolve().name, model.name if model else ""
    perform(plan_judging(source, model, data, flags.seed, flags.folder(*words)), models, flags, *words)
