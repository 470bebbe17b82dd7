"""Who wrote a sentence, where agents repeat each other."""

import pytest

from secondguess import Call
from secondguess.core.records import SpanId
from secondguess.evaluators.why.origins import History
from secondguess.traces.reading import Trace, TracedCall

CLAIM = "The door was repainted last week."


def sources(*steps, sentence=CLAIM):
    """Each step is an author, its messages by role, and its reply. The last is explained."""
    calls = [
        TracedCall(
            call=Call(
                key="",
                model="",
                author=author,
                messages=[{"role": role, "content": text} for role, text in read.items()],
                reply={"role": "assistant", "content": reply},
                text=reply,
                span=SpanId(trace_id="1", span_id=str(place)),
            ),
            name="chat",
            start=place,
        )
        for place, (author, read, reply) in enumerate(steps)
    ]
    history = History(calls[-1], Trace(calls=calls, tools=[]))
    return [history.origin(each).source for each in history.conversation.pieces if sentence in each.text]


def test_twin_sentences_go_each_to_its_own_writer():
    one, two = f"I walked past the house on Monday. {CLAIM}", f"{CLAIM} The painter told me so himself."
    steps = [("ann", {"user": "Look."}, one), ("bob", {"user": "Ask."}, two)]
    assert sources(*steps, ("chief", {"user": f"{one}\n\n{two}"}, "")) == [
        "the message from ann",
        "the message from bob",
    ]


@pytest.mark.parametrize("label", ['<message from="{}">\n{}\n</message>', "{}: {}"])
def test_equal_replies_are_told_apart_by_the_name_before_them(label):
    heard = "\n".join(label.format(name, CLAIM) for name in ("debater-1", "debater-2"))
    steps = [("debater-1", {"user": "Look."}, CLAIM), ("debater-2", {"user": CLAIM}, CLAIM)]
    assert sources(*steps, ("judge", {"user": heard}, "")) == [
        "the message from debater-1",
        "the message from debater-2",
    ]


def test_an_agent_that_passes_a_sentence_on_is_a_link_of_the_chain():
    passed = f"I agree with the plan. {CLAIM}"
    steps = [("planner", {"user": "Look."}, CLAIM), ("solver", {"user": CLAIM}, passed)]
    assert sources(*steps, ("reviewer", {"user": passed}, "")) == ["the message from solver"]


def test_a_short_sentence_is_traced_by_the_text_around_it():
    report = "I have read the whole order twice. Approved. Nothing else is of note."
    steps = [("researcher", {"user": "Look."}, report), ("clerk", {"user": f"Decide.\n{report}"}, "")]
    assert sources(*steps, sentence="Approved.") == ["the message from researcher"]


@pytest.mark.parametrize(
    ("role", "source"),
    [("system", "the system prompt"), ("user", "the user's message"), ("tool", "the result of a tool")],
)
def test_a_critic_that_quotes_a_sentence_did_not_write_it(role, source):
    critic = ("critic", {"user": f"Check this. {CLAIM}"}, f"It says: {CLAIM} I doubt it.")
    assert sources(critic, ("clerk", {role: f"Mind the step. {CLAIM}"}, "")) == [source]


def test_a_short_reply_is_not_taken_from_inside_another_agents():
    steps = [("clerk", {"user": "Go."}, "Done."), ("critic", {"user": "Check."}, "It is not done yet.")]
    assert sources(*steps, ("clerk", {"assistant": "Done."}, ""), sentence="Done.") == [
        "the message from clerk"
    ]


def test_an_observation_is_a_tools_result_though_it_comes_as_the_users_message():
    read = {"assistant": "Action: search", "user": f"Observation:\n{CLAIM}"}
    assert sources(("agent", read, "")) == ["the result of a tool"]
