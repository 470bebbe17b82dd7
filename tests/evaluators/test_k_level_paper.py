"""The experiment files of the K-Level Reasoning paper, cut down, on a model that answers at random."""

from pathlib import Path

import pytest

from secondguess import run_experiment
from secondguess.evaluators import SotopiaResult
from tests.support.stand_in import serve_legal_answers

FILES = Path(__file__).parents[2] / "examples" / "experiments"


def run_small(name, folder, changes):
    text = (FILES / name).read_text()
    for whole, small in changes.items():
        assert whole in text
        text = text.replace(whole, small)
    (folder / name).write_text(text)
    return [part.result for part in run_experiment(folder / name, model="openai:stand-in").parts]


def test_each_opponent_and_game_has_its_own_test_of_k2_against_k3(tmp_path, monkeypatch):
    requests = serve_legal_answers(monkeypatch)
    small = {
        '"guess-average"': '"guess-average:seats=2,rounds=1"',
        '"survival-auction"': '"survival-auction:seats=2,days=1"',
        "games = 10": "games = 1",
    }
    results = run_small("k-level-depth.toml", tmp_path, small)
    assert [list(result.table["k3"]) for result in results] == [["direct"]] * 2 + [["k2"]] * 2
    assert all(("k2", "k3") in [(t.player, t.other) for t in result.tests] for result in results)
    assert set(results[-1].ratings) == {"k2", "k3"}
    reasoning = sum("step by step" in request.messages[-1]["content"] for request in requests)
    # The other calls are direct's: once as a player and three times as an opponent, in each of two games.
    assert len(requests) - reasoning == 8


def test_the_sotopia_table_tests_every_pair_of_strategies(tmp_path, monkeypatch):
    serve_legal_answers(monkeypatch)
    small = {'environment = "sotopia"': 'environment = "sotopia:turns=2"', "games = 8": "games = 2"}
    (result,) = run_small("k-level-sotopia.toml", tmp_path, small)
    assert list(result.players) == ["direct", "cot", "refine", "k-level"]
    assert [(test.units, test.powerless) for test in result.tests] == [(2, True)] * 6
    assert dict(result.differences["cot"]["direct"]) == pytest.approx(
        dict(result.players["cot"].versus_first.scores["overall"])
    )
    assert "too few for a paired test" in result.finding() and len(result.ratings) == 4

    def judged(player, scenario, overall):
        side = result.sides[0]
        judgement = side.judgement.replace(scores={} if overall is None else {"overall": overall})
        return side.replace(
            player=player, scenario=str(scenario), judgement=judgement, refused=int(not overall)
        )

    # The scenario moves a score far more than the player does, and one judgement is missing.
    sides = [judged("direct", at, 1 + at / 2) for at in range(8)]
    sides += [judged("deep", at, 1.2 + at / 2 if at else None) for at in range(8)]
    found = SotopiaResult.of(sides, 16, 16)
    assert [(test.units, test.p) for test in found.tests] == [(7, 2 / 2**7)]
    assert "deep is higher than direct: +0.20" in found.finding() and found.refused == {"deep": 1}
