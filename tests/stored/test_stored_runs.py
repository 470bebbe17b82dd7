"""Every version must open the runs of every earlier format. Mend the code, and never record them again."""

import json
import shutil
from pathlib import Path

import pytest

from secondguess.traces.store import FORMAT
from tests.stored.record import COMMANDS, reading
from tests.support.stand_in import serve_legal_answers

HERE = Path(__file__).parent
pytestmark = pytest.mark.parametrize("version", range(1, FORMAT + 1))


@pytest.fixture(autouse=True)
def copies(version, tmp_path, cli):
    for folder in ("inputs", f"format-{version}"):
        shutil.copytree(HERE / folder, tmp_path, dirs_exist_ok=True)


def expected(run):
    return json.loads(Path(run, "expected.json").read_text())


def as_known(found, known):
    """`found` without the keys that were added since."""
    if isinstance(found, dict) and isinstance(known, dict):
        return {key: as_known(found[key], known[key]) for key in found.keys() & known.keys()}
    if isinstance(found, list) and isinstance(known, list) and len(found) == len(known):
        return list(map(as_known, found, known))
    return found


@pytest.mark.parametrize("run", COMMANDS)
def test_results_episodes_calls_and_exports_read_as_they_did(run):
    assert as_known(reading(run), expected(run)) == expected(run)


def test_every_part_is_shown_and_reported(cli):
    shown = cli("show", "experiment")
    assert (shown.status, cli("report", "experiment").status) == (0, 0)
    page = Path("experiment/report.html").read_text(encoding="utf-8")
    parts = expected("experiment")["result"]["parts"]
    assert len(parts) >= 8
    assert all(part["name"] in shown.stdout and part["name"] in page for part in parts)


def test_an_episode_is_drawn_with_its_prompt(cli):
    status, tree, _ = cli("show", "audit", "--episode", "task=café,condition=correct,repeat=0", "--content")
    assert status == 0
    assert "café’s key" in tree


def test_a_run_resumes_without_a_new_call(cli, monkeypatch):
    """Fails when a prompt or a call's key changes, which makes users pay for their runs again."""
    requests, before = serve_legal_answers(monkeypatch), expected("audit")["result"]
    status, printed, _ = cli(*COMMANDS["audit"], "--out", "audit", "--json")
    assert (status, requests) == (0, [])
    assert as_known(json.loads(printed)["conditions"], before["conditions"]) == before["conditions"]
