"""The command line. Commands import the library only when they run, so that `--help` answers at once."""

import os
import sys
import warnings
from typing import Any

import typer

from secondguess.cli import (
    audit,
    audit_game,
    compare,
    export,
    games,
    hypocrisy,
    judge,
    listing,
    mindzero,
    qre,
    report,
    score,
    show,
    vary,
)
from secondguess.core.errors import SecondguessError, Unfinished
from secondguess.core.plain import plain

app = typer.Typer(
    help="Agents that reason about other minds, and what really drove their decisions.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (audit.audit, games.play, games.tournament, games.run, show.show, export.export):
    app.command()(command)
app.command("audit-game")(audit_game.audit_game)
app.command()(judge.judge)
app.command()(report.report)
app.command()(score.score)
app.command()(vary.vary)
app.command()(compare.compare)
app.command()(qre.qre)
app.add_typer(mindzero.app, name="mindzero")
app.command()(hypocrisy.hypocrisy)
app.command("list")(listing.listing)

RESUME = (
    "Every finished call is stored. Run the same command again to resume, with a higher limit if you set one."
)


def main(arguments: list[str] | None = None) -> None:
    """Exit status: 0 done, 1 `--require` not met, 2 bad input, 3 unfinished."""
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    with warnings.catch_warnings():
        warnings.showwarning = _warn
        try:
            app(arguments, prog_name="secondguess")
        except Unfinished as error:
            print(f"Unfinished: {plain(str(error))}", RESUME, sep="\n", file=sys.stderr)
            if arguments is None and isinstance(error.__context__, KeyboardInterrupt):
                # Python would wait for threads that cannot be stopped, such as a model's forward pass.
                sys.stdout.flush()
                sys.stderr.flush()
                os._exit(3)
            sys.exit(3)
        except SecondguessError as error:
            print(f"Error: {plain(str(error))}", file=sys.stderr)
            sys.exit(2)


def _warn(message: Warning | str, *where: Any, **more: Any) -> None:
    print(f"Warning: {plain(str(message))}", file=sys.stderr)
