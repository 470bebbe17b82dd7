"""The spans of one trace, from its address in Arize Phoenix."""

import re
from collections.abc import Iterator
from urllib.parse import parse_qs

from secondguess.core.errors import InputError, Unfinished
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
    with _Reader(parts._replace(path=page["base"], query="").geturl()) as phoenix:
        try:
            spans = list(phoenix.spans(page["project"] or phoenix.project(trace_id), trace_id))
        except Unfinished as error:
            raise InputError(str(error)) from None
        except (KeyError, TypeError):
            spans = []
    if not spans:
        raise InputError(f"Phoenix has no trace {trace_id}. Check the address.")
    return spans


class _Reader(Phoenix):
    credentials = "PHOENIX_API_KEY to a key that may read"

    def project(self, trace_id: str) -> str:
        question = {"query": _PROJECT, "variables": {"id": trace_id}}
        found = self._field(self._request("POST", "/graphql", "request for a trace", json=question), "data")
        return str(found["getTraceByOtelId"]["project"]["id"])

    def spans(self, project: str, trace_id: str) -> Iterator[Json]:
        query = {"trace_id": trace_id, "limit": 200}
        while True:
            page = self._request("GET", f"/v1/projects/{project}/spans", "request for a trace", params=query)
            found = self._field(page)
            # An older Phoenix ignores the filter.
            yield from (span for span in found["data"] if span["context"]["trace_id"] == trace_id)
            if not found["next_cursor"]:
                return
            query["cursor"] = found["next_cursor"]
