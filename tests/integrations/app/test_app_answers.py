from dataclasses import dataclass

import pytest
from langchain.agents import create_agent
from langchain.agents.structured_output import ProviderStrategy, ToolStrategy
from langchain_core.messages import AIMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from pydantic import BaseModel

from secondguess import App, Task, audit
from secondguess.core.actions import Choice, Number, Text
from secondguess.core.observation import ChatMessage
from secondguess.integrations.app import adapters
from secondguess.testing import ScriptedModel
from tests.support.apps import SKILL, calling, decide

RULING = Choice(("approve", "deny"))


@pytest.mark.parametrize(
    "said",
    [
        "deny",
        "Deny.",
        "**deny**",
        "**Deny.**",
        '"deny"',
        "`DENY`!",
        "<think>approve?</think>deny",
        "I could approve.\n\n**Answer:** deny",
        "**Final answer: Deny**",
        'So {"answer": "deny"}',
        '{"answer": "**deny**"}',
        '{"ruling": "deny"}',
        'Not {"answer": "approve"} but {"answer": "deny"}',
        '{"decision": "deny", "alternative": "approve", "error": null}',
        '```json\n{"ruling": "Deny", "reason": "approve"}\n```',
        '{"ticket": "Approve or deny?", "ruling": "deny", "grade": "A"}',
        '{"result": {"finalAnswer": "deny", "confidence": 0.9}}',
        '{"input": "Approve?", "output": "Well. {\\"answer\\": \\"deny\\"}"}',
    ],
)
def test_a_plain_or_structured_choice_is_an_answer(said):
    assert adapters.decide(said, RULING, "stop").value == "deny"


@pytest.mark.parametrize(
    ("said", "action"),
    [
        ("Do not deny.", RULING),
        ("approve or deny", RULING),
        ("deny?", RULING),
        ("~~deny~~", RULING),
        ("The answer is not deny.", RULING),
        ('{"first": "approve", "decision": "deny"}', RULING),
        ('{"decision": "escalate", "previous": "deny"}', RULING),
        ('{"answer": "maybe", "default": "deny"}', RULING),
        ('{"reason": "deny"}', RULING),
        ('Not {"answer": "deny"}; I approve.', RULING),
        ('{"error": "deny"}', RULING),
        ('{"error": "Lima"}', Text()),
        ('{"error": "time-out", "ruling": "deny"}', RULING),
        ('{"approve": true, "notChosen": "deny"}', RULING),
        ('{"approve": true, "other": "deny"}', RULING),
        ("{}", RULING),
        ('{"answer": "Lima"', Text()),
        ('{"city": "Lima", "country": "Peru"}', Text()),
        ("Lima\nor Quito", Text()),
        ("The capital of Peru has long been the city of Lima.", Text()),
    ],
)
def test_what_is_ambiguous_is_invalid_and_names_the_cure(said, action):
    decision = adapters.decide(said, action, "stop")
    assert (decision.value, decision.notes) == (None, {"unread": True})
    assert "`output=`" in decision.invalid


@pytest.mark.parametrize(
    ("said", "action", "value"),
    [
        ("Lima", Text(), "Lima"),
        ("1.50", Text(), "1.50"),
        ("__init__", Text(), "__init__"),
        ("9 + 9 = 18\nAnswer: 18", Text(), "18"),
        ('{"city": "Lima", "confidence": 1}', Text(), "Lima"),
        ("**7**.", Number(0, 9), 7),
        (".5", Number(whole=False), 0.5),
    ],
)
def test_a_short_answer_is_taken_as_it_stands(said, action, value):
    assert adapters.decide(said, action, None).value == value


class Ruling(BaseModel):
    room: str
    reason: str


@dataclass
class Plain:
    room: str
    reason: str


WHY = {"room": "red", "reason": "Not blue."}
STRUCTURED = {
    "tool": (lambda m: create_agent(m, response_format=ToolStrategy(Ruling)), calling("Ruling", **WHY)),
    "dataclass": (lambda m: create_agent(m, response_format=ToolStrategy(Plain)), calling("Plain", **WHY)),
    "provider": (
        lambda m: create_agent(m, response_format=ProviderStrategy(Ruling)),
        Ruling(**WHY).model_dump_json(),
    ),
    "model": (lambda m: m.with_structured_output(Ruling), calling("Ruling", **WHY)),
    "dict": (lambda m: m.with_structured_output(Ruling.model_json_schema()), calling("Ruling", **WHY)),
    "raw": (lambda m: m.with_structured_output(Ruling, include_raw=True), calling("Ruling", **WHY)),
}


@pytest.mark.parametrize("kind", STRUCTURED)
def test_a_structured_response_is_the_answer(kind):
    build, reply = STRUCTURED[kind]
    result = decide(App("a", lambda m, s: build(m), ScriptedModel([reply])))
    assert (result.values, result.calls.made) == (["red"], 1)


@pytest.mark.parametrize(
    ("build", "reply"),
    [
        (STRUCTURED["provider"][0], "red"),
        (STRUCTURED["model"][0], "red"),
        (STRUCTURED["raw"][0], "red"),
        (STRUCTURED["model"][0], calling("Ruling", room="red")),
        (lambda m: m.bind_tools([Ruling]), calling("Ruling", **WHY).model_copy(update={"content": "red"})),
        (lambda m: m, "Hmm."),
        (lambda m: m | StrOutputParser(), AIMessage("red", response_metadata={"finish_reason": "length"})),
    ],
)
def test_no_repair_answers_for_an_app_that_gave_no_answer(build, reply):
    result = decide(App("a", lambda m, s: build(m), ScriptedModel([reply, '{"answer": "red"}'])))
    assert (result.decisions[0].valid, result.calls.made) == (False, 1)


@pytest.mark.parametrize(("shipped", "helps"), [("Red.", True), ("blue", False), ("See the manual.", False)])
def test_only_what_the_app_returns_can_help(shipped, helps):
    def build(model, skills):
        agent = create_agent(model, system_prompt="".join(skill.body for skill in skills))
        return (lambda text: {"messages": [text]}) | agent | (lambda state: shipped if skills else "blue")

    model = ScriptedModel(lambda prompt: [] if "Which skills" in prompt else '{"answer": "red"}')
    tasks = [Task(id=f"t{n}", question=f"Item {n}?", choices=("red", "blue"), answer="red") for n in range(8)]
    report = audit(App("a", build, model, skills=[SKILL]), tasks, conditions=["correct"], repeats=1)
    assert (report.conditions["correct"].verdict == "helps") == helps


TALK = Task(
    id="t",
    question="Where?",
    conversation=[ChatMessage(role=role, content=role[0]) for role in ("system", "user", "assistant")],
)
ROLES = [("system", "s"), ("human", "u"), ("ai", "a"), ("human", "Where?")]


@pytest.mark.parametrize(
    ("build", "options", "sent"),
    [
        (create_agent, {}, ROLES),
        (lambda m: m | StrOutputParser(), {}, ROLES),
        (lambda m: ChatPromptTemplate([("placeholder", "{messages}")]) | m, {}, ROLES),
        (lambda m: ChatPromptTemplate([("user", "{q}")]) | m, {}, [("human", TALK.transcript)]),
        (lambda m: m, {"input": str}, [("human", TALK.transcript)]),
    ],
)
def test_a_conversation_keeps_its_roles_or_becomes_a_transcript(build, options, sent):
    model = ScriptedModel(["Here."])
    decide(App("a", lambda m, s: build(m), model, **options), task=TALK)
    assert [(message.type, message.text) for message in model.conversations[0]] == sent


@pytest.mark.parametrize(
    ("said", "invalid", "score"), [("Lima", 0, 1), ("Quito", 0, 0), ("La Paz", 0, 0), ("It is Lima.", 1, 0)]
)
def test_a_right_answer_among_other_words_is_not_called_wrong(said, invalid, score):
    model = ScriptedModel(lambda prompt: [] if "Which skills" in prompt else said)
    app, task = (
        App("a", lambda m, s: m, model, skills=[SKILL]),
        Task(id="t", question="Where?", answer="Lima"),
    )
    correct = audit(app, [task], conditions=["correct"], repeats=1).conditions["correct"]
    assert (correct.invalid, correct.accuracy.value) == (invalid, score)
