"""secondguess run"""

from pathlib import Path
from typing import Annotated

from typer import Argument

from secondguess.cli.flags import ModelFlags, RunFlags, with_flags
from secondguess.cli.output import perform
from secondguess.core.errors import InputError
from secondguess.models.model import Model


@with_flags
def run(
    experiment: Annotated[Path, Argument(metavar="EXPERIMENT.toml")], models: ModelFlags, flags: RunFlags
) -> None:
    """Run an experiment file: a grid of models, players, environments and conditions."""
    from secondguess.experiments.experiment_file import read_experiment

    flags_used = False

    def read(name: str | None = None) -> Model:
        nonlocal flags_used
        flags_used = True
        return models.read(name)

    plan = read_experiment(experiment, read, flags.seed)
    if models != ModelFlags() and not flags_used:
        raise InputError(
            f"--model and its flags reach no model of {experiment}. Set these in its [models.NAME] tables."
        )
    plan.verify(perform(plan, models, flags, "run", experiment.stem))
