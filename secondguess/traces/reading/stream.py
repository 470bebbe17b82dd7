"""The objects of a JSON file, one at a time, so that a large export is never in memory whole."""

import io
import json
import os
from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import Any, TextIO

import ijson

from secondguess.core.errors import shorten
from secondguess.core.files import MEGABYTE, fault

LIMIT = 1000 * MEGABYTE

# The keys under which exports keep their spans.
_ENVELOPES = {
    *("resourceSpans", "scopeSpans", "instrumentationLibrarySpans", "resource_spans", "scope_spans"),
    *("resourceLogs", "scopeLogs", "logRecords", "resource_logs", "scope_logs", "log_records"),
    *("batches", "spans", "data", "result", "trace", "traces", "observations"),
}
_DEEPEST = 200


def objects(source: str) -> Iterator[dict[str, Any]]:
    """Each object at the top of a file or in an envelope. The file holds one JSON value, or many in a row."""
    if os.path.isdir(source):
        raise fault(source, None, "this is a folder, not a trace.")
    try:
        if os.path.getsize(source) > LIMIT:
            limit = f"{LIMIT / MEGABYTE / 1000:g} GB"
            raise fault(source, None, f"the trace is larger than the limit of {limit}. Export fewer traces.")
        with open(source, "rb") as file:
            if not (head := file.peek(4)):
                raise fault(source, None, "the file is empty.")
            yield from _build(_events(io.TextIOWrapper(file, json.detect_encoding(head))))
    except EOFError:
        raise fault(source, None, "the file is cut off in the middle. Export the trace again.") from None
    except FileNotFoundError:
        raise fault(source, None, "no such trace.") from None
    except OSError as error:
        raise fault(source, None, f"cannot read the trace ({error.strerror}).") from None
    except UnicodeError:
        raise fault(source, None, "this is not UTF-8 text. Save the trace as JSON, uncompressed.") from None
    except RecursionError:
        raise fault(source, None, f"the JSON is nested more than {_DEEPEST} levels deep.") from None
    except ijson.JSONError as error:
        detail = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else str(error)
        detail = shorten(" near ".join(detail.splitlines()[:2]), 160)
        raise fault(source, None, f"this is not JSON ({detail!r}). Export the trace as JSON.") from None


def _events(text: TextIO) -> Iterator[tuple[str, Any]]:
    """Raises `EOFError` where the text ends inside a value or a character."""
    events = ijson.sendable_list()
    # With `use_float`, the parser would refuse an id that is written as a 128-bit number.
    parser = ijson.basic_parse_coro(events, multiple_values=True)
    try:
        while chunk := text.read(MEGABYTE):
            parser.send(chunk.encode())
            yield from events
            events.clear()
    except UnicodeDecodeError as error:
        if error.reason in ("unexpected end of data", "truncated data"):
            raise EOFError from None
        raise
    try:
        parser.close()
    except ijson.JSONError:
        raise EOFError from None
    yield from events


def _build(events: Iterable[tuple[str, Any]]) -> Iterator[dict[str, Any]]:
    stack: list[tuple[Any, str, bool]] = []
    inner: Any = []
    key, enveloped = "", True
    for event, value in events:
        if event == "map_key":
            key = value
            continue
        if event in ("start_map", "start_array"):
            stack.append((inner, key, enveloped))
            if len(stack) > _DEEPEST:
                raise RecursionError
            enveloped = enveloped and (type(inner) is list or key in _ENVELOPES)
            inner = {} if event == "start_map" else []
            continue
        if event in ("end_map", "end_array"):
            value, whole = inner, enveloped and event == "end_map"
            inner, key, enveloped = stack.pop()
            if whole:
                yield value
                continue
        elif type(value) is Decimal:
            value = float(value)
        if type(inner) is dict:
            inner[key] = value
        elif not enveloped:
            inner.append(value)
