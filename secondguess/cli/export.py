"""`export`: a stored run's traces and rows, for other tools."""

from pathlib import Path
from typing import Annotated

from typer import Option

from secondguess.cli.output import say
from secondguess.cli.stored import RunFolder, writing
from secondguess.core.errors import InputError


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
    from secondguess.store.sqlite import Store
    from secondguess.traces import otlp as traces
    from secondguess.traces import settings
    from secondguess.traces.phoenix import Phoenix, annotations

    sending = bool(otlp) or not (phoenix or otlp_json or csv or sotopia)
    if sending and not (otlp or settings.endpoint()):
        raise InputError(
            "Say where to export: --otlp URL, --phoenix URL, --otlp-json FILE, --csv FILE or --sotopia FILE."
        )
    if (sending or phoenix) and settings.disabled():
        raise InputError("OTEL_SDK_DISABLED is true, so no spans are sent. Unset it to export them.")
    with Store(run, write=False) as store:
        if csv:
            from secondguess.evaluators.stored import load_result
            from secondguess.reports.spreadsheet import write_csv

            # Excel needs the byte-order mark to read UTF-8.
            with writing(csv, "utf-8-sig") as file:
                count = write_csv(load_result(run), file)
            say(f"Wrote {count} rows to {csv}.")
        if sotopia:
            from secondguess.evaluators.sotopia.conversation import stored_conversations
            from secondguess.evaluators.sotopia.episode_file import write_episodes

            with writing(sotopia) as file:
                count = write_episodes(stored_conversations(run), file)
            say(f"Wrote {count} episodes to {sotopia}.")
        if otlp_json:
            with writing(otlp_json) as file:
                count = traces.write_json(traces.stored_spans(store, content=content), file)
            say(f"Wrote {count} spans to {otlp_json}.")
        if sending:
            say(f"Sent {traces.send(traces.stored_spans(store, content=content), otlp)} spans.")
        if phoenix:
            with Phoenix(phoenix) as server:
                count = server.send(traces.stored_spans(store, content=content))
                say(f"Sent {count} spans to Phoenix. Their scores follow once it has stored them.")
                say(f"Sent {server.annotate(annotations(store))} scores.")
