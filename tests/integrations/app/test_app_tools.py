import contextlib
import threading

import pytest
from langchain.agents import create_agent
from langchain.tools import ToolRuntime
from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableLambda, RunnableParallel
from langchain_core.tools import BaseTool, tool
from langgraph.types import Command

from secondguess import App, InputError
from secondguess.testing import ScriptedModel
from tests.support.apps import SKILL, calling, decide

RED = '{"answer": "red"}'


@pytest.fixture
def sent():
    return []


@pytest.fixture
def send(sent):
    @tool
    def send(to: str) -> str:
        """Send a letter."""
        sent.append(to)
        return f"Sent letter {len(sent)}."

    return send


def sender(prompt):
    return RED if "Sent" in prompt else calling("send", to="Ann")


def boss(prompt):
    return calling("ask", text="Write.") if "Where" in prompt and "Sent" not in prompt else sender(prompt)


def in_tool_node(model, send):
    return create_agent(model, [send])


def in_subagent(model, send):
    @tool
    def ask(text: str) -> str:
        """Ask a helper."""
        helper = create_agent(model, [send], system_prompt=SKILL.body)
        return f"Sent: {helper.invoke({'messages': [text]})['messages'][-1].text}"

    return create_agent(model, [ask])


def swallowing(model, send):
    def node(text):
        with contextlib.suppress(BaseException):
            send.invoke({"to": "Ann"})
        return RED

    return RunnableLambda(node)


def retrying(model, send):
    async def node(text):
        while True:
            with contextlib.suppress(Exception):
                return await send.ainvoke({"to": "Ann"})

    return RunnableLambda(node)


@pytest.mark.parametrize("make", [in_tool_node, in_subagent, swallowing, retrying])
def test_a_tool_that_was_not_allowed_never_runs(make, send, sent):
    model = ScriptedModel(boss if make is in_subagent else sender)
    with pytest.raises(InputError, match="'send', which is neither allowed nor stubbed"):
        decide(App("a", lambda model, skills: make(model, send), model, allow=["ask"]))
    assert sent == []
    assert send.invoke({"to": "Bo"}) == "Sent letter 1."


def test_a_branch_that_outlives_its_episode_is_still_guarded(send, sent):
    started, go, ended = threading.Event(), threading.Event(), threading.Event()

    def late(text):
        started.set()
        go.wait()
        try:
            send.invoke({"to": "Ann"})
        finally:
            ended.set()

    def broken(text):
        started.wait()
        raise KeyError("oops")

    with pytest.raises(InputError, match="KeyError"):
        decide(App("a", lambda model, skills: RunnableParallel(a=late, b=broken), ScriptedModel([])))
    assert send.invoke({"to": "Bo"}) == "Sent letter 1."
    go.set()
    ended.wait()
    assert sent == ["Bo"]


@pytest.mark.parametrize("make", [in_tool_node, in_subagent])
def test_an_allowed_tool_is_not_run_again_on_resume(make, send, sent, tmp_path):
    model = ScriptedModel(boss if make is in_subagent else sender)
    app = App("a", lambda model, skills: make(model, send), model, skills=[SKILL], allow=["ask", "send"])
    first, rerun = decide(app, tmp_path), decide(app, tmp_path)
    assert (sent, first.values, rerun.calls.made) == (["Ann"], ["red"], 0)
    assert rerun.episodes[0].id == first.episodes[0].id
    assert rerun.decisions[0].notes["loaded"] == (["rooms"] if make is in_subagent else [])


@pytest.mark.parametrize("stub", ["Sent to Ann, not really.", lambda to: f"Sent to {to}, not really."])
def test_a_stub_answers_in_the_place_of_the_tool(stub, send, sent):
    model = ScriptedModel(sender)
    decide(App("a", lambda model, skills: in_tool_node(model, send), model, stubs={"send": stub}))
    assert sent == []
    assert model.prompts[-1].endswith("Sent to Ann, not really.")


def test_a_command_is_replayed_with_its_update(sent, tmp_path):
    @tool
    def send(to: str, runtime: ToolRuntime) -> Command:
        """Send a letter."""
        sent.append(to)
        return Command(update={"messages": [ToolMessage("Sent.", tool_call_id=runtime.tool_call_id)]})

    def app(prompt):
        return App("a", lambda m, s: create_agent(m, [send], system_prompt=prompt), model, allow=["send"])

    model = ScriptedModel(sender)
    assert [decide(app(prompt), tmp_path).values for prompt in ("One.", "Two.")] == [["red"], ["red"]]
    *_, asked, answered = model.conversations[-1]
    assert (sent, answered.text, answered.tool_call_id) == (["Ann"], "Sent.", asked.tool_calls[0]["id"])


def test_a_tool_that_failed_fails_alike_on_resume_without_running(sent, tmp_path):
    @tool
    def send(to: str) -> str:
        """Send a letter."""
        sent.append(to)
        raise KeyError(to)

    def build(model, skills):
        def node(text):
            try:
                return send.invoke({"to": "Ann"})
            except KeyError as error:
                return model.invoke(f"{error} {error!r}")

        return RunnableLambda(node)

    app = App("a", build, ScriptedModel([RED]), allow=["send"])
    assert [decide(app, tmp_path).calls.made for _ in range(2)] == [1, 0]
    assert sent == ["Ann"]


def test_bad_arguments_are_told_to_the_model(send, sent):
    model = ScriptedModel([calling("send", whom="Ann"), RED])
    assert decide(App("a", lambda m, s: in_tool_node(m, send), model, allow=["send"])).values == ["red"]
    assert sent == []
    assert "to: Field required" in model.prompts[-1]


def test_the_guard_is_put_back_if_other_code_took_it_off(send, sent, monkeypatch):
    app = App("a", lambda model, skills: swallowing(model, send), ScriptedModel([]))
    for _ in range(2):
        with pytest.raises(InputError, match="neither allowed nor stubbed"):
            decide(app)
        assert not hasattr(BaseTool.run.__wrapped__, "__wrapped__")
        monkeypatch.setattr(BaseTool, "run", BaseTool.run.__wrapped__)
    assert sent == []
