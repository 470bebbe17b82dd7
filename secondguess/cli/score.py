"""secondguess score"""

import sys
from contextlib import redirect_stdout
from typing import Annotated

from typer import Argument, Option

from secondguess.cli.output import present
from secondguess.cli.stored import RunFolder


def score(
    run: RunFolder,
    scorer: Annotated[
        str, Argument(metavar="MODULE:FUNCTION", help="A function from an episode to named numbers.")
    ],
    json: Annotated[bool, Option("--json", help="Print the result as one JSON object.")] = False,
) -> None:
    """Apply your own scorer to a run's episodes. No model is called."""
    from secondguess.evaluators import rescore

    # What a scorer prints must not break the JSON.
    with redirect_stdout(sys.stderr):
        result = rescore.score(run, scorer)
    present(result, json)
