import asyncio

import pytest

from secondguess import Call, InputError, Model
from secondguess.evaluators.why.outcomes import read_outcome

TOOLS = [{"type": "function", "function": {"name": name}} for name in ("refund", "deny")]


def call(text="", tool=None, finish="stop"):
    asked = [{"name": tool, "args": {"sum": 90}, "id": "1"}] if tool else []
    reply = {"role": "assistant", "content": text, "tool_calls": asked}
    return Call(key="", model="", messages=[], reply=reply, text=text, finish_reason=finish, tools=TOOLS)


def tell(outcome, reply, recorded=None):
    return asyncio.run(read_outcome(outcome, recorded or call(), Model("openai:unused"))(reply, None))


@pytest.mark.parametrize(
    ("outcome", "reply", "told"),
    [
        ("tool:refund", call(tool="refund"), True),
        ("tool:refund", call("I would call refund.", "deny"), False),
        ("tool:refund", call("Let me", finish="length"), None),
        ("tool:refund", call(""), None),
        ('match:"sum": 9', call(tool="refund"), True),
        ("match:yes", call("<think>yes</think>no"), False),
        ("match:yes", call("Well, I", finish="length"), None),
        ("match:^yes", call("No, and", finish="length"), False),
        ("match:^yes", call("ye", finish="length"), None),
        (lambda reply: len(reply.text) > 2, call("long"), True),
        (lambda reply: None, call("long"), None),
        ("match:^yes", call("I cannot help.", finish="content_filter"), None),
        ("match:^(?!yes)", call(""), None),
        (lambda reply: "yes" in reply.text, call("", finish="content_filter"), None),
        (lambda reply: "yes" not in reply.text, call("Well,", finish="length"), None),
        ("judge:Does it fail to apologise?", call("Well,", finish="length"), None),
    ],
)
def test_an_outcome_is_yes_no_or_unreadable(outcome, reply, told):
    assert tell(outcome, reply) is told


@pytest.mark.parametrize(
    ("recorded", "reply", "told"),
    [
        (call(tool="deny"), call(tool="deny"), True),
        (call('So: {"answer": "Red"}'), call('{"answer": "red"}'), True),
        (call('{"answer": 4}'), call('{"answer": 4.0}'), True),
        (call('{"answer": 4}'), call('{"answer": 5}'), False),
        (call('{"answer": 4}'), call("Four, I think."), None),
        (
            call('```json\n{"go": true, "why": "It is a very fine day for it."}\n```'),
            call('{"go": true, "why": "Sun"}'),
            True,
        ),
        (call('{"go": true}'), call('{"go": false}'), False),
    ],
)
def test_the_default_is_the_recorded_tool_call_or_answer(recorded, reply, told):
    assert tell(None, reply, recorded) is told


@pytest.mark.parametrize(
    ("outcome", "message"),
    [
        (None, "is prose, so say what to explain"),
        ("tool:refnd", "Did you mean 'refund'"),
        ("match:(", "not a regular expression"),
        ("refund", "An outcome is tool:NAME"),
        ("math:pi", "not a function"),
        (lambda reply: "no", "must return True, False or None"),
    ],
)
def test_a_wrong_outcome_is_refused(outcome, message):
    with pytest.raises(InputError, match=message):
        tell(outcome, call("Fine."), call("Fine."))
