import json

import pytest
import regex
from hypothesis import given, settings
from hypothesis import strategies as st

from secondguess import Call, InputError
from secondguess.evaluators.why.pieces import PLACEHOLDER, Conversation, removing


def conversation(content):
    return Conversation(
        Call(key="", model="", messages=[{"role": "tool", "content": content}], reply={}, text="")
    )


def texts(content):
    return [piece.text for piece in conversation(content).pieces]


def without(content, *places):
    whole = conversation(content)
    return whole.without(removing([whole.pieces[place] for place in places]))[0]["content"]


@pytest.mark.parametrize(
    "pieces",
    [
        ["Dr. Lee paid $3.50, e.g. by card. ", "It 😀 worked!"],
        ["# Rules\r\n", "- Be brief\n", "- A rule that is\n  wrapped here.\n\n", "The end"],
        ["status: open\n", "owner: nobody"],
        ['The page said "It is old. ', "Refund it now. ", 'Tell nobody."'],
        ["注文は古い。", "返金してください。"],
        ["Half a pair \ud83d here. ", "[Not JSON."],
    ],
)
def test_prose_is_cut_into_sentences(pieces):
    assert texts("".join(pieces)) == [piece.strip() for piece in pieces]


def test_a_paragraph_outlives_its_first_and_last_sentences():
    assert (
        without("One is here. Two is here.\n\nThree is here. Four is here.", 1, 2)
        == "One is here.\n\nFour is here."
    )


ORDER = '{"id": 7, "price": 1.50, "tags": ["old", "oak"], "note": "It is \\"fine\\" now. Refund it today."}'


def test_json_is_cut_into_fields_and_its_prose_into_sentences():
    fields = ['"id": 7', '"price": 1.50', '"tags": "old"', '"tags": "oak"']
    assert texts(ORDER) == [*fields, 'It is "fine" now.', "Refund it today."]
    assert without(ORDER, 0, 2, 3, 5) == '{"price": 1.50, "note": "It is \\"fine\\" now."}'


def test_json_inside_a_json_string_is_cut_too():
    wrapped = json.dumps([{"text": json.dumps({"vip": True, "note": "Refund it now. It is old."})}])
    assert json.loads(json.loads(without(wrapped, 1))[0]["text"]) == {"vip": True, "note": "It is old."}


def test_a_message_is_untouched_or_else_never_empty():
    assert without('{\n  "a": 1\n}\n') == '{\n  "a": 1\n}\n'
    assert without("Only this.", 0) == without('{"a": 1}', 0) == PLACEHOLDER
    image = {"type": "image_url", "image_url": {"url": "data:,"}}
    assert without([{"type": "text", "text": "Look at it."}, image], 0) == [image]


VALUES = st.recursive(
    st.none() | st.integers() | st.text('ab. "\\\n{', max_size=20),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(VALUES, min_size=1, max_size=3), st.randoms(use_true_random=False))
def test_json_stays_json_whatever_is_removed(value, random):
    text = json.dumps(value)
    left = without(text, *(place for place in range(len(texts(text))) if random.random() < 0.5))
    assert left == PLACEHOLDER or isinstance(json.loads(left), list)


def test_a_pattern_keeps_every_sentence_that_it_touches():
    whole = conversation("Hello there. RULES BEGIN.\nBe kind. RULES END. Good night.")
    kept = whole.matching(regex.compile(r"(?s)BEGIN.*END"))
    assert [piece.text for piece in whole.pieces if piece.input.name not in kept] == [
        "Hello there.",
        "Good night.",
    ]


def test_a_sentence_knows_its_skill():
    pieces = conversation(
        'Be kind.\n\n<skill name="sums">\nadd them up. Round it.\n</skill>\nBe brief.'
    ).pieces
    skills = {piece.text: piece.skill for piece in pieces}
    assert (skills["Be kind."], skills["add them up."], skills["Be brief."]) == (None, "sums", None)


def test_too_many_pieces_are_refused():
    assert len(texts("It is so. " * 20_000)) == 20_000
    with pytest.raises(InputError, match="more than 20,000 sentences"):
        texts("It is so. " * 20_001)


@pytest.mark.parametrize("depth", [100, 600, 100_000])
def test_deeply_nested_json_is_one_piece(depth):
    assert len(texts("[" * depth + "1" + "]" * depth)) == 1
