"""`export`: a stored run's traces and rows, for other tools."""

from pathlib import Path
from typing import Annotated

from typer import Option

from secondguess.cli.output import say
from secondguess.cli.stored import RunFolder


def export(
    run: RunFolder,
    otlp: Annotated[
        str | None, Option(metavar="URL", help="Send the traces to an OTLP/HTTP collector.")
    ] = None,
    phoenix: Annotated[
        str | None, Option(metavar="URL", help="Send the traces to Phoenix, with scores as annotations.")
    ] = None,
    otlp_json: Annotated[Path | None, Option(metavar="FILE", help="Write the traces as OTLP JSON.")] = None,
    csv: Annotated[Path | None, Option(metavar="FILE", help="Write the result's rows as CSV.")] = None,
    sotopia: Annotated[
        Path | None, Option(metavar="FILE", help="Write the episodes in SOTOPIA's format.")
    ] = None,
    content: Annotated[bool, Option("--content", help="Put prompts and replies on the spans.")] = False,
) -> None:
    """Send a run's traces to a collector, or write its traces or rows to a file.

    With no destination, the traces go to OTEL_EXPORTER_OTLP_ENDPOINT.
    """
    from secondguess.reports import export as library

    library.export(
        run,
        otlp=otlp,
        phoenix=phoenix,
        otlp_json=otlp_json,
        csv=csv,
        sotopia=sotopia,
        content=content,
        log=say,
    )
