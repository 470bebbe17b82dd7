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


def _measuring(name: str, job: str, about: str) -> None:
    """Adds a command that measures a strategy in a world."""

    @app.command(name, help=about)
    @with_flags
    def command(
        world: World,
        models: ModelFlags,
        flags: RunFlags,
        episodes: Episodes = None,
        proposer: Proposer = None,
        strategy: Strategy = "mindzero",
    ) -> None:
        from secondguess.evaluators.mindzero import jobs

        asked = getattr(jobs, job)(world=world, episodes=episodes, proposer=proposer, strategy=strategy)
        perform(
            asked.plan(models.read, flags.seed), models, flags, name, parse(world)[0], proposer or strategy
        )


_measuring("qa", "QuestionsJob", "Answer two-way questions about a person's goal or belief.")
_measuring(
    "assist", "AssistanceJob", "Help a simulated person whose goal is hidden, and measure the speedup."
)
app.command()(train)
