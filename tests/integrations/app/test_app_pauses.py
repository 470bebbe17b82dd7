import json
from dataclasses import dataclass

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, wrap_model_call
from langchain.tools import ToolRuntime
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.runnables import RunnableConfig, RunnableLambda
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.runtime import get_runtime
from langgraph.types import Command, interrupt

from secondguess import App, InputError
from secondguess.testing import ScriptedModel
from tests.support.apps import SKILL, calling, decide


def reviewed(model, review=lambda: "blue", **options):
    """The model drafts, and a second node has the last word."""
    graph = StateGraph(MessagesState)
    graph.add_node("draft", lambda state: {"messages": [model.invoke(state["messages"])]})
    graph.add_node("review", lambda state: {"messages": [("ai", review())]})
    return graph.add_edge(START, "draft").add_edge("draft", "review").compile(**options)


def nested(inner, **options):
    return StateGraph(MessagesState).add_node("inner", inner).add_edge(START, "inner").compile(**options)


def ask():
    return interrupt("Which room?")


PAUSING = {
    "dynamic": lambda m, **options: reviewed(m, ask, **options),
    "before": lambda m, **options: reviewed(m, interrupt_before=["review"], **options),
    "after": lambda m, **options: reviewed(m, interrupt_after=["draft"], **options),
    "nested dynamic": lambda m, **options: nested(reviewed(m, ask), **options),
    "nested static": lambda m, **options: nested(reviewed(m, interrupt_before=["review"]), **options),
}


@pytest.mark.parametrize("saved", [False, True])
@pytest.mark.parametrize("kind", PAUSING)
def test_a_paused_app_stops_the_run_or_is_resumed(kind, saved, tmp_path):
    def app(**options):
        def build(model, skills):
            return PAUSING[kind](model, checkpointer=InMemorySaver() if saved else None)

        return App("a", build, model, output=lambda state: state["messages"][-1], **options)

    model = ScriptedModel(["red"])
    with pytest.raises(InputError, match=r"paused.*--resume"):
        decide(app(), tmp_path)
    result = decide(app(resume="blue"), tmp_path)
    assert (result.values, result.calls.made) == (["blue"], 0)


@pytest.mark.parametrize("kind", ["dynamic", "before"])
def test_a_chain_cannot_hide_a_pause(kind):
    def build(model, skills):
        return (lambda text: {"messages": [text]}) | PAUSING[kind](model) | (lambda s: s["messages"][-1])

    with pytest.raises(InputError, match=r"paused.*Return the graph itself"):
        decide(App("a", build, ScriptedModel(["red"]), resume="blue"))


def test_an_app_that_resumes_itself_has_finished():
    def build(model, skills):
        graph = reviewed(model, ask, checkpointer=InMemorySaver())

        def run(text):
            graph.invoke({"messages": [text]})
            return graph.invoke(Command(resume="blue"))

        return RunnableLambda(run)

    assert decide(App("a", build, ScriptedModel(["red"]))).values == ["blue"]


def test_an_app_that_never_stops_pausing_is_invalid():
    def insist():
        while not ask():
            pass

    decision = decide(
        App("a", lambda m, s: reviewed(m, insist), ScriptedModel(["red"]), resume=False)
    ).decisions[0]
    assert decision.invalid == "the app was still paused after 25 replies"


@pytest.mark.parametrize("more", [[], [wrap_model_call(lambda request, go: go(request))]])
@pytest.mark.parametrize(("choice", "value"), [("approve", "red"), ("reject", "blue")])
def test_a_function_answers_the_human_in_the_loop_middleware(choice, value, more):
    sent = []

    @tool
    def send(to: str) -> str:
        """Send a letter."""
        sent.append(to)
        return "Posted."

    def build(model, skills):
        return create_agent(model, [send], middleware=[HumanInTheLoopMiddleware({"send": True}), *more])

    def resume(request):
        return {"decisions": [{"type": choice} for _ in request["action_requests"]]}

    model = ScriptedModel([calling("send", to="x"), value])
    with pytest.raises(InputError, match="paused"):
        decide(App("a", build, ScriptedModel([calling("send", to="x")]), allow=["send"]))
    decision = decide(App("a", build, model, allow=["send"], resume=resume)).decisions[0]
    assert (decision.value, sent) == (value, ["x"] if choice == "approve" else [])
    assert decision.notes["tool_calls"] == [{"name": "send", "args": {"to": "x"}}]


@dataclass
class Site:
    room: str


@tool
def look(runtime: ToolRuntime[Site], config: RunnableConfig) -> str:
    """Find the room."""
    room = runtime.context.room if runtime.context else config["configurable"].get("room") or ask()
    return f"Found {room}"


@pytest.mark.parametrize(
    "given",
    [
        lambda room: {"context": {"room": room}},
        lambda room: {"context": Site(room)},
        lambda room: {"config": {"configurable": {"room": room}}},
        lambda room: {"resume": room},
    ],
)
def test_what_the_user_passes_reaches_a_tool_and_no_other_result_is_replayed(given, tmp_path):
    model = ScriptedModel(lambda prompt: prompt.split()[-1] if "Found" in prompt else calling("look"))

    def run(room):
        app = App(
            "a",
            lambda m, s: create_agent(m, [look], context_schema=Site),
            model,
            allow=["look"],
            **given(room),
        )
        return decide(app, tmp_path)

    results = [run(room) for room in ("red", "blue", "red")]
    assert [(r.values, r.calls.made) for r in results] == [(["red"], 2), (["blue"], 1), (["red"], 0)]


def test_the_callbacks_of_the_app_and_of_the_config_both_hear():
    heard = []

    class Ear(BaseCallbackHandler):
        def on_llm_end(self, response, **about):
            heard.append(self)

    own, passed = Ear(), Ear()
    options = {"config": {"callbacks": [passed]}}
    decide(
        App("a", lambda m, s: create_agent(m).with_config(callbacks=[own]), ScriptedModel(["red"]), **options)
    )
    assert set(heard) == {own, passed}


def build_asking(model, skills):
    return reviewed(model, lambda: f"{get_runtime().context['start']}{ask()}")


@pytest.mark.parametrize(
    ("flags", "status", "told"),
    [
        (["--resume", "ed"], 0, ""),
        (["--resume", '"ed"'], 0, ""),
        ([], 2, "paused"),
        (["--resume", "{'type': 'approve'}"], 2, "--resume is not valid JSON"),
    ],
)
def test_the_command_passes_the_reply_and_the_context(flags, status, told, cli, tmp_path):
    (tmp_path / "tasks.csv").write_text("question,answer\nWhere?,red\n")
    given = ["--agent", f"{__name__}:build_asking", "--context", '{"start": "r"}', "--tasks", "tasks.csv"]
    small = ["--conditions", "correct", "--no-control", "--json"]
    code, out, err = cli(
        "audit", App.folder([SKILL]) / "rooms", *given, *small, *flags, model=ScriptedModel(lambda prompt: [])
    )
    assert (code, told in err) == (status, True)
    assert status or json.loads(out)["conditions"]["correct"]["accuracy"]["value"] == 1
