"""secondguess mindzero qa, assist and train"""

from typing import Annotated

from typer import Argument, Option, Typer

from secondguess.cli.flags import ModelFlags, RunFlags, with_flags
from secondguess.cli.output import perform
from secondguess.cli.train import train
from secondguess.core.spec import parse

app = Typer(
    help="Infer a person's goal from its actions, help it, and learn to.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

World = Annotated[
    str, Argument(metavar="WORLD", help="grid-world or household; for qa also mmtom-qa:data=PATH.")
]
Episodes = Annotated[int | None, Option(min=1, max=100_000, help="[default: 100, or all of MMToM-QA]")]
Proposer = Annotated[str | None, Option(help="exact, model, or a trained one's folder. [default: exact]")]
Strategy = Annotated[str, Option(help="Another strategy to measure, such as direct.")]


@app.command()
@with_flags
def qa(
    world: World,
    models: ModelFlags,
    flags: RunFlags,
    episodes: Episodes = None,
    proposer: Proposer = None,
    strategy: Strategy = "mindzero",
) -> None:
    """Answer two-way questions about a person's goal or belief."""
    from secondguess.evaluators.mindzero.jobs import QuestionsJob

    job = QuestionsJob(world=world, episodes=episodes, proposer=proposer, strategy=strategy)
    perform(job.plan(models.read, flags.seed), flags, "qa", parse(world)[0], proposer or strategy)


@app.command()
@with_flags
def assist(
    world: World,
    models: ModelFlags,
    flags: RunFlags,
    episodes: Episodes = None,
    proposer: Proposer = None,
    strategy: Strategy = "mindzero",
) -> None:
    """Help a simulated person whose goal is hidden, and measure the speedup."""
    from secondguess.evaluators.mindzero.jobs import AssistanceJob

    job = AssistanceJob(world=world, episodes=episodes, proposer=proposer, strategy=strategy)
    perform(job.plan(models.read, flags.seed), flags, "assist", parse(world)[0], proposer or strategy)


app.command()(train)
