"""Whatever is read gives a value or our own error. tests/core and test_task_file.py cover more of the files."""

import json
import sys
import warnings
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from secondguess import InputError, Model, Skill, load_tasks
from secondguess.agents.catalogue import TeamOptions, make_players
from secondguess.core import registry, spec
from secondguess.core.actions import Choice, FreeText, Number, Structured, Text
from secondguess.core.errors import Unreadable
from secondguess.environments.catalogue import make_environment
from secondguess.graphs.organisations import ROLES
from secondguess.models.answers import read

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)


def texts(*pieces):
    return st.lists(st.sampled_from(pieces) | st.text(max_size=2), max_size=14).map("".join)


class Offer(BaseModel):
    price: float
    items: list[str] = []


class Formula(Text):
    latex = True


ACTIONS = [Choice(("red", "1/2")), Choice(("A", "B")), Number(0, 9), Number(whole=False), Text(), Formula()]
ACTIONS += [FreeText(), Structured(Offer)]
ODD = [
    "1e999",
    "-1e-999",
    "1/0",
    "NaN",
    "-Infinity",
    "9" * 5000,
    "٣",
    "²",
    "null",
    "true",
    "-1",
    "0",
    "2",
    "",
]
REPLIES = texts(*'{}[]",:\\', '{"answer": ', '{"price": ', '"red"', "\\ud800", "\\frac", "</think>", *ODD)
ANSWERS = st.builds(
    '{{"answer": {0}{1}{0}}}'.format, st.sampled_from(['"', ""]), st.sampled_from(ODD) | REPLIES
)


@seeded
@given(REPLIES | ANSWERS)
def test_any_reply_is_unreadable_or_a_value_that_reads_as_itself(reply):
    for action in ACTIONS:
        try:
            value = read(reply, action)
        except Unreadable:
            continue
        plain = value.model_dump() if isinstance(value, Offer) else value
        assert action.read(json.loads(json.dumps(plain, ensure_ascii=False).encode())) == value


@pytest.mark.parametrize("action", [Text(), Number(), Structured(Offer)])
def test_an_answer_nested_to_the_edge_of_the_stack_is_unreadable(action):
    for depth in range(sys.getrecursionlimit() - 150, sys.getrecursionlimit()):
        with pytest.raises(Unreadable):
            read(f'{{"answer": {"[" * depth}{"]" * depth}}}', action)


ENCODINGS = st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252"])
MATTER = texts(
    *"\n\r\t:-[{&*|>\"'#?", "---\n", "name: ", "description: ", "!!int ", "!!set ", "!!binary ", "<<: "
)
ROWS = texts(*'\n\r,;\t|"[]{}:', "question", "answer", "choices", "id", '{"question": ', "A) ", "1,5", "\x85")


@seeded
@given(st.sampled_from(["", "---\n", "---\nname: "]), MATTER, st.sampled_from(["", "\n---\nBody"]), ENCODINGS)
def test_any_file_is_a_skill_with_some_text_or_refused(tmp_path_factory, start, matter, end, encoding):
    file = tmp_path_factory.getbasetemp() / "any.md"
    file.write_bytes((start + matter + end).encode(encoding, "replace"))
    with suppress(InputError), warnings.catch_warnings(action="ignore"):
        skill = Skill.load(file)
        assert skill.name and (skill.description or skill.body)


@seeded
@given(st.sampled_from(["", "question\n", "question;choices;answer\n"]), ROWS, ENCODINGS)
def test_any_file_is_a_list_of_questions_or_refused(tmp_path_factory, header, rows, encoding):
    for name in ("any.csv", "any.jsonl"):
        file = tmp_path_factory.getbasetemp() / name
        file.write_bytes((header + rows).encode(encoding, "replace"))
        with suppress(InputError):
            tasks = load_tasks(file)
            assert tasks and all(task.question for task in tasks)


@seeded
@given(texts(*":=,() ", "k=", "a:b", "(x:k=1,j=2)"))
def test_any_options_are_refused_or_the_same_when_written_out_again(text):
    try:
        _, options = spec.parse(text)
    except InputError:
        return
    rewritten = ",".join(f"{key}=({value})" for key, value in options.items() if not {*key} & {*"():"})
    assert spec.parse(f"name:{rewritten}")[1].items() <= options.items()


@pytest.mark.parametrize("name", [*registry.names("environments"), *registry.names("players"), *ROLES])
def test_any_value_of_any_option_builds_or_is_refused(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    target = (
        TeamOptions
        if name in ROLES
        else registry.find("environments" if name in registry.names("environments") else "players", name)
    )
    for key in spec.options_of(target).keys() - {"proposer"} | {"name", "model", "skill"}:
        for value in [*ODD, "inf", "0.5", "(1,2)", "()", "cot", "\0", "\udc80"]:
            text = f"{name}:{key}={value}"
            with suppress(InputError):
                if name in registry.names("environments"):
                    assert make_environment(text).name
                else:
                    assert make_players([text], lambda model: Model(model or "openai:unused"))[0].name
