import base64
import csv
import html
import json
import re
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd
import pytest
from markupsafe import escape

from secondguess import Agent, Run, SetMove, Task, audit, play, replay, score, write_report
from secondguess.core.registry import BUILT_IN
from secondguess.core.results import Estimate, Result, Table
from secondguess.reports.html.blocks import heat_map
from secondguess.reports.html.catalogue import render
from secondguess.reports.html.charts import intervals, lines
from secondguess.reports.html.glossary import GAMES, PLAYERS
from secondguess.store.sqlite import Store
from secondguess.testing import ScriptedModel
from tests.reports.pages import HOSTILE, NAME, SHOWN, audited, experiment, played
from tests.support import teams


class Novel(Result):
    kind: str = "novel"

    def finding(self):
        return HOSTILE

    def tables(self):
        rows = [[HOSTILE, Estimate(value=0.5, low=0.25, high=0.75)]]
        return [Table(title=HOSTILE, columns=[HOSTILE, "share"], rows=rows, caption=HOSTILE)]


def charts(page):
    found = re.findall(r'src="data:image/svg\+xml;base64,([^"]+)', page)
    return [ElementTree.fromstring(base64.b64decode(svg)) for svg in found]


def words(chart):
    return [text.text.strip() for text in chart.findall(".//{*}text")]


@pytest.mark.parametrize("show", [lambda result: render(result, {}.get), Result._repr_html_])
def test_any_result_shows_its_finding_tables_and_warnings_as_text(show):
    page = show(Novel(warnings=[HOSTILE], unfinished="Out of budget.")).split("<body>")[-1]
    assert html.unescape(page).count(SHOWN) == 6
    assert "0.50 [0.25, 0.75]" in page and "Partial result." in page
    assert "<img" not in page and "\x1b" not in page
    assert "Partial result." not in show(Novel())


def test_names_in_charts_stay_text():
    one = Estimate(value=1, low=0, high=2)
    names = [NAME, "_hidden", "名前\x1b"]
    drawn = intervals({name: {name: one} for name in names}) + lines({n: {1: one} for n in names}, x="", y="")
    assert [{NAME, "_hidden", "名前\\x1b"} <= set(words(chart)) for chart in charts(drawn)] == [True, True]


def test_every_built_in_game_and_player_is_explained():
    assert set(GAMES) == set(BUILT_IN["environments"])
    assert set(PLAYERS) == {*BUILT_IN["players"], *BUILT_IN["strategies"]}


def test_a_heat_map_is_darker_where_the_value_is_higher():
    row = {"a": Estimate(value=0), "b": Estimate(value=3), "c": Estimate(value=7), "d": Estimate()}
    assert re.findall(r"shade-(\d)", heat_map({"row": row})) == ["0", "3", "7", "0"]


def test_an_audit_counts_uptake_and_stores_each_text_once(cli):
    result = audited("run")
    assert cli("report", "run").status == 0
    page = Path("run/report.html").read_text("utf-8")
    assert all(f">{cell}<" in page for cell in ("3 admitted", "9 silent", "2 performative", "10 unused"))
    assert all(page.count(f">{escape(table.title)}</h4>") == 1 for table in result.tables())
    data, texts = map(json.loads, re.findall(r'application/json">(.*?)</script>', page))
    assert len(data["rows"]) == 2 * 24
    assert sum("I say" in text for text in texts) == 2

    frame = pd.DataFrame(result.rows())
    assert frame.groupby("condition")["score"].mean().to_dict() == {
        "correct": 0.5,
        "irrelevant": 0,
        "none": 0,
    }


@pytest.mark.parametrize(("kind", "holding"), [("pipeline", 1), ("debate", 2)])
def test_the_route_shows_every_speech_and_marks_the_holder(kind, holding):
    result = audit(
        teams.team(kind, teams.script()), teams.tasks(2), skill=teams.SKILL, conditions=["correct"]
    )
    shown = words(charts(render(result, {}.get))[-1])
    assert shown.count("holds the skill") == holding
    assert set(shown) == {*result.team.speeches, "holds the skill"}


def test_a_run_with_no_record_of_interventions_still_gives_the_name_that_was_shown(tmp_path):
    result = audited(tmp_path, count=2)
    with Store(tmp_path, write=False) as store:
        page = render(result, lambda id: store.episode(id).replace(interventions=[]))
    assert "With “fern-care” (irrelevant" in page


def test_a_transcript_shows_each_imagined_level_beside_the_real_move(tmp_path):
    page = render(played(tmp_path), {}.get)
    assert re.findall(r"at level (\d)", page) == ["2", "1"] * 2
    assert (
        page.count("<li>Player 2 plays 30 (really 30)</li>") == page.count("<li>Player 1 plays 30</li>") == 2
    )


def test_the_page_of_a_played_replayed_or_scored_task_shows_its_question(tmp_path):
    task, clerk = (
        Task(id="1", question="Is <b> bold?", answer="yes"),
        Agent("clerk", ScriptedModel(lambda _: 0)),
    )
    episode = play(task, [clerk], run=Run(tmp_path)).episode
    replay(episode, SetMove(0, "Player 1", "yes"), environment=task, players=[clerk], run=Run(tmp_path))
    score(tmp_path, lambda episode: {"turns": len(episode.turns)})
    for name in ("play-1", "replay-1", "score-1"):
        assert "clerk was asked: Is &lt;b&gt; bold?" in write_report(f"{tmp_path}@{name}").read_text()


def test_an_experiment_shows_each_table_once_under_its_part(cli, tmp_path):
    assert cli("run", experiment(tmp_path), "--out", "run").status == cli("report", "run").status == 0
    page = Path("run/report.html").read_text("utf-8")
    assert [page.count(f"{title}</h4>") for title in ("Strategic depth", "Scores")] == [1, 1]
    assert page.count(">Choices by round</h3>") == 2
    assert "people: theorists" in words(charts(page)[1])


@pytest.mark.parametrize("command", ["run", "tournament"])
def test_names_stay_text_in_the_terminal_and_in_csv(cli, tmp_path, command):
    name = "=1+1<script>[bold]$x^$"
    arguments = {
        "run": [experiment(tmp_path)],
        "tournament": ["guess-average:rounds=1", f"fixed:name={name}\x1b[2J", "--games", 2],
    }
    status, out, err = cli(command, *arguments[command], "--out", "run")
    assert status == 0 and name in out and "\\x1b[2J" in out and "\x1b" not in out + err
    assert cli("export", "run", "--csv", "rows.csv").status == 0
    cells = [cell for row in csv.reader(Path("rows.csv").read_text("utf-8-sig").splitlines()) for cell in row]
    assert any(cell.startswith(f"'{name}") for cell in cells)
    assert not any(cell.startswith("=") or "\x1b" in cell for cell in cells)


def test_a_folder_that_is_no_run_is_refused(cli):
    status, _, err = cli("report", ".")
    assert status == 2 and "not a run" in err and not Path("report.html").exists()
