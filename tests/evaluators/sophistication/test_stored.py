import json

import pytest

from secondguess import Agent, Run, tournament
from secondguess.agents.catalogue import make_players
from secondguess.cli.commands import report
from secondguess.core.errors import InputError
from secondguess.core.sync import blocking
from secondguess.environments import (
    Equilibrium,
    GuessTheAverage,
    Logit,
    PrisonersDilemma,
    RandomBluffer,
    StrategicClaim,
)
from secondguess.evaluators import load_result, qre_of_run
from secondguess.evaluators.stored import parse_result
from secondguess.experiments.experiment import read_experiment
from secondguess.models.model import Model
from secondguess.reports.html.sophistication import posterior_chart
from secondguess.runner.execute import execute
from secondguess.testing import ScriptedModel

BATTERY = """
[[tournament]]
environment = ["strategic-claim:rounds=2", "strategic-claim:rounds=2,framing=formal"]
model = ["test:honest", "test:moody"]
players = ["direct"]
opponents = ["equilibrium"]
games = 3

[[tournament]]
environment = "prisoners-dilemma:min_rounds=2,max_rounds=2"
players = ["always-defect"]
opponents = ["tit-for-tat"]
games = 3

[[tournament]]
environment = "same-word:rounds=2"
players = ["midpoint"]
games = 2

[[tournament]]
environment = "text-dixit:rounds=2"
players = ["hinter"]
games = 2
"""


def honest(prompt):
    _, _, value = prompt.partition("Only you know that the value is ")
    return int(value[0]) if value else '{"answer": "accept"}'


def moody(prompt):
    suspicious = "zero-sum" in prompt and "Only you" not in prompt
    return '{"answer": "challenge"}' if suspicious else honest(prompt)


@pytest.fixture(scope="module")
def battery(tmp_path_factory):
    folder = tmp_path_factory.mktemp("battery")
    (folder / "battery.toml").write_text(BATTERY)
    models = {f"test:{f.__name__}": Model(ScriptedModel(f, model=f.__name__)) for f in (honest, moody)}
    experiment = read_experiment(folder / "battery.toml", models.get, 0)
    blocking(execute)(Run(folder / "run"), experiment.perform)
    return folder / "run"


def test_a_tournament_gives_back_lambda_and_tells_good_bluffing_from_random(tmp_path):
    players = [Logit(lam=1.5), RandomBluffer()]
    tournament(StrategicClaim(), players, opponents=[Equilibrium()], games=25, run=Run(tmp_path))
    before, found = load_result(tmp_path), qre_of_run(tmp_path)
    fit = next(each.fit for each in found.lambdas if each.player == "logit")
    assert fit.choices == 500 and fit.posterior.low < 1.5 < fit.posterior.high
    assert "highest-density" in posterior_chart({"logit": fit})
    good, random = found.bluffing["equilibrium"], found.bluffing["random-bluffer"]
    assert all(
        each.bluffs.overall.rate.low < 1 / 3 < each.bluffs.overall.rate.high for each in (good, random)
    )
    assert good.exploitability.low == 0 and good.exploitability.high < random.exploitability.low
    assert list(good.bluffs.rounds) == list(range(1, 11))
    assert load_result(tmp_path) == before


def test_a_player_with_mostly_invalid_moves_is_refused_and_shown(tmp_path):
    mute = Agent("mute", ScriptedModel(lambda prompt: "no idea"))
    tournament(StrategicClaim(rounds=2), [mute], opponents=[Equilibrium()], games=1, run=Run(tmp_path))
    found = qre_of_run(tmp_path)
    (own,) = (each for each in found.lambdas if each.player == "mute")
    assert (own.fit, own.moves, own.invalid) == (None, 4, 4)
    assert "mute in strategic-claim: refused, as only 0 of its 4" in found.finding()
    assert found.bluffing["mute"].bluffs.overall.rate.value is None


def test_another_kind_of_run_is_refused_with_the_games_that_serve(tmp_path):
    player = Agent("one", ScriptedModel(lambda prompt: 1))
    tournament(GuessTheAverage(rounds=1), [player], games=1, run=Run(tmp_path))
    with pytest.raises(InputError, match="no finished tournament game of strategic-claim"):
        qre_of_run(tmp_path)


def test_the_effect_of_framing_is_found_for_the_one_model_that_minds_it(battery):
    found = {e.player: e for e in qre_of_run(battery).framing if e.measure == "challenge_rate"}
    changes = {name: each.difference.value for name, each in found.items() if name.startswith("direct")}
    assert changes == {"direct (test:honest)": 0, "direct (test:moody)": 1}
    assert {(each.framing, each.baseline, each.seeds) for each in found.values()} == {("formal", "story", 3)}


def test_the_profile_has_four_axes_and_survives_storing(battery):
    found = qre_of_run(battery)
    assert [axis.unit == "Elo" for axis in found.profile.values()] == [True, False, False, False]
    assert found.profile["relational state"].players["always-defect"].rating.value == 0
    assert found.profile["epistemic state"].players["hinter"].rating.value == 1
    assert len(found.correlations) == 6 and all(each.reason for each in found.correlations)
    assert any("under 100 choices" in warning for warning in found.warnings)
    assert parse_result(json.loads(found.model_dump_json())) == found


def test_always_defecting_is_last_in_the_dilemma_even_beside_a_player_it_exploits(tmp_path):
    def trusting(prompt):
        move = "cooperate" if "Choose your move" in prompt else {"intent": "cooperate", "message": "Hello."}
        return json.dumps({"answer": move})

    players = [
        *make_players(["always-defect", "tit-for-tat"], Model),
        Agent("trusting", ScriptedModel(trusting)),
    ]
    game = PrisonersDilemma(min_rounds=2, max_rounds=2)
    scored = tournament(game, players, mixed=True, games=1, run=Run(tmp_path))
    assert "always-defect scores most" in scored.finding()
    axis = qre_of_run(tmp_path).profile["relational state"].players
    assert {name: each.rating.value for name, each in axis.items()} == {
        "always-defect": 0,
        "tit-for-tat": 0.5,
        "trusting": 0.5,
    }
    # Two episodes, of two promises and two moves.
    assert {each.moves for each in axis.values()} == {8}


def test_the_report_of_the_run_shows_the_bluffs_and_the_profile(battery):
    report(battery)
    page = (battery / "report.html").read_text()
    assert all(words in page for words in ("that were bluffs", "epistemic state, from"))
    # So few choices identify no λ.
    assert "λ is not identified" in page and "highest-density" not in page
