import io
import json
from pathlib import Path

import pytest

from secondguess import Model
from secondguess.experiments.experiment import read_experiment
from secondguess.testing import ScriptedModel
from tests.support.stand_in import serve_legal_answers

EXAMPLES = Path(__file__).parents[2] / "examples"
FOUR = ["fixed"] * 4


def test_play_prints_a_transcript_and_names_twins(cli):
    model = ScriptedModel(lambda prompt: 32)
    status, out, err = cli(
        "play", "guess-average:rounds=2", "direct", "direct", *FOUR[1:], "--json", model=model
    )
    result = json.loads(out)
    assert status == 0 and "Round 2" in err
    assert result["scores"] == {"direct": 1, "direct-2": 1, "fixed": 0, "fixed-2": 0, "fixed-3": 0}
    assert result["calls"] == {"made": 4, "reused": 0, "failed": 0}


def test_a_person_is_asked_again_after_an_illegal_move(cli, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("lots\n200\n31\n"))
    _, out, err = cli("play", "guess-average:rounds=1", "human", *FOUR, "--json")
    assert err.count("Try again") == 2
    assert json.loads(out)["scores"]["human"] == 1


def test_a_person_who_leaves_makes_no_move(cli, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO(""))
    status, _, err = cli("play", "guess-average", "human", *FOUR)
    assert status == 3 and "The input ended" in err


def test_dry_run_gives_the_calls_of_the_worst_case(cli):
    command = ["tournament", "guess-average:rounds=2", "k-level", "cot", "--opponent", "direct", "--games", 2]
    model = ScriptedModel(lambda prompt: "No.")
    forecast = json.loads(cli(*command, "--dry-run", "--json", model=model).stdout)
    assert not model.prompts and not Path("runs").exists()
    assert forecast["most_calls"] == json.loads(cli(*command, "--json", model=model).stdout)["calls"]["made"]
    assert len(model.prompts) == 2 * 2 * 2 * (5 + 4 + 1 + 4)


def test_the_tournament_report_is_shown_again(cli, monkeypatch):
    serve_legal_answers(monkeypatch)
    first = cli("tournament", "guess-average:rounds=2", "pcot", "fixed", "--games", 2, "--out", "run")
    for title in ("Strategic depth", "people: theorists", "Prediction error by round", "adaptation"):
        assert title in first.stdout
    assert cli("show", "run").stdout == first.stdout


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("play negotiation direct", "2 players"),
        ("play guess-average:round=2 direct", "Did you mean 'rounds'"),
        ("play gues-average direct", "Did you mean 'guess-average'"),
        ("play negotiation direct k-levl", "Did you mean 'k-level'"),
        ("play negotiation direct k-level:k=99", "99"),
        ("play negotiation direct refine:base=(cot:k=2)", "Unknown option of cot 'k'"),
        ("play negotiation direct haggler:model=openai:x", "takes no model="),
        ("play negotiation direct:name=a cot:name=a", "Two players are named 'a'"),
        ("tournament negotiation direct --opponent nobody", "Unknown player"),
        ("tournament negotiation direct --max-cost 1", "needs the price"),
    ],
)
def test_a_mistake_is_refused_before_any_call(cli, command, cause):
    model = ScriptedModel([])
    status, _, err = cli(*command.split(), model=model)
    assert (status, model.prompts) == (2, []) and cause in err


GRID = """
[models.small]
model = "openai:small"
[models.large]
model = "openai:large"
price = [1, 2]

[[tournament]]
environment = ["guess-average:rounds=1", "survival-auction:days=1"]
model = ["small", "large"]
players = ["direct"]
games = 2
"""


def test_lists_in_an_experiment_cross_into_a_grid(cli, monkeypatch):
    requests = serve_legal_answers(monkeypatch)
    Path("grid.toml").write_text(GRID)
    result = json.loads(cli("run", "grid.toml", "--json").stdout)
    assert [tuple(part["settings"].values()) for part in result["parts"]] == [
        (environment, model)
        for environment in ("guess-average:rounds=1", "survival-auction:days=1")
        for model in ("small", "large")
    ]
    assert [part["result"]["calls"]["made"] for part in result["parts"]] == [10] * 4
    assert [request.model.name for request in requests] == (["small"] * 10 + ["large"] * 10) * 2
    assert json.loads(cli("show", result["run"], "--json").stdout) == result


def test_a_stopped_experiment_keeps_its_finished_parts(cli, monkeypatch):
    serve_legal_answers(monkeypatch)
    Path("grid.toml").write_text(GRID)
    status, out, _ = cli("run", "grid.toml", "--json", "--max-calls", 15)
    assert status == 3 and [part["result"]["games"] for part in json.loads(out)["parts"]] == [2, 1]
    assert cli("show", "runs/run-grid").stdout.count(", partial: ") == 1
    assert json.loads(cli("run", "grid.toml", "--json").stdout)["calls"]["made"] == 25


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (GRID + "[[tournament", "line 13"),
        (GRID + "[[tornament]]", "Did you mean 'tournament'"),
        (GRID + "gmes = 3", "[[tournament]] 1: Unknown key 'gmes'"),
        (GRID + '[[play]]\nenvironment = "negotiation"', "[[play]] 1: players: Field required"),
        (GRID.replace("games = 2", "games = true"), "games: Input should be a valid integer"),
        (GRID.replace('"large"]', '"larg"]'), "Did you mean 'large'"),
        (GRID.replace('model = ["small", "large"]', ""), "Say which model plays"),
        (GRID.replace('["small", "large"]', "[]"), "must cross into"),
        (GRID.replace("price", "api_key"), "[models.large]: Unknown key 'api_key'"),
        ("", "nothing to run"),
    ],
)
def test_a_faulty_experiment_is_refused_before_any_call(cli, text, cause):
    Path("grid.toml").write_text(text + "\n")
    model = ScriptedModel([])
    status, _, err = cli("run", "grid.toml", model=model)
    assert (status, model.prompts) == (2, []) and "grid.toml" in err and cause in err


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("experiments/*.toml")), ids=lambda path: path.stem)
def test_the_example_experiments_are_valid(path):
    assert read_experiment(path, lambda name: Model(name or "openai:any"), 0).most_calls() > 0


def test_list_gives_options_with_their_defaults(cli):
    listed = json.loads(cli("list", "--json").stdout)
    assert listed["environments"]["guess-average"]["options"]["rounds"] == 10
    assert listed["strategies"]["k-level"]["options"]["base"] == "direct"
    assert listed["worlds"]["mmtom-qa"]["options"] == {"data": None}
    assert {"model", "skill", "holder"} <= listed["teams"]["hub"]["options"].keys()
    assert len(listed["conditions"]) == 7
