"""`score` applies the user's scorer to stored episodes."""

import csv
import json
import shutil
import sys
from pathlib import Path
from statistics import fmean

import numpy as np
import pytest
from scipy import stats

from secondguess import (
    Agent,
    InputError,
    Result,
    Run,
    Score,
    Setup,
    Task,
    ascore,
    export,
    play,
    score,
    write_report,
)
from secondguess.core.protocols import observe
from secondguess.core.sync import wait
from secondguess.environments import Fixed, GuessTheAverage
from secondguess.evaluators import load_episodes, load_result
from secondguess.runner.execute import execute
from secondguess.store.sqlite import Store
from secondguess.testing import ScriptedModel
from secondguess.traces.backend import stored_scores

STORED = Path(__file__).parent.parent / "stored" / "format-1"
MINE = """
def length(episode):
    print("thinking")
    return {"length": len(episode.decisions("Player 1")[0].text)}
"""


@pytest.fixture(autouse=True)
def runs(cli, tmp_path, monkeypatch):
    """Runs of format 1, and no way to reach a model."""
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    monkeypatch.setattr(
        "secondguess.models.transport.client", lambda model: pytest.fail("A model was called.")
    )
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.delitem(sys.modules, "mine", raising=False)


def on_spans(run):
    with Store(Path(run), write=False) as store:
        return {
            (episode.id, each.path, each.name): each.value
            for episode, scores in store.episodes()
            for each in scores
        }


def added(run, before):
    return {key: value for key, value in on_spans(run).items() if key not in before}


@pytest.mark.parametrize("name", ["mine:length", "mine.py:length"])
def test_the_command_prints_the_mean_and_hides_no_result(cli, name):
    Path("mine.py").write_text(MINE)
    shown = cli("show", "audit", "--json").stdout
    done = cli("score", "audit", name, "--json")
    printed, episodes = json.loads(done.stdout), list(load_episodes("audit"))
    lengths = [(each.labels["condition"], len(each.decisions("Player 1")[0].text)) for each in episodes]
    assert printed["scores"]["length"]["value"] == pytest.approx(fmean(n for _, n in lengths))
    assert printed["groups"]["condition=none"]["scores"]["length"]["value"] == pytest.approx(
        fmean(n for condition, n in lengths if condition == "none")
    )
    assert (printed["episodes"], printed["missing"], printed["calls"]["made"]) == (
        len(episodes),
        {"length": 0},
        0,
    )
    assert cli("show", "audit", "--json").stdout == shown and printed["source"] == "audit-1"
    assert "condition=correct" in cli("show", "audit@score-1").stdout
    assert "Scores by" in write_report("audit@score-1").read_text(encoding="utf-8")


def test_a_package_names_its_scorer_with_an_entry_point(cli, tmp_path, monkeypatch):
    Path("mine.py").write_text(MINE)
    (about := tmp_path / "mine-1.0.dist-info").mkdir()
    (about / "METADATA").write_text("Name: mine\nVersion: 1.0\n")
    (about / "entry_points.txt").write_text("[secondguess.scorers]\nlength = mine:length\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert "The mean of length is" in cli("score", "audit", "length").stdout
    assert "Did you mean 'length'" in cli("score", "audit", "lenght").stderr


def test_the_scores_are_in_every_export_beside_the_runs_own():
    before = on_spans("audit")
    count = score("audit", lambda episode: {"repeat": int(episode.labels["repeat"]) + 0.5}).episodes
    assert before.items() < on_spans("audit").items()
    export("audit", otlp_json="spans.json", csv="rows.csv")
    assert Path("spans.json").read_text().count('"evaluate repeat"') == count
    rows = list(csv.DictReader(Path("rows.csv").read_text(encoding="utf-8-sig").splitlines()))
    assert [float(row["scores.repeat"]) for row in rows] == [int(row["repeat"]) + 0.5 for row in rows]
    with Store(Path("audit"), write=False) as store:
        names = [each.score.name for each in stored_scores(store)]
    assert names.count("repeat") == count == len(rows) and "accuracy" in names


def test_the_episodes_of_one_task_count_once_in_the_interval():
    tasks = sorted({episode.labels["task"] for episode in load_episodes("audit")})
    values = {task: 10.0 * number**2 for number, task in enumerate(tasks)}
    result = score("audit", lambda episode: {"x": values[episode.labels["task"]]})
    expected = stats.ttest_1samp(list(values.values()), 0).confidence_interval()
    assert result.episodes > result.units == len(tasks) > 1
    assert (result.scores["x"].low, result.scores["x"].high) == pytest.approx(tuple(expected))


def test_an_earlier_result_is_scored_by_its_name():
    play(GuessTheAverage(), [Fixed(name=f"p{n}") for n in range(5)], run=Run("audit"))
    before = on_spans("audit")
    assert score("audit@audit-1", lambda episode: {"x": 1}).source == "audit-1"
    assert on_spans("audit") == before and "x" in {name for _, _, name in on_spans("audit@audit-1")}


def test_a_check_that_always_passes_is_not_certain():
    passed = score("audit", lambda episode: {"passed": np.True_}).scores["passed"]
    assert passed.value == 1 and passed.low < 0.7


def test_no_value_is_counted_and_is_not_zero():
    async def some(episode):
        return {"x": 3, "never": None} if episode.labels["condition"] == "none" else None

    result = wait(ascore("audit", some))
    bases = result.groups["condition=none"].episodes
    assert (result.scores["x"].value, result.scores["never"].value) == (3, None)
    assert result.missing == {"x": result.episodes - bases, "never": result.episodes}


def test_the_replays_of_a_route_are_not_mixed_into_their_condition():
    groups = score("audit-team", lambda episode: {"x": 1}).groups
    assert groups["condition=correct"].episodes == groups["condition=none"].episodes
    assert any("replay=" in labels for labels in groups)


def test_scoring_again_replaces_the_users_scores_and_never_the_runs():
    before = on_spans("tournament")
    own = next(name for _, _, name in before if name.startswith("score "))
    score("tournament", lambda episode: {own: -1, "other": 5})
    result = score("tournament", lambda episode: {own: -2 if episode.labels["game"] == "0" else None})
    assert before.items() < on_spans("tournament").items() and "exported as" in result.warnings[0]
    mine = added("tournament", before)
    assert {(name, value) for (_, _, name), value in mine.items()} == {(f"{own} (yours)", -2), ("other", 5)}
    assert len(mine) == 2 * result.episodes - result.missing[own]


def test_records_land_on_their_own_spans_and_are_averaged():
    def turns(episode):
        return [Score(name="turn", path=episode.path(n, "Player 1"), value=n) for n in range(3)]

    before = on_spans("play")
    assert score("play", turns).scores["turn"].value == 1
    assert sorted(added("play", before).values()) == [0, 1, 2]


@pytest.mark.parametrize(
    ("last", "cause"),
    [
        (lambda: {}["absent"], "KeyError: 'absent'"),
        (lambda: sys.exit(0), "SystemExit"),
        (lambda: {"x": float("nan")}, "'x' got the score nan"),
        (lambda: {"x": float("inf")}, "must be finite"),
        (lambda: {"x": 10**400}, "must be finite"),
        (lambda: {"x": "0.5"}, "'x' got the score '0.5'"),
        (lambda: {"x": [1]}, "must be finite"),
        (lambda: {1: 1}, "name of a score is text"),
        (lambda: {"\ud800": None}, "name of a score is text"),
        (lambda: 0.5, "Scores are a mapping"),
        (lambda: "good", "Scores are a mapping"),
        (lambda: [Score(name="x", path="", value=float("nan"))], "must be finite"),
    ],
)
def test_a_faulty_scorer_is_named_with_its_episode_and_nothing_is_written(last, cause):
    *_, final = load_episodes("audit")
    stored = Path("audit/run.sqlite").read_bytes()
    with pytest.raises(InputError, match=f"episode {final.id}, task=.*{cause}"):
        score("audit", lambda episode: last() if episode.id == final.id else {"x": 1})
    assert Path("audit/run.sqlite").read_bytes() == stored


@pytest.mark.parametrize(
    ("run", "scorer", "cause"),
    [
        ("absent", len, "not a run"),
        ("qre", len, "no episodes"),
        ("audit", "math:pi", "cannot be called"),
        ("audit", "nowhere:length", "Cannot import"),
        ("audit", lambda episode: None, "gave no score"),
    ],
)
def test_what_cannot_be_scored_is_refused(run, scorer, cause):
    with pytest.raises(InputError, match=cause):
        score(run, scorer)
    assert not Path("absent").exists()


def test_every_stored_run_with_episodes_can_be_scored_and_keeps_its_result():
    runs = [run.name for run in STORED.iterdir() if any(load_episodes(run.name))]
    assert len(runs) > 10
    for run in runs:
        result = load_result(run)
        scored = score(run, lambda episode: {"turns": len(episode.turns)})
        assert scored.scores["turns"].value == pytest.approx(fmean(len(e.turns) for e in load_episodes(run)))
        assert load_result(run) == result
        export(run, csv="rows.csv")


def test_an_evaluators_scorers_land_on_spans_and_its_judges_calls_are_reused(monkeypatch, tmp_path):
    monkeypatch.undo()
    monkeypatch.chdir(tmp_path)
    task = Task(id="t", question="What is 1 + 1?", answer="2")
    clerk, critic = (Agent(name, ScriptedModel(lambda prompt: '{"answer": "2"}')) for name in ("a", "b"))

    class Agrees:
        async def examine(self, episode, scope):
            view = observe(task, task.start(["Player 1"], 0), "Player 1")
            return {"second": (await critic.act(view, {}, scope.at("judge")))[0]}

        def __call__(self, episode):
            return {"agrees": episode.debrief["second"].value == episode.decisions("Player 1")[0].value}

    async def calls(episode):
        return {"calls": episode.usage.calls}

    async def work(session):
        await session.play(Setup(task, [clerk], 0, scorers=[Agrees(), calls]))
        return Result(kind="mine")

    first, second = (wait(execute(Run("own"), work)).calls for _ in range(2))
    assert (first.made, second.made, second.reused) == (2, 0, 2)
    assert {name: value for (_, _, name), value in on_spans("own").items()} == {"agrees": 1, "calls": 2}
