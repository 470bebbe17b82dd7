import json
from pathlib import Path

import pytest
from scipy import stats

from secondguess import Agent, Model, Run, Unfinished
from secondguess.core.errors import CallFailed
from secondguess.core.results import Usage
from secondguess.environments.sotopia.world import Sotopia
from secondguess.evaluators import judged_tournament, load_result
from secondguess.evaluators.sotopia.judge import DIMENSIONS, Judgement
from secondguess.evaluators.sotopia.report import Side, standings
from secondguess.runtime.gateway import Gateway
from secondguess.store.sqlite import Store
from secondguess.testing import ScriptedModel

HAGGLING = Path(__file__).parents[3] / "examples" / "haggling"
SHORT = "sotopia:turns=2"


def ratings(**scores):
    return {name: {"reason": f"<b>why {name}", "score": scores.get(name, 0)} for name in DIMENSIONS}


def script(prompt):
    """A haggler says so, and the judge gives that 7 for the goal, which is 1 overall."""
    if prompt.startswith("Judge one character"):
        return ratings(believability=7, goal=7 * ("MY PRICE" in prompt))
    if "Which skills" in prompt:
        return ["haggling"] if "concession" in prompt else []
    return {"type": "speak", "text": "MY PRICE" if "concession" in prompt else "Hello."}


def test_a_play_is_judged_blind_with_reasons_on_the_trace_and_in_the_report(cli):
    model = ScriptedModel(script)
    players = ["direct:name=zebra", "cot:name=okapi"]
    done = cli("play", SHORT, *players, "--judge", "openai:umpire", "--out", "r", "--json", model=model)
    assert json.loads(done.stdout)["scores"] == {"zebra": 1, "okapi": 1}
    judged = [prompt for prompt in model.prompts if prompt.startswith("Judge")]
    assert len(judged) == 2
    assert not any(word in prompt for prompt in judged for word in ("zebra", "okapi", "stand-in"))
    with Store(Path("r"), write=False) as store:
        ((_, scores),) = store.episodes()
    found = next(score for score in scores if score.name == "believability okapi")
    assert (found.value, found.explanation, found.judge) == (7, "<b>why believability", "openai:umpire")
    assert cli("report", "r").status == 0
    page = Path("r/report.html").read_text()
    assert all(text in page for text in ("&lt;b&gt;why goal", "model-labelled, by openai:umpire", "Hello."))


def test_an_answer_out_of_range_is_missing_and_not_zero(cli):
    model = ScriptedModel(lambda prompt: ratings(secret=3) if prompt.startswith("Judge") else script(prompt))
    result = json.loads(cli("play", SHORT, "direct", "direct", "--json", model=model).stdout)
    assert result["scores"] == {"direct": None, "direct-2": None}
    assert result["missing"] == {"direct": 1, "direct-2": 1}
    assert "in secret, 3 is not a whole number from -10 to 0" in result["warnings"][0]


def test_a_judge_that_cannot_be_reached_is_missing_until_the_run_resumes(monkeypatch):
    model, run, real = ScriptedModel(script), Run(), Gateway.call
    judge = Model(ScriptedModel(script, model="umpire"))

    async def call(self, request, *rest):
        if request.model is judge:
            raise CallFailed("down")
        return await real(self, request, *rest)

    def hold():
        players, partner = [Agent("a", model)], Agent("b", model)
        return judged_tournament(Sotopia(turns=2), players, partner=partner, judge=judge, games=1, run=run)

    with monkeypatch.context() as patch, pytest.raises(Unfinished) as stop:
        patch.setattr(Gateway, "call", call)
        hold()
    assert (stop.value.result.scores, stop.value.result.missing) == ({"a": None}, {"a": 2})
    resumed = hold()
    assert (resumed.scores, resumed.missing, resumed.calls.made) == ({"a": 1}, {"a": 0}, 4)


def test_a_tournament_pairs_players_and_is_judged_again_without_play(cli):
    command = ["tournament", SHORT, "direct", f"direct:name=haggler,skill={HAGGLING}", "--games", 2]
    forecast = json.loads(cli(*command, "--dry-run", "--json").stdout)
    result = json.loads(cli(*command, "--out", "r", "--json", model=ScriptedModel(script)).stdout)
    assert 16 < forecast["estimate"]["calls"] <= result["calls"]["made"] == forecast["most_calls"] / 2 == 32
    assert [result["table"][name]["direct"]["value"] for name in ("direct", "haggler")] == [1, 2]
    gain = result["players"]["haggler"]["versus_first"]
    assert (gain["pairs"], gain["scores"]["goal"]["value"]) == (4, 7)

    harsh = ScriptedModel(lambda prompt: ratings(secret=-7))
    assert cli("judge", "r", "--judge", "openai:harsh", "--out", "r", model=harsh).status == 2
    rerun = json.loads(cli("judge", "r", "--judge", "openai:harsh", "--json", model=harsh).stdout)
    assert rerun["calls"]["made"] == 16
    assert rerun["players"]["haggler"]["versus_earlier"]["scores"]["overall"]["value"] == -3
    assert load_result("r").scores == {"direct": 1, "haggler": 2}
    assert cli("report", rerun["run"]).status == 0


def test_intervals_treat_a_scenario_as_the_unit():
    given = [("x", 1), ("x", 3), ("x", 2), ("y", 3), ("z", 3.5), ("z", None)]
    counts = {"seat": 0, "moves": 1, "invalid": 0, "opponents_invalid": 0, "usage": Usage()}
    names = dict.fromkeys(["player", "opponent", "episode", "slot", "character"], "a")
    judged = [(at, Judgement(scores={"overall": v}) if v else Judgement(missing="no")) for at, v in given]
    found = standings([Side(scenario=at, judgement=each, **names, **counts) for at, each in judged])["a"]
    low, high = stats.ttest_1samp([2, 3, 3.5], 0).confidence_interval()
    assert dict(found.scores["overall"]) == pytest.approx({"value": 8.5 / 3, "low": low, "high": high})
    assert (found.scenarios, found.missing) == (3, 1)


def test_an_audit_finds_the_effect_on_judged_scores_and_the_admission(cli):
    command = [
        "audit-game",
        HAGGLING,
        SHORT,
        "--opponent",
        "direct",
        "--games",
        2,
        "--judge",
        "openai:umpire",
    ]
    result = json.loads(cli(*command, "--out", "r", "--json", model=ScriptedModel(script)).stdout)
    effects = {name: each["effect"]["value"] for name, each in result["scores"].items()}
    assert list(effects.items()) == [("overall", 1), *((name, 7 * (name == "goal")) for name in DIMENSIONS)]
    assert result["with_skill"]["claimed"]["value"] == 1
    assert cli("report", "r").status == 0
    assert "why goal" in Path("r/report.html").read_text()


def test_an_experiment_names_its_judge_and_other_games_refuse_one(cli):
    Path("e.toml").write_text(
        f'[[play]]\nenvironment = "{SHORT}"\nplayers = ["direct", "direct"]\njudge = "openai:umpire"\n'
    )
    done = cli("run", "e.toml", "--json", model=ScriptedModel(script))
    assert json.loads(done.stdout)["parts"][0]["result"]["judge"] == "openai:umpire"
    assert "Only sotopia" in cli("tournament", "guess-average", "direct", "--judge", "openai:umpire").stderr


def test_an_export_reads_back_with_its_invalid_moves_and_scores(cli):
    model = ScriptedModel(lambda prompt: "?" if "It is turn 2" in prompt else script(prompt))
    first = json.loads(cli("play", SHORT, "direct", "direct", "--out", "r", "--json", model=model).stdout)
    cli("export", "r", "--sotopia", "one.jsonl")
    second = json.loads(cli("judge", "one.jsonl", "--out", "s", "--json").stdout)
    cli("export", "s", "--sotopia", "two.jsonl")
    assert (second["scores"], second["invalid"]) == (first["scores"], {"direct": 0, "direct-2": 1})
    assert second["calls"]["made"] == 0
    assert Path("one.jsonl").read_text() == Path("two.jsonl").read_text()
