"""A refusal is an outcome, an outage is not, and a run can always end."""

import itertools
import subprocess
import sys
import time

import pytest
from langchain_core.messages import AIMessage
from langchain_core.output_parsers import StrOutputParser

from secondguess import Agent, App, Run, Unfinished, play, tournament
from secondguess.core.errors import CallFailed
from secondguess.environments import GuessTheAverage
from secondguess.runtime import outages
from secondguess.store.sqlite import Store
from secondguess.testing import ScriptedModel
from tests.support.apps import decide
from tests.support.quiz import quiz
from tests.support.server import Server, answer, error, reply

RED = '{"answer": "red"}'


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(outages, "_FIRST_PAUSE", 0)


def asks(prompt, *numbers):
    return any(f"Question {number}?" in prompt for number in numbers)


@pytest.mark.parametrize("refusal", [reply("", finish="content_filter"), error(400, code="content_filter")])
def test_a_refusal_is_stored_counted_and_not_repaired(tmp_path, refusal):
    with Server(lambda request: refusal if asks(request.prompt, 1) else answer("red")) as server:
        first, again = (quiz(server.model(), 3, run=Run(tmp_path)) for _ in range(2))
    assert len(server.requests) == 3
    for result in (first, again):
        assert [decision.refused for decision in result.decisions] == [False, True, False]
        assert (result.values, result.calls.refused) == (["red", None, "red"], 1)
        assert "refused 1 of the calls" in result.warnings[0]


def test_an_empty_reply_is_retried_and_paid_for():
    with Server(reply(""), answer("red")) as server:
        result = quiz(server.model())
    assert server.requests[0].body == server.requests[1].body
    assert (result.values, result.calls.made, result.spent.input_tokens) == (["red"], 1, 20)


def test_an_empty_reply_without_usage_leaves_a_limit_on_cost_in_force():
    with Server(reply("", usage=None), answer("red")) as server:
        result = quiz(server.model(price=(1e6, 0)), 2, run=Run(max_cost=100))
    assert (result.values, result.spent.cost) == (["red", "red"], 20)


class Hosted(ScriptedModel):
    def _get_ls_params(self, stop=None, **kwargs):
        return {"ls_provider": "hosted", "ls_model_name": self.model, "ls_model_type": "chat"}


def test_a_scripts_empty_reply_stands():
    assert quiz(ScriptedModel(["", ""])).values == [None]


@pytest.mark.parametrize(("tasks", "empty"), [(1, [0]), (5, [4]), (30, range(5, 25))])
def test_a_reply_that_stays_empty_while_others_are_answered_is_invalid_for_good(tmp_path, tasks, empty):
    model = Hosted(lambda prompt: "" if asks(prompt, *empty) else RED)
    expected = [None if number in empty else "red" for number in range(tasks)]
    assert quiz(model, tasks, run=Run(tmp_path)).values == expected
    sent = len(model.prompts)
    assert (quiz(model, tasks, run=Run(tmp_path)).values, len(model.prompts)) == (expected, sent)


@pytest.mark.parametrize("concurrency", [1, 8])
@pytest.mark.parametrize(("start", "length"), [(0, 999), (19, 999), (5, 2), (5, 7), (5, 11), (5, 30)])
def test_no_outage_of_empty_replies_becomes_an_outcome(tmp_path, start, length, concurrency):
    count = itertools.count()
    model = Hosted(lambda prompt: "" if start <= next(count) < start + length else RED)
    try:
        during = quiz(model, 20, run=Run(tmp_path, concurrency=concurrency))
    except Unfinished as stop:
        assert "empty" in str(stop)
        during = stop.result
    assert set(during.values) <= {"red"} and len(model.prompts) < 60
    assert quiz(Hosted(lambda prompt: RED), 20, run=Run(tmp_path)).values == ["red"] * 20


def test_empty_replies_that_an_earlier_version_stored_are_asked_again_and_kept(tmp_path, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr(outages, "is_empty", lambda call: False)
        old = quiz(Hosted(lambda prompt: "" if asks(prompt, 1) else RED), 3, run=Run(tmp_path))
    model = Hosted(lambda prompt: RED)
    assert quiz(model, 3, run=Run(tmp_path, max_calls=0)).values == old.values == ["red", None, "red"]
    for run in (Run(tmp_path), Run(tmp_path), Run(tmp_path, max_calls=0)):
        assert (quiz(model, 3, run=run).values, len(model.prompts)) == (["red"] * 3, 1)
    with Store(tmp_path, write=False) as store:
        assert store.call(old.decisions[1].call).text == ""


@pytest.mark.parametrize("limits", [{}, {"max_calls": 0}, {"max_calls": 3}])
def test_resuming_never_shrinks_a_result(tmp_path, limits):
    def script(prompt):
        if asks(prompt, *range(1, 40, 4)):
            raise CallFailed("Down.")
        return RED

    for run in (Run(tmp_path, concurrency=1), Run(tmp_path, concurrency=1, **limits)):
        with pytest.raises(Unfinished) as caught:
            quiz(ScriptedModel(script), 40, run=run)
        assert len(caught.value.result.episodes) == 30


def test_a_stretch_of_rejected_prompts_does_not_hold_up_the_tasks_after_it():
    server = Server(lambda request: error(400) if asks(request.prompt, *range(1, 11)) else answer("red"))
    with server:
        result = quiz(server.model(concurrency=1), 20)
    assert len(result.episodes) == 10
    assert "Left out, and not scored: 10 of 20 tasks (t1, t2," in result.warnings[0]


@pytest.mark.parametrize("answered", [0, 3])
def test_an_error_that_every_prompt_gets_leaves_no_task_out(answered):
    with Server(*[answer("red")] * answered, error(400)) as server, pytest.raises(Unfinished) as caught:
        quiz(server.model(concurrency=1), 20)
    assert "8 failed calls in a row" in str(caught.value) and not caught.value.result.warnings


def test_a_rejection_that_does_not_come_again_costs_no_task():
    with Server(answer("red"), error(400), answer("red")) as server:
        assert quiz(server.model(concurrency=1), 2).values == ["red"] * 2


def test_the_time_out_of_a_run_replaces_the_models():
    with Server(lambda request: time.sleep(0.5) or answer("red")) as server:
        with pytest.raises(Unfinished, match=r"time-out of 0\.05 s"):
            quiz(server.model(retries=0), run=Run(timeout=0.05))
        assert quiz(server.model(retries=0, timeout=0.05), run=Run(timeout=30)).values == ["red"]


FEW_FILES = """
import resource, sys
from secondguess import InputError, Model, Run
from tests.support.quiz import quiz

resource.setrlimit(resource.RLIMIT_NOFILE, (40, 40))
model = Model("openai:tiny", base_url=sys.argv[1], settings={"api_key": "test-key"})
try:
    quiz(model, 80, run=Run(sys.argv[2], concurrency=80))
except InputError as error:
    print(error)
"""


def test_more_calls_at_once_than_files_may_be_open_gets_a_clear_message(tmp_path):
    with Server(lambda request: time.sleep(0.5) or answer("red")) as server:
        done = subprocess.run(
            [sys.executable, "-c", FEW_FILES, server.url, tmp_path],
            capture_output=True,
            text=True,
            timeout=120,
        )
    assert "Lower --concurrency, or raise the limit with `ulimit -n`" in done.stdout, done.stderr


def refusing():
    return ScriptedModel(lambda prompt: AIMessage("red", response_metadata={"finish_reason": "refusal"}))


def test_a_refused_move_in_a_game_is_invalid_and_counted_by_player():
    players = [Agent("shy", refusing()), Agent("bold", ScriptedModel(lambda prompt: 20, model="bold"))]
    result = play(GuessTheAverage(rounds=3, seats=2), players)
    assert (result.invalid, result.refused, result.calls.made) == ({"shy": 3, "bold": 0}, {"shy": 3}, 6)
    result = tournament(GuessTheAverage(rounds=3, seats=2), players, games=1)
    assert (result.players["shy"].invalid, result.refused) == (6, {"shy": 6})


def test_an_app_does_not_pass_a_refusals_words_off_as_its_answer():
    app = App("a", lambda model, skills: model | StrOutputParser(), refusing())
    (decision,) = decide(app).decisions
    assert (decision.refused, decision.value) == (True, None)
