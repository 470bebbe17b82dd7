"""Messages and tool definitions as providers and frameworks spell them, in the one form that we send."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from secondguess.core.actions import Schema
from secondguess.core.errors import shorten
from secondguess.core.records import Message
from secondguess.core.values import as_json
from secondguess.traces.reading.spans import Json, first, parsed

_ROLES = {
    **dict.fromkeys(["system", "developer"], "system"),
    **dict.fromkeys(["user", "human"], "user"),
    **dict.fromkeys(["assistant", "ai", "model", "aimessagechunk"], "assistant"),
    **dict.fromkeys(["tool", "function"], "tool"),
}
_TEXTS = {"text", "input_text", "output_text", "refusal"}
_CALLS = {"tool_call", "tool_use", "function_call"}
_RESULTS = {"tool_call_response", "tool_result", "function_call_output"}
_THOUGHTS = {"reasoning", "thinking", "redacted_thinking"}
_BASE64 = re.compile(r"[A-Za-z0-9+/]+={0,2}")
RAISE_LENGTH = (
    "Unset OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT and OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT, and record again."
)
SEND_ALL = "Send the whole conversation with each call, and record again."
GIVE_BODY = "Give the request's body instead."
_JSON_TYPES = {
    str: "string",
    bool: "boolean",
    int: "number",
    float: "number",
    list: "array",
    dict: "object",
}


class Incomplete(Exception):
    """A call's input is not all there. `cause` continues the sentence "Its input ...".

    `advice` says how to record it, where that does not depend on the instrumentation.
    """

    def __init__(self, cause: str, advice: str | None = None) -> None:
        super().__init__(cause)
        self.advice = advice


@dataclass
class Conversation:
    """Messages, added one by one. `left_out` names each kind of part that cannot be sent again."""

    messages: list[Message] = field(default_factory=list)
    tools: list[Any] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)

    def add(self, saved: Any, role: str | None = None) -> None:
        """Add a message, or a list of them. `role` is that of a message that names none."""
        if isinstance(saved, list):
            for item in saved:
                self.add(item, role)
            return
        saved = unwrapped(saved) if isinstance(saved, dict) else {"role": role or "user", "content": saved}
        if "role" not in saved and _kind(saved) in _CALLS | _RESULTS | _THOUGHTS:
            # The Responses API lists a turn's parts as items of their own.
            saved = {"role": "tool" if _kind(saved) in _RESULTS else "assistant", "content": [saved]}
        named = str(saved.get("role") or role or saved.get("type")).lower().removeprefix("messagerole.")
        if named not in _ROLES:
            raise Incomplete(
                f"holds a message of the kind {shorten(named, 40)!r}, which cannot be sent again", GIVE_BODY
            )
        role, content = _ROLES[named], first(saved, "parts", "content", "refusal")
        if role == "tool" and not any(_kind(part) in _RESULTS for part in _listed(content)):
            call_id = first(saved, "tool_call_id", "id") if "type" not in saved else saved.get("tool_call_id")
            if not call_id and isinstance(content, dict) and content.keys() & {"function", "input_schema"}:
                self.tools.append(content)  # Langfuse appends each definition as a message.
            else:
                self._result({"id": call_id, "content": content})
            return
        self._turn(role, _listed(content), saved)

    def _turn(self, role: str, parts: list[Any], saved: Json) -> None:
        extra = saved.get("additional_kwargs") or {}
        asked = parsed(saved.get("tool_calls") or extra.get("tool_calls")) or _listed(
            saved.get("function_call")
        )
        calls = [_tool_call(call) for call in [*asked, *(saved.get("invalid_tool_calls") or [])]]
        # LangChain lists a call both among the parts and beside them.
        calls = calls or [_tool_call(part) for part in parts if _kind(part) in _CALLS]
        results = [part for part in parts if _kind(part) in _RESULTS]
        for result in results:
            self._result(result)
        before = len(self.left_out)
        content = self._content([part for part in parts if _kind(part) not in _CALLS | _RESULTS])
        if not parts and role != "assistant":
            raise Incomplete(f"holds a {role} message without its text")
        if not (content or calls):
            if results or role == "assistant":
                return
            content = "[left out]" if len(self.left_out) > before else ""
        message: Message = {"role": role, "content": content}
        if calls and not content and self.messages and self.messages[-1]["role"] == "assistant":
            self.messages[-1].setdefault("tool_calls", []).extend(calls)
            return
        if isinstance(saved.get("name"), str) and saved["name"]:
            message["name"] = saved["name"]
        self.messages.append(message | ({"tool_calls": calls} if calls else {}))

    def _result(self, part: Json) -> None:
        value = first(part, "response", "result", "output", "content")
        if isinstance(value, dict) and value.keys() == {"type", "value"}:
            value = value["value"]  # The Vercel AI SDK's envelope.
        if value is None and _kind(part) != "tool_result":
            raise Incomplete("holds a tool's result without its text")
        media = _TEXTS | {"image", "image_url", "input_image", "media", "document", "file", "blob", "uri"}
        is_parts = isinstance(value, list) and value and all(_kind(item) in media for item in value)
        message: Message = {
            "role": "tool",
            "content": self._content(value) if is_parts else as_text(value),
            "tool_call_id": first(part, "tool_use_id", "call_id", "toolCallId", "id"),
        }
        self.messages.append(message | ({"status": "error"} if part.get("is_error") else {}))

    def _content(self, parts: list[Any]) -> str | list[Json]:
        blocks: list[Json] = []
        for part in parts:
            kind = _kind(part)
            if not isinstance(part, dict):
                blocks.append({"type": "text", "text": as_text(part)})
            elif kind in _TEXTS or (not kind and "text" in part):
                if (text := first(part, "text", "content", "refusal")) is None:
                    raise Incomplete("holds a message without its text")
                blocks.append({"type": "text", "text": as_text(text)})
            elif image := _inline_image(part):
                blocks.append({"type": "image_url", "image_url": {"url": image}})
            elif kind:
                self.left_out.append(shorten(kind, 40))
            else:
                raise Incomplete("holds a part of a message in a form that is not known", GIVE_BODY)
        blocks = [block for block in blocks if block.get("text") != ""]
        if len(blocks) == 1 and "text" in blocks[0]:
            return str(blocks[0]["text"])
        return blocks or ""

    def paired(self) -> list[Message]:
        """The messages, with each result under its call's id. Some traces omit the ids, or mix two kinds."""
        waiting: list[Json] = []
        answered = {message.get("tool_call_id") for message in self.messages} - {None}
        for number, message in enumerate(self.messages):
            if message["role"] != "tool":
                if message["role"] == "assistant":
                    waiting = list(message.get("tool_calls", []))
                for index, call in enumerate(waiting):
                    call["id"] = call["id"] or f"call_{number}_{index}"
                continue
            same = [call for call in waiting if call["id"] == message["tool_call_id"]]
            if not (found := same or [call for call in waiting if call["id"] not in answered]):
                raise Incomplete(
                    "holds a tool's result without the call that asked for it, so earlier messages are missing",
                    SEND_ALL,
                )
            waiting.remove(found[0])
            message["tool_call_id"] = found[0]["id"] = message["tool_call_id"] or found[0]["id"]
        return self.messages


def unwrapped(saved: Json) -> Json:
    """A message without the envelope that LangChain saves it in."""
    if "lc" in saved and isinstance(saved.get("kwargs"), dict):
        return {"type": str(saved["id"][-1]).removesuffix("Message"), **saved["kwargs"]}
    if saved.keys() == {"type", "data"} and isinstance(saved["data"], dict):
        return {"type": saved["type"], **saved["data"]}
    return saved


def as_text(value: Any) -> str:
    return "" if value is None else value if isinstance(value, str) else as_json(value)


def texts(message: Message) -> Iterator[str]:
    content = message["content"]
    return iter([content]) if isinstance(content, str) else (part.get("text", "") for part in content)


def definition(saved: Any) -> Schema | None:
    """A tool in the Chat Completions form. None for one that the provider runs itself, such as a web search."""
    saved = parsed(saved)
    if not isinstance(saved, dict):
        raise Incomplete("was cut short in the definition of a tool", RAISE_LENGTH)
    tool = saved.get("function") or saved
    schema = parsed(first(tool, "parameters", "input_schema", "inputSchema", "parameters_json_schema"))
    if isinstance(schema, str):
        raise Incomplete("was cut short in the definition of a tool", RAISE_LENGTH)
    if not tool.get("name") or (schema is None and saved.get("type", "function") != "function"):
        return None
    function = {"name": tool["name"], "description": tool.get("description") or ""}
    function["parameters"] = schema or {"type": "object", "properties": {}}
    return {"type": "function", "function": function | ({"strict": True} if tool.get("strict") else {})}


def rebuilt(calls: list[Json], descriptions: dict[str, str]) -> list[Schema]:
    """Definitions that admit these calls."""
    arguments: dict[str, Json] = {}
    for call in calls:
        seen = arguments.setdefault(call["name"], {})
        for name, value in call["args"].items():
            items: Json = {"items": {}} if isinstance(value, list) else {}
            seen.setdefault(name, {"type": _JSON_TYPES.get(type(value), "string"), **items})
    return [
        {
            "type": "function",
            "function": {
                "name": name,
                "description": descriptions.get(name, ""),
                "parameters": {"type": "object", "properties": properties},
            },
        }
        for name, properties in arguments.items()
    ]


def _tool_call(saved: Json) -> Json:
    function = saved.get("function") or saved
    name = first(function, "name", "toolName", "tool.name")
    if not isinstance(name, str):
        raise Incomplete("holds a tool call without the tool's name")
    arguments = first(function, "arguments", "args", "input", "tool.args") or {}
    if isinstance(arguments, str):
        try:
            arguments = json.loads(arguments)
        except ValueError:
            raise Incomplete(
                f"holds a call of {shorten(name, 40)!r} whose arguments are not JSON", RAISE_LENGTH
            ) from None
    call_id = first(saved, "call_id", "toolCallId", "id")
    return {
        "name": name,
        "args": arguments if isinstance(arguments, dict) else {"input": arguments},
        "id": None if call_id is None else str(call_id),
    }


def _inline_image(part: Json) -> str | None:
    """An image's data as a URL. An image that lies at an address is left out, or a provider would fetch it."""
    inner = first(part, "image_url", "source", "image")
    fields = part | (inner if isinstance(inner, dict) else {"url": inner} if inner else {})
    data = first(fields, "url", "uri", "data", "base64", "content")
    kind = first(fields, "media_type", "mime_type", "mediaType")
    if not isinstance(data, str):
        return None
    if inline := re.match(r"data:([\w/.+-]+);base64,", data):
        kind, data = inline[1], data[inline.end() :]
    whole = len(data) % 4 == 0 and _BASE64.fullmatch(data)
    return f"data:{kind};base64,{data}" if whole and re.fullmatch(r"image/[\w.+-]+", str(kind)) else None


def _kind(part: Any) -> str:
    return str(part.get("type") or "").replace("-", "_") if isinstance(part, dict) else ""


def _listed(value: Any) -> list[Any]:
    return [] if value is None else value if isinstance(value, list) else [value]
