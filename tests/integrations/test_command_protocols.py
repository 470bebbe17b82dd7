"""A request by any of the three APIs is one request of ours, which any provider can be sent."""

import json

import pytest
from langchain_openai import ChatOpenAI

from secondguess import Model
from secondguess.integrations.command.protocols import ChatCompletions, Messages, Responses
from tests.support.providers import PLAIN, RED, at, attempt
from tests.support.server import Server

SCHEMA = {"type": "object", "properties": {"item": {"type": "string"}}, "required": ["item"]}
PIXEL = "data:image/png;base64,iVBORw0KGgo="
FIND = {"name": "find", "description": "Find it."}
CALLED = {"name": "find", "arguments": '{"item": "key"}'}
SHAPE = {"name": "answer", "schema": SCHEMA}

CHAT = {
    "messages": [
        {"role": "developer", "content": "Be brief."},
        {
            "role": "user",
            "content": [
                {"type": "text", "text": "Where?"},
                {"type": "image_url", "image_url": {"url": PIXEL}},
            ],
        },
        {
            "role": "assistant",
            "content": "Looking.",
            "tool_calls": [{"id": "c1", "type": "function", "function": CALLED}],
        },
        {"role": "tool", "tool_call_id": "c1", "content": "Upstairs."},
    ],
    "tools": [{"type": "function", "function": FIND | {"parameters": SCHEMA}}],
    "tool_choice": "auto",
    "parallel_tool_calls": False,
    "max_completion_tokens": 77,
    "response_format": {"type": "json_schema", "json_schema": SHAPE},
}
RESPONSES = {
    "instructions": "Be brief.",
    "input": [
        {
            "role": "user",
            "content": [
                {"type": "input_text", "text": "Where?"},
                {"type": "input_image", "image_url": PIXEL},
            ],
        },
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Looking."}]},
        {"type": "function_call", "call_id": "c1", **CALLED},
        {"type": "function_call_output", "call_id": "c1", "output": "Upstairs."},
    ],
    "tools": [{"type": "function", "parameters": SCHEMA, **FIND}],
    "tool_choice": "auto",
    "parallel_tool_calls": False,
    "max_output_tokens": 77,
    "text": {"format": {"type": "json_schema", **SHAPE}},
}
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "iVBORw0KGgo="}}
USE = {"type": "tool_use", "id": "c1", "name": "find", "input": {"item": "key"}}
MESSAGES = {
    "system": [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}],
    "messages": [
        {"role": "user", "content": [{"type": "text", "text": "Where?"}, IMAGE]},
        {"role": "assistant", "content": [{"type": "text", "text": "Looking."}, USE]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "Upstairs."}]},
    ],
    "tools": [FIND | {"input_schema": SCHEMA}],
    "tool_choice": {"type": "auto", "disable_parallel_tool_use": True},
    "max_tokens": 77,
    "output_config": {"format": {"type": "json_schema", "schema": SCHEMA}},
}


def test_the_three_apis_give_one_request():
    prompt = ChatCompletions().read(CHAT)
    assert prompt == Responses().read(RESPONSES) == Messages().read(MESSAGES)
    assert prompt.messages[2]["tool_calls"] == [{"name": "find", "args": {"item": "key"}, "id": "c1"}]


@pytest.mark.parametrize("api", PLAIN)
def test_every_provider_is_sent_all_of_it(api):
    prompt = ChatCompletions().read(CHAT | {"temperature": 0.25})
    with Server(PLAIN[api]()) as server:
        call = attempt(at(server, api), *prompt.messages, tools=prompt.tools, options=prompt.options)
    sent = json.dumps([request.body for request in server.requests])
    assert call.text == RED
    assert [
        part
        for part in ("Be brief.", "iVBORw0KGgo", "Upstairs.", "Find it.", "77", "0.25")
        if part not in sent
    ] == []


def test_openais_client_takes_a_format_beside_a_loose_tool_and_keeps_a_cut_off_reply():
    prompt = ChatCompletions().read(CHAT)
    with Server(PLAIN["chat"](finish="length")) as server:
        model = Model(ChatOpenAI(model="tiny", base_url=server.url, api_key="test-key"))
        call = attempt(model, *prompt.messages, tools=prompt.tools, options=prompt.options)
    assert server.requests[0].body["response_format"] == CHAT["response_format"]
    assert call.finish_reason == "length"
