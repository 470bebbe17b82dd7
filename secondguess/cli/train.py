"""secondguess mindzero train"""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from secondguess.cli.flags import RunFlags
from secondguess.cli.output import present, say


def train(
    world: Annotated[str, Argument(metavar="WORLD", help="grid-world or household, with any options.")],
    proposer: Annotated[
        str, Option(metavar="P", help="compact, or local:NAME_OR_FOLDER for a language model.")
    ] = "compact",
    ablation: Annotated[
        str | None, Option(metavar="NAME", help="no-prior, one-hypothesis or no-entropy.")
    ] = None,
    task: Annotated[
        str, Option(metavar="NAME", help="What a language model learns: hypotheses or questions.")
    ] = "hypotheses",
    steps: Annotated[int | None, Option(help="Stop after this many updates in all.")] = None,
    minutes: Annotated[float | None, Option(help="Stop after this many minutes of updates in all.")] = None,
    seed: Annotated[int, Option(help="Another seed gives other, independent draws.")] = 0,
    out: Annotated[
        Path | None,
        Option(
            metavar="DIR", help="The proposer's folder. Its checkpoint is resumed. [default: under runs/]"
        ),
    ] = None,
    json: Annotated[bool, Option("--json", help="Print the result as one JSON object.")] = False,
) -> None:
    """Train a proposer of hypotheses with no labels. Its folder then serves as --proposer DIR."""
    from secondguess.training.entry import train_proposer

    words = [
        world,
        proposer,
        ablation or "",
        "" if task == "hypotheses" else task,
        f"seed-{seed}" if seed else "",
    ]
    folder = RunFlags(out=out).folder("train", *words)
    options: dict[str, Any] = {"ablation": ablation, "task": task, "steps": steps, "minutes": minutes}
    present(train_proposer(world, out=folder, proposer=proposer, seed=seed, log=say, **options), json)
    say(f"\nThe proposer is in {folder}.")
