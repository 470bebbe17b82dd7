"""secondguess compare"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from secondguess.cli.output import present


def compare(
    first: Annotated[Path, Argument(metavar="RUN", help="The run to compare against.")],
    second: Annotated[Path, Argument(metavar="RUN", help="Differences are this run less the first.")],
    json: Annotated[bool, Option("--json", help="Print the result as one JSON object.")] = False,
) -> None:
    """Print the paired differences between two audits or two tournaments."""
    from secondguess.evaluators.comparison import pairing

    present(pairing.compare(first, second), json)
