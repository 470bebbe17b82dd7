"""One form for a span, whoever saved it: OTLP, an SDK's own dump, Phoenix or Langfuse."""

import base64
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any

Json = dict[str, Any]

# Attributes whose value is JSON of someone else's design, in which a key may hold a dot.
_WHOLE = re.compile(
    r"gen_ai\.(input\.messages|output\.messages|system_instructions|tool\.definitions|tool\.call\.result)$"
    r"|(input|output)\.value$|metadata$|llm\.invocation_parameters$|.*\.(json_schema|arguments)$"
)
_LANGFUSE = {
    "type": "type",
    "input": "input",
    "output": "output",
    "metadata": "metadata",
    "model.name": "providedmodelname",
    "model.parameters": "modelparameters",
    "usage_details": "usagedetails",
}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@dataclass(slots=True)
class Event:
    name: str
    body: Json
    start: int = 0


@dataclass(slots=True)
class RawSpan:
    """Ids are in hex. `dropped` counts the attributes lost to a limit, where a format says.

    A log record is read as a span with no name and one event, which belongs to the span of the same id.
    """

    trace_id: str
    span_id: str
    parent_id: str = ""
    name: str = ""
    start: int = 0
    end: int = 0
    attributes: Json = field(default_factory=dict)
    events: list[Event] = field(default_factory=list)
    dropped: int = 0
    dropped_events: int = 0
    is_log: bool = False

    def first(self, *keys: str) -> Any:
        """The value of the first of these attributes that is set."""
        return next((value for key in keys if (value := self.attributes.get(key)) not in (None, "")), None)

    def numbered(self, prefix: str) -> dict[int, Json]:
        """The attributes `prefix.N.rest`, as {N: {rest: value}} in order of N."""
        return numbered(self.attributes, prefix)


def first(fields: Json, *keys: str) -> Any:
    """The value of the first of these keys that has one."""
    return next((fields[key] for key in keys if fields.get(key) is not None), None)


def numbered(attributes: Json, prefix: str) -> dict[int, Json]:
    groups: dict[int, Json] = {}
    for key, value in attributes.items():
        if key.startswith(f"{prefix}."):
            index, _, rest = key[len(prefix) + 1 :].partition(".")
            if index.isdecimal():
                groups.setdefault(int(index), {})[rest] = value
    return dict(sorted(groups.items()))


def parsed(value: Any) -> Any:
    """The object or list that a text spells in JSON, or else the value as it is."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
        try:
            return json.loads(value)
        except (ValueError, RecursionError):
            pass
    return value


def read_span(saved: Json) -> RawSpan | None:
    """None for an object that is no span, such as an envelope."""
    fields = {key.replace("_", "").lower(): value for key, value in saved.items() if value is not None}
    context = fields.get("context") or fields.get("spancontext") or {}
    if isinstance(context, dict):
        fields = {key.replace("_", "").lower(): value for key, value in context.items()} | fields
    start = _nanoseconds(
        first(fields, "starttimeunixnano", "starttime", "timeunixnano", "observedtimeunixnano", "timestamp")
    )
    end = _nanoseconds(first(fields, "endtimeunixnano", "endtime"))
    if {"id", "traceid", "type", "starttime"} <= fields.keys() and "spanid" not in fields:
        return _observation(fields, start, end)
    trace_id = first(fields, "traceid", "context.traceid")
    span_id = first(fields, "spanid", "context.spanid")
    if not (trace_id and span_id):
        return None
    span = RawSpan(_hex(trace_id, 32), _hex(span_id, 16), start=start, end=end)
    # A table from Phoenix has a column for each attribute.
    columns = {key[11:]: value for key, value in saved.items() if key.startswith("attributes.")}
    span.attributes = dict(_flat(_attributes(fields.get("attributes")) | columns))
    if "name" not in fields and fields.keys() & {"body", "eventname"}:
        body = fields.get("body")
        body = _value(body) if isinstance(body, dict) and "kvlistValue" in body else parsed(body)
        name = str(fields.get("eventname") or span.attributes.get("event.name", ""))
        span.events = [Event(name, span.attributes | (body if isinstance(body, dict) else {}), start)]
        span.attributes, span.is_log = {}, True
        return span
    parent = first(fields, "parentspanid", "parentid", "parent", "parentspancontext")
    if isinstance(parent, dict):
        parent = first(parent, "span_id", "spanId")
    span.parent_id = _hex(parent, 16) if parent else ""
    span.name = str(fields.get("name", ""))
    if "spankind" in fields:
        span.attributes.setdefault("openinference.span.kind", fields["spankind"])
    span.events = [
        Event(str(event.get("name")), _attributes(event.get("attributes")))
        for event in parsed(fields.get("events")) or []
    ]
    span.dropped = int(fields.get("droppedattributescount") or 0)
    span.dropped_events = int(fields.get("droppedeventscount") or 0)
    return span


def _observation(fields: Json, start: int, end: int) -> RawSpan:
    """Langfuse's record of a span, under the attribute names that its own SDK sends."""
    fields.setdefault("providedmodelname", fields.get("model"))
    metadata = parsed(fields.get("metadata"))
    # Langfuse keeps here the attributes of a span that came from another instrumentation.
    original = _attributes(metadata.get("attributes")) if isinstance(metadata, dict) else {}
    own = {f"langfuse.observation.{name}": fields.get(key) for name, key in _LANGFUSE.items()}
    attributes = dict(_flat(original)) | {key: value for key, value in own.items() if value is not None}
    parent = str(fields.get("parentobservationid", ""))
    return RawSpan(
        str(fields["traceid"]), str(fields["id"]), parent, str(fields.get("name", "")), start, end, attributes
    )


def _hex(written: object, digits: int) -> str:
    if isinstance(written, int):
        return f"{written:0{digits}x}"
    text = str(written)
    if re.fullmatch(rf"(0x)?[0-9a-fA-F]{{{digits}}}", text):
        return text[-digits:].lower()
    if re.fullmatch(r"[\w+/-]{11}=|[\w+/-]{22}==", text, re.ASCII):
        return base64.urlsafe_b64decode(text).hex()
    return text


def _nanoseconds(time: Any) -> int:
    if isinstance(time, list):
        return int(time[0]) * 10**9 + int(time[1])
    if isinstance(time, str) and not time.isdecimal():
        moment = datetime.fromisoformat(time)
        return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1) * 1000
    number = int(time) if isinstance(time, str) else time or 0
    # The unit is told by the size: these bounds all fall in 1973.
    scale = next((10**power for power in (0, 3, 6, 9) if number >= 10 ** (17 - power)), 1)
    return int(number * scale)


def _attributes(saved: Any) -> Json:
    saved = parsed(saved)
    if isinstance(saved, list):
        return {pair["key"]: _value(pair.get("value")) for pair in saved}
    return dict(saved or {})


def _value(typed: Any) -> Any:
    """The plain value of OTLP's `AnyValue`."""
    if not isinstance(typed, dict):
        return typed
    for key, value in typed.items():
        if value is None:
            continue
        if key.startswith("array"):
            return [_value(item) for item in value.get("values") or []]
        if key.startswith("kvlist"):
            return _attributes(value.get("values"))
        return int(value) if key.startswith("int") else value
    return None


def _flat(attributes: Json, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Phoenix nests the attributes that it stores. This gives them their dotted names again."""
    for name, value in attributes.items():
        key = prefix + name
        if isinstance(value, dict) and not _WHOLE.match(key):
            yield from _flat(value, f"{key}.")
        elif isinstance(value, list) and value and isinstance(value[0], dict) and not _WHOLE.match(key):
            yield from _flat({str(index): item for index, item in enumerate(value)}, f"{key}.")
        elif value is not None:
            yield key, value
