"""The spans of one trace, from its address in Arize Phoenix."""

import re
from collections.abc import Iterator
from urllib.parse import parse_qs

from secondguess.core.errors import InputError
from secondguess.traces.exporter import address
from secondguess.traces.phoenix import Phoenix
from secondguess.traces.reading.spans import Json

_EXAMPLE = "http://localhost:6006/projects/UHJvamVjdDox/traces/TRACE_ID"
_PAGE = re.compile(
    r"(?P<base>.*?)/(projects/(?P<project>[^/]+)|redirects)/(traces|spans|sessions)(/(?P<id>[^/]+))?/?"
)
_TRACE_ID = re.compile(r"[0-9a-f]{32}")
_PROJECT = "query ($id: String!) { getTraceByOtelId(traceId: $id) { project { id } } }"


def trace_spans(url: str) -> list[Json]:
    """`url` is that of a page that shows the trace."""
    parts = address(url, _EXAMPLE)
    page = _PAGE.fullmatch(parts.path)
    named = [*parse_qs(parts.query).get("selectedTraceId", []), (page and page["id"]) or ""]
    trace_id = next(filter(_TRACE_ID.fullmatch, named), None)
    if not page or not trace_id:
        raise InputError(
            f"This is not the address of a trace in Phoenix, such as {_EXAMPLE}. Open the trace there and copy"
            " the address again. From another viewer, export the trace as JSON and give the file."
        )
    with Phoenix(parts._replace(path=page["base"], query="", fragment="").geturl()) as phoenix:
        try:
            spans = list(_spans(phoenix, page["project"] or _project(phoenix, trace_id), trace_id))
        except (KeyError, TypeError):
            spans = []
    if not spans:
        raise InputError(f"Phoenix has no trace {trace_id}. Check the address.")
    return spans


def _spans(phoenix: Phoenix, project: str, trace_id: str) -> Iterator[Json]:
    query = {"trace_id": trace_id, "limit": 200}
    while True:
        found = phoenix.read("GET", f"/v1/projects/{project}/spans", params=query)
        # An older Phoenix ignores the filter.
        yield from (span for span in found["data"] if span["context"]["trace_id"] == trace_id)
        if not found["next_cursor"]:
            return
        query["cursor"] = found["next_cursor"]


def _project(phoenix: Phoenix, trace_id: str) -> str:
    found = phoenix.read("POST", "/graphql", json={"query": _PROJECT, "variables": {"id": trace_id}})
    return str(found["data"]["getTraceByOtelId"]["project"]["id"])
