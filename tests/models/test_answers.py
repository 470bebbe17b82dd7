import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from secondguess.core.actions import Choice, FreeText, Number, Structured, Text
from secondguess.core.errors import Unreadable
from secondguess.models.answers import read, request


class Offer(BaseModel):
    price: int


COLOUR, BID = Choice(("red", "blue")), Number(0, 100)


@pytest.mark.parametrize(
    "text",
    [
        '{"answer": 7}',
        'So:\n```json\n{\n  "Answer": "7"\n}\n```\nDone.',
        'First {"answer": 3}, but no: {"answer": 7}',
        '<think>{"answer": 3}</think>{"answer": 7}',
        '{"answer": 3}</think>{"answer": 7}',
        '{"why": "a } and a {", "answer": 7} {"other": 3}',
        '{"answer": oops} I mean {"answer": 7}',
        '{"answer": 7}, in the form {"answer": VALUE}',
    ],
)
def test_the_last_complete_answer_is_taken(text):
    assert read(text, BID) == 7


@pytest.mark.parametrize(
    "text",
    [
        "",
        " \n",
        "7",
        '{"answer": 12',
        '{"price": 12}',
        '<think>{"answer": 3}',
        '<think>{"answer": 3}</think>',
        '{"answer": 3} no, {"answer": 1',
        '{"answer": 3} no, {"answer": seven}',
        "{\"answer\": 3} no, {'answer': 7}",
        '{"answer": 3} no, {"why": "more", "answer": 7',
        '{"answer": 3, "ANSWER": 7}',
        '{"answer": NaN}',
        pytest.param('{"answer": ' + "[" * 5000, id="deep"),
        pytest.param('{"a' * 5000, id="broken"),
    ],
)
def test_no_draft_or_fragment_becomes_an_answer(text):
    with pytest.raises(Unreadable):
        read(text, BID)


@pytest.mark.parametrize("finish", ["length", "max_tokens", "content_filter"])
@pytest.mark.parametrize("action", [BID, FreeText()])
def test_a_reply_that_was_stopped_is_unreadable_however_it_looks(finish, action):
    with pytest.raises(Unreadable):
        read('{"answer": 7}', action, finish)


@pytest.mark.parametrize(
    ("action", "written", "value"),
    [
        *((COLOUR, text, "blue") for text in ["blue", " BLUE. ", "B", "b)", "(b)", "B) blue", "Option B"]),
        (Choice(("B", "A")), "a", "A"),
        (Choice(("True", "False")), False, "False"),
        (BID, "42", 42),
        (BID, 100.0, 100),
        (Number(whole=False), "1/4", 0.25),
        (Text(), 42, "42"),
        (Structured(Offer), {"price": 12}, Offer(price=12)),
    ],
)
def test_what_is_unambiguous_is_accepted(action, written, value):
    assert read(json.dumps({"answer": written}), action) == value


@pytest.mark.parametrize(
    ("action", "written"),
    [
        *((COLOUR, value) for value in ["green", "C", "A) blue", "red or blue", ["red"], None, 1]),
        *((BID, value) for value in [101, -1, 2.5, True, "about 7"]),
        (Text(), " "),
        (Structured(Offer), {"price": "cheap"}),
    ],
)
def test_an_illegal_value_is_never_clamped_or_guessed(action, written):
    with pytest.raises(Unreadable):
        read(json.dumps({"answer": written}), action)


def test_free_text_is_the_reply_outside_its_think_block():
    assert read("<think>Hm.</think>\nA poem.", FreeText()) == "A poem."
    assert request(FreeText()) == ""


def test_the_prompt_says_what_the_value_may_be():
    assert request(BID).endswith('{"answer": VALUE}, where VALUE is a whole number from 0 to 100')


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.text("ab \n{}:,7"), st.integers(0, 100), st.integers(1, 5))
def test_an_answer_is_read_after_any_reasoning_and_never_when_cut(reasoning, value, cut):
    text = f'{reasoning} {{"answer": {value}}}'
    assert read(text, BID) == value
    with pytest.raises(Unreadable):
        read(text[:-cut], BID)
