import json

import pytest

from secondguess import InputError, Run, Unfinished
from secondguess.store.sqlite import Store
from secondguess.testing import ScriptedModel
from tests.support.quiz import quiz


def red():
    return ScriptedModel(lambda prompt: '{"answer": "red"}')


@pytest.mark.parametrize("limit", [0, 2, 7, 12])
def test_a_run_stopped_at_its_limit_is_balanced_and_resumes(tmp_path, limit):
    chat = red()
    with pytest.raises(Unfinished, match=f"limit of {limit} calls") as caught:
        quiz(chat, 5, replays=["One.", "Two."], run=Run(tmp_path, max_calls=limit))
    conditions = [episode.labels["condition"] for episode in caught.value.result.episodes]
    assert conditions == ["none", "One.", "Two."] * (limit // 3)
    assert len(chat.prompts) == limit
    result = quiz(chat, 5, replays=["One.", "Two."], run=Run(tmp_path))
    assert (result.calls.made, result.calls.reused, len(chat.prompts)) == (15 - limit, limit, 15)


def test_reused_calls_are_free_of_the_limit(tmp_path):
    quiz(red(), 3, run=Run(tmp_path, max_calls=3))
    assert quiz(red(), 3, run=Run(tmp_path, max_calls=0)).values == ["red"] * 3


def test_a_run_describes_its_latest_command_that_was_not_refused(tmp_path):
    def refuse(prompt):
        raise InputError("No.")

    quiz(red(), 3, run=Run(tmp_path))
    quiz(red(), 2, run=Run(tmp_path))
    with pytest.raises(InputError):
        quiz(ScriptedModel(refuse), 4, run=Run(tmp_path))
    with Store(tmp_path, write=False) as store:
        assert len(json.loads(store.result())["episodes"]) == len(list(store.episodes())) == 2


def test_a_mistake_is_not_hidden_by_a_call_that_failed_beside_it():
    def script(prompt):
        if "One." in prompt:
            raise RuntimeError("A fault.")
        if "Two." in prompt:
            raise InputError("A mistake.")
        return '{"answer": "red"}'

    with pytest.raises(InputError, match="A mistake"):
        quiz(ScriptedModel(script), replays=["One.", "Two."])


@pytest.mark.parametrize("limits", [{"max_calls": -1}, {"max_cost": float("nan")}, {"concurrency": 0}])
def test_a_senseless_limit_is_refused(limits):
    with pytest.raises(InputError, match="at least"):
        Run(**limits)
