"""`site/` holds an installed package that is not ours. It is found through its metadata, as after `pip install`."""

import ast
import json
import os
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

from secondguess import Model, Run, dry_run, evaluate
from secondguess.core import registry
from secondguess.evaluators import load_result
from secondguess.testing import ScriptedModel

SITE = Path(__file__).with_name("site")


@pytest.fixture(autouse=True)
def installed(cli, monkeypatch):
    monkeypatch.syspath_prepend(SITE)
    Path("tasks.csv").write_text("question,answer\n" + "".join(f"Is door {n} open?,yes\n" for n in range(4)))


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Installs a further package, of one module, with one entry point."""

    def one(package, group, point, source=""):
        (about := tmp_path / package / f"{package}-1.dist-info").mkdir(parents=True)
        (about / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1\n")
        (about / "entry_points.txt").write_text(f"[secondguess.{group}]\n{point}\n")
        (about.parent / f"{package}.py").write_text(source)
        monkeypatch.syspath_prepend(about.parent)
        monkeypatch.delitem(sys.modules, package, raising=False)

    return one


def touchy():
    return ScriptedModel(lambda prompt: json.dumps({"answer": "yes" if "Please" in prompt else "no"}))


def printed(done):
    assert done.status == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("file", sorted(SITE.glob("manners/*.py")), ids=lambda file: file.name)
def test_each_extension_is_one_short_file_of_public_names(file):
    assert len(file.read_text().splitlines()) < 60
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("secondguess"):
            assert {name.name for name in node.names} <= set(import_module(node.module).__all__)


def test_the_docs_show_the_evaluator_that_is_tested():
    assert (SITE / "manners/please.py").read_text() in (SITE.parents[2] / "docs/extending.md").read_text()


def test_an_evaluator_gets_its_command_help_and_line_in_the_list(cli):
    assert "Find out if a polite request" in cli("--help").stdout
    assert "What is added to each question." in cli("please", "--help").stdout
    assert printed(cli("list", "--json"))["evaluators"]["please"]["options"] == {
        "tasks": None,
        "phrase": "Please.",
    }
    result = printed(cli("please", "tasks.csv", "--json", model=touchy()))
    assert (result["gain"]["value"], result["run"]) == (1, str(Path("runs/please-stand-in")))
    assert (
        printed(cli("please", "tasks.csv", "--phrase", "Now!", "--json", model=touchy()))["gain"]["value"]
        == 0
    )


def test_its_dry_run_counts_the_calls_and_makes_none(cli):
    forecast = printed(cli("please", "tasks.csv", "--dry-run", "--json", model=ScriptedModel([])))
    assert (forecast["estimate"]["calls"], forecast["most_calls"]) == (8, None)
    assert not Path("runs").exists()


def test_it_resumes_and_another_process_shows_and_reports_it(cli):
    assert cli("please", "tasks.csv", "--max-calls", 4, "--out", "run", model=touchy()).status == 3
    calls = printed(cli("please", "tasks.csv", "--out", "run", "--json", model=touchy()))["calls"]
    assert (calls["made"], calls["reused"]) == (4, 4)
    path = os.pathsep.join([str(SITE), str(SITE.parents[2])])
    show = [sys.executable, "-m", "secondguess", "show", "run"]
    shown = subprocess.run(show, env=os.environ | {"PYTHONPATH": path}, capture_output=True, text=True)
    assert "Asking politely changed accuracy by 1.00" in shown.stdout, shown.stderr
    assert cli("report", "run").status == 0
    assert "Politeness" in Path("run/report.html").read_text(encoding="utf-8")


def test_it_has_a_place_in_an_experiment_whose_paths_start_from_the_file(cli):
    Path("study").mkdir()
    Path("tasks.csv").rename("study/doors.csv")
    Path("study/grid.toml").write_text(
        '[[please]]\ntasks = "doors.csv"\nphrase = ["Please.", "Now!"]\n'
        '[[play]]\nenvironment = "last-slice"\nplayers = ["modest", "modest"]\n'
    )
    assert printed(cli("run", "study/grid.toml", "--dry-run", "--json"))["estimate"]["calls"] == 12
    result = printed(cli("run", "study/grid.toml", "--json", model=touchy()))
    assert [part.result.gain.value for part in load_result(result["run"]).parts[:2]] == [1, 0]
    assert cli("report", result["run"]).status == 0


def test_it_is_evaluated_from_python():
    please = registry.find("evaluators", "please")(tasks="tasks.csv")
    assert dry_run(please, model=Model("openai:any", price=(1, 1))).estimate.cost > 0
    assert evaluate(please, model=touchy(), run=Run("run")) == load_result("run")


def test_a_game_a_strategy_and_a_player_take_part_in_a_tournament(cli):
    command = "tournament", "last-slice:slices=8", "twice", "--opponent", "modest", "--games", 2, "--json"
    assert printed(cli(*command, "--dry-run"))["estimate"]["calls"] == 4
    greedy = ScriptedModel(lambda prompt: '{"answer": 7}')
    result = printed(cli(*command, model=greedy))
    assert result["table"]["twice"]["modest"]["value"] == 7
    assert printed(cli(*command, model=greedy))["calls"] == {"made": 0, "reused": 4, "failed": 0}
    assert "last-slice" in cli("show", result["run"]).stdout and cli("report", result["run"]).status == 0
    listed = printed(cli("list", "--json"))
    assert listed["environments"]["last-slice"]["options"] == {"slices": 10}
    assert "twice" in listed["strategies"] and "modest" in listed["players"] and "sums" in listed["suites"]


def test_a_suite_gives_an_audit_its_tasks(cli):
    forecast = printed(cli("audit", "logic", "--tasks", "sums:count=5", "--dry-run", "--json"))
    assert forecast["detectable"][0]["tasks"] == 5


def test_a_scorer_scores_the_episodes_of_an_outside_evaluator(cli):
    cli("please", "tasks.csv", "--out", "run", model=touchy())
    scores = printed(cli("score", "run", "length", "--json"))["scores"]
    assert scores["length"]["value"] == (len('{"answer": "yes"}') + len('{"answer": "no"}')) / 2
    assert "first reply" in printed(cli("list", "--json"))["scorers"]["length"]["about"]


def test_a_misspelt_name_is_matched_with_a_plug_in(cli):
    assert "Did you mean 'last-slice'?" in cli("play", "last-slise", "modest").stderr
    assert "'please'" in cli("plese").stderr


EVALUATOR = "from secondguess import Evaluator\nclass It(Evaluator):\n    "


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import not_installed", "(package odd): ModuleNotFoundError"),
        ("raise SystemExit('no key')", "no key"),
        ("It = 3", "must be a subclass of secondguess.Evaluator"),
        (EVALUATOR + "seed: int = 0", "must rename its option 'seed'"),
        (EVALUATOR + "max_calls: int = 0\n    def run(self, context): pass", "--max-calls is taken"),
        (EVALUATOR + "size: 'Undefined' = 0\n    def run(self, context): pass", "Undefined"),
        (EVALUATOR + "pass", "needs `run` or `plan`"),
        (EVALUATOR + "async def run(self, context): return {}", "must return a Result, not dict"),
    ],
)
def test_a_broken_evaluator_says_why_and_breaks_nothing_else(cli, install, source, cause):
    install("odd", "evaluators", "odd = odd:It", source)
    status, _, said = cli("odd")
    assert status == 2 and cause in said
    assert "odd" in cli("--help").stdout and cli("list").status == 0
    status, _, said = cli("play", "last-slice", "modest", "modest")
    assert status == 0 and "odd" not in said


def test_a_broken_game_is_a_warning_in_the_list(cli, install):
    install("odd", "environments", "odd = odd:Missing")
    status, listed, said = cli("list")
    assert (status, said.count("Cannot load 'odd'")) == (0, 1) and "last-slice" in listed
    assert "(package odd)" in cli("play", "odd", "modest").stderr


@pytest.mark.parametrize(
    ("group", "name"), [("evaluators", "play"), ("environments", "guess-average"), ("strategies", "fixed")]
)
def test_our_name_is_kept_with_a_warning(cli, install, group, name):
    install("odd", group, f"{name} = odd:It", "raise RuntimeError")
    status, _, said = cli("play", "guess-average:seats=2", "fixed", "fixed")
    assert status == 0 and f"odd:It (package odd) is ignored, as secondguess has the name {name!r}" in said


def test_an_evaluator_cannot_take_another_command(cli, install):
    install("odd", "evaluators", "list = manners.please:Please")
    status, listed, said = cli("list")
    assert status == 0 and "Environments" in listed and "'list' has no command" in said


def test_two_packages_with_one_name_are_both_named(cli, install):
    install("odd", "players", "modest = odd:It")
    status, _, said = cli("play", "last-slice", "modest", "modest")
    assert status == 2 and "(package manners) and odd:It (package odd)" in said


def test_options_of_every_common_type_are_read_from_flags(cli, install):
    source = """
import enum, pathlib, typing
from pydantic import Field
from secondguess import Evaluator, Result
class Tone(enum.StrEnum):
    LOW = "low"
    HIGH = "high"
class Echo(Result):
    kind: str = "echo"
    options: dict
class It(Evaluator):
    calls_models = False
    needed: int
    share: float = Field(0.5, gt=0, le=1)
    sizes: list[int] = [1]
    tone: Tone = Tone.LOW
    level: typing.Literal[1, 2] = 1
    loud: bool = True
    weights: dict[str, float] = {}
    either: int | str = 0
    bare: list = []
    async def run(self, context):
        return Echo(options=self.model_dump(mode="json"))
"""
    install("echo", "evaluators", "echo = echo:It", source)
    typed = "--share 1 --sizes 2 --sizes 3 --tone high --level 2 --no-loud --either a --bare [1] --needed 7"
    assert printed(cli("echo", *typed.split(), "--weights", '{"a": 2}', "--json"))["options"] == {
        "needed": 7,
        "share": 1,
        "sizes": [2, 3],
        "tone": "high",
        "level": 2,
        "loud": False,
        "weights": {"a": 2},
        "either": "a",
        "bare": [1],
    }
    assert printed(cli("echo", "--needed", 1, "--json"))["options"]["sizes"] == [1]
    for wrong, cause in [("--share=0", "greater than 0"), ("--weights={", "--weights is not valid JSON")]:
        status, _, said = cli("echo", "--needed", 1, wrong)
        assert status == 2 and cause in said


def test_a_dry_run_does_not_run_a_player_that_might_call_a_real_model(cli, install):
    source = """
from secondguess import Evaluator, Setup, Task
class Remote:
    name = "remote"
    async def act(self, observation, memory, scope):
        open("called", "w").close()
class It(Evaluator):
    async def run(self, context):
        await context.session.play(Setup(Task(id="a", question="Why?"), [Remote()], 0))
"""
    install("odd", "evaluators", "odd = odd:It", source)
    forecast = printed(cli("odd", "--dry-run", "--json"))
    assert forecast["estimate"] is None and "does not say how many calls" in forecast["warnings"][0]
    assert not Path("called").exists()
