"""Tool calls of the local engine. The model is the real SmolLM2-135M-Instruct, whose template has no tools."""

import copy
import json
from pathlib import Path
from typing import Literal

import pytest
import torch
from langchain.agents import create_agent
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import BaseModel

from secondguess import App, InputError, Model, Run, Skill, Task, audit
from secondguess.models.local.chat import LocalChat, _calls
from secondguess.models.local.loading import _undated
from secondguess.models.local.tool_format import ToolFormat
from secondguess.models.local.writing import Order, Writing

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
SETTINGS = {"dtype": "float32", "device": "cpu"}
GRANITE, HERMES = ToolFormat(listed=True, native=True), ToolFormat(listed=False, native=True)
ROOMS = {"enum": ["Amber", "Cobalt"]}


def find(thing: Literal["kettle", "ladder"]) -> str:
    """Say where a thing is."""
    return "Cobalt"


def count() -> int:
    """Count the rooms."""
    return 2


class Place(BaseModel):
    room: Literal["Amber", "Cobalt"]


TOOLS = [convert_to_openai_tool(find), convert_to_openai_tool(count)]
HISTORY = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Where?"},
    {"role": "assistant", "content": "", "tool_calls": [{"name": "find", "args": {"thing": "kettle"}}]},
    {"role": "tool", "content": "It is in Cobalt."},
]
CALL = '{"name": "find", "arguments": {"thing": "kettle"}}'


@pytest.fixture(scope="module")
def chat():
    return LocalChat.create(NAME, SETTINGS | {"max_tokens": 12})


@pytest.mark.parametrize(
    ("template", "style", "call", "rule"),
    [
        ("granite-3.3", GRANITE, f"<|tool_call|>[{CALL}]", "respond only with <|tool_call|>"),
        ("smollm3", HERMES, f"<tool_call>\n{CALL}\n</tool_call>", "<function-name>"),
        (
            None,
            ToolFormat(listed=False, native=False),
            f"<tool_call>\n{CALL}\n</tool_call>",
            "<function-name>",
        ),
    ],
)
def test_a_prompt_holds_the_tools_the_rule_and_the_history_once_and_not_todays_date(
    chat, template, style, call, rule
):
    tokenizer = copy.copy(chat.engine.tokenizer)
    if template:
        path = Path(__file__).parent / "templates" / f"{template}.jinja"
        tokenizer.chat_template = _undated(path.read_text(encoding="utf-8"))
    assert ToolFormat.of(tokenizer) == style
    for messages in (HISTORY, HISTORY[1:]):
        prompt = tokenizer.apply_chat_template(
            style.chat(messages, TOOLS), tools=TOOLS if style.native else None, tokenize=False
        )
        assert [prompt.count(part) for part in ("Count the rooms.", rule, call, "It is in Cobalt.")] == [
            1
        ] * 4
    assert not template or "January 01, 2026" in prompt or "01 January 2026" in prompt


def steered(chat, wish, style, schema=ROOMS, free=0, choice=None):
    """What is written when the network always wants the next token of `wish`, and after it the end."""
    vocabulary, end = chat.engine._vocabulary, chat.engine.tokenizer.eos_token_id
    order = Order([1], schema, free, 0.0, 0, calling=style.calling(TOOLS, choice, True))
    writing = Writing(order, vocabulary, {end}, 200)
    while not writing.finish_reason:
        logits = torch.zeros(vocabulary.vocab_size)
        so_far = vocabulary.decode_str(writing.written)
        rest = wish[len(so_far) :] if wish.startswith(so_far) else ""
        logits[vocabulary.tokenize_str(rest)[0] if rest else end] = 1
        writing.take(logits)
    return writing.text, [(call["name"], call["args"]) for call in _calls(writing)]


FOUND = ("find", {"thing": "kettle"})


@pytest.mark.parametrize(
    ("wish", "style", "options", "written"),
    [
        (f"<tool_call>\n{CALL}", HERMES, {}, ("", [FOUND])),
        ('{"answer": "Cobalt"}', HERMES, {}, ('{"answer": "Cobalt"}', [])),
        (f"I look.\n<tool_call>\n{CALL}", HERMES, {"free": 50}, ("I look.", [FOUND])),
        (f"<tool_call>[{CALL}]", GRANITE, {"schema": None, "free": 50}, ("", [FOUND])),
        (
            f'<|tool_call|>[{CALL}, {{"name": "count", "arguments": {{}}}}]',
            GRANITE,
            {"free": 50},
            ("", [FOUND, ("count", {})]),
        ),
        (
            "<think><tool_call></think>No",
            HERMES,
            {"schema": None, "free": 50},
            ("<think><tool_call></think>No", []),
        ),
    ],
)
def test_the_model_chooses_between_a_call_and_its_answer(chat, wish, style, options, written):
    assert steered(chat, wish, style, **options) == written


def test_a_call_keeps_to_its_schema_and_none_is_made_with_tools_off(chat):
    wish = '<tool_call>\n{"name": "find", "arguments": {"thing": "violin"}}'
    assert steered(chat, wish, HERMES)[1] in ([FOUND], [("find", {"thing": "ladder"})])
    text, calls = steered(chat, wish, HERMES, choice={"type": "none"})
    assert json.loads(text)["answer"] in ROOMS["enum"]
    assert not calls


def test_a_call_can_be_required_or_named(chat):
    named = chat.bind_tools([find, count], tool_choice="count").invoke("Where is the kettle?")
    assert [(call["name"], call["args"]) for call in named.tool_calls] == [("count", {})]
    assert isinstance(chat.with_structured_output(Place).invoke("Where is the kettle?"), Place)
    with pytest.raises(InputError, match="'fnd'"):
        chat.bind_tools([find], tool_choice="fnd").invoke("Where?")


def test_stop_and_response_format_are_kept(chat):
    whole = chat.invoke("Count to ten.").text
    stop = whole[6:9]
    assert chat.invoke("Count to ten.", stop=[stop]).text == whole[: whole.index(stop)]
    shape = {"type": "json_schema", "json_schema": {"name": "Place", "schema": Place.model_json_schema()}}
    assert Place.model_validate_json(chat.invoke("Where?", response_format=shape).text).room in ROOMS["enum"]
    with pytest.raises(InputError, match="top_k"):
        chat.invoke("Where?", top_k=3)


def test_an_app_that_calls_a_tool_is_audited_and_replayed(tmp_path):
    def build(model, skills):
        return create_agent(model, system_prompt=" ".join(s.body for s in skills), response_format=Place)

    model = Model(f"local:{NAME}", settings=SETTINGS)
    app = App("clerk", build, model, skills=[Skill(name="rooms", body="The kettle is in Cobalt.")])
    tasks = [Task(id="1", question="Where is the kettle?", choices=("Amber", "Cobalt"), answer="Cobalt")]
    first, rerun = (audit(app, tasks, conditions=["correct"], repeats=1, run=Run(tmp_path)) for _ in range(2))
    assert (first.calls.made > 0, first.calls.failed, rerun.calls.made) == (True, 0, 0)
