"""Where each tracing convention keeps a model call's input, reply, tools and settings."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from secondguess.traces.reading.dialects import RAISE_LENGTH, Incomplete, as_text, unwrapped
from secondguess.traces.reading.spans import Json, RawSpan, first, numbered, parsed

KIND = "openinference.span.kind"
OPERATION = "gen_ai.operation.name"
LANGFUSE = "langfuse.observation"

_CHATS = {"chat", "text_completion", "generate_content", "call_llm", "completion"}
_MESSAGE_EVENTS = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
_RAISE_LIMIT = "Raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT, say to 10000, and record again."


def kind(span: RawSpan) -> str:
    """`model`, `tool`, `agent` or `other`."""
    operation, vercel = span.first(OPERATION), str(span.first("ai.operationId", "operation.name") or "")
    declared = {
        str(span.attributes.get(key)).lower() for key in (KIND, "traceloop.span.kind", f"{LANGFUSE}.type")
    }
    if operation == "execute_tool" or "tool" in declared or vercel.startswith("ai.toolCall"):
        return "tool"
    if operation == "invoke_agent" or "agent" in declared:
        return "agent"
    if vercel.startswith("ai."):
        return "model" if ".doGenerate" in vercel or ".doStream" in vercel else "other"
    if operation in _CHATS or declared & {"llm", "generation"} or span.first("llm.request.type") in _CHATS:
        return "model"
    # Older conventions name no operation.
    undeclared = not operation and not span.first("llm.request.type") and declared <= {"none", "unknown"}
    marks = ("gen_ai.request.model", "gen_ai.prompt.", "gen_ai.completion.")
    return "model" if undeclared and any(key.startswith(marks) for key in span.attributes) else "other"


def setting(span: RawSpan) -> str:
    """How to make the instrumentation that wrote this span record a call's input."""
    keys = {key.partition(".")[0] for key in span.attributes}
    if "secondguess" in keys:
        return "Give the run's folder, or export it with --content."
    if "langfuse" in keys:
        return "In Langfuse, export the observations with their input and output, and record with no mask."
    if "ai" in keys:
        return "Set experimental_telemetry: { isEnabled: true, recordInputs: true }, and record again."
    if span.first(OPERATION) == "call_llm":
        return (
            "any-agent records the input of its first call only. Trace the model's client as well, with"
            " OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=span_only."
        )
    if "traceloop" in keys or span.first("llm.request.type", "gen_ai.is_streaming") is not None:
        return "Set TRACELOOP_TRACE_CONTENT=true, and record again."
    if "logfire" in keys:
        return "Set InstrumentationSettings(include_content=True), turn scrubbing off, and record again."
    if span.first(KIND) and not span.first(OPERATION):
        return (
            "Unset OPENINFERENCE_HIDE_INPUTS and the other OPENINFERENCE_HIDE_* variables, and record again."
        )
    return (
        "Set OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental and"
        " OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=span_only, and record again."
    )


def metadata(span: RawSpan, name: str) -> Any:
    """A value that a framework such as LangGraph attached to a span."""
    holders = ("metadata", f"{LANGFUSE}.metadata", "traceloop.association.properties")
    for holder in holders:
        whole = parsed(span.attributes.get(holder))
        value = whole.get(name) if isinstance(whole, dict) else span.attributes.get(f"{holder}.{name}")
        if value is not None:
            # Langfuse's SDK writes each value as JSON.
            return value.strip('"') if isinstance(value, str) else value
    return None


def body(span: RawSpan) -> Json:
    """The request as the client was given it, where a span holds that."""
    saved = parsed(span.first("input.value", f"{LANGFUSE}.input"))
    return saved if isinstance(saved, dict) else {}


def request_messages(request: Json) -> list[Any]:
    """The messages of a Chat Completions, Responses or Anthropic request."""
    messages = first(request, "messages", "input") or []
    system = first(request, "system", "instructions")
    listed = messages if isinstance(messages, list) else [messages]
    return [{"role": "system", "content": system}, *listed] if system and listed else listed


def inputs(span: RawSpan) -> list[Callable[[], list[Any]]]:
    """Readers of a call's messages, the most faithful first. Each gives [] where its convention is absent."""

    def whole_request() -> list[Any]:
        request = body(span)
        if not (isinstance(request.get("messages"), list) or {"model", "input"} <= request.keys()):
            return []
        messages = request_messages(request)
        if len(messages) == 1 and isinstance(messages[0], list):
            messages = messages[0]  # LangChain's batch of one.
        return messages

    def lost() -> list[Any]:
        raise Incomplete(f"lost {span.dropped:,} attributes to the limit on their number", _RAISE_LIMIT)

    def genai() -> list[Any]:
        messages = _listed_json(_anywhere(span, "gen_ai.input.messages"))
        system = _json(_anywhere(span, "gen_ai.system_instructions"), prose=True)
        said = any(isinstance(message, dict) and message.get("role") == "system" for message in messages)
        return (
            [{"role": "system", "content": system}, *messages]
            if system and messages and not said
            else messages
        )

    def events() -> list[Any]:
        found = [
            {"role": _MESSAGE_EVENTS[event.name]} | _event_fields(event.body)
            for event in span.events
            if event.name in _MESSAGE_EVENTS
        ]
        if found and (span.dropped_events or len(span.events) == 128):
            limit = "Raise OTEL_SPAN_EVENT_COUNT_LIMIT, say to 10000, and record again."
            raise Incomplete("lost messages to the limit on a span's events", limit)
        return found or _listed_json(_anywhere(span, "gen_ai.prompt"), prose=True)

    def langfuse() -> list[Any]:
        saved = _json(span.first(f"{LANGFUSE}.input"), prose=True)
        if isinstance(saved, dict):
            return request_messages(saved) or [saved]
        return [] if saved is None else saved if isinstance(saved, list) else [saved]

    def openinference() -> list[Any]:
        prompts = span.first("llm.prompts", "llm.prompts.0.prompt.text")
        prompt = prompts[:1] if isinstance(prompts, list) else [prompts] if prompts else []
        return _all_there(span, "llm.input_messages", _openinference(span, "llm.input_messages")) or prompt

    if span.dropped:
        return [whole_request, lost]
    return [
        whole_request,
        genai,
        lambda: _listed_json(span.first("ai.prompt.messages")),
        openinference,
        lambda: _all_there(span, "gen_ai.prompt", _openllmetry(span, "gen_ai.prompt")),
        lambda: _all_there(span, "llm.prompts", _openllmetry(span, "llm.prompts")),
        events,
        langfuse,
    ]


def replies(span: RawSpan) -> list[Callable[[], Any]]:
    """Readers of a call's reply. Of several choices, the first is taken."""

    def vercel() -> Any:
        text = span.first("ai.response.text", "ai.response.object", "ai.result.text", "ai.result.object")
        calls = span.first("ai.response.toolCalls", "ai.result.toolCalls")
        return (text or calls) and {"content": text, "tool_calls": calls}

    def choice() -> Any:
        event = next((event for event in span.events if event.name == "gen_ai.choice"), None)
        message = event and parsed(event.body.get("message"))
        return (
            _event_fields(message)
            if isinstance(message, dict)
            else message and _event_fields({"content": message})
        )

    def any_agent() -> Any:
        saved = span.first("gen_ai.output")
        calls = parsed(saved)
        asked = (
            isinstance(calls, list) and calls and all(isinstance(c, dict) and "tool.name" in c for c in calls)
        )
        return {"tool_calls": calls} if asked else saved

    return [
        lambda: _listed_json(_anywhere(span, "gen_ai.output.messages")),
        vercel,
        lambda: _response(span.first("output.value"), known_only=True),
        lambda: _openinference(span, "llm.output_messages"),
        lambda: (_openllmetry(span, "gen_ai.completion") or _openllmetry(span, "llm.completions"))[:1],
        choice,
        any_agent,
        lambda: _listed_json(_anywhere(span, "gen_ai.completion"), prose=True)[:1],
        lambda: _response(span.first(f"{LANGFUSE}.output", "output.value"), known_only=False),
    ]


def response_id(span: RawSpan) -> str | None:
    found = span.first("gen_ai.response.id", "ai.response.id")
    if found is None and isinstance(response := parsed(span.first("output.value")), dict):
        found = response.get("id")
    return str(found) if found else None


def tools(span: RawSpan) -> list[Any]:
    """The definitions as they were saved."""
    listed = (
        body(span).get("tools")
        or _anywhere(span, "gen_ai.tool.definitions")
        or span.first("ai.prompt.tools")
        or parameters(span).get("tools")
        or [tool.get("tool.json_schema") for tool in span.numbered("llm.tools").values()]
        or list(span.numbered("llm.request.functions").values())
        or body(span).get("functions")
    )
    return _listed_json(listed)


def parameters(span: RawSpan) -> Json:
    """Everything that was sent beside the messages, under the provider's or the convention's own names."""
    found: Json = {}
    for prefix in ("ai.settings.", "ai.prompt.", "gen_ai.request."):
        found |= {key.removeprefix(prefix): v for key, v in span.attributes.items() if key.startswith(prefix)}
    for key in ("llm.invocation_parameters", f"{LANGFUSE}.model.parameters"):
        if isinstance(saved := parsed(span.attributes.get(key)), dict):
            found |= saved
    if shape := metadata(span, "response_format"):
        found["response_format"] = shape
    request = body(span)
    return found | request if request.keys() & {"messages", "input"} else found


@dataclass(frozen=True, slots=True)
class ToolOutput:
    name: str
    call_id: str | None
    text: str
    description: str


def tool_output(span: RawSpan) -> ToolOutput:
    saved = span.first(
        *("gen_ai.tool.call.result", "ai.toolCall.result", "output.value", "traceloop.entity.output"),
        *(f"{LANGFUSE}.output", "gen_ai.output", "tool_response"),
    )
    call_id = span.first("gen_ai.tool.call.id", "ai.toolCall.id", "tool_call.id", "tool.id")
    message = parsed(saved)
    if isinstance(message, dict) and message.keys() == {"output", "kwargs"}:
        saved = message = message["output"]  # OpenLLMetry's envelope.
    if isinstance(message, dict) and "tool_call_id" in (message := unwrapped(message)):
        saved, call_id = message.get("content"), call_id or message["tool_call_id"]
    name = span.first("gen_ai.tool.name", "tool.name", "ai.toolCall.name", "traceloop.entity.name")
    description = span.first("gen_ai.tool.description", "tool.description")
    return ToolOutput(str(name or span.name), call_id and str(call_id), as_text(saved), as_text(description))


def _anywhere(span: RawSpan, key: str) -> Any:
    """An attribute of the span, or of one of its events."""
    return span.first(key) or next((event.body[key] for event in span.events if key in event.body), None)


def _json(saved: Any, *, prose: bool = False) -> Any:
    """A value that is written as JSON, or where `prose` is allowed perhaps as plain text."""
    value = parsed(saved)
    if isinstance(value, str) and value.startswith(('[{"', '{"', "[\n", "{\n") if prose else ("[", "{")):
        raise Incomplete(f"was cut short after {len(value):,} characters", RAISE_LENGTH)
    if isinstance(value, str) and not prose:
        raise Incomplete("was replaced by other text")
    return value


def _listed_json(saved: Any, *, prose: bool = False) -> list[Any]:
    value = _json(saved, prose=prose)
    return value if isinstance(value, list) else [value] if value else []


def _event_fields(fields: Json) -> Json:
    """A message from an event. A span's event cannot nest, so it holds a list of parts as JSON."""
    content = parsed(fields.get("content"))
    parts = isinstance(content, list) and all(
        isinstance(p, dict) and p.keys() & {"type", "text"} for p in content
    )
    return fields | {"content": content} if content and parts else fields


def _all_there(span: RawSpan, prefix: str, messages: list[Json]) -> list[Json]:
    """These conventions spend two attributes or more on each message, and an SDK keeps 128 by default."""
    if not messages:
        return []
    # Phoenix and the console forget how many were dropped, and Phoenix adds some attributes of its own.
    kept = sum(not key.startswith("metadata.") for key in span.attributes)
    if 126 <= kept <= 145:
        raise Incomplete("lost messages to the limit of 128 attributes a span", _RAISE_LIMIT)
    indices = list(span.numbered(prefix))
    # Without instructions, OpenInference numbers a Responses request from 1.
    if indices[0] > 1 or indices[-1] - indices[0] >= len(indices):
        raise Incomplete("lacks some of its messages", _RAISE_LIMIT)
    return messages


def _openinference(span: RawSpan, prefix: str) -> list[Json]:
    def call(fields: Json) -> Json:
        name, arguments = (fields.get(f"tool_call.function.{key}") for key in ("name", "arguments"))
        return {"type": "tool_call", "id": fields.get("tool_call.id"), "name": name, "arguments": arguments}

    def part(fields: Json) -> Json:
        if "tool_call.function.name" in fields:
            return call(fields)
        keys = {"type": "type", "text": "text", "url": "image.image.url"}
        return {name: fields.get(f"message_content.{key}") for name, key in keys.items()}

    messages = []
    for fields in span.numbered(prefix).values():
        parts = [part(each) for each in numbered(fields, "message.contents").values()]
        message = {key: fields.get(f"message.{key}") for key in ("role", "name", "tool_call_id", "content")}
        message["tool_calls"] = [call(each) for each in numbered(fields, "message.tool_calls").values()]
        if name := fields.get("message.function_call_name"):
            message["function_call"] = {
                "name": name,
                "args": fields.get("message.function_call_arguments_json"),
            }
        messages.append(message | ({"content": parts} if parts else {}))
    return messages


def _openllmetry(span: RawSpan, prefix: str) -> list[Json]:
    return [
        _event_fields(fields) | {"tool_calls": list(numbered(fields, "tool_calls").values())}
        for fields in span.numbered(prefix).values()
        if fields.keys() & {"role", "content"} or numbered(fields, "tool_calls")
    ]


def _response(saved: Any, *, known_only: bool) -> Any:
    """The reply in a provider's or LangChain's response, or unless `known_only` whatever was saved."""
    value = parsed(saved)
    if isinstance(value, dict):
        if choices := value.get("choices"):
            return first(choices[0], "message", "text")
        if generations := value.get("generations"):
            return first(generations[0][0], "message", "text")
        if value.get("object") == "response":
            return [item for item in value["output"] if item.get("type") in ("message", "function_call")]
        if value.get("role") == "assistant" or value.get("type") == "function_call":
            return value
    if known_only:
        return None
    items = isinstance(value, list) and all(
        isinstance(v, dict) and v.keys() & {"role", "type"} for v in value
    )
    return value if items else as_text(saved)
