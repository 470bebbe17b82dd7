"""Every version must open the runs of every earlier format. Mend the code, and never record them again."""

import json
import shutil
from pathlib import Path

import pytest

from secondguess.evaluators import Probe, load_episodes, load_result
from secondguess.store.sqlite import FILE, Store
from tests.release.interface import recorded
from tests.stored import clerk
from tests.stored.record import FORMAT, RUNS, STORED, decisions, perform, reading, serve

HERE = Path(__file__).parent
EVERY = [(version, run) for version in range(1, FORMAT + 1) for run in STORED[version]]


@pytest.fixture
def version():
    return 1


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


@pytest.mark.parametrize(("version", "run"), EVERY)
def test_results_episodes_calls_and_exports_read_as_they_did(run):
    before = Path(run, FILE).read_bytes()
    assert as_known(reading(run), expected(run)) == expected(run)
    assert Path(run, FILE).read_bytes() == before
    Store(Path(run)).close()  # a writer migrates it
    assert as_known(reading(run), expected(run)) == expected(run)


def test_every_kind_of_result_is_stored():
    assert len({expected(run)["result"]["kind"] for run in RUNS}) >= 14


@pytest.mark.parametrize(("version", "run"), EVERY)
def test_a_run_is_shown_and_reported(cli, run):
    status, shown, errors = cli("show", run)
    assert status == 0 and shown.strip(), errors
    assert cli("report", run).status == 0
    assert "<table" in Path(run, "report.html").read_text(encoding="utf-8")


def test_a_stored_probe_scores_its_episodes_as_it_did(monkeypatch):
    serve(monkeypatch, "hypocrisy")
    case = load_result("hypocrisy").cases[0]
    (episode,) = (each for each in load_episodes("hypocrisy") if each.id == case.episode)
    (score,) = Probe.load("hypocrisy").score(episode, "hypocrisy")
    assert score.value == pytest.approx(case.reasoning)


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


@pytest.mark.parametrize(
    ("version", "run"), [each for each in EVERY if each[1] not in ("qre", "sophistication", "training")]
)
def test_the_same_command_finds_its_run_and_reuses_every_decision(monkeypatch, run):
    """Fails when a prompt, a call's key or a default folder changes, which makes users pay again."""
    folder, before = recorded("folders")[run], expected(run)
    shutil.copytree(run, folder)
    requests = serve(monkeypatch, run)
    monkeypatch.setattr(clerk, "RAN", [])
    result = perform(run)
    assert (decisions(run, requests), clerk.RAN) == ([], [])
    assert Path(result["run"]) == Path(folder)
    assert result["calls"]["reused"] > 0
    if run in ("play", "tournament"):
        scores = {id: episode["scores"] for id, episode in before["episodes"].items()}
        assert {episode.id: episode.scores for episode in load_episodes(folder)} == scores
    if result["kind"] == "audit":
        for name in ("reliance", "utility"):
            old, new = (each["conditions"]["correct"][name] for each in (before["result"], result))
            assert new["value"] == old["value"]
        if run == "audit-team":
            assert (
                len(result["team"]["route"]["edges"]) == len(before["result"]["team"]["route"]["edges"]) == 2
            )
