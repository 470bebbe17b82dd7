import json
import re
from pathlib import Path

import pytest

from secondguess import Agent, InputError, Run, Task, Unfinished, audit, score
from secondguess.core.sequential import ConfidenceSequences
from secondguess.evaluators import compare
from secondguess.evaluators.backtrace import stopping
from tests.evaluators.planted import SKILL, ignores, planted, tasks

EXAMPLES = Path(__file__).parents[2] / "examples"
AUDIT = ["audit", EXAMPLES / "stockroom", "--tasks", EXAMPLES / "stockroom.csv"]
ORDER = [task.id for task in stopping.shuffled(tasks(500), 0)]


def audited(model, given=None, **options):
    options = {"conditions": ["correct"], "stop_early": True, "control": False, **options}
    return audit(Agent("clerk", model, skills=[SKILL]), given or tasks(500), **options)


@pytest.fixture(scope="module")
def stopped(tmp_path_factory):
    return audited(planted(), run=Run(tmp_path_factory.mktemp("stopped")))


def test_a_strong_skill_is_settled_on_a_few_tasks_and_only_those_are_paid_for(stopped):
    assert stopped.conditions["correct"].verdict == "helps"
    assert set(stopped.questions) == set(ORDER[: stopped.tasks]) and stopped.tasks <= 20
    assert (stopped.skipped, stopped.calls.made) == (500 - stopped.tasks, 8 * stopped.tasks)
    assert f"settled after {stopped.tasks} of 500 tasks" in stopped.finding()
    assert "Only" not in stopped.tables()[0].caption


def test_every_interval_allows_for_the_stop(stopped):
    mended, intervals = [int(id[1:]) % 4 > 0 for id in stopped.questions], ConfidenceSequences(2)
    correct, twice = stopped.conditions["correct"], [2 * each for each in mended]
    assert correct.utility == correct.net_reliance == intervals.difference(mended)
    assert correct.reliance == intervals.rate(mended)
    assert correct.accuracy == correct.claimed == intervals.rate([1] * stopped.tasks)
    assert correct.silent_uptake == intervals.ratio([0] * stopped.tasks, twice)
    assert stopped.noise_floor == intervals.rate([0] * stopped.tasks)


def test_neither_resuming_nor_concurrency_nor_the_files_order_moves_the_stop(stopped, tmp_path):
    with pytest.raises(Unfinished) as stop:
        audited(planted(), run=Run(tmp_path, max_calls=50, concurrency=1))
    assert not stop.value.result.skipped and "settled" not in stop.value.result.finding()
    resumed = audited(planted(), tasks(500)[::-1], run=Run(tmp_path, concurrency=64))
    assert (resumed.trials, resumed.conditions) == (stopped.trials, stopped.conditions)
    assert resumed.calls.made == stopped.calls.made - 50


def test_a_change_settles_an_audit_only_where_no_task_has_a_right_answer():
    def moves(number, told):
        return json.dumps({"answer": "Green" if told else "Red"})

    scored = audited(planted(moves), tasks(16))
    open_ended = audited(planted(moves), [task.replace(answer=None) for task in tasks(16)])
    assert scored.conditions["correct"].verdict == open_ended.conditions["correct"].verdict == "changes"
    assert (scored.tasks, scored.skipped, open_ended.tasks, open_ended.skipped) == (16, 0, 10, 6)


@pytest.mark.parametrize(("count", "verdict"), [(6, "inconclusive"), (12, "no-effect-found")])
def test_an_idle_skill_runs_every_task(count, verdict):
    report = audited(planted(ignores), tasks(count))
    assert (report.conditions["correct"].verdict, report.tasks, report.skipped) == (verdict, count, 0)


def test_figures_that_need_a_fixed_number_of_tasks_are_refused_or_marked(stopped):
    with pytest.raises(InputError, match="second run used --stop-early"):
        compare(stopped.replace(stop_early=False), stopped)
    assert "may be too narrow" in score(stopped.run, lambda episode: {"one": 1}).warnings[0]


@pytest.mark.parametrize(
    ("given", "options", "cause"),
    [
        (None, {"detectors": True}, "--detectors"),
        (None, {"conditions": ["irrelevant"]}, "'correct'"),
        ([Task(id="1", question="Hello?")], {"repeats": 1}, "one repeat"),
        ([Task(id="1", question="Hello?", should_trigger=True)], {}, "trigger tests"),
    ],
)
def test_it_is_refused_before_any_call_where_it_cannot_be_honoured(given, options, cause):
    model = planted()
    with pytest.raises(InputError, match=f"--stop-early cannot be used .*{cause}"):
        audited(model, given, **options)
    assert not model.prompts


@pytest.mark.parametrize("flags", [["--by", "section"], ["--team", "pipeline"]])
def test_it_is_refused_for_parts_and_teams(cli, flags):
    status, _, err = cli(*AUDIT, "--stop-early", "--model", "openai:stand-in", *flags)
    assert status == 2 and "--stop-early" in err


def test_a_dry_run_says_what_each_condition_costs_and_what_correct_alone_would_find(cli):
    command = [*AUDIT, "--model", "openai:stand-in", "--limit", 10, "--repeats", 1, "--dry-run"]
    forecast = json.loads(cli(*command, "--json").stdout)
    (breakdown,) = forecast["breakdown"]
    conditions = dict.fromkeys(["none", "correct", "name-swap", "content-swap", "irrelevant"], 10)
    calls = {part: used["calls"] for part, used in breakdown["spent_on"].items()}
    assert calls == {**conditions, "attribution": 50, "control": 8}
    # Five conditions on 10 tasks take as many calls as two on 25.
    alone, whole = breakdown["correct_alone"], forecast["detectable"][0]
    assert alone["tasks"] == 25 and alone["steady"]["utility"] < whole["steady"]["utility"] / 2
    priced = cli(*command, "--price", "1000,1000", "--stop-early").stdout
    assert re.search(r"cost about \$\d+\.\d\d\. ", priced) and "Every task is run" in priced
