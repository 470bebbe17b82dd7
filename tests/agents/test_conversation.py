"""Conversations: their history, their streams, the command, and the same inside a user's graph."""

import asyncio
import io
import json
import runpy
import sys
from pathlib import Path

import pytest
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph

from secondguess import Agent, Conversation, InputError, Model, Run, Team, Unfinished, Unreadable
from secondguess.agents.catalogue import make_strategy
from secondguess.core import registry
from secondguess.core.actions import Number
from secondguess.graphs import ChainOfThought, KLevel, Refine, Thought, in_order
from secondguess.store.sqlite import Store
from secondguess.testing import ScriptedModel
from tests.support.server import Response, Server, error, reply
from tests.support.stand_in import serve_legal_answers

EXAMPLE = Path(__file__).parents[2] / "examples" / "assistant.py"
LOOK = AIMessage("Limit 240, so look.", tool_calls=[{"name": "price", "args": {"item": "bike"}, "id": "c1"}])


def price(item: str) -> int:
    """The usual price."""
    return 217


def texts(events, kind):
    return [event.text for event in events if event.kind == kind]


def word_by_word(*replies):
    return GenericFakeChatModel(messages=iter(replies))


def graph_of(node):
    return StateGraph(MessagesState).add_node("ann", node).add_edge(START, "ann").compile()


def sse(*deltas, finish="stop"):
    chunks = [{"choices": [{"delta": delta}]} for delta in deltas]
    if finish:
        usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
        chunks += [{"choices": [{"delta": {}, "finish_reason": finish}]}, {"choices": [], "usage": usage}]
    body = "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks) + "data: [DONE]\n\n"
    return Response(200, body.encode(), {"Content-Type": "text/event-stream"})


def test_the_history_keeps_its_roles_and_tool_messages_and_can_be_resumed():
    model = ScriptedModel([LOOK, "200.", "210."])
    agent = Agent("ann", model, tools=[price])
    first = Conversation(agent)
    assert first.send("300?") == "200."
    later = Conversation(agent, messages=json.loads(json.dumps(first.messages)), memory=first.memory)
    assert asyncio.run(later.asend("250?")) == "210."
    sent = [(m.type, m.text) for m in model.conversations[-1][1:]]
    assert sent == [("human", "300?"), ("ai", LOOK.text), ("tool", "217"), ("ai", "200."), ("human", "250?")]
    assert [m["role"] for m in later.messages[3:]] == ["assistant", "user", "assistant"]
    assert "tool_calls" not in later.decision.notes


@pytest.mark.parametrize("name", [*registry.names("strategies"), "team"])
def test_every_strategy_and_a_team_remember_the_first_message(name, monkeypatch):
    requests = serve_legal_answers(monkeypatch)
    agent = Agent("ann", "openai:any", strategy=make_strategy("cot" if name == "team" else name))
    chat = Conversation(Team("pair", [Agent("bob", "openai:any"), agent]) if name == "team" else agent)
    answer = chat.send("I am Quill.")
    assert "".join(texts(list(chat.stream("Who am I?")), "answer")) == chat.messages[-1]["content"]
    earlier = [(m["role"], m["content"]) for m in requests[-1].messages[1:3]]
    assert earlier == [("user", "I am Quill."), ("assistant", answer)]
    assert name != "reflect" or len(chat.memory["lessons"]) == 1


def test_an_imagined_speaker_hears_neither_tool_results_nor_system_messages(monkeypatch):
    requests = serve_legal_answers(monkeypatch)
    past = [
        ("system", "heron"),
        ("user", "300?"),
        LOOK,
        ToolMessage("217", tool_call_id="c1"),
        ("ai", "200."),
    ]
    agent = Agent("ann", "openai:own", strategy=KLevel(k=3, opponent_model="openai:imagined"))
    Conversation(agent, messages=past, private="otter").send("250?")
    imagined = [str(r.messages) for r in requests if r.model.name == "imagined"]
    assert imagined and all("user: 300?\\nann: 200." in prompt for prompt in imagined)
    assert not any(secret in str(imagined) for secret in ("heron", "217", "240", "otter"))


def test_a_failed_exchange_leaves_the_history_as_it_was():
    chat = Conversation(Agent("ann", ScriptedModel(["?", "?", 3])), action=Number(), run=Run(max_calls=3))
    with pytest.raises(Unreadable):
        list(chat.stream("A number?"))
    with pytest.raises(InputError, match="not empty"):
        chat.send(" ")
    assert chat.send("Again?") == "3"
    with pytest.raises(Unfinished):
        chat.send("More?")
    assert [m["content"] for m in chat.messages] == ["Again?", "3"]


def test_reasoning_and_answer_stream_apart_and_come_whole_from_the_record(tmp_path):
    model = word_by_word('<think>Hm.</think> My limit is 240. {"answer": "I offer\\n200 for it."}')
    agent = Agent("ann", model, strategy=ChainOfThought())
    live, again = (list(Conversation(agent, run=Run(tmp_path), seed=0).stream("300?")) for _ in range(2))
    assert (live[0].kind, live[0].text, live[0].author) == ("step", "reason", "ann")
    assert "".join(texts(live, "reasoning")) == "Hm. My limit is 240."
    assert texts(live, "answer") == ["I", " offer\n200", " for", " it."]
    assert texts(again, "answer") == ["I offer\n200 for it."]
    assert not texts(live, "retract")


async def _two_draws(state, mind):
    await mind.at("first").ask("Think.", state["observation"].action)
    return {"decision": await mind.ask("Say.", state["observation"].action)}


@pytest.mark.parametrize(
    ("strategy", "drafts"),
    [(Refine(), ["Draft 240", "Weak 240"]), (in_order(Thought, _two_draws), ['{"answer": "240"}'])],
)
def test_no_draft_is_streamed_as_the_answer(strategy, drafts):
    drafts = ['{"answer": "Draft 240"}', *drafts[1:]]
    agent = Agent("ann", word_by_word(*drafts, '{"answer": "Two hundred."}'), strategy=strategy)
    events = list(Conversation(agent).stream("300?"))
    assert "".join(texts(events, "answer")) == "Two hundred."
    assert "240" in "".join(texts(events, "reasoning"))


def test_a_server_streams_tool_calls_and_text_and_a_broken_stream_is_retracted(tmp_path):
    call = {"index": 0, "id": "c1", "type": "function", "function": {"name": "price", "arguments": '{"item"'}}
    rest = {"index": 0, "function": {"arguments": ': "bike"}'}}
    looks = sse({"role": "assistant", "tool_calls": [call]}, {"tool_calls": [rest]}, finish="tool_calls")
    answers = sse({"content": "Two"}, {"content": " hundred."})
    with Server(looks, sse({"content": "Nine"}, finish=None), answers) as server:
        chat = Conversation(Agent("ann", server.model(), tools=[price]), run=Run(tmp_path))
        events = [(event.kind, event.text) for event in chat.stream("300?")]
    said = [("answer", "Nine"), ("retract", ""), ("answer", "Two"), ("answer", " hundred.")]
    assert events == [("step", "answer"), ("tool", "price"), *said]
    with Store(tmp_path, write=False) as store:
        call = store.call(chat.decision.call)
    assert (call.text, call.input_tokens, call.messages[-1]["content"]) == ("Two hundred.", 10, "217")


def test_langchains_openai_client_streams_and_is_asked_for_its_usage(tmp_path):
    with Server(sse({"role": "assistant", "content": "Two"}, {"content": " hundred."})) as server:
        model = ChatOpenAI(model="tiny", base_url=server.url, api_key="test-key")
        chat = Conversation(Agent("ann", model), run=Run(tmp_path))
        assert texts(list(chat.stream("300?")), "answer") == ["Two", " hundred."]
    assert server.requests[0].body["stream_options"] == {"include_usage": True}
    with Store(tmp_path, write=False) as store:
        call = store.call(chat.decision.call)
    assert (call.input_tokens, call.finish_reason) == (10, "stop")


def test_a_server_that_cannot_stream_answers_whole():
    with Server(error(400, "Unknown parameter: stream_options"), reply("Two hundred.")) as server:
        events = list(Conversation(Agent("ann", server.model())).stream("300?"))
    assert texts(events, "answer") == ["Two hundred."]
    assert [request.body["stream"] for request in server.requests] == [True, False]


def test_ollama_streams():
    lines = [
        {"message": {"content": "Two"}},
        {"message": {"content": " hundred."}, "done": True, "eval_count": 2},
    ]
    body = "\n".join(map(json.dumps, lines)).encode()
    with Server(Response(200, body, {"Content-Type": "application/x-ndjson"})) as server:
        agent = Agent("ann", Model("ollama:tiny", base_url=server.origin))
        assert texts(list(Conversation(agent).stream("300?")), "answer") == ["Two", " hundred."]


def test_a_stream_that_is_left_frees_the_conversation():
    async def script(prompt):
        await asyncio.sleep(60 * ("Wait" in prompt))
        return "Yes."

    chat = Conversation(Agent("ann", ScriptedModel(script)))
    events = chat.stream("Wait.")
    next(events)
    with pytest.raises(InputError, match="still being answered"):
        chat.send("Well?")
    events.close()
    assert (chat.send("Well?"), len(chat.messages)) == ("Yes.", 2)


def test_a_node_keeps_roles_and_shares_its_tool_messages_when_asked():
    model = ScriptedModel([LOOK, "200."])
    node = Agent("ann", model, tools=[price]).as_node(tool_messages=True)
    past = [("system", "Be brief."), ("user", "Hi."), AIMessage("300.", name="bob"), LOOK]
    said = graph_of(node).invoke({"messages": [*past, ToolMessage("9", tool_call_id="c1")]})["messages"][5:]
    system, *sent = model.conversations[0]
    assert "Be brief." in system.text
    assert [(m.type, m.text) for m in sent] == [
        ("human", "Hi."),
        ("human", "bob: 300."),
        ("ai", LOOK.text),
        ("tool", "9"),
    ]
    assert [(m.type, m.text) for m in said] == [("ai", ""), ("tool", "217"), ("ai", "200.")]


def test_a_node_streams_its_answer_once_as_messages_and_its_steps_as_custom_events():
    agent = Agent("ann", word_by_word('Limit 240. {"answer": "Two hundred."}'), strategy=ChainOfThought())
    graph = graph_of(agent.as_node(stream_steps=True))
    parts = list(graph.stream({"messages": ["300?"]}, stream_mode=["messages", "custom", "updates"]))
    pieces = [(part[0].text, part[1]["langgraph_node"]) for mode, part in parts if mode == "messages"]
    assert pieces == [("Two", "ann"), (" hundred.", "ann")]
    assert "".join(texts([part for mode, part in parts if mode == "custom"], "reasoning")) == "Limit 240."
    assert parts[-1][1]["ann"]["messages"][0].text == "Two hundred."


def test_the_command_prints_answers_and_replays_them_from_its_folder(cli, monkeypatch):
    requests = serve_legal_answers(monkeypatch, lambda *_: AIMessage('Secret. {"answer": "Hi \\u001b[2J."}'))
    for _ in range(2):
        monkeypatch.setattr(sys, "stdin", io.StringIO("One.\n\nTwo.\n"))
        done = cli("chat", "cot", "--model", "openai:any", "--out", "talk")
        assert (done.status, done.stdout, len(requests)) == (0, "Hi \\x1b[2J.\n" * 2, 2)
        assert "[cot: reason]\nSecret." in done.stderr


def test_the_example_negotiates_with_a_tool_and_memory_in_under_20_lines(monkeypatch, capsys):
    def script(messages, tools):
        if tools and not any(message["role"] == "tool" for message in messages):
            return AIMessage("", tool_calls=[{"name": "price_guide", "args": {"item": "bike"}, "id": "c1"}])
        return None

    requests = serve_legal_answers(monkeypatch, script)
    monkeypatch.setenv("SECONDGUESS_MODEL", "openai:any")
    monkeypatch.setattr(sys, "stdin", io.StringIO("It is 300.\nThen 260.\n"))
    chat = runpy.run_path(str(EXAMPLE))["chat"]
    assert len(EXAMPLE.read_text().splitlines()) < 20
    assert f"{chat.messages[-1]['content']}\n" in (out := capsys.readouterr().out)
    assert out.count("[tool] price_guide") == 1 and "[step] look_ahead" in out
    assert [m["content"] for m in requests[-1].messages[1:4]] == ["It is 300.", "", "220"]
