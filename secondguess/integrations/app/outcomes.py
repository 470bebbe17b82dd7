"""What a tool returned or raised, as JSON and back: messages, `Command`s, documents and plain values."""

import dataclasses
import functools
import sys
from typing import Any

from langchain_core.messages import BaseMessage, ToolMessage
from langgraph.prebuilt import ToolRuntime
from langgraph.types import Send
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from secondguess.core.records import Message
from secondguess.core.stored_names import MOVED_MODULES
from secondguess.core.values import as_json


def messages_in(given: Any) -> list[BaseMessage]:
    """The messages of the state that a tool is given."""
    if isinstance(given, BaseMessage):
        return [given]
    if isinstance(given, ToolRuntime):
        return messages_in(given.state)
    if isinstance(given, dict | BaseModel):
        return messages_in(list(dict(given).values()))
    return [each for item in given for each in messages_in(item)] if isinstance(given, list) else []


def record(
    value: Any, error: BaseException | None, id: str | None, inside: list[Message], seen: list[BaseMessage]
) -> ToolMessage:
    """The outcome as a message to store, with the calls made `inside` the tool and the messages `seen` by it."""
    kept: Message = {"id": id, "inside": inside, "seen": [message.id for message in seen]}
    if error:
        kept["error"] = {"class": _name(type(error)), "str": str(error), "repr": repr(error)}
        return ToolMessage(repr(error), tool_call_id=id or "", status="error", additional_kwargs=kept)
    kept["returned"] = [_encode(value)]
    if isinstance(value, ToolMessage):
        return ToolMessage(value.text, tool_call_id=id or "", status=value.status, additional_kwargs=kept)
    text = value if isinstance(value, str) else as_json(_plain(value))
    return ToolMessage(text, tool_call_id=id or "", additional_kwargs=kept)


def replay(reply: Message, id: str | None, seen: list[BaseMessage]) -> Any:
    """Returns or raises as the tool did, in answer to the call `id`.

    A hand-off returns the messages that it has `seen`. Their ids are new in each run, and with the old ones the
    state would hold every message twice.
    """
    kept = reply["additional_kwargs"]
    if error := kept.get("error"):
        found = _find(error["class"])
        base = found if isinstance(found, type) and issubclass(found, Exception) else Exception
        words = {"__str__": lambda _: error["str"], "__repr__": lambda _: error["repr"]}
        kind: Any = type(error["class"][-1], (base,), words)
        raise kind.__new__(kind, error["str"])
    before = kept.get("seen", [])
    live = {old: new.id for old, new in zip(before, seen, strict=False) if old and len(before) == len(seen)}
    return _decode(kept["returned"][0], {kept.get("id"): id}, live)


def _encode(value: Any) -> Any:
    if isinstance(value, list):
        return [_encode(item) for item in value]
    if isinstance(value, tuple):
        return {"tuple": [_encode(item) for item in value]}
    if isinstance(value, dict):
        return {"dict": [[_encode(key), _encode(item)] for key, item in value.items()]}
    if isinstance(value, Send):
        fields = {"node": value.node, "arg": value.arg}
    elif isinstance(value, BaseModel):
        fields = dict(value)
    elif dataclasses.is_dataclass(value):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.init}
    else:
        return {"plain": _plain(value)}
    return {"class": _name(type(value)), "fields": _encode(fields)}


def _decode(kept: Any, ids: dict[str | None, str | None], live: dict[str, str | None]) -> Any:
    if isinstance(kept, list):
        return [_decode(item, ids, live) for item in kept]
    if "plain" in kept:
        return kept["plain"]
    if "tuple" in kept:
        return tuple(_decode(kept["tuple"], ids, live))
    if "dict" in kept:
        return dict(_decode(kept["dict"], ids, live))
    kind, fields = _find(kept["class"]), _decode(kept["fields"], ids, live)
    if not isinstance(kind, type):
        return fields
    if issubclass(kind, BaseMessage) and fields.get("id") in live:
        fields["id"] = live[fields["id"]]
    if issubclass(kind, ToolMessage):
        fields["tool_call_id"] = ids.get(fields["tool_call_id"], fields["tool_call_id"])
    if issubclass(kind, BaseModel):
        return kind.model_construct(**fields)
    return kind(**fields) if kind is Send or dataclasses.is_dataclass(kind) else fields


def _plain(value: Any) -> Any:
    return to_jsonable_python(value, bytes_mode="base64", fallback=str)


def _name(kind: type) -> list[str]:
    return [kind.__module__, *kind.__qualname__.split(".")]


def _find(name: list[str]) -> object:
    """A record never makes us import anything."""
    module: object = sys.modules.get(MOVED_MODULES.get(name[0], name[0]))
    return functools.reduce(lambda found, part: getattr(found, part, None), name[1:], module)
