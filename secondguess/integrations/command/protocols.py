"""The server's side of Chat Completions, Responses and Messages: a body to a request, and a call to a reply.

A request is read into one form, whichever API it came by, so that any model can answer it. A stream holds the
whole reply, one piece for each part.
"""

import json
from collections.abc import Iterator
from typing import Any, Protocol

from langchain_core.messages import AIMessage
from langchain_core.messages.tool import default_tool_parser

from secondguess.core.actions import Schema
from secondguess.core.records import Call, Message
from secondguess.core.values import Frozen
from secondguess.models.answers import CUT_OFF, WITHHELD
from secondguess.models.messages import record

Json = dict[str, Any]


class Unsupported(Exception):
    """A part of a request that only its provider could serve. Leaving it out would change the program."""


class Prompt(Frozen):
    """A `Request` without its model."""

    messages: list[Message]
    tools: list[Schema]
    options: dict[str, Any]


class Api(Protocol):
    def read(self, body: Json) -> Prompt: ...

    def reply(self, call: Call, body: Json) -> Json: ...

    def events(self, reply: Json, body: Json) -> Iterator[str]: ...


class ChatCompletions:
    def read(self, body: Json) -> Prompt:
        _refuse(body, "functions", "audio", "web_search_options", "logprobs")
        if (body.get("n") or 1) != 1:
            raise Unsupported("n above 1")
        messages = []
        for given in body["messages"]:
            message = _message(given["role"], given.get("content"), given.get("tool_calls") or [])
            messages.append(
                message | {name: given[name] for name in ("name", "tool_call_id") if given.get(name)}
            )
        choice = body.get("tool_choice")
        return _prompt(
            messages,
            [_tool(tool["type"], tool.get("function", {})) for tool in body.get("tools") or ()],
            tool_choice=choice["function"]["name"] if isinstance(choice, dict) else choice,
            parallel_tool_calls=body.get("parallel_tool_calls"),
            temperature=body.get("temperature"),
            max_tokens=body.get("max_completion_tokens") or body.get("max_tokens"),
            stop=[stop] if isinstance(stop := body.get("stop"), str) else stop,
            response_format=body.get("response_format"),
        )

    def reply(self, call: Call, body: Json) -> Json:
        asked = [_function_call(*each) for each in _tool_calls(call)]
        message = {"role": "assistant", "content": call.text or (None if asked else "")}
        finish = _finish(call, "stop", "tool_calls", "length", "content_filter")
        choice = {"index": 0, "message": message | ({"tool_calls": asked} if asked else {})}
        return {
            **_about("chatcmpl-", call),
            "object": "chat.completion",
            "created": 0,
            "choices": [choice | {"finish_reason": finish}],
            "usage": _usage(call, "prompt_tokens", "completion_tokens"),
        }

    def events(self, reply: Json, body: Json) -> Iterator[str]:
        choice, chunk = reply["choices"][0], reply | {"object": "chat.completion.chunk", "usage": None}
        delta = dict(choice["message"])
        if "tool_calls" in delta:
            delta["tool_calls"] = [each | {"index": n} for n, each in enumerate(delta["tool_calls"])]
        for part, finish in [(delta, None), ({}, choice["finish_reason"])]:
            yield _event(chunk | {"choices": [{"index": 0, "delta": part, "finish_reason": finish}]})
        if (body.get("stream_options") or {}).get("include_usage"):
            yield _event(chunk | {"choices": [], "usage": reply["usage"]})
        yield "data: [DONE]\n\n"


class Responses:
    """Keeps an episode's conversations and items, which a request may name by their ids."""

    def __init__(self) -> None:
        self._conversations: dict[str, list[Json]] = {}
        self._items: dict[str, Json] = {}

    def _input(self, body: Json) -> list[Json]:
        given, before = body.get("input") or [], body.get("previous_response_id")
        items = [{"role": "user", "content": given}] if isinstance(given, str) else given
        items = [self._items[each["id"]] if each.get("type") == "item_reference" else each for each in items]
        return [*(self._conversations[before] if before else ()), *items]

    def read(self, body: Json) -> Prompt:
        _refuse(body, "conversation", "prompt", "background")
        turns: list[Json] = [
            {"role": "system", "content": text} for text in [body.get("instructions")] if text
        ]
        for item in self._input(body):
            match item.get("type", "message"):
                case "message":
                    turns.append({"role": item["role"], "content": item["content"]})
                case "function_call":
                    if not turns or turns[-1]["role"] != "assistant":
                        turns.append({"role": "assistant", "content": ""})
                    asked = _function_call(item["call_id"], item["name"], item["arguments"])
                    turns[-1].setdefault("tool_calls", []).append(asked)
                case "function_call_output":
                    turns.append({"role": "tool", "content": item["output"], "tool_call_id": item["call_id"]})
                case "reasoning":
                    pass
                case other:
                    raise Unsupported(f"an item of type {other}")
        choice, shape = body.get("tool_choice"), dict((body.get("text") or {}).get("format") or {})
        if shape.get("type") == "json_schema":
            shape = {"type": shape.pop("type"), "json_schema": shape}
        return _prompt(
            ChatCompletions().read({"messages": turns}).messages,
            [_tool(tool["type"], tool) for tool in body.get("tools") or ()],
            tool_choice=choice["name"] if isinstance(choice, dict) else choice,
            parallel_tool_calls=body.get("parallel_tool_calls"),
            temperature=body.get("temperature"),
            max_tokens=body.get("max_output_tokens"),
            response_format=shape,
        )

    def reply(self, call: Call, body: Json) -> Json:
        items: list[Json] = [
            {"type": "function_call", "call_id": id, "name": name, "arguments": arguments}
            for id, name, arguments in _tool_calls(call)
        ]
        if call.text or not items:
            text = {"type": "output_text", "text": call.text, "annotations": []}
            items.insert(0, {"type": "message", "role": "assistant", "content": [text]})
        items = [
            each | {"id": f"item_{call.key[:24]}{n}", "status": "completed"} for n, each in enumerate(items)
        ]
        reason = _finish(call, "", "", "max_output_tokens", "content_filter")
        reply = {
            **_about("resp_", call),
            "object": "response",
            "created_at": 0,
            "status": "incomplete" if reason else "completed",
            "incomplete_details": {"reason": reason} if reason else None,
            "output": items,
            "tools": body.get("tools") or [],
            "tool_choice": body.get("tool_choice") or "auto",
            "parallel_tool_calls": body.get("parallel_tool_calls") is not False,
            "usage": _usage(call, "input_tokens", "output_tokens")
            | {"input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0}}
            | {"output_tokens_details": {"reasoning_tokens": 0}},
        }
        self._conversations[reply["id"]] = [*self._input(body), *items]
        self._items |= {item["id"]: item for item in items}
        return reply

    def events(self, reply: Json, body: Json) -> Iterator[str]:
        for number, (kind, fields) in enumerate(self._steps(reply)):
            yield _event({"type": f"response.{kind}", "sequence_number": number, **fields})

    def _steps(self, reply: Json) -> Iterator[tuple[str, Json]]:
        begun: Json = reply | {
            "status": "in_progress",
            "output": [],
            "usage": None,
            "incomplete_details": None,
        }
        yield "created", {"response": begun}
        for index, item in enumerate(reply["output"]):
            at = {"output_index": index, "item_id": item["id"]}
            empty: Json = {"content": []} if "content" in item else {"arguments": ""}
            yield (
                "output_item.added",
                {"output_index": index, "item": item | empty | {"status": "in_progress"}},
            )
            if "content" in item:
                part, at = item["content"][0], at | {"content_index": 0}
                yield "content_part.added", at | {"part": part | {"text": ""}}
                yield "output_text.delta", at | {"delta": part["text"], "logprobs": []}
                yield "output_text.done", at | {"text": part["text"], "logprobs": []}
                yield "content_part.done", at | {"part": part}
            else:
                yield "function_call_arguments.delta", at | {"delta": item["arguments"]}
                yield "function_call_arguments.done", at | {key: item[key] for key in ("name", "arguments")}
            yield "output_item.done", {"output_index": index, "item": item}
        yield reply["status"], {"response": reply}


class Messages:
    def read(self, body: Json) -> Prompt:
        _refuse(body, "mcp_servers", "container")
        messages = [_message("system", body["system"])] if body.get("system") else []
        for given in body["messages"]:
            messages += self._turn(given["role"], given["content"])
        choice = body.get("tool_choice") or {}
        shape = (body.get("output_config") or {}).get("format") or body.get("output_format")
        return _prompt(
            messages,
            [
                _tool("function" if "input_schema" in tool else tool["type"], tool, "input_schema")
                for tool in body.get("tools") or ()
            ],
            tool_choice=choice.get("name") or choice.get("type"),
            parallel_tool_calls=False if choice.get("disable_parallel_tool_use") else None,
            temperature=body.get("temperature"),
            max_tokens=body.get("max_tokens"),
            stop=body.get("stop_sequences"),
            response_format=shape
            and {"type": "json_schema", "json_schema": {"name": "answer", "schema": shape["schema"]}},
        )

    def _turn(self, role: str, content: str | list[Json]) -> Iterator[Message]:
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
        said, asked = [], []
        for block in blocks:
            if block["type"] == "tool_result":
                result = _message("tool", block.get("content")) | {"tool_call_id": block["tool_use_id"]}
                yield result | ({"status": "error"} if block.get("is_error") else {})
            elif block["type"] == "tool_use":
                asked.append(_function_call(block["id"], block["name"], json.dumps(block["input"])))
            elif block["type"] not in ("thinking", "redacted_thinking"):
                said.append(block)
        if said or role == "assistant":
            yield _message(role, said, asked)

    def reply(self, call: Call, body: Json) -> Json:
        content: list[Json] = [{"type": "text", "text": call.text}] if call.text else []
        # This API has no way to give arguments that are not JSON. With none, the tool's error tells the model.
        asked = call.reply.get("tool_calls", []) + [
            each | {"args": {}} for each in call.reply.get("invalid_tool_calls", ())
        ]
        content += [
            {"type": "tool_use", "id": id, "name": name, "input": each["args"]}
            for each, (id, name, _) in zip(asked, _tool_calls(call), strict=True)
        ]
        return {
            **_about("msg_", call),
            "type": "message",
            "role": "assistant",
            "content": content,
            "stop_reason": _finish(call, "end_turn", "tool_use", "max_tokens", "refusal"),
            "stop_sequence": None,
            "usage": {"input_tokens": call.input_tokens or 0, "output_tokens": call.output_tokens or 0},
        }

    def events(self, reply: Json, body: Json) -> Iterator[str]:
        begun: Json = reply | {
            "content": [],
            "stop_reason": None,
            "usage": reply["usage"] | {"output_tokens": 0},
        }
        yield _event({"type": "message_start", "message": begun})
        for index, block in enumerate(reply["content"]):
            if block["type"] == "text":
                empty, delta = block | {"text": ""}, {"type": "text_delta", "text": block["text"]}
            else:
                empty = block | {"input": {}}
                delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
            yield _event({"type": "content_block_start", "index": index, "content_block": empty})
            yield _event({"type": "content_block_delta", "index": index, "delta": delta})
            yield _event({"type": "content_block_stop", "index": index})
        ended = {name: reply[name] for name in ("stop_reason", "stop_sequence")}
        yield _event({"type": "message_delta", "delta": ended, "usage": reply["usage"]})
        yield _event({"type": "message_stop"})


def _refuse(body: Json, *names: str) -> None:
    for name in filter(body.get, names):
        raise Unsupported(name)


def _prompt(messages: list[Message], tools: list[Schema], **given: Any) -> Prompt:
    if not messages:
        raise Unsupported("a request with no message")
    options = {name: value for name, value in given.items() if value not in (None, [], {}, {"type": "text"})}
    if not tools:
        options = {name: value for name, value in options.items() if "tool" not in name}
    # "any" is the word that every LangChain client knows.
    if options.get("tool_choice") == "required":
        options["tool_choice"] = "any"
    return Prompt(messages=messages, tools=tools, options=options)


def _tool(kind: str, given: Json, schema: str = "parameters") -> Schema:
    if kind != "function":
        raise Unsupported(f"a tool of type {kind}")
    parameters = given.get(schema) or {"type": "object", "properties": {}}
    function = {
        "name": given["name"],
        "description": given.get("description") or "",
        "parameters": parameters,
    }
    return {"type": "function", "function": function | ({"strict": True} if given.get("strict") else {})}


def _message(role: str, content: str | list[Json] | None, asked: list[Json] | None = None) -> Message:
    if role not in ("system", "developer", "user", "assistant", "tool"):
        raise Unsupported(f"a message with the role {role}")
    parts = [{"type": "text", "text": content}] if isinstance(content, str) else [*map(_part, content or ())]
    plain = all(part["type"] == "text" for part in parts)
    said: Any = "\n\n".join(part["text"] for part in parts) if plain else parts
    if not asked:
        return {"role": "system" if role == "developer" else role, "content": said}
    calls, garbled = default_tool_parser(asked)
    return record(AIMessage(said, tool_calls=calls, invalid_tool_calls=garbled))


def _part(block: Json) -> Json:
    match block:
        case {"type": "text" | "input_text" | "output_text", "text": text} | {
            "type": "refusal",
            "refusal": text,
        }:
            return {"type": "text", "text": text}
        case (
            {"image_url": {"url": url}} | {"image_url": str(url)} | {"type": "image", "source": {"url": url}}
        ):
            return {"type": "image_url", "image_url": {"url": url}}
        case {"type": "image", "source": {"media_type": kind, "data": data}}:
            return {"type": "image_url", "image_url": {"url": f"data:{kind};base64,{data}"}}
    raise Unsupported(f"content of type {block['type']}")


def _function_call(id: str, name: str, arguments: str) -> Json:
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}


def _tool_calls(call: Call) -> list[tuple[str, str, str]]:
    """The id, the name and the arguments of each. Garbled arguments are the program's to deal with."""
    asked = [(c, json.dumps(c["args"], ensure_ascii=False)) for c in call.reply.get("tool_calls", ())]
    asked += [(c, c["args"] or "") for c in call.reply.get("invalid_tool_calls", ())]
    return [(c["id"] or f"call_{call.key[:16]}{n}", c["name"], args) for n, (c, args) in enumerate(asked)]


def _finish(call: Call, done: str, tools: str, cut_off: str, withheld: str) -> str:
    if call.finish_reason in CUT_OFF | WITHHELD:
        return cut_off if call.finish_reason in CUT_OFF else withheld
    return tools if _tool_calls(call) else done


def _about(prefix: str, call: Call) -> Json:
    return {"id": prefix + call.key[:24], "model": call.version or call.model_name}


def _usage(call: Call, read: str, written: str) -> Json:
    counts = {read: call.input_tokens or 0, written: call.output_tokens or 0}
    return counts | {"total_tokens": sum(counts.values())}


def _event(data: Json) -> str:
    return (f"event: {data['type']}\n" if "type" in data else "") + f"data: {json.dumps(data)}\n\n"
