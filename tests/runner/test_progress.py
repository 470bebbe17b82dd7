"""The progress line, at given moments of a batch."""

import pytest

from secondguess.core.results import Usage
from secondguess.models.local import activity
from secondguess.runner.progress import Progress
from secondguess.runtime.budget import Ledger


@pytest.fixture(autouse=True)
def idle(monkeypatch):
    monkeypatch.setattr(activity, "in_flight", {})
    monkeypatch.setattr(activity, "loading", set())


def begun(most_calls):
    ledger = Ledger()
    progress = Progress(ledger, shown=False)
    progress.most_calls = most_calls
    progress.begin(10, "tasks", episodes=5)
    return progress, ledger


def test_it_moves_before_any_call_has_ended():
    progress, ledger = begun(most_calls=200)
    progress._batch.started = 10
    activity.in_flight[0] = 50, 20.0
    assert progress.line(5) == "20%, 0 of 10 tasks, 0 calls made, 0 reused"
    assert progress.line(30) == "20%, about 2:00 left, 0 of 10 tasks, 0 calls made, 0 reused"
    ledger.spent = Usage(calls=30)
    assert progress.line(60).startswith("50%, about 1:00 left")


def test_a_finished_item_corrects_the_estimate_and_reused_calls_do_not_speed_it_up():
    progress, ledger = begun(most_calls=2000)
    with progress.item():
        progress.played(10)
    ledger.spent, ledger.reused = Usage(calls=5), 5
    assert progress.line(10) == "10%, about 3:00 left, 1 of 10 tasks, 5 calls made, 5 reused"


def test_without_a_plan_the_time_is_a_lower_bound():
    progress, ledger = begun(most_calls=None)
    ledger.spent = Usage(calls=4)
    activity.in_flight[0] = 1, 0.0
    assert "at least" in progress.line(20)


def test_it_says_when_a_model_is_loading():
    activity.loading.add("some/model")
    assert begun(200)[0].line(0) == "loading some/model"
