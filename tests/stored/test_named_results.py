"""A folder keeps every result that it has had, and a default folder belongs to its tasks."""

import json
import re
import shutil
from pathlib import Path

import pytest

from secondguess import InputError, Replace, ReplayResult, Run, Unfinished, play, replay
from secondguess.core.records import Score
from secondguess.core.sync import wait
from secondguess.evaluators import list_results, load_episodes, load_result
from secondguess.runner.execute import execute
from secondguess.store.sqlite import Store
from tests.stored.record import AUDIT, COMMANDS, MODEL, command, decisions, serve
from tests.support.teams import script, tasks, team

HERE = Path(__file__).parent
USUAL = "runs/audit-rooms-stand-in"


@pytest.fixture(autouse=True)
def requests(tmp_path, cli, monkeypatch):
    shutil.copytree(HERE / "inputs", tmp_path, dirs_exist_ok=True)
    return serve(monkeypatch, "audit")


def run(line):
    return json.loads(command(*line.split(), "--json"))


def test_every_reader_takes_a_name(cli):
    first = run(f"{AUDIT} --no-control --repeats 1 --out a@b")
    episodes = list(load_episodes("a@b"))
    for line in (COMMANDS["tournament"], f"{AUDIT} --no-control", COMMANDS["sotopia"], COMMANDS["play"]):
        run(f"{line} --out a@b")
    assert list(list_results("a@b")) == ["audit-1", "tournament-1", "audit-2", "sotopia-1", "play-1"]
    assert load_result("a@b").kind == "play"
    assert run("show a@b@audit-1") == first | {"run": "a@b@audit-1"}
    assert list(load_episodes("a@b@audit-1")) == episodes
    assert run("qre a@b@tournament-1")["kind"] == "sophistication"
    assert run("judge a@b@sotopia-1 --out judged")["kind"] == "sotopia"
    assert cli("compare", "a@b@audit-1", "a@b@audit-2").status == 0
    command("export", "a@b@audit-1", "--csv", "rows.csv", "--otlp-json", "spans.json")
    assert set(re.findall(r"invoke_workflow [\w-]+", Path("spans.json").read_text())) == {
        episodes[0].spans[0].name
    }
    command("report", "a@b@audit-1")
    assert [page.name for page in Path("a@b").glob("*.html")] == ["report-audit-1.html"]
    said = cli("show", "a@b@audit-2").stderr
    assert "This is audit-2" in said and "a@b@NAME: audit-1, tournament-1, sotopia-1, play-1." in said


def test_an_unknown_name_is_refused_with_those_there_are():
    run(f"{COMMANDS['play']} --out a")
    for name in ("play-2", ""):
        with pytest.raises(InputError, match="Choose from: play-1"):
            load_result(f"a@{name}")
    with pytest.raises(InputError, match="b@play-1 is not a run"):
        load_result("b@play-1")


def test_a_folder_named_like_a_result_is_the_folder():
    run(f"{COMMANDS['play']} --out a")
    run(f"{COMMANDS['sotopia']} --out a@play-1")
    assert load_result("a@play-1").kind == "sotopia"


class Killed(BaseException):
    pass


def test_a_replay_hides_no_result_even_when_it_is_killed():
    (task,), crew = tasks(1), [team("pipeline", script())]
    episode = play(task, crew, run=Run("a")).episode
    replay(episode, Replace("message:solver->reviewer", "Hm."), environment=task, players=crew, run=Run("a"))

    async def killed(session) -> ReplayResult:
        raise Killed

    with pytest.raises(Killed):
        wait(execute(Run("a"), killed))
    assert (load_result("a").kind, list(load_episodes("a"))) == ("play", [episode])
    assert load_result("a@replay-1").episode.parent == episode.id


def test_a_killed_command_points_to_the_results_before_it():
    run(f"{COMMANDS['play']} --out a")
    with Store(Path("a")) as store:
        store.begin()
    with pytest.raises(Unfinished, match="a@play-1"):
        load_result("a")


def test_scores_can_be_added_to_an_earlier_command():
    for _ in range(2):
        run(f"{COMMANDS['play']} --out a")
    (episode,), score = load_episodes("a"), Score(name="late", path="0", value=1)
    with Store(Path("a@play-1"), write=False) as reader, Store(Path("a")) as writer:
        writer.add_scores(reader.command, episode.id, [score])
        assert [score in scores for store in (reader, writer) for _, scores in store.episodes()] == [
            True,
            False,
        ]


def audited(source):
    return run(f"audit rooms.md --tasks {source} --conditions correct --limit 1 --no-control {MODEL}")


def test_another_task_file_gets_its_own_default_folder(tmp_path):
    Path("other").mkdir()
    shutil.copy("lamps.csv", "other/rooms.csv")
    sources = ["rooms.csv", "lamps.csv", "other/rooms.csv", "logic:each=1"]
    folders = [Path(audited(source)["run"]).as_posix() for source in sources]
    assert [re.sub(r"-[0-9a-f]{6}$", "", each) for each in folders] == [
        USUAL + end for end in ("", "-lamps", "-rooms", "-logic")
    ]
    Path("rooms.csv").write_bytes(Path("rooms.csv").read_bytes() + b"\n")
    spelt = [tmp_path / "rooms.csv", "./lamps.csv", "other/../other/rooms.csv", "logic:each=2"]
    assert [Path(audited(source)["run"]).as_posix() for source in spelt] == folders
    shutil.rmtree(USUAL)
    assert audited("lamps.csv")["calls"]["made"] == 0


def test_a_folder_of_format_1_is_found_whichever_tasks_come_first(requests):
    shutil.copytree(HERE / "format-1" / "audit", USUAL)
    assert Path(audited("lamps.csv")["run"]) == Path(USUAL)
    requests.clear()
    assert Path(run(AUDIT)["run"]) == Path(USUAL)
    assert decisions("audit", requests) == []
