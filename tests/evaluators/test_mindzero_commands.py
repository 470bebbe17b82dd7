import json
from pathlib import Path

import pytest

from secondguess.core import statistics
from secondguess.environments.catalogue import worlds
from secondguess.evaluators import load_episodes, load_result
from secondguess.testing import ScriptedModel


@pytest.mark.parametrize("world", worlds())
def test_assistance_needs_no_model_and_its_speedup_follows_from_the_stored_episodes(cli, world):
    command = f"mindzero assist {world} --episodes 3 --seed 9 --out run --json"
    result = json.loads(cli(*command.split(), model=ScriptedModel([])).stdout)
    steps = {(e.seed, e.labels["condition"]): len(e.turns) for e in load_episodes("run")}
    for key, arm in (("speedup", "assisted"), ("oracle_speedup", "oracle")):
        ratios = [steps[seed, "solo"] / steps[seed, arm] for seed in range(900_000, 900_003)]
        assert result[key]["value"] == pytest.approx(sum(ratios) / 3 - 1)
    assert (result["calls"]["made"], result["invalid"], len(result["goal_accuracy"])) == (0, 0, 10)
    assert cli("report", "run").status == 0
    assert load_result("run").errands[0].goal in Path("run/report.html").read_text()


@pytest.mark.parametrize("world", worlds())
def test_the_exact_posterior_answers_every_question_and_silence_none(cli, world):
    command = f"mindzero qa {world} --episodes 4 --json".split()
    exact = json.loads(cli(*command, model=ScriptedModel([])).stdout)
    mute = json.loads(cli(*command, "--strategy", "direct", model=ScriptedModel(lambda prompt: "Hm.")).stdout)
    assert (exact["accuracy"]["value"], exact["invalid"]) == (1, 0)
    assert (mute["accuracy"]["value"], mute["invalid"]) == (0, exact["questions"])
    assert cli("report", exact["run"]).status == 0


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("qa grid", "Unknown world 'grid'"),
        ("qa mmtom-qa", "mmtom-qa:data=PATH"),
        ("assist grid-world --proposer nowhere", "nowhere"),
        ("assist grid-world --proposer exact --strategy cot", "is an option of mindzero"),
        ("assist grid-world --seed 10", "kept for training"),
    ],
)
def test_a_mistake_is_refused(cli, command, cause):
    status, _, err = cli("mindzero", *command.split())
    assert status == 2 and cause in err


def test_the_pooled_speedup_is_the_ratio_of_the_sums():
    assert statistics.excess([10, 30], [10, 10]).value == 1
    assert statistics.excess([15, 30], [10, 20]).high == pytest.approx(0.5)
