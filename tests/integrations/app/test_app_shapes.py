import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call
from langchain_core.messages import BaseMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Send
from pydantic import BaseModel

from secondguess import App, InputError, Run, Task, Unfinished, audit
from secondguess.evaluators.commands.audit import AuditEvaluator
from secondguess.testing import ScriptedModel
from tests.support.apps import SKILL, TASKS, calling, decide

RED = '{"answer": "red"}'


def of_messages(model):
    def ask(messages: list[BaseMessage]):
        return model.invoke([*messages])

    return RunnableLambda(ask)


def blocking_in_async(model):
    async def ask(text):
        return model.invoke(text)

    return RunnableLambda(ask)


SHAPES = {
    "bare": lambda m: m,
    "template": lambda m: ChatPromptTemplate([("user", "{q}")]) | m | StrOutputParser(),
    "placeholder": lambda m: ChatPromptTemplate([("placeholder", "{messages}")]) | m,
    "messages": of_messages,
    "streaming": lambda m: RunnableLambda(lambda text: "".join(piece.text for piece in m.stream(text))),
    "blocking": blocking_in_async,
    "sync middleware": lambda m: create_agent(m, middleware=[wrap_model_call(lambda ask, go: go(ask))]),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_common_shapes_need_no_adapter_and_free_text_gets_no_format_line(shape):
    model = ScriptedModel(["A poem."])
    result = decide(App("a", lambda m, s: SHAPES[shape](m), model), task=Task(id="t", question="Write."))
    assert (result.values, model.prompts) == (["A poem."], ["Write."])


def test_each_episode_has_a_fresh_thread():
    saver, model = InMemorySaver(), ScriptedModel([RED, RED])
    app = App("a", lambda m, s: create_agent(m, checkpointer=saver), model)
    decide(app), decide(app)
    assert [len(messages) for messages in model.conversations] == [1, 1]


def test_parallel_branches_are_independent_draws_and_replay(tmp_path):
    def build(model, skills):
        graph = StateGraph(MessagesState)
        graph.add_node("draw", lambda state: {"messages": [model.invoke("Draw.")]})
        graph.add_node("sum", lambda state: {"messages": [model.invoke(state["messages"])]})
        graph.add_conditional_edges(START, lambda state: [Send("draw", state)] * 12)
        return graph.add_edge("draw", "sum")

    app = App("a", build, ScriptedModel([*map(str, range(12)), RED]))
    results = [decide(app, tmp_path) for _ in range(2)]
    assert [(result.calls.made, result.values) for result in results] == [(13, ["red"]), (0, ["red"])]


def test_structured_output_is_the_answer_and_is_shown_in_attribution():
    class Room(BaseModel):
        answer: str

    model = ScriptedModel(lambda prompt: [] if "Which skills" in prompt else calling("Room", answer="red"))
    app = App("a", lambda m, s: m.with_structured_output(Room), model, skills=[SKILL])
    report = audit(app, TASKS[:1], conditions=["none", "correct"], repeats=1, control=False)
    assert [trial.answer for trial in report.trials] == ["red", "red"]
    assert model.conversations[-1][1].text == RED


def test_adapters_make_the_input_and_pick_the_answer():
    def build(model, skills):
        return RunnableLambda(lambda given: {"label": model.invoke(given["ticket"]).text})

    adapters = {"input": lambda text: {"ticket": text}, "output": lambda got: {"answer": got["label"]}}
    assert decide(App("a", build, ScriptedModel(["blue"]), **adapters)).values == ["blue"]


def test_a_fallback_cannot_swallow_the_budget():
    def build(model, skills):
        return model.with_fallbacks([RunnableLambda(lambda text: RED)])

    app = App("a", build, ScriptedModel(lambda prompt: RED), skills=[SKILL])
    with pytest.raises(Unfinished):
        audit(app, TASKS, run=Run(max_calls=1))
    assert len(app.model.source.prompts) == 1


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda m, s: create_agent(ScriptedModel([RED])), "never called the chat model that it was given"),
        (lambda m, s: m | (lambda reply: 1 / 0), "a raised ZeroDivisionError: division by zero"),
        (lambda m, s: None, "must return a LangGraph app or a LangChain runnable, not NoneType"),
        (lambda m: m, r"function of \(chat_model, skills\)"),
        (lambda m, s: m | (lambda reply: {"label": object()}), "Give `output`"),
    ],
)
def test_a_faulty_app_gets_a_message_that_names_the_cause(build, cause):
    with pytest.raises(InputError, match=cause):
        decide(App("a", build, ScriptedModel([RED])))


def test_a_function_that_cannot_be_imported_is_named():
    job = AuditEvaluator(
        skill="examples/stockroom", tasks="examples/stockroom.csv", agent="no_such_module:build"
    )
    with pytest.raises(InputError, match="no_such_module"):
        job.plan(lambda name: ScriptedModel([]), 0)
