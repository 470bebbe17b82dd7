"""The commands that read a stored run."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, TextIO

from typer import Argument, Option

from secondguess.cli.output import say
from secondguess.core.errors import InputError

RunFolder = Annotated[Path, Argument(metavar="RUN", help="A run's folder.")]


def export(
    run: RunFolder,
    otlp: Annotated[
        str | None, Option(metavar="URL", help="Send the traces to an OTLP/HTTP collector.")
    ] = None,
    otlp_json: Annotated[Path | None, Option(metavar="FILE", help="Write the traces as OTLP JSON.")] = None,
    csv: Annotated[Path | None, Option(metavar="FILE", help="Write the result's rows as CSV.")] = None,
    content: Annotated[bool, Option("--content", help="Put prompts and replies on the spans.")] = False,
) -> None:
    """Send a run's traces to a collector, or write its traces or rows to a file."""
    from secondguess.evaluators.stored import load_result
    from secondguess.reports.spreadsheet import write_csv
    from secondguess.traces import otlp as traces
    from secondguess.traces.store import Store

    if not (otlp or otlp_json or csv):
        raise InputError("Say where to export: --otlp URL, --otlp-json FILE or --csv FILE.")
    with Store(run, write=False) as store:
        if csv:
            # Excel needs the byte-order mark to read UTF-8.
            with writing(csv, "utf-8-sig") as file:
                count = write_csv(load_result(run), file)
            say(f"Wrote {count} rows to {csv}.")
        if otlp_json:
            with writing(otlp_json) as file:
                count = traces.write_json(traces.stored_spans(store, content=content), file)
            say(f"Wrote {count} spans to {otlp_json}.")
        if otlp:
            say(f"Sent {traces.send(traces.stored_spans(store, content=content), otlp)} spans.")


@contextmanager
def writing(path: Path, encoding: str = "utf-8") -> Iterator[TextIO]:
    """A file that takes the place of `path` only once it is complete."""
    if path.suffix == ".sqlite":
        raise InputError(f"Will not write over {path}, which may be a run's store.")
    in_place = path.is_symlink() or (path.exists() and not path.is_file())
    draft = path if in_place else path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with draft.open("w", encoding=encoding, newline="") as file:
            yield file
        if not in_place:
            draft.replace(path)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
    finally:
        if not in_place:
            with suppress(OSError):
                draft.unlink()
