"""A run of format 1 is migrated when it is written to, and no kill can tear it."""

import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from secondguess.evaluators import list_results, load_calls, load_episodes, load_result
from secondguess.store.sqlite import FILE, Store
from tests.stored.record import AUDIT, command, decisions, perform, reading, serve

HERE = Path(__file__).parent
# Kills itself as SQLite starts the statement of that number. With no cache, changed pages are in the log by then.
KILLED = """
import os, signal, sqlite3, sys
from pathlib import Path
from secondguess.store.sqlite import Store

connect, left = sqlite3.connect, int(sys.argv[2])

def count(statement):
    global left
    if statement.startswith("BEGIN") or left < int(sys.argv[2]):
        left -= 1
    if left < 0:
        os.kill(os.getpid(), signal.SIGKILL)

def traced(*arguments, **options):
    db = connect(*arguments, **options)
    db.execute("PRAGMA cache_spill = 1")
    db.set_trace_callback(count)
    return db

sqlite3.connect = traced
store = Store(Path(sys.argv[1]))
os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.fixture(autouse=True)
def copies(tmp_path, cli):
    shutil.copytree(HERE / "inputs", tmp_path, dirs_exist_ok=True)
    for run in ("audit", "audit-agent", "play"):
        shutil.copytree(HERE / "format-1" / run, run)


def sql(run, statement, *values):
    with closing(sqlite3.connect(Path(run, FILE))) as db, db:
        return db.execute(statement, values).fetchall()


def version(run):
    return sql(run, "PRAGMA user_version")[0][0]


def test_a_kill_at_any_statement_of_the_migration_loses_nothing(monkeypatch):
    whole, requests, formats = reading("audit"), serve(monkeypatch, "audit"), []
    while 2 not in formats:
        shutil.rmtree("audit")
        shutil.copytree(HERE / "format-1" / "audit", "audit")
        killed = subprocess.run([sys.executable, "-c", KILLED, "audit", str(len(formats) + 1)])
        assert killed.returncode == -signal.SIGKILL
        shutil.copytree("audit", resumed := f"resumed-{len(formats)}")  # with the log as the kill left it
        assert reading("audit") == whole
        formats.append(version("audit"))
        command(*AUDIT.split(), "--out", resumed)
        assert (decisions("audit", requests), list(list_results(resumed))) == ([], ["audit-1", "audit-2"])
    assert formats.count(1) >= 8


def test_resuming_completes_the_calls_and_episodes_of_format_1(monkeypatch):
    def found():
        episodes = [each for each in load_episodes("runs/clerk") if each.labels["condition"] == "correct"]
        return episodes[0], load_calls("runs/clerk", episodes[0])

    shutil.copytree("audit-agent", "runs/clerk")
    episode, calls = found()
    assert (episode.inputs, calls[0].tools, calls[0].author, version("runs/clerk")) == ([], None, "clerk", 1)
    serve(monkeypatch, "audit-agent")
    perform("audit-agent")
    episode, resumed = found()
    assert [call.reply for call in resumed] == [call.reply for call in calls]
    assert "skill:rooms" in [seen.name for seen in episode.inputs]
    assert all(call.tools[0]["function"]["name"] == "stock" for call in resumed)


@pytest.mark.parametrize("migrated", [False, True])
def test_results_that_format_1_hid_have_names(migrated):
    ((played,),), episodes = sql("play", "SELECT result FROM commands"), list(load_episodes("audit"))
    for result in (None, b"damaged", played, played):
        sql("audit", "INSERT INTO commands (result) VALUES (?)", result)
    if migrated:
        Store(Path("audit")).close()
    assert list(list_results("audit")) == ["audit-1", "play-1", "play-2"]
    assert (load_result("audit").kind, load_result("audit@audit-1").kind) == ("play", "audit")
    assert list(load_episodes("audit@audit-1")) == episodes
    assert version("audit") == 1 + migrated


def test_a_reader_goes_on_while_a_writer_migrates():
    with Store(Path("audit"), write=False) as reader:
        before = reader.names(), reader.result(), list(reader.episodes())
        Store(Path("audit")).close()
        assert (reader.names(), reader.result(), list(reader.episodes())) == before
