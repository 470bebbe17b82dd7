"""Each kind of page shows one case, or says why it has none."""

import html
import re
import shutil
from pathlib import Path

import pytest

from secondguess import Remove, Replace
from secondguess.evaluators import compare, load_result
from secondguess.reports.html.catalogue import render
from secondguess.store.sqlite import Store
from tests.reports import pages

RELEASED = Path(__file__).parents[1] / "stored" / "format-1"


def text(result, episode={}.get):
    body = render(result, episode).partition("<body>")[2].partition("</main>")[0]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", body)).split())


def test_a_comparison_shows_the_task_on_which_the_runs_differ(tmp_path):
    pages.compared(tmp_path / "run")
    result = load_result(tmp_path / "run")
    page = text(result)
    assert "t5: Task 5? run answer score first blue 1.00 first blue 1.00 second red 0.00" in page
    assert "differ on 1 of 8 tasks" in page and f"Second: {tmp_path / 'second'}" in page
    assert "example" not in result.summary()
    first = load_result(tmp_path / "first")
    assert "No task is recorded on which the runs differ" in text(compare(first, first))


def test_a_comparison_of_tournaments_says_where_the_episodes_are(tmp_path):
    result = pages.tournament(tmp_path)
    assert "Each run's own report has its episodes" in text(compare(result, result))


def test_sophistication_names_its_source_and_keeps_a_game_of_it(tmp_path):
    pages.sophisticated(tmp_path / "run")
    shutil.rmtree(tmp_path / "games")
    result = load_result(tmp_path / "run")
    page = text(result)
    assert f"from the run {tmp_path / 'games'}," in page
    assert "The first game of prisoners-dilemma" in page and "Step 1 of" in page
    assert "always-defect A script that defects" in page and "prisoners-dilemma Two players" in page
    assert not {"source", "examples"} & set(result.summary())


def test_a_score_explains_the_game_and_players_of_its_episodes(tmp_path):
    result = pages.scored(tmp_path)
    with Store(tmp_path, write=False) as store:
        page = text(result, store.episode)
    assert "guess-average Everyone picks" in page and "last-target A script" in page


def test_a_replay_says_what_was_changed(tmp_path):
    result = pages.replayed(tmp_path)
    assert "The move of Player 1 at turn 1 was set to 7." in text(result)
    assert "guess-average Everyone picks" in text(result)
    edits = [Remove("memory", player="cot", turn=0), Replace("skill:a", pages.HOSTILE)]
    page = text(result.replace(episode=result.episode.replace(interventions=edits)))
    assert "memory was taken away for cot at turn 0." in page
    assert f"skill:a was replaced by: {pages.SHOWN}" in page


@pytest.mark.parametrize(
    ("kind", "phrases"),
    [
        ("qre", ["have 2 and 2 actions", "no episode to show", "BIC A score", "logit model The account"]),
        ("sophistication", ["worked out from another run", "axis One of four", "not identified The moves"]),
        ("training", ["no episode to show", "reward How well", "held-out Of episodes"]),
        ("vary", ["there is no episode", "Nothing was measured", "after - was taken out", "+amber"]),
    ],
)
def test_a_released_run_with_no_episode_says_so_and_explains_its_words(tmp_path, kind, phrases):
    page = text(load_result(shutil.copytree(RELEASED / kind, tmp_path / kind)))
    assert [phrase for phrase in phrases if phrase not in page] == []
    assert "reward of each update" not in page  # One update makes no curve.
